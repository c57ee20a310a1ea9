"""The callback through which the runner watches, checkpoints and pauses any SB3 algorithm."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from rlathlon.algorithms.base.callbacks import Quiet
from rlathlon.algorithms.base.state import restore_randomness
from rlathlon.algorithms.base.stock import actors_of, exploring_as_at_first
from rlathlon.common.resources import cpu_seconds
from rlathlon.training.attempt import SECONDS_BETWEEN_REPORTS, Attempt, Paused, Trainee
from rlathlon.training.divergence import require_finite
from rlathlon.training.events import Event
from rlathlon.training.persistence.checkpoint import Checkpoint
from rlathlon.training.persistence.checkpoint_files import CheckpointFiles
from rlathlon.training.recorder import Recorder
from rlathlon.training.spec import GRACE_SECONDS

_SECONDS_BETWEEN_STATUSES = 5.0
# A timed checkpoint waits at least this many times as long as the last one took to write.
_CHECKPOINT_PATIENCE = 50
# An update that takes longer may not end within the grace of a stop, so each such one gets a checkpoint.
_SLOW_UPDATE_SECONDS = GRACE_SECONDS / 2


class Supervisor(Quiet, BaseCallback):
    """It acts when a rollout starts: the last update is then complete, and nothing of the next has begun."""

    needs_steps = changes_model = has_been_called = False

    def __init__(self, attempt: Attempt, trainee: Trainee, recorder: Recorder) -> None:
        super().__init__()
        self._spec, self._folder, self._status = attempt.spec, attempt.folder, attempt.status
        self._control, self._check, self._check_inputs = attempt.control, attempt.check, attempt.guard.check
        self._trainee, self._recorder, self._files = trainee, recorder, CheckpointFiles(attempt.folder)
        self._between_updates = False  # whether this algorithm has ever called on_rollout_start
        self._resumed_randomness: dict[str, Any] | None = None
        self._checkpointed_at, self._last_rollout_start = 0, attempt.spec.last_rollout_start
        self._last_checkpoint = self._last_visit = time.monotonic()
        self._rested_at = self._next_report = self._next_status = 0.0
        self._learning_since = self._cpu_clock()

    def resume(self, warn: Callable[[str], None]) -> bool | None:
        """Go back to the newest sound checkpoint. Whether the episodes go on as they were; None if there is none."""
        stored = self._files.read(warn)
        if stored is None:
            return None
        checkpoint = Checkpoint.from_stored(stored)
        same_episodes = checkpoint.restore(self._trainee, self._folder)
        self._recorder.restore(checkpoint.recorder)
        self._status.cpu_seconds = checkpoint.recorder["cpu_seconds"]
        self._resumed_randomness = checkpoint.learner["randomness"]
        self._checkpointed_at = self._trainee.model.num_timesteps
        return same_episodes

    def finish(self) -> None:
        """Record the end of the curves. It is not broken off: there is no update left to resume from."""
        self._count_cpu_time()
        self._recorder.record(self._status.cpu_seconds, partial(self._control.show_life, self._spec.id), last=True)
        self._folder.journal.commit()
        self._status.keeps_state = self._last_rollout_start is not None
        if self._spec.checkpointing.keep:
            self._checkpoint()

    def drop_older_checkpoint(self) -> None:
        self._files.keep_only_the_newest()

    def quiet_until(self) -> float:
        interval, until = self._spec.checkpointing.steps, self._control.until
        checkpoint = None if interval is None else (self._checkpointed_at // interval + 1) * interval
        due = self._recorder.next_due(), checkpoint, until, self._next_to_keep()
        return min(step for step in due if step is not None)

    def _next_to_keep(self) -> int | None:
        start = self._last_rollout_start
        return start if start is not None and self._checkpointed_at < start else None

    def _on_training_start(self) -> None:
        self.has_been_called = True
        if self.model.num_timesteps == 0:
            with exploring_as_at_first(self.model):
                self._recorder.record(0.0, self._check)
        self._last_visit, self._learning_since = time.monotonic(), self._cpu_clock()

    def _on_rollout_start(self) -> None:
        self._between_updates = True
        if self._resumed_randomness is not None:
            # On its way here SB3 has reset the action noise, and drawn gSDE's noise a second time.
            restore_randomness(self.model, self._resumed_randomness)
            self._resumed_randomness = None
        self._supervise()

    def _on_step(self) -> bool:
        if not self._between_updates:
            self._supervise()
        return True

    def _supervise(self) -> None:
        steps, now = self.model.num_timesteps, time.monotonic()
        pausing, checkpoint_due = self._control.should_pause(steps), self._is_checkpoint_due(steps, now)
        self._last_visit = now
        if not (pausing or checkpoint_due or now >= self._next_report or self._recorder.is_due()):
            return
        self._count_cpu_time()
        try:
            self._recorder.record(self._status.cpu_seconds, self._check)
        except Paused:
            pausing = True
        if (pausing or checkpoint_due) and self._between_updates:
            self._checkpoint()
        if pausing:
            raise Paused
        if now >= self._next_report:
            self._control.report(Event(self._spec.id, "progress", steps, self._recorder.latest_score))
            self._next_report = now + SECONDS_BETWEEN_REPORTS
        if now >= self._next_status:
            self._folder.write_status(self._status)
            self._next_status = now + _SECONDS_BETWEEN_STATUSES
        self._last_visit, self._learning_since = time.monotonic(), self._cpu_clock()

    def _cpu_clock(self) -> float:
        if (actors := actors_of(self._trainee.model)) and actors.helper_processes:
            return time.process_time() + actors.helper_cpu_seconds
        return cpu_seconds()

    def _count_cpu_time(self) -> None:
        self._status.steps = self.model.num_timesteps
        self._status.cpu_seconds += max(0.0, self._cpu_clock() - self._learning_since)

    def _is_checkpoint_due(self, steps: int, now: float) -> bool:
        if not self._between_updates:
            return False
        interval, is_slow = self._spec.checkpointing.steps, now - self._last_visit > _SLOW_UPDATE_SECONDS
        if interval is not None and steps // interval > self._checkpointed_at // interval:
            return True
        if (start := self._next_to_keep()) is not None and steps >= start:
            return True
        is_time = interval is None and now - self._last_checkpoint >= self._spec.checkpointing.seconds
        return (is_time or is_slow) and now >= self._rested_at

    def _checkpoint(self) -> None:
        started, steps = time.monotonic(), self.model.num_timesteps
        self._check_inputs()
        require_finite(self.model)
        recorder = self._recorder.state() | {"cpu_seconds": self._status.cpu_seconds}
        Checkpoint.take(self._trainee, self._folder, recorder).write(self._files, steps)
        self._folder.write_status(self._status)
        self._checkpointed_at, self._last_checkpoint = steps, time.monotonic()
        self._rested_at = self._last_checkpoint + _CHECKPOINT_PATIENCE * (self._last_checkpoint - started)
