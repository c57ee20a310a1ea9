"""The net under the guards: one run is repeated in torch, and compared."""

from collections.abc import Callable

import numpy as np
import torch

from rlathlon.tape.drawing import Distribution, Drawing, Shape
from rlathlon.tape.tracing.trace import Function, Trace, without_validation

_TOLERANCE, _TOLERANCE_IN_BFLOAT16, _NEGLIGIBLE = 1e-3, 0.1, 1e-6


def agrees_with_torch(trace: Trace, function: Function, draw: Callable[[], None]) -> bool:
    """Makes the run, after `draw()`. Afterwards all is as if only the program had run."""
    before, first_state = [whole.clone() for whole in trace.written], torch.get_rng_state()
    draw()
    last_state, drawn = torch.get_rng_state(), iter(trace.draws)
    scratch = [(namespace, namespace.copy()) for namespace, _ in trace.watcher.reach.scratch_spaces]

    def same_draw(distribution: Distribution, shape: Shape) -> torch.Tensor:
        _, array = next(drawn, (None, np.empty(0)))
        return torch.tensor(array) if array.shape == shape else torch.zeros(shape)

    torch.set_rng_state(first_state)
    try:
        with without_validation(), Drawing(same_draw):
            results = {name: tensor.detach().numpy().copy() for name, tensor in function().items()}
        gradients = _gradients(trace)
    finally:
        torch.set_rng_state(last_state)
        for whole, copy in zip(trace.written, before, strict=True):
            whole.copy_(copy)
        for namespace, copied in scratch:
            namespace.clear()
            namespace.update(copied)
    trace.program.run()
    for step in trace.steps:
        step.leave_gradients()
    own = trace.program.results
    pairs = [*((own[name], results[name]) for name in own.keys() & results.keys())]
    pairs += zip(_gradients(trace), gradients, strict=True)
    tolerance = _TOLERANCE_IN_BFLOAT16 if trace.uses_bfloat16 else _TOLERANCE
    return own.keys() == results.keys() and all(_are_close(pair, tolerance) for pair in pairs)


def _gradients(trace: Trace) -> list[np.ndarray]:
    flat = ([x.grad.detach().numpy().ravel() for x in step.weights if x.grad is not None] for step in trace.steps)
    return [np.concatenate([[], *parts]) for parts in flat]


def _are_close(pair: tuple[np.ndarray, np.ndarray], tolerance: float) -> bool:
    own, expected = (np.nan_to_num(part.astype(np.float32)).astype(float) for part in pair)
    if own.shape != expected.shape:
        return False
    return bool(np.abs(own - expected).max(initial=0) <= tolerance * np.abs(expected).max(initial=0) + _NEGLIGIBLE)
