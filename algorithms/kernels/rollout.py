"""A whole rollout of an on-policy learner, and a whole episode of evaluation."""

from typing import NamedTuple

import numpy as np

from rlathlon.algorithms.kernels.acting import best_choice
from rlathlon.algorithms.kernels.routines import run
from rlathlon.algorithms.kernels.tables import Table, put_rows
from rlathlon.algorithms.kernels.world import World, set_actions, step_world
from rlathlon.common.jit import strict_kernel
from rlathlon.common.kernels.calls import call_python


class Acting(NamedTuple):
    routine: np.ndarray
    inputs: Table  # where it reads the observations
    rows: np.ndarray  # what it gives for each environment
    is_squashed: bool
    no_masks: np.ndarray


class Rollout(NamedTuple):
    """The buffer's arrays."""

    observations: Table
    actions: Table
    log_probs: np.ndarray
    rewards: np.ndarray


@strict_kernel
def act(world: World, acting: Acting) -> None:
    put_rows(acting.inputs, np.intp(0), world.seen)
    run(acting.routine)


@strict_kernel
def roll_out(world: World, acting: Acting, log_probs: np.ndarray, rollout: Rollout, after_ends: int) -> None:
    """`log_probs` is the acting tape's other result. `after_ends` is called at each step that ends an episode."""
    steps, envs = rollout.rewards.shape
    for step in range(steps):
        put_rows(rollout.observations, step * envs, world.seen)
        act(world, acting)
        put_rows(rollout.actions, step * envs, acting.rows)
        set_actions(world, acting.rows, acting.is_squashed)
        has_ended = step_world(world)
        for env in range(envs):
            rollout.log_probs[step, env], rollout.rewards[step, env] = log_probs[env], world.scaled[env]
        if has_ended:
            call_python(after_ends)


@strict_kernel
def play(world: World, acting: Acting, choices: np.ndarray, steps: int) -> bool:
    """In one environment, until its episode ends or for so many steps. Returns whether it has ended.

    `choices` has the number of them in each part of a discrete action, and the tape gives a preference for each.
    """
    for _ in range(steps):
        act(world, acting)
        start = np.intp(0)
        for part in range(len(choices)):
            world.actions[0, part] = best_choice(
                acting.rows, acting.no_masks, len(world.actions) - 1, start, choices[part]
            )
            start += choices[part]
        if not len(choices):
            set_actions(world, acting.rows, acting.is_squashed)
        if step_world(world):
            return True
    return False
