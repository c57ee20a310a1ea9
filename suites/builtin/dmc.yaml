name: dmc
description: PPO, SAC and TQC on four of DeepMind Control's easier tasks. It needs the extra.
tasks: [dmc/cartpole-swingup, dmc/ball_in_cup-catch, dmc/finger-spin, dmc/reacher-easy]
algorithms: [ppo, sac, tqc]
seeds: 3
steps: 102_400  # published results have 500k or more
evaluation: {episodes: 3, final_episodes: 20}
