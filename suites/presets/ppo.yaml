# PPO's settings per task. Unless a comment says otherwise, the values are RL Baselines3 Zoo's (version 2.9).
# Zoo has none for MuJoCo v5; those below are its settings for v4 (v2 for the pendulums and Reacher).

classic/Acrobot: {normalize: true, n_envs: 16, n_steps: 256, n_epochs: 4, gae_lambda: 0.94}
classic/CartPole:
  {n_envs: 8, n_steps: 32, batch_size: 256, n_epochs: 20, gamma: 0.98, gae_lambda: 0.8,
   learning_rate: lin_1e-3, clip_range: lin_0.2}
classic/MountainCar: {normalize: true, n_envs: 16, n_steps: 16, n_epochs: 4, gae_lambda: 0.98}
# Without Zoo's gSDE.
classic/Pendulum: {n_envs: 4, n_steps: 1024, gamma: 0.9, learning_rate: 1e-3}

box2d/BipedalWalker: {normalize: true, n_envs: 32, gamma: 0.999, clip_range: 0.18}
box2d/BipedalWalkerHardcore:
  {normalize: true, n_envs: 16, ent_coef: 0.001, learning_rate: lin_2.5e-4, clip_range: lin_0.2}
# Ours: Zoo's discount and entropy bonus with normalisation and shorter rollouts, which land within 200,000 steps.
box2d/LunarLander:
  {normalize: true, n_envs: 8, n_steps: 256, gamma: 0.999, gae_lambda: 0.98, ent_coef: 0.01, learning_rate: lin_1e-3}
box2d/LunarLanderContinuous: {n_envs: 16, n_steps: 1024, n_epochs: 4, gamma: 0.999, gae_lambda: 0.98, ent_coef: 0.01}

mujoco/*: {normalize: true}
mujoco/HalfCheetah:
  {normalize: true, n_steps: 512, n_epochs: 20, gamma: 0.98, gae_lambda: 0.92, learning_rate: 2.0633e-5,
   clip_range: 0.1, ent_coef: 4.01762e-4, vf_coef: 0.58096, max_grad_norm: 0.8,
   policy_kwargs: &wide {net_arch: [256, 256], activation_fn: ReLU, log_std_init: -2, ortho_init: false}}
# Hopper has SB3's defaults: with Zoo's settings it learns to stand still (docs/reference/scores.md).
mujoco/Hopper: {normalize: true}
mujoco/Humanoid:
  {normalize: true, n_steps: 512, batch_size: 256, n_epochs: 5, gamma: 0.95, gae_lambda: 0.9,
   learning_rate: 3.56987e-5, clip_range: 0.3, ent_coef: 2.38306e-3, vf_coef: 0.431892, max_grad_norm: 2,
   policy_kwargs: *wide}
mujoco/InvertedDoublePendulum:
  {normalize: true, n_steps: 128, batch_size: 128, gamma: 0.98, gae_lambda: 0.8, learning_rate: 1.55454e-4,
   clip_range: 0.4, ent_coef: 1.05057e-6, vf_coef: 0.695929}  # Zoo's batch of 512 is the whole rollout too
mujoco/InvertedPendulum:
  {normalize: true, n_steps: 32, batch_size: 32, n_epochs: 5, gamma: 0.999, gae_lambda: 0.9,
   learning_rate: 2.22425e-4, clip_range: 0.4, ent_coef: 1.37976e-7, vf_coef: 0.19816,
   max_grad_norm: 0.3}  # Zoo's batch of 64 is the whole rollout too
mujoco/Reacher:
  {normalize: true, n_steps: 512, batch_size: 32, n_epochs: 5, gamma: 0.9, gae_lambda: 1.0,
   learning_rate: 1.04019e-4, clip_range: 0.3, ent_coef: 7.52585e-8, vf_coef: 0.950368, max_grad_norm: 0.9}
mujoco/Swimmer:
  {normalize: true, n_envs: 4, n_steps: 1024, batch_size: 256, gamma: 0.9999, gae_lambda: 0.98, learning_rate: 6e-4}
mujoco/Walker2d:
  {normalize: true, n_steps: 512, batch_size: 32, n_epochs: 20, learning_rate: 5.05041e-5, clip_range: 0.1,
   ent_coef: 5.85045e-4, vf_coef: 0.871923, max_grad_norm: 1}

atari/*:
  {n_envs: 8, n_steps: 128, batch_size: 256, n_epochs: 4, learning_rate: lin_2.5e-4, clip_range: lin_0.1,
   ent_coef: 0.01}

# Ours, from here on. They were chosen on seeds from 100.
ple/*: {normalize: true, n_envs: 16, n_steps: 128, batch_size: 128, n_epochs: 5, learning_rate: lin_1e-3, ent_coef: 0.005}
ple/pixels:  # for `observation: pixels`; Atari's settings with a smaller network, and not tuned
  {n_envs: 8, frame_stack: 2, n_steps: 128, batch_size: 256, n_epochs: 4, learning_rate: lin_5e-4, ent_coef: 0.01,
   policy_kwargs: {features_extractor_class: SmallCNN, net_arch: []}}
malmo/*: {normalize: true, n_steps: 1024, ent_coef: 0.01}  # not tuned
minatar/*:  # one layer of 16 filters and one of 128 units, the shape of MinAtar's own network
  {n_envs: 32, n_steps: 64, batch_size: 256, n_epochs: 4, learning_rate: lin_2.5e-3, ent_coef: 0.01,
   policy_kwargs: {features_extractor_class: SmallCNN, features_extractor_kwargs: {channels: 16}, net_arch: []}}
board/*:
  {n_envs: 16, n_steps: 64, batch_size: 128, n_epochs: 5, learning_rate: lin_2e-3, ent_coef: 0.02,
   policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU}}
# Zoo's, without its normalisation, which the one-hot view does not need.
minigrid/*: {n_envs: 8, n_steps: 128, learning_rate: 2.5e-4}
dmc/*: {normalize: true}  # as for MuJoCo
