"""The process of an actor or of the evaluator. It answers each order with one result."""

import faulthandler
import os
import pickle
import shutil
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cloudpickle

from rlathlon.common.errors import one_line
from rlathlon.common.resources import cpu_seconds
from rlathlon.common.subprocesses import ParentPipe

START_SECONDS = 300.0  # importing torch from a cluster's shared disk can take minutes
_CLOSING_SECONDS = 2.0


class Message(NamedTuple):
    kind: Literal["alive", "result", "error"]
    content: Any
    cpu_seconds: float  # of the process so far


def main(brief: str, timeout: float) -> None:
    """`brief` holds a pickled function. It takes `show_life`, and gives what turns an order into a result."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the learner's to handle
    faulthandler.enable()
    _Helper(Path(brief), timeout).serve()


class _Helper:
    def __init__(self, brief: Path, timeout: float) -> None:
        self._brief, self._timeout, self._next_sign = brief, timeout, 0.0
        self._is_dismissed = False
        self._learner = ParentPipe(self._dismiss)

    def serve(self) -> None:
        try:
            self._watch(max(self._timeout, START_SECONDS))
            start: Callable[[Callable[[], None]], Any] = pickle.loads(self._brief.read_bytes())
            with closing(start(self._show_life)) as job:
                while True:
                    faulthandler.cancel_dump_traceback_later()
                    order, self._next_sign = self._learner.requests.get(), 0.0
                    self._is_dismissed |= not order
                    self._show_life()
                    self._send("result", job(pickle.loads(order)))
        except _Dismissed:
            pass
        except Exception as error:
            if not self._is_dismissed:
                traceback.print_exc()
                self._send("error", one_line(error))
        if self._is_dismissed:
            self._leave()
        os._exit(1)

    def _dismiss(self) -> None:
        self._is_dismissed = True
        time.sleep(_CLOSING_SECONDS)
        self._leave()

    def _leave(self) -> None:
        shutil.rmtree(self._brief.parent, ignore_errors=True)  # a learner that was killed cannot
        os._exit(0)

    def _show_life(self) -> None:
        if self._is_dismissed:
            raise _Dismissed
        if (now := time.monotonic()) >= self._next_sign:
            pause = min(1.0, self._timeout / 10)
            self._next_sign = now + pause
            self._watch(self._timeout + pause)
            self._send("alive", None)

    def _watch(self, seconds: float) -> None:
        """It needs no Python to run, so it ends a simulator that hangs, even one whose learner has died."""
        faulthandler.dump_traceback_later(seconds, exit=True)

    def _send(self, kind: Literal["alive", "result", "error"], content: Any) -> None:
        # A pickle in a pickle: the learner's reading thread then imports nothing.
        self._learner.send(Message(kind, cloudpickle.dumps(content), cpu_seconds()))


class _Dismissed(BaseException):
    pass
