"""PPO with an adaptive KL penalty in place of clipping (Schulman et al. 2017, section 4)."""

from rlathlon.algorithms import PPO


class KLPenaltyPPO(PPO):
    def __init__(self, *args, kl_target: float = 0.01, **kwargs):
        self.kl_target, self.beta = kl_target, 1.0
        super().__init__(*args, **kwargs)

    def loss(self, batch):
        terms = super().loss(batch)  # named scalars, whose sum is minimised
        log_ratio = self.forward_pass(batch).log_prob - batch.old_log_prob
        advantages = (batch.advantages - batch.advantages.mean()) / (batch.advantages.std(unbiased=False) + 1e-8)
        terms["policy_gradient_loss"] = -(advantages * log_ratio.exp()).mean()
        terms["kl_penalty"] = self.beta * (log_ratio.exp() - 1 - log_ratio).mean()  # estimates KL(old || new)
        self.log_value("beta", self.beta)
        return terms

    def train(self):
        super().train()
        divergence = self.logger.name_to_value["train/approx_kl"]
        if divergence > 1.5 * self.kl_target:
            self.beta *= 2
        elif divergence < self.kl_target / 1.5:
            self.beta = max(self.beta / 2, 1e-4)  # so that it can recover within a few updates
