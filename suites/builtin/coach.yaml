name: coach
description: DQN on CartPole, alone and with a coach that has watched PPO. About 3 CPU minutes.
tasks: [classic/CartPole]
x-student: &student {double_q: true, policy_kwargs: {net_arch: [64, 64]}}
algorithms:
  - {id: ppo, label: expert}
  - {id: dqn, params: *student}
  - {id: dqn, label: dqn-coached, params: {<<: *student, coach: {expert: expert}}}
seeds: 5
steps: 25_600
