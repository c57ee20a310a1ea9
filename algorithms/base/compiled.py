"""What all our algorithms add to their SB3 parents: the choice of path, their tapes, a generator, and saved state."""

import dis
import inspect
import logging
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from operator import is_
from typing import Any, Literal, Self, TypeVar, get_args

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import MaybeCallback, Schedule
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from rlathlon.algorithms.base.callbacks import may_change_model
from rlathlon.algorithms.base.fitting_spaces import require_plain_spaces, require_real_bounds, within_bounds
from rlathlon.algorithms.base.losses import Precision, WithLosses, Workspace
from rlathlon.algorithms.base.state import BINDING, learner_state, restore_learner
from rlathlon.algorithms.base.stored_files import our_policy_class
from rlathlon.algorithms.binding.inputs import POLICY_RULES, is_large
from rlathlon.algorithms.binding.limits import passed_over, require_plain_policy
from rlathlon.algorithms.binding.sde import Exploration
from rlathlon.algorithms.layers import use_channels_last
from rlathlon.algorithms.loops.mirroring import mirrored
from rlathlon.common.debugging import is_debugging
from rlathlon.common.inputs.sources import is_library
from rlathlon.common.jit import is_precompiling
from rlathlon.common.seeding import Role, derive_seed
from rlathlon.common.spaces import action_fitter
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.stepping import require_supported
from rlathlon.tape.taped import Lull, Taped
from rlathlon.tape.tracing.trace import Function

Kept = TypeVar("Kept")
_log = logging.getLogger("rlathlon")
_LOOP_METHODS = ("collect_rollouts", "train", "_on_step")
# Attributes that change with every update, or nearly.
_CLOCKS = ("num_timesteps", "_current_progress_remaining", "_n_updates", "_n_calls", "_episode_num", "exploration_rate")
_CLOCKS += ("clip_range_now", "clip_range_vf_now", "source_steps")  # type: ignore[assignment]


class Binding:
    """What ties a model to tapes in this process. A copy of the model gets a new one."""

    def __init__(self) -> None:
        self.bound_to: tuple[object, ...] = (None,)
        self.obstacle: str | None = None  # to our own loops
        self.kept: dict[object, Any] = {}
        self.tapes: list[Taped] = []
        self.lull = Lull()
        self.told: set[str] = set()
        self.has_updated, self.earlier_updates = False, 0
        self.simulators: tuple[object, list[Any]] = None, []  # the lull and the VecEnv that they were found for
        self.is_in_learn = False  # SB3's own, so that what follows each rollout is known

    def __reduce__(self) -> tuple[Any, ...]:
        return Binding, ()


