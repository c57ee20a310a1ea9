"""Finds weights that a user's loss is meant to train, and that would stay as they began without a word."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import nn
from torch.optim import Optimizer
from torch.utils._pytree import tree_leaves


def refuse_untrained_weights(
    model: BaseAlgorithm, loss: torch.Tensor, stepping: Optimizer, ours: Sequence[Optimizer], networks: Iterable[str]
) -> None:
    """`stepping` is the optimiser of this loss, and `networks` are the names of the user's own. Raises ValueError."""
    if not (others := _leaves_behind(loss) - _weights_of([stepping])):
        return
    parts, start = vars(model), f"a loss of {type(model).__name__} has a gradient for"
    targets = {weight for name, weight in model.policy.named_parameters() if "target" in name}
    strays = others - targets - _weights_of([*ours, *(x for x in parts.values() if isinstance(x, Optimizer))])
    holders = [name for name, part in parts.items() if not strays.isdisjoint(_tensors_in(part))] if strays else []
    if holders or any(isinstance(leaf, nn.Parameter) for leaf in strays):  # others are made by the loss itself
        raise ValueError(
            f"{start} {repr(holders[-1]) if holders else 'a network'}, which no optimiser holds. To train it, return "
            "it as a module from own_networks(). To keep it fixed, call its requires_grad_(False)"
        )
    for optimizer in (each for each in ours if each is not stepping):
        weights = _weights_of([optimizer])
        idle = others & {weight for weight in weights if weight.grad is None}
        for name in networks if any(weight.grad is not None for weight in weights) else ():
            if not idle.isdisjoint(parts[name].parameters()):
                raise ValueError(
                    f"{start} '{name}', but the loss that trains it has none. critic_loss trains own_networks(), "
                    "and actor_loss trains own_actor_networks()"
                )


def _weights_of(optimizers: Iterable[Optimizer]) -> set[torch.Tensor]:
    return {weight for optimizer in optimizers for group in optimizer.param_groups for weight in group["params"]}


def _tensors_in(part: object) -> Iterator[torch.Tensor]:
    for leaf in tree_leaves(part):
        yield from leaf.parameters() if isinstance(leaf, nn.Module) else filter(torch.is_tensor, [leaf])


def _leaves_behind(loss: torch.Tensor) -> set[torch.Tensor]:
    nodes: list[Any] = [loss.grad_fn]
    seen = {None, loss.grad_fn}
    for node in filter(None, nodes):
        nodes += (new := {earlier for earlier, _ in node.next_functions} - seen)
        seen |= new
    return {node.variable for node in nodes if hasattr(node, "variable")}
