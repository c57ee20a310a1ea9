name: catcher-pixels
description: A2C and TRPO learn Catcher from small pictures. Some minutes on 2 cores.
tasks: [{id: ple/Catcher, options: {observation: pixels, frame_size: 32}}]
algorithms:
  - {id: a2c, preset: laptop}
  - {id: trpo, preset: laptop}
seeds: 3
steps: 204_800
