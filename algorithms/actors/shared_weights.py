"""A vector that one process writes and others read, in a file that all of them map into memory."""

import mmap
import time
from pathlib import Path

import numpy as np
import xxhash

_CHECKSUM_BYTES = 8


class SharedWeights:
    """It has a checksum and no lock: a reader that was killed while it held one would stop everybody."""

    def __init__(self, path: Path) -> None:
        with path.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)

    @classmethod
    def create(cls, path: Path, weights: np.ndarray) -> "SharedWeights":
        path.write_bytes(_with_checksum(weights))
        return cls(path)

    def write(self, weights: np.ndarray) -> None:
        self._memory[:] = _with_checksum(weights)

    def read(self) -> np.ndarray:
        while True:
            content = self._memory[:]
            if xxhash.xxh3_64_digest(content[_CHECKSUM_BYTES:]) == content[:_CHECKSUM_BYTES]:
                return np.frombuffer(content, np.float64, offset=_CHECKSUM_BYTES).copy()
            time.sleep(0.001)

    def close(self) -> None:
        self._memory.close()


def _with_checksum(weights: np.ndarray) -> bytes:
    content = weights.astype(np.float64).tobytes()
    return xxhash.xxh3_64_digest(content) + content
