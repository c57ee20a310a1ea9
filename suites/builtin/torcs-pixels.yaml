name: torcs-pixels
description: DDPG drives g-track-1 from our pictures of it. One seed, about 7 CPU minutes.
tasks:
  - {id: torcs/g-track-1, options: {observation: pixels, frame_skip: 6, start: anywhere}}
algorithms: [ddpg]
seeds: 1
steps: 20k
evaluation: {every: 5k, episodes: 2, final_episodes: 20}
