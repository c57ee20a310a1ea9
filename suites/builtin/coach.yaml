name: coach
description: DQN alone and with a coach that has watched TRPO, where the reward comes late and where it does not. About 3 CPU minutes.
tasks: [classic/MountainCar, classic/CartPole]
x-student: &student {n_timesteps: 30_720, policy_kwargs: {net_arch: [64, 64]}}
algorithms:
  - {id: trpo, label: expert, params: {n_timesteps: 102_400}}
  - {id: dqn, params: *student}
  - {id: dqn, label: dqn-coached, params: {<<: *student, coach: {expert: expert}}}
seeds: 5
evaluation: {episodes: 3, final_episodes: 20}
