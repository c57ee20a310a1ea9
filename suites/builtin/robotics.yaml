name: robotics
description: SAC and TQC on FetchReach, with hindsight replay and without. It needs the extra.
tasks: [robotics/FetchReach]
algorithms:
  - {id: sac, label: sac-her}
  - {id: tqc, label: tqc-her}
  - {id: tqc, params: {replay_buffer_class: null}}
seeds: 3
steps: 20k
evaluation: {episodes: 10, final_episodes: 100}
