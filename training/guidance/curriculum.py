"""Moves a run through easier tasks, to the one that it is scored on."""

from itertools import islice
from statistics import fmean
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from rlathlon.adapters import Task, find_task
from rlathlon.common.info_keys import PHASE
from rlathlon.training.params.guidance import CurriculumSettings


def phase_task(task: Task, options: dict[str, Any] | None) -> Task:
    return find_task(task.id, task.options | (options or {}))


class Curriculum(BaseCallback):
    """Each environment finishes its episode first. A phase begins when all of them have moved on."""

    needs_steps = False

    def __init__(self, settings: CurriculumSettings) -> None:
        super().__init__()
        self._settings, self._phases = settings, settings.phases
        self._phase, self._began_at, self._is_moving_on = 0, 0, False

    def state(self) -> tuple[int, int, bool]:
        return self._phase, self._began_at, self._is_moving_on

    def restore(self, state: tuple[int, int, bool]) -> None:
        self._phase, self._began_at, self._is_moving_on = state

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        self.logger.record("curriculum/phase", self._phase)

    def _on_rollout_start(self) -> None:
        venv = self.training_env
        if self._is_moving_on and min(venv.get_attr("phase")) > self._phase:
            self._begin_phase()
        elif not self._is_moving_on and self._phase < len(self._phases) and self._is_passed():
            self._is_moving_on = True
            venv.env_method("set_wrapper_attr", "wanted", self._phase + 1)

    def _is_passed(self) -> bool:
        phase = self._phases[self._phase]
        if phase.steps is not None and self.model.num_timesteps - self._began_at >= phase.steps:
            return True
        if phase.score is None:
            return False
        latest = islice(reversed(self.model.ep_info_buffer or ()), phase.episodes)
        scores = [episode["r"] for episode in latest if episode["info"].get(PHASE) == self._phase]
        return len(scores) == phase.episodes and fmean(scores) >= phase.score

    def _begin_phase(self) -> None:
        model: Any = self.model
        settings, steps = self._settings, model.num_timesteps
        if settings.reset_replay:
            model.forget_replay()
        if settings.reset_exploration:
            model.restart_exploration()
        if settings.reset_replay or settings.reset_exploration:  # the same random steps as at the start
            model.learning_starts += steps - self._began_at
        self._phase, self._began_at, self._is_moving_on = self._phase + 1, steps, False
