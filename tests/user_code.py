"""Algorithms and environments such as users write, named in the tests' suites as `tests.user_code:Name`."""

import ctypes
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import sb3_contrib
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper

import rlathlon.algorithms
from rlathlon.common.seeding import Role, derive_seed


class Raises(sb3.PPO):
    def train(self):
        raise ZeroDivisionError("on purpose")


class Segfaults(sb3.PPO):
    def train(self):
        os.kill(os.getpid(), signal.SIGSEGV)


class CrashesOnce(rlathlon.algorithms.PPO):
    def train(self):
        if self.num_timesteps > 200 and not Path("crashed").exists():
            Path("crashed").touch()
            os._exit(0)
        super().train()


class Hangs(sb3.PPO):
    """In C, holding the interpreter's lock, and with a process of its own."""

    def train(self):
        child = subprocess.Popen(["sleep", "600"])
        Path("hanging").write_text(f"{os.getpid()} {child.pid}")
        while True:
            ctypes.PyDLL(None).sleep(600)


class SlowsDown(BaseCallback):
    def _on_step(self):
        self.model.ent_coef = 1 / self.n_calls
        return True


class Curious(gym.RewardWrapper):
    def __init__(self, env, bonus: float):
        super().__init__(env)
        self.bonus, self.steps = bonus, 0

    def reward(self, reward):
        self.steps += 1
        return reward + self.bonus / self.steps


