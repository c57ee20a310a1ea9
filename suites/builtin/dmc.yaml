name: dmc
description: PPO and SAC on four of DeepMind Control's easier tasks. It needs the extra.
tasks: [dmc/cartpole-swingup, dmc/ball_in_cup-catch, dmc/finger-spin, dmc/reacher-easy]
algorithms:
  - {id: ppo, params: {normalize: true}}
  - {id: sac, params: {learning_starts: 1000, learning_rate: 1e-3, policy_kwargs: {net_arch: [64, 64]}}}
seeds: 3
steps: 102_400  # published results have 500k or more
evaluation: {episodes: 3, final_episodes: 20}
