"""Links instructions into a program: drops those that nothing needs, and gives every value a place in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from rlathlon.common.errors import DIVERGED, DivergedError
from rlathlon.common.jit import pinned, precompile
from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.machine import execute
from rlathlon.tape.lowering.builder import Builder, Instruction
from rlathlon.tape.lowering.values import Buffer, Value

STOP = "_stop"  # a result of this name ends `Program.repeat` after the pass in which it is true
_CACHE_LINE = 64
ERRORS: dict[int, Callable[[], Exception]] = {
    at.BAD_INDEX: partial(IndexError, "an index lies outside its tensor, or outside the space that it was drawn from"),
    at.NOT_FINITE: partial(DivergedError, DIVERGED),
    at.TOO_LARGE: partial(OverflowError, "a whole number has grown too large for compiled code. Set `eager = True`"),
}


class Program:
    """`results` are arrays that each run overwrites."""

    def __init__(self, builder: Builder, results: Mapping[str, Value]) -> None:
        ends = np.cumsum([0, *(value.size for value in results.values())]).tolist()
        self._parts = {name: (slice(*ends[i : i + 2]), results[name].shape) for i, name in enumerate(results)}
        self._block = np.zeros(ends[-1] + 1, np.float32)  # the last stays 0
        self.results = {name: self._block[part].reshape(shape) for name, (part, shape) in self._parts.items()}
        for name, value in results.items():
            builder.store(Value.dense(Buffer.of(self.results[name]), value.shape), value)
        self.instructions = _needed(builder.instructions)
        kept, homes = _without_last_copies(self.instructions)
        self._arena = _allocate(kept, homes)
        self._code = np.zeros((1 + len(kept), at.WIDTH), np.int64)
        stop = self.results.get(STOP, self._block[-1:])
        self._code[0, :4] = len(kept), self._block.ctypes.data, ends[-1], stop.ctypes.data
        for row, instruction in zip(self._code[1:], kept, strict=True):
            _encode(instruction, row)
        self.address = self._code.ctypes.data
        precompile(partial(execute, 0, 0, 0, 0, 0, 0))
        self._execute = pinned(execute)

    def run(self) -> None:
        if (outcome := self._execute(self.address, 1, 0, 0, 0, 0)) < 0:
            raise ERRORS[outcome]()

    def repeat(self, feed: np.ndarray, fed: np.ndarray) -> dict[str, np.ndarray]:
        """Run once for each row of `feed`, after copying that row to `fed`. The results have a row for each run."""
        feed, kept = np.ascontiguousarray(feed, np.int64), np.empty((len(feed), len(self._block) - 1), np.float32)
        if fed.dtype != np.int64 or feed.shape[1:] != fed.shape or not fed.flags.c_contiguous:
            raise ValueError("the rows do not fit the array that they are fed into")
        passes = self._execute(self.address, len(feed), feed.ctypes.data, fed.size, fed.ctypes.data, kept.ctypes.data)
        if passes < 0:
            raise ERRORS[passes]()
        return {name: kept[:passes, part].reshape(passes, *shape) for name, (part, shape) in self._parts.items()}

    def fingerprint(self) -> list[object]:
        """Equal for two programs that compute the same."""
        numbers: dict[Buffer, int] = {}

        def identity(buffer: Buffer) -> object:
            if buffer.constant is not None:
                return buffer.constant.tobytes()
            is_shared = buffer.owner is not None and not isinstance(buffer.owner, np.ndarray)
            return ("at", buffer.address) if is_shared else numbers.setdefault(buffer, len(numbers))

        described = ([(identity(buffer), *place) for buffer, *place in each.operands] for each in self.instructions)
        return [(*each[:4], operands, each.along) for each, operands in zip(self.instructions, described, strict=True)]


def _needed(instructions: Sequence[Instruction]) -> list[Instruction]:
    read: set[Buffer] = set()
    kept = []
    for instruction in reversed(instructions):
        out = instruction.operands[0].buffer
        if instruction.kind == at.CHECK or out.owner is not None or out in read:
            read.update(access.buffer for access in instruction.operands)
            kept.append(instruction)
    return kept[::-1]


def _uses(instructions: Iterable[Instruction]) -> dict[Buffer, list[int]]:
    uses = defaultdict(list)
    for index, instruction in enumerate(instructions):
        for access in instruction.operands:
            uses[access.buffer].append(index)
    return uses


def _without_last_copies(instructions: Sequence[Instruction]) -> tuple[list[Instruction], dict[Buffer, int]]:
    """A value whose last use is to be copied out whole, such as a gradient, is made there in the first place."""
    uses, homes, kept = _uses(instructions), {}, []
    steps = [index for index, instruction in enumerate(instructions) if instruction.kind == at.STEP]
    for index, instruction in enumerate(instructions):
        if instruction[:3] == (at.MAP, 0, 1):
            out, source = instruction.operands
            made, is_inside = uses[source.buffer][0], source.buffer.owner is None and source.buffer.constant is None
            is_whole = instruction.columns == source.buffer.size and source.column == out.column
            is_free = not any(made <= other < index for other in (*uses[out.buffer], *steps))
            if out.buffer.owner is not None and is_inside and is_whole and is_free and uses[source.buffer][-1] == index:
                homes[source.buffer] = out.buffer.address + 4 * out.offset
                continue
        kept.append(instruction)
    return kept, homes


def _allocate(instructions: Sequence[Instruction], homes: Mapping[Buffer, int]) -> np.ndarray:
    """Sets the buffers' addresses. The memory that was freed last is taken first, because it is still in the cache."""
    uses, free = _uses(instructions), defaultdict[int, list[int]](list)
    inside = {buffer: -(-buffer.size * buffer.itemsize // _CACHE_LINE) for buffer in uses if buffer.owner is None}
    lines: dict[Buffer, int] = {}
    end = 0
    for buffer in (buffer for buffer in inside if buffer.constant is not None):
        lines[buffer], end = end, end + inside[buffer]
    reusable = {buffer for buffer in inside if buffer not in lines and buffer not in homes}
    for index, instruction in enumerate(instructions):
        out, *inputs = instruction.operands
        ending = [each for each in dict.fromkeys(access.buffer for access in instruction.operands) if each in reusable]
        ending = [buffer for buffer in ending if uses[buffer][-1] == index]
        if out.buffer in reusable and out.buffer not in lines:
            is_one_pass = instruction.kind == at.MAP and instruction.rows * instruction.columns == out.buffer.size
            for buffer in ending if is_one_pass else ():
                if buffer.size == out.buffer.size and all(x[1:] == out[1:] for x in inputs if x.buffer is buffer):
                    free[inside[buffer]].append(lines[buffer])  # each element is read just before it is overwritten
                    ending.remove(buffer)
                    break
            if free[size := inside[out.buffer]]:
                lines[out.buffer] = free[size].pop()
            else:
                lines[out.buffer], end = end, end + size
        for buffer in ending:
            free[inside[buffer]].append(lines[buffer])
    arena = np.zeros((end + 1) * _CACHE_LINE, np.uint8)
    start = -arena.ctypes.data % _CACHE_LINE
    for buffer in inside:
        place = start + _CACHE_LINE * lines.get(buffer, 0)
        buffer.address = homes.get(buffer, arena.ctypes.data + place)
        if buffer.constant is not None:
            arena[place : place + buffer.constant.nbytes] = np.frombuffer(buffer.constant.tobytes(), np.uint8)
    return arena


def _encode(instruction: Instruction, row: np.ndarray) -> None:
    fields = list(instruction[:4])
    for buffer, offset, *strides in instruction.operands:
        fields += [buffer.address + offset * buffer.itemsize, *(stride * buffer.itemsize for stride in strides)]
    row[: len(fields)] = fields
    row[at.LENGTH : at.LENGTH + len(instruction.along)] = instruction.along
