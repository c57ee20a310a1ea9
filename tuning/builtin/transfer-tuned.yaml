name: transfer-tuned
description: OMPO, OMPO without its correction, DARC and SAC on both domains, tuned equally on Hopper. About 75 CPU minutes.
tasks: transfer/Hopper
x-equal: &equal
  {gradient_steps: 3, learning_starts: 1000, source_ratio: 3, batch_size: 128, policy_kwargs: {net_arch: [64, 64]}}
x-shared: &shared
  learning_rate: {low: 2e-4, high: 5e-3, log: true}
  tau: {low: 3e-3, high: 0.03, log: true}
  ent_coef: [auto, auto_0.1]
x-ompo: &ompo {<<: *shared, correction_weight: {low: 1e-3, high: 1.0, log: true}}
algorithms:
  - {id: ompo, params: {<<: *equal, source_unit: step}, space: {<<: *ompo, reverse_correction: [false, true]}}
  - {id: ompo, label: ompo-no-correction, params: {<<: *equal, source_unit: step, correction: false}, space: *ompo}
  - id: darc
    params: *equal
    space:
      <<: *shared
      correction_weight: {low: 0.1, high: 3.0, log: true}
      classifier_noise: {low: 0.01, high: 1.0, log: true}
  - {id: sac, label: sac-both, params: {<<: *equal, train_on: both}, space: *shared}
steps: 30k
trials: 8
sampler: random
seeds: 1
test_seeds: 12
objective: auc
evaluation: {every: 5k, episodes: 3, final_episodes: 20}
