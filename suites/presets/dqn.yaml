# DQN's settings per task. Unless a comment says otherwise, the values are RL Baselines3 Zoo's (version 2.9).

classic/Acrobot: &acrobot
  {learning_rate: 6.3e-4, batch_size: 128, buffer_size: 50_000, learning_starts: 0, gradient_steps: -1,
   target_update_interval: 250, exploration_fraction: 0.12, exploration_final_eps: 0.1,
   policy_kwargs: &wide {net_arch: [256, 256]}}
classic/CartPole:
  {learning_rate: 2.3e-3, batch_size: 64, buffer_size: 100_000, learning_starts: 1000, train_freq: 256,
   gradient_steps: 128, target_update_interval: 10, exploration_fraction: 0.16, exploration_final_eps: 0.04,
   policy_kwargs: *wide}
classic/MountainCar:
  {learning_rate: 4e-3, batch_size: 128, buffer_size: 10_000, learning_starts: 1000, gamma: 0.98, train_freq: 16,
   gradient_steps: 8, target_update_interval: 600, exploration_fraction: 0.2, exploration_final_eps: 0.07,
   policy_kwargs: *wide}
box2d/LunarLander: *acrobot
atari/*: {buffer_size: 100_000, learning_starts: 100_000, target_update_interval: 1000, exploration_final_eps: 0.01}

# Ours, from here on. They were chosen on seeds from 100.
ple/*:
  {normalize: {norm_reward: false}, n_envs: 4, train_freq: 1, batch_size: 64, buffer_size: 100_000, learning_starts: 5000,
   learning_rate: lin_1e-3, target_update_interval: 1000, n_steps: 3, double_q: true, exploration_fraction: 0.2,
   exploration_initial_eps: 0.5, exploration_final_eps: 0.01, policy_kwargs: {net_arch: [128, 128]}}
minatar/*: &small_cnn  # one layer of 16 filters and one of 128 units, the shape of MinAtar's own network
  {n_envs: 16, train_freq: 1, batch_size: 128, buffer_size: 100_000, learning_starts: 5000, learning_rate: 5e-4,
   target_update_interval: 2000, n_steps: 3, double_q: true, exploration_fraction: 0.2,
   policy_kwargs: {features_extractor_class: SmallCNN, features_extractor_kwargs: {channels: 16}, net_arch: []}}
ple/pixels: {<<: *small_cnn, frame_stack: 2, batch_size: 64}  # for `observation: pixels`; not tuned
board/*:
  {n_envs: 4, train_freq: 1, batch_size: 64, buffer_size: 100_000, learning_starts: 1000, learning_rate: lin_1e-3,
   target_update_interval: 1000, double_q: true, exploration_fraction: 0.3, exploration_final_eps: 0.15,
   policy_kwargs: {net_arch: [128, 128]}}
malmo/*: &malmo
  {normalize: {norm_reward: false}, gamma: 0.9, train_freq: 4, batch_size: 64, buffer_size: 100_000, learning_starts: 1000,
   learning_rate: lin_2e-3, target_update_interval: 1000, double_q: true, exploration_fraction: 0.5,
   exploration_final_eps: 0.05, policy_kwargs: {net_arch: [64, 64]}}
malmo/HillDescent:  # unclipped, the 1,000 that a blocked move costs drowns the few points that a good one earns
  {<<: *malmo, shaping: {clip: [-20, null]}, exploration_fraction: 0.3, exploration_final_eps: 0.02}
malmo/pixels: {<<: *small_cnn, n_envs: 1, train_freq: 16, batch_size: 64}  # for `observation: pixels`; not tuned
grid/*:
  {train_freq: 4, batch_size: 32, buffer_size: 50_000, learning_starts: 500, learning_rate: lin_1e-3, gamma: 0.95,
   target_update_interval: 200, double_q: true, exploration_fraction: 0.3, exploration_final_eps: 0.05,
   policy_kwargs: {net_arch: [64]}}
minigrid/*:  # not tuned
  {buffer_size: 100_000, learning_rate: 5e-4, gamma: 0.95, target_update_interval: 1000, exploration_fraction: 0.5,
   n_steps: 3, double_q: true}
