"""Copies files in pieces, and keeps a copy of a run's folder up to date while the run writes it."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Literal, NamedTuple

from rlathlon.common.files import atomic_file
from rlathlon.tracking.run_folder import RunFolder

PIECE_BYTES = 4 * 2**20
_NAMES = RunFolder(Path())
_LOG, _JOURNAL = str(_NAMES.log), str(_NAMES.journal.path)


class Piece(NamedTuple):
    name: str
    kind: Literal["part", "end", "append", "delete"]  # a file is replaced at the `end` of its parts
    content: bytes = b""


def pieces_of(name: str, file: IO[bytes]) -> Iterator[Piece]:
    while len(content := file.read(PIECE_BYTES)) == PIECE_BYTES:
        yield Piece(name, "part", content)
    yield Piece(name, "end", content)


def take(pieces: Iterator[Piece]) -> tuple[list[Piece], bool]:
    """About one message's worth, and whether that was all."""
    taken, size = [], 0
    for piece in pieces:
        taken.append(piece)
        if (size := size + len(piece.content)) >= PIECE_BYTES:
            return taken, False
    return taken, True


class Receiver:
    """A file that is cut off on its way leaves no trace."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._writing = folder, ExitStack()
        self._file: IO[bytes] | None = None

    def receive(self, piece: Piece) -> None:
        if (name := PurePosixPath(piece.name)).is_absolute() or ".." in name.parts:
            raise OSError(f"'{piece.name}' lies outside {self._folder}")
        (path := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        if piece.kind == "delete":
            path.unlink(missing_ok=True)
            with suppress(OSError):
                for folder in name.parents[:-1]:
                    (self._folder / folder).rmdir()
        elif piece.kind == "append":
            with path.open("ab") as file:
                file.write(piece.content)
        else:
            if name == PurePosixPath(_NAMES.final.model):
                RunFolder(self._folder).journal.commit()
            self._file = self._file or self._writing.enter_context(atomic_file(path))
            self._file.write(piece.content)
            if piece.kind == "end":
                self._file = None
                self._writing.close()

    def close(self) -> None:
        self._file = None
        self._writing.__exit__(EOFError, EOFError(), None)


def run_files(folder: Path) -> list[str]:
    """In the order of writing: a checkpoint's head vouches for its blocks, and the model and scores for all else."""
    paths = (Path(place, name) for place, _, files in os.walk(folder) for name in files)
    names = [path.relative_to(folder).as_posix() for path in paths if not path.name.endswith((".partial", ".lock"))]
    return sorted(names, key=lambda name: (_rank(name), name))


def _rank(name: str) -> int:
    is_head = PurePosixPath(name).parent == PurePosixPath(_NAMES.checkpoints)
    return 3 if name.startswith("score-") else 2 if name == str(_NAMES.final.model) else int(is_head)


class Follower:
    """Wherever its pieces are cut off, the copy is a folder that the run could have left when it was killed.

    The other side has what the folder holds at first. `translate` changes the JSON files on their way.
    """

    def __init__(self, folder: Path, translate: Callable[[bytes], bytes]) -> None:
        self._folder, self._translate = folder, translate
        self._sent = {name: _stamp((folder / name).stat()) for name in run_files(folder)}
        # Held open, so that no other file can take the inode of one.
        self._growing = {name: (folder / name).open("rb") for name in (_LOG, _JOURNAL) if name in self._sent}
        for file in self._growing.values():
            file.seek(0, os.SEEK_END)

    def changes(self) -> Iterator[Piece]:
        with ExitStack() as cleanup:
            names, changed = self._snapshot(cleanup)
            for name, file in changed.items():
                yield from self._changes_of(name, file)
            for name in sorted(self._sent.keys() - names, key=_rank, reverse=True):
                del self._sent[name]
                yield Piece(name, "delete")

    def close(self) -> None:
        for file in self._growing.values():
            file.close()

    def _snapshot(self, cleanup: ExitStack) -> tuple[list[str], dict[str, IO[bytes]]]:
        """Files are replaced and never changed, so an open one stays as it is. They are opened last to first."""
        while True:
            names = run_files(self._folder)
            with ExitStack() as opened, suppress(FileNotFoundError):
                paths = ((name, self._folder / name) for name in reversed(names))
                new = [(name, path) for name, path in paths if _stamp(path.stat()) != self._sent.get(name)]
                files = {name: opened.enter_context(path.open("rb")) for name, path in new}
                if names == run_files(self._folder):
                    cleanup.enter_context(opened.pop_all())
                    return names, dict(reversed(files.items()))

    def _changes_of(self, name: str, file: IO[bytes]) -> Iterator[Piece]:
        self._sent[name] = _stamp(os.fstat(file.fileno()))
        if name.endswith(".json"):
            yield Piece(name, "end", self._translate(file.read()))
        elif name not in (_LOG, _JOURNAL):
            yield from pieces_of(name, file)
        elif name in self._growing and os.path.sameopenfile(file.fileno(), self._growing[name].fileno()):
            while content := self._growing[name].read(PIECE_BYTES):
                yield Piece(name, "append", content)
        else:
            if name in self._growing:
                self._growing[name].close()
            self._growing[name] = held = os.fdopen(os.dup(file.fileno()), "rb")
            for piece in pieces_of(name, held):
                yield piece._replace(kind="append") if name == _LOG else piece  # the store's log has earlier attempts


def _stamp(facts: os.stat_result) -> tuple[int, int, int]:
    return facts.st_ino, facts.st_size, facts.st_mtime_ns
