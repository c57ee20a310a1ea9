# Ours, for Pong, and not tuned.
atari/*:
  {n_envs: 8, train_freq: 1, batch_size: 32, buffer_size: 100_000, learning_starts: 10_000, learning_rate: lin_4e-4,
   target_update_interval: 2000, n_steps: 5, gamma: 0.98, double_q: true, exploration_fraction: 0.1,
   exploration_final_eps: 0.01, policy_kwargs: {features_extractor_class: LightCNN, net_arch: []}}
