"""Small environments, and ways to run things in this process or as a user would."""

import io
import json
import subprocess
import sys
import threading
import time
import zipfile

import gymnasium as gym
import numpy as np
import torch

from rlathlon.common.imports import import_object
from rlathlon.suites.loading import load_suite
from rlathlon.suites.plan import make_plan
from rlathlon.training.advance import advance
from rlathlon.training.supervisor import Control

RLATHLON = [sys.executable, "-P", "-m", "rlathlon"]
QUICK_PPO = {"id": "ppo", "preset": False, "params": {"n_steps": 64, "batch_size": 32, "n_epochs": 2}}


class Noise(gym.Env):
    """Random observations and rewards, with episodes that terminate or are truncated now and then."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        ending = self.np_random.random()
        return self.observation_space.sample(), float(self.np_random.normal()), ending < 0.05, ending > 0.95, {}


def box(*shape, dtype=np.float32, low=-2.0, high=2.0):
    return gym.spaces.Box(low, high, shape, dtype)


def relative_error(ours, theirs):
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    return np.linalg.norm(ours - theirs) / max(np.linalg.norm(theirs), 1e-12)


def flat_parameters(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()]).numpy()


def plan_here(suite, overrides=None):
    return make_plan(load_suite(suite, overrides), lambda function, *arguments: import_object(function)(*arguments))


def one_spec(algorithm=QUICK_PPO, task="classic/CartPole", steps=512, **keys):
    suite = {"tasks": [task], "algorithms": [algorithm], "steps": steps, "evaluation": {"every": 256, "episodes": 2}}
    [spec] = plan_here(suite | keys).specs.values()
    return spec


def advance_here(spec, store, until=None, stop=None, report=None):
    """The run's events, the last one included."""
    events = []
    last = advance(spec, store.run(spec.id), Control(report or events.append, stop or threading.Event(), until))
    return [*events, last]


def saved_weights(path):
    with zipfile.ZipFile(path) as archive:
        state = torch.load(io.BytesIO(archive.read("policy.pth")), weights_only=True)
    return {name: tensor.numpy().tobytes() for name, tensor in state.items()}


def curves(folder):
    """As text, so that NaN equals NaN."""
    return [
        (record.kind, record.step, json.dumps(record.metrics, sort_keys=True)) for record in folder.journal.records()
    ]


def rlathlon(*arguments, expect=0, **keywords):
    result = subprocess.run([*RLATHLON, *map(str, arguments)], capture_output=True, text=True, timeout=600, **keywords)
    assert result.returncode == expect, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result