class StopsEarly(sb3.PPO):
    def learn(self, total_timesteps, *arguments, **keywords):
        return super().learn(total_timesteps // 4, *arguments, **keywords)


class LogsOddly(rlathlon.algorithms.PPO):
    def train(self):
        print("noise on standard output")
        super().train()
        self.logger.record("odd/(a+b)@1//..", float("inf"))
        self.logger.record("odd/text", "not a number")


class OwnLoop(sb3.PPO):
    """Tells its callback of steps, and never of rollouts."""

    def learn(self, total_timesteps, callback=None, reset_num_timesteps=True):
        total_timesteps, callback = self._setup_learn(total_timesteps, callback, reset_num_timesteps)
        callback.on_training_start({}, {})
        while self.num_timesteps < total_timesteps and callback.on_step():
            self.env.step(np.zeros(1, int))
            self.num_timesteps += 1
        return self


class OwnConstructor(sb3.PPO):
    def __init__(self, policy, env, flavour, seed=None):
        super().__init__(policy, env, n_steps=64, seed=seed)
        self.flavour = flavour


class Unsaveable(sb3.PPO):
    def _setup_model(self):
        super()._setup_model()
        self.lock = threading.Lock()


class Masked(gym.Env):
    """One of four actions is legal and pays 1. The observation does not tell which."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.legal = self.np_random.integers(4)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(action == self.legal), True, False, {}

    def action_masks(self):
        return np.arange(4) == self.legal


class Goal(gym.Env):
    """Five steps, each paying `pay` whatever is done. Every second episode or so is a success."""

    observation_space, action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(2)

    def __init__(self, pay: float = 1.0, own_generator: bool = False):
        self.pay, self.own_generator = pay, own_generator

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.luck = 0, (np.random.default_rng() if self.own_generator else self.np_random).random()
        return np.array([self.luck], np.float32), {}

    def step(self, action):
        self.steps += 1
        info = {"distance": 3.0, "luck": self.luck, "note": "text"} | ({"is_success": True} if self.luck > 0.5 else {})
        return np.array([self.luck], np.float32), self.pay, self.steps == 5, False, info


gym.register("Goal-v0", "tests.user_code:Goal", max_episode_steps=10)
gym.register("Masked-v0", "tests.user_code:Masked", max_episode_steps=10)


class Pays(gym.Env):
    """One step, which pays the action times `rate`."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Box(-1000, 1000, (1,))

    def __init__(self, rate: float = 1.0):
        self.rate = rate

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.rate * float(action[0]), True, False, {}


class Scripted(sb3.A2C):
    """On Pays, its score rises in a line from 0 to `level`. A gambler gets 100 under seed 0, and else nothing.

    A moody one is off by a standard normal number that depends on its seed and its level.
    """

    def __init__(self, *arguments, level: float = 60.0, temper: str = "steady", **keywords):
        self.level, self.temper = level, temper
        super().__init__(*arguments, **{"n_steps": 4, "policy_kwargs": {"net_arch": []}} | keywords)

    def predict(self, observation, *arguments, **keywords):
        level = 100 * (self.seed == derive_seed(0, Role.ALGORITHM)) if self.temper == "gambler" else self.level
        level += np.random.default_rng([self.seed, int(100 * level)]).normal() if self.temper == "moody" else 0
        return np.full((1, 1), level * self.num_timesteps / max(1, self._total_timesteps), np.float32), None

    def train(self):
        if self.temper == "broken":
            raise ValueError("on purpose")
        if self.temper == "wild":
            self.policy.log_std.data.fill_(np.nan)
        while os.access(f"hold {self.level!r}", os.F_OK) and self.num_timesteps > 20:
            Path("holding").touch()
            time.sleep(0.05)


gym.register("Pays-v0", "tests.user_code:Pays", max_episode_steps=1)


class Frugal(rlathlon.algorithms.OMPO):
    def __init__(self, *args, source_ratio=3, **kwargs):
        super().__init__(*args, source_ratio=source_ratio, **kwargs)


class OwnNormalize(sb3.PPO):
    def __init__(self, *args, normalize=True, **kwargs):
        super().__init__(*args, **kwargs)


class OwnMeanings(sb3.PPO):
    def __init__(self, *args, tau=1, batch_size=1, loss_class="square", net_arch="narrow", **kwargs):
        super().__init__(*args, **kwargs)


class Contrary(gym.RewardWrapper):
    def reward(self, reward):
        return -reward


class ContraryToAll(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, -rewards, dones, infos


class Scrambles(BaseCallback):
    def _on_step(self):
        return True

    def _on_training_end(self):
        next(self.model.policy.parameters()).data += 1


def _shifted(policy):
    class Shifted(policy):
        def __init__(self, *args, **kwargs):
            torch.rand(1)
            super().__init__(*args, **kwargs)

    Shifted.__qualname__ = Shifted.__name__ = "Shifted" + policy.__name__.removesuffix("Policy")
    return Shifted


ShiftedActorCritic, ShiftedDQN, ShiftedTD3, ShiftedSAC, ShiftedARS, ShiftedOMPO = (
    _shifted(algorithm.policy_aliases["MlpPolicy"])
    for algorithm in (sb3.PPO, sb3.DQN, sb3.TD3, sb3.SAC, sb3_contrib.ARS, rlathlon.algorithms.OMPO)
)


class Tally:
    def __init__(self):
        self.updates = 0


class Keeps(sb3.A2C):
    """On Pays, it scores its count of updates, or else its generator's next number."""

    def __init__(self, *args, acts_by: str = "tally", **kwargs):
        self.acts_by, self.tally, self.generator = acts_by, Tally(), np.random.default_rng(0)
        super().__init__(*args, n_steps=4, **kwargs)

    def train(self):
        self.tally.updates += 1

    def predict(self, observation, *args, **kwargs):
        return np.float32([[self.tally.updates if self.acts_by == "tally" else self.generator.random()]]), None


class Talkative(sb3.A2C):
    def __init__(self, *args, wandb_api_key: str = "", fails: bool = False, **kwargs):
        self.wandb_api_key, self.fails = wandb_api_key, fails
        super().__init__(*args, n_steps=4, **kwargs)

    def train(self):
        print("logging in with", self.wandb_api_key)
        if self.fails:
            raise ConnectionError(f"{self.wandb_api_key} was turned down")


class Remote(Goal):
    def __init__(self, api_token: str = "", address: str = "", max_tokens: int = 4096):
        super().__init__(pay=len(api_token))


gym.register("Remote-v0", "tests.user_code:Remote", max_episode_steps=10)


class Reach(gym.Env):
    """A point on a line, with a goal. Episodes differ in length, and `info` adds to the reward."""

    observation_space = gym.spaces.Dict(
        dict.fromkeys(("observation", "achieved_goal", "desired_goal"), gym.spaces.Box(-9, 9, (1,)))
    )

    def __init__(self, is_discrete=False):
        self.action_space = gym.spaces.Discrete(2) if is_discrete else gym.spaces.Box(-1, 1, (1,))

    def compute_reward(self, achieved, desired, infos):
        costs = [info.get("cost", 0) for info in infos]
        return -np.abs(achieved - desired).sum(axis=-1) - np.array(costs)

    def _seen(self):
        return {"observation": 2 * self._place, "achieved_goal": self._place.copy(), "desired_goal": self._goal.copy()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place, self._goal = self.np_random.uniform(-1, 1, (2, 1)).astype(np.float32)
        self._steps_left = self.np_random.integers(4, 9)
        return self._seen(), {}

    def step(self, action):
        self._place, self._steps_left = np.float32(self._place + 0.3 * (action - 0.2)), self._steps_left - 1
        info = {"cost": self.np_random.random()}
        reward = float(self.compute_reward(self._place, self._goal, [info])[0])
        return self._seen(), reward, False, self._steps_left == 0, info


class OtherAdam(torch.optim.Adam):
    """We do not know it, so it sends a model through SB3's loops."""
