"""The instructions that work on whole vector registers, with a masked one at the end of each row."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine import lanes
from rlathlon.tape.engine.formulas import FOR_DOUBLES, FORMULAS, OF_PAIRS
from rlathlon.tape.engine.lanes import DOUBLE, FLOAT, LANES, Lanes

_INT64 = ir.IntType(64)
# How each fold combines two values, and what it starts from.
_FOLDS = {"sum": ("add", 0.0), "max": ("max", -math.inf), "min": ("min", math.inf), "dot": ("add", 0.0)}


class _Loops:
    """Writes the code for one instruction."""

    def __init__(self, builder: Any, instruction: Any, element: Any) -> None:
        self.builder, self.element, self.vector = builder, element, ir.VectorType(element, LANES)
        self.fields = [builder.load(builder.gep(instruction, [_INT64(place)])) for place in range(at.WIDTH)]
        with builder.goto_entry_block():  # numba's own way would fill them with zeros for every instruction
            self._copies = {operand: builder.alloca(self.vector) for operand in (at.A, at.B, at.C)}

    def plus(self, address: Any, index: Any, stride: Any) -> Any:
        return self.builder.add(address, self.builder.mul(index, _INT64(stride) if isinstance(stride, int) else stride))

    def address(self, operand: int, row: Any, column: Any = None) -> Any:
        start = self.plus(self.fields[operand], row, self.fields[operand + at.ROW])
        return start if column is None else self.plus(start, column, self.fields[operand + at.COLUMN])

    def load(self, address: Any, mask: Any, others: float = 0.0) -> Lanes:
        return Lanes(self.builder, lanes.load(self.builder, self.vector, address, mask, others))

    def load_one(self, address: Any) -> Any:
        return self.builder.load(lanes.pointer(self.builder, self.element, address))

    @contextmanager
    def counting(self, field: int) -> Iterator[Any]:
        with cgutils.for_range(self.builder, self.fields[field]) as loop:
            yield loop.index

    def each_vector(self, field: int, body: Callable[[Any, Any], None]) -> None:
        """`body` gets the first element's index, and a mask or None."""
        builder, count = self.builder, self.fields[field]
        whole = builder.and_(count, _INT64(-LANES))
        with cgutils.for_range_slice(builder, _INT64(0), whole, _INT64(LANES)) as (index, _):
            body(index, None)
        with builder.if_then(builder.icmp_signed("<", whole, count)):
            body(whole, lanes.first_lanes(builder, builder.sub(count, whole)))

    def map(self, formula: Callable[..., Lanes]) -> None:
        builder, inputs = self.builder, (at.A, at.B, at.C)[: formula.__code__.co_argcount]
        with self.counting(at.ROWS) as row:
            starts = {operand: self._start_of_row(operand, row) for operand in inputs}

            def compute(index: Any, mask: Any) -> None:
                places = (self.plus(start, index, self.fields[each + at.COLUMN]) for each, start in starts.items())
                result = formula(*(self.load(place, mask) for place in places))
                lanes.store(builder, result.value, self.address(at.OUT, row, index), mask)

            self.each_vector(at.COLUMNS, compute)

    def _start_of_row(self, operand: int, row: Any) -> Any:
        """An input that is constant within the row is read from a vector of its copies."""
        builder, start = self.builder, self.address(operand, row)
        copies = self._copies[operand]
        builder.store(lanes.broadcast(builder, self.load_one(start)), copies)
        is_constant = builder.icmp_signed("==", self.fields[operand + at.COLUMN], _INT64(0))
        return builder.select(is_constant, builder.ptrtoint(copies, _INT64), start)

    def fold_within(self, name: str) -> None:
        builder, combine, start = self.builder, FORMULAS[_FOLDS[name][0]], _FOLDS[name][1]
        with self.counting(at.ROWS) as row, self.counting(at.COLUMNS) as column:
            total = cgutils.alloca_once_value(builder, self.vector([start] * LANES))

            def take(index: Any, mask: Any) -> None:
                so_far = Lanes(builder, builder.load(total))
                part = self.load(self.plus(self.address(at.A, row, column), index, 4), mask, start)
                if name == "dot":
                    factor = self.load(self.plus(self.address(at.B, row, column), index, 4), mask)
                    builder.store(part.through("fmuladd", factor, so_far).value, total)
                else:
                    builder.store(combine(so_far, part).value, total)

            self.each_vector(at.LENGTH, take)
            folded = Lanes(builder, builder.load(total))
            for halving in range(1, LANES.bit_length()):
                folded = combine(folded, folded.rotated(LANES >> halving))
            result = builder.extract_element(folded.value, _INT64(0))
            if name == "dot":
                result = builder.fadd(result, self.load_one(self.address(at.C, row, column)))
            builder.store(result, lanes.pointer(builder, FLOAT, self.address(at.OUT, row, column)))

    def fold_across(self, name: str) -> None:
        builder, combine, start = self.builder, FORMULAS[_FOLDS[name][0]], _FOLDS[name][1]
        with self.counting(at.ROWS) as row:

            def fold(index: Any, mask: Any) -> None:
                total = cgutils.alloca_once_value(builder, self.vector([start] * LANES))
                with self.counting(at.LENGTH) as along:
                    part = self.load(self.plus(self.address(at.A, row, index), along, self.fields[at.STRIDE]), mask)
                    builder.store(combine(Lanes(builder, builder.load(total)), part).value, total)
                lanes.store(builder, builder.load(total), self.address(at.OUT, row, index), mask)

            self.each_vector(at.COLUMNS, fold)

    def fold_pairs(self, formula: Callable[..., Lanes]) -> None:
        builder = self.builder
        with self.counting(at.ROWS) as row:

            def fold(column: Any, mask: Any) -> None:
                own = [self.load(self.address(operand, row, column), mask) for operand in (at.B, at.C)]
                total, index = (cgutils.alloca_once_value(builder, self.vector([0.0] * LANES)) for _ in range(2))
                with self.counting(at.LENGTH) as along:
                    other = self.load(self.plus(self.address(at.A, row, column), along, self.fields[at.STRIDE]), mask)
                    part = formula(other, *own, count := Lanes(builder, builder.load(index)))
                    builder.store((part + Lanes(builder, builder.load(total))).value, total)
                    builder.store((count + 1.0).value, index)
                lanes.store(builder, builder.load(total), self.address(at.OUT, row, column), mask)

            self.each_vector(at.COLUMNS, fold)


def _choosing(write: Callable[[_Loops, Any], None], operations: Iterable[Any], element: Any = FLOAT) -> Any:
    """A function of an instruction's pointer, which does the one of `operations` whose number the instruction has."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        loops, end = _Loops(builder, arguments[0], element), builder.append_basic_block()
        switch = builder.switch(loops.fields[at.OPERATION], end)
        for number, operation in enumerate(operations):
            switch.add_case(number, block := builder.append_basic_block())
            builder.position_at_end(block)
            write(loops, operation)
            builder.branch(end)
        builder.position_at_end(end)
        return context.get_dummy_value()

    return intrinsic(lambda context, instruction: (types.void(instruction), generate))


map_floats = _choosing(_Loops.map, FORMULAS.values())
map_doubles = _choosing(_Loops.map, FOR_DOUBLES.values(), DOUBLE)
fold_within = _choosing(_Loops.fold_within, at.FOLDS)
fold_across = _choosing(_Loops.fold_across, at.FOLDS[:-1])
fold_pairs = _choosing(_Loops.fold_pairs, OF_PAIRS.values())
