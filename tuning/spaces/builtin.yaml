# The built-in search spaces, by class name. A class that is not here gets its nearest base's, as far as it takes
# those settings. Each range is widened to hold the preset's value. Networks stay on the compiled path.

BaseAlgorithm: &any
  learning_rate: {low: 1e-5, high: 1e-2, log: true}
  one_minus_gamma: {low: 1e-3, high: 0.2, log: true}

OnPolicyAlgorithm: &on_policy
  <<: *any
  gae_lambda: {low: 0.8, high: 1.0}
  ent_coef: [0.0, 1e-4, 1e-3, 0.01, 0.03]
  policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
  policy_kwargs.activation_fn: [Tanh, ReLU]

PPO: &ppo
  <<: *on_policy
  learning_rate: {low: 3e-5, high: 1e-2, log: true}
  n_steps: {low: 32, high: 2048, powers_of_two: true}
  batch_size: {low: 32, high: 512, powers_of_two: true}
  n_epochs: {low: 3, high: 20, log: true}
  clip_range: {low: 0.1, high: 0.4}
  max_grad_norm: {low: 0.3, high: 5.0, log: true}
MaskablePPO: *ppo
RecurrentPPO: *ppo

A2C:
  <<: *on_policy
  learning_rate: {low: 3e-5, high: 1e-2, log: true}
  n_steps: {low: 4, high: 128, log: true}
  vf_coef: {low: 0.1, high: 1.0}
  max_grad_norm: {low: 0.3, high: 5.0, log: true}
  normalize_advantage: [false, true]

TRPO:
  <<: *on_policy
  learning_rate: {low: 1e-4, high: 1e-2, log: true}  # the critic's
  n_steps: {low: 128, high: 2048, powers_of_two: true}
  batch_size: {low: 32, high: 512, powers_of_two: true}
  target_kl: {low: 1e-3, high: 0.1, log: true}
  cg_damping: {low: 1e-3, high: 0.3, log: true}
  n_critic_updates: {low: 3, high: 30, log: true}

PQN:
  <<: *any
  learning_rate: {low: 5e-5, high: 5e-3, log: true}
  n_steps: {low: 16, high: 256, powers_of_two: true}
  batch_size: {low: 32, high: 512, powers_of_two: true}
  n_epochs: {low: 1, high: 10, log: true}
  q_lambda: {low: 0.3, high: 0.99}
  exploration_fraction: {low: 0.02, high: 0.5, log: true}
  exploration_final_eps: {low: 0.005, high: 0.2, log: true}
  policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]

OffPolicyAlgorithm: &off_policy
  <<: *any
  learning_rate: {low: 5e-5, high: 5e-3, log: true}
  batch_size: {low: 32, high: 512, powers_of_two: true}
  tau: {low: 1e-3, high: 0.05, log: true}
  n_steps: [1, 3, 5]
  policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]

DQN: &dqn
  <<: *any
  learning_rate: {low: 3e-5, high: 5e-3, log: true}
  batch_size: {low: 32, high: 256, powers_of_two: true}
  buffer_size: {low: 10_000, high: 100_000, log: true}
  target_update_interval: {low: 10, high: 10_000, log: true}
  exploration_fraction: {low: 0.02, high: 0.5, log: true}
  exploration_final_eps: {low: 0.005, high: 0.2, log: true}
  n_steps: [1, 3, 5]
  double_q: [false, true]
  policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
QRDQN: *dqn

SAC: &sac
  <<: *off_policy
  ent_coef: [auto, auto_0.1, auto_0.01]  # where the learnt temperature starts
CrossQ: *sac
OMPO:
  <<: &two_domains
    learning_rate: {low: 5e-5, high: 5e-3, log: true}
    one_minus_gamma: {low: 1e-3, high: 0.2, log: true}
    batch_size: {low: 32, high: 512, powers_of_two: true}
    tau: {low: 1e-3, high: 0.05, log: true}
    ent_coef: [auto, auto_0.1, auto_0.01]
    policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
  exponent: {low: 1.1, high: 2.0}
  correction_weight: {low: 1e-4, high: 0.1, log: true}
  reward_offset: [0.0, 1.0]
  local_buffer_size: {low: 250, high: 4000, log: true}
DARC:
  <<: *two_domains
  correction_weight: {low: 0.1, high: 3.0, log: true}
  classifier_noise: {low: 0.01, high: 1.0, log: true}
TQC:
  <<: *sac
  top_quantiles_to_drop_per_net: {low: 0, high: 5}

TD3:
  <<: *off_policy
  noise_type: [normal, ornstein-uhlenbeck]
  noise_std: {low: 0.03, high: 0.6, log: true}
  layer_norm: [false, true]
  target_policy_noise: {low: 0.05, high: 0.4}
ParallelDDPG:
  one_minus_gamma: {low: 1e-3, high: 0.2, log: true}
  actor_learning_rate: {low: 5e-5, high: 5e-3, log: true}
  critic_learning_rate: {low: 5e-5, high: 5e-3, log: true}
  batch_size: {low: 32, high: 512, powers_of_two: true}
  tau: {low: 1e-3, high: 0.05, log: true}
  n_steps: [1, 3, 5]
  policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
  layer_norm: [false, true]
  ou_sigma: {low: 0.05, high: 0.6, log: true}
  ou_dt: {low: 0.01, high: 1.0, log: true}
  param_noise_prob: [0.0, 0.3, 0.7]

ARS:
  learning_rate: {low: 1e-3, high: 0.1, log: true}
  delta_std: {low: 5e-3, high: 0.3, log: true}
  n_delta: {low: 4, high: 64, powers_of_two: true}
