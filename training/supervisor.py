"""The callback through which the runner watches, checkpoints and pauses any SB3 algorithm."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from rlathlon.algorithms.state import restore_randomness
from rlathlon.tracking.run_folder import RunFolder, Status
from rlathlon.training.checkpoint import Checkpoint
from rlathlon.training.recorder import Recorder
from rlathlon.training.spec import Event, RunSpec

_SECONDS_BETWEEN_REPORTS, _SECONDS_BETWEEN_STATUSES = 0.25, 5.0
# A timed checkpoint waits at least this many times as long as the last one took to write.
_CHECKPOINT_PATIENCE = 50


class Paused(BaseException):
    """Leaves `learn()` or an evaluation. Not an Exception, so that no algorithm's own handler swallows it."""


@dataclass(frozen=True)
class Control:
    """The link between a run and whoever is advancing it."""

    report: Callable[[Event], None]
    stop: threading.Event
    until: int | None = None  # pause at the first update at or past this step

    def should_pause(self, steps: int) -> bool:
        return self.stop.is_set() or (self.until is not None and steps >= self.until)

    def check(self) -> None:
        if self.stop.is_set():
            raise Paused


class Supervisor(BaseCallback):
    """It acts when a rollout starts: the last update is then complete, and nothing of the next has begun."""

    needs_steps = False

    def __init__(
        self,
        spec: RunSpec,
        folder: RunFolder,
        status: Status,
        recorder: Recorder,
        control: Control,
    ) -> None:
        super().__init__()
        self._spec, self._folder, self._status, self._recorder = spec, folder, status, recorder
        self._control = control
        self._between_updates = False  # whether this algorithm has ever called on_rollout_start
        self._resumed_randomness: dict[str, Any] | None = None
        self._checkpointed_at = status.steps
        self._next_checkpoint = time.monotonic() + spec.checkpointing.seconds
        self._next_report = self._next_status = 0.0
        self._learning_since = time.process_time()

    def resume_from(self, checkpoint: Checkpoint) -> None:
        self._recorder.restore(checkpoint.recorder)
        self._status.cpu_seconds = checkpoint.recorder["cpu_seconds"]
        self._resumed_randomness = checkpoint.learner["randomness"]

    def finish(self) -> None:
        """Record the end of the curves. It is not broken off: there is no update left to resume from."""
        self._count_cpu_time()
        self._recorder.record(self._status.cpu_seconds, lambda: None, last=True)

    def _on_training_start(self) -> None:
        if self.model.num_timesteps == 0:
            # Until its first step, SB3's DQN holds an epsilon of zero in place of the one that it starts with.
            fields, epsilon = vars(self.model), getattr(self.model, "exploration_rate", None)
            if epsilon is not None:
                fields["exploration_rate"] = fields.get("exploration_initial_eps", epsilon)
            self._recorder.record(0.0, self._control.check)
            if epsilon is not None:
                fields["exploration_rate"] = epsilon
        self._learning_since = time.process_time()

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
        if not (pausing or checkpoint_due or now >= self._next_report or self._recorder.is_due()):
            return
        self._count_cpu_time()
        try:
            self._recorder.record(self._status.cpu_seconds, self._control.check)
        except Paused:
            pausing = True
        if (pausing or checkpoint_due) and self._between_updates:
            self._checkpoint()
        if pausing:
            raise Paused
        if now >= self._next_report:
            self._control.report(Event(self._spec.id, "progress", steps, self._recorder.latest_score))
            self._next_report = now + _SECONDS_BETWEEN_REPORTS
        if now >= self._next_status:
            self._folder.write_status(self._status)
            self._next_status = now + _SECONDS_BETWEEN_STATUSES
        self._learning_since = time.process_time()

    def _count_cpu_time(self) -> None:
        self._status.steps = self.model.num_timesteps
        self._status.cpu_seconds += time.process_time() - self._learning_since

    def _is_checkpoint_due(self, steps: int, now: float) -> bool:
        interval = self._spec.checkpointing.steps
        if interval is None:
            return now >= self._next_checkpoint
        return steps // interval > self._checkpointed_at // interval

    def _checkpoint(self) -> None:
        started = time.monotonic()
        recorder = self._recorder.state() | {"cpu_seconds": self._status.cpu_seconds}
        Checkpoint.take(self.model, self.training_env, recorder).write(self._folder.checkpoint)
        self._folder.write_status(self._status)
        now = time.monotonic()
        self._checkpointed_at = self.model.num_timesteps
        self._next_checkpoint = now + max(self._spec.checkpointing.seconds, _CHECKPOINT_PATIENCE * (now - started))
