"""One attempt at advancing a run, with what it trains and its link to whoever asked for it."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.common.inputs.watching import Reads
from rlathlon.tracking.run_folder import RunFolder, Status
from rlathlon.training.events import Event
from rlathlon.training.input_guard import InputGuard
from rlathlon.training.spec import RunSpec

SECONDS_BETWEEN_REPORTS = 0.25


class Paused(BaseException):
    """Leaves `learn()` or an evaluation. Not an Exception, so that no algorithm's own handler swallows it."""


@dataclass
class Control:
    """The link between a run and whoever is advancing it."""

    report: Callable[[Event], None]
    stop: threading.Event
    until: int | None = None  # pause at the first update at or past this step
    earlier_reads: Reads = field(default_factory=Reads)  # of the process, before this run
    _next_sign: float = 0.0

    def should_pause(self, steps: int) -> bool:
        return self.stop.is_set() or (self.until is not None and steps >= self.until)

    def check(self, run_id: str) -> None:
        """For long work between updates: it shows that the run has not hung, and breaks off on a stop."""
        if self.stop.is_set():
            raise Paused
        self.show_life(run_id)

    def show_life(self, run_id: str) -> None:
        if (now := time.monotonic()) >= self._next_sign:
            self._next_sign = now + SECONDS_BETWEEN_REPORTS
            self.report(Event(run_id, "alive"))


@dataclass(frozen=True)
class Attempt:
    spec: RunSpec
    folder: RunFolder
    status: Status
    control: Control
    guard: InputGuard

    def check(self) -> None:
        self.control.check(self.spec.id)


@dataclass(frozen=True)
class Trainee:
    """The live objects that a checkpoint is taken from, and restored to."""

    model: BaseAlgorithm
    venvs: list[VecEnv]  # the model's, and then the source's if the model steps that by itself
    callbacks: list[BaseCallback]
    is_warm: bool = False  # whether all of it still is as its newest checkpoint has it
