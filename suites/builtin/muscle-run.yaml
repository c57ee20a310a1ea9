name: muscle-run
description: SAC learns to run on flat ground in OpenSim, with a fast integrator. About 20 CPU minutes a seed.
tasks:
  - {id: muscle/Run, options: {difficulty: 0, integrator: SemiExplicitEuler2, accuracy: 0.01}}
algorithms: {id: sac, preset: laptop}
seeds: 3
steps: 40k
evaluation: {every: 4k, episodes: 1, final_episodes: 1}  # on flat ground, a model plays every episode alike
