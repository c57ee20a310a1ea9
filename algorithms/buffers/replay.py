"""Minibatches from SB3's replay buffers, for slots that we choose. See `kernels.replay`."""

import copy
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from rlathlon.algorithms.binding.inputs import Observations, parts_of, whole_of
from rlathlon.algorithms.binding.limits import require_stock
from rlathlon.algorithms.buffers.frame_replay import FrameArray
from rlathlon.algorithms.kernels import replay as kernels
from rlathlon.common.jit import precompile
from rlathlon.common.vec_env import LeanVecNormalize
from rlathlon.tape.errors import UnsupportedError


class ReplayBatch(NamedTuple):
    """SB3's `ReplayBufferSamples`, and what some of our learners add. Each number of a sample is a column."""

    observations: Any
    actions: torch.Tensor
    next_observations: Any
    dones: torch.Tensor  # 1 after a true end, and not after a time limit
    rewards: torch.Tensor
    discounts: torch.Tensor | None = None  # of the next state's value, where `n_steps` makes that differ from gamma
    importance_weights: torch.Tensor | None = None  # with prioritised replay
    next_action_masks: torch.Tensor | None = None
    start_observations: torch.Tensor | None = None  # OMPO's

    def each(self, function: Callable[[torch.Tensor], torch.Tensor]) -> "ReplayBatch":
        def mapped(field: Any) -> Any:
            return whole_of({key: function(part) for key, part in parts_of(field).items()})

        return self._replace(**{name: mapped(field) for name, field in self._asdict().items() if field is not None})


def require_plain_replay(buffer: ReplayBuffer, normalizer: VecNormalize | None, *, or_hindsight: bool = False) -> None:
    if isinstance(buffer, HerReplayBuffer) and not or_hindsight:
        raise UnsupportedError("the replay buffer is HerReplayBuffer")
    kinds = HerReplayBuffer, NStepReplayBuffer, DictReplayBuffer
    stock = next((kind for kind in kinds if isinstance(buffer, kind)), ReplayBuffer)
    require_stock(buffer, stock, "replay buffer")
    if buffer.optimize_memory_usage:
        raise UnsupportedError("optimize_memory_usage is set")
    if buffer.actions.dtype == np.float16:
        raise UnsupportedError("the actions are float16")
    if normalizer is not None and type(normalizer) not in (VecNormalize, LeanVecNormalize):
        raise UnsupportedError(f"the normaliser is {type(normalizer).__name__}")


def uniform_slots(buffer: ReplayBuffer, generator: np.random.Generator, size: int) -> np.ndarray:
    filled = buffer.size() * buffer.n_envs
    if not filled:
        raise ValueError("the replay buffer is empty")
    return (generator.random(size) * filled).astype(np.int64)  # a third of the time of `integers`


