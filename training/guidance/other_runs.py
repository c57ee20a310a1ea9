"""What a finished run can give another: its policy, its weights, new episodes and its replay."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from rlathlon.adapters import Task, find_task
from rlathlon.adapters.wrappers.wrapping import Env, Step
from rlathlon.algorithms.advising.callback import teacher_of
from rlathlon.algorithms.base.stock import abilities_of
from rlathlon.algorithms.binding.acting import Actor
from rlathlon.algorithms.buffers.experience import Episode, Transitions, each_part
from rlathlon.algorithms.buffers.frame_replay import FrameArray
from rlathlon.common.errors import InputError
from rlathlon.common.inputs.imports import searching
from rlathlon.common.seeding import Role, derive_seed
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.params.reading import resolve_settings
from rlathlon.training.persistence.checkpoint_files import CheckpointFiles, DamagedError
from rlathlon.training.persistence.inert_pickles import NeedsTrustError, frames_or_array, rebuild
from rlathlon.training.persistence.saved_models import SavedModel, load_normalizer
from rlathlon.training.scoring.evaluation import Evaluator
from rlathlon.training.scoring.rescoring import spec_as_moved


class _EpisodeRecorder(gym.Wrapper[Any, Any, Any, Any]):
    """Next to the simulator. Episode k has a random action with the chance `noises[k]`."""

    def __init__(self, env: Env, noises: Sequence[float], seed: int) -> None:
        super().__init__(env)
        self._noises, self._generator, self.episodes = noises, np.random.default_rng(seed), list[Episode]()
        env.action_space.seed(seed + 1)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._seen, self._steps = [each_part(np.copy, observation)], list[tuple[Any, ...]]()
        return observation, info

    def step(self, action: Any) -> Step:
        if self._generator.random() < self._noises[len(self.episodes)]:
            has_masks = self.env.has_wrapper_attr("action_masks") and isinstance(self.action_space, gym.spaces.Discrete)
            mask = np.asarray(self.env.get_wrapper_attr("action_masks")(), np.int8) if has_masks else None
            action = self.action_space.sample(mask)
        observation, reward, terminated, truncated, _ = result = self.env.step(action)
        self._seen.append(each_part(np.copy, observation))
        self._steps.append((np.copy(action), float(reward), bool(terminated), bool(truncated)))
        if terminated or truncated:
            observations = each_part(lambda *rows: np.stack(rows), *self._seen)
            self.episodes.append(Episode._make([observations, *map(np.array, zip(*self._steps, strict=True))]))
        return result


class FinishedRun:
    def __init__(
        self, folder: RunFolder, *, best: bool = False, trust_pickles: bool = False, device: str | None = None
    ) -> None:
        self._files = folder.best if best else folder.final
        if not self._files.model.exists():
            raise InputError(f"{folder.path}: has no {self._files.model.name}. Name a run that is done.")
        self.folder, self.spec = folder, spec_as_moved(folder)
        with searching(self.spec["folder"]):
            self.settings = resolve_settings(self.spec["algorithm"], self.spec["params"])
            saved = SavedModel(self._files.model, trust_pickles=trust_pickles, of_a_run=True)
            self.model = saved.load(self.settings.algorithm_class, device)
        self.steps_played = 0

    @cached_property
    def normalizer(self) -> Any:
        return load_normalizer(self._files.normalizer) if self.settings.normalization else None

    def task(self, options: dict[str, Any]) -> Task:
        with searching(self.spec["folder"]):
            return find_task(self.spec["task"], self.spec["options"] | options)

    def teacher(self) -> Actor:
        return teacher_of(self.model, self.normalizer and self.normalizer.normalize_obs)

    def lend_weights(self, model: BaseAlgorithm) -> None:
        """With the statistics that its observations were scaled by. The optimisers start afresh."""
        model.policy.load_state_dict(self.model.policy.state_dict())
        if adopt_policy := abilities_of(type(model)).adopt_policy:
            adopt_policy(model)
        if (normalizer := model.get_vec_normalize_env()) is not None and normalizer.norm_obs:
            normalizer.obs_rms = self.normalizer.obs_rms

    def play(
        self, task: Task, noises: Sequence[float], seed: int, check: Callable[[], None] = lambda: None
    ) -> list[Episode]:
        """One episode for each noise, as the task gave it. Their seeds are none that a score comes from."""
        recorder = _EpisodeRecorder(task.make(), noises, derive_seed(seed, Role.RECORDING, 2**31))
        with closing(Evaluator(lambda: recorder, self.normalizer, self.settings.wrapping)) as evaluator:
            evaluator.evaluate(self.model, seed, Role.RECORDING, len(noises), task.deterministic, check)
        if len(recorder.episodes) != len(noises):
            raise InputError(f"{self.folder.path}: its wrappers end episodes early, so they cannot be recorded whole.")
        self.steps_played += sum(len(episode.rewards) for episode in recorder.episodes)
        return recorder.episodes

    def replay(self) -> Transitions:
        """From the checkpoint at its end, oldest first."""
        try:
            stored = CheckpointFiles(self.folder).read_as_data(self.model.num_timesteps)
            replay = stored.head["learner"]["replays"]["replay_buffer"]
            fields = {name: rebuild(replay["fields"][name]) for name in ("buffer_size", "pos", "full", "obs_shape")}
            tables = (block.state["tables"] for block in stored.read_blocks(replay["blocks"]))
            blocks = [{place: frames_or_array(table) for place, table in each.items()} for each in tables]
        except (DamagedError, KeyError, NeedsTrustError):
            raise InputError(no_replay(self.folder)) from None
        rows = np.roll(np.arange(fields["buffer_size"]), -fields["pos"]) if fields["full"] else np.arange(fields["pos"])

        def by_environment(name: str) -> Any:
            keys = [key for own, key in blocks[0] if own == name]
            parts = {key: np.concatenate([block[name, key] for block in blocks])[rows] for key in keys}
            return each_part(lambda table: _flattened(table, fields["obs_shape"]), parts.get(None, parts))

        names = ("observations", "actions", "rewards", "next_observations", "dones", "timeouts")
        seen, actions, rewards, after, dones, timeouts = map(by_environment, names)
        is_cut_off = (timeouts > 0) | (np.arange(1, len(rewards) + 1) % len(rows) == 0)
        if isinstance(self.model.action_space, gym.spaces.Box):
            actions = self.model.policy.unscale_action(actions.reshape(-1, *self.model.action_space.shape))
        return Transitions(seen, actions, rewards, after, (dones > 0) & (timeouts == 0), is_cut_off)


def no_replay(folder: RunFolder) -> str:
    mend = "Delete that folder, and run it again with `checkpoint: {keep: true}`."
    return f"{folder.path}: has kept no replay buffer, or a damaged one. {mend}"


def _flattened(table: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """From (rows, environments, ...) to one environment's rows after another's."""
    flat = table.swapaxes(0, 1).reshape(-1, *table.shape[2:])
    if not flat.dtype.hasobject:
        return flat
    frames = FrameArray(0, shape, [()])
    frames.channels = flat[:, None]
    return frames[np.arange(len(flat)), 0]
