# TD3's settings per task. Unless a comment says otherwise, the values are RL Baselines3 Zoo's (version 2.9).
# Those for MuJoCo are its settings for v4.

classic/MountainCarContinuous: {noise_type: ornstein-uhlenbeck, noise_std: 0.5}
mujoco/*: &noisy {learning_starts: 10_000, noise_type: normal, noise_std: 0.1}
mujoco/Swimmer: {<<: *noisy, gamma: 0.9999}
classic/Pendulum: &short {<<: *noisy, gamma: 0.98, buffer_size: 200_000}
box2d/BipedalWalker: *short
box2d/BipedalWalkerHardcore: {<<: *noisy, learning_rate: lin_7e-4}
box2d/LunarLanderContinuous: *short

# Ours: DDPG's, with a quicker actor and less smoothing.
torcs/sensors: &torcs
  {warm_up_ranges: [[-0.3, 0.3], [0.3, 1], [0, 0.05]], learning_starts: 5000, noise_type: ornstein-uhlenbeck,
   noise_std: [0.05, 0.2, 0.1], noise_theta: [0.15, 0.15, 0.15], noise_dt: 1, target_policy_noise: 0.1,
   shaping: {scale: 0.002, terminal_penalty: 5000}, actor_learning_rate: lin_3e-4, critic_learning_rate: lin_1e-3,
   batch_size: 128, n_steps: 5, layer_norm: true, normalize_inputs: true, policy_kwargs: {net_arch: [64, 64]}}
torcs/sensors-steering: {<<: *torcs, warm_up_ranges: [[-0.3, 0.3]], noise_std: 0.05, noise_theta: 0.15}
