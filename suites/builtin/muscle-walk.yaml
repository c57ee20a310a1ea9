name: muscle-walk
description: SAC and parallel DDPG learn to walk, and DDPG's three additions are taken away in turn. About 50 CPU minutes.
tasks: muscle/Walk
algorithms:
  - {id: sac, preset: laptop}
  - &ddpg {id: parallel-ddpg, preset: laptop}
  - {<<: *ddpg, label: no-mirroring, params: {mirror: false}}
  - {<<: *ddpg, label: no-parameter-noise, params: {param_noise_prob: 0}}
  - {<<: *ddpg, label: no-layer-norm, params: {layer_norm: false}}
seeds: 5
steps: 50k
evaluation: {every: 10k, episodes: 2, final_episodes: 20}
