name: minigrid
description: PPO, recurrent PPO and DQN on four small MiniGrid tasks, from the symbolic view. It needs the extra.
tasks: [minigrid/Empty-Random-5x5, minigrid/DoorKey-5x5, minigrid/LavaGapS5, minigrid/Unlock]
algorithms: [ppo, recurrent-ppo, dqn]
seeds: 3
steps: 102_400
evaluation: {episodes: 10, final_episodes: 100}
