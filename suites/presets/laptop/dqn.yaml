# Ours. They were chosen on Pong, with seed 100.
atari/*:
  {n_envs: 16, train_freq: 1, batch_size: 64, buffer_size: 100_000, learning_starts: 10_000, learning_rate: lin_5e-4,
   target_update_interval: 2000, n_steps: 5, gamma: 0.98, double_q: true, exploration_fraction: 0.02,
   exploration_final_eps: 0.002,
   policy_kwargs: {features_extractor_class: LightCNN, features_extractor_kwargs: {channels: [16, 32, 32]}, net_arch: []}}
