"""Two losses as a user would write them, which the speed benchmark races against their bases."""

import torch

from rlathlon.algorithms import PPO, SAC


class SmallValues(PPO):
    def __init__(self, *args, shrink: float = 0.01, **kwargs):
        self.shrink = shrink
        super().__init__(*args, **kwargs)

    def loss(self, batch):
        terms = super().loss(batch)
        terms["shrink"] = self.shrink * self.policy.predict_values(batch.observations).square().mean()
        return terms


class MeanSAC(SAC):
    def target(self, batch):
        actions, _ = self.actor.action_log_prob(batch.next_observations)
        values = torch.cat(self.critic_target(batch.next_observations, actions), dim=1).mean(dim=1, keepdim=True)
        return batch.rewards + (1 - batch.dones) * self.gamma * values
