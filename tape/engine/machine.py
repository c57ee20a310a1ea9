"""The loop itself."""

from typing import Any

from rlathlon.common.jit import strict_kernel
from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine import lstm, matrices, optimizers, scalar_loops, vector_loops
from rlathlon.tape.engine.memory import floats, int64s

# A program begins with one row that is no instruction. RESULTS is the address of RESULTS_SIZE floats. STOP is that of
# a float which ends the passes unless it is 0.
COUNT, RESULTS, RESULTS_SIZE, STOP = range(4)


@strict_kernel
def execute(program: int, passes: int, feed: int, feed_size: int, fed: int, kept: int) -> int:
    """Returns how many passes were made, or an error. The arguments but `passes` and `feed_size` are addresses.

    Before each pass, the next `feed_size` 64-bit integers of `feed` are copied to `fed`. After it, its results are
    appended to `kept`, unless that is 0.
    """
    header = int64s(program)
    results, size, stop = floats(header[RESULTS]), header[RESULTS_SIZE], floats(header[STOP])
    for done in range(passes):
        for i in range(feed_size):
            int64s(fed)[i] = int64s(feed)[done * feed_size + i]
        for index in range(1, 1 + header[COUNT]):
            error = _do(int64s(program + 8 * at.WIDTH * index))
            if error:
                return error
        if kept:
            for i in range(size):
                floats(kept)[done * size + i] = results[i]
        if stop[0] != 0:
            return done + 1
    return passes


@strict_kernel
def _do(instruction: Any) -> int:
    kind = instruction[at.KIND]
    if kind == at.MAP:
        vector_loops.map_floats(instruction)
    elif kind == at.PRODUCT:
        matrices.multiply(instruction)
    elif kind == at.FOLD_WITHIN:
        vector_loops.fold_within(instruction)
    elif kind == at.FOLD_ACROSS:
        vector_loops.fold_across(instruction)
    elif kind == at.FOLD_PAIRS:
        vector_loops.fold_pairs(instruction)
    elif kind == at.MAP_DOUBLES:
        vector_loops.map_doubles(instruction)
    elif kind == at.COPY and instruction[at.OPERATION] == 0:
        matrices.copy(instruction)
    elif kind == at.COPY:
        return matrices.convert(instruction)
    elif kind == at.GATHER or kind == at.SCATTER:
        return scalar_loops.move_by_index(instruction)
    elif kind == at.STEP:
        return optimizers.step(instruction)
    elif kind == at.LSTM:
        lstm.scan(instruction)
    elif kind == at.COUNT:
        int64s(instruction[at.OUT])[0] += instruction[at.LENGTH]
    else:
        return scalar_loops.compute_each(instruction)
    return 0
