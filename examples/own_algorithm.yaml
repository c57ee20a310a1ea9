# A class of your own beside ours and stock SB3's, on a changed task.  rlathlon run examples/own_algorithm.yaml
name: own-algorithm
tasks:
  - {id: classic/Pendulum, options: {g: 2.0}, label: moon-pendulum}
algorithms:
  - ppo
  - {id: "fading_entropy:FadingEntropyPPO", label: fading, params: {ent_coef: 0.05}}
  - {id: "sb3:PPO", preset: ppo}
seeds: 3
steps: 40_960
