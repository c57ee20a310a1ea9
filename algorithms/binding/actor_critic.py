"""SB3's ActorCriticPolicy, seen through the kernels."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common import distributions
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import MlpExtractor

from rlathlon.algorithms.binding.acting import action_bounds, action_choices
from rlathlon.algorithms.binding.features import feature_encoder
from rlathlon.algorithms.binding.flat_weights import FlatWeights
from rlathlon.algorithms.binding.limits import UnsupportedError, layers_of, require_plain_parameters, require_stock
from rlathlon.algorithms.binding.shared_optimizer import SharedOptimizer
from rlathlon.algorithms.kernels import actor_critic as kernels

_NO_MASKS = np.empty((0, 0, 0), bool)


class Sampler(NamedTuple):
    """Draws the actions of one rollout. `act(features, step)` fills row `step` of the arrays."""

    act: Callable[[np.ndarray, int], None]
    actions: np.ndarray  # (steps, envs, parts), as drawn
    env_actions: np.ndarray  # (steps, envs, *action shape), within the action space
    log_probs: np.ndarray
    legal: np.ndarray  # (steps, envs, actions), to be filled before each `act`; with no masks, it has no columns


class CompiledActorCritic:
    """Shares a policy's weights and optimiser state with the kernels, or raises UnsupportedError."""

    def __init__(self, policy: ActorCriticPolicy, *, only_critic_is_optimized: bool = False) -> None:
        self.encode = feature_encoder(policy, policy.pi_features_extractor, policy.vf_features_extractor)
        require_stock(policy, ActorCriticPolicy, "policy")
        require_stock(policy.mlp_extractor, MlpExtractor, "MLP extractor")
        require_plain_parameters(policy)
        self._space = policy.action_space
        choices = _action_choices(policy)

        self.weights = FlatWeights(policy.parameters()).share()
        actor = [*layers_of(policy.mlp_extractor.policy_net), policy.action_net]
        critic = [*layers_of(policy.mlp_extractor.value_net), policy.value_net]
        start = stop = 0
        if isinstance(self._space, spaces.Box):
            start = self.weights.use(policy.log_std)
            stop = start + policy.log_std.numel()
            self._bounds = action_bounds(self._space)
        both = self.weights.network(actor), self.weights.network(critic)
        self.networks = kernels.Networks(*both, choices, start, stop)
        self.weights.require_all_used()
        self.log_std = self.weights.flat[start:stop]
        critic_parameters = [parameter for module in critic for parameter in module.parameters()]
        updated = critic_parameters if only_critic_is_optimized else None
        self.optimizer = SharedOptimizer(policy.optimizer, self.weights, updated)

    def is_intact(self) -> bool:
        return self.optimizer.is_intact()

    def can_act(self) -> bool:
        return self.is_intact()

    def sampler(self, generator: np.random.Generator, steps: int, envs: int, *, masked: bool = False) -> Sampler:
        networks, weights = self.networks, self.weights.flat
        log_probs = np.zeros((steps, envs), np.float32)
        legal = np.empty((steps, envs, networks.choices.sum() if masked else 0), bool)
        if len(networks.choices):
            uniform = generator.random((steps, envs, len(networks.choices)))
            actions = env_actions = np.zeros(uniform.shape, np.int64)
            act = partial(
                kernels.act_discrete, weights, networks.actor, networks.choices, legal, uniform, actions, log_probs
            )
        else:
            log_std = self.log_std
            normal = generator.standard_normal((steps, envs, len(log_std)), np.float32)
            actions, env_actions = np.zeros_like(normal), np.zeros(normal.shape, self._bounds.dtype)
            act = partial(
                kernels.act_continuous,
                weights, networks.actor, log_std, self._bounds, normal, actions, env_actions, log_probs,
            )  # fmt: skip
        return Sampler(act, actions, env_actions.reshape(steps, envs, *self._space.shape or ()), log_probs, legal)

    def values(self, observations: np.ndarray) -> np.ndarray:
        return kernels.predict_values(self.weights.flat, self.networks.critic, self.encode(observations))

    def rollout(self, buffer: RolloutBuffer) -> kernels.Rollout:
        """The buffer's contents in SB3's order (environment by environment), flattening it as SB3's `get` does."""
        if not buffer.generator_ready:
            for name in ("observations", "actions", "values", "log_probs", "advantages", "returns"):
                setattr(buffer, name, buffer.swap_and_flatten(getattr(buffer, name)))
            buffer.generator_ready = True
        columns = (buffer.values, buffer.log_probs, buffer.advantages, buffer.returns)
        values, log_probs, advantages, returns = (np.ascontiguousarray(part, np.float32).ravel() for part in columns)
        legal = getattr(buffer, "action_masks", _NO_MASKS)
        features, actions = self.encode(buffer.observations), np.ascontiguousarray(buffer.actions, np.float32)
        masks = np.ascontiguousarray(legal.swapaxes(0, 1)).reshape(len(returns), legal.shape[2])
        return kernels.Rollout(features, actions, values, log_probs, advantages, returns, masks)


def _action_choices(policy: ActorCriticPolicy) -> np.ndarray:
    space, kind = policy.action_space, type(policy.action_dist)
    if policy.use_sde:
        raise UnsupportedError("use_sde is set")
    if isinstance(space, spaces.Box) and kind is distributions.DiagGaussianDistribution:
        return np.empty(0, np.int64)
    if kind in (distributions.CategoricalDistribution, distributions.MultiCategoricalDistribution):
        return action_choices(space)
    raise UnsupportedError(f"the actions come from a {kind.__name__}")
