name: torcs-unseen
description: TD3 trains on five winding tracks, and drives one lap of three that it has never seen. About 8 CPU minutes.
tasks:
  - id: torcs/g-track-2
    options:
      training_tracks: [alpine-2, corkscrew, e-track-1, e-track-2, g-track-3]
      frame_skip: 5
      start: anywhere
      laps: 1
      max_episode_steps: 2500
      reward: centred  # some tracks have walls at their edges
      angles: [-90, -75, -60, -45, -30, -20, -15, -10, -5, 0, 5, 10, 15, 20, 30, 45, 60, 75, 90]  # to see into a hairpin
    grid: {task: [torcs/street-1, torcs/aalborg]}
algorithms:
  # Above 40 km/h, speed earns nothing more in training, so staying on the track comes first.
  - {id: td3, params: {shaping: {terminal_penalty: 20_000, clip: [null, 0.4]}}}
seeds: 3
steps: 200k
evaluation: {every: 50k, episodes: 1, final_episodes: 10}
