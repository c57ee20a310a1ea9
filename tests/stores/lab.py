"""A user's module, which is packed beside the wide store's suites. Their ids hash the packed copy."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from rlathlon.algorithms import PPO


class Glance(BaseFeaturesExtractor):
    """Few weights, so that runs on images stay small."""

    def __init__(self, observation_space):
        super().__init__(observation_space, 4 * observation_space.shape[0])

    def forward(self, observations):
        return torch.nn.functional.adaptive_avg_pool2d(observations, 2).flatten(1)


class Counting(PPO):
    def __init__(self, *args, fade: float = 0.5, **kwargs):
        self.fade, self.updates = fade, 0
        super().__init__(*args, **kwargs)

    def train(self):
        self.updates += 1
        self.ent_coef = self.fade**self.updates
        super().train()


class Tiring(gym.RewardWrapper):
    steps = 0

    def reward(self, reward):
        self.steps += 1
        return reward + 1 / self.steps


class Slowing(BaseCallback):
    def _on_step(self):
        self.model.ent_coef = 1 / self.n_calls
        return True


class Wage(gym.Env):
    """Ten steps. Each pays the number in wage.txt, times that in the file `factor`."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, factor: str | None = None):
        self.pay = float(Path(__file__).with_name("wage.txt").read_text())
        self.pay *= 1 if factor is None else float(Path(factor).read_text())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        return self.np_random.random(1, np.float32), self.pay, False, False, {}


class Reach(gym.Env):
    """A goal task, for hindsight replay."""

    observation_space = spaces.Dict(
        {key: spaces.Box(-9, 9, (1,)) for key in ("observation", "achieved_goal", "desired_goal")}
    )
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-1, 1, (2, 1)).astype(np.float32)
        return self.look(), {}

    def step(self, action):
        self.place = self.place + 0.3 * action
        return self.look(), float(self.compute_reward(self.place, self.goal, None)), False, False, {}

    def look(self):
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.abs(achieved_goal - desired_goal).sum(axis=-1)


class Echo(ParallelEnv):
    """Two agents, of which each earns 1 for naming what it sees."""

    metadata = {"name": "echo"}  # noqa: RUF012
    possible_agents = ("one", "other")

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.steps, self.random = list(self.possible_agents), 0, np.random.default_rng(seed)
        return self.look(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.steps += 1
        rewards = {agent: float(action == self.shown[agent]) for agent, action in actions.items()}
        seen, is_over = self.look(), dict.fromkeys(self.agents, self.steps == 5)
        self.agents = [] if self.steps == 5 else self.agents
        return seen, rewards, is_over, dict.fromkeys(seen, False), {agent: {} for agent in seen}

    def look(self):
        self.shown = {agent: int(self.random.integers(2)) for agent in self.agents}
        return {agent: np.eye(2, dtype=np.float32)[index] for agent, index in self.shown.items()}


gym.register("Wage-v0", "lab:Wage", max_episode_steps=10)
gym.register("Reach-v0", "lab:Reach", max_episode_steps=10)
