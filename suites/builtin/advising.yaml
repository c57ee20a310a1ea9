name: advising
description: DQN on LavaWorld, alone and with 2,000 pieces of a planner's advice, by each rule. About 6 CPU minutes.
tasks: [grid/LavaWorld]
x-advice: &advice {teacher: planner, budget: 2000}
algorithms:
  - {id: dqn, label: unadvised}
  - {id: dqn, label: early, params: {advising: *advice}}
  - {id: dqn, label: random, params: {advising: {<<: *advice, ask: random}}}
  - {id: dqn, label: state-novelty, params: {advising: {<<: *advice, ask: state_novelty}}}
  - {id: dqn, label: advice-novelty, params: {advising: {<<: *advice, ask: advice_novelty}}}
  - {id: dqn, label: disagreement, params: {advising: {<<: *advice, ask: disagreement}}}
  - {id: dqn, label: early-counts, params: {advising: {<<: *advice, check: counts, count_limit: 50}}}
  - {id: dqn, label: early-rnd, params: {advising: {<<: *advice, check: rnd}}}
seeds: 10
steps: 20k
evaluation: {episodes: 10, final_episodes: 100}
