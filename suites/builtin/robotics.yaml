name: robotics
description: SAC and TQC on FetchReach, with hindsight replay and without. It needs the extra.
tasks: [robotics/FetchReach]
algorithms:
  - id: sac
    params: &plain  # RL Zoo's settings for this task
      {normalize: true, gamma: 0.95, learning_rate: 1e-3, learning_starts: 1000, policy_kwargs: {net_arch: [64, 64]}}
  - {id: sac, label: sac-her, params: &hindsight {<<: *plain, replay_buffer_class: HerReplayBuffer}}
  - {id: "sb3:TQC", label: sb3-tqc-her, params: *hindsight}
seeds: 3
steps: 20k
evaluation: {episodes: 10, final_episodes: 100}
