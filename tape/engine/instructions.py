"""The format of an instruction: one row of 64-bit integers.

It loops over `ROWS` x `COLUMNS`. Each of its five operands is an address, then the bytes from one row to the next, then
those from one column to the next. All values are float32 unless a kind says otherwise, truth values and indices too.
"""

KIND, OPERATION, ROWS, COLUMNS = range(4)
OUT, A, B, C, D = range(4, 19, 3)
ROW, COLUMN = 1, 2  # added to an operand's place
# Of the axis that an instruction works along: its length, and its stride in the input and in the output.
LENGTH, STRIDE, OUT_STRIDE = range(19, 22)
KERNEL = 22  # the address of the code for a kind that is compiled only when it is needed: see `extras.py`
WIDTH = 23

(
    MAP,  # out = one of `formulas.FORMULAS`, or of its `CHAINS`. Within a row, an input is contiguous or constant
    MAP_DOUBLES,  # the same in float64, for `formulas.FOR_DOUBLES`
    MAP_SLOWLY,  # one of `SLOW_FUNCTIONS`, from the C library
    FOLD_WITHIN,  # one of `FOLDS` along a contiguous axis. "dot" multiplies A by B first, and adds C: see `folds.py`
    FOLD_ACROSS,  # one of `FOLDS` along another axis. The columns are contiguous
    FOLD_PAIRS,  # the sum of one of `formulas.OF_PAIRS` along an axis of A. The columns are contiguous
    PRODUCT,  # one of `ENDINGS` of A @ B and C: see `tiles.py`
    COPY,  # with any strides. The operation is len(TYPES) * A's type + out's type
    LOCATE,  # the index of the first maximum, or with operation 1 of the first minimum
    ACCUMULATE,  # running sums
    GATHER,  # out = A[B]. With operation 1, out and A are uint8, and whole rows are taken
    SCATTER,  # out[B] = A, or with operation 1, out[B] += A
    CHECK,  # fails with the operation as its error, unless B <= A < C
    COUNT,  # adds LENGTH to the 64-bit integer at out
    STEP,  # of an optimiser: see `optimizers.py`
    LSTM,  # its steps in turn, or with operation 1 their gradients: see `lstm.py`
    PRODUCT_OF_PAIRS,  # a PRODUCT in bfloat16: see `bfloat16.py`
    WINDOWS,  # a PRODUCT whose rows and depth lie where a table says: see `windows.py`
    WINDOWS_OF_PAIRS,  # the same in bfloat16
    POOL,  # the maximum of each window, and its place: see `pooling.py`
    CONVOLUTION,  # never executed, because linking cuts it into WINDOWS
) = range(21)
PRODUCTS = PRODUCT, PRODUCT_OF_PAIRS

SLOW_FUNCTIONS = ("sin", "cos", "tan", "asin", "acos", "atan", "lgamma", "pow", "atan2", "fmod")
FOLDS = ("sum", "max", "min", "dot")
ENDINGS = ("add", "add_relu", "relu_backward", "tanh_backward")
TYPES = ("float32", "float64", "int64", "int32", "uint8")
BAD_INDEX, NOT_FINITE, TOO_LARGE = -1, -2, -3
LARGEST_WHOLE = 2**24  # float32 holds every whole number up to here
