"""One step of an optimiser in torch."""

import torch


def descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> float:
    """For this optimiser's weights alone. Returns the loss."""
    optimizer.zero_grad()
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    loss.backward(inputs=[weight for weight in weights if weight.requires_grad])
    optimizer.step()
    return loss.item()
