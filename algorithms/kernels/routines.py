"""Runs a tape from within a loop. A routine is a matrix of integers: a header, then a row for each random draw."""

import numpy as np

from rlathlon.common.jit import strict_kernel
from rlathlon.common.kernels.calls import call_c, call_kernel, call_python
from rlathlon.tape.engine.memory import doubles, floats

# With no PROGRAM, PYTHON is called in its place. Otherwise PYTHON raises the error that the loop leaves in OUTCOME.
PYTHON, MACHINE, PROGRAM, BITS, RUNS, OUTCOME = range(6)
# FILL is one of NumPy's C functions. It writes float32 to TARGET, or float64 to WIDE, unless that is 0.
FILL, TARGET, SIZE, WIDE = range(4)
WIDTH = 6


@strict_kernel
def run(routine: np.ndarray) -> None:
    header = routine[0]
    if not header[PROGRAM]:
        call_python(header[PYTHON])
        return
    for row in range(1, len(routine)):
        draw = routine[row]
        call_c(draw[FILL], header[BITS], draw[SIZE], draw[WIDE] or draw[TARGET])
        for index in range(draw[SIZE] if draw[WIDE] else 0):
            floats(draw[TARGET])[index] = doubles(draw[WIDE])[index]
    header[RUNS] += 1
    header[OUTCOME] = call_kernel(header[MACHINE], (header[PROGRAM], 1, 0, 0, 0, 0))
    if header[OUTCOME] < 0:
        call_python(header[PYTHON])
