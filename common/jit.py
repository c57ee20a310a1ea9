"""The decorator that compiles a function with numba and caches it on disk."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning, so divergence shows.
_FAST_MATH = {"contract", "reassoc", "nsz"}


@cache
def _sources_digest(folder: Path) -> str:
    sources = [*sorted(folder.glob("*.py")), Path(__file__)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


def kernel(function: Function) -> Function:
    """Compile on first use. A kernel may only call kernels of its own folder.

    numba's cache misses edits to a callee in another file. It names its files after the function, so a digest of
    the whole folder goes into that name.
    """
    return _compile(function)


def flat_kernel(function: Function) -> Function:
    """A kernel that makes no arrays. Without reference counts, its array arguments are quicker to pass."""
    return _compile(function, _nrt=False)


def _compile(function: Function, **options: bool) -> Function:
    function.__qualname__ += "_" + _sources_digest(Path(function.__code__.co_filename).parent)
    return cast(Function, numba.njit(function, cache=True, fastmath=_FAST_MATH, error_model="numpy", **options))
