"""An actor's episodes, and the evaluator's."""

import inspect
import io
import pickle
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from rlathlon.algorithms.actors.actor_copy import ActorCopy
from rlathlon.algorithms.actors.exploration import Explorer, Order
from rlathlon.common.errors import one_line
from rlathlon.common.seeding import Role, derive_seed
from rlathlon.common.vec_env import fastest_step

EnvFactory = Callable[[], Any]  # gives a Gymnasium environment, or a VecEnv of one


@dataclass(frozen=True)
class Summary:
    """Of an episode."""

    score: float
    sigma: float
    parameter_scale: float  # 0 where the actions had the noise
    weights: np.ndarray | None  # without the noise, if it beat its order's score


class Step(NamedTuple):
    """Batches of one, as a VecEnv gives them."""

    observation: Any
    buffer_actions: np.ndarray
    actions: np.ndarray
    new_obs: Any
    rewards: np.ndarray
    dones: np.ndarray
    infos: list[dict[str, Any]]
    summary: Summary | None


@dataclass(frozen=True)
class Candidate:
    weights: np.ndarray
    step: int


def new_venv(factory: EnvFactory) -> VecEnv:
    venv = BaseAlgorithm._wrap_env(factory())
    if venv.num_envs != 1:
        raise ValueError(f"env_factory must give one environment, not {venv.num_envs}")
    return venv


def copier(venv: VecEnv) -> EnvFactory:
    """It gives copies of `venv` as it is now."""
    try:
        _VecEnvPickler(stream := io.BytesIO()).dump(venv)
    except Exception as error:
        raise ValueError(f"the environment cannot be copied ({one_line(error)}); give env_factory") from error
    return partial(pickle.loads, stream.getvalue())


class _VecEnvPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, part: Any) -> Any:
        # An empty VecEnvWrapper would recurse for ever in its __getattr__, and its class's members do not pickle.
        if isinstance(part, VecEnvWrapper):
            return _filled, (type(part), vars(part) | {"class_attributes": None})
        return super().reducer_override(part)


def _filled(kind: type, fields: dict[str, Any]) -> Any:
    thing: Any = object.__new__(kind)
    thing.__dict__.update(fields, class_attributes=dict(inspect.getmembers(kind)))
    return thing


def _score(infos: list[dict[str, Any]], total_reward: float) -> float:
    return float(infos[0]["episode"]["r"]) if "episode" in infos[0] else total_reward


class Player:
    """`begin` gives the order and the weights for each episode."""

    def __init__(
        self,
        venv: VecEnv,
        observation: Any,
        explorer: Explorer,
        begin: Callable[[], tuple[Order, np.ndarray]],
        factory: EnvFactory | None,
        rebuild_every: int | None,
    ) -> None:
        self._venv, self._observation, self._explorer, self._begin = venv, observation, explorer, begin
        self._factory, self._rebuild_every, self._step = factory, rebuild_every, fastest_step(venv)

    def step(self) -> Step:
        explorer = self._explorer
        if explorer.order is None:
            if self._rebuild_every and explorer.episodes and explorer.episodes % self._rebuild_every == 0:
                self._rebuild()
            explorer.begin(*self._begin())
        before, rows, summary = self._observation, explorer.act(self._observation), None
        self._observation, rewards, dones, infos = self._step(actions := explorer.actor.stretch(rows))
        explorer.score += float(rewards[0])
        if dones[0]:
            order, score = explorer.order, _score(infos, explorer.score)
            is_promising = order is not None and not order.is_random and score > order.score_to_beat
            weights = explorer.weights if is_promising else None
            summary = Summary(score, explorer.sigma, explorer.parameter_scale, weights)
            explorer.end()
        return Step(before, rows, actions, self._observation, rewards, dones, infos, summary)

    def _rebuild(self) -> None:
        """A new simulator within the same VecEnv. One that can take over the old one's state goes on unchanged."""
        assert self._factory is not None
        inner: Any = self._venv.unwrapped
        fresh: Any = new_venv(self._factory).unwrapped
        old, new = inner.envs[0], fresh.envs[0]
        inner.envs[0] = new
        can_restore = all(callable(getattr(type(old), name, None)) for name in ("state", "restore"))
        if not (can_restore and new.restore(old.state())):
            self._venv.seed(int(self._explorer.generator.integers(2**31)))
            self._observation = self._venv.reset()
        old.close()


@dataclass(frozen=True)
class Tester:
    """Scores weights without noise. Every test has a new simulator, and the same seeds."""

    actor: ActorCopy
    factory: EnvFactory
    episodes: int
    seed: int

    def warm_up(self) -> None:
        """Import the simulator and compile the actor, which may take longer than a step is allowed."""
        with closing(new_venv(self.factory)) as venv:
            self.actor.act(venv.reset())

    def score(self, weights: np.ndarray, show_life: Callable[[], None] = lambda: None) -> float:
        self.actor.load(weights)
        with closing(new_venv(self.factory)) as venv:
            return fmean(self._play(venv, index, show_life) for index in range(self.episodes))

    def _play(self, venv: VecEnv, index: int, show_life: Callable[[], None]) -> float:
        venv.seed(derive_seed(self.seed, Role.CANDIDATE_TEST, index))
        observation, total = venv.reset(), 0.0
        while True:
            show_life()
            observation, rewards, dones, infos = venv.step(self.actor.stretch(self.actor.act(observation)))
            total += float(rewards[0])
            if dones[0]:
                return _score(infos, total)
