# TRPO's settings per task. Unless a comment says otherwise, the values are RL Baselines3 Zoo's (version 2.9).
# Those for MuJoCo are its settings for v4.

classic/Acrobot: {normalize: true, n_envs: 2, n_steps: 1024}
classic/CartPole: {n_envs: 2, n_steps: 512, batch_size: 512, cg_damping: 1e-3, gae_lambda: 0.98, n_critic_updates: 20}
classic/MountainCar: &normalized {normalize: true, n_envs: 2, n_steps: 1024, n_critic_updates: 20}
# Without Zoo's gSDE, which would take the torch path.
classic/Pendulum: {n_envs: 2, n_steps: 1024, gamma: 0.9, n_critic_updates: 15}

box2d/BipedalWalker: &walking {<<: *normalized, cg_max_steps: 25}
box2d/BipedalWalkerHardcore: *walking
box2d/LunarLander: {n_envs: 2, n_steps: 512, cg_damping: 0.01, gae_lambda: 0.98, n_critic_updates: 15}
box2d/LunarLanderContinuous: *normalized

mujoco/*: *walking
mujoco/HalfCheetah: {<<: *walking, target_kl: 0.04}
mujoco/Swimmer: {<<: *walking, gamma: 0.9999}

# Ours, and not tuned: Zoo has none. Short rollouts keep the Fisher products within a laptop's memory.
atari/*: {n_envs: 8, n_steps: 64, cg_max_steps: 10, target_kl: 1e-3, n_critic_updates: 3, learning_rate: 1e-4}
ple/*: *normalized
