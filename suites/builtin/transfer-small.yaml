name: transfer-small
description: OMPO, DARC and their controls on Hopper, with small networks and equal updates. About 100 CPU minutes.
tasks:
  - {id: transfer/Hopper, grid: {torso_len: [0.2, 0.3, 0.4], foot_len: [0.195, 0.29, 0.39]}}
# The rate and the ratio were chosen for OMPO, on seeds 100 and 101. Nothing was tuned for the others.
x-equal: &equal
  {gradient_steps: 3, learning_starts: 1000, source_ratio: 3, learning_rate: lin_1e-3, policy_kwargs: {net_arch: [64, 64]}}
algorithms:
  - {id: ompo, params: &ompo {<<: *equal, source_unit: step}}
  - {id: ompo, label: ompo-no-correction, params: {<<: *ompo, correction: false}}
  - {id: darc, params: *equal}
  - {id: sac, label: sac-source, params: {<<: *equal, train_on: source}}
  - {id: sac, label: sac-target, params: {<<: *equal, train_on: target, source_ratio: null}}
  - {id: sac, label: sac-both, params: {<<: *equal, train_on: both}}
seeds: 3
steps: 60k
