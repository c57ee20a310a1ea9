# QRDQN's settings per task. Unless a comment says otherwise, the values are RL Baselines3 Zoo's (version 2.9).

classic/Acrobot:
  {learning_rate: 6.3e-4, batch_size: 128, buffer_size: 50_000, learning_starts: 0, gradient_steps: -1,
   target_update_interval: 250, exploration_fraction: 0.12, exploration_final_eps: 0.1,
   policy_kwargs: &wide {net_arch: [256, 256], n_quantiles: 25}}
classic/CartPole:
  {learning_rate: 2.3e-3, batch_size: 64, buffer_size: 100_000, learning_starts: 1000, train_freq: 256,
   gradient_steps: 128, target_update_interval: 10, exploration_fraction: 0.16, exploration_final_eps: 0.04,
   policy_kwargs: {<<: *wide, n_quantiles: 10}}
classic/MountainCar:
  {learning_rate: 4e-3, batch_size: 128, buffer_size: 10_000, learning_starts: 1000, gamma: 0.98, train_freq: 16,
   gradient_steps: 8, target_update_interval: 600, exploration_fraction: 0.2, exploration_final_eps: 0.07,
   policy_kwargs: *wide}
box2d/LunarLander:
  {learning_rate: lin_1.5e-3, batch_size: 128, buffer_size: 100_000, learning_starts: 10_000, gamma: 0.995,
   target_update_interval: 1, train_freq: 256, gradient_steps: -1, exploration_fraction: 0.24,
   exploration_final_eps: 0.18, policy_kwargs: {<<: *wide, n_quantiles: 170}}
# The replay buffer is as small as that of DQN's preset.
atari/*: {buffer_size: 100_000, learning_starts: 50_000, exploration_fraction: 0.025}
