# Ours. They were chosen on Catcher, with seeds from 100.
ple/pixels:
  {n_envs: 16, frame_stack: 2, gamma: 0.95, ent_coef: 0.01, learning_rate: lin_5e-4,
   policy_kwargs: {features_extractor_class: LightCNN, net_arch: []}}
