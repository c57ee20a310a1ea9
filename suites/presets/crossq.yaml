# CrossQ's settings per task. Unless a comment says otherwise, the values are RL Baselines3 Zoo's (version 2.9).
# Those for MuJoCo are its settings for v4.

classic/Pendulum: {policy_delay: 2, policy_kwargs: {net_arch: [256, 256]}}
classic/MountainCarContinuous:
  {learning_rate: 7e-4, buffer_size: 50_000, train_freq: 32, gradient_steps: 32, gamma: 0.9999, use_sde: true,
   policy_delay: 2, policy_kwargs: {use_expln: true, log_std_init: -1, net_arch: [64, 64]}}
box2d/LunarLanderContinuous: {learning_starts: 10_000}
box2d/BipedalWalker: {buffer_size: 300_000, gamma: 0.98, learning_starts: 10_000}
mujoco/*: &mujoco {learning_starts: 5000, policy_kwargs: {net_arch: {pi: [256, 256], qf: [2048, 2048]}}}
mujoco/Swimmer: {<<: *mujoco, gamma: 0.999}
