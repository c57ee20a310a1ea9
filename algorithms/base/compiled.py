"""What all our algorithms add to their SB3 parents: the choice of path, a generator, and saved state."""

import functools
import logging
from operator import is_
from typing import Any, Generic, Literal, Protocol, Self, TypeVar

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.vec_env import VecEnv
from torch import nn
from torch.utils.hooks import RemovableHandle

from rlathlon.algorithms.base.fitting_spaces import require_plain_spaces, require_real_bounds, within_bounds
from rlathlon.algorithms.base.state import BINDING, learner_state, restore_learner
from rlathlon.algorithms.base.stored_files import our_policy_class
from rlathlon.algorithms.binding.limits import UnsupportedError
from rlathlon.algorithms.layers import use_channels_last
from rlathlon.common.jit import precompile
from rlathlon.common.seeding import Role, derive_seed
from rlathlon.common.spaces import action_fitter

_log = logging.getLogger("rlathlon")


class CompiledPolicy(Protocol):
    def is_intact(self) -> bool:
        """Whether it still shares its memory with torch."""

    def can_act(self) -> bool:
        """The same, for only the part that acting reads."""


Policy = TypeVar("Policy", bound=CompiledPolicy)


class CompiledAlgorithm(BaseAlgorithm, Generic[Policy]):
    """Goes before the SB3 class in the list of bases."""

    _compiled: Policy | None = None
    _torch_reason: str | None = None
    _bound_to: tuple[object, ...] = ()
    _hooks_seen = -1  # torch numbers every hook that is registered anywhere
    _announced: str | None = None
    _generator: np.random.Generator

    def _compile(self) -> Policy:
        """Share the policy with the kernels, or raise UnsupportedError."""
        raise NotImplementedError

    def _bound_objects(self) -> tuple[object, ...]:
        """When one of these is replaced, `_compile` is asked again."""
        raise NotImplementedError

    def _extend_policy(self) -> None:
        """Add what the options ask for to the policy that SB3 has built."""

    def _new_optimizer(self, network: nn.Module) -> torch.optim.Optimizer:
        arguments: dict[str, Any] = {"lr": self.lr_schedule(1)} | self.policy.optimizer_kwargs
        return self.policy.optimizer_class(network.parameters(), **arguments)

    def _scheduled(self, schedule: float | Schedule) -> float:
        return float(schedule(self._current_progress_remaining) if callable(schedule) else schedule)

    def _example_calls(self, compiled: Policy) -> "list[functools.partial[Any]]":
        """Each kernel with arguments of the right types, so that compiling is no part of the time in `learn`."""
        raise NotImplementedError

    @property
    def backend(self) -> Literal["compiled", "torch"]:
        """The path that training takes."""
        return "torch" if self._kernels() is None else "compiled"

    @property
    def backend_reason(self) -> str | None:
        """Why training takes the torch path, or None when it does not."""
        return self._torch_reason if self._kernels() is None else None

    def _kernels(self, *, to_act: bool = False) -> Policy | None:
        """The compiled policy, bound again if torch has moved its tensors. None on the torch path."""
        if self._torch_reason is None and not (
            self._compiled
            and self._hooks_seen == RemovableHandle.next_id
            and (self._compiled.can_act() if to_act else self._compiled.is_intact())
            and all(map(is_, self._bound_objects(), self._bound_to))
        ):
            self._choose_backend()
        return self._compiled

    def _start_rollout(self, callback: BaseCallback) -> Policy | None:
        """`_kernels()`, after telling the callback, which may load other weights. On the torch path SB3 tells it."""
        if self._torch_reason is None:
            callback.on_rollout_start()
        return self._kernels(to_act=True)

    def _choose_backend(self) -> None:
        self._bound_to, self._hooks_seen = self._bound_objects(), RemovableHandle.next_id
        try:
            self._compiled, self._torch_reason = self._compile(), None
        except UnsupportedError as obstacle:
            if self.env is not None and str(obstacle) != self._announced:  # with no env, it only acts
                _log.warning("%s trains on the torch path: %s.", type(self).__name__, obstacle)
                self._announced = str(obstacle)
            self._compiled, self._torch_reason = None, str(obstacle)

    @staticmethod
    def _wrap_env(env: Any, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        return within_bounds(BaseAlgorithm._wrap_env(env, verbose, monitor_wrapper))

    def predict(
        self, observation: Any, state: Any = None, episode_start: np.ndarray | None = None, deterministic: bool = False
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        actions, memory = super().predict(observation, state, episode_start, deterministic)
        fit = action_fitter(self.action_space)
        return actions if fit is None else fit(actions), memory

    @classmethod
    def load(
        cls, path: Any, env: Any = None, device: Any = "auto", custom_objects: Any = None, *args: Any, **kwargs: Any
    ) -> Self:
        """As SB3's."""
        return super().load(path, env, device, our_policy_class(path) | (custom_objects or {}), *args, **kwargs)

    def _setup_model(self) -> None:
        require_plain_spaces(self)
        super()._setup_model()  # type: ignore[safe-super]
        require_real_bounds(self)
        if self.seed is None:
            # As in SB3, an unseeded model follows NumPy's global generator.
            self._generator = np.random.default_rng(np.random.randint(2**31))
        self._extend_policy()
        use_channels_last(self.policy)
        self._choose_backend()
        if self._compiled is not None and self.env is not None:
            precompile(*self._example_calls(self._compiled))

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        # The user may have added hooks or swapped layers since the model was built.
        self._choose_backend()
        self._hooks_seen = -1  # and a callback may do so as training starts, so the first rollout looks again
        return super()._setup_learn(*args, **kwargs)

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        if seed is not None:
            self._generator = np.random.default_rng(derive_seed(seed, Role.KERNELS))

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        # A last rollout that overshoots the budget would otherwise turn a linear learning rate negative.
        self._current_progress_remaining = max(0.0, 1 - num_timesteps / total_timesteps)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *BINDING, "_generator"]

    def state(self, *, copy_replay: bool = True) -> dict[str, Any]:
        """A copy of everything that further training depends on, apart from the environment.

        Without `copy_replay` the result shares the replay buffer's memory, and holds only until the next step.
        """
        return learner_state(self, copy_replay=copy_replay)

    def restore(self, state: dict[str, Any]) -> None:
        """Go back to `state()`, on a model built with the same arguments. It sets the global generators too."""
        restore_learner(self, state)


def watches_steps(callback: BaseCallback) -> bool:
    """Whether a callback needs `on_step`. One that does not may say so with `needs_steps = False`."""
    if type(callback) is ConvertCallback:
        return callback.callback is not None
    if type(callback) is CallbackList:
        return any(map(watches_steps, callback.callbacks))
    return bool(getattr(callback, "needs_steps", True))
