# DDPG's settings per task. Unless a comment says otherwise, the values are RL Baselines3 Zoo's (version 2.9).
# Those for MuJoCo are its settings for v4.

classic/MountainCarContinuous: {noise_type: ornstein-uhlenbeck, noise_std: 0.5}
mujoco/*: &noisy {learning_starts: 10_000, noise_type: normal, noise_std: 0.1}
mujoco/Swimmer: {<<: *noisy, gamma: 0.9999}
classic/Pendulum: &short {<<: *noisy, gamma: 0.98, buffer_size: 200_000}
box2d/BipedalWalker: *short
box2d/BipedalWalkerHardcore: {<<: *noisy, learning_rate: lin_7e-4}
box2d/LunarLanderContinuous: *short

# Ours, chosen on seeds from 100. The noise is wide, because only a change in the highest legal output explores.
board/*:
  {n_envs: 4, train_freq: 1, batch_size: 64, buffer_size: 100_000, learning_starts: 5000, learning_rate: lin_1e-3,
   noise_type: normal, noise_std: 0.7, layer_norm: true, policy_kwargs: {net_arch: [128, 128]}}

# Ours, chosen on seeds from 100. Uniform pedals would brake half the time, and the car would never move.
torcs/sensors: &torcs
  {warm_up_ranges: [[-0.3, 0.3], [0.3, 1], [0, 0.05]], learning_starts: 5000, noise_type: ornstein-uhlenbeck,
   noise_std: [0.05, 0.2, 0.1], noise_theta: [0.15, 0.15, 0.15], noise_dt: 1,
   shaping: {scale: 0.002, terminal_penalty: 5000}, actor_learning_rate: lin_1e-4, critic_learning_rate: lin_1e-3,
   batch_size: 128, n_steps: 5, layer_norm: true, normalize_inputs: true, policy_kwargs: {net_arch: [64, 64]}}
torcs/sensors-steering:
  <<: [&steering {warm_up_ranges: [[-0.3, 0.3]], noise_std: 0.05, noise_theta: 0.15}, *torcs]
torcs/pixels: &torcs_pixels
  {<<: *torcs, normalize_inputs: false, n_envs: 4, train_freq: 1, batch_size: 32, buffer_size: 100_000, random_shift: 2,
   learning_starts: 2000, tau: 0.01,
   policy_kwargs: {features_extractor_class: SmallCNN, features_extractor_kwargs: {channels: 16, features_dim: 64},
                   net_arch: [64, 64]}}
torcs/pixels-steering: {<<: [*steering, *torcs_pixels]}
