# Which of DQN's extensions help on CartPole?  rlathlon run examples/dqn_options.yaml
name: dqn-options
tasks: classic/CartPole
algorithms:
  - dqn
  - {id: dqn, label: double-duelling, params: {double_q: true, dueling: true}}
  - {id: dqn, label: prioritised-3-step, params: {prioritized_replay: true, n_steps: 3}}
seeds: 5
steps: 51_200