class ReplayBatches:
    """The memory for a batch of one size, which a tape can read as `tensors`."""

    def __init__(self, buffer: ReplayBuffer, size: int, normalizer: VecNormalize | None, **more: Any) -> None:
        """`more` has tensors for the other fields, which the caller fills."""
        before, after = (Observations(buffer.observation_space, size, as_stored=True) for _ in range(2))
        is_discrete = isinstance(buffer.action_space, spaces.Discrete)
        self._actions = np.zeros((size, buffer.action_dim), np.int64 if is_discrete else np.float32)
        self._outcomes, self._last = np.zeros((3, size), np.float32), np.zeros(size, np.int64)
        self._rows = {key: [each.arrays[key].reshape(size, -1) for each in (before, after)] for key in before.arrays}
        rewards, dones, discounts = torch.from_numpy(self._outcomes)[:, :, None]
        fields = before.tensors, torch.from_numpy(self._actions), after.tensors, dones, rewards
        self.tensors = ReplayBatch(*fields, discounts if hasattr(buffer, "n_steps") else None, **more)
        self.fill(buffer, self._last, normalizer, call=lambda kernel, *args: precompile(partial(kernel, *args)))

    def fill(self, buffer: Any, slots: np.ndarray, normalizer: Any, start: int = 0, call: Any = operator.call) -> None:
        """The rows from `start` on."""
        count, last, rules = buffer.buffer_size * buffer.n_envs, self._last, _rules(buffer, normalizer)
        call(
            kernels.look_ahead, buffer.rewards, buffer.dones, buffer.timeouts, rules, slots, self._outcomes, last, start
        )
        call(kernels.take_rows, buffer.actions.reshape(count, -1), slots, self._actions, start)
        last = last if len(last) == len(slots) else last[: len(slots)]
        for key, (before, after) in self._rows.items():
            seen, reached = buffer.observations, buffer.next_observations
            if key is not None:
                seen, reached = seen[key], reached[key]
            if isinstance(seen, FrameArray):
                if buffer.size():
                    seen.take(slots, before[start:])
                    reached.take(last, after[start:])
                continue
            scaling = () if normalizer is None else _scaling(normalizer, key)
            kernel = kernels.take_normalized_rows if scaling else kernels.take_rows
            call(kernel, seen.reshape(count, -1), slots, before, start, *scaling)
            call(kernel, reached.reshape(count, -1), last, after, start, *scaling)

    def arrays(self) -> tuple[np.ndarray, ...]:
        """For observations in one part: those before and after, the actions, and `look_ahead`'s outcomes."""
        return *self._rows[None], self._actions, self._outcomes

    def relabel(self, buffer: Any, slots: np.ndarray, goal_slots: np.ndarray, normalizer: Any, start: int) -> None:
        """The rows from `start` on, which are those of `slots`, aim at the goals that were achieved in `goal_slots`."""
        rows, goals = slice(start, start + len(slots)), buffer.next_observations["achieved_goal"]
        goals = goals.reshape(-1, *goals.shape[2:])
        scaling = () if normalizer is None else _scaling(normalizer, "desired_goal")
        kernel = kernels.take_normalized_rows if scaling else kernels.take_rows
        before, after = self._rows["desired_goal"]
        kernel(goals.reshape(len(goals), -1), goal_slots, before, start, *scaling)
        after[rows] = before[rows]
        infos = copy.deepcopy(buffer.infos.ravel()[slots]) if buffer.copy_info_dict else [{} for _ in range(len(slots))]
        [rewards] = buffer.env.env_method("compute_reward", goals[slots], goals[goal_slots], infos, indices=[0])
        *_, scale, clip = _rules(buffer, normalizer)
        self._outcomes[0, rows] = np.minimum(np.maximum(np.ravel(rewards) * scale, -clip), clip)


def _scaling(normalizer: Any, key: Any) -> tuple[Any, ...]:
    if not normalizer.norm_obs or (key is not None and key not in normalizer.norm_obs_keys):
        return ()
    moments = normalizer.obs_rms if key is None else normalizer.obs_rms[key]
    return moments.mean.ravel(), moments.var.ravel(), float(normalizer.epsilon), float(normalizer.clip_obs)


def torch_batch(buffer: ReplayBuffer, normalizer: VecNormalize | None, slots: np.ndarray) -> ReplayBatch:
    """What `buffer.sample` gives, for these slots."""
    outcomes, last = _look_ahead(buffer, normalizer, slots)
    rewards, dones, discounts = (buffer.to_torch(row[:, None]) for row in outcomes)

    def observations(stored: Any, at: np.ndarray) -> Any:
        taken = whole_of({key: part[divmod(at, buffer.n_envs)] for key, part in parts_of(stored).items()})
        parts = parts_of(buffer._normalize_obs(taken, normalizer))
        return whole_of({key: buffer.to_torch(part) for key, part in parts.items()})

    before, after = observations(buffer.observations, slots), observations(buffer.next_observations, last)
    actions = buffer.to_torch(buffer.actions[divmod(slots, buffer.n_envs)])
    return ReplayBatch(before, actions, after, dones, rewards, discounts if hasattr(buffer, "n_steps") else None)


def last_slots(buffer: ReplayBuffer, slots: np.ndarray) -> np.ndarray:
    """Where each slot's n-step return ends."""
    return _look_ahead(buffer, None, slots)[1] if hasattr(buffer, "n_steps") else slots


def _look_ahead(buffer: ReplayBuffer, normalizer: Any, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    outcomes, last = np.empty((3, len(slots)), np.float32), np.empty_like(slots)
    rules = _rules(buffer, normalizer)
    kernels.look_ahead(buffer.rewards, buffer.dones, buffer.timeouts, rules, slots, outcomes, last, 0)
    return outcomes, last


def horizon_of(buffer: Any) -> tuple[int, float]:
    """The steps that its returns span, and their discount."""
    return (int(buffer.n_steps), float(buffer.gamma)) if hasattr(buffer, "n_steps") else (1, 1.0)


def _rules(buffer: Any, normalizer: VecNormalize | None) -> tuple[int, int, float, float, float]:
    scale, clip = 1.0, math.inf
    if normalizer is not None and normalizer.norm_reward:
        scale, clip = 1 / math.sqrt(normalizer.ret_rms.var + normalizer.epsilon), float(normalizer.clip_reward)
    n_steps, gamma = horizon_of(buffer)
    return int(buffer.pos - 1) % buffer.buffer_size, n_steps, gamma, scale, clip
