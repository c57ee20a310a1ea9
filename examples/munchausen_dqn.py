"""Munchausen DQN (Vieillard, Pietquin and Geist 2020, equation 2): the reward gains the action's log-probability."""

from rlathlon.algorithms import DQN


class MunchausenDQN(DQN):
    def __init__(self, *args, temperature: float = 0.03, alpha: float = 0.9, lowest_bonus: float = -1.0, **kwargs):
        self.temperature, self.alpha, self.lowest_bonus = temperature, alpha, lowest_bonus
        super().__init__(*args, **kwargs)

    def target(self, batch):  # no gradient flows through it
        log_policy = (self.q_net_target(batch.observations) / self.temperature).log_softmax(dim=1)
        bonus = (self.temperature * log_policy.gather(1, batch.actions.long())).clamp(self.lowest_bonus, 0)
        self.log_value("munchausen_bonus", bonus)
        next_q = self.q_net_target(batch.next_observations)
        if batch.next_action_masks is not None:
            next_q = next_q.masked_fill(~batch.next_action_masks, -1e8)
        soft_value = self.temperature * (next_q / self.temperature).logsumexp(dim=1, keepdim=True)
        discount = self.gamma if batch.discounts is None else batch.discounts  # they differ with `n_steps`
        return batch.rewards + self.alpha * bonus + (1 - batch.dones) * discount * soft_value
