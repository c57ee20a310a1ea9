name: icy-road
description: OMPO, DARC and their controls where the best policy and the cost of ignoring the shift are known. About 5 CPU minutes.
tasks: transfer/IcyRoad
x-equal: &equal
  {gradient_steps: 2, learning_starts: 500, source_ratio: 10, gamma: 0.8, batch_size: 128, learning_rate: lin_3e-3,
   ent_coef: 0.01, policy_kwargs: {net_arch: [32, 32]}}
x-ompo: &ompo {<<: *equal, source_unit: step, reward_offset: 0, local_buffer_size: 500}
x-strong: &strong {<<: *ompo, correction_weight: 1, gradient_penalty: 0, discriminator_rounds: 60}
algorithms:
  - {id: darc, params: {<<: *equal, classifier_noise: 0}}
  - {id: ompo, label: ompo-reversed, params: {<<: *strong, reverse_correction: true}}
  - {id: ompo, label: ompo-strong, params: *strong}
  - {id: ompo, params: *ompo}
  - {id: ompo, label: ompo-no-correction, params: {<<: *ompo, correction: false}}
  - {id: sac, label: sac-both, params: {<<: *equal, train_on: both}}
  - {id: sac, label: sac-source, params: {<<: *equal, train_on: source}}
seeds: 5
steps: 3000
evaluation: {every: 1000, episodes: 5, final_episodes: 200}
