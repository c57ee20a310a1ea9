"""Pointers for kernels, from addresses. Unlike arrays, they cost nothing to make."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic


def _pointer_to(element: Any) -> Callable[[Any], Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return intrinsic(lambda context, address: (types.CPointer(element)(types.int64), generate))  # type: ignore[no-any-return]


floats, doubles = _pointer_to(types.float32), _pointer_to(types.float64)
int64s, int32s, octets = _pointer_to(types.int64), _pointer_to(types.int32), _pointer_to(types.uint8)
