name: ple
description: PPO and DQN with their presets, on the five PLE games. About 20 CPU minutes.
tasks:
  - {id: ple/Catcher, steps: 307_200}
  - ple/FlappyBird
  - {id: ple/Pixelcopter, steps: 512_000}
  - ple/Pong
  - ple/Snake
algorithms: [ppo, dqn]
seeds: 3
steps: 1_024_000
