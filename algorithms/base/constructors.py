"""Constructors that add arguments to an SB3 class's."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from rlathlon.algorithms.base.fitting_spaces import has_images
from rlathlon.algorithms.base.losses import Precision, WithLosses

Constructor = TypeVar("Constructor", bound=Callable[..., None])
_PRECISION = inspect.Parameter("precision", inspect.Parameter.KEYWORD_ONLY, default="float32", annotation=Precision)


def has_no_images(model: BaseAlgorithm, policy: Any, env: Any) -> bool:
    """As far as is known before the model is built."""
    space = getattr(env, "observation_space", None)
    if isinstance(space, spaces.Dict):
        return not has_images(space)
    return any(name.startswith("Mlp") and policy in (name, kind) for name, kind in model.policy_aliases.items())


def extending(stock: type[BaseAlgorithm], **defaults: Any) -> Callable[[Constructor], Constructor]:
    """For a constructor that passes `*args` and `**kwargs` on to `stock`'s.

    It shows `stock`'s arguments, its own and `precision` in one signature, and makes `device="auto"` keep a policy
    without images on the CPU, where the tapes are. `defaults` replace `stock`'s.
    """
    parameters = inspect.signature(stock.__init__).parameters.values()
    inherited = [
        part.replace(default=defaults.get(part.name, part.default)) for part in parameters if part != _PRECISION
    ]

    def decorate(constructor: Constructor) -> Constructor:
        own = [part for part in inspect.signature(constructor).parameters.values() if part.kind is part.KEYWORD_ONLY]
        signature = inspect.signature(stock.__init__).replace(parameters=[*inherited, *own, _PRECISION])

        @functools.wraps(constructor)
        def construct(self: WithLosses, *args: Any, **kwargs: Any) -> None:
            self.precision = kwargs.pop("precision", self.precision)
            places = (part.name for part in inherited[1:] if part.kind is not part.KEYWORD_ONLY)
            positional = dict(zip(places, args, strict=False))
            arguments = defaults | positional | kwargs
            if len(positional) < len(args) or positional.keys() & kwargs.keys():
                constructor(self, *args, **kwargs)  # Python explains what is wrong with the call
                return
            if (
                has_no_images(self, arguments.get("policy"), arguments.get("env"))
                and arguments.get("device", "auto") == "auto"
            ):
                arguments["device"] = "cpu"
            constructor(self, **arguments)

        construct.__signature__ = signature  # type: ignore[attr-defined]
        return construct  # type: ignore[return-value]

    return decorate
