"""The base class for a user's own compiled environment."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, ClassVar

import gymnasium as gym
import numba
import numpy as np

from rlathlon.common.kernels.calls import GENERATOR, OUTCOME, VECTOR, bits_of, simulate
from rlathlon.common.simulators import Simulated, Simulator


class CompiledEnv(Simulated, gym.Env[np.ndarray, Any]):
    """A Gymnasium environment whose step is compiled by numba, so that rlathlon's learners take it without Python.

    A subclass has `state_fields`, `advance`, a Box as its `observation_space`, an `action_space`, and a `reset` that
    sets the fields of `self.state` and returns the first observation with an `info`.
    """

    state_fields: ClassVar[Sequence[tuple[Any, ...]]]  # as NumPy takes them: a name, a type, and perhaps a shape

    @staticmethod
    def advance(state: Any, action: np.ndarray, generator: np.random.Generator, observation: np.ndarray) -> Any:
        """Change `state`, fill `observation`, and return the reward, terminated and truncated.

        Both arrays are flat and float64, so a discrete action is `int(action[0])`. `observation` comes as zeros.
        """
        raise NotImplementedError

    def info(self) -> dict[str, Any]:
        """Return a step's `info`, such as `is_success`. A compiled loop asks only when an episode or a rollout ends."""
        return {}

    @property
    def state(self) -> Any:
        """The record that `advance` works on. Its fields are its attributes."""
        return _Fields(self._record)

    @cached_property
    def _record(self) -> np.ndarray:
        return np.zeros(1, np.dtype(list(self.state_fields), align=True))

    def simulator(self) -> Simulator:
        if not isinstance(self.observation_space, gym.spaces.Box):
            raise TypeError(f"{type(self).__name__}.observation_space must be a Box, not {self.observation_space}")
        return _OwnSimulator(self, _compiled(type(self).advance, self._record.dtype), self._record)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        simulator, space, actions = self.simulator(), self.observation_space, self.action_space
        given = np.asarray(action, actions.dtype).astype(float).reshape(np.prod(actions.shape or (), dtype=int))
        observation = np.zeros(space.shape or ())
        state, bits = self._record.ctypes.data, bits_of(simulator.bits())
        reward, terminated, truncated = simulate(simulator.address(), state, given, bits, observation.reshape(-1))
        return observation.astype(space.dtype), reward, terminated, truncated, self.info()


class _Fields:
    """In NumPy's own records, attributes such as `size` would hide the fields of that name."""

    def __init__(self, record: np.ndarray) -> None:
        vars(self)["_fields"] = record[0]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_fields", np.empty(0, [])).dtype.names:
            raise AttributeError(f"the state has no field {name!r}. Add it to state_fields")
        return self._fields[name]

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(self, name)
        self._fields[name] = value


class _OwnSimulator(Simulator):
    def info(self) -> dict[str, Any]:
        return self.env.info()  # type: ignore[no-any-return]


@cache
def _compiled(advance: Any, state_type: np.dtype[Any]) -> Any:
    """It is not cached on disk, where numba would miss an edit to a function that it calls."""
    signature = OUTCOME(numba.from_dtype(state_type), VECTOR, GENERATOR, VECTOR)
    return numba.njit(signature, boundscheck=True)(getattr(advance, "py_func", advance))
