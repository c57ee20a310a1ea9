"""What all our algorithms add to their SB3 parents: the choice of path, a generator, and saved state."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, Literal, Protocol, TypeVar

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback

from rlathlon.algorithms.state import learner_state, restore_learner
from rlathlon.algorithms.support import UnsupportedError
from rlathlon.common.errors import DivergedError
from rlathlon.common.jit import precompile
from rlathlon.common.seeding import Role, derive_seed

_log = logging.getLogger("rlathlon")


class CompiledPolicy(Protocol):
    def serves(self, policy: Any) -> bool:
        """Whether it still shares its memory with this torch policy."""


Policy = TypeVar("Policy", bound=CompiledPolicy)
Constructor = TypeVar("Constructor", bound=Callable[..., None])


class CompiledAlgorithm(BaseAlgorithm, Generic[Policy]):
    """Goes before the SB3 class in the list of bases."""

    _compiled: Policy | None = None
    _torch_reason: str | None = None
    _announced: str | None = None
    _generator: np.random.Generator

    def _compile(self) -> Policy:
        """Share the policy with the kernels, or raise UnsupportedError."""
        raise NotImplementedError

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

    def _kernels(self) -> Policy | None:
        """The compiled policy, bound again if torch has moved its tensors. None on the torch path."""
        if self._torch_reason is None and (self._compiled is None or not self._compiled.serves(self.policy)):
            self._choose_backend()
        return self._compiled

    def _choose_backend(self) -> None:
        try:
            self._compiled, self._torch_reason = self._compile(), None
        except UnsupportedError as obstacle:
            if self.env is not None and str(obstacle) != self._announced:  # with no env, it only acts
                _log.warning("%s trains on the torch path: %s.", type(self).__name__, obstacle)
                self._announced = str(obstacle)
            self._compiled, self._torch_reason = None, str(obstacle)

    def _setup_model(self) -> None:
        super()._setup_model()  # type: ignore[safe-super]
        if self.seed is None:
            # As in SB3, an unseeded model follows NumPy's global generator.
            self._generator = np.random.default_rng(np.random.randint(2**31))
        self._choose_backend()
        if self._compiled is not None and self.env is not None:
            precompile(*self._example_calls(self._compiled))

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        # The user may have added hooks or swapped layers since the model was built.
        self._choose_backend()
        return super()._setup_learn(*args, **kwargs)

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        if seed is not None:
            self._generator = np.random.default_rng(derive_seed(seed, Role.KERNELS))

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        # A last rollout that overshoots the budget would otherwise turn a linear learning rate negative.
        super()._update_current_progress_remaining(min(num_timesteps, total_timesteps), total_timesteps)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_compiled", "_torch_reason", "_announced", "_generator"]

    def state(self) -> dict[str, Any]:
        """A copy of everything that further training depends on, apart from the environment."""
        return learner_state(self)

    def restore(self, state: dict[str, Any]) -> None:
        """Go back to `state()`, on a model built with the same arguments. It sets the global generators too."""
        restore_learner(self, state)

    @contextmanager
    def _reporting_divergence(self) -> Iterator[None]:
        try:
            yield
        except FloatingPointError as error:
            raise DivergedError(
                f"{type(self).__name__} reached NaN or infinity at step {self.num_timesteps}. "
                "Check the environment's observations and rewards, or lower learning_rate."
            ) from error


def preferring_cpu(stock_constructor: Constructor) -> Constructor:
    """SB3's constructor, except that `device="auto"` keeps an MlpPolicy on the CPU, where the kernels are."""
    signature = inspect.signature(stock_constructor)

    @functools.wraps(stock_constructor)
    def construct(self: BaseAlgorithm, *args: Any, **kwargs: Any) -> None:
        arguments = signature.bind(self, *args, **kwargs).arguments
        is_mlp = arguments["policy"] in ("MlpPolicy", self.policy_aliases["MlpPolicy"])
        if is_mlp and arguments.get("device", "auto") == "auto":
            arguments["device"] = "cpu"
        stock_constructor(**arguments)

    return construct  # type: ignore[return-value]


def watches_steps(callback: BaseCallback) -> bool:
    """Whether a callback needs `on_step`. One that does not may say so with `needs_steps = False`."""
    if type(callback) is ConvertCallback:
        return callback.callback is not None
    if type(callback) is CallbackList:
        return any(map(watches_steps, callback.callbacks))
    return bool(getattr(callback, "needs_steps", True))
