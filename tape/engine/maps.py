"""The elementwise instructions. They work on whole vector registers, with a masked one at the end of each row."""

from collections.abc import Callable
from typing import Any

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine import lanes
from rlathlon.tape.engine.formulas import CHAINS, FOR_DOUBLES, FORMULAS
from rlathlon.tape.engine.lanes import DOUBLE, INT64, LANES, Lanes
from rlathlon.tape.engine.loops import Loops, Variable, choosing

HAS_ROOM = at.LENGTH  # unless this field is 0, out may be overwritten up to the end of its last vector


def _map(loops: Loops, formula: Callable[..., Lanes]) -> None:
    builder, inputs = loops.builder, (at.A, at.B, at.C)[: formula.__code__.co_argcount]
    whole = loops.rounded_down(at.COLUMNS, LANES)
    with loops.counting(at.ROWS) as row:
        with builder.if_then(builder.icmp_signed("!=", whole, INT64(0))):
            starts = {operand: _start_of_row(loops, operand, row) for operand in inputs}
            with loops.stepping(INT64(0), whole, LANES) as index:
                places = (loops.plus(start, index, loops.fields[each + at.COLUMN]) for each, start in starts.items())
                lanes.store(builder, formula(*map(loops.load, places)).value, loops.address(at.OUT, row, index))
        with builder.if_then(builder.icmp_signed("<", whole, loops.fields[at.COLUMNS])):
            mask = lanes.first_lanes(builder, builder.sub(loops.fields[at.COLUMNS], whole))
            last = (_last_vector(loops, each, loops.address(each, row, whole), mask) for each in inputs)
            _store_last(loops, formula(*last), loops.address(at.OUT, row, whole), mask)


def _last_vector(loops: Loops, operand: int, address: Any, mask: Any) -> Lanes:
    vector = Variable(loops.load_copies(address))
    with loops.builder.if_then(loops.builder.not_(loops.is_constant(operand))):
        vector.set(loops.load(address, mask))
    return vector.get()


def _store_last(loops: Loops, result: Lanes, address: Any, mask: Any) -> None:
    """A masked store is slow on some processors, and on others it delays the instruction that reads it."""
    builder = loops.builder
    with builder.if_else(builder.icmp_signed("!=", loops.fields[HAS_ROOM], INT64(0))) as (whole, in_part):
        with whole:
            lanes.store(builder, result.value, address)
        with in_part:
            lanes.store(builder, result.value, address, mask)


def _start_of_row(loops: Loops, operand: int, row: Any) -> Any:
    """An input that is constant within the row is read from a vector of its copies."""
    builder, start = loops.builder, loops.address(operand, row)
    with builder.goto_entry_block():  # numba's own way would fill it with zeros for every instruction
        copies = builder.alloca(loops.vector)
    builder.store(loops.load_copies(start).value, copies)
    return builder.select(loops.is_constant(operand), builder.ptrtoint(copies, INT64), start)


map_floats = choosing(_map, [*FORMULAS.values(), *CHAINS.values()])
map_doubles = choosing(_map, FOR_DOUBLES.values(), DOUBLE)
