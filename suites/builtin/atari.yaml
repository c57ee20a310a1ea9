name: atari
description: PPO, A2C and DQN on the Atari-5 games, Pong, Breakout and Freeway, at full budgets. It is work for a cluster.
tasks:
  - atari/BattleZone
  - atari/DoubleDunk
  - atari/NameThisGame
  - atari/Phoenix
  - atari/Qbert
  - atari/Pong
  - atari/Breakout
  - atari/Freeway
algorithms: [ppo, a2c, dqn]
seeds: 3
steps: 10_240_000  # the usual 40 million frames, in whole rollouts of every algorithm
