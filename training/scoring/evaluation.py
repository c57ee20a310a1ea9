"""Scores a model on whole episodes with the task's raw reward, in an environment of its own."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any, cast

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from rlathlon.adapters.task import Env
from rlathlon.adapters.vector import vectorize
from rlathlon.adapters.wrappers.wrapping import Wrapping
from rlathlon.algorithms.base.state import separate_randomness
from rlathlon.algorithms.binding.acting import Actor, actor
from rlathlon.algorithms.loops.episodes import compiled_episode
from rlathlon.algorithms.masking.masks import MaskReader, heeds_masks, mask_reader
from rlathlon.common.errors import DivergedError
from rlathlon.common.seeding import Role, derive_seed
from rlathlon.common.vec_env import LeanVecEnv

Check = Callable[[], None]  # it is called now and then, and may raise to break off
_SUCCESS_KEYS = ("is_success", "success")
_STEPS_BETWEEN_CHECKS = 100


@dataclass(frozen=True)
class Episodes:
    """The records that LeanVecEnv leaves in `info["episode"]`."""

    records: list[dict[str, Any]]

    @property
    def score(self) -> float:
        return fmean(record["r"] for record in self.records)

    def metrics(self) -> dict[str, float]:
        spread = pstdev(record["r"] for record in self.records)
        length = fmean(record["l"] for record in self.records)
        return {"score": self.score, "score_std": spread, "episode_length": length} | info_means(self.records)

    def to_json(self) -> dict[str, Any]:
        metrics = self.metrics()
        return {
            "score": self.score,
            "episodes": len(self.records),
            "success_rate": metrics.get("success_rate"),
            "returns": [record["r"] for record in self.records],
            "lengths": [record["l"] for record in self.records],
            "metrics": metrics,
        }


def info_means(records: Iterable[Mapping[str, Any]]) -> dict[str, float]:
    """The mean over episodes of each number in their last `info`. An episode that reports no success had none."""
    infos = [record.get("info", {}) for record in records]
    keys = dict.fromkeys(key for info in infos for key in info)
    means = {f"info/{key}": float(np.mean([info[key] for info in infos if key in info])) for key in keys}
    for key in _SUCCESS_KEYS:
        if means.pop(f"info/{key}", None) is not None:
            means.setdefault("success_rate", fmean(info.get(key, 0.0) for info in infos))
    return means


class _Actors(dict[object, Callable[[], Actor]]):
    """So that a policy is traced only once. A copy is empty, because tapes hold addresses."""

    def of(self, model: BaseAlgorithm, deterministic: bool) -> Callable[[], Actor]:
        if (key := (model, model.policy, deterministic)) not in self:
            self[key] = actor(model, deterministic=deterministic)
        return self[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Actors, ()


class Evaluator:
    """`normalizer` is the one that the model is trained with. Its statistics are read and never changed."""

    def __init__(self, make_env: Callable[[], Env], normalizer: VecNormalize | None, wrapping: Wrapping) -> None:
        self._source = normalizer if normalizer is not None and normalizer.norm_obs else None
        frozen = None
        if self._source is not None:
            frozen = {name: getattr(self._source, name) for name in ("clip_obs", "epsilon", "norm_obs_keys")}
            frozen |= {"training": False, "norm_reward": False}
        self.venv = vectorize([make_env], wrapping, frozen)
        self._lean = cast(LeanVecEnv, self.venv.unwrapped)
        self._actors = _Actors()

    def close(self) -> None:
        self.venv.close()

    def start(self, seed: int) -> VecEnv:
        """The environment, with the statistics as they are now, and with this seed for its next reset."""
        own = unwrap_vec_normalize(self.venv)
        if own is not None and self._source is not None:
            own.obs_rms = self._source.obs_rms
        self._lean.seed_each([seed])
        return self.venv

    def evaluate(
        self, model: BaseAlgorithm, seed: int, role: Role, episodes: int, deterministic: bool, check: Check
    ) -> Episodes:
        """Each episode has its own seed."""
        records, new_actor = [], self._actors.of(model, deterministic)
        read_masks = mask_reader(self.venv) if heeds_masks(model) else None
        for index in range(episodes):
            episode_seed = derive_seed(seed, role, index)
            self.start(episode_seed)
            with separate_randomness(model, derive_seed(episode_seed, Role.ALGORITHM)):
                records.append(self._play(new_actor(), read_masks, check))
            if not math.isfinite(records[-1]["r"]):
                raise DivergedError(f"an evaluation episode scored {records[-1]['r']}. Check the task's rewards.")
        return Episodes(records)

    def _play(self, act: Actor, read_masks: MaskReader | None, check: Check) -> dict[str, Any]:
        observation, step = self.venv.reset(), self.venv.step
        if (
            read_masks is None
            and type(observation) is np.ndarray
            and compiled_episode(self.venv, observation, act, check)
        ):
            return self._lean.totals.latest
        while True:
            check()
            for _ in range(_STEPS_BETWEEN_CHECKS):
                observation, _, dones, _ = step(act(observation, read_masks and read_masks()))
                if dones[0]:
                    return self._lean.totals.latest
