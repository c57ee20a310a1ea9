# TD3's settings per task. The values are RL Baselines3 Zoo's (version 2.9); for MuJoCo, its settings for v4.

classic/MountainCarContinuous: {noise_type: ornstein-uhlenbeck, noise_std: 0.5}
mujoco/*: &noisy {learning_starts: 10_000, noise_type: normal, noise_std: 0.1}
mujoco/Swimmer: {<<: *noisy, gamma: 0.9999}
classic/Pendulum: &short {<<: *noisy, gamma: 0.98, buffer_size: 200_000}
box2d/BipedalWalker: *short
box2d/BipedalWalkerHardcore: {<<: *noisy, learning_rate: lin_7e-4}
box2d/LunarLanderContinuous: *short
