"""Notes which of the user's files this process reads and writes, through Python's audit events (PEP 578)."""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any
from urllib.parse import unquote, urlsplit

from rlathlon.common.inputs.file_digests import content_digest
from rlathlon.common.inputs.probes import hearing_probes
from rlathlon.common.inputs.sources import is_library_module, is_users_file

_READS, _LISTINGS = ("open", "sqlite3.connect", "ctypes.dlopen"), ("os.listdir", "os.scandir")
_STARTS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork")
_EVENTS = frozenset((*_READS, *_LISTINGS, *_STARTS, "os.rename", "os.mkdir"))
_NOT_THE_USERS = sys.stdlib_module_names | {"rlathlon"}
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_COMPILERS = ("numba.", "torch._dynamo.", "torch._inductor.", "triton.")
# What these open is their own bookkeeping: the store, caches, locks, and source lines for a traceback.
_BOOKKEEPERS = (
    *(f"rlathlon.{layer}." for layer in ("algorithms", "common", "execution", "suites", "tracking", "training")),
    *("importlib.metadata.", "importlib_metadata.", "linecache.", "tokenize.", "filelock.", "pkg_resources."),
    *("matplotlib.", *_COMPILERS),
)


@dataclass
class Reads:
    """By absolute path. A union keeps the first one's `since`."""

    # Every content that a file had as it was opened; None for a file that was looked for in vain.
    files: dict[Path, set[str | None]] = field(default_factory=dict)
    listings: dict[Path, set[tuple[str, ...]]] = field(default_factory=dict)
    relative: set[Path] = field(default_factory=set)  # those that were named from the working folder
    imported: set[Path] = field(default_factory=set)  # once loaded, their files no longer matter
    writable: set[Path] = field(default_factory=set)  # opened for reading and writing
    written: set[Path] = field(default_factory=set)
    has_started_a_program: bool = False
    since: float = field(default_factory=time.time)

    def __or__(self, other: "Reads") -> "Reads":
        def merged(one: dict[Path, set[Any]], another: dict[Path, set[Any]]) -> dict[Path, set[Any]]:
            one, another = one.copy(), another.copy()  # a simulator's thread may be adding to them
            return {path: one.get(path, set()) | another.get(path, set()) for path in one | another}

        return Reads(
            merged(self.files, other.files),
            merged(self.listings, other.listings),
            self.relative | other.relative,
            self.imported | other.imported,
            self.writable | other.writable,
            self.written | other.written,
            self.has_started_a_program or other.has_started_a_program,
            self.since,
        )


_watchers: list[Reads] = []
_by_import: dict[str, Reads] = {}  # an import happens once in a process, and all later use depends on it
_aside = threading.local()


@contextmanager
def watching() -> Iterator[Reads]:
    _install_hook()
    probes = nullcontext() if _watchers else hearing_probes(_hear_probe)
    _watchers.append(reads := Reads())
    try:
        with probes:
            yield reads
    finally:
        _watchers[:] = [other for other in _watchers if other is not reads]


@contextmanager
def unwatched() -> Iterator[None]:
    """For files whose contents are part of a run's id already."""
    was_aside, _aside.is_set = getattr(_aside, "is_set", False), True
    try:
        yield
    finally:
        _aside.is_set = was_aside


def is_watching() -> bool:
    return bool(_watchers)


def read_by_importing(modules: Iterable[str]) -> Reads:
    """As far as they were imported under watch."""
    reads = Reads(since=0.0)
    for name in modules:
        reads |= _by_import.get(name, Reads(since=0.0))
    return reads


def forget_import(module: str) -> None:
    _by_import.pop(module, None)


def declare_read(name: str | os.PathLike[str]) -> None:
    """For a file that compiled code opens, which raises no audit event."""
    if _watchers and is_users_file(path := _absolute(name)):
        with unwatched():
            _note_read(_watchers, path, not Path(name).is_absolute())


def listed(folder: Path) -> tuple[str, ...]:
    """Its names, with a slash after those of folders. Hidden files, bytecode and stores are no input."""
    with unwatched(), suppress(OSError):
        paths = (path for path in folder.iterdir() if not path.name.startswith(".") and path.name != "__pycache__")
        return tuple(sorted(f"{path.name}/" if path.is_dir() else path.name for path in paths if not _is_store(path)))
    return ()


def _is_store(path: Path) -> bool:
    return os.path.exists(path / "store.json") and os.path.isdir(path / "suites")  # noqa: PTH110, PTH112 (these never raise)


@cache
def _install_hook() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _watchers or getattr(_aside, "is_set", False):
        return
    name = arguments[1] if event == "os.rename" else "." if event in _LISTINGS and not arguments[0] else None
    if event not in _STARTS:
        name = name or arguments[0]
        if not isinstance(name, str | bytes | os.PathLike) or (name := _file_name(event, os.fsdecode(name))) is None:
            return
        if not is_users_file(_absolute(name)):
            return
    with unwatched(), suppress(ValueError):  # for a call with no Python beneath it
        _note(event, name, arguments, sys._getframe(1))


