name: minatar
description: PPO and DQN with a small CNN, on the five MinAtar games. It needs the extra. Breakout takes 18 CPU minutes.
tasks: [minatar/Asterix, minatar/Breakout, minatar/Freeway, minatar/Seaquest, minatar/SpaceInvaders]
algorithms: [ppo, dqn]
seeds: 3
steps: 307_200  # published results have 5M
evaluation: {episodes: 5, final_episodes: 50}
