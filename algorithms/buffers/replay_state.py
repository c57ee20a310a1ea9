"""A replay buffer's state, in blocks of rows, so that a checkpoint can write only those that have changed."""

import copy
import math
import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash
from stable_baselines3.common.buffers import ReplayBuffer

from rlathlon.algorithms.buffers.frame_replay import FrameArray, keeps_frames

BLOCK_BYTES = 4_000_000

# A field of the buffer, and the key within it for dictionary observations.
Place = tuple[str, str | None]


@dataclass(frozen=True)
class ReplayBlock:
    """The same rows of each of the buffer's tables."""

    start: int
    tables: dict[Place, np.ndarray]
    frames: tuple[Place, ...]  # the tables that belong to a FrameArray

    def fingerprint(self) -> str:
        digest = xxhash.xxh3_128(str(self.start).encode())
        for place, table in self.tables.items():
            digest.update(repr((place, table.shape, table.dtype.str)).encode())
            if place in self.frames:
                # Python keeps the hash of each frame, so no pixel is read.
                digest.update(str(hash(tuple(channels or () for channels in table.flat))).encode())
            else:
                digest.update(pickle.dumps(table) if table.dtype.hasobject else np.ascontiguousarray(table).data)
        return digest.hexdigest()


@dataclass(frozen=True)
class ReplayState:
    fields: dict[str, Any]  # all but the tables
    blocks: Iterable[ReplayBlock]


def replay_state(buffer: ReplayBuffer) -> ReplayState:
    """It shares the buffer's memory."""
    tables = _tables(buffer)
    frames = tuple(place for place in tables if isinstance(getattr(buffer, place[0]), FrameArray))
    # Rows that were never written have no memory yet; optimize_memory_usage writes one ahead.
    # A user's class may keep anything in any row.
    is_stock = type(buffer).__module__.startswith("stable_baselines3.")
    rows = min(buffer.pos + 1, buffer.buffer_size) if is_stock and not buffer.full else buffer.buffer_size
    stride = max(1, BLOCK_BYTES // max(1, bytes_per_row(buffer)))
    blocks = [
        ReplayBlock(start, {place: table[start : min(rows, start + stride)] for place, table in tables.items()}, frames)
        for start in range(0, rows, stride)
    ]
    apart = {"env", *(name for name, _ in tables)}
    return ReplayState({name: value for name, value in vars(buffer).items() if name not in apart}, blocks)


def restore_replay(buffer: ReplayBuffer, state: ReplayState) -> None:
    """In place and block by block, so that a buffer which fills the memory can still be restored."""
    was_used, end = buffer.full or buffer.pos > 0, 0
    vars(buffer).update(copy.deepcopy({name: value for name, value in state.fields.items() if name != "device"}))
    tables = _tables(buffer)
    for block in state.blocks:
        for (name, key), rows in block.tables.items():
            if (name, key) not in tables:  # one that the buffer makes on first use
                tables[name, key] = table = np.zeros((buffer.buffer_size, *rows.shape[1:]), rows.dtype)
                setattr(buffer, name, table if key is None else (getattr(buffer, name, None) or {}) | {key: table})
            end = block.start + len(rows)
            tables[name, key][block.start : end] = rows
    if was_used:
        for table in tables.values():
            table[end:] = 0


def bytes_per_row(buffer: ReplayBuffer, new_channels: int = 1) -> int:
    """For one step of all environments. Where frames are kept once, each step adds `new_channels` of them."""
    size = sum(table[:1].nbytes for table in _tables(buffer).values())
    if keeps_frames(buffer):
        size += buffer.n_envs * new_channels * math.prod(buffer.observations.shape[-2:])
    return size


def _tables(buffer: ReplayBuffer) -> dict[Place, np.ndarray]:
    """The arrays that have a row for each position."""
    tables: dict[Place, np.ndarray] = {}
    for name, value in vars(buffer).items():
        parts = value if type(value) is dict else {None: value.channels if isinstance(value, FrameArray) else value}
        if all(type(part) is np.ndarray and part.shape[:1] == (buffer.buffer_size,) for part in parts.values()):
            tables |= {(name, key): part for key, part in parts.items()}
    return tables
