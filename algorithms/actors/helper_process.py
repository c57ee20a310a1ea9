"""The learner's handle on one helper."""

import pickle
from pathlib import Path

from rlathlon.algorithms.actors.helper import START_SECONDS, main
from rlathlon.common.subprocesses import Exit, Inbox, PipedProcess, python_command

_LEEWAY_SECONDS = 3.0  # its own watch comes first, and shows where it hangs


class HelperProcess(PipedProcess):
    def __init__(self, brief: Path, timeout: float, inbox: Inbox) -> None:
        self.unanswered, self.cpu_seconds, self.silence = 0, 0.0, 0.0
        self.has_started, self.error, self._timeout = False, "", timeout
        super().__init__(python_command(main, str(brief), float(timeout)), inbox, {})

    def give(self, order: object) -> None:
        self.unanswered += 1
        self.send(pickle.dumps(order))

    def has_hung(self) -> bool:
        return self.silence > max(self._timeout, 0 if self.has_started else START_SECONDS) + _LEEWAY_SECONDS

    def end(self, patience: float = 0.0) -> None:
        self.wait(patience)
        self.kill()
        self.ask_to_stop()

    def fate(self) -> str:
        """After `end`."""
        code = self.process.returncode
        if self.error:
            return f"failed ({self.error})"
        if self.has_hung() or (code == 1 and self.has_started and self.silence >= self._timeout / 2):
            return f"made no progress for {self._timeout:g} s, the `actor_timeout`"
        return str(Exit(code))
