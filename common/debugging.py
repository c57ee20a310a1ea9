"""Whether this process runs all that it does in plain torch, for a debugger."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_debugging = ContextVar("is_debugging", default=False)
is_debugging = _is_debugging.get


@contextmanager
def debugging() -> Iterator[None]:
    token = _is_debugging.set(True)
    try:
        yield
    finally:
        _is_debugging.reset(token)
