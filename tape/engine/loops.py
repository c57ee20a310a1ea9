"""What the vector instructions share: reading their fields, looping, and choosing an operation."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine import lanes
from rlathlon.tape.engine.lanes import FLOAT, INT64, LANES, Lanes


class Variable:
    """A vector that a loop changes. LLVM keeps it in a register."""

    def __init__(self, first: Lanes) -> None:
        self._builder = first.builder
        with self._builder.goto_entry_block():
            self._place = self._builder.alloca(first.value.type)
        self.set(first)

    def get(self) -> Lanes:
        return Lanes(self._builder, self._builder.load(self._place))

    def set(self, vector: Lanes) -> None:
        self._builder.store(vector.value, self._place)


class Loops:
    """Writes the code for one instruction."""

    def __init__(self, builder: Any, instruction: Any, element: Any = FLOAT) -> None:
        self.builder, self.element, self.vector = builder, element, ir.VectorType(element, LANES)
        self.fields = [field(builder, instruction, place) for place in range(at.WIDTH)]

    def plus(self, address: Any, index: Any, stride: Any) -> Any:
        index, stride = (INT64(each) if isinstance(each, int) else each for each in (index, stride))
        return self.builder.add(address, self.builder.mul(index, stride))

    def address(self, operand: int, row: Any, column: Any = None) -> Any:
        start = self.plus(self.fields[operand], row, self.fields[operand + at.ROW])
        return start if column is None else self.plus(start, column, self.fields[operand + at.COLUMN])

    def is_constant(self, operand: int) -> Any:
        """Within a row."""
        return self.builder.icmp_signed("==", self.fields[operand + at.COLUMN], INT64(0))

    def filled(self, number: float) -> Lanes:
        return Lanes(self.builder, self.vector([number] * LANES))

    def load(self, address: Any, mask: Any = None, others: float = 0.0) -> Lanes:
        return Lanes(self.builder, lanes.load(self.builder, self.vector, address, mask, others))

    def load_one(self, address: Any) -> Any:
        return self.builder.load(lanes.pointer(self.builder, self.element, address))

    def load_copies(self, address: Any) -> Lanes:
        return Lanes(self.builder, lanes.broadcast(self.builder, self.load_one(address)))

    @contextmanager
    def counting(self, field: int) -> Iterator[Any]:
        with cgutils.for_range(self.builder, self.fields[field]) as loop:
            yield loop.index

    @contextmanager
    def stepping(self, start: Any, end: Any, step: int) -> Iterator[Any]:
        with cgutils.for_range_slice(self.builder, start, end, INT64(step)) as (index, _):
            yield index

    def rounded_down(self, field: int, power_of_two: int) -> Any:
        return self.builder.and_(self.fields[field], INT64(-power_of_two))

    def each_vector(self, field: int, body: Callable[[Any, Any], None], start: Any = None) -> None:
        """`body` gets the first element's index, and a mask or None."""
        builder, count, whole = self.builder, self.fields[field], self.rounded_down(field, LANES)
        with self.stepping(INT64(0) if start is None else start, whole, LANES) as index:
            body(index, None)
        with builder.if_then(builder.icmp_signed("<", whole, count)):
            body(whole, lanes.first_lanes(builder, builder.sub(count, whole)))


def field(builder: Any, instruction: Any, place: int) -> Any:
    return builder.load(builder.gep(instruction, [INT64(place)]))


def cases(builder: Any, number: Any, choices: Iterable[Any]) -> Iterator[Any]:
    """Code that is written for a choice runs only if `number` is that choice's."""
    end = builder.append_basic_block()
    switch = builder.switch(number, end)
    for own, choice in enumerate(choices):
        switch.add_case(own, block := builder.append_basic_block())
        builder.position_at_end(block)
        yield choice
        builder.branch(end)
    builder.position_at_end(end)


def choosing(
    write: Callable[[Loops, Any], None], operations: Iterable[Any], element: Any = FLOAT, by: int = at.OPERATION
) -> Any:
    """A function of an instruction's pointer, which does the one of `operations` whose number is in the field `by`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for operation in cases(builder, field(builder, arguments[0], by), operations):
            write(Loops(builder, arguments[0], element), operation)
        return context.get_dummy_value()

    return intrinsic(lambda context, instruction: (types.void(instruction), generate))
