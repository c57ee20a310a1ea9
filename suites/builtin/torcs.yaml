name: torcs
description: DDPG and TD3 drive g-track-1 from sensors, and are scored on two other tracks too. About 25 CPU minutes.
tasks:
  - id: torcs/g-track-1
    options: {frame_skip: 5, start: anywhere}
    grid: {task: [torcs/g-track-1, torcs/g-track-2, torcs/aalborg]}
algorithms: [ddpg, td3]
seeds: 3
steps: 120k
evaluation: {episodes: 2, final_episodes: 20}
