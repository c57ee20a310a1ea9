name: offline
description: Learning from a noisy expert's episodes alone, beside behaviour cloning and no constraint. About 15 CPU minutes.
tasks: [box2d/LunarLander, mujoco/Hopper]
skip_unfit: true
x-landings: &landings {source: expert, episodes: 40, noise: 0.2, offline: true}
x-hops: &hops {source: expert, episodes: 150, noise: 0.05, offline: true}
x-discrete: &discrete {n_timesteps: 30k, policy_kwargs: {net_arch: [64, 64]}, data: *landings}
x-continuous: &continuous
  {n_timesteps: 150k, learning_rate: lin_1e-3, batch_size: 128, buffer_size: 200k, policy_kwargs: {net_arch: [64, 64]},
   data: *hops}
algorithms:
  - {id: ppo, label: expert, params: {n_timesteps: 655_360}}
  - {id: dqn, params: *discrete}
  - {id: dqn, label: dqn-cloning, params: {<<: *discrete, data: {<<: *landings, constraint: cloning}}}
  - {id: dqn, label: dqn-unconstrained, params: {<<: *discrete, data: {<<: *landings, constraint: none}}}
  - {id: ddpg, params: *continuous}
  - {id: td3, params: *continuous}
  - {id: sac, params: *continuous}
  - {id: td3, label: td3-cloning, params: {<<: *continuous, data: {<<: *hops, constraint: cloning}}}
  - {id: td3, label: td3-unconstrained, params: {<<: *continuous, data: {<<: *hops, constraint: none}}}
seeds: 3
evaluation: {episodes: 1, final_episodes: 20}
