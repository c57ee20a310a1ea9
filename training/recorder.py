"""Writes a run's curves to its journal, and keeps its best model."""

import numbers
import time
from collections.abc import Callable
from statistics import fmean
from typing import Any, cast

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import KVWriter

from rlathlon.adapters.abilities import situation_of, task_at
from rlathlon.adapters.wrappers.wrapping import Wrapping
from rlathlon.algorithms.base.stock import actors_of
from rlathlon.common.files import read_json, write_json
from rlathlon.common.seeding import Role
from rlathlon.tracking.journal import Record
from rlathlon.training.attempt import Attempt
from rlathlon.training.divergence import require_finite
from rlathlon.training.persistence.saved_models import SITUATION, save_model
from rlathlon.training.scoring.evaluation import Episodes, Evaluator, info_means

# MLflow takes in a few thousand points a second, so a curve is thinned to this many.
TRAINING_RECORDS = 100


class Recorder(KVWriter):
    """What is recorded depends on the step count alone, never on the clock, so a resumed run draws the same curves."""

    def __init__(self, attempt: Attempt, model: BaseAlgorithm, wrapping: Wrapping) -> None:
        self._spec, self._folder, self._check_inputs = attempt.spec, attempt.folder, attempt.guard.check
        self._model, self._wrapping = model, wrapping
        self._evaluator: Evaluator | None = None
        self._situation: dict[str, Any] = {}
        self._stride = -(-attempt.spec.steps // TRAINING_RECORDS)
        self._logged: dict[str, Any] = {}
        self._trained_at, self._evaluated_at, self._offered_step = 0, -1, -1
        self.latest_score: float | None = None
        self._models_up_to = 0  # the step up to which the models along the way are kept
        self._area = 0.0  # under the evaluation curve so far

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0) -> None:
        """SB3's logger hands over what the algorithm has logged."""
        self._logged.update(key_values)

    def close(self) -> None:
        if self._evaluator is not None:
            self._evaluator.close()
        self._evaluator = None

    def is_due(self) -> bool:
        return self._model.num_timesteps >= self.next_due()

    def next_due(self) -> int:
        """The step count from which there is something to record."""
        evaluation = self._spec.evaluation
        regular = [(self._trained_at, self._stride), (self._evaluated_at, evaluation.every)]
        if every := self._spec.checkpointing.models_every:
            regular.append((self._models_up_to, every))
        rungs = (step for step in evaluation.also_at if step > self._evaluated_at)
        return min(*((previous // interval + 1) * interval for previous, interval in regular), *rungs)

    def _is_evaluation_due(self, interval: int) -> bool:
        rungs = self._spec.evaluation.also_at
        is_at_a_rung = any(self._evaluated_at < step <= self._model.num_timesteps for step in rungs)
        return is_at_a_rung or self._passed(self._evaluated_at, interval)

    def record(self, cpu_seconds: float, check: Callable[[], None], *, last: bool = False) -> None:
        steps, every = self._model.num_timesteps, self._spec.checkpointing.models_every
        if every and self._passed(self._models_up_to, every):
            self._keep_model(steps // every * every)
        if self._passed(self._trained_at, 1 if last else self._stride):
            self._folder.journal.append(Record("train", steps, time.time(), cpu_seconds, self._training_metrics()))
            self._trained_at, self._logged = steps, {}
        if self._is_evaluation_due(1 if last else self._spec.evaluation.every):
            self._folder.journal.append(Record("eval", steps, time.time(), cpu_seconds, self._evaluate(check)))
            self._evaluated_at = steps

    def state(self) -> dict[str, Any]:
        return {
            "logged": self._logged_numbers(),
            "trained_at": self._trained_at,
            "evaluated_at": self._evaluated_at,
            "offered_step": self._offered_step,
            "latest_score": self.latest_score,
            "area": self._area,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._logged, self.latest_score = dict(state["logged"]), state["latest_score"]
        self._trained_at, self._evaluated_at = state["trained_at"], state["evaluated_at"]
        self._offered_step, self._area = state["offered_step"], state["area"]
        self._models_up_to = self._model.num_timesteps

    def _keep_model(self, mark: int) -> None:
        self._models_up_to = self._model.num_timesteps
        require_finite(self._model)
        self._present_evaluator()
        self._check_inputs()
        (files := self._folder.model_at(mark, self._models_up_to)).model.parent.mkdir(parents=True, exist_ok=True)
        save_model(self._model, files)

    def _passed(self, previous: int, interval: int) -> bool:
        """Whether a multiple of `interval` has gone by since step `previous`."""
        return self._model.num_timesteps // interval > previous // interval

    def _logged_numbers(self) -> dict[str, float]:
        # SB3 holds the last update's values back until after the next rollout; they belong to this step.
        logged = self._logged | self._model.logger.name_to_value
        timeless = {key: value for key, value in logged.items() if not key.startswith("time/")}
        return {key: float(value) for key, value in timeless.items() if isinstance(value, numbers.Real)}

    def _training_metrics(self) -> dict[str, float]:
        metrics, episodes = self._logged_numbers(), self._model.ep_info_buffer
        self._model.logger.dump(self._model.num_timesteps)
        if episodes:
            rollout = {"ep_rew_mean": fmean(e["r"] for e in episodes), "ep_len_mean": fmean(e["l"] for e in episodes)}
            metrics |= {f"rollout/{key}": value for key, value in (rollout | info_means(episodes)).items()}
        return metrics

    def _present_evaluator(self) -> Evaluator:
        """For the task as it stands now. The model's files get to know that too, so that they are scored alike."""
        model, task = self._model, self._spec.task
        situation = situation_of(task, cast(Any, model.env).unwrapped.envs[0])
        if situation:
            setattr(model, SITUATION, situation)
        if self._evaluator is None or situation != self._situation:
            self.close()
            self._evaluator = Evaluator(task_at(task, situation).make, model.get_vec_normalize_env(), self._wrapping)
            self._situation = situation
        return self._evaluator

    def _evaluate(self, check: Callable[[], None]) -> dict[str, float]:
        model = self._model
        require_finite(model)
        played = self._play(check)
        area, steps = self._area, model.num_timesteps
        if self.latest_score is not None:
            area += (self.latest_score + played.score) / 2 * (steps - self._evaluated_at)
        self._keep_if_best(played.score, model.num_timesteps)
        # An algorithm's own evaluator has other episodes, so its choice must prove itself on these.
        if (actors := actors_of(model)) and actors.best_weights is not None and actors.best_step != self._offered_step:
            with actors.using_best():
                self._keep_if_best(self._play(check).score, actors.best_step)
            self._offered_step = actors.best_step
        self._area, self.latest_score = area, played.score  # only now: a stop may break off the episodes above
        metrics = played.metrics() | {"auc": area / steps if steps else played.score}
        return {f"eval/{key}": value for key, value in metrics.items()}

    def _play(self, check: Callable[[], None]) -> Episodes:
        seed, settings, role = self._spec.seed, self._spec.evaluation, Role.PERIODIC_EVALUATION
        evaluator = self._present_evaluator()
        played = evaluator.evaluate(self._model, seed, role, settings.episodes, settings.deterministic, check)
        self._check_inputs()
        return played

    def _keep_if_best(self, score: float, step: int) -> None:
        best = read_json(self._folder.best_score)
        # Of equal scores the later wins: on a task with a ceiling, the first to touch it is seldom the steadiest.
        if best is None or (score, step) > (best["score"], best["step"]):
            save_model(self._model, self._folder.best)
            write_json(self._folder.best_score, {"step": step, "score": score})
