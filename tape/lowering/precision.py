"""Operands in bfloat16."""

from rlathlon.tape.engine.bfloat16 import MULTIPLIES_PAIRS
from rlathlon.tape.lowering.builder import Builder
from rlathlon.tape.lowering.values import Value

# Rounding an operand costs a pass over it, which only a result with long sides repays. This also keeps a network's
# last layer in float32, where 3 digits would be too few for a value or a logit.
SHORTEST_SIDE, SHORTEST_DEPTH = 64, 32


def makes_pairs(depth: int) -> bool:
    return MULTIPLIES_PAIRS and depth % 2 == 0


def in_bfloat16(builder: Builder, value: Value, axis: int) -> Value:
    """For a product that sums over `axis`. If that `makes_pairs`, its first half is paired with its second."""
    if not makes_pairs(value.shape[axis]):
        return builder.map("to_bfloat16", value)
    half = value.shape[axis] // 2
    return builder.map("pair", value.narrow(axis, 0, half), value.narrow(axis, half, half))
