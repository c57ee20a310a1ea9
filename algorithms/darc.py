"""DARC: domain adaptation with rewards from classifiers (Eysenbach et al. 2021, arXiv 2006.13916)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, ReplayBufferSamples

from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.descent import descend
from rlathlon.algorithms.buffers.replay import uniform_slots
from rlathlon.algorithms.kernels import darc as kernels
from rlathlon.algorithms.kernels.replay import EMPTY_BATCH, Batch
from rlathlon.algorithms.sac import SoftActorAndCritics
from rlathlon.algorithms.transfer.darc_policy import CompiledDARC, DARCPolicy
from rlathlon.algorithms.transfer.two_domains import TwoDomains, transition_rows


class DARC(TwoDomains):
    """SAC on the source's transitions, whose rewards are lowered where the target would have behaved otherwise.

    The target's transitions, in `replay_buffer`, train only the classifiers. The other arguments are SAC's.

    :param source_env: The source domain. `env` is the target.
    :param source_ratio: Source steps for each target step, or with `source_unit="episode"`, episodes for each.
    :param correction_weight: Of the estimated log-ratio of the dynamics, which is added to the reward.
    :param correction_starts: Target steps before the correction is applied.
    :param classifier_noise: The deviation of the noise on the classifiers' inputs as they learn. It hides any shift
        that is much smaller.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": DARCPolicy}
    policy: DARCPolicy
    abilities = replace(TwoDomains.abilities, needs_source=True)
    _companions = ("source_buffer",)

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
        **kwargs: Any,
    ) -> None:
        self.source_env, self.source_ratio, self.source_unit = source_env, source_ratio, source_unit
        self.correction_weight, self.correction_starts = correction_weight, correction_starts
        self.classifier_noise = classifier_noise
        super().__init__(*args, **kwargs)

    def _setup_model(self) -> None:
        super()._setup_model()
        self.source_buffer = self._new_buffer(self.buffer_size)

    def _source_buffer(self) -> ReplayBuffer:
        return self.source_buffer

    def _compile_networks(self) -> CompiledDARC:
        return CompiledDARC(self)

    def _bound_objects(self) -> tuple[object, ...]:
        return *super()._bound_objects(), self.policy.classifiers.optimizer

    def _example_calls(self, compiled: SoftActorAndCritics) -> "list[partial[Any]]":
        assert isinstance(compiled, CompiledDARC)
        rows, optimizer = EMPTY_BATCH.features, compiled.classifier_optimizer.for_kernels()
        return [
            *super()._example_calls(compiled),
            partial(kernels.update, optimizer, compiled.prior, compiled.evidence, rows, rows),
            partial(kernels.corrections, optimizer.weights, compiled.evidence, rows),
        ]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        states, variables = super()._get_torch_save_params()
        return [*states, "policy.classifiers.optimizer"], variables

    def reward_correction(self, observations: Any, actions: Any, next_observations: Any) -> np.ndarray:
        """The estimate of log p_target(s' | s, a) - log p_source(s' | s, a), for batches in the task's own units."""
        scaled = self.policy.scale_action(np.asarray(actions)).astype(np.float32).reshape(len(actions), -1)
        before, after = self._features(np.asarray(observations)), self._features(np.asarray(next_observations))
        rows = np.hstack([before, scaled, after])
        return self._corrections(rows)

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        if not self.source_buffer.size():  # by episodes, it has nothing until the target's first has ended
            return
        self._update_learning_rate(self.policy.classifiers.optimizer)
        if self._kernels() is not None:
            super().train(gradient_steps, batch_size)
            return
        draw = self._corrected_batches()

        def sample(size: int, env: Any = None) -> ReplayBufferSamples:
            batch = draw(size)
            columns = np.zeros_like(batch.rewards), batch.rewards, batch.discounts
            parts = batch.features, batch.actions, batch.next_features, *(column[:, None] for column in columns)
            return ReplayBufferSamples(*map(self._tensor, parts))

        with self._sampling_from(SimpleNamespace(sample=sample)):
            super().train(gradient_steps, batch_size)

    def _batch_source(self, networks: SoftActorAndCritics) -> Callable[[int], Batch]:
        return self._corrected_batches()

    def _corrected_batches(self) -> Callable[[int], Batch]:
        """Each batch comes after one step of the classifiers, on it and on as many of the target's transitions."""
        buffers = self.source_buffer, self.replay_buffer
        samplers = [self._sampler(buffer) for buffer in buffers]

        def draw(size: int) -> Batch:
            source, target = (
                sample(uniform_slots(buffer, self._generator, size))
                for sample, buffer in zip(samplers, buffers, strict=True)
            )
            rows = np.concatenate([transition_rows(source), transition_rows(target)])
            self.logger.record("train/classifier_loss", self._train_classifiers(rows))
            if self.num_timesteps < self.correction_starts:
                return source
            corrections = self._corrections(rows[:size])
            self.logger.record("train/reward_correction", float(corrections.mean()))
            return source._replace(rewards=source.rewards + np.float32(self.correction_weight) * corrections)

        return draw

    def _train_classifiers(self, rows: np.ndarray) -> float:
        classifiers, noise = self.policy.classifiers, np.float32(self.classifier_noise)
        parts = (rows[:, : classifiers.prior_inputs], rows)
        inputs = [part + noise * self._generator.standard_normal(part.shape, np.float32) for part in parts]
        if isinstance(networks := self._compiled, CompiledDARC):
            optimizer = networks.classifier_optimizer.for_kernels()
            return kernels.update(optimizer, networks.prior, networks.evidence, *inputs)
        return descend(classifiers.optimizer, classifiers.loss(*map(self._tensor, inputs)))

    def _corrections(self, rows: np.ndarray) -> np.ndarray:
        if isinstance(networks := self._compiled, CompiledDARC) and networks.classifier_weights.is_intact():
            return kernels.corrections(networks.classifier_weights.flat, networks.evidence, rows)
        with torch.no_grad():
            return self.policy.classifiers.corrections(self._tensor(rows)).cpu().numpy()
