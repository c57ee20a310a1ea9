# Ours. They were chosen on Catcher, with seeds from 100.
ple/pixels:
  {n_envs: 16, frame_stack: 2, gamma: 0.95, gae_lambda: 0.9, use_rms_prop: false, ent_coef: 0.01, learning_rate: lin_7e-4,
   policy_kwargs: {features_extractor_class: LightCNN, net_arch: []}}
