name: malmo
description: DQN on the three built-in missions, in the embedded block world. About 7 CPU minutes.
tasks:
  - malmo/CliffWalking
  - malmo/Maze
  - {id: malmo/HillDescent, steps: 300k}
algorithms: [dqn]
seeds: 3
steps: 100k
evaluation: {final_episodes: 500}
