"""Arranges a program's instructions for several threads."""

import itertools
import math
from collections.abc import Iterable, Sequence

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.lanes import LANES
from rlathlon.tape.engine.team import MOST_THREADS
from rlathlon.tape.lowering.builder import Instruction
from rlathlon.tape.lowering.tiling import tiled
from rlathlon.tape.lowering.windows import Plan, shares

Job = list[Instruction]
Stage = list[Job]  # they may run at the same time

# Work is counted in multiplications, of which a core does some 100,000 in a microsecond.
_SMALLEST_JOB, _SMALLEST_SHARED_PROGRAM = 1_000_000, 25_000_000
_ELEMENT = 20  # of any instruction that is no product
_DIVISIBLE = (*at.PRODUCTS, at.MAP, at.COPY, at.GATHER, at.FOLD_WITHIN, at.FOLD_ACROSS)
_ALONG_AN_AXIS = (*at.PRODUCTS, at.FOLD_WITHIN, at.FOLD_ACROSS)


def useful_threads(instructions: Iterable[Instruction], offered: int) -> int:
    """Only convolutions get more than one. Other networks are too small, and gain more from the compiled loops."""
    work = sum(_work(each) for each in instructions if each.kind == at.CONVOLUTION)
    return min(offered, MOST_THREADS) if work >= _SMALLEST_SHARED_PROGRAM else 1


def in_stages(instructions: Iterable[Instruction], threads: int) -> list[Stage]:
    """What the engine executes. For one thread, it is one job."""
    stages: list[Stage] = [[[]]]
    for instruction in instructions:
        jobs = _jobs(instruction, max(1, min(threads, _work(instruction) // _SMALLEST_JOB)))
        if len(jobs) == len(stages[-1]) == 1:
            stages[-1][0] += jobs[0]
        elif len(jobs) > 1 and stages[-1] == [[]]:
            stages[-1] = jobs
        else:
            stages.append(jobs)
    return stages


def _work(instruction: Instruction) -> int:
    if instruction.kind == at.CONVOLUTION:
        return Plan(*instruction.along).multiplications
    length: int = instruction.along[0] if instruction.kind in _ALONG_AN_AXIS else 1
    return instruction.rows * instruction.columns * length * (1 if instruction.kind in at.PRODUCTS else _ELEMENT)


def _jobs(instruction: Instruction, most: int) -> list[Job]:
    if instruction.kind == at.CONVOLUTION:
        return _joined(shares(instruction), most)
    if most == 1 or instruction.kind not in _DIVISIBLE:
        return [tiled(instruction)]
    return [tiled(part) for part in _parts(instruction, most)]


def _joined(parts: Sequence[Job], most: int) -> list[Job]:
    count = min(most, len(parts))
    ends = [number * len(parts) // count for number in range(count + 1)]
    return [[*itertools.chain(*parts[start:end])] for start, end in itertools.pairwise(ends)]


def _parts(instruction: Instruction, most: int) -> list[Instruction]:
    """By rows, or if there are too few of those, by columns. A part has whole vectors, unless it is the last."""
    by_rows = instruction.rows >= min(most * LANES, instruction.columns) or instruction[:2] == (at.GATHER, 1)
    length = instruction.rows if by_rows else instruction.columns
    size, parts = LANES * math.ceil(length / most / LANES), []
    for start in range(0, length, size):
        rows, columns = (start, 0) if by_rows else (0, start)
        operands = [access.moved(rows, columns) for access in instruction.operands]
        if instruction.kind in at.PRODUCTS:  # A has no columns of the result, and B no rows
            operands[1:3] = instruction.operands[1].moved(rows, 0), instruction.operands[2].moved(0, columns)
        part, own = instruction._replace(operands=tuple(operands)), min(size, length - start)
        parts.append(part._replace(rows=own) if by_rows else part._replace(columns=own))
    return parts
