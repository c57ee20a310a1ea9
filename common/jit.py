"""Compiles functions with numba and caches them on disk."""

import hashlib
import importlib
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from llvmlite.binding import get_host_cpu_name
from numba.core.codegen import get_host_cpu_features

from rlathlon.common.subprocesses import python_command

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning, so divergence shows.
_FAST_MATH = {"contract", "reassoc", "nsz"}
_SHARED = Path(__file__).with_name("kernels")
_entry_points: dict[object, object] = {}
_precompiling = ContextVar("precompiling", default=True)


@cache
def _sources_digest(folder: Path) -> str:
    sources = [*sorted(folder.glob("*.py")), *sorted(_SHARED.glob("*.py")), Path(__file__)]
    # Two kinds of processor may share a cache. numba tells them apart, but not if both write to it at once.
    processor = numba.config.CPU_NAME, numba.config.CPU_FEATURES, get_host_cpu_name(), get_host_cpu_features()
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources) + repr(processor).encode()).hexdigest()[:8]


def kernel(function: Function) -> Function:
    """Compile on first use. A kernel may only call kernels of its own folder, and those of common/kernels.

    numba's cache misses edits to a callee in another file. It names its files after the function, so a digest of
    both folders goes into that name.
    """
    return _compile(function)


def flat_kernel(function: Function) -> Function:
    """A kernel that makes no arrays. Without reference counts, its array arguments are quicker to pass."""
    return _compile(function, _nrt=False)


def strict_kernel(function: Function) -> Function:
    """A flat kernel whose arithmetic is done exactly as it is written."""
    return _compile(function, _nrt=False, fastmath=False)


def threaded_kernel(function: Function) -> Function:
    """A strict kernel during which other threads may run Python."""
    return _compile(function, _nrt=False, fastmath=False, nogil=True)


def _compile(function: Function, fastmath: set[str] | bool = _FAST_MATH, **options: bool) -> Function:
    function.__qualname__ += "_" + _sources_digest(Path(function.__code__.co_filename).parent)
    compile_lazily = numba.njit(cache=True, no_cfunc_wrapper=True, fastmath=fastmath, error_model="numpy", **options)
    return cast(Function, compile_lazily(function))


def pinned(function: Function) -> Function:
    """The kernel without numba's look at the arguments' types, which takes microseconds for named tuples.

    Only for a kernel that is always given the same types: once it has been compiled, nothing checks them.
    """
    if function not in _entry_points and len(overloads := cast(Any, function).overloads) == 1:
        _entry_points[function] = next(iter(overloads.values())).entry_point
    return cast(Function, _entry_points.get(function, function))


def is_precompiling() -> bool:
    return _precompiling.get()


@contextmanager
def without_compiling() -> Iterator[None]:
    """For models that are built only to be looked at."""
    token = _precompiling.set(False)
    try:
        yield
    finally:
        _precompiling.reset(token)


def precompile(*calls: "partial[Any]") -> None:
    """Make each kernel ready for arguments of these types, without calling it.

    What was never compiled is compiled in a process of its own: the compiler keeps over 100 MB for good.
    """
    if not is_precompiling():
        return
    compile_for([(call.func, tuple(map(numba.typeof, call.args))) for call in calls])


def compile_for(wanted: list[tuple[Any, Any]]) -> None:
    """`precompile`, for kernels with numba's types of their arguments."""
    # A pinned kernel is compiled already, and has no `overloads`.
    wanted = [(function, types) for function, types in wanted if types not in getattr(function, "overloads", [types])]
    if _uncached(wanted):
        # Of many workers that start together, one compiles. Whatever goes wrong there, it is compiled below.
        with suppress(OSError), FileLock(Path(wanted[0][0].stats.cache_path) / "compiling.lock", timeout=300):
            if missing := _uncached(wanted):
                subprocess.run(python_command(_compile_input), input=pickle.dumps(missing), capture_output=True)
    for function, types in wanted:
        function.compile(types)


def _uncached(wanted: list[tuple[Any, Any]]) -> list[tuple[str, str, Any]]:
    return [
        (function.__module__, function.__name__, types)
        for function, types in wanted
        if not any(Path(function.stats.cache_path).glob(f"*.{function.__qualname__}-*.nbc"))
    ]


def _compile_input() -> None:
    for module, name, types in pickle.load(sys.stdin.buffer):
        getattr(importlib.import_module(module), name).compile(types)
