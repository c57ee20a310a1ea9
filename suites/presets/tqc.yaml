# TQC's settings per task. Unless a comment says otherwise, the values are RL Baselines3 Zoo's (version 2.9).
# Those for MuJoCo are its settings for v4.

classic/Pendulum: {learning_rate: 1e-3}
classic/MountainCarContinuous:
  {buffer_size: 50_000, batch_size: 512, ent_coef: 0.1, train_freq: 32, gradient_steps: 32, gamma: 0.9999, tau: 0.01,
   learning_starts: 0, use_sde: true, policy_kwargs: {log_std_init: -3.67, net_arch: [64, 64], use_expln: true}}
box2d/LunarLanderContinuous: &lander
  {learning_rate: lin_7.3e-4, tau: 0.01, learning_starts: 10_000, policy_kwargs: {net_arch: [400, 300]}}
box2d/BipedalWalker:
  {learning_rate: 7.3e-4, buffer_size: 300_000, gamma: 0.98, tau: 0.02, train_freq: 64, gradient_steps: 64,
   learning_starts: 10_000, use_sde: true, policy_kwargs: {log_std_init: -3, net_arch: [400, 300], use_expln: true}}
box2d/BipedalWalkerHardcore: *lander
mujoco/*: {learning_starts: 10_000}
mujoco/Hopper: {learning_starts: 10_000, top_quantiles_to_drop_per_net: 5}
mujoco/Swimmer: {learning_starts: 10_000, gamma: 0.999}
robotics/FetchReach:
  {normalize: true, gamma: 0.95, learning_rate: 1e-3, learning_starts: 1000, replay_buffer_class: HerReplayBuffer,
   policy_kwargs: {net_arch: [64, 64], n_critics: 1}}
robotics/*:  # Zoo's for FetchPush
  {batch_size: 2048, gamma: 0.95, learning_rate: 1e-3, tau: 0.05, replay_buffer_class: HerReplayBuffer,
   policy_kwargs: {net_arch: [512, 512, 512]}}
# Ours: networks that are small enough for a CPU. Not tuned.
dmc/*: {learning_starts: 1000, learning_rate: 1e-3, batch_size: 128, policy_kwargs: {net_arch: [128, 128]}}
