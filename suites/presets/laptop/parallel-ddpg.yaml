# Ours, chosen with seed 100. The penalty keeps the body from settling for a leap and a fall.
muscle/Walk:
  {mirror: true, n_steps: 3, gamma: 0.97, shaping: {terminal_penalty: 1}, reward_scale: 10, batch_size: 128,
   learning_starts: 1000, layer_norm: true, normalize_inputs: true, actor_learning_rate: lin_1e-3,
   critic_learning_rate: lin_2e-3, ou_sigma: 0.4, ou_theta: 0.2, ou_dt: 1.0, param_noise_prob: 0.3,
   max_updates_per_step: 1, test_episodes: 0, policy_kwargs: {net_arch: [128, 128], activation_fn: ELU}}
