"""A vector environment as `kernels.world` steps it: by simulators where it has them, and otherwise through Python."""

import math
from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any, Self, cast

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from rlathlon.algorithms.binding.acting import action_bounds
from rlathlon.algorithms.kernels import world as at
from rlathlon.algorithms.kernels.tables import NO_TABLE, TYPES, Table
from rlathlon.algorithms.loops.borrowing import Borrowed, borrow, prepare
from rlathlon.common.kernels.calls import bits_of
from rlathlon.common.simulators import Steps
from rlathlon.common.spaces import action_fitter, same_spaces
from rlathlon.common.vec_env import LeanVecEnv, LeanVecNormalize, fastest_step
from rlathlon.common.vec_env.lean import next_episode
from rlathlon.common.vec_env.normalize import has_flat_observations, normalize_finals
from rlathlon.common.vec_env.stepping import is_patched
from rlathlon.envs_custom.compiled.env import CompiledEnv

_NONE, _ZERO = np.empty(0), np.zeros(())
_NO_NORMALIZER = at.Normalizer(_NONE, _NONE, _ZERO, _ZERO, _NONE, _NONE, 0.0, 0.0, 0.0, 0.0, False, False)
_NO_SIMULATORS = at.Simulators(np.empty((0, 0), int), np.empty(0, int), NO_TABLE, np.empty((0, 0, 0)), np.empty((0, 0)))
_NO_ROWS = np.empty((0, 0))
NO_WORLD = at.World(  # it has the types of any other
    0, np.empty(0, int), _NO_ROWS, _NO_ROWS, _NONE, np.empty(0, bool), _NO_ROWS, np.empty(0, np.float32),
    _NO_ROWS, False, _NO_SIMULATORS, _NO_NORMALIZER,
)  # fmt: skip


def _is_plain(venv: VecEnv, *kinds: type) -> bool:
    return type(venv) in kinds and not is_patched(venv)


def _split(venv: VecEnv) -> tuple[VecEnv, Any]:
    """What is under a normaliser whose work a loop can do, with that normaliser or None."""
    is_normalizer = _is_plain(venv, VecNormalize, LeanVecNormalize) and has_flat_observations(venv)  # type: ignore[arg-type]
    return (vars(venv)["venv"], venv) if is_normalizer else (venv, None)


def normalizer_on_top(venv: VecEnv) -> VecNormalize | None:
    return _split(venv)[1]  # type: ignore[no-any-return]


def simulators_of(venv: VecEnv) -> list[Borrowed]:
    """One for each environment, or none."""
    inner: Any = _split(venv)[0]
    if not _is_plain(inner, LeanVecEnv, DummyVecEnv) or inner.observation_space.dtype not in TYPES:
        return []
    found: list[Borrowed] = []
    for env in inner.envs:
        borrowed = borrow(env)
        # The kernels do not check their indices, and the loop hides the same places for all.
        if borrowed is None or borrowed.hidden != (found or [borrowed])[0].hidden:
            return []
        own = borrowed.simulator.env
        if own.observation_space.shape != inner.observation_space.shape or not same_spaces(
            own.action_space, inner.action_space
        ):
            return []
        found.append(borrowed)
    is_shared = len({id(each.simulator.bits()) for each in found}) < len(found)
    return [] if is_shared or action_fitter(inner.action_space) else found


def prepare_simulators(venv: VecEnv) -> None:
    """Compile or load them, so that this is no part of the time in `learn`."""
    if _is_plain(inner := _split(venv)[0], LeanVecEnv, DummyVecEnv):
        prepare(cast(DummyVecEnv, inner).envs[0])


