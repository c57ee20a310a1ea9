# Parallel DDPG's settings per task. They are ours, from a few tries on Elbow and Walk with seed 100: no search was run.
# All have one actor, which is repeatable.

muscle/Elbow: &muscles
  {gamma: 0.96, batch_size: 128, learning_starts: 1000, layer_norm: true, normalize_inputs: true,
   actor_learning_rate: lin_1e-3, critic_learning_rate: lin_2e-3, ou_sigma: 0.4, ou_theta: 0.2, ou_dt: 1.0,
   param_noise_prob: 0.3, max_updates_per_step: 8, policy_kwargs: {net_arch: [64, 64], activation_fn: ELU}}
muscle/Walk: &legs {<<: *muscles, mirror: true, reward_scale: 10, test_episodes: 2}
# OpenSim's steps cost so much that more updates are nearly free.
muscle/Run:
  {<<: *legs, gradient_steps: 4, n_steps: 3, gamma: 0.97, ou_sigma: 0.3, ou_final_sigma: 0.1,
   policy_kwargs: {net_arch: [128, 64], activation_fn: ELU}}
muscle/Prosthetics: {<<: *muscles, gamma: 0.99, reward_scale: 0.1, gradient_steps: 2, test_episodes: 1}
