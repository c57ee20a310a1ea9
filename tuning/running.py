"""Runs a study: plan, search, test the winner, write it up."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict

import optuna
from filelock import Timeout

from rlathlon.common.errors import InputError
from rlathlon.common.settings.quantities import counted
from rlathlon.reports.statistics.scales import Scale, published_scale
from rlathlon.suites.coordinator import Coordinator, Launch, Observer, coordinating
from rlathlon.suites.planning.identities import enrol
from rlathlon.tracking.commands import working_on
from rlathlon.tracking.manifest import final_test_name
from rlathlon.tracking.store import Store
from rlathlon.tuning.conclusion.concluding import conclude
from rlathlon.tuning.conclusion.contest import conclude_contest, plan_contest
from rlathlon.tuning.database import Database
from rlathlon.tuning.files.loading import Study
from rlathlon.tuning.files.schema import StudyFile
from rlathlon.tuning.files.searches import Part, split
from rlathlon.tuning.plan import StudyPlan
from rlathlon.tuning.records import study_manifest
from rlathlon.tuning.result import TUNED, StudyResult
from rlathlon.tuning.scores import final_score, measured_scale
from rlathlon.tuning.search import Search
from rlathlon.tuning.storage import find_study, open_study

_SCALES = "scales"

_UNLIKE_SPACES = (
    "note: an algorithm with a `space` searches only that, and the others their whole built-in spaces. "
    "To add a setting to the built-in space, use `extra_space`."
)


def run_study(source: Study, launch: Launch, observer: Observer, storage_url: str | None = None) -> StudyResult:
    settings, database = source.settings, Database.choose(Store(launch.store), storage_url)
    parts = split(source) if settings.has_several_searches else [Part(TUNED, source)]
    for part in parts:
        database.require_to_be_that_of(part.study.settings.name)
    with coordinating(launch, observer, source.folder, settings.timeout) as coordinator, ExitStack() as presence:
        plans = _plans([part.study for part in parts], coordinator, database)
        entrants = list(zip((part.algorithm for part in parts), plans, strict=True))
        if settings.has_several_searches:
            plan_contest(source, entrants, None)  # what is wrong with it should show before the searches
        _require_free_names(settings, coordinator.store)
        for plan in plans:
            coordinator.executor.prepare(plan.example.specs.values(), wait=not launch.dry_run)
            _announce(plan, coordinator.executor.cores, observer.note)
        if len({plan.settings.space is None for plan in plans}) > 1:
            observer.note(_UNLIKE_SPACES)
        if launch.dry_run:
            results = [StudyResult(plan.settings.name, settings.objective, plan.space.to_json()) for plan in plans]
        else:
            presence.enter_context(working_on(coordinator.store.create(), settings.name))
            results = [
                _search(plan, database, coordinator, is_tested=not settings.has_several_searches) for plan in plans
            ]
        if not settings.has_several_searches:
            return results[0]
        if launch.dry_run:
            return StudyResult(settings.name, settings.objective, {}, searches=tuple(results))
        return conclude_contest(source, entrants, results, coordinator)


def _require_free_names(settings: StudyFile, store: Store) -> None:
    """A study of several searches and one of a single search would overwrite each other's results."""
    name, test = settings.name, final_test_name(settings.name)
    store.require_free_name(test, "final test")
    if settings.has_several_searches:
        store.require_free_name(name, "study of several searches")
    elif any(searches != [name] for searches in store.design(test).searches.values()):
        raise InputError(
            f"{store.path}: has a study of several searches called '{name}' already. Choose another `name`."
        )


def _plans(studies: list[Study], coordinator: Coordinator, database: Database) -> list[StudyPlan]:
    """Raises InputError with the problems of all."""
    store, plans, problems = coordinator.store, [], list[str]()
    for study in studies:
        try:
            plans.append(plan := StudyPlan(study, coordinator.executor.in_worker(), store))
            store.require_free_name(study.settings.name, "study")
            if database.exists():
                with database.open() as storage:
                    find_study(storage, plan, database)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return plans


def _search(plan: StudyPlan, database: Database, coordinator: Coordinator, *, is_tested: bool) -> StudyResult:
    name, store = plan.settings.name, coordinator.store.create()
    with ExitStack() as lock:
        lock.enter_context(_alone_with(store, name, coordinator.observer.note))
        with database.open() as storage:
            enrol(plan.example.specs.values(), store)
            study = open_study(storage, plan, database)
            store.save_manifest(study_manifest(plan, study.get_trials(deepcopy=False)))
            # The lock goes before the mirror's last copy, which would else find the study still running.
            with coordinator.mirroring(name) as mirror, lock:
                scales = _scales(plan, study, coordinator)
                if not is_tested:
                    coordinator.observer.note(f"Searching {name}")
                Search(plan, storage, study, scales, coordinator).run(mirror.notice)
                return conclude(plan, study, scales, coordinator, is_tested=is_tested)


def _announce(plan: StudyPlan, cores: int, note: Callable[[str], None]) -> None:
    settings = plan.settings
    limits = [counted(plan.trials, "trial")] if plan.trials else []
    limits += [f"at most {settings.time_limit:g} s of trials"] if settings.time_limit else []
    note(
        f"{settings.name}: {', '.join(limits)}; runs per trial: {len(plan.example.manifest.members)}; "
        f"sampler: {settings.sampler.name}; pruner: {settings.pruner.name}; cores: {cores}"
    )
    for text in (*(f"  {dimension}" for dimension in plan.space.dimensions), *(f"note: {n}" for n in plan.notes)):
        note(text)


@contextmanager
def _alone_with(store: Store, name: str, note: Callable[[str], None]) -> Iterator[None]:
    """One command at a time draws a study's trials. That keeps their number exact."""
    lock = store.study_lock(name)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        note(f"another command is working on {name}; waiting")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _scales(plan: StudyPlan, study: optuna.Study, coordinator: Coordinator) -> dict[str, Scale]:
    """By task. They are settled before the first trial, and kept with the study."""
    specs, store, executor = plan.one_run_per_task(), coordinator.store, coordinator.executor
    if len(specs) == 1:
        return {task: Scale() for task in specs}
    if _SCALES not in study.user_attrs:
        scales = {task: published_scale(spec.task.reference()) for task, spec in specs.items()}
        members = [m for m in plan.preset.manifest.members if scales[m.task] is None] if plan.preset else []
        if unscaled := ", ".join(dict.fromkeys(member.task for member in members)):
            coordinator.observer.note(f"training the preset first, to scale the scores of {unscaled}")
        for member in members:
            executor.advance(plan.example.specs[member.id])
        for event in executor.events():
            if event.kind == "paused":
                executor.advance(plan.example.specs[event.run_id])
            elif event.kind == "failed" and not store.run(event.run_id).written_status().diverged:
                which = f"the preset's run {event.run_id}"
                raise OSError(f"{which} is needed to scale the scores, and failed: {event.message}")
        settled = {}
        for task, scale in scales.items():
            scores = [final_score(plan.example.specs[m.id], store.run(m.id)) for m in members if m.task == task]
            known = [score for score in scores if score is not None]
            settled[task] = scale or measured_scale(executor.in_worker().random_returns(specs[task].task), known)
        study.set_user_attr(_SCALES, {task: asdict(scale) for task, scale in settled.items()})
    return {task: Scale(**scale) for task, scale in study.user_attrs[_SCALES].items()}
