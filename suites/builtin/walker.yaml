name: walker
description: How far PPO's score on Walker2d depends on the seed, and on the robot's version. About 15 CPU minutes.
tasks:
  - mujoco/Walker2d
  - {id: mujoco/Walker2d, label: Walker2d-v4-robot, options: {xml_file: walker2d.xml}}  # its right foot has less friction
algorithms: [ppo]
seeds: 5
steps: 1M
evaluation: {episodes: 2, final_episodes: 20}
