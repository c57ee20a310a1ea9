# SAC's settings per task. Unless a comment says otherwise, the values are RL Baselines3 Zoo's (version 2.9).
# Those for MuJoCo are its settings for v4.

classic/Pendulum: {learning_rate: 1e-3}
box2d/LunarLanderContinuous: &lander
  {learning_rate: lin_7.3e-4, tau: 0.01, learning_starts: 10_000, policy_kwargs: {net_arch: [400, 300]}}
# Without Zoo's gSDE.
box2d/BipedalWalker:
  {<<: *lander, learning_rate: 7.3e-4, buffer_size: 300_000, gamma: 0.98, tau: 0.02, train_freq: 64, gradient_steps: 64}
box2d/BipedalWalkerHardcore: {<<: *lander, ent_coef: 0.005}
mujoco/*: {learning_starts: 10_000}
mujoco/Swimmer: {learning_starts: 10_000, gamma: 0.999}
robotics/FetchReach:
  {normalize: true, gamma: 0.95, learning_rate: 1e-3, learning_starts: 1000, replay_buffer_class: HerReplayBuffer,
   policy_kwargs: {net_arch: [64, 64]}}
# Ours: networks that are small enough for a CPU. Not tuned.
dmc/*: {learning_starts: 1000, learning_rate: 1e-3, batch_size: 128, policy_kwargs: {net_arch: [128, 128]}}
