name: classic
description: Seven algorithms on Gymnasium's classic control tasks, at full budgets.
tasks:
  # About RL Zoo's largest budget for each, and on Pendulum PPO's, in whole rollouts of every algorithm.
  - {id: classic/CartPole, steps: 512_000}
  - {id: classic/Acrobot, steps: 1_024_000}
  - {id: classic/MountainCar, steps: 1_024_000}
  - {id: classic/MountainCarContinuous, steps: 307_200}
  - {id: classic/Pendulum, steps: 102_400}
algorithms: [ppo, a2c, trpo, dqn, sac, td3, ddpg]
skip_unfit: true
seeds: 5
