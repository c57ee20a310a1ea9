"""A run's checkpoints on disk: the newest and the one before, each file with its checksum.

A checkpoint is a head, `STEP.pkl`, and the blocks that it names. A block is named after its contents, so one that
has not changed is not written again, and both checkpoints share it. The head is written last.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from rlathlon.common.errors import InputError, one_line
from rlathlon.common.files import atomic_file
from rlathlon.tracking.run_folder import RunFolder

_CHECKSUM_BYTES = 16


class DamagedError(Exception):
    """A file of a checkpoint is missing, or is not what was written."""


@dataclass(frozen=True)
class Stored:
    head: Any
    read_blocks: Callable[[Iterable[str]], Iterator[Any]]  # one at a time, by their names


class CheckpointFiles:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._blocks = folder.checkpoints / "blocks"
        self._newest: set[Path] = set()

    def write(self, step: int, head: object, blocks: Mapping[str, object]) -> None:
        self._blocks.mkdir(parents=True, exist_ok=True)
        for name, block in blocks.items():
            if not self._block(name).exists():
                _write_sealed(self._block(name), block)
        _write_sealed(self._folder.checkpoint(step), {"head": head, "blocks": list(blocks)})
        files = self._files(step, blocks)
        if self._folder.checkpoint(step) not in self._newest:  # else it would push out the one before
            self._keep_only(files | self._newest)
        self._newest = files

    def read_at(self, step: int) -> Stored:
        """It changes nothing, so it needs no lease. Raises DamagedError, also as the blocks are read."""
        return Stored(self._unpickled(self._folder.checkpoint(step))["head"], self._read_blocks)

    def read(self, warn: Callable[[str], None]) -> Stored | None:
        """The newest checkpoint that is whole, or None. Those that are not are reported, and deleted."""
        stored: Stored | None = None
        kept: set[Path] = set()
        for step in reversed(self._folder.checkpoint_steps()):
            try:
                content = self._unpickled(self._folder.checkpoint(step))
                files = self._files(step, content["blocks"])
                for path in files - kept:
                    _unsealed(path)
            except DamagedError as damage:
                warn(f"the checkpoint of step {step:,} is damaged and is passed over: {damage}")
                continue
            kept |= files
            if stored is None:
                stored, self._newest = Stored(content["head"], self._read_blocks), files
        # A block that no sound head vouches for must go, or the next checkpoint would take it on trust.
        self._keep_only(kept)
        return stored

    def _read_blocks(self, names: Iterable[str]) -> Iterator[Any]:
        return (self._unpickled(self._block(name)) for name in names)

    def _unpickled(self, path: Path) -> Any:
        payload = _unsealed(path)
        try:
            return pickle.loads(payload)
        except Exception as error:  # the file is whole, so it must not be deleted
            mend = f"Finish the run where it began, or delete {self._folder.checkpoints} to start it again."
            raise InputError(f"its checkpoint does not open here ({one_line(error)[:150]}). {mend}") from error

    def _block(self, name: str) -> Path:
        return self._blocks / f"{name}.pkl"

    def _files(self, step: int, block_names: Iterable[str]) -> set[Path]:
        return {self._folder.checkpoint(step), *map(self._block, block_names)}

    def _keep_only(self, files: set[Path]) -> None:
        # Heads first, so that none is ever left without its blocks.
        for path in (*map(self._folder.checkpoint, self._folder.checkpoint_steps()), *self._blocks.glob("*.pkl")):
            if path not in files:
                path.unlink(missing_ok=True)


def _write_sealed(path: Path, value: object) -> None:
    payload = pickle.dumps(value, protocol=5)
    with atomic_file(path) as file:
        file.write(payload)
        file.write(xxhash.xxh3_128_digest(payload))


def _unsealed(path: Path) -> memoryview:
    try:
        content = memoryview(path.read_bytes())
    except FileNotFoundError:
        raise DamagedError(f"{path.name} is missing") from None
    payload, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if xxhash.xxh3_128_digest(payload) != checksum:
        raise DamagedError(f"{path.name} does not match its checksum")
    return payload
