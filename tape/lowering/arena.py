"""Gives every value a place in memory."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.lowering.builder import Instruction
from rlathlon.tape.lowering.stages import Stage
from rlathlon.tape.lowering.values import Buffer

_CACHE_LINE = 64


def uses_of(instructions: Iterable[Instruction]) -> dict[Buffer, list[int]]:
    uses = defaultdict(list)
    for index, instruction in enumerate(instructions):
        for access in instruction.operands:
            uses[access.buffer].append(index)
    return uses


class _Lines:
    """The arena's cache lines. Those that were freed last are taken first, because they are still in the cache."""

    def __init__(self) -> None:
        self.starts: dict[Buffer, int] = {}
        self.end = 0

    def take(self, buffer: Buffer, *free: defaultdict[int, list[int]]) -> None:
        size = _size(buffer)
        if starts := next((each[size] for each in free if each[size]), None):
            self.starts[buffer] = starts.pop()
        else:
            self.starts[buffer], self.end = self.end, self.end + size


def _size(buffer: Buffer) -> int:
    return -(-buffer.size * buffer.itemsize // _CACHE_LINE)


def _overwritten(instruction: Instruction, ending: Iterable[Buffer]) -> Buffer | None:
    """An input whose place out can take, because each element is read just before it is overwritten."""
    out, *inputs = instruction.operands
    if instruction.kind != at.MAP or instruction.rows * instruction.columns != out.buffer.size:
        return None
    alike = (each for each in ending if all(x[1:] == out[1:] for x in inputs if x.buffer is each))
    return next((each for each in alike if each.size == out.buffer.size and each is not out.buffer), None)


def allocate(stages: Sequence[Stage], homes: Mapping[Buffer, int]) -> np.ndarray:
    """Sets the buffers' addresses, but for those that have a home. The result must live as long as the program."""
    uses = uses_of(instruction for stage in stages for job in stage for instruction in job)
    lines, inside = _Lines(), [buffer for buffer in uses if buffer.owner is None]
    for buffer in (buffer for buffer in inside if buffer.constant is not None):
        lines.take(buffer)
    reusable = {buffer for buffer in inside if buffer not in lines.starts and buffer not in homes}
    index, free = 0, defaultdict[int, list[int]](list)
    for stage in stages:
        # Within a stage, a job may reuse only what none of the others can have touched.
        shared_ends: list[Buffer] = []
        own_lists = [free] if len(stage) == 1 else [defaultdict(list) for _ in stage]
        for job, own in zip(stage, own_lists, strict=True):
            first = index if len(stage) > 1 else 0
            for instruction in job:
                buffers = [each for each in dict.fromkeys(x.buffer for x in instruction.operands) if each in reusable]
                ending = [each for each in buffers if uses[each][-1] == index]
                shared_ends += [each for each in ending if uses[each][0] < first]
                ending, out = [each for each in ending if uses[each][0] >= first], instruction.operands[0].buffer
                if out in reusable and out not in lines.starts and (replaced := _overwritten(instruction, ending)):
                    lines.starts[out] = lines.starts[replaced]
                    ending.remove(replaced)
                for buffer in (each for each in buffers if each not in lines.starts):
                    is_private = len(stage) == 1 or uses[buffer][-1] < first + len(job)
                    lines.take(buffer, *[own, free] if is_private else [free])
                for buffer in ending:
                    own[_size(buffer)].append(lines.starts[buffer])
                index += 1
        for buffer in shared_ends:
            free[_size(buffer)].append(lines.starts[buffer])
        for size, starts in (item for own in own_lists if own is not free for item in own.items()):
            free[size] += starts
    arena = np.zeros((lines.end + 1) * _CACHE_LINE, np.uint8)
    start = -arena.ctypes.data % _CACHE_LINE
    for buffer in inside:
        place = start + _CACHE_LINE * lines.starts.get(buffer, 0)
        buffer.address = homes.get(buffer, arena.ctypes.data + place)
        if buffer.constant is not None:
            arena[place : place + buffer.constant.nbytes] = np.frombuffer(buffer.constant.tobytes(), np.uint8)
    return arena
