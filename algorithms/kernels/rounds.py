"""Many rounds of an off-policy learner, in SB3's order. A round is `train_freq` steps and the updates after them."""

import math
from typing import Any, NamedTuple

import numpy as np

from rlathlon.algorithms.kernels.acting import explore_or_choose
from rlathlon.algorithms.kernels.replay import look_ahead
from rlathlon.algorithms.kernels.rollout import Acting, act
from rlathlon.algorithms.kernels.routines import run
from rlathlon.algorithms.kernels.tables import Table, put, put_rows, take
from rlathlon.algorithms.kernels.world import Normalizer, World, set_actions, step_world
from rlathlon.common.jit import strict_kernel
from rlathlon.common.kernels.calls import call_c, call_python
from rlathlon.common.kernels.normalizing import clipped
from rlathlon.tape.engine.memory import floats

# What the model and its buffer keep in attributes. `trains` counts the calls of `train` that the loop has stood in for.
_COUNTS = "timesteps", "calls", "updates", "trains", "position", "is_full"
CLOCK = np.dtype([*((name, np.int64) for name in _COUNTS), ("remaining", float), ("epsilon", float)], align=True)


class Replay(NamedTuple):
    observations: Table
    next_observations: Table
    actions: Table
    rewards: np.ndarray
    dones: np.ndarray
    timeouts: np.ndarray
    n_steps: int
    gamma: float


class Uniform(NamedTuple):
    """`Generator.random`."""

    fill: int
    bits: int


class Greedy(NamedTuple):
    """What a Q-learner does at each step. For others, `follow_every` is 0."""

    follow_every: int
    following: np.ndarray  # the routine that moves the target network
    start: float  # epsilon's schedule
    end: float
    fraction: float
    explores_from: float
    is_exponential: bool


class Batch(NamedTuple):
    observations: Table
    next_observations: Table
    actions: Table
    outcomes: np.ndarray  # as `look_ahead` fills them
    shares: np.ndarray  # these and the rest are room to work in
    slots: np.ndarray
    last: np.ndarray
    observation: np.ndarray
    action: np.ndarray


class Update(NamedTuple):
    routine: np.ndarray
    logged: np.ndarray  # a row for each logged number: its address, and its column in `Training.logs`


class Training(NamedTuple):
    python: int  # unless it is 0, it is called in place of all this
    gradient_steps: int
    whole_every: int
    counts_all_updates: bool  # or `whole_every` counts within a round
    whole: Update
    lesser: Update
    batch: Batch
    logs: np.ndarray  # (3, names): each one's sum and count in the latest round that had it, and that round's `trains`


class Plan(NamedTuple):
    rounds: int
    frequency: int
    total_timesteps: float
    after_ends: int  # called at each step that ends an episode
    is_late: int  # asked after each round whether to stop


@strict_kernel
def _epsilon(greedy: Greedy, remaining: float) -> float:
    done = 1 - min(1.0, remaining + greedy.explores_from)
    if greedy.is_exponential:
        return (
            greedy.start * (greedy.end / greedy.start) ** (done / greedy.fraction)
            if done < greedy.fraction
            else greedy.end
        )
    return greedy.end if done > greedy.fraction else greedy.start + done * (greedy.end - greedy.start) / greedy.fraction


@strict_kernel
def _choose(world: World, acting: Acting, greedy: Greedy, uniform: Uniform, epsilon: float) -> None:
    actions = world.actions
    if greedy.follow_every:
        call_c(uniform.fill, uniform.bits, len(actions), actions.ctypes.data)
    act(world, acting)
    if greedy.follow_every:
        for env in range(len(actions)):
            actions[env, 0] = explore_or_choose(acting.rows, acting.no_masks, env, actions[env, 0], epsilon)
    else:
        set_actions(world, acting.rows, acting.is_squashed)


