"""Writes a user's module with an environment of ten steps, which pays on each what some expression comes to."""

import uuid
from pathlib import Path

MODULE = """
import functools, importlib, os, sqlite3, subprocess, sys
from pathlib import Path
import gymnasium as gym, numpy as np

HERE = Path(__file__).parent
def number(path):
    return float(Path(path).read_text())
{top}

class Wage(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, source={default}):
        self.source = source
        {start}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {{}}

    def step(self, action):
        {step}
        return np.zeros(1, np.float32), self.pay, False, False, {info}

gym.register("{name}-v0", "{name}:Wage", max_episode_steps={limit}, kwargs={registered})
"""
PPO = {"id": "ppo", "preset": False, "params": {"n_steps": 16, "batch_size": 16, "n_epochs": 1}}


class Wages:
    def __init__(self, folder=".", name=None, **parts):
        self.name, self._parts = name or f"wage_{uuid.uuid4().hex[:8]}", {}
        self.file = Path(folder, f"{self.name}.py").absolute()
        self.write(**parts)

    def write(self, **parts):
        self._parts |= parts
        usual = {"top": "", "default": "None", "start": "self.pay = 1", "step": "", "info": "{}", "registered": "{}"}
        self.file.write_text(MODULE.format(name=self.name, **usual | {"limit": 10} | self._parts))

    def task(self, **options):
        return {"id": f"{self.name}:{self.name}-v0", "options": options}

    def suite(self, options=None, **keys):
        usual = {"tasks": [self.task(**options or {})], "algorithms": [PPO], "steps": 32, "report": False}
        return usual | {"evaluation": {"every": 16, "episodes": 1}} | keys
