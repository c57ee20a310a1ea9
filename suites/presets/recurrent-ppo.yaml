# RecurrentPPO's settings per task. Unless a comment says otherwise, the values are RL Baselines3 Zoo's (version 2.9).
# Its settings for a task with hidden velocities serve for the whole task too. CartPole has other ones for that.

classic/CartPole:
  {normalize: true, n_envs: 8, n_steps: 32, batch_size: 256, gae_lambda: 0.8, gamma: 0.98, n_epochs: 20,
   learning_rate: lin_1e-3, clip_range: lin_0.2,
   policy_kwargs: &small {ortho_init: false, activation_fn: ReLU, lstm_hidden_size: 64, net_arch: [64]}}
# Ours, chosen on seeds from 100. Zoo's, above, solve it on only some seeds.
classic/CartPoleNoVel:
  {normalize: true, n_envs: 8, gamma: 0.98, learning_rate: lin_3e-3, policy_kwargs: {<<: *small, lstm_hidden_size: 32}}
classic/Pendulum:
  {normalize: true, n_envs: 4, n_steps: 1024, gamma: 0.9, learning_rate: 1e-3, use_sde: true, sde_sample_freq: 4,
   policy_kwargs: *small}
classic/Acrobot: {normalize: true, n_envs: 16, n_steps: 256, gae_lambda: 0.94, n_epochs: 4}
classic/MountainCar: {normalize: true, n_envs: 16, n_steps: 16, gae_lambda: 0.98, n_epochs: 4}
classic/MountainCarContinuous:
  {normalize: true, n_envs: 8, batch_size: 256, n_steps: 1024, gamma: 0.9999, learning_rate: 7.77e-5, ent_coef: 0.00429,
   clip_range: 0.1, gae_lambda: 0.9, max_grad_norm: 5, vf_coef: 0.19, use_sde: true, sde_sample_freq: 8,
   policy_kwargs: {ortho_init: false, lstm_hidden_size: 32, net_arch: [64]}}
box2d/LunarLander: &lander
  {normalize: true, n_envs: 32, n_steps: 512, gae_lambda: 0.98, gamma: 0.999, n_epochs: 4, ent_coef: 0.01,
   policy_kwargs: *small}
box2d/LunarLanderContinuous: *lander
atari/*:
  {n_envs: 8, n_epochs: 4, batch_size: 256, learning_rate: lin_2.5e-4, clip_range: lin_0.1, ent_coef: 0.01,
   policy_kwargs: {enable_critic_lstm: false, lstm_hidden_size: 128}}
# Ours, and not tuned: PPO's settings, with a small LSTM.
minigrid/*: {n_envs: 8, learning_rate: 2.5e-4, policy_kwargs: *small}
board/*: {n_envs: 8, policy_kwargs: *small}
