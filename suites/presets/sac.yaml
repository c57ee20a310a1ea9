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
