"""The left-right symmetry that an environment declares in its attribute `symmetry`."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

_SIDE = re.compile(r"_([lr])\b")


@dataclass(frozen=True)
class Mirror:
    """A reflection of a vector. The image of `x` has `signs[i] * x[order[i]]` at place `i`.

    :param order: Where each value of the image comes from. `[1, 0]` swaps two values.
    :param signs: 1 or -1 for each value. By default no sign changes.
    """

    order: Sequence[int]
    signs: Sequence[int] = ()

    def __post_init__(self) -> None:
        order = tuple(map(int, self.order))
        signs = tuple(self.signs) or (1,) * len(order)
        object.__setattr__(self, "order", order)
        object.__setattr__(self, "signs", signs)
        if sorted(order) != list(range(len(order))) or len(signs) != len(order) or set(signs) - {1, -1}:
            raise ValueError("a Mirror needs each place once in `order`, and a 1 or -1 for each in `signs`")
        if any(order[other] != place or signs[other] != signs[place] for place, other in enumerate(order)):
            raise ValueError("a Mirror must undo itself: swap places in pairs, and give both the same sign")

    @classmethod
    def of_names(cls, names: Sequence[str], flipped: Collection[str] = ()) -> Self:
        """Make the mirror that swaps values named like `knee_l.speed` and `knee_r.speed`, and negates `flipped`."""
        partners = (_SIDE.sub(lambda side: "_r" if side[1] == "l" else "_l", name) for name in names)
        return cls([names.index(partner) for partner in partners], [-1 if name in flipped else 1 for name in names])


@dataclass(frozen=True)
class Symmetry:
    """An environment's left-right symmetry, which it declares in its attribute `symmetry`.

    The mirrored action, in the mirrored state, must earn the same reward and lead to the mirrored next state.
    """

    observations: Mirror
    actions: Mirror
