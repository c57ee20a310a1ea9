"""PPO whose actor also predicts the return, so that its features learn from the critic's targets too.

The head is that of Phasic Policy Gradient (Cobbe et al. 2021). Here it learns in the same phase as the policy.
"""

from torch import nn

from rlathlon.algorithms import PPO


class AuxiliaryHeadPPO(PPO):
    def __init__(self, *args, auxiliary_coef: float = 0.01, **kwargs):
        self.auxiliary_coef = auxiliary_coef
        super().__init__(*args, **kwargs)

    def own_networks(self):  # they are trained, saved and checkpointed with the policy
        return {"return_head": nn.Linear(self.policy.mlp_extractor.latent_dim_pi, 1)}

    def loss(self, batch):
        terms = super().loss(batch)
        predicted = self.return_head(self.forward_pass(batch).actor_latent).flatten()
        terms["auxiliary_loss"] = self.auxiliary_coef * nn.functional.smooth_l1_loss(predicted, batch.returns)
        return terms
