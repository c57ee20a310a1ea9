"""A PPO whose entropy bonus fades over the budget. It wraps `train`, so it stays on the compiled path."""

from rlathlon.algorithms import PPO


class FadingEntropyPPO(PPO):
    ent_coef: float

    def train(self) -> None:
        full_bonus = self.ent_coef
        self.ent_coef = full_bonus * self._current_progress_remaining
        self.logger.record("train/ent_coef", self.ent_coef)
        super().train()
        self.ent_coef = full_bonus
