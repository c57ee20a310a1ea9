"""Runs a study's trials: it asks for one when a core is free, and decides when all of a stage's runs are there.

What a trial needs next is worked out from its database and the run folders alone, so a killed search just goes on.
"""

import dataclasses
import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from optuna import Study
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from rlathlon.common.errors import InputError
from rlathlon.reports.statistics.scales import Scale
from rlathlon.suites.coordinator import Coordinator
from rlathlon.suites.planning.identities import enrol
from rlathlon.tracking.manifest import Member, trial_label
from rlathlon.training.events import Cause, Event
from rlathlon.training.spec import RunSpec
from rlathlon.tuning.plan import StudyPlan
from rlathlon.tuning.pruners import Stage
from rlathlon.tuning.records import describe_outcome, study_manifest
from rlathlon.tuning.scores import evaluated_at, mean_score, run_score, with_comparable_curves

SECONDS = "seconds"  # the study's attribute with the time that its search has taken


@dataclass
class _Trial:
    number: int
    runs: list[tuple[Member, RunSpec]]  # seed by seed
    stage: int  # the index of the one that is being worked on


class Search:
    def __init__(
        self, plan: StudyPlan, storage: RDBStorage, study: Study, scales: Mapping[str, Scale], coordinator: Coordinator
    ) -> None:
        self._plan, self._storage, self._study, self._scales = plan, storage, study, scales
        self._store, self._executor, self._observer = coordinator.store, coordinator.executor, coordinator.observer
        self._study_id = storage.get_study_id_from_name(study.study_name)
        self._pruner = plan.settings.pruner.for_optuna()
        self._stages = plan.settings.pruner.stages(len(plan.example.manifest.members), plan.rungs)
        self._active: dict[int, _Trial] = {}
        self._queued: set[str] = set()
        self._errors: dict[str, str] = {}  # of the runs that have failed in this command
        self._began, self._seconds_before = time.monotonic(), float(study.user_attrs.get(SECONDS, 0))
        self._ended_here = 0

    def run(self, notice: Callable[[str], None]) -> None:
        """`notice` hears of each run that has changed."""
        try:
            for trial in self._study.get_trials(states=[TrialState.RUNNING]):
                self._observer.note(f"trial {trial.number} goes on")
                self._take_up(trial)
            self._fill()
            cores = self._executor.cores
            for event in self._executor.events():
                notice(event.run_id)
                self._hear(event)
                if cores != (cores := self._executor.cores):  # workers have joined a cluster
                    self._fill()
        finally:
            self._record()

    def _seconds(self) -> float:
        return self._seconds_before + time.monotonic() - self._began

    def _hear(self, event: Event) -> None:
        concerned = [trial for trial in self._active.values() if any(m.id == event.run_id for m, _ in trial.runs)]
        if event.kind == "note" and concerned and event.cause is not Cause.EXACT_RESUME:
            self._observer.note(f"trial {concerned[0].number}, run {event.run_id}: {event.message}")
        if not event.is_last or event.kind == "busy":
            return
        if event.cause in (Cause.DISK_FULL, Cause.SERVER_DOWN):  # it would use up every trial that is left
            raise OSError(event.detail)
        if event.cause is Cause.INPUTS_CHANGED:
            raise _changed(event.detail)
        self._queued.discard(event.run_id)
        if event.kind == "failed":
            self._errors[event.run_id] = event.message
        for trial in concerned:
            self._push(trial)
        self._fill()

    def _fill(self) -> None:
        limit, trials = self._plan.settings.time_limit or math.inf, self._plan.trials or math.inf
        while self._executor.has_room() and len(self._study.get_trials(deepcopy=False)) < trials:
            if self._seconds() >= limit:
                return
            sampler = self._plan.settings.sampler
            self._study.add_trial(
                sampler.draw(self._study, self._plan.space, self._plan.first_points, self._plan.worker)
            )
            self._take_up(self._study.get_trials(deepcopy=False)[-1])

    def _take_up(self, trial: FrozenTrial) -> None:
        for spec in self._plan.one_run_per_task().values():
            if file := spec.inputs.changed():
                raise _changed(file)
        values = self._plan.space.values(trial.params)
        self._set(trial.number, {"settings": values})
        try:
            runs = self._plan.runs({trial_label(trial.number): self._plan.entry(values)})
        except InputError as error:
            self._end(trial.number, TrialState.FAIL, [], {"error": " ".join(error.problems)})
            return
        if self._plan.settings.metric == "auc" or any(stage.steps for stage in self._stages):
            runs = with_comparable_curves(evaluated_at(self._plan.rungs, runs), self._store)
        enrol(runs.specs.values(), self._store)
        members = sorted(runs.manifest.members, key=lambda member: (member.seed, member.task))
        self._set(trial.number, {"runs": [dataclasses.asdict(member) for member in members]})
        # The last stage that has its value may lack its decision.
        stage = max(0, len(trial.intermediate_values) - 1)
        self._active[trial.number] = _Trial(trial.number, [(m, runs.specs[m.id]) for m in members], stage)
        self._record()
        self._push(self._active[trial.number])

    def _push(self, trial: _Trial) -> None:
        """Take the trial as far as its runs allow, and queue those that it then waits for."""
        while trial.number in self._active:
            stage = self._stages[trial.stage]
            runs = trial.runs[stage.runs]
            scores = [self._score(member, spec, stage) for member, spec in runs]
            missing = [(member, spec) for (member, spec), score in zip(runs, scores, strict=True) if score is None]
            if self._ends_in_failure(trial, [member for member, _ in missing]):
                return
            for member, spec in missing:
                if spec.id not in self._queued:
                    self._queued.add(spec.id)
                    self._executor.advance(spec, stage.steps.get(member.task))
            # A run that has its value but is still saving would be taken for one that was cut off.
            if missing or any(spec.id in self._queued for _, spec in runs):
                return
            self._decide(trial, self._mean(runs, scores))

    def _score(self, member: Member, spec: RunSpec, stage: Stage) -> float | None:
        return run_score(spec, self._store.run(spec.id), self._plan.settings.metric, stage.steps.get(member.task))

    def _mean(self, runs: list[tuple[Member, RunSpec]], scores: Iterable[float | None]) -> float:
        pairs = [(member.task, score) for (member, _), score in zip(runs, scores, strict=True) if score is not None]
        assert len(pairs) == len(runs)
        return mean_score(pairs, self._scales)

    def _ends_in_failure(self, trial: _Trial, unfinished: list[Member]) -> bool:
        for member in unfinished:
            who = f"{member.task} seed {member.seed}"
            if self._store.run(member.id).written_status().diverged:
                worst = [-math.inf, math.inf][: len(self._plan.settings.objective)]
                self._end(trial.number, TrialState.COMPLETE, worst, {"diverged": who})
                return True
            if member.id in self._errors:
                self._end(trial.number, TrialState.FAIL, [], {"error": f"{who}: {self._errors[member.id]}"})
                return True
        return False

    def _decide(self, trial: _Trial, value: float) -> None:
        settings, is_last = self._plan.settings, trial.stage == len(self._stages) - 1
        trial_id = self._trial_id(trial.number)
        if self._pruner and trial.stage + 1 not in self._storage.get_trial(trial_id).intermediate_values:
            self._storage.set_trial_intermediate_value(trial_id, trial.stage + 1, value)
        if is_last:
            scores = [self._score(member, spec, self._stages[-1]) for member, spec in trial.runs]
            statuses = [self._store.run(spec.id).written_status() for _, spec in trial.runs]
            cost = sum(status.cpu_seconds for status in statuses) / len(statuses)
            longest = max(status.steps / spec.steps for status, (_, spec) in zip(statuses, trial.runs, strict=True))
            values = [self._mean(trial.runs, scores), cost][: len(settings.objective)]
            details = {"scores": scores, "cpu_seconds": cost, "overshoot": longest - 1}
            self._end(trial.number, TrialState.COMPLETE, values, details)
        elif self._pruner and self._pruner.prune(self._study, self._storage.get_trial(trial_id)):
            self._end(trial.number, TrialState.PRUNED, [], {})
        else:
            trial.stage += 1

    def _end(self, number: int, state: TrialState, values: list[float], attributes: Mapping[str, Any]) -> None:
        self._set(number, attributes)
        ended = self._study.tell(number, values or None, state)
        if trial := self._active.pop(number, None):
            wanted = {member.id for other in self._active.values() for member, _ in other.runs}
            self._queued.difference_update(self._executor.cancel({member.id for member, _ in trial.runs} - wanted))
        self._ended_here += 1
        trials = self._record()
        self._observer.note(describe_outcome(ended, trials, len(self._stages)))
        count, total = sum(trial.state.is_finished() for trial in trials), self._plan.trials
        left = [(time.monotonic() - self._began) / self._ended_here * (total - count)] if total else []
        left += [self._plan.settings.time_limit - self._seconds()] if self._plan.settings.time_limit else []
        self._observer.searching(self._study.study_name, count, total or len(trials), max(0.0, min(left)))

    def _record(self) -> list[FrozenTrial]:
        """Bring the study's time and its manifest up to date."""
        self._study.set_user_attr(SECONDS, self._seconds())
        trials = self._study.get_trials(deepcopy=False)
        self._store.save_manifest(study_manifest(self._plan, trials))
        return trials

    def _trial_id(self, number: int) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._study_id, number)

    def _set(self, number: int, attributes: Mapping[str, Any]) -> None:
        for key, value in attributes.items():
            self._storage.set_trial_user_attr(self._trial_id(number), key, value)


def _changed(file: str) -> OSError:
    return OSError(
        f"{file} has changed since this search began. Trials from before and after could not be compared. "
        "Undo that and go on, or give the study another `name`."
    )
