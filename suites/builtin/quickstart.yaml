name: quickstart
description: Our PPO beside stock SB3's A2C, on CartPole and LunarLander. A few minutes on 2 cores.
tasks:
  # Whole numbers of rollouts, so that both algorithms take exactly the same steps.
  - {id: classic/CartPole, steps: 51_200}
  - {id: box2d/LunarLander, steps: 204_800}
algorithms:
  - ppo
  - {id: "sb3:A2C", params: {n_envs: 16, n_steps: 8, normalize: true, gamma: 0.995, learning_rate: lin_2e-3}}
seeds: 3
