"""A whole episode of deterministic play as one compiled call, where the environment has a simulator."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.algorithms.binding.acting import Actor, TapedActor
from rlathlon.algorithms.kernels.acting import NO_MASKS
from rlathlon.algorithms.kernels.rollout import Acting, play
from rlathlon.algorithms.kernels.tables import Table
from rlathlon.algorithms.loops.rollouts import NO_ACTING, SPARE_GENERATOR
from rlathlon.algorithms.loops.routines import lent
from rlathlon.algorithms.loops.world import NO_WORLD, BySimulators, simulators_of
from rlathlon.common.jit import precompile

_STEPS_BETWEEN_CHECKS = 2000


@cache
def _prepare() -> None:
    precompile(partial(play, NO_WORLD, NO_ACTING, np.empty(0, np.int64), 0))


def compiled_episode(venv: VecEnv, first: np.ndarray, actor: Actor, check: Callable[[], None]) -> bool:
    """In one environment, from its `first` observation. False if it has done nothing, because only Python can."""
    if not isinstance(actor, TapedActor) or not (borrowed := simulators_of(venv)):
        return False
    seen, taped = actor.forward.tape(1)
    if first.shape != seen.arrays[None].shape or actor.action_space != venv.action_space:
        return False
    if (routine := lent(taped, SPARE_GENERATOR, is_alone=True)) is None:
        return False
    acting = Acting(routine.code, Table.of(seen.arrays[None]), routine.results["rows"], actor.is_squashed, NO_MASKS)
    has_ended = False
    _prepare()
    while not has_ended:
        check()
        with BySimulators(venv, first, None, borrowed, _STEPS_BETWEEN_CHECKS) as outside:
            has_ended = play(outside.world, acting, actor.choices, _STEPS_BETWEEN_CHECKS)
        routine.settle()
        first = outside.seen()
    return True
