"""One step of a vector environment, as a loop takes it. Observations and actions are float64 rows."""

from typing import NamedTuple

import numpy as np

from rlathlon.algorithms.kernels.acting import fit_to_bounds
from rlathlon.algorithms.kernels.tables import Table, put, take
from rlathlon.common.jit import strict_kernel
from rlathlon.common.kernels.calls import call_python, call_simulator
from rlathlon.common.kernels.normalizing import normalize_step

# The columns of `Simulators.links`. TERMINATED and TRUNCATED are what the simulator has said of its latest step.
ADVANCE, STATE, BITS, STEPS_LEFT, TERMINATED, TRUNCATED = range(6)
LINK_WIDTH = 6


class Simulators(NamedTuple):
    links: np.ndarray  # a row for each environment, or none if they are stepped in Python
    hidden: np.ndarray  # the places of an observation that show 0
    rounding: Table  # room for the observations, in their own type
    taken: np.ndarray  # (steps, envs, parts): every action, for the wrappers to catch up on
    paid: np.ndarray  # (steps, envs): every reward


class Normalizer(NamedTuple):
    """VecNormalize's own arrays and settings. With none, `returns` is empty."""

    mean: np.ndarray  # empty unless the observations are normalised
    variance: np.ndarray
    return_mean: np.ndarray
    return_variance: np.ndarray
    counts: np.ndarray  # of the observations, and of the returns
    returns: np.ndarray
    clip: float
    reward_clip: float
    gamma: float
    epsilon: float
    is_training: bool
    scales_rewards: bool


class World(NamedTuple):
    python: int  # it takes the whole step, or after the simulators' step, it starts the episodes that are due
    steps: np.ndarray  # one number: how many it has taken
    actions: np.ndarray
    raw: np.ndarray
    rewards: np.ndarray
    dones: np.ndarray
    seen: np.ndarray  # `raw` itself, unless it is normalised
    scaled: np.ndarray  # the rewards, in float32 and normalised
    bounds: np.ndarray  # of continuous actions: the lows and the highs. Otherwise it has no columns
    has_float32_actions: bool
    simulators: Simulators
    normalizer: Normalizer


@strict_kernel
def set_actions(world: World, rows: np.ndarray, is_squashed: bool) -> None:
    """From a policy's output."""
    actions = world.actions
    if world.bounds.size:
        fit_to_bounds(rows, world.bounds, is_squashed, actions)
    for env in range(len(actions)):
        for part in range(actions.shape[1]):
            if not world.bounds.size:
                actions[env, part] = rows[env, part]
            elif world.has_float32_actions:
                actions[env, part] = np.float32(actions[env, part])


@strict_kernel
def _simulate(world: World) -> bool:
    simulators, step, has_ended = world.simulators, world.steps[0], False
    for env in range(len(simulators.links)):
        link, action, observation = simulators.links[env], world.actions[env], world.raw[env]
        for part in range(len(action)):
            simulators.taken[step, env, part] = action[part]
        for index in range(len(observation)):
            observation[index] = 0
        reward, terminated, truncated = call_simulator(link[ADVANCE], link[STATE], action, link[BITS], observation)
        put(simulators.rounding, env, observation)
        take(simulators.rounding, env, observation)
        for place in simulators.hidden:
            observation[place] = 0
        simulators.paid[step, env], world.rewards[env] = reward, np.float32(reward)
        link[TERMINATED], link[TRUNCATED], link[STEPS_LEFT] = terminated, truncated, link[STEPS_LEFT] - 1
        world.dones[env] = terminated or truncated or link[STEPS_LEFT] <= 0
        has_ended |= world.dones[env]
    return has_ended


@strict_kernel
def step_world(world: World) -> bool:
    """With `world.actions`. Returns whether an episode has ended."""
    if len(world.simulators.links):
        has_ended = _simulate(world)
        if has_ended:
            call_python(world.python)
    else:
        has_ended = call_python(world.python)
    world.steps[0] += 1
    scaling, envs = world.normalizer, len(world.rewards)
    if not len(scaling.returns):
        for env in range(envs):
            world.scaled[env] = world.rewards[env]
        return has_ended
    raw = world.raw if len(scaling.mean) else world.raw[:0, :0]
    normalize_step(
        raw, scaling.mean, scaling.variance, scaling.counts[0], scaling.clip, world.seen,
        world.rewards, scaling.return_mean, scaling.return_variance, scaling.counts[1], scaling.reward_clip,
        world.scaled, world.dones, scaling.returns, scaling.gamma,
        scaling.is_training, scaling.scales_rewards, scaling.epsilon,
    )  # fmt: skip
    if scaling.is_training:
        scaling.counts[0] += len(raw)
        scaling.counts[1] += envs
    return has_ended
