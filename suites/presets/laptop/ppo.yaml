# Ours. They were chosen on Pong, with seeds from 100.
atari/*:
  {n_envs: 16, n_steps: 64, batch_size: 128, n_epochs: 4, learning_rate: lin_1e-3, gamma: 0.98, gae_lambda: 0.9,
   ent_coef: 0.01, policy_kwargs: {features_extractor_class: TinyCNN, net_arch: []}}
