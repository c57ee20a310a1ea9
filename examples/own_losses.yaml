# Three published ideas, each beside its baseline and with that baseline's preset.  rlathlon run examples/own_losses.yaml
name: own-losses
tasks: [classic/CartPole]
algorithms:
  - ppo
  - {id: "kl_penalty_ppo:KLPenaltyPPO", label: kl-penalty}
  - {id: "auxiliary_head_ppo:AuxiliaryHeadPPO", label: auxiliary-head}
  - dqn
  - {id: "munchausen_dqn:MunchausenDQN", label: munchausen}
seeds: 5
steps: 50k
