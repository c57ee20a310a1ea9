"""DARC's networks: SAC's, and the two classifiers that tell the domains apart."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor, create_mlp
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.sac.policies import SACPolicy
from torch import nn
from torch.nn import functional

from rlathlon.algorithms.transfer.transition_rows import state_size
from rlathlon.common.stored_names import PUBLIC_MODULE


class Classifiers(nn.Module):
    """Each gives a pair of logits: source, then target.

    `prior` sees a state and an action. `evidence` sees the next state too, and its logits are added to the prior's.
    """

    optimizer: torch.optim.Optimizer

    def __init__(self, states: int, actions: int, widths: list[int]) -> None:
        super().__init__()
        self.prior_inputs = states + actions
        self.prior = nn.Sequential(*create_mlp(states + actions, 2, widths))
        self.evidence = nn.Sequential(*create_mlp(2 * states + actions, 2, widths))

    def corrections(self, rows: torch.Tensor) -> torch.Tensor:
        """Estimates of log p_target(s' | s, a) - log p_source(s' | s, a)."""
        logits: torch.Tensor = self.evidence(rows)
        return logits[:, 1] - logits[:, 0]

    def loss(self, prior_rows: torch.Tensor, evidence_rows: torch.Tensor) -> torch.Tensor:
        """The first half of the rows is the source's."""
        labels = (2 * torch.arange(len(prior_rows), device=prior_rows.device) >= len(prior_rows)).long()
        prior = self.prior(prior_rows)
        posterior = prior + self.evidence(evidence_rows)
        return functional.cross_entropy(prior, labels) + functional.cross_entropy(posterior, labels)


class DARCPolicy(SACPolicy):
    """:param classifier_arch: The widths of each classifier's hidden layers. Default: one of 32."""

    __module__ = PUBLIC_MODULE

    def __init__(
        self,
        observation_space: spaces.Box | spaces.Dict,
        action_space: spaces.Box,
        lr_schedule: Schedule,
        *,
        classifier_arch: list[int] | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(observation_space, spaces.Dict):
            kwargs.setdefault("features_extractor_class", CombinedExtractor)
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)
        self.classifier_arch = [32] if classifier_arch is None else classifier_arch
        self.classifiers = Classifiers(state_size(observation_space), self.actor.mu.out_features, self.classifier_arch)  # type: ignore[arg-type]
        settings: dict[str, Any] = {"lr": lr_schedule(1)} | self.optimizer_kwargs
        self.classifiers.optimizer = self.optimizer_class(self.classifiers.parameters(), **settings)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"classifier_arch": self.classifier_arch}
