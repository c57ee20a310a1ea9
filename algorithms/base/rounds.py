"""Many rounds of acting, storing and updating as one compiled call, for the off-policy learners.

They are the rounds that SB3's `learn` would go through until a callback wants to be called, with the same results.
"""

import math
import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise, VectorizedActionNoise
from stable_baselines3.common.preprocessing import get_action_dim
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.algorithms.base.callbacks import quiet_until
from rlathlon.algorithms.base.replay_updates import ReplayLearner
from rlathlon.algorithms.kernels.acting import NO_MASKS
from rlathlon.algorithms.kernels.rollout import Acting
from rlathlon.algorithms.kernels.rounds import CLOCK, Greedy, Plan, Replay, Uniform, play_and_train
from rlathlon.algorithms.kernels.tables import Table
from rlathlon.algorithms.loops.mirroring import are_mirrored
from rlathlon.algorithms.loops.rollouts import FEWEST_STEPS, NO_ACTING, stepped
from rlathlon.algorithms.loops.routines import NO_ROUTINE, Routine, TapedRoutine, fill_address, lent, through_python
from rlathlon.algorithms.loops.training import NO_REPLAY, CompiledTraining, replay_of, through
from rlathlon.algorithms.loops.world import NO_WORLD, Stepped, normalizer_on_top, prepare_simulators
from rlathlon.common.inputs.sources import is_library
from rlathlon.common.jit import precompile
from rlathlon.common.kernels.calls import bits_of
from rlathlon.tape.drawing import share
from rlathlon.tape.taped import Results, Taped

_ACTING = (
    "collect_rollouts",
    "_act",
    "_store_mid_episode",
    "_store_transition",
    "_on_step",
    "_update_current_progress_remaining",
)
_TRAINING = "train", "_draw", "_note", "_is_whole", "_update_learning_rate"
_MOST_STEPS = 16_384  # a simulator's are all noted down
_SECONDS = 0.1  # after so long, a call ends with the round that is under way. No result depends on where it ends
_NOT_GREEDY = Greedy(0, NO_ROUTINE, 0.0, 0.0, 0.0, 0.0, False)


class Epsilon(NamedTuple):
    """What a Q-learner does at each step. See `Greedy`."""

    follow_every: int
    following: Taped
    schedule: tuple[float, float, float, float, bool]


