name: box2d
description: Seven algorithms on both lunar landers and the bipedal walker, at full budgets.
tasks:
  # About RL Zoo's budget for PPO, in whole rollouts of every algorithm.
  - {id: box2d/LunarLander, steps: 1_024_000}
  - {id: box2d/LunarLanderContinuous, steps: 1_015_808}
  - {id: box2d/BipedalWalker, steps: 5_046_272}
algorithms: [ppo, a2c, trpo, dqn, sac, td3, ddpg]
skip_unfit: true
seeds: 5
