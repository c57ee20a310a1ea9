"""Keeps Python's garbage collector away from the libraries: their million objects live as long as the process."""

import gc
import importlib
from functools import cache

# torch imports its compiler as soon as an optimiser is made.
_LIBRARIES = ("rlathlon.execution.calls", "rlathlon.training.advance", "torch._dynamo")


@cache
def import_libraries() -> None:
    gc.collect()
    gc.disable()
    try:
        for name in _LIBRARIES:
            importlib.import_module(name)
        gc.freeze()
    finally:
        gc.enable()
