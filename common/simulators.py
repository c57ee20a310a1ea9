"""What an environment and its wrappers declare, so that a compiled loop can take steps in their place."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np


class Simulator:
    """An environment's step as a numba function, with the record of state that it works on.

    `advance(state, action, generator, observation)` gives the reward, terminated and truncated, and fills
    `observation`. Both that and the action are flat float64 arrays. An episode starts in the environment's own `reset`.
    """

    def __init__(self, env: Any, advance: Any, record: np.ndarray) -> None:
        """`record` is a structured array of one element."""
        self.env, self.advance, self.record = env, advance, record

    def is_faithful(self) -> bool:
        """Whether it plays the environment's own episodes, as that is set up now."""
        return True

    def load(self) -> None:
        """Copy the environment's state to the record."""

    def store(self) -> None:
        """Copy it back."""

    def bits(self) -> np.random.BitGenerator:
        """What the environment's steps draw from."""
        return self.env.np_random.bit_generator  # type: ignore[no-any-return]

    def info(self) -> dict[str, Any]:
        """That of the latest step, after `store`."""
        return {}

    def prepare(self) -> None:
        """Do now what would delay its first step."""
        self.address()

    def address(self) -> int:
        """Of `advance`, which is compiled at the first call."""
        return _compiled(self.advance, self.record.dtype)


@cache
def _compiled(advance: Any, state_type: np.dtype[Any]) -> int:
    import numba

    from rlathlon.common.jit import compile_for
    from rlathlon.common.kernels.calls import GENERATOR, OUTCOME, VECTOR, address_of

    arguments = numba.from_dtype(state_type), VECTOR, GENERATOR, VECTOR
    if arguments not in advance.overloads:
        compile_for([(advance, arguments)])
    assert [*map(numba.types.unliteral, advance.overloads[arguments].signature.return_type)] == [*OUTCOME]
    return address_of(advance, arguments)


class Simulated:
    """An environment that has a simulator. It is not used for a subclass that overrides `step`."""

    def simulator(self) -> Simulator:
        """Return what a compiled loop steps instead of this environment, or None if there is nothing that could."""
        raise NotImplementedError


class Steps(NamedTuple):
    """Steps of one episode that a simulator has taken."""

    actions: np.ndarray
    rewards: list[float]
    observation: np.ndarray  # after the last


class SeeThrough:
    """A wrapper that changes no step, apart from showing 0 at the places `hidden` of a vector."""

    hidden: Sequence[int] = ()

    def catch_up(self, steps: Steps) -> None:
        """Note what its `step` would have. None of these has ended the episode."""
