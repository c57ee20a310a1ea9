name: muscle
description: Parallel DDPG without mirroring, parameter noise or layer norm, on MuJoCo's muscles. About 25 CPU minutes.
tasks:
  - {id: muscle/Elbow, steps: 20k}  # it has no symmetry, so the first two share their runs
  - muscle/Walk
algorithms:
  - parallel-ddpg
  - {id: parallel-ddpg, label: no-mirroring, params: {mirror: false}}
  - {id: parallel-ddpg, label: no-parameter-noise, params: {param_noise_prob: 0}}
  - {id: parallel-ddpg, label: no-layer-norm, params: {layer_norm: false}}
seeds: 3
steps: 30k
evaluation: {episodes: 5, final_episodes: 100}
