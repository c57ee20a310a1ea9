"""Actions from any SB3 model. Deterministic ones come from the kernels, for an MLP policy, whoever trains it."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.torch_layers import MlpExtractor
from stable_baselines3.dqn.policies import DQNPolicy
from stable_baselines3.sac import policies as sac
from stable_baselines3.td3 import policies as td3
from torch import nn

from rlathlon.algorithms.binding.features import feature_encoder
from rlathlon.algorithms.binding.flat_weights import FlatWeights
from rlathlon.algorithms.binding.limits import UnsupportedError, layers_of, require_plain_parameters, require_stock
from rlathlon.algorithms.binding.q_networks import q_streams
from rlathlon.algorithms.kernels import acting as kernels
from rlathlon.common.jit import precompile


class Actor(Protocol):
    def __call__(self, observations: Any, legal: np.ndarray | None = None) -> np.ndarray:
        """The actions for a batch. `legal` is only for a model that `heeds_masks`."""


def actor(model: BaseAlgorithm, *, deterministic: bool) -> Callable[[], Actor]:
    """A function that gives the policy for one episode, with its memory if it is recurrent."""
    if deterministic and (compiled := deterministic_actor(model)) is not None:
        return lambda: compiled
    return partial(_torch_actor, model, deterministic)


def deterministic_actor(model: BaseAlgorithm) -> Actor | None:
    """`model.predict(batch, deterministic=True)[0]` on a copy of the weights. None where only torch can do it."""
    if not getattr(model.predict, "__module__", "").startswith(("stable_baselines3.", "sb3_contrib.", "rlathlon.")):
        return None
    try:
        return _compile(model.policy)
    except UnsupportedError:
        return None


def copy_for_acting(policy: BasePolicy) -> BasePolicy:
    """Without the optimisers, and without the last forward pass's distribution, whose graph cannot be copied."""
    spare = [getattr(module, "optimizer", None) for module in policy.modules()]
    for holder in (getattr(module, "action_dist", None) for module in policy.modules()):
        spare += [getattr(holder, name, None) for name in ("distribution", "distributions", "gaussian_actions")]
    return copy.deepcopy(policy, dict.fromkeys(map(id, spare)))


def _torch_actor(model: BaseAlgorithm, deterministic: bool) -> Actor:
    memory = None

    def predict(observations: Any, legal: np.ndarray | None = None) -> np.ndarray:
        nonlocal memory
        batch = next(iter(observations.values())) if isinstance(observations, dict) else observations
        masks = {} if legal is None else {"action_masks": legal}
        starting = np.full(len(batch), memory is None)
        actions, memory = model.predict(observations, memory, starting, deterministic=deterministic, **masks)
        return actions

    return predict


def action_bounds(space: spaces.Box) -> np.ndarray:
    """(2, parts): the lows and the highs, in the type that the environment gets its actions in."""
    return np.array([space.low.ravel(), space.high.ravel()], np.result_type(space.dtype, np.float32))


def action_choices(space: spaces.Space[Any]) -> np.ndarray:
    """The number of choices in each part of a discrete action."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.n], np.int64)
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1:
        return np.array(space.nvec, np.int64)
    raise UnsupportedError(f"the action space is {type(space).__name__}")


def _compile(policy: BasePolicy) -> Actor:
    require_plain_parameters(policy)
    extractor, modules = _actor_layers(policy)
    encode, space = feature_encoder(policy, extractor), policy.action_space
    weights = FlatWeights(parameter for module in modules for parameter in module.parameters())
    flat, network, shape = weights.flat, weights.network(modules), (-1, *(space.shape or ()))
    rows = np.empty((0, 0), np.float32)
    if isinstance(space, spaces.Box):
        move = partial(kernels.continuous_actions, flat, network, action_bounds(space), policy.squash_output)
        precompile(partial(move, rows))
        return lambda observations, legal=None: move(encode(observations)).reshape(shape)
    choose = partial(kernels.likeliest_choices, flat, network, action_choices(space))
    precompile(partial(choose, rows, kernels.NO_MASKS))

    def act(observations: Any, legal: np.ndarray | None = None) -> np.ndarray:
        return choose(encode(observations), kernels.NO_MASKS if legal is None else legal).reshape(shape)

    return act


def _actor_layers(policy: BasePolicy) -> tuple[nn.Module, list[nn.Module]]:
    """The features extractor, and the layers from its features to the action."""
    if isinstance(policy, DQNPolicy):
        require_stock(policy, DQNPolicy, "policy")
        return policy.q_net.features_extractor, q_streams(policy.q_net)[0]
    if isinstance(policy, td3.TD3Policy):
        require_stock(policy, td3.TD3Policy, "policy")
        require_stock(policy.actor, td3.Actor, "actor")
        return policy.actor.features_extractor, layers_of(policy.actor.mu)
    if isinstance(policy, sac.SACPolicy):
        require_stock(policy, sac.SACPolicy, "policy")
        require_stock(policy.actor, sac.Actor, "actor")
        return policy.actor.features_extractor, [*layers_of(policy.actor.latent_pi), policy.actor.mu, nn.Tanh()]
    require_stock(policy, ActorCriticPolicy, "policy")
    assert isinstance(policy, ActorCriticPolicy)
    require_stock(policy.mlp_extractor, MlpExtractor, "MLP extractor")
    squashing = [nn.Tanh()] if policy.squash_output else []
    return policy.pi_features_extractor, [*layers_of(policy.mlp_extractor.policy_net), policy.action_net, *squashing]
