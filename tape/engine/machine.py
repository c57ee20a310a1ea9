"""The loop itself."""

from rlathlon.common.jit import strict_kernel
from rlathlon.common.kernels.calls import call_kernel
from rlathlon.tape.engine import folds, lstm, maps, matrices, optimizers, scalar_loops
from rlathlon.tape.engine import instructions as at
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
    # This is one function because numba would optimise the code of a callee twice, and each call would save registers.
    header = int64s(program)
    results, size, stop = floats(header[RESULTS]), header[RESULTS_SIZE], floats(header[STOP])
    for done in range(passes):
        for i in range(feed_size):
            int64s(fed)[i] = int64s(feed)[done * feed_size + i]
        for index in range(1, 1 + header[COUNT]):
            instruction, error = int64s(program + 8 * at.WIDTH * index), 0
            kind = instruction[at.KIND]
            if kind == at.MAP:
                maps.map_floats(instruction)
            elif kind == at.PRODUCT:
                matrices.multiply(instruction)
            elif kind == at.FOLD_WITHIN:
                folds.fold_within(instruction)
            elif kind == at.FOLD_ACROSS:
                folds.fold_across(instruction)
            elif kind == at.FOLD_PAIRS:
                folds.fold_pairs(instruction)
            elif kind == at.MAP_DOUBLES:
                maps.map_doubles(instruction)
            elif kind == at.COPY and instruction[at.OPERATION] == 0:
                matrices.copy(instruction)
            elif kind == at.COPY:
                error = matrices.convert(instruction)
            elif kind == at.GATHER or kind == at.SCATTER:
                error = scalar_loops.move_by_index(instruction)
            elif kind == at.STEP:
                error = optimizers.step(instruction)
            elif kind == at.LSTM:
                lstm.scan(instruction)
            elif kind == at.COUNT:
                int64s(instruction[at.OUT])[0] += instruction[at.LENGTH]
            elif instruction[at.KERNEL]:
                call_kernel(instruction[at.KERNEL], (program + 8 * at.WIDTH * index,))
            else:
                error = scalar_loops.compute_each(instruction)
            if error:
                return error
        if kept:
            for i in range(size):
                floats(kept)[done * size + i] = results[i]
        if stop[0] != 0:
            return done + 1
    return passes
