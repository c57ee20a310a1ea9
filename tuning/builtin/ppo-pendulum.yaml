name: ppo-pendulum
description: PPO's built-in space on Pendulum, with a budget too short for its preset. Some minutes on 2 cores.
algorithm: {id: ppo, params: {policy_kwargs: {net_arch: [64, 64]}}}
tasks: classic/Pendulum
steps: 32_768  # a whole number of every rollout in the space
trials: 60
seeds: 3
test_seeds: 10
pruner: median
evaluation: {every: 8192}
