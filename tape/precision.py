"""Mixed precision: large products and convolutions round their operands to bfloat16, and all else stays float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from rlathlon.tape.lowering.precision import SHORTEST_DEPTH, SHORTEST_SIDE
from rlathlon.tape.tracing.trace import under_way

_CONVOLUTIONS = (functional.conv1d, functional.conv2d, functional.conv3d)


@contextmanager
def in_bfloat16() -> Iterator[None]:
    """For a forward pass with its gradients, on a tape or in torch."""
    if (trace := under_way.get()) is None:
        with _Rounding():
            yield
        return
    builder, before = trace.recorder.builder, trace.recorder.builder.in_bfloat16
    builder.in_bfloat16 = trace.uses_bfloat16 = True
    try:
        yield
    finally:
        builder.in_bfloat16 = before


class _Rounding(TorchFunctionMode):
    """torch's own autocast would leave the values, the logits and their distributions in bfloat16 too."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        others = dict(kwargs or {})
        is_layer = len(args) > 1 and (func in _CONVOLUTIONS or (func is functional.linear and _is_large(args[1])))
        if not is_layer or args[0].dtype != torch.float32:
            return func(*args, **others)
        x, weights, bias = args[0], args[1], args[2] if args[2:] else others.pop("bias", None)
        y = func(x.bfloat16(), weights.bfloat16(), None, *args[3:], **others).float()
        return y if bias is None else y + bias.reshape(-1, *[1] * (weights.dim() - 2))


def _is_large(weights: Tensor) -> bool:
    return weights.dim() == 2 and len(weights) >= SHORTEST_SIDE and weights.shape[1] >= SHORTEST_DEPTH
