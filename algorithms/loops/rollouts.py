"""An on-policy learner's rollout, as one compiled call."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.algorithms.binding.acting import NO_ROWS
from rlathlon.algorithms.binding.inputs import is_large
from rlathlon.algorithms.kernels.acting import NO_MASKS
from rlathlon.algorithms.kernels.rollout import Acting, Rollout, roll_out
from rlathlon.algorithms.kernels.tables import NO_TABLE, Table, can_be_table
from rlathlon.algorithms.loops.borrowing import Borrowed
from rlathlon.algorithms.loops.mirroring import are_mirrored
from rlathlon.algorithms.loops.routines import MOVING, NO_ROUTINE, Routine, lent, through_python
from rlathlon.algorithms.loops.world import NO_WORLD, BySimulators, InPython, Stepped, prepare_simulators, simulators_of
from rlathlon.common.jit import precompile
from rlathlon.tape.taped import Results

# With fewer steps, handing over to the loop costs more than it saves.
FEWEST_SIMULATED, FEWEST_STEPS = 4, 16
SPARE_GENERATOR = np.random.default_rng(0)  # for draws that must not change what is learnt
CutOff = list[tuple[int, int, Any]]  # the step, the environment and the last observation of each truncated episode
NO_ACTING = Acting(NO_ROUTINE, NO_TABLE, NO_ROWS, False, NO_MASKS)


def prepare_rollouts(env: VecEnv) -> None:
    precompile(
        partial(
            roll_out, NO_WORLD, NO_ACTING, np.empty(0, np.float32), Rollout(NO_TABLE, NO_TABLE, NO_ROWS, NO_ROWS), 0
        )
    )
    prepare_simulators(env)


def stepped(model: Any, env: VecEnv, steps: int, raw: np.ndarray | None = None) -> Stepped | None:
    """For so many steps at most. None if a loop cannot take them, or would gain nothing."""
    seen = model._last_obs
    if steps < FEWEST_SIMULATED or model._is_eager() or type(seen) is not np.ndarray:
        return None
    if is_large(model.observation_space):  # the loops copy each observation several times, as float64
        return None
    if (
        seen.shape != (env.num_envs, *(model.observation_space.shape or ()))
        or env.action_space.shape != model.action_space.shape
    ):
        return None
    if type(model._generator) is not np.random.Generator or model._player().taped.may_read(MOVING):
        return None
    if borrowed := _simulators(model._binding, env):
        return BySimulators(env, seen, raw, borrowed, steps)
    return InPython(env, seen, raw) if steps >= FEWEST_STEPS else None


def _simulators(binding: Any, env: VecEnv) -> list[Borrowed]:
    """Looking at the environments takes as long as a short rollout, and within a lull they stay as they are."""
    now = (binding.lull.number, env) if binding.lull.depth else None
    if now is None or binding.simulators[0] != now:
        binding.simulators = now, simulators_of(env)
    return binding.simulators[1]  # type: ignore[no-any-return]


def compiled_rollout(
    model: Any, env: VecEnv, player: Any, act: Callable[[int], Results]
) -> tuple[dict[str, Any], CutOff] | None:
    """Fills the buffer but for its values. Returns the last step's variables, or None if it has done nothing.

    `act` does in Python what the player's tape cannot do alone.
    """
    buffer, inputs, start = model.rollout_buffer, player.seen.arrays.get(None), model.num_timesteps
    if inputs is None or not (can_be_table(buffer.observations) and can_be_table(buffer.actions)):
        return None
    if (outside := stepped(model, env, buffer.buffer_size)) is None:
        return None
    world, cut_off = outside.world, CutOff()

    sizes = buffer.observations.size, buffer.actions.size, buffer.rewards.size
    if sizes != tuple(buffer.buffer_size * rows.size for rows in (world.seen, world.actions, world.rewards)):
        return None

    def show_clock() -> None:
        model.num_timesteps = start + outside.steps * env.num_envs

    def act_now() -> Results:
        show_clock()
        if outside.steps:
            model._last_episode_starts = world.dones
        return act(outside.steps)

    def after_ends() -> None:
        model._update_info_buffer(infos := outside.finish_infos(), world.dones)
        buffer.episode_starts[(steps := outside.steps) : steps + 1] = world.dones
        cut_off.extend((steps - 1, index, final) for index, final in cut_off_by_time_limit(world.dones, infos))

    shapes = {"actions": world.actions.shape, "log_probs": world.rewards.shape}
    is_tape_enough = not player.exploration and are_mirrored(model, "_stepper")
    routine: Routine | None = None
    if is_tape_enough:
        routine = lent(player.taped, model._generator, is_alone=outside.is_alone)
    if routine is None or any(routine.results[name].shape != shape for name, shape in shapes.items()):
        routine = through_python(act_now, shapes)
    is_squashed = isinstance(model.action_space, spaces.Box) and bool(model.policy.squash_output)
    acting = Acting(routine.code, Table.of(inputs), routine.results["actions"], is_squashed, NO_MASKS)
    rollout = Rollout(Table.of(buffer.observations), Table.of(buffer.actions), buffer.log_probs, buffer.rewards)
    outside.before_python = show_clock
    with outside:
        try:
            roll_out(world, acting, routine.results["log_probs"], rollout, id(after_ends))
        finally:
            routine.settle()
            show_clock()
            if outside.steps:
                model._last_obs, model._last_episode_starts = outside.seen(), world.dones
    last_step = {
        "new_obs": model._last_obs,
        "rewards": world.scaled,
        "dones": world.dones,
        "infos": outside.last_infos(),
    }
    return last_step, cut_off


def cut_off_by_time_limit(dones: np.ndarray, infos: list[dict[str, Any]]) -> list[tuple[int, Any]]:
    """The environments whose episode was truncated, with their final observations: their value is bootstrapped."""
    cut_off = (index for index, info in enumerate(infos) if dones[index] and info.get("TimeLimit.truncated"))
    return [(index, last) for index in cut_off if (last := infos[index].get("terminal_observation")) is not None]
