name: minigrid
description: PPO and DQN on four small MiniGrid tasks, from the symbolic view. It needs the extra.
tasks: [minigrid/Empty-Random-5x5, minigrid/DoorKey-5x5, minigrid/LavaGapS5, minigrid/Unlock]
algorithms:
  - {id: ppo, params: {n_envs: 8, n_steps: 128, learning_rate: 2.5e-4}}  # RL Zoo's, without its normalisation
  - {id: dqn, params: {buffer_size: 100_000, learning_rate: 5e-4, gamma: 0.95, target_update_interval: 1000,
                       exploration_fraction: 0.5, n_steps: 3, double_q: true}}
seeds: 3
steps: 102_400
evaluation: {episodes: 10, final_episodes: 100}
