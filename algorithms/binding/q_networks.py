"""SB3's DQNPolicy, seen through the kernels."""

from typing import Any

from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from rlathlon.algorithms.binding.features import feature_encoder, input_scaling
from rlathlon.algorithms.binding.flat_weights import FlatWeights
from rlathlon.algorithms.binding.limits import layers_of, require_plain_parameters, require_same_layout, require_stock
from rlathlon.algorithms.binding.shared_optimizer import SharedOptimizer
from rlathlon.algorithms.layers import Duelling


def q_streams(network: QNetwork) -> tuple[list[nn.Module], list[nn.Module]]:
    """The layers that rank the actions, and those of a duelling network's value stream."""
    require_stock(network, QNetwork, "Q-network")
    body: Any = network.q_net
    return (layers_of(body.advantage), layers_of(body.value)) if type(body) is Duelling else (layers_of(body), [])


class CompiledQNetworks:
    """Shares a policy's weights and optimiser state with the kernels, or raises UnsupportedError."""

    def __init__(self, policy: DQNPolicy) -> None:
        online, target = policy.q_net, policy.q_net_target
        self.encode = feature_encoder(policy, online.features_extractor, target.features_extractor)
        self.scaling = input_scaling(online.features_extractor)
        require_stock(policy, DQNPolicy, "policy")
        require_plain_parameters(policy)
        self.weights, self.target = FlatWeights(online.parameters()).share(), FlatWeights(target.parameters()).share()
        self.network, self.value = map(self.weights.network, q_streams(online))
        require_same_layout([self.network, self.value], map(self.target.network, q_streams(target)))
        self.weights.require_all_used()
        self.optimizer = SharedOptimizer(policy.optimizer, self.weights)

    def is_intact(self) -> bool:
        return self.optimizer.is_intact() and self.target.is_intact()

    def can_act(self) -> bool:
        return self.weights.is_intact() and self.target.is_intact()  # the target is updated during rollouts
