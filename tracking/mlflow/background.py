"""Keeps MLflow up to date from a thread, so that a slow or dead server never holds training up."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from rlathlon.common.errors import one_line
from rlathlon.tracking.mlflow.mirror import Mirror
from rlathlon.tracking.mlflow.target import Target

_SECONDS_BETWEEN_BATCHES = 5.0
_GIVE_UP_SECONDS = 45.0  # without an answer, in the last copy


class BackgroundMirror:
    """Leaving the `with` block waits for a last full copy. `failure` then says why MLflow is behind, if it is."""

    def __init__(self, target: Target, name: str, warn: Callable[[str], None] = lambda _: None) -> None:
        self.failure: str | None = None
        self.links: dict[str, str] = {}  # to a server's charts, by task
        self.deadline = float("inf")  # on the monotonic clock, for the last copy
        self._target, self._name, self._warn = target, name, warn
        self._changed: set[str] = set()
        self._closing, self._cleanup = threading.Event(), ExitStack()
        self._answered_at = time.monotonic()
        self._thread = threading.Thread(target=self._keep_up, name="mlflow-mirror", daemon=True)

    def __enter__(self) -> Self:
        self._cleanup.enter_context(self._target.impatient())
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            self._note_answer()
            self._closing.set()
            while self._thread.is_alive() and time.monotonic() < min(
                self.deadline, self._answered_at + _GIVE_UP_SECONDS
            ):
                self._thread.join(0.05)
            if self._thread.is_alive():
                self.failure = self.failure or "there was no time left to wait for it"

    def notice(self, run_id: str) -> None:
        self._changed.add(run_id)

    def _note_answer(self) -> None:
        self._answered_at = time.monotonic()

    def _keep_up(self) -> None:
        mirror = self._copy(None, everything=True)
        while not self._closing.wait(_SECONDS_BETWEEN_BATCHES):
            mirror = self._copy(mirror, everything=mirror is None)
        self._copy(mirror, everything=True)

    def _copy(self, mirror: Mirror | None, *, everything: bool) -> Mirror | None:
        """The mirror to use next time; None after a failure."""
        changed = [self._changed.pop() for _ in range(len(self._changed))]
        try:
            # A study's manifest grows, and another command may have changed a suite's.
            manifest = self._target.store.manifest(self._name)
            if mirror is None or mirror.manifest != manifest:
                mirror = Mirror(self._target, manifest, self._note_answer)
            mirror.sync(changed)
            if everything:
                mirror.sync_all()
        except Exception as error:
            cause = one_line(error, 200)
            if self.failure is None and not self._closing.is_set():
                self._warn(f"MLflow at {self._target} cannot be written ({cause}). Training goes on; it will catch up.")
            self.failure = cause
            return None
        self.failure, self.links = None, mirror.links(str(self._target)) if self._target.has_pages else {}
        return mirror
