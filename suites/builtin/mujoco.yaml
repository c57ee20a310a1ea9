name: mujoco
description: Six algorithms on five MuJoCo robots, at full budgets.
tasks:
  - mujoco/Hopper
  - mujoco/Walker2d
  - mujoco/HalfCheetah
  - mujoco/Ant
  - {id: mujoco/Humanoid, steps: 2_048_000}
algorithms: [ppo, a2c, trpo, sac, td3, ddpg]
seeds: 5
steps: 1_024_000  # the usual million, in whole rollouts of every algorithm
