"""Keeps MLflow up to date from a thread, so that a slow or broken database never holds training up."""

import threading
from types import TracebackType
from typing import Self

from rlathlon.common.errors import one_line
from rlathlon.tracking.manifest import Manifest
from rlathlon.tracking.mlflow_mirror import Mirror
from rlathlon.tracking.store import Store

_SECONDS_BETWEEN_BATCHES = 5.0


class BackgroundMirror:
    """Leaving the `with` block waits for a last full copy. `failure` then says why MLflow is behind, if it is."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self.failure: str | None = None
        self._store, self._manifest = store, manifest
        self._mirror: Mirror | None = None
        self._changed: set[str] = set()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_up, name="mlflow-mirror", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._closing.set()
        self._thread.join()

    def notice(self, run_id: str) -> None:
        self._changed.add(run_id)

    def _keep_up(self) -> None:
        self._copy(everything=True)
        while not self._closing.wait(_SECONDS_BETWEEN_BATCHES):
            self._copy(everything=self.failure is not None)
        self._copy(everything=True)

    def _copy(self, *, everything: bool) -> None:
        changed = [self._changed.pop() for _ in range(len(self._changed))]
        try:
            self._mirror = self._mirror or Mirror(self._store, self._manifest)
            current = self._store.manifest(self._manifest.name) if everything else None
            if current != self._manifest:
                self._mirror.sync(changed)
            if current is not None:  # another command may have changed the suite since this one began
                Mirror(self._store, current).sync_all()
            self.failure = None
        except Exception as error:
            self.failure = one_line(error)
