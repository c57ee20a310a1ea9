# Ours. They were chosen on Catcher, with seeds from 100.
ple/pixels:
  {n_envs: 8, frame_stack: 2, n_steps: 128, gamma: 0.95, cg_max_steps: 8, n_critic_updates: 3,
   policy_kwargs: {features_extractor_class: LightCNN, net_arch: []}}
