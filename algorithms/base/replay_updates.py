"""The loop of gradient steps that all off-policy learners share."""

from collections.abc import Iterable
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

import torch
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples

from rlathlon.algorithms.base.off_policy import CompiledOffPolicy
from rlathlon.algorithms.binding.limits import passed_over
from rlathlon.algorithms.buffers.frame_replay import shift_in_place, shift_samples
from rlathlon.algorithms.buffers.hindsight import draw_rows, has_an_episode
from rlathlon.algorithms.buffers.mirroring import NormalizedReflection, Reflection, reflections, with_mirror_images
from rlathlon.algorithms.buffers.replay import ReplayBatch, ReplayBatches
from rlathlon.algorithms.loops.mirroring import mirrored
from rlathlon.tape.taped import Results, Taped


class ReplayLearner(CompiledOffPolicy):
    mirror = False
    _mirrors: tuple[Reflection, Reflection] | None = None

    def _setup_model(self) -> None:
        self._find_mirrors()  # before the first update is traced
        super()._setup_model()

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        self._find_mirrors()
        return super()._setup_learn(*args, **kwargs)

    def _find_mirrors(self) -> None:
        self._mirrors = reflections(self.env, self._vec_normalize_env) if self.mirror and self.env else None

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_mirrors"]

    def _update(self, batch: ReplayBatch, is_whole: bool) -> None:
        """One gradient step. One that is not whole leaves out what happens only now and then."""
        raise NotImplementedError

    def _cadence(self) -> tuple[int, bool]:
        """One gradient step in so many is whole. They are counted over all updates, or else within each `train`."""
        return 1, False

    @mirrored
    def _is_whole(self, step: int) -> bool:
        """For the next gradient step, which has this number within its `train`."""
        every, counts_all = self._cadence()
        return (self._n_updates + 1 if counts_all else step) % every == 0

    def _kinds_of_step(self) -> list[bool]:
        return [True] if self._cadence()[0] == 1 else [True, False]

    def _prepared(self, batch: ReplayBatch) -> ReplayBatch:
        """With the rewards that it learns from."""
        return batch

    def _for_losses(self, batch: ReplayBatch) -> ReplayBatch:
        batch = self._prepared(batch)
        return batch if self._mirrors is None else with_mirror_images(batch, self._mirrors)

    def _new_batches(self, size: int) -> ReplayBatches:
        return ReplayBatches(self.replay_buffer, size, self._vec_normalize_env)

    @mirrored
    def _draw(self, batches: ReplayBatches, size: int) -> None:
        draw_rows(batches, self.replay_buffer, self._generator, size, self._vec_normalize_env)

    def _sample_in_torch(self, size: int) -> Any:
        return self.replay_buffer.sample(size, env=self._vec_normalize_env)

    @mirrored
    def _note(self, results: Results) -> None:
        """After each gradient step."""

    def _discounts(self, batch: ReplayBatch) -> torch.Tensor:
        """Of the next state's value: 0 after a true end."""
        return (1 - batch.dones) * (self.gamma if batch.discounts is None else batch.discounts)

    def _on_batch(self, batch: ReplayBatch, is_whole: bool) -> None:
        self._update(self._for_losses(batch), is_whole)

    def _update_tape(self, size: int, is_whole: bool) -> tuple[ReplayBatches, Taped]:
        def make() -> tuple[ReplayBatches, Taped]:
            batches = self._kept(("batches", size), partial(self._new_batches, size))
            function = partial(self._logged, self._on_batch, batches.tensors, is_whole)
            return batches, self._new_tape(function, training=True)

        return self._binding.kept.get((size, is_whole)) or self._kept((size, is_whole), make)

    def _update_tapes(self) -> Iterable[Taped]:
        return [self._update_tape(self.batch_size, is_whole)[1] for is_whole in self._kinds_of_step()]

    def _can_sample(self) -> bool:
        """Hindsight must wait for the end of the first episode, where SB3 fails."""
        return not isinstance(self.replay_buffer, HerReplayBuffer) or has_an_episode(self.replay_buffer)

    def _draws_own_batches(self) -> bool:
        return self._fits()

    def _leaves_training_to_sb3(self) -> bool:
        return passed_over(self, ["train"]) is not None

    @mirrored
    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        self._binding.has_updated = True
        if not self._can_sample():
            return
        if self._mirrors and isinstance(self._mirrors[0], NormalizedReflection) and self._vec_normalize_env:
            self._mirrors[0].follow(self._vec_normalize_env)
        draws_own = self._draws_own_batches()
        if not draws_own and self._leaves_training_to_sb3():
            self._train_as_sb3_does(gradient_steps, batch_size)
            return
        self._update_learning_rate(self._optimizers())
        if not draws_own:
            self._set_mode(training=True)
        logs: dict[str, list[float]] = {}
        with self._binding.lull:
            for step in range(gradient_steps):
                results = self._gradient_step(batch_size, self._is_whole(step), draws_own)
                self._n_updates += 1
                self._note(results)
                for name, value in results.items():
                    if name[0] != "_":
                        logs.setdefault(name, []).append(float(value))
        self._record_training({name: sum(values) / len(values) for name, values in logs.items()})

    def _record_training(self, means: dict[str, float]) -> None:
        record = self.logger.record
        record("train/n_updates", self._n_updates, exclude="tensorboard")
        for name, mean in means.items():
            record(f"train/{name}", mean)

    def _gradient_step(self, size: int, is_whole: bool, draws_own: bool) -> Results:
        if not draws_own:
            logged = self._logged(self._on_batch, self._torch_batch(size), is_whole)
            return {name: value.cpu().numpy() for name, value in logged.items()}
        batches, taped = self._update_tape(size, is_whole)
        self._draw(batches, size)
        if self.random_shift:
            shift_in_place(batches.tensors, self.observation_space, self.random_shift, self._generator)
        return taped(self._generator)

    def _torch_batch(self, size: int) -> Any:
        batch = self._sample_in_torch(size)
        if type(batch) in (ReplayBufferSamples, DictReplayBufferSamples):  # a user's buffer may add fields
            batch = ReplayBatch(*batch)
        pad = self.random_shift
        return shift_samples(batch, self.observation_space, pad, self._generator) if pad else batch

    def _train_as_sb3_does(self, gradient_steps: int, batch_size: int) -> None:
        """For a user's class among the later bases. SB3's `train` calls the buffer's `sample` and nothing else."""
        buffer = self.replay_buffer

        def sample(size: int, env: Any = None) -> Any:
            self.replay_buffer = buffer
            batch, self.replay_buffer = self._for_losses(self._torch_batch(size)), stand_in
            return batch

        stand_in = cast(Any, SimpleNamespace(sample=sample))
        self.replay_buffer = stand_in if self._changes_batches() else buffer
        try:
            with self._in_its_precision():
                super().train(gradient_steps, batch_size)
        finally:
            self.replay_buffer = buffer

    def _changes_batches(self) -> bool:
        return bool(self.random_shift or self.mirror) or type(self)._prepared is not ReplayLearner._prepared
