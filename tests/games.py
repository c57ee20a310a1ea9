"""PettingZoo games as a user might write them."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Countdown(AECEnv):
    """Three players take 1 or 2 from a pile. Whoever empties it is out, and it is filled again. The last one wins."""

    metadata = {"name": "countdown"}  # noqa: RUF012

    def __init__(self, start=5):
        self.possible_agents, self._start = ["a", "b", "c"], start

    def observation_space(self, agent):
        return spaces.Discrete(self._start + 1)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return self._pile

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self._pile = self.possible_agents.copy(), "a", self._start
        self.rewards, self._cumulative_rewards, self.totals = (dict.fromkeys(self.agents, 0) for _ in range(3))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self._set_masks()

    def step(self, action):
        agent = self.agent_selection
        if self.terminations[agent]:
            self._was_dead_step(action)
            return
        assert action < self._pile
        self._pile -= action + 1
        self._clear_rewards()
        self.agent_selection = self.agents[(self.agents.index(agent) + 1) % len(self.agents)]
        if not self._pile:
            self._pile, self.rewards[agent], self.terminations[agent] = self._start, -1, True
            if len(self.agents) == 2:
                self.rewards[self.agent_selection], self.terminations[self.agent_selection] = 1, True
            self.totals = {name: total + self.rewards.get(name, 0) for name, total in self.totals.items()}
        self._set_masks()
        self._deads_step_first()

    def _set_masks(self):
        self.infos = {agent: {"action_mask": np.array([1, self._pile > 1], np.int8)} for agent in self.agents}


class Signals(ParallelEnv):
    """Each agent earns 1 for naming the signal that it sees. `early` leaves after 2 steps; time is up after 5."""

    metadata = {"name": "signals"}  # noqa: RUF012

    def __init__(self, masked=False, uneven=False):
        self.possible_agents, self._masked, self._uneven = ["late", "early"], masked, uneven

    def observation_space(self, agent):
        seen = spaces.Box(0, 1, (3 + (self._uneven and agent == "early"),))
        return spaces.Dict({"observation": seen, "action_mask": spaces.MultiBinary(3)}) if self._masked else seen

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self._steps, self._random = self.possible_agents.copy(), 0, np.random.default_rng(seed)
        return self._look(), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        assert not self._masked or all(action != (self._signals[name] + 1) % 3 for name, action in actions.items())
        self._steps += 1
        rewards = {agent: float(action == self._signals[agent]) for agent, action in actions.items()}
        ended = {agent: agent == "early" and self._steps == 2 for agent in self.agents}
        cut_off, seen = dict.fromkeys(self.agents, self._steps == 5), self._look()
        self.agents = [agent for agent in self.agents if not (ended[agent] or cut_off[agent])]
        return seen, rewards, ended, cut_off, {agent: {} for agent in seen}

    def _look(self):
        self._signals = {agent: int(self._random.integers(3)) for agent in self.agents}
        seen = {agent: np.eye(3, dtype=np.float32)[signal] for agent, signal in self._signals.items()}
        if self._masked:
            return {name: {"observation": row, "action_mask": 1 - np.roll(row, 1)} for name, row in seen.items()}
        return seen
