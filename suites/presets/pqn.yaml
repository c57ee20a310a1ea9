# PQN's settings per task.

# Ours. They were chosen on CartPole, with seeds from 100.
classic/CartPole: &vectors
  {n_envs: 16, n_steps: 32, batch_size: 128, learning_rate: lin_1e-3, q_lambda: 0.95, exploration_fraction: 0.2,
   policy_kwargs: {net_arch: [64, 64]}}
classic/Acrobot: *vectors
# purejaxql's, with our small encoder.
minatar/*:
  {n_envs: 128, n_steps: 32, batch_size: 128, n_epochs: 2, learning_rate: lin_5e-4, exploration_fraction: 0.1,
   policy_kwargs: {features_extractor_class: SmallCNN, features_extractor_kwargs: {channels: 16}, net_arch: []}}
# CleanRL's.
atari/*: {n_envs: 8, batch_size: 256, learning_rate: lin_2.5e-4, exploration_fraction: 0.1, exploration_final_eps: 0.01}
