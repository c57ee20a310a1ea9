"""Gives a run the help that its settings ask for."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from rlathlon.adapters import Task
from rlathlon.adapters.abilities import OnAGrid
from rlathlon.adapters.wrappers.wrapping import Part, Wrapping
from rlathlon.algorithms.advising.callback import Advising
from rlathlon.algorithms.advising.lessons import lessons_of_endings, lessons_of_returns
from rlathlon.algorithms.coach import Coach, Coached
from rlathlon.common.resources import cpu_seconds
from rlathlon.common.seeding import Role, derive_seed
from rlathlon.tracking.costs import Cost, cost_of_runs
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.devices import acting_device
from rlathlon.training.guidance.datasets import open_dataset, read_dataset
from rlathlon.training.guidance.other_runs import FinishedRun
from rlathlon.training.params.settings import Settings
from rlathlon.training.spec import DATASET, PLANNER


@dataclasses.dataclass
class Guidance:
    """`sources` has the folder of each key that the settings name. `tell` gets what the user should hear."""

    task: Task
    settings: Settings
    seed: int
    sources: Mapping[str, Path]
    check: Callable[[], None]
    tell: Callable[[str], None]
    _runs: dict[str, FinishedRun] = dataclasses.field(default_factory=dict)
    _cpu_seconds: float = 0.0  # of their play, and of training a coach

    def wrappers(self) -> list[Part]:
        """A resumed run trains the same coach again."""
        if (chosen := self.settings.runner.coach) is None:
            return []
        gamma, reference = self.settings.gamma, self.task.reference()
        noises = np.linspace(0, chosen.noise, chosen.episodes).tolist()
        expert, began = self._run(chosen.expert), cpu_seconds()
        episodes = expert.play(self.task, noises, self.seed, self.check)
        if chosen.judges_endings:
            solved = reference.solved if reference else None
            lessons = lessons_of_endings(episodes, gamma, solved if chosen.good_score is None else chosen.good_score)
        else:
            lessons = lessons_of_returns(episodes, gamma)
        if not lessons.slope:
            self._cpu_seconds += cpu_seconds() - began
            seen = "terminated" if chosen.judges_endings else "did better than going on at the usual reward"
            self.tell(f"warning: none of the expert's episodes {seen}, so the coach ADDS NOTHING to the rewards")
            return []
        with self.task.make() as env:
            seed, labelled = derive_seed(self.seed, Role.COACH), list(zip(episodes, lessons.labels, strict=True))
            coach, explained = Coach.fitted(env.observation_space, labelled, chosen.window, chosen.updates, seed)
        self._cpu_seconds += cpu_seconds() - began
        good = sum(bool(marks.max() > 0) for marks in lessons.labels)
        self.tell(
            f"the coach has seen {good} of {len(episodes)} episodes go well, and explains {explained:.0%} of its labels"
        )
        # Discounted differences cancel, and a learner with replay forgets them before it has found the reward.
        offset, discount = (lessons.offset, gamma) if chosen.judges_endings else (0.0, 1.0)
        line = {"offset": chosen.weight * offset, "slope": chosen.weight * lessons.slope}
        return [Part(Coached, {"coach": coach, "gamma": discount} | line)]

    def callbacks(self) -> list[BaseCallback]:
        if self.settings.runner.advising is None:
            return []
        asking = dataclasses.asdict(self.settings.runner.advising)
        grid = self.task if isinstance(self.task, OnAGrid) else None
        key = asking.pop("teacher")
        teacher = grid.planner() if grid and key == PLANNER else self._run(key).teacher()
        is_plain = self.settings.wrapping == Wrapping()
        return [Advising(teacher, landmarks=grid.landmarks() if grid and is_plain else None, **asking)]

    def start(self, model: Any) -> None:
        """What a new run gets once. A checkpoint has it already."""
        runner = self.settings.runner
        if runner.start_from is not None:
            self._run(runner.start_from).lend_weights(model)
        if (chosen := runner.data) is None:
            return
        data: Any
        if chosen.source.startswith(DATASET):
            data = read_dataset(self.sources[chosen.source])
        elif chosen.replay:
            data = self._run(chosen.source).replay()
        else:
            source, began = self._run(chosen.source), cpu_seconds()
            data = source.play(self.task, [chosen.noise] * chosen.episodes, self.seed, self.check)
            self._cpu_seconds += cpu_seconds() - began
        model.preload(data, offline=chosen.offline, constraint=chosen.constraint)
        self.tell(f"the replay buffer starts with {model.replay_buffer.size() * model.n_envs:,} recorded steps")

    def _run(self, key: str) -> FinishedRun:
        if key not in self._runs:
            self._runs[key] = FinishedRun(RunFolder(self.sources[key]), device=acting_device(self.settings.device))
        return self._runs[key]

    def borrowed(self) -> Cost:
        """What its sources cost, with what they have done for this run so far."""
        datasets = [open_dataset(folder).total_steps for key, folder in self.sources.items() if key.startswith(DATASET)]
        played = sum(run.steps_played for run in self._runs.values())
        others = cost_of_runs(folder for key, folder in self.sources.items() if not key.startswith(DATASET))
        return Cost(others.steps + played + sum(datasets), others.cpu_seconds + self._cpu_seconds)
