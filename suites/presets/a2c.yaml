# A2C's settings per task. Unless a comment says otherwise, the values are RL Baselines3 Zoo's (version 2.9).
# Those for MuJoCo are its settings for v4.

classic/Acrobot: {normalize: true, n_envs: 16}
classic/CartPole: {n_envs: 8}
classic/MountainCar: {normalize: true, n_envs: 16}
# Without Zoo's gSDE and its low log_std_init.
classic/Pendulum: &continuous
  {normalize: true, n_envs: 8, n_steps: 8, gamma: 0.9, gae_lambda: 0.9, vf_coef: 0.4, learning_rate: lin_7e-4}
box2d/BipedalWalker: {<<: *continuous, n_envs: 16, gamma: 0.99, learning_rate: lin_9.6e-4}
box2d/LunarLanderContinuous: {<<: *continuous, n_envs: 4, gamma: 0.99}

box2d/LunarLander: {n_envs: 8, gamma: 0.995, ent_coef: 1e-5, learning_rate: lin_8.3e-4}
mujoco/*: {normalize: true}
mujoco/Swimmer: {normalize: true, gamma: 0.9999}
atari/*:
  {n_envs: 16, ent_coef: 0.01, vf_coef: 0.25,
   policy_kwargs: {optimizer_class: RMSpropTFLike, optimizer_kwargs: {eps: 1e-5}}}

# Ours, and not tuned.
ple/*: {normalize: true, n_envs: 16}
minatar/*: &small_cnn
  {n_envs: 16, ent_coef: 0.01,
   policy_kwargs: {features_extractor_class: SmallCNN, features_extractor_kwargs: {channels: 16}, net_arch: []}}
ple/pixels: {<<: *small_cnn, frame_stack: 2}
board/*: {n_envs: 16, ent_coef: 0.02}
