name: muscle-walk
description: SAC and parallel DDPG learn to walk, and DDPG's three additions are taken away in turn. About 50 CPU minutes.
tasks: muscle/Walk
algorithms:
  - {id: sac, preset: laptop, params: {n_timesteps: 60k}}
  - &ddpg {id: parallel-ddpg, preset: laptop, params: &longer {n_timesteps: 120k}}
  - {<<: *ddpg, label: no-mirroring, params: {<<: *longer, mirror: false}}
  - {<<: *ddpg, label: no-parameter-noise, params: {<<: *longer, param_noise_prob: 0}}
  - {<<: *ddpg, label: no-layer-norm, params: {<<: *longer, layer_norm: false}}
seeds: 3
evaluation: {every: 10k, episodes: 1, final_episodes: 20}
