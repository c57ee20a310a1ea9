"""Views of an array that cost no reference counting."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import intrinsic


def _borrowed(context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.meminfo, view.parent = view.meminfo.type(None), view.parent.type(None)
        return view._getvalue()

    return array(array), generate


# Every slice of an ordinary array costs atomic operations, which add up in a small layer. A borrowed array does not
# keep its memory alive: borrow only what the caller holds or what is used afterwards, and never return a part of it.
borrowed: Callable[[np.ndarray], np.ndarray] = intrinsic(_borrowed)