class Stepped:
    """Within its `with`, a loop may step `world`. After it, the normaliser and the environments are up to date."""

    is_alone = False  # whether its steps run no code of the user's

    def __init__(self, venv: VecEnv, seen: np.ndarray, raw: np.ndarray | None = None) -> None:
        """`seen` has the latest observations. `raw` has them as they were before normalising, if a loop needs that."""
        self._inner, self._normalizer = inner, normalizer = _split(venv)
        envs, space = inner.num_envs, inner.action_space
        self.infos: list[dict[str, Any]] = []  # of the latest step that ended an episode
        self._shape, self._raw_type = seen.shape, inner.observation_space.dtype
        self.before_python: Callable[[], object] = lambda: None  # called before an environment's own code
        self._action_shape = (envs, *(space.shape or ()))
        self._action_type: Any = np.float32 if isinstance(space, spaces.MultiBinary) else np.int64
        bounds, scaling = np.empty((2, 0)), _NO_NORMALIZER if normalizer is None else _scaling(normalizer)
        if isinstance(space, spaces.Box):
            ends = action_bounds(space)
            bounds, self._action_type = ends.astype(float), ends.dtype
        rows = np.array(seen, float).reshape(envs, -1)
        raw_rows = np.array(seen if raw is None else raw, float).reshape(envs, -1) if len(scaling.mean) else rows
        self._python = self._callback()
        self.world = at.World(
            id(self._python), np.zeros(1, int), np.zeros((envs, math.prod(self._action_shape[1:]))),
            raw_rows, np.zeros(envs), np.zeros(envs, bool), rows, np.zeros(envs, np.float32),
            bounds, bool(self._action_type == np.float32), self._simulators(), scaling,
        )  # fmt: skip

    def _callback(self) -> Callable[[], object]:
        raise NotImplementedError

    def _simulators(self) -> at.Simulators:
        return _NO_SIMULATORS

    @property
    def steps(self) -> int:
        return int(self.world.steps[0])

    def seen(self) -> np.ndarray:
        return self.world.seen.astype(np.float32 if len(self.world.normalizer.mean) else self._raw_type).reshape(
            self._shape
        )

    def raw(self, rows: np.ndarray | None = None) -> np.ndarray:
        """The latest observations, or `rows`, as the environments give them."""
        return (self.world.raw if rows is None else rows).astype(self._raw_type).reshape(self._shape)

    def finish_infos(self) -> list[dict[str, Any]]:
        """Once, after a step that has ended an episode."""
        if len(self.world.normalizer.mean):
            normalize_finals(self._normalizer, self.infos, self._raw_type)
        return self.infos

    def last_infos(self) -> list[dict[str, Any]]:
        """Of the latest step, after the `with`."""
        return self.infos

    def bring_up_to_date(self) -> None:
        """The normaliser and the environments, for code that may look at them."""
        if self._normalizer is not None and self.steps:
            fields, world = vars(self._normalizer), self.world
            fields["old_obs"], fields["old_reward"] = self.raw(), world.rewards.astype(np.float32)
            seen_count, fields["ret_rms"].count = world.normalizer.counts.tolist()
            if fields["norm_obs"]:
                fields["obs_rms"].count = seen_count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.bring_up_to_date()
        del self._python, self.before_python  # they refer to this object, which would wait for the garbage collector


def _scaling(normalizer: VecNormalize) -> at.Normalizer:
    fields = vars(normalizer)
    spread, moments = fields["ret_rms"], fields["obs_rms"] if fields["norm_obs"] else None
    # The loop changes them in place, and SB3's own update leaves scalars.
    for each in filter(None, (spread, moments)):
        each.mean, each.var = (np.require(part, float, ["C", "W"]) for part in (each.mean, each.var))
    fields["returns"] = np.require(fields["returns"], float, ["C", "W"])
    mean, variance, count = (moments.mean, moments.var, moments.count) if moments else (_NONE, _NONE, 0)
    if len(fields["returns"]) != normalizer.num_envs or (moments and mean.shape != normalizer.observation_space.shape):
        raise ValueError("VecNormalize's statistics are for other observations, or another number of environments")
    return at.Normalizer(
        mean, variance, spread.mean, spread.var, np.array([count, spread.count], float), fields["returns"],
        float(fields["clip_obs"]), float(fields["clip_reward"]), float(fields["gamma"]), float(fields["epsilon"]),
        bool(fields["training"]), bool(fields["norm_reward"]),
    )  # fmt: skip


