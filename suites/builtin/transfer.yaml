name: transfer
description: OMPO, DARC and their controls on four robots, at full size and with equal updates. Months of CPU time.
tasks:
  - {id: transfer/Hopper, grid: {torso_len: {low: 0.2, high: 0.5, points: 4}, foot_len: [0.195, 0.29, 0.39, 0.49]}}
  - {id: transfer/Walker2d, grid: {torso_len: {low: 0.2, high: 0.5, points: 4}, foot_len: [0.1, 0.15, 0.2, 0.25]}}
  - {id: transfer/Ant, grid: &gravity {gravity: {low: 4.905, high: 24.525, points: 5}}}
  - {id: transfer/Humanoid, grid: *gravity}
# OMPO's published settings, with the source counted in steps so that all get the same amount of it.
x-equal: &equal {gradient_steps: 30, learning_starts: 1000, source_ratio: 10}
algorithms:
  - {id: ompo, params: &ompo {<<: *equal, source_unit: step}}
  - {id: ompo, label: ompo-no-correction, params: {<<: *ompo, correction: false}}
  - {id: darc, params: *equal}
  - {id: sac, label: sac-source, params: {<<: *equal, train_on: source}}
  - {id: sac, label: sac-target, params: {<<: *equal, train_on: target, source_ratio: null}}
  - {id: sac, label: sac-both, params: {<<: *equal, train_on: both}}
seeds: 5
steps: 300k
