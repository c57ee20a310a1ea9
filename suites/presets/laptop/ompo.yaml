# Ours: the winner of the study `transfer-tuned`, rounded. It was tuned at 30,000 target steps.
transfer/Hopper:
  {source_ratio: 3, source_unit: step, gradient_steps: 3, learning_starts: 1000, batch_size: 128, learning_rate: 3.7e-4,
   tau: 0.017, correction_weight: 0.0064, reverse_correction: true, policy_kwargs: {net_arch: [64, 64]}}
