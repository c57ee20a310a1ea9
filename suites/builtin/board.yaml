name: board
description: PPO, DQN, DDPG and self-play, on tic-tac-toe and Connect Four from either side. About 20 CPU minutes.
tasks: [board/TicTacToe, board/ConnectFour]
algorithms:
  - ppo
  - dqn
  - ddpg
  - {id: ppo, label: ppo-self-play, params: {env_kwargs: {opponent: self}}}
seeds: 3
steps: 204_800
evaluation: {episodes: 100, final_episodes: 1000}  # a loss rate of 1% does not show in 20 games