class InPython(Stepped):
    def __init__(self, venv: VecEnv, seen: np.ndarray, raw: np.ndarray | None) -> None:
        super().__init__(venv, seen, raw)
        self._actions, self._raw = self.world.actions.reshape(self._action_shape), self.world.raw.reshape(seen.shape)
        self._rewards, self._dones, self._inner_step = self.world.rewards, self.world.dones, fastest_step(self._inner)

    def _callback(self) -> Callable[[], object]:
        return self._step

    def _step(self) -> bool:
        self.before_python()
        raw: Any
        raw, self._rewards[...], dones, self.infos = self._inner_step(self._actions.astype(self._action_type))
        self._raw[...], self._dones[...], self._raw_type = raw, dones, raw.dtype  # other processes may send any type
        return any(dones.tolist())


class BySimulators(Stepped):
    def __init__(
        self, venv: VecEnv, seen: np.ndarray, raw: np.ndarray | None, borrowed: list[Borrowed], steps: int
    ) -> None:
        """For so many steps at most."""
        self._borrowed, self._capacity = borrowed, steps
        self.is_alone = not any(isinstance(each.simulator.env, CompiledEnv) for each in borrowed)
        self._since = [0] * len(borrowed)  # the first step that each environment's wrappers have not heard of
        super().__init__(venv, seen, raw)
        self._totals = self._inner.totals if isinstance(self._inner, LeanVecEnv) else None
        self._taken, self._raw = (
            self.world.simulators.taken.reshape(steps, *self._action_shape),
            self.world.raw.reshape(seen.shape),
        )
        for index, each in enumerate(borrowed):
            simulator = each.simulator
            self.world.simulators.links[index, : at.BITS] = simulator.address(), simulator.record.ctypes.data
            self._load(index)

    def _callback(self) -> Callable[[], object]:
        return self._start_episodes

    def _simulators(self) -> at.Simulators:
        envs, parts = self._action_shape[0], math.prod(self._action_shape[1:])
        links, hidden = np.zeros((envs, at.LINK_WIDTH), int), np.array(self._borrowed[0].hidden, int)
        taken, paid = np.empty((self._capacity, envs, parts)), np.empty((self._capacity, envs))
        self._rounded = np.empty(self._shape, self._raw_type)
        return at.Simulators(links, hidden, Table.of(self._rounded), taken, paid)

    def _load(self, index: int) -> None:
        borrowed, link = self._borrowed[index], self.world.simulators.links[index]
        borrowed.simulator.load()
        link[at.BITS], link[at.STEPS_LEFT] = bits_of(borrowed.simulator.bits()), borrowed.steps_left()

    def _hand_back(self, index: int, steps: int) -> Steps:
        """The simulator's state. Returns the steps that it has taken since the last time."""
        logs, since, self._since[index] = self.world.simulators, self._since[index], steps
        actions, rewards = (
            self._taken[since:steps, index].astype(self._action_type),
            logs.paid[since:steps, index].tolist(),
        )
        self._borrowed[index].simulator.store()
        if (totals := self._totals) is not None:
            totals.returns[index] = reduce(add, rewards, totals.returns[index])  # `sum` rounds otherwise
            totals.lengths[index] += len(rewards)
        return Steps(actions, rewards, self._raw[index].astype(self._raw_type))

    def _start_episodes(self) -> None:
        self.before_python()
        self.infos = [{} for _ in self._borrowed]
        for index, is_done in enumerate(self.world.dones.tolist()):
            if is_done:
                *_, terminated, truncated = self.world.simulators.links[index].tolist()
                taken = self._hand_back(index, self.steps + 1)
                final, _, terminated, truncated, info = self._borrowed[index].finish(
                    taken, bool(terminated), bool(truncated)
                )
                info = self.infos[index] = {**info}
                first = next_episode(self._inner, self._totals, index, final, info, truncated=truncated)  # type: ignore[arg-type]
                self._raw[index] = np.asarray(first, self._raw_type)
                info["TimeLimit.truncated"] = truncated and not terminated
                self._load(index)

    def last_infos(self) -> list[dict[str, Any]]:
        return [
            self.infos[index] if is_done else each.simulator.info() | {"TimeLimit.truncated": False}
            for index, (each, is_done) in enumerate(zip(self._borrowed, self.world.dones.tolist(), strict=True))
        ]

    def bring_up_to_date(self) -> None:
        for index in (index for index, since in enumerate(self._since) if since < self.steps):
            self._borrowed[index].catch_up(self._hand_back(index, self.steps))
        super().bring_up_to_date()
