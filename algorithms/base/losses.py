"""What a loss can use: terms, logged values, forward passes that are made once, and networks of the user's own."""

import functools
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, TypeVar

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map

from rlathlon.algorithms.base.untrained import refuse_untrained_weights
from rlathlon.common.inputs.sources import is_library, is_library_module
from rlathlon.tape.precision import in_bfloat16
from rlathlon.tape.stepping import descend, is_tracing

Terms = dict[str, torch.Tensor]
Precision = Literal["float32", "bfloat16"]
Method = TypeVar("Method", bound=Callable[..., Any])
HOOKS = ("loss", "critic_loss", "actor_loss", "target", "own_actor_networks")


class Workspace:
    """What one update has worked out so far. Between two updates it is empty."""

    def __init__(self) -> None:
        self.logs: Terms | None = None
        self.known: dict[Any, tuple[Any, Any]] | None = None  # by method: a batch and the result
        self.unweighted: dict[str, tuple[torch.Tensor, torch.Tensor]] | None = None  # a term, and what SB3 logs for it


def once_per_batch(method: Method) -> Method:
    """Within an update, the same batch gets the same tensors again, so their gradients are computed only once."""

    @functools.wraps(method)
    def remembering(self: "WithLosses", batch: Any) -> Any:
        if (known := self._workspace.known) is None:
            return method(self, batch)
        if method not in known or known[method][0] is not batch:
            with torch.enable_grad():  # a later caller may need them
                known[method] = batch, method(self, batch)
        result = known[method][1]
        if torch.is_grad_enabled():
            return result
        if all(map(torch.is_tensor, tree_leaves(result))):
            return tree_map(torch.Tensor.detach, result)
        return method(self, batch)

    return remembering  # type: ignore[return-value]


def _giving_columns(target: Callable[[Any, Any], torch.Tensor]) -> Callable[[Any, Any], torch.Tensor]:
    """A flat one would broadcast against the critics' columns, and give a wrong loss without an error."""

    @functools.wraps(target)
    def checked(self: Any, batch: Any) -> torch.Tensor:
        result = target(self, batch)
        is_matrix = result.dim() == 2 and len(result) == len(batch.actions)
        if not is_matrix or (self._has_target_of_one_column and result.shape[1] != 1):
            shape = tuple(result.shape)
            raise ValueError(f"{type(self).__name__}.target gave the shape {shape}; return a column, like the rewards")
        return result

    return checked


class WithLosses(BaseAlgorithm):
    precision: Precision = "float32"  # of the large products in an update
    _workspace: Workspace
    _own_networks: tuple[str, ...] = ()
    _is_stock = _has_target_of_one_column = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._is_stock = is_library(cls)
        if callable(own := vars(cls).get("target")) and any("target" in vars(base) for base in cls.__mro__[1:]):
            cls.target = once_per_batch(torch.no_grad()(_giving_columns(own)))  # type: ignore[attr-defined]

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.policy.optimizer]

    def log_value(self, name: str, value: torch.Tensor | float) -> None:
        """In a loss: log a number that is no term, as `train/NAME`. Of a tensor, the mean is taken."""
        if self._workspace.logs is not None:
            self._workspace.logs[name] = _as_tensor(value).detach().float().mean()

    def own_networks(self) -> Mapping[str, nn.Module]:
        """Override it to add networks, by name. It is called once, when the policy has been built.

        Each becomes an attribute of the model, is trained by `loss` or `critic_loss`, and is saved with the policy.
        """
        return {}

    def _add_networks(self, networks: Mapping[str, nn.Module], optimizer: torch.optim.Optimizer) -> None:
        for name, network in networks.items():
            if hasattr(self, name) or hasattr(self.policy, name):
                raise ValueError(f"{type(self).__name__} already has something called '{name}'; rename that network")
            self.policy.add_module(name, network.to(self.device))
            setattr(self, name, network)
            trained = {id(weight) for group in optimizer.param_groups for weight in group["params"]}
            optimizer.param_groups[0]["params"] += [each for each in network.parameters() if id(each) not in trained]
            self._own_networks += (name,)

    def _set_mode(self, *, training: bool) -> None:
        self.policy.set_training_mode(training)
        for name in self._own_networks:
            getattr(self, name).train(training)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *self._own_networks]

    def _refuse_idle_hooks(self) -> None:
        """A loss that this algorithm never calls would change nothing, without a word."""
        bases = type(self).__mro__
        own = {
            name: each for base in bases if not is_library_module(base.__module__) for name, each in vars(base).items()
        }
        called = {name for each in own.values() for name in getattr(getattr(each, "__code__", None), "co_names", ())}
        ours = [
            name for name in HOOKS if any(name in vars(base) for base in bases if is_library_module(base.__module__))
        ]
        for name in HOOKS:
            if callable(own.get(name)) and name not in (*ours, *called) and "train" not in own:
                others = f"It has {', '.join(ours)}" if ours else "It has no loss to override"
                raise ValueError(f"{type(self).__name__} defines {name}(), which its base never calls. {others}")

    def _in_its_precision(self) -> AbstractContextManager[None]:
        return in_bfloat16() if self.precision == "bfloat16" else nullcontext()

    def _logged(self, update: Callable[..., None], *arguments: Any) -> Terms:
        """Make an update, and return what it has logged."""
        workspace = self._workspace
        workspace.logs, workspace.known, workspace.unweighted = {}, {}, {}
        try:
            with self._in_its_precision():
                update(*arguments)
            return workspace.logs
        finally:
            workspace.logs = workspace.known = workspace.unweighted = None

    def _keep(self, name: str, value: torch.Tensor) -> None:
        """A result of the update that is not logged. Its name starts with an underscore."""
        if self._workspace.logs is not None:
            self._workspace.logs[name] = value.detach()

    def _forget(self, *methods: Any) -> None:
        """For forward passes through weights that have changed since."""
        for method in methods:
            (self._workspace.known or {}).pop(method.__wrapped__, None)

    def _weighted(self, name: str, weight: float, value: torch.Tensor) -> Terms:
        """A term that is logged without its weight, as SB3 logs it."""
        term = weight * value
        if self._workspace.unweighted is not None:
            self._workspace.unweighted[name] = term, value
        return {name: term}

    def _minimise(self, terms: Terms, optimizer: torch.optim.Optimizer, **options: Any) -> torch.Tensor:
        """Log the terms, and step down their sum, which is returned. `options` are those of `descend`."""
        if not isinstance(terms, Mapping) or not terms:
            raise TypeError(f"a loss of {type(self).__name__} must return its terms by name, like {{'mine': error}}")
        total = None
        for name, term in terms.items():
            if (term := _as_tensor(term)).numel() != 1:
                raise TypeError(f"the term '{name}' has the shape {tuple(term.shape)}; take its mean or its sum")
            weighted, value = (self._workspace.unweighted or {}).get(name, (None, term))
            self.log_value(name, value if weighted is term else term)
            total = term.reshape(()) if total is None else total + term.reshape(())
        assert total is not None
        if not (is_tracing() or self._is_stock):  # a tape's first run is made in torch too
            refuse_untrained_weights(self, total, optimizer, self._optimizers(), self._own_networks)
        descend(optimizer, total, **options)
        return total.detach()


def _as_tensor(value: torch.Tensor | float) -> torch.Tensor:
    return value if isinstance(value, torch.Tensor) else torch.ones(()) * value
