# Ours. They were chosen on Pong, with seeds from 100.
atari/*:
  {n_envs: 16, n_steps: 128, batch_size: 256, n_epochs: 4, learning_rate: lin_4e-4, clip_range: 0.15, gamma: 0.98,
   gae_lambda: 0.9, ent_coef: 0.01, policy_kwargs: {features_extractor_class: LightCNN, net_arch: []}}