def _hear_probe(name: Any, caller: FrameType) -> None:
    """It counts as a read, but only from the user's own code: libraries look for many files that mean nothing."""
    module = str(caller.f_globals.get("__name__"))
    if not _watchers or getattr(_aside, "is_set", False) or module.partition(".")[0] in _NOT_THE_USERS:
        return
    with unwatched():
        is_path = isinstance(name, str | os.PathLike) and "\0" not in str(name)
        if is_path and is_users_file(caller.f_code.co_filename) and is_users_file(_absolute(name)):
            _note("open", name, (name, "r", os.O_RDONLY), caller)


def _file_name(event: str, name: str) -> str | None:
    if event == "sqlite3.connect":
        name = unquote(urlsplit(name).path) if name.startswith("file:") else name
        return None if name in ("", ":memory:") else name
    return None if "\0" in name or (event == "ctypes.dlopen" and os.sep not in name) else name


def _note(event: str, name: Any, arguments: tuple[Any, ...], caller: FrameType) -> None:
    frames = list(_outward_from(caller))
    modules = [f"{frame.f_globals.get('__name__')}." for frame in frames]
    importing = [module[:-1] for module, frame in zip(modules, frames, strict=True) if _is_users_import(frame)]
    if caller.f_code.co_filename == "<frozen importlib._bootstrap_external>":
        if caller.f_code.co_name == "get_data" and caller.f_back and caller.f_back.f_code.co_name == "get_code":
            is_generated = _is_librarys_import(frames) or _is_called_by(_COMPILERS, modules)
            if not is_library_module(module := caller.f_locals["self"].name) and not is_generated:
                _note_import(_absolute(name), [module, *importing])
            return
        if caller.f_code.co_name != "get_data":  # that is pkgutil's; the rest searches for modules or caches them
            return
    if _is_called_by(_BOOKKEEPERS, modules) or _is_librarys_import(frames):
        return
    notes = [*_watchers, *(_by_import.setdefault(module, Reads(since=0.0)) for module in importing)]
    if event in _STARTS:
        for reads in _watchers:
            reads.has_started_a_program = True
        return
    path, is_relative = _absolute(name), not Path(name).is_absolute()
    if event in _LISTINGS:
        names = listed(path)
        for reads in notes:
            reads.listings.setdefault(path, set()).add(names)
            reads.relative |= {path} if is_relative else set()
    elif event not in _READS or (event == "open" and arguments[2] & _WRITING):
        # A folder that is there already is not the run's. `tempfile` names one as the file that it opens.
        for reads in () if path.is_dir() else notes:
            reads.written.add(path)
    elif event == "open" and arguments[1] is None and is_relative and not path.exists():
        return  # `os.open` under a folder's descriptor, which the event leaves out. `shutil.rmtree` does that
    elif not path.is_dir() and not all(path in reads.written for reads in notes):
        _note_read(notes, path, is_relative)
        for reads in notes if event == "open" and arguments[2] & os.O_RDWR else ():
            reads.writable.add(path)


def _note_import(path: Path, modules: list[str]) -> None:
    if path.suffix == ".pyc" and path.parent.name == "__pycache__":
        # Python trusts bytecode if the source has the same size and second, and so can miss a quick edit.
        raise FileNotFoundError(path)
    notes = [*_watchers, *(_by_import.setdefault(module, Reads(since=0.0)) for module in modules)]
    _note_read(notes, path, False)
    for reads in notes:
        reads.imported.add(path)


def _note_read(notes: list[Reads], path: Path, is_relative: bool) -> None:
    content = content_digest(path)
    for reads in notes:
        reads.files.setdefault(path, set()).add(content)
        if is_relative:
            reads.relative.add(path)


def _outward_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_users_import(frame: FrameType) -> bool:
    name, file = frame.f_globals.get("__name__"), frame.f_code.co_filename
    is_ours = not isinstance(name, str) or name == "__main__" or name.partition(".")[0] == "rlathlon"
    return frame.f_code.co_name == "<module>" and not is_ours and is_users_file(file)


def _is_librarys_import(frames: list[FrameType]) -> bool:
    """A library looks around as it loads, for its settings or a shared object. It may have been loaded long before."""
    for frame in frames:
        file, package = frame.f_code.co_filename, str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _NOT_THE_USERS and is_users_file(file):
            return False
        if frame.f_code.co_name == "<module>" and package != "__main__":
            return True
    return False


def _is_called_by(packages: tuple[str, ...], modules: list[str]) -> bool:
    """The innermost caller outside the standard library decides."""
    for module in modules:
        if module.startswith(packages):
            return True
        if module == "__main__." or module.partition(".")[0] not in sys.stdlib_module_names:
            return False
    return False


def _absolute(name: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(name))  # noqa: PTH100 (a link is kept, because it may be pointed elsewhere)
