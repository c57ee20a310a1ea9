name: curriculum
description: DQN on LavaWorld, alone and after four maps that start ever further from the goal. About a CPU minute.
tasks: [grid/LavaWorld]
x-phases: &phases
  - score: 0.5
    steps: 8k
    options:
      map: ["###########", "#....#G...#", "#....#....#", "#....#..S.#", "#....#....#", "##.#####.##",
            "#....#....#", "#....#....#", "#.........#", "#....#....#", "###########"]
  - score: 0.5
    steps: 8k
    options:
      map: ["###########", "#....#G...#", "#....#....#", "#....#....#", "#....#....#", "##.#####.##",
            "#....#....#", "#....#..S.#", "#.........#", "#....#....#", "###########"]
  - score: 0.5
    steps: 8k
    options:
      map: ["###########", "#....#G...#", "#....#....#", "#....#....#", "#....#....#", "##.#####.##",
            "#....#....#", "#....#....#", "#...S.....#", "#....#....#", "###########"]
  - score: 0.5
    steps: 8k
    options:
      map: ["###########", "#....#G...#", "#....#....#", "#....#....#", "#....#....#", "##.#####.##",
            "#.S..#....#", "#....#....#", "#.........#", "#....#....#", "###########"]
algorithms:
  - dqn
  - {id: dqn, label: dqn-curriculum, params: {curriculum: *phases}}
seeds: 5
steps: 40k
evaluation: {episodes: 10, final_episodes: 100}
