"""DARC: domain adaptation with rewards from classifiers (Eysenbach et al. 2021, arXiv 2006.13916)."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv

from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.buffers.experience import each_part
from rlathlon.algorithms.buffers.hindsight import draw_rows, has_samples
from rlathlon.algorithms.buffers.replay import ReplayBatch, ReplayBatches
from rlathlon.algorithms.transfer.darc_policy import DARCPolicy
from rlathlon.algorithms.transfer.transition_rows import rows_of, transition_rows
from rlathlon.algorithms.transfer.two_domains import TwoDomains


class DARC(TwoDomains):
    """SAC on the source's transitions, whose rewards are lowered where the target would have behaved otherwise.

    The target's transitions, in `replay_buffer`, train only the classifiers. The other arguments are SAC's, but
    `gradient_steps` is 10 and `learning_starts` 1,000. `policy_kwargs.classifier_arch` has the hidden layers of each
    classifier, by default `[32]`.

    :param source_env: The source domain. `env` is the target.
    :param source_ratio: How much is played in the source for each `source_unit` in the target.
    :param source_unit: `step` or `episode`.
    :param correction_weight: The weight of the estimated log-ratio of the dynamics, which is added to the reward.
    :param correction_starts: The target steps before the correction is applied. The preset has 10,000.
    :param classifier_noise: The standard deviation of the noise on the classifiers' inputs in training. It hides any
        shift that is much smaller.
    :param mirror: Add the mirror image of each sampled transition, by the environment's `symmetry`. That doubles the
        batch.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": DARCPolicy, "MultiInputPolicy": DARCPolicy}
    policy: DARCPolicy
    source_buffer: ReplayBuffer
    abilities = replace(TwoDomains.abilities, needs_source=True)

    @extending(stable_baselines3.SAC, learning_starts=1000, gradient_steps=10)
    def __init__(
        self,
        *args: Any,
        source_env: GymEnv | str | None = None,
        source_ratio: int = 10,
        source_unit: str = "step",
        correction_weight: float = 1.0,
        correction_starts: int = 0,
        classifier_noise: float = 1.0,
        mirror: bool = False,
        **kwargs: Any,
    ) -> None:
        self.source_env, self.source_ratio, self.source_unit = source_env, source_ratio, source_unit
        self.correction_weight, self.correction_starts = correction_weight, correction_starts
        self.classifier_noise = classifier_noise
        super().__init__(*args, mirror=mirror, **kwargs)

    def _keeps_source_apart(self) -> bool:
        return True

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return [*super()._optimizers(), self.policy.classifiers.optimizer]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        states, variables = super()._get_torch_save_params()
        return [*states, "policy.classifiers.optimizer"], variables

    def reward_correction(self, observations: Any, actions: Any, next_observations: Any) -> np.ndarray:
        """The estimate of log p_target(s' | s, a) - log p_source(s' | s, a), for batches in the task's own units."""
        scaled = self.policy.scale_action(np.asarray(actions)).astype(np.float32).reshape(len(actions), -1)
        before, after = (self._features(each_part(np.asarray, each)) for each in (observations, next_observations))
        rows = rows_of(*(each_part(torch.as_tensor, each) for each in (before, scaled, after))).to(self.device)
        return self.policy.classifiers.corrections(rows).numpy(force=True)

    def _can_sample(self) -> bool:
        """By episodes, the source has nothing until the target's first has ended."""
        return super()._can_sample() and has_samples(self.source_buffer)

    def _new_batches(self, size: int) -> ReplayBatches:
        """The first half is the source's, and the second the target's."""
        return ReplayBatches(self.replay_buffer, 2 * size, self._vec_normalize_env)

    def _draw(self, batches: ReplayBatches, size: int) -> None:
        for half, buffer in enumerate((self.source_buffer, self.replay_buffer)):
            draw_rows(batches, buffer, self._generator, size, self._vec_normalize_env, half * size)

    def _prepared(self, batch: ReplayBatch) -> ReplayBatch:
        """The source's half with corrected rewards, after one step of the classifiers on both."""
        classifiers, rows, size = self.policy.classifiers, transition_rows(batch), len(batch.rewards) // 2
        noisy = [x + self.classifier_noise * torch.randn_like(x) for x in (rows[:, : classifiers.prior_inputs], rows)]
        self._minimise({"classifier_loss": classifiers.loss(*noisy)}, classifiers.optimizer)
        source = batch.each(lambda part: part[:size])
        if self.num_timesteps < self.correction_starts:
            return source
        corrections = classifiers.corrections(rows[:size]).detach()[:, None]
        self.log_value("reward_correction", corrections)
        return source._replace(rewards=source.rewards + self.correction_weight * corrections)
