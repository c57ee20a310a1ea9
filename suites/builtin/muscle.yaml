name: muscle
description: Parallel DDPG moves an elbow, with and without parameter noise and layer norm. A few CPU minutes.
tasks: muscle/Elbow
algorithms:
  - parallel-ddpg
  - {id: parallel-ddpg, label: no-parameter-noise, params: {param_noise_prob: 0}}
  - {id: parallel-ddpg, label: no-layer-norm, params: {layer_norm: false}}
seeds: 3
steps: 20k
evaluation: {episodes: 5, final_episodes: 100}