class LearnerInRounds(ReplayLearner):
    # Q-learners have these.
    exploration_rate: float
    _n_calls: int

    def _suits_rounds(self) -> bool:
        """Whether its settings ask for nothing at each step that the kernels do not do."""
        return are_mirrored(self, *_ACTING)

    def _suits_compiled_training(self) -> bool:
        is_steady = type(getattr(self.lr_schedule, "value_schedule", self.lr_schedule)) is ConstantSchedule
        needs_python = self.random_shift or (self.mirror and self._vec_normalize_env is not None)
        return is_steady and not needs_python and are_mirrored(self, *_TRAINING)

    def _epsilon_rules(self) -> Epsilon | None:
        return None

    def _after_storing(self, steps: int) -> None:
        """Before any update that may draw these latest steps."""

    def _prepare_loops(self, env: VecEnv) -> None:
        if self._suits_rounds():
            learning = (
                NO_REPLAY,
                through(print),
                Uniform(0, 0),
                Plan(0, 0, 0.0, 0, 0),
                np.empty(0, CLOCK),
                np.empty((0, 0)),
            )
            precompile(partial(play_and_train, NO_WORLD, NO_ACTING, _NOT_GREEDY, *learning))
            prepare_simulators(env)

    def _compiled_rounds(
        self, env: VecEnv, callback: BaseCallback, frequency: int, noise: ActionNoise | None, log_interval: int | None
    ) -> int | None:
        if type(self._last_obs) is not np.ndarray:
            return None
        rounds = self._rounds_unwatched(callback, frequency)
        if rounds * frequency < FEWEST_STEPS or not self._suits_rounds():
            return None
        if self._vec_normalize_env is not normalizer_on_top(env) or not _is_stock_noise(noise):
            return None
        if (replay := replay_of(self.replay_buffer, self._last_obs, get_action_dim(self.action_space))) is None:
            return None
        if not all(taped.obstacle() is None for taped in self._update_tapes()):
            return None  # a loss that runs in torch may change anything
        raw: Any = None if self._vec_normalize_env is None else self._last_original_obs
        if (outside := stepped(self, env, rounds * frequency, raw)) is None:
            return None
        with outside:
            return _Rounds(self, outside, frequency, noise, log_interval).run(replay, rounds)

    def _rounds_unwatched(self, callback: BaseCallback, frequency: int) -> int:
        """How many may pass, with this one, before any code but ours would run between two steps."""
        left = min(quiet_until(callback), self._total_timesteps) - self.num_timesteps
        if left <= 0 or not (self._binding.is_in_learn and is_library(self.train) and is_library(self.dump_logs)):
            return 1
        return max(1, math.ceil(min(left / (frequency * self.n_envs), _MOST_STEPS // frequency)))


def _is_stock_noise(noise: ActionNoise | None) -> bool:
    """Any other may look at the model."""
    inner = noise.noises if isinstance(noise, VectorizedActionNoise) else []
    return noise is None or all(is_library(type(each)) for each in (noise, *inner))


class _Rounds:
    def __init__(
        self, model: LearnerInRounds, outside: Stepped, frequency: int, noise: ActionNoise | None, interval: int | None
    ) -> None:
        self._model, self._outside, self._frequency = model, outside, frequency
        self._noise, self._log_interval, self._episodes = noise, interval, 0
        self._gradient_steps = model.gradient_steps if model.gradient_steps >= 0 else frequency * model.n_envs
        outside.before_python = self._show_clock
        self._epsilon, self._compiled = model._epsilon_rules(), self._compiled_training()
        calls, epsilon = (model._n_calls, model.exploration_rate) if self._epsilon else (0, 0.0)
        buffer, counts = model.replay_buffer, (model.num_timesteps, calls, model._n_updates, 0)
        self._clock = np.array([(*counts, buffer.pos, buffer.full, model._current_progress_remaining, epsilon)], CLOCK)
        self._before = np.empty_like(outside.world.raw)
        self._position, self._caught_up_to = self._clock["position"], model.num_timesteps

    def run(self, replay: Replay, rounds: int) -> int:
        """Returns how many episodes have ended."""
        model, outside, generator = self._model, self._outside, self._model._generator
        routines, greedy = [acting := self._acting(), *(self._compiled.routines if self._compiled else ())], _NOT_GREEDY
        if (epsilon := self._epsilon) is not None:
            following = self._lent(epsilon.following) or Routine(partial(epsilon.following, generator))
            greedy = Greedy(epsilon.follow_every, following.code, *epsilon.schedule)
            routines.append(following)
        deadline, after_ends, train = time.monotonic() + _SECONDS, self._after_ends, self._train_in_python

        watched = self._compiled.routines if self._compiled and not outside.is_alone else []

        def is_late() -> bool:
            """An environment may have changed what a loss reads. The caller's `train` then traces it again."""
            return time.monotonic() > deadline or not all(map(TapedRoutine.still_holds, watched))

        player = Acting(
            acting.code, Table.of(model._player().seen.arrays[None]), acting.results["rows"], True, NO_MASKS
        )
        training = self._compiled.training if self._compiled else through(train)
        uniform = Uniform(fill_address(share), bits_of(generator.bit_generator))
        plan = Plan(rounds, self._frequency, float(model._total_timesteps), id(after_ends), id(is_late))
        try:
            play_and_train(outside.world, player, greedy, replay, training, uniform, plan, self._clock, self._before)
        finally:
            for routine in routines:
                routine.settle()
            if outside.steps:
                self._catch_up()
                self._show_observations()
        return self._episodes

    def _lent(self, taped: Taped) -> Routine | None:
        is_undisturbed = self._compiled is not None or self._model._is_stock
        return lent(taped, self._model._generator, is_alone=self._outside.is_alone) if is_undisturbed else None

    def _acting(self) -> Routine:
        model, player = self._model, self._model._player()
        if self._noise is None and not player.exploration and (routine := self._lent(player.taped)):
            return routine

        def act() -> Results:
            self._show_clock()
            if player.exploration:
                player.exploration.before_step(
                    self._outside.steps % self._frequency, model.sde_sample_freq, model._generator
                )
            rows = player.taped(model._generator)["rows"]
            return {"rows": rows if self._epsilon else model._with_noise(rows, self._noise)}

        width = int(model.action_space.n) if self._epsilon else self._outside.world.actions.shape[1]  # type: ignore[attr-defined]
        return through_python(act, {"rows": (model.n_envs, width)})

    def _compiled_training(self) -> CompiledTraining | None:
        model = self._model
        if not (self._gradient_steps and model._suits_compiled_training()):
            return None
        model._update_learning_rate(model._optimizers())
        tapes = [model._update_tape(model.batch_size, is_whole) for is_whole in model._kinds_of_step()]
        routines = [each for _, taped in tapes if (each := lent(taped, model._generator, is_alone=True))]
        if len(routines) < len(tapes):
            return None
        return CompiledTraining(tapes[0][0], routines, self._gradient_steps, model._cadence())

    def _show_clock(self) -> int:
        """Bring the model's counters to where the loop is, for code that may read them. Returns its `trains`."""
        model, buffer = self._model, self._model.replay_buffer
        timesteps, calls, updates, trains, buffer.pos, is_full, remaining, epsilon = self._clock.item()
        model.num_timesteps, model._current_progress_remaining, buffer.full = timesteps, remaining, bool(is_full)
        if self._epsilon:
            model._n_calls, model.exploration_rate = calls, epsilon
        if self._compiled:
            model._n_updates = updates
        return int(trains)

    def _catch_up(self) -> None:
        """Its logs too."""
        model, trains = self._model, self._show_clock()
        model._after_storing((model.num_timesteps - self._caught_up_to) // model.n_envs)
        self._caught_up_to = model.num_timesteps
        if self._epsilon:
            model.logger.record("rollout/exploration_rate", model.exploration_rate)
        if self._compiled and (means := self._compiled.news(trains)) is not None:
            model._update_learning_rate(model._optimizers())
            model._note(self._compiled.routines[0].results)
            model._record_training(means)

    def _show_observations(self) -> None:
        model, outside = self._model, self._outside
        model._last_obs = outside.seen()
        model._last_original_obs = outside.raw(self._before if model._vec_normalize_env is None else None)

    def _train_in_python(self) -> None:
        self._catch_up()
        self._outside.bring_up_to_date()
        self._show_observations()
        if self._gradient_steps:
            self._model.train(batch_size=self._model.batch_size, gradient_steps=self._gradient_steps)

    def _after_ends(self) -> None:
        """The loop has stored this step as if the episodes went on."""
        model, infos, dones = self._model, self._outside.finish_infos(), self._outside.world.dones
        buffer, normalizer = model.replay_buffer, model._vec_normalize_env
        model._update_info_buffer(infos, dones)
        position, ended = self._position[0] - 1, 0
        for index, is_done in enumerate(dones.tolist()):
            if is_done and (final := infos[index].get("terminal_observation")) is not None:
                if normalizer is not None:
                    final = normalizer.unnormalize_obs(np.asarray(final, buffer.next_observations.dtype))
                buffer.next_observations[position, index] = final
            if buffer.handle_timeout_termination and infos[index].get("TimeLimit.truncated"):
                buffer.timeouts[position, index] = 1
            ended += is_done
        interval = self._log_interval
        if interval is not None and (model._episode_num + ended) // interval > model._episode_num // interval:
            self._catch_up()
        self._episodes += model._close_episodes(dones, self._noise, interval)
