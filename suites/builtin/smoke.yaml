name: smoke
description: A few updates on one task of every family that needs nothing more, to check an installation. The scores mean nothing.
tasks:
  - classic/CartPole
  - box2d/LunarLander
  - mujoco/Hopper
  - {id: atari/Pong, options: {max_episode_steps: 200}}
  - transfer/Hopper
  - malmo/Maze
  - ple/Catcher
  - grid/LavaWorld
  - board/TicTacToe
algorithms:
  - {id: ppo, params: {n_envs: 2, n_steps: 128, batch_size: 64, n_epochs: 2}}
seeds: 1
steps: 512
evaluation: {every: 256, episodes: 2}
