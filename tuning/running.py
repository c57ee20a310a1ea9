"""Runs a study: plan, search, test the winner, write it up."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict

import optuna
from filelock import Timeout

from rlathlon.common.signals import sigterm_as_interrupt
from rlathlon.execution.cluster.connecting import Cluster, open_executor
from rlathlon.execution.executor import Executor
from rlathlon.reports.statistics.scales import Scale, published_scale
from rlathlon.suites.planning.identities import enrol
from rlathlon.suites.running import Observer, mirroring
from rlathlon.tracking.mlflow.background import BackgroundMirror
from rlathlon.tracking.mlflow.target import Target
from rlathlon.tracking.store import Store
from rlathlon.tuning.conclusion.concluding import conclude
from rlathlon.tuning.conclusion.final_test import suite_name
from rlathlon.tuning.database import Database
from rlathlon.tuning.files.loading import Study
from rlathlon.tuning.plan import StudyPlan
from rlathlon.tuning.records import study_manifest
from rlathlon.tuning.result import StudyResult
from rlathlon.tuning.scores import final_score, measured_scale
from rlathlon.tuning.search import Search
from rlathlon.tuning.storage import find_study, open_study

_SCALES = "scales"


def run_study(
    source: Study,
    store: Store,
    observer: Observer,
    *,
    jobs: int | None = None,
    dry_run: bool = False,
    tracking_uri: str | None = None,
    cluster: "Cluster | None" = None,
    storage_url: str | None = None,
) -> StudyResult:
    """On Ctrl-C or SIGTERM, the runs under way are saved before KeyboardInterrupt is passed on."""
    store.exists()  # refuses a store of another format before the slow part
    target, name = Target.choose(store, tracking_uri), source.settings.name
    database = Database.choose(store, storage_url)
    database.require_to_be_that_of(name)
    opened = open_executor(store, jobs, source.folder, cluster, observer.note)
    with sigterm_as_interrupt(), opened as executor, ExitStack() as lock:
        executor.call_timeout = source.settings.timeout
        plan = StudyPlan(source, executor.in_worker(), store)
        store.require_free_name(name, "study")
        store.require_free_name(suite_name(name), "final test")
        if database.exists():
            with database.open() as storage:
                find_study(storage, plan, database)
        executor.prepare(plan.example.specs.values(), wait=not dry_run)
        _announce(plan, executor.cores, observer.note)
        if dry_run:
            return StudyResult(name, plan.settings.objective, plan.space.to_json())

        lock.enter_context(_alone_with(store.create(), name, observer.note))
        with database.open() as storage:
            enrol(plan.example.specs.values(), store)
            study = open_study(storage, plan, database)
            store.save_manifest(study_manifest(plan, study.get_trials(deepcopy=False)))
            # The lock goes before the mirror's last copy, which would else find the study still running.
            with mirroring(BackgroundMirror(target, name, observer.note), executor, observer) as mirror, lock:
                scales = _scales(plan, study, store, executor, observer.note)
                Search(plan, storage, study, scales, store, executor, observer).run(mirror.notice)
                return conclude(plan, study, scales, target, executor, observer)


def _announce(plan: StudyPlan, cores: int, note: Callable[[str], None]) -> None:
    settings = plan.settings
    limits = [f"{plan.trials:,} trials"] if plan.trials else []
    limits += [f"at most {settings.time_limit:g} s of trials"] if settings.time_limit else []
    note(
        f"{settings.name}: {', '.join(limits)}; runs a trial: {len(plan.example.manifest.members)}; "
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


def _scales(
    plan: StudyPlan, study: optuna.Study, store: Store, executor: Executor, note: Callable[[str], None]
) -> dict[str, Scale]:
    """By task. They are settled before the first trial, and kept with the study."""
    specs = plan.one_run_per_task()
    if len(specs) == 1:
        return {task: Scale() for task in specs}
    if _SCALES not in study.user_attrs:
        scales = {task: published_scale(spec.task.reference()) for task, spec in specs.items()}
        members = [m for m in plan.preset.manifest.members if scales[m.task] is None] if plan.preset else []
        if members:
            note(
                f"training the preset first, to scale the scores of {', '.join(dict.fromkeys(m.task for m in members))}"
            )
        for member in members:
            executor.advance(plan.example.specs[member.id])
        for event in executor.events():
            if event.kind == "paused":
                executor.advance(plan.example.specs[event.run_id])
            elif event.kind == "failed" and not store.run(event.run_id).written_status().diverged:
                raise OSError(
                    f"the preset's run {event.run_id} is needed to scale the scores, and failed: {event.message}"
                )
        settled = {}
        for task, scale in scales.items():
            scores = [final_score(plan.example.specs[m.id], store.run(m.id)) for m in members if m.task == task]
            settled[task] = scale or measured_scale(
                executor.in_worker().random_returns(specs[task].task),
                [score for score in scores if score is not None],
            )
        study.set_user_attr(_SCALES, {task: asdict(scale) for task, scale in settled.items()})
    return {task: Scale(**scale) for task, scale in study.user_attrs[_SCALES].items()}
