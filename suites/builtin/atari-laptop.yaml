name: atari-laptop
description: DQN learns Pong on a CPU. Each seed takes about an hour on one core.
tasks: atari/Pong
algorithms: {id: dqn, preset: laptop}
seeds: 3
steps: 4M
