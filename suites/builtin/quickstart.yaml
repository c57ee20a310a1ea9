name: quickstart
description: PPO, TRPO and A2C with their presets, on CartPole and Acrobot. A minute or two on 2 cores.
tasks:
  # Whole numbers of rollouts, so that every algorithm takes exactly the same steps.
  - {id: classic/CartPole, steps: 51_200}
  - {id: classic/Acrobot, steps: 102_400}
algorithms: [ppo, trpo, a2c]
seeds: 10
