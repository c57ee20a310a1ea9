# Ours, chosen on Walk with seeds from 100. The penalty keeps the body from settling for a leap and a fall.
muscle/Walk: &legs
  {mirror: true, n_steps: 3, gamma: 0.97, shaping: {scale: 10, terminal_penalty: 2}, normalize: {norm_reward: false},
   gradient_steps: 3, batch_size: 64, tau: 0.02, learning_rate: 1e-3, ent_coef: auto_0.05, learning_starts: 2000,
   policy_kwargs: {net_arch: [128, 128]}}
# OpenSim's steps cost so much that more and larger updates are nearly free.
muscle/Run: {<<: *legs, gradient_steps: 4, batch_size: 128, tau: 0.005, shaping: {scale: 10, terminal_penalty: 1}}