class CompiledAlgorithm(WithLosses):
    """Goes before the SB3 class in the list of bases.

    A model that fits our loops acts and updates through `Taped` functions, with random numbers from its own generator,
    whether or not each can be compiled. Any other goes through SB3's loops with SB3's random numbers, and its losses.
    """

    eager = False  # set it to run in torch what would run on a tape
    _can_retrace = False  # see `Rules`
    _binding: Binding
    _generator: np.random.Generator

    def _require_fit(self) -> None:
        """Raises UnsupportedError unless our loops do all that SB3's would."""
        require_plain_policy(self.policy)
        if obstacle := passed_over(self, _LOOP_METHODS):
            raise UnsupportedError(obstacle)
        for optimizer in self._optimizers():
            require_supported(optimizer)

    def _bound_objects(self) -> tuple[object, ...]:
        """When one of these is replaced, the path is chosen again."""
        return self.policy, self.eager, self.observation_space

    def _acting_tape(self) -> Taped:
        raise NotImplementedError

    def _update_tapes(self) -> Iterable[Taped]:
        """Those that training will need first, so that tracing is no part of the time in `learn`."""
        raise NotImplementedError

    def _prepare_loops(self, env: VecEnv) -> None:
        """Compile or load the loop that will step `env`, for the same reason."""

    def _complete_buffers(self) -> None:
        """Make those that SB3 was kept from making."""

    def _extend_policy(self) -> None:
        """Add what the options ask for to the policy that SB3 has built."""

    def _add_own_networks(self) -> None:
        self._add_networks(self.own_networks(), self.policy.optimizer)

    def _new_optimizer(self, network: nn.Module) -> torch.optim.Optimizer:
        arguments: dict[str, Any] = {"lr": self.lr_schedule(1)} | self.policy.optimizer_kwargs
        return self.policy.optimizer_class(network.parameters(), **arguments)

    def _scheduled(self, schedule: float | Schedule) -> float:
        return float(schedule(self._current_progress_remaining) if callable(schedule) else schedule)

    @property
    def backend(self) -> Literal["compiled", "torch"]:
        """ "compiled" or "torch", for where the updates are computed."""
        return "compiled" if self.backend_reason is None else "torch"

    @property
    def backend_reason(self) -> str | None:
        """Why its updates run in torch, or None when they are compiled."""
        if not self._fits():
            return self._binding.obstacle
        if self._is_eager():
            return "`eager` is set" if self.eager else "it is being debugged"
        if self._has_own_update():
            self._tell(reason := f"{type(self).__name__} has a `train` of its own, which does not call its base's")
            return reason
        # A loss may read what only `train` or a callback sets. Any other error comes again at an update.
        with suppress(Exception):
            tapes = self._acting_tape(), *self._update_tapes()
            return next(filter(None, (taped.obstacle() for taped in tapes)), None)
        return None

    def _is_eager(self) -> bool:
        return self.eager or is_debugging()

    def _has_own_update(self) -> bool:
        """By what has happened, and before any update by the names in the user's `train`."""
        train = inspect.unwrap(type(self).train)  # type: ignore[attr-defined]
        if is_library(train) or self._binding.has_updated:
            return False
        loads = (step for step in dis.get_instructions(train) if step.opname == "LOAD_GLOBAL")
        named = (train.__globals__.get(step.argval) for step in loads)
        has_base = "super" in train.__code__.co_names
        has_base |= any(isinstance(each, type) and issubclass(each, CompiledAlgorithm) for each in named)
        return self._n_updates > self._binding.earlier_updates or not (has_base and "train" in train.__code__.co_names)

    def _fits(self) -> bool:
        if not all(map(is_, self._bound_objects(), self._binding.bound_to)):
            self._choose_path()
        return self._binding.obstacle is None

    def _choose_path(self) -> None:
        binding = self._binding
        if not all(map(is_, self._bound_objects(), binding.bound_to)):
            binding.kept, binding.tapes = {}, []
        binding.bound_to, binding.earlier_updates = (None,), self._n_updates
        for taped in binding.tapes:
            taped.forget_obstacles()
        try:
            self._require_fit()
            binding.obstacle = self._acting_tape().obstacle()
        except UnsupportedError as obstacle:
            binding.obstacle = str(obstacle)
            self._tell(binding.obstacle)
        binding.bound_to = self._bound_objects()

    def _tell(self, reason: str) -> None:
        if self.env is not None and reason not in self._binding.told:  # with no env, it only acts
            _log.warning("%s is not compiled, and trains in torch: %s.", type(self).__name__, reason)
            self._binding.told.add(reason)

    def _kept(self, key: object, make: Callable[[], Kept]) -> Kept:
        if (found := self._binding.kept.get(key)) is None:
            found = self._binding.kept[key] = make()
        return found

    def _new_tape(self, function: Function, *, training: bool) -> Taped:
        """`function` must reach nothing but the model, its networks and tensors: arrays that we fill would void it."""
        clocks = {(id(vars(self)), name) for name in _CLOCKS}
        scratch = (*POLICY_RULES.scratch, Workspace)
        rules = replace(POLICY_RULES, clocks=clocks, can_retrace=self._can_retrace, scratch=scratch)
        prepare = partial(self._set_mode, training=training)
        taped = Taped(
            function,
            rules,
            self._binding.lull,
            prepare=prepare,
            tell=self._tell,
            is_eager=self._is_eager() or self.device.type != "cpu",
        )
        self._binding.tapes.append(taped)
        return taped

    def _exploration(self, owner: Any) -> Exploration | None:
        new_tape = partial(self._new_tape, training=False)
        return Exploration(owner, self.n_envs, new_tape) if self.use_sde else None

    def _start_rollout(self, callback: BaseCallback) -> bool:
        """`_fits()`, after telling the callback, which may change the model. In SB3's loop, SB3 tells it."""
        if self._fits():
            callback.on_rollout_start()
        return self._fits()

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
        self._refuse_idle_hooks()
        if self.precision not in get_args(Precision):
            raise ValueError(f"precision is 'float32' or 'bfloat16', not {self.precision!r}")
        super()._setup_model()  # type: ignore[safe-super]
        self._complete_buffers()
        require_real_bounds(self)
        if self.seed is None:
            # As in SB3, an unseeded model follows NumPy's global generator.
            self._generator = np.random.default_rng(np.random.randint(2**31))
        self._binding, self._workspace = Binding(), Workspace()
        self._binding.earlier_updates = self._n_updates  # of a model that is being loaded
        if self.precision != "float32" and self._has_own_update():
            raise ValueError(
                f"precision would have no effect on {type(self).__name__}'s own train. Override a loss instead"
            )
        self._extend_policy()
        self._add_own_networks()
        use_channels_last(self.policy)
        if self.env is not None and is_precompiling():
            with suppress(Exception):  # a subclass's constructor may not have finished
                _ = self.backend_reason
                space = self.observation_space
                if self._fits() and not (isinstance(space, spaces.Dict) or is_large(space)):
                    self._prepare_loops(self.env)

    def learn(self, total_timesteps: int, callback: MaybeCallback = None, *args: Any, **kwargs: Any) -> Self:
        """As SB3's."""
        is_alone = self._is_stock and not any(map(callable, map(vars(self).get, _LOOP_METHODS)))
        (binding := self._binding).is_in_learn = passed_over(self, ["learn"]) is None
        try:
            with binding.lull if is_alone and not may_change_model(callback) else nullcontext():
                return super().learn(total_timesteps, callback, *args, **kwargs)  # type: ignore[safe-super]
        finally:
            binding.is_in_learn = False

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        self._choose_path()  # the user may have changed the model since it was built
        return super()._setup_learn(*args, **kwargs)

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        if seed is not None:
            self._generator = np.random.default_rng(derive_seed(seed, Role.KERNELS))

    @mirrored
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
