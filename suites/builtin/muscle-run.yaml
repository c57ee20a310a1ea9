name: muscle-run
description: Parallel DDPG on the Learning to Run task in OpenSim, with a fast integrator. One seed, half a CPU hour to a whole one.
tasks:
  - {id: muscle/Run, options: {integrator: SemiExplicitEuler2, accuracy: 0.01}}
algorithms: [parallel-ddpg]
seeds: 1
steps: 40k
evaluation: {every: 5k, episodes: 3, final_episodes: 20}