@strict_kernel
def _store(world: World, acting: Acting, before: np.ndarray, replay: Replay, now: Any) -> None:
    """As if no episode had ended by a time limit, and each ended in the first observation of the next."""
    position, first = now.position, now.position * len(before)
    put_rows(replay.observations, first, before)
    put_rows(replay.next_observations, first, world.raw)
    if world.bounds.size:
        put_rows(replay.actions, first, acting.rows)
    else:
        put_rows(replay.actions, first, world.actions)
    for env in range(len(before)):
        replay.rewards[position, env], replay.dones[position, env] = world.rewards[env], world.dones[env]
        replay.timeouts[position, env] = 0
    now.position = (position + 1) % len(replay.rewards)
    now.is_full |= now.position == 0


@strict_kernel
def _take_observations(source: Table, slots: np.ndarray, target: Table, row: np.ndarray, scaling: Normalizer) -> None:
    for sample in range(len(slots)):
        take(source, slots[sample], row)
        for column in range(len(scaling.mean)):
            scale = 1 / math.sqrt(scaling.variance[column] + scaling.epsilon)
            row[column] = clipped((row[column] - scaling.mean[column]) * scale, scaling.clip)
        put(target, sample, row)


@strict_kernel
def _draw_batch(replay: Replay, batch: Batch, scaling: Normalizer, uniform: Uniform, now: Any) -> None:
    positions, envs = replay.rewards.shape
    call_c(uniform.fill, uniform.bits, len(batch.shares), batch.shares.ctypes.data)
    for sample in range(len(batch.slots)):
        batch.slots[sample] = int(batch.shares[sample] * ((positions if now.is_full else now.position) * envs))
        take(replay.actions, batch.slots[sample], batch.action)
        put(batch.actions, sample, batch.action)
    scale, clip = 1.0, math.inf
    if scaling.scales_rewards:
        scale, clip = 1 / math.sqrt(scaling.return_variance[()] + scaling.epsilon), scaling.reward_clip
    rules = (now.position - 1) % positions, replay.n_steps, replay.gamma, scale, clip
    look_ahead(
        replay.rewards, replay.dones, replay.timeouts, rules, batch.slots, batch.outcomes, batch.last, np.intp(0)
    )
    _take_observations(replay.observations, batch.slots, batch.observations, batch.observation, scaling)
    _take_observations(replay.next_observations, batch.last, batch.next_observations, batch.observation, scaling)


@strict_kernel
def _train(replay: Replay, training: Training, scaling: Normalizer, uniform: Uniform, now: Any) -> None:
    now.trains += 1
    logs = training.logs
    for step in range(training.gradient_steps):
        is_whole = (now.updates + 1 if training.counts_all_updates else step) % training.whole_every == 0
        update = training.whole if is_whole else training.lesser
        _draw_batch(replay, training.batch, scaling, uniform, now)
        run(update.routine)
        now.updates += 1
        for row in range(len(update.logged)):
            address, column = update.logged[row, 0], update.logged[row, 1]
            if logs[2, column] != now.trains:
                logs[0, column], logs[1, column], logs[2, column] = 0.0, 0.0, now.trains
            logs[0, column] += floats(address)[0]
            logs[1, column] += 1


@strict_kernel
def play_and_train(
    world: World,
    acting: Acting,
    greedy: Greedy,
    replay: Replay,
    training: Training,
    uniform: Uniform,
    plan: Plan,
    clock: np.ndarray,
    before: np.ndarray,
) -> None:
    """The last round's updates are left to the caller. `before` is room for the observations."""
    now = clock[0]
    for rounds_left in range(plan.rounds - 1, -1, -1):
        for _ in range(plan.frequency):
            _choose(world, acting, greedy, uniform, now.epsilon)
            for env in range(before.shape[0]):
                for column in range(before.shape[1]):
                    before[env, column] = world.raw[env, column]
            has_ended = step_world(world)
            _store(world, acting, before, replay, now)
            now.timesteps += len(before)
            now.remaining = max(0.0, 1 - now.timesteps / plan.total_timesteps)
            if greedy.follow_every:
                now.calls += 1
                if now.calls % greedy.follow_every == 0:
                    run(greedy.following)
                now.epsilon = _epsilon(greedy, now.remaining)
            if has_ended:
                call_python(plan.after_ends)
        if not rounds_left or call_python(plan.is_late):
            return
        if training.python:
            call_python(training.python)
        else:
            _train(replay, training, world.normalizer, uniform, now)
