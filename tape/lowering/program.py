"""Links instructions into a program: drops those that nothing needs, and writes the others as the engine reads them."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

import numba
import numpy as np

from rlathlon.common.errors import DIVERGED, DivergedError
from rlathlon.common.jit import compile_for, is_precompiling, pinned
from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.extras import KERNELS, kernel_address
from rlathlon.tape.engine.machine import execute
from rlathlon.tape.engine.team import Team
from rlathlon.tape.lowering.arena import allocate, uses_of
from rlathlon.tape.lowering.builder import Builder, Instruction
from rlathlon.tape.lowering.fusing import fused
from rlathlon.tape.lowering.stages import Stage, in_stages, useful_threads
from rlathlon.tape.lowering.values import Buffer, Value

STOP = "_stop"  # a result of this name ends `Program.repeat` after the pass in which it is true
ERRORS: dict[int, Callable[[], Exception]] = {
    at.BAD_INDEX: partial(IndexError, "an index lies outside its tensor, or outside the space that it was drawn from"),
    at.NOT_FINITE: partial(DivergedError, DIVERGED),
    at.TOO_LARGE: partial(OverflowError, "a whole number has grown too large for compiled code. Set `eager = True`"),
}


class Program:
    """`results` are arrays that each run overwrites."""

    def __init__(self, builder: Builder, results: Mapping[str, Value], threads: int = 1) -> None:
        ends = np.cumsum([0, *(value.size for value in results.values())]).tolist()
        self._parts = {name: (slice(*ends[i : i + 2]), results[name].shape) for i, name in enumerate(results)}
        self._block = np.zeros(ends[-1] + 1, np.float32)  # the last stays 0
        self.results = {name: self._block[part].reshape(shape) for name, (part, shape) in self._parts.items()}
        for name, value in results.items():
            builder.store(Value.dense(Buffer.of(self.results[name]), value.shape), value)
        self.instructions = _needed(builder.instructions)
        kept, homes = _without_last_copies(fused(self.instructions))
        self.threads = useful_threads(kept, threads)
        stages = in_stages(kept, self.threads)
        stages = [[[_with_room(each, homes) for each in job] for job in stage] for stage in stages]
        self._arena = allocate(stages, homes)
        stop = self.results.get(STOP, self._block[-1:])
        self._code, self._jobs = _encoded(stages, (self._block.ctypes.data, ends[-1], stop.ctypes.data))
        self.address = self._code.ctypes.data  # for `execute`, if it has one thread and has been run
        if is_precompiling():
            _ = self._execute

    @cached_property
    def _execute(self) -> Callable[..., int]:
        """It compiles what has not been, which a program that is only looked at can do without."""
        compile_for([(execute, (numba.int64,) * 6)])
        for kind in KERNELS.keys() & set(self._code[:, at.KERNEL].tolist()):
            self._code[self._code[:, at.KERNEL] == kind, at.KERNEL] = kernel_address(kind)
        if self.threads == 1:
            return pinned(execute)
        team = Team(self._jobs, self.threads)
        return lambda *_: team.run()

    def run(self) -> None:
        if (outcome := self._execute(self.address, 1, 0, 0, 0, 0)) < 0:
            raise ERRORS[outcome]()

    def repeat(self, feed: np.ndarray, fed: np.ndarray) -> dict[str, np.ndarray]:
        """Run once for each row of `feed`, after copying that row to `fed`. The results have a row for each run.

        Only for a program that has one thread.
        """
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


def _without_last_copies(instructions: Sequence[Instruction]) -> tuple[list[Instruction], dict[Buffer, int]]:
    """A value whose last use is to be copied out whole, such as a gradient, is made there in the first place."""
    uses, homes, kept = uses_of(instructions), {}, []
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


def _with_room(instruction: Instruction, homes: Mapping[Buffer, int]) -> Instruction:
    """Every buffer in the arena has its last cache line to itself, so a MAP that fills one needs no masked store."""
    out = instruction.operands[0].buffer
    is_whole = (instruction.kind, instruction.rows, instruction.columns) == (at.MAP, 1, out.size)
    return instruction._replace(along=(1,)) if is_whole and out.owner is None and out not in homes else instruction


def _encoded(stages: Sequence[Stage], header: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each job as a program of its own, and the table of them that a `Team` takes."""
    code = np.zeros((sum(1 + len(job) for stage in stages for job in stage), at.WIDTH), np.int64)
    rows, jobs = iter(code), list[tuple[int, int]]()
    for stage in stages:
        earlier = len(jobs)
        for job in stage:
            (first := next(rows))[:4] = len(job), *header
            jobs.append((first.ctypes.data, earlier))
            for instruction in job:
                _encode(instruction, next(rows))
    return code, np.array(jobs, np.int64)


def _encode(instruction: Instruction, row: np.ndarray) -> None:
    fields = list(instruction[:4])
    for buffer, offset, *strides in instruction.operands:
        fields += [buffer.address + offset * buffer.itemsize, *(stride * buffer.itemsize for stride in strides)]
    row[: len(fields)] = fields
    row[at.LENGTH : at.LENGTH + len(instruction.along)] = instruction.along
    row[at.KERNEL] = instruction.kind if instruction.kind in KERNELS else 0  # until its address is known
