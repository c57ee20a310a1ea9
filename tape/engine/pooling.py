"""Max pooling, of pictures whose channels lie side by side.

A has ROWS pictures of COLUMNS channels. B is a table of int64 with WINDOWS rows, each with the LENGTH places of one
window. For each picture, out gets the windows' maxima, and then the first place at which each is reached.
"""

import math
from typing import Any

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine import lanes
from rlathlon.tape.engine.lanes import FLOAT, INT64, Lanes, where
from rlathlon.tape.engine.loops import Loops, Variable, choosing

WINDOWS = at.STRIDE


def _pool(loops: Loops, _: None) -> None:
    builder, fields = loops.builder, loops.fields
    pixel = builder.mul(fields[at.COLUMNS], INT64(4))  # bytes

    def place(window: Any, index: Any) -> tuple[Any, Lanes]:
        entry = loops.plus(fields[at.B], loops.plus(index, window, fields[at.LENGTH]), 8)
        number = builder.load(lanes.pointer(builder, INT64, entry))
        return number, Lanes(builder, lanes.broadcast(builder, builder.sitofp(number, FLOAT)))

    with loops.counting(at.ROWS) as row, loops.counting(WINDOWS) as window:

        def find(channel: Any, mask: Any) -> None:
            best, found = Variable(loops.filled(-math.inf)), Variable(place(window, INT64(0))[1])
            with loops.counting(at.LENGTH) as index:
                number, numbers = place(window, index)
                x = loops.load(loops.plus(loops.address(at.A, row, channel), number, pixel), mask)
                is_better = (x > best.get()) | x.is_nan()
                best.set(where(is_better, x, best.get()))
                found.set(where(is_better, numbers, found.get()))
            out = loops.plus(loops.address(at.OUT, row, channel), window, pixel)
            lanes.store(builder, best.get().value, out, mask)
            lanes.store(builder, found.get().value, loops.plus(out, fields[WINDOWS], pixel), mask)

        loops.each_vector(at.COLUMNS, find)


pool = choosing(_pool, [None])
