"""A run's checkpoints on disk: the newest and the one before, each file with its checksum.

A checkpoint is a head, `STEP.pkl`, and the blocks that it names. A block is named after its contents, so one that
has not changed is not written again, and both checkpoints share it. The head is written last. It holds the XOR of all
its blocks, from which any one of them can be made again.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash

from rlathlon.common import stored_names
from rlathlon.common.errors import InputError, one_line
from rlathlon.common.files import atomic_file
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.persistence.inert_pickles import record

# Raise it when a checkpoint's contents change, and teach `Checkpoint` the earlier ones. Release 0.1 wrote no version.
VERSION, FIRST_VERSION = 3, 1
_CHECKSUM_BYTES, _LENGTH_BYTES = 16, 8


class DamagedError(Exception):
    """A file of a checkpoint is missing, or is not what was written."""


@dataclass(frozen=True)
class Stored:
    head: Any
    version: int
    read_blocks: Callable[[Iterable[str]], Iterator[Any]]  # one at a time, by their names


class _Parity:
    """The XOR of some blocks, each with its length in front. Adding one a second time takes it out again."""

    def __init__(self, content: bytes = b"") -> None:
        self._sum = np.frombuffer(content, np.uint8).copy()

    def toggle(self, payload: bytes | memoryview) -> None:
        if (end := _LENGTH_BYTES + len(payload)) > len(self._sum):
            self._sum = np.pad(self._sum, (0, end - len(self._sum)))
        self._sum[:_LENGTH_BYTES] ^= np.frombuffer(len(payload).to_bytes(_LENGTH_BYTES), np.uint8)
        self._sum[_LENGTH_BYTES:end] ^= np.frombuffer(payload, np.uint8)

    def content(self) -> bytes:
        return self._sum.tobytes()

    def only_block(self) -> bytes:
        return self._sum[_LENGTH_BYTES:][: int.from_bytes(self._sum[:_LENGTH_BYTES].tobytes())].tobytes()


class CheckpointFiles:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._blocks = folder.checkpoints / "blocks"
        self._newest: set[Path] = set()
        self._parity, self._in_parity = _Parity(), set[str]()

    def write(self, step: int, head: object, blocks: Mapping[str, object]) -> None:
        self._blocks.mkdir(parents=True, exist_ok=True)
        try:
            for name in self._in_parity - blocks.keys():
                self._parity.toggle(_unsealed(self._block(name)))
        except DamagedError:
            self._parity, self._in_parity = _Parity(), set()
        for name, block in blocks.items():
            if name not in self._in_parity:
                self._parity.toggle(self._kept(name, block))
        self._in_parity = set(blocks)
        content = {"version": VERSION, "head": head, "blocks": list(blocks), "parity": self._parity.content()}
        _write_sealed(self._folder.checkpoint(step), stored_names.dumps(content))
        files = self._files(step, blocks)
        if self._folder.checkpoint(step) not in self._newest:  # else it would push out the one before
            self._keep_only(files | self._newest)
        self._newest = files

    def keep_only_the_newest(self) -> None:
        """Of those that this object has read or written."""
        self._keep_only(self._newest)

    def read_as_data(self, step: int) -> Stored:
        """As `inert_pickles.record` gives it. It changes nothing, so it needs no lease. Raises DamagedError."""
        content = record(bytes(_unsealed(self._folder.checkpoint(step))))
        version, mended = self._version_of(content), self._mended(content, set())

        def read_blocks(names: Iterable[str]) -> Iterator[Any]:
            return (record(mended.get(name) or bytes(_unsealed(self._block(name)))) for name in names)

        return Stored(content["head"], version, read_blocks)

    def read(self, warn: Callable[[str], None]) -> Stored | None:
        """The newest checkpoint that is whole or can be mended, or None. The others are reported, and deleted."""
        stored: Stored | None = None
        kept: set[Path] = set()
        for step in reversed(self._folder.checkpoint_steps()):
            try:
                content = self._unpickled(self._folder.checkpoint(step))
                version = self._version_of(content)
                for name, payload in self._mended(content, kept).items():
                    _write_sealed(self._block(name), payload)
                    warn(f"a file of the checkpoint of step {step:,} was damaged, and has been made again")
            except DamagedError as damage:
                warn(f"the checkpoint of step {step:,} is damaged and is skipped: {damage}")
                continue
            kept |= (files := self._files(step, content["blocks"]))
            if stored is None:
                stored, self._newest = Stored(content["head"], version, self._read_blocks), files
                if "parity" in content:
                    self._parity, self._in_parity = _Parity(content["parity"]), set(content["blocks"])
        # A block that no sound head vouches for must go, or the next checkpoint would take it on trust.
        self._keep_only(kept)
        return stored

    def _version_of(self, content: Mapping[str, Any]) -> int:
        if (version := int(content.get("version", FIRST_VERSION))) > VERSION:
            raise InputError(f"{self._folder.checkpoints}: a newer rlathlon has written it. Upgrade rlathlon to go on.")
        return version

    def _kept(self, name: str, block: object) -> bytes | memoryview:
        """Its bytes on the disk. They are written unless they are there and whole."""
        try:
            return _unsealed(self._block(name))
        except DamagedError:
            _write_sealed(self._block(name), payload := stored_names.dumps(block))
            return payload

    def _mended(self, content: Mapping[str, Any], sound: set[Path]) -> dict[str, bytes]:
        """The damaged block, if there is one, made again. Raises DamagedError if that cannot be done."""
        damaged = {}
        for name in content["blocks"]:
            try:
                if self._block(name) not in sound:
                    _unsealed(self._block(name))
            except DamagedError as damage:
                damaged[name] = damage
        if len(damaged) > ("parity" in content):  # release 0.1 wrote none
            raise next(iter(damaged.values()))
        parity = _Parity(content.get("parity", b""))
        for name in set(content["blocks"]) - damaged.keys() if damaged else ():
            parity.toggle(_unsealed(self._block(name)))
        return {name: parity.only_block() for name in damaged}

    def _read_blocks(self, names: Iterable[str]) -> Iterator[Any]:
        return (self._unpickled(self._block(name)) for name in names)

    def _unpickled(self, path: Path) -> Any:
        payload = _unsealed(path)
        try:
            return _OntoTheCpu(io.BytesIO(payload)).load()
        except Exception as error:  # the file is whole, so it must not be deleted
            mend = f"Finish the run where it began, or delete {self._folder.checkpoints} to start it again."
            raise InputError(f"its checkpoint does not open here ({one_line(error, 150)}). {mend}") from error

    def _block(self, name: str) -> Path:
        return self._blocks / f"{name}.pkl"

    def _files(self, step: int, block_names: Iterable[str]) -> set[Path]:
        return {self._folder.checkpoint(step), *map(self._block, block_names)}

    def _keep_only(self, files: set[Path]) -> None:
        # Heads first, so that none is ever left without its blocks.
        for path in (*map(self._folder.checkpoint, self._folder.checkpoint_steps()), *self._blocks.glob("*.pkl")):
            if path not in files:
                path.unlink(missing_ok=True)


class _OntoTheCpu(stored_names.Unpickler):
    """A pickled tensor names its device, which this machine may lack. Restoring moves it to the model's."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch.storage", "_load_from_bytes"):
            return lambda content: torch.load(io.BytesIO(content), map_location="cpu", weights_only=False)
        return super().find_class(module, name)


def _write_sealed(path: Path, payload: bytes) -> None:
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
