"""Matrix products, and the layouts that suit them.

The engine's tiles fill their vectors along one axis of the result, and need an operand that is contiguous along it.
Activations therefore lie with their samples side by side: the weights are then read as torch keeps them, and a layer
with one output fills the vectors as well as a wide one. A batch that does not fill its last vector, such as one of 100,
lies with its features side by side. A thin result is made of dot products.

The choice depends on nothing but the two operands, so that another term in a loss cannot change this one's rounding.
"""

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.folds import COLUMNS_AT_ONCE
from rlathlon.tape.engine.lanes import LANES
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.lowering.builder import Access, Builder, Instruction
from rlathlon.tape.lowering.precision import SHORTEST_DEPTH, SHORTEST_SIDE, in_bfloat16, makes_pairs
from rlathlon.tape.lowering.tiling import FIRST_CACHE, time_of_tiles
from rlathlon.tape.lowering.values import Value

# Times are in multiplications of a vector.
_TRANSPOSING_IN_SQUARES, _TRANSPOSING_SINGLY = 5 / LANES, 2  # one element
_STEP_OF_DOT = 1.3
_ENDING_DOTS_TOGETHER, _ENDING_DOT_ALONE = 4, 20  # each
_WORTH_ANOTHER_LAYOUT = 2  # times as quick. A value that lies unlike its neighbours has to be transposed for them


def product(builder: Builder, a: Value, b: Value, bias: Value | None = None) -> Value:
    """a @ b + bias"""
    if any(each.buffer.dtype != "float32" for each in (a, b, bias or a)) or not (a.size and b.size):
        raise UnsupportedError("multiplies matrices that are empty or not float32")
    added = (bias or builder.constant(0)).expand((a.shape[0], b.shape[1]))
    return builder.once("product", [a, b, added], lambda: _product(builder, a, b, added))


def _product(builder: Builder, a: Value, b: Value, bias: Value) -> Value:
    """Each way of computing can also be applied to the transposed product, whose result then lies down its columns."""
    across, down = (a, b, bias), (_flipped(b), _flipped(a), _flipped(bias))
    usual, other = (down, across) if _usually_lies_down(a, b) else (across, down)
    choices = [
        (_time_by_tiles(*usual[:2]), _by_tiles, usual),
        (_time_by_tiles(*other[:2]) * _WORTH_ANOTHER_LAYOUT, _by_tiles, other),
        (_time_by_dots(*usual[:2]), _by_dots, usual),
        (_time_by_dots(*other[:2]), _by_dots, other),
    ]
    _, compute, operands = min(choices, key=lambda choice: choice[0])
    a, b, bias = operands
    is_added_later = bias.strides[1] > 1
    out = compute(builder, a, b, builder.constant(0).expand(bias.shape) if is_added_later else bias)
    out = builder.map("add", out, bias) if is_added_later else out
    return out if operands is across else _flipped(out)


def _usually_lies_down(a: Value, b: Value) -> bool:
    """It gives a layer's outputs and their gradient one layout, and the gradient of weights the one that they have."""
    (rows, depth), columns = a.shape, b.shape[1]
    is_forward, is_backward = b.strides[0] <= 1, a.strides[0] == 1 or depth < LANES
    is_layer = b.buffer.owner is not None and (is_forward or is_backward)
    return is_layer and _share_of_lanes(rows) > 0.97 * _share_of_lanes(columns)


def _share_of_lanes(length: int) -> float:
    return length / (length + -length % LANES)


def _flipped(matrix: Value) -> Value:
    return matrix.permute((1, 0))


def _has_contiguous_rows(matrix: Value) -> bool:
    return matrix.shape[1] == 1 or matrix.strides[1] == 1


def _with_contiguous_rows(builder: Builder, matrix: Value) -> Value:
    return matrix if _has_contiguous_rows(matrix) else builder.copied(matrix, (0, 1))


def _time_for_contiguous_rows(matrix: Value) -> float:
    if _has_contiguous_rows(matrix):
        return 0
    return matrix.size * (_TRANSPOSING_IN_SQUARES if min(matrix.shape) >= LANES else _TRANSPOSING_SINGLY)


def _time_by_tiles(a: Value, b: Value) -> float:
    return a.shape[1] * time_of_tiles(a.shape[0], b.shape[1]) + _time_for_contiguous_rows(b)


def _by_tiles(builder: Builder, a: Value, b: Value, bias: Value) -> Value:
    (rows, depth), columns, kind = a.shape, b.shape[1], at.PRODUCT
    if builder.in_bfloat16 and min(rows, columns) >= SHORTEST_SIDE and depth >= SHORTEST_DEPTH:
        kind = at.PRODUCT_OF_PAIRS if makes_pairs(depth) else kind
        a, b = in_bfloat16(builder, a, 1), in_bfloat16(builder, b, 0)
    if b.size <= FIRST_CACHE:  # the engine transposes a larger one, panel by panel
        b = _with_contiguous_rows(builder, b)
    out = builder.new((rows, columns), (0, 1))
    operands = tuple(Access(each.buffer, each.offset, *each.strides) for each in (out, a, b, bias))
    builder.instructions.append(Instruction(kind, at.ENDINGS.index("add"), rows, columns, operands, (a.shape[1],)))
    return out


def _time_by_dots(a: Value, b: Value) -> float:
    (rows, depth), columns = a.shape, b.shape[1]
    alone = columns % COLUMNS_AT_ONCE
    endings = (columns - alone) * _ENDING_DOTS_TOGETHER + alone * _ENDING_DOT_ALONE
    steps = (columns + 3 * alone) * -(-depth // LANES)
    return rows * (endings + _STEP_OF_DOT * steps) + sum(map(_time_for_contiguous_rows, (a, _flipped(b))))


def _by_dots(builder: Builder, a: Value, b: Value, bias: Value) -> Value:
    (rows, depth), columns = a.shape, b.shape[1]
    a, b = _with_contiguous_rows(builder, a), _flipped(_with_contiguous_rows(builder, _flipped(b)))
    out = builder.new((rows, columns), (0, 1))
    firsts = out, b.narrow(0, 0, 1), a.narrow(1, 0, 1), bias
    operands = tuple(Access(each.buffer, each.offset, *each.strides) for each in firsts)
    builder.instructions.append(Instruction(at.FOLD_WITHIN, at.FOLDS.index("dot"), rows, columns, operands, (depth,)))
    return out
