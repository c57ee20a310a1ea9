"""Joins instructions, so that a value passes between them in a register. That rounds nothing differently."""

from collections import Counter
from collections.abc import Sequence

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.formulas import CHAINS, FORMULAS
from rlathlon.tape.lowering.builder import Access, Instruction
from rlathlon.tape.lowering.tiling import DEEPEST
from rlathlon.tape.lowering.values import Buffer, Value

_NAMES = [*FORMULAS, *CHAINS]  # of the operations of a MAP


def fused(instructions: Sequence[Instruction]) -> list[Instruction]:
    return _with_chains(_with_activations(instructions))


def _with_chains(instructions: Sequence[Instruction]) -> list[Instruction]:
    """A MAP whose result only one other reads moves into that one, unless its inputs may have changed by then."""
    uses = Counter(access.buffer for instruction in instructions for access in instruction.operands)
    movable: dict[Access, int] = {}  # by their results
    kept: dict[int, Instruction] = {}
    last_outside_write = -1
    for index, instruction in enumerate(instructions):
        out, *inputs = instruction.operands
        kept[index] = instruction
        for place in (movable[each] for each in inputs if instruction.kind == at.MAP and each in movable):
            reads = [each.buffer for each in kept[place].operands[1:]]
            is_steady = place > last_outside_write or all(each.owner is None for each in reads)
            if is_steady and out.buffer not in reads and (chain := _chained(kept[place], instruction)):
                kept[index] = chain
                del kept[place]
                break
        if out.buffer.owner is not None:
            last_outside_write = index
        elif instruction.kind == at.MAP and uses[out.buffer] == 2:
            movable[out] = index
    return list(kept.values())


def _chained(first: Instruction, second: Instruction) -> Instruction | None:
    (between, *inputs), (out, *others) = first.operands, second.operands
    pair = _NAMES[first.operation], _NAMES[second.operation]
    is_in_order = others[0] == between or pair[1] in ("add", "mul")
    if pair not in CHAINS or not is_in_order or (first.rows, first.columns) != (second.rows, second.columns):
        return None
    others.remove(between)
    return second._replace(operation=_NAMES.index(pair), operands=(out, *inputs, *others))  # type: ignore[arg-type]


def _with_activations(instructions: Sequence[Instruction]) -> list[Instruction]:
    """An activation or its derivative joins the product or convolution before it.

    The pair takes the product's place, because the weights may have changed by the time of the activation.
    """
    uses = Counter(access.buffer for instruction in instructions for access in instruction.operands)
    last_writes: dict[Buffer, int] = {}
    kept: list[Instruction] = []
    for instruction in instructions:
        out, *inputs = (access.buffer for access in instruction.operands)
        if instruction.kind == at.MAP and uses[inputs[0]] == 2 and inputs[0] in last_writes:
            place = last_writes[inputs[0]]
            are_ready = all(each.owner is None and last_writes.get(each, -1) < place for each in inputs[1:])
            if are_ready and out.owner is None and (both := _joined(kept[place], instruction)):
                kept[place], last_writes[out] = both, place
                continue
        last_writes[out] = len(kept)
        kept.append(instruction)
    return kept


def _joined(product: Instruction, activation: Instruction) -> Instruction | None:
    if product.kind not in (*at.PRODUCTS, at.CONVOLUTION) or product.operation != at.ENDINGS.index("add"):
        return None
    (result, a, b, bias), (out, x, *others) = product.operands, activation.operands
    size, name = product.rows * product.columns, _NAMES[activation.operation]
    is_whole = (activation.rows, activation.columns, out.buffer.size) == (1, size, size)
    if not is_whole or product.columns == 1 or any(each.column != 1 for each in (out, x, *others[:1])):
        return None
    # A deep product adds up its pieces through C.
    is_c_free = _is_zero(bias) and (product.kind == at.CONVOLUTION or product.along[0] <= DEEPEST)
    if name == "relu":
        ending, c = "add_relu", bias
    elif name == "tanh_backward" and is_c_free:
        ending, c = name, result._replace(buffer=others[0].buffer, offset=others[0].offset)
    elif name == "threshold_backward" and is_c_free and _is_zero(others[1]):
        ending, c = "relu_backward", result._replace(buffer=others[0].buffer, offset=others[0].offset)
    else:
        return None
    return product._replace(operation=at.ENDINGS.index(ending), operands=(result._replace(buffer=out.buffer), a, b, c))


def _is_zero(access: Access) -> bool:
    return Value(access.buffer, 0, (), ()).equals(0)
