name: recorded
description: DQN on LunarLander from nothing, and with 40 of PPO's episodes in its replay buffer. About 4 CPU minutes.
tasks: [box2d/LunarLander]
x-student: &student {n_timesteps: 30k, policy_kwargs: {net_arch: [64, 64]}}
algorithms:
  - {id: ppo, label: expert, params: {n_timesteps: 655_360}}
  - {id: dqn, params: *student}
  - {id: dqn, label: dqn-preloaded, params: {<<: *student, data: {source: expert, noise: 0.1}}}
seeds: 3
evaluation: {episodes: 2, final_episodes: 20}
