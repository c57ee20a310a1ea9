"""Matrix products, and the layouts that suit them.

The engine's tiles fill their vectors along one axis of the result, and need an operand that is contiguous along it.
Activations therefore lie with their samples side by side: the weights are then read as torch keeps them, and a layer
with one output fills the vectors as well as a wide one. The choice depends on nothing but the two operands, so that
another term in a loss cannot change how this one is rounded.
"""

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.lanes import LANES
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.lowering.builder import Access, Builder, Instruction
from rlathlon.tape.lowering.values import Value

_COST_OF_TRANSPOSING = 0.4  # one element, in multiplications of a vector
_FEW = 2  # rows or columns, for which dot products beat a transposition


def product(builder: Builder, a: Value, b: Value, bias: Value | None = None) -> Value:
    """a @ b + bias"""
    if any(each.buffer.dtype != "float32" for each in (a, b)) or not (a.size and b.size):
        raise UnsupportedError("multiplies matrices that are empty or not float32")
    added = (bias or builder.constant(0)).expand((a.shape[0], b.shape[1]))
    return builder.once("product", [a, b, added], lambda: _product(builder, a, b, added))


def _product(builder: Builder, a: Value, b: Value, bias: Value) -> Value:
    (rows, depth), columns = a.shape, b.shape[1]
    if min(rows, columns) <= _FEW and a.strides[1] == 1 and b.strides[0] == 1:
        out = builder.new((rows, columns))
        operands = out, a.narrow(1, 0, 1), b.narrow(0, 0, 1), bias
        builder.emit(at.FOLD_WITHIN, at.FOLDS.index("dot"), out.shape, operands, depth)
        return out
    down, across = _cost(_flipped(b), _flipped(a)), _cost(a, b)
    are_weights = b.buffer.owner is not None and b.strides[0] <= 1
    prefers_down = a.strides[0] == 1 or are_weights
    if down <= 2 * across if prefers_down else 2 * down < across:
        return _flipped(_by_rows(builder, _flipped(b), _flipped(a), _flipped(bias)))
    return _by_rows(builder, a, b, bias)


def _flipped(matrix: Value) -> Value:
    return matrix.permute((1, 0))


def _has_contiguous_rows(matrix: Value) -> bool:
    return matrix.shape[1] == 1 or matrix.strides[1] == 1


def _cost(a: Value, b: Value) -> float:
    """Of `_by_rows`."""
    return a.size * -(-b.shape[1] // LANES) + (0 if _has_contiguous_rows(b) else _COST_OF_TRANSPOSING * b.size)


def _by_rows(builder: Builder, a: Value, b: Value, bias: Value) -> Value:
    b = b if _has_contiguous_rows(b) else builder.copied(b, (0, 1))
    out, start = builder.new((a.shape[0], b.shape[1]), (0, 1)), builder.constant(0) if bias.strides[1] else bias
    operands = tuple(Access(each.buffer, each.offset, *each.expand(out.shape).strides) for each in (out, a, b, start))
    builder.instructions.append(Instruction(at.PRODUCT, 0, a.shape[0], b.shape[1], operands, (a.shape[1],)))
    return builder.map("add", out, bias) if bias.strides[1] else out
