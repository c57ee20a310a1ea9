name: quickstart
description: PPO, TRPO and A2C with their presets, on CartPole and LunarLander. A few minutes on 2 cores.
tasks:
  # Whole numbers of rollouts, so that every algorithm takes exactly the same steps.
  - {id: classic/CartPole, steps: 51_200}
  - {id: box2d/LunarLander, steps: 204_800}
algorithms: [ppo, trpo, a2c]
seeds: 3
