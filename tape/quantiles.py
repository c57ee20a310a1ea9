"""The quantile Huber loss. On a tape its pairs never go to memory, which is most of its cost in torch."""

import torch
from torch.nn import functional

from rlathlon.tape.tracing.trace import under_way


def quantile_huber(quantiles: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Each quantile's mean loss over its targets (Dabney et al. 2018, equation 10). Those get no gradient.

    The last axis of `quantiles` has evenly spaced levels. The other axes of `targets` are broadcast to its own.
    """
    count, targets = quantiles.shape[-1], targets.detach().unsqueeze(-2)
    levels = (torch.arange(count, device=quantiles.device) + 0.5) / count
    if (trace := under_way.get()) is None:
        errors = targets - quantiles.unsqueeze(-1)
        huber = functional.huber_loss(errors, torch.zeros(()).to(errors).expand_as(errors), reduction="none")
        return ((levels[:, None] - (errors < 0).to(errors)).abs() * huber).mean(dim=-1)
    builder, storages = trace.recorder.builder, trace.recorder.storages
    with trace.recorder.aside():
        loss, slope = torch.zeros(quantiles.shape), torch.zeros(quantiles.shape)
        operands = [storages.read(each) for each in (targets, quantiles, levels)]
        for tensor, name in ((loss, "pinball_huber"), (slope, "pinball_slope")):
            storages.create(tensor, builder.over_pairs(name, *operands))
    return (loss - slope * (quantiles - quantiles.detach())) / targets.shape[-1]
