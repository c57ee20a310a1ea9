"""A study in its database, and the check that a later command means the same study."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import RDBStorage

from rlathlon.common.errors import InputError
from rlathlon.common.inputs.footprint import Footprint
from rlathlon.common.masking import masked
from rlathlon.tracking.store import Store
from rlathlon.tuning.database import STORE, Database
from rlathlon.tuning.plan import StudyPlan
from rlathlon.tuning.rungs import nearest_evaluations

_DEFINITION, _RUNGS = "definition", "rungs"


def find_study(storage: RDBStorage, plan: StudyPlan, database: Database) -> optuna.Study | None:
    """Raises InputError if the study of this name is another one."""
    name = plan.settings.name
    if name not in optuna.get_all_study_names(storage):
        return None
    study = optuna.load_study(study_name=name, storage=storage)
    # One with no store is somebody else's, unless this store was killed as it created it.
    is_own = study.user_attrs[STORE] == database.store_id() if STORE in study.user_attrs else database.has(name)
    if database.url and not is_own:
        mend = "Give that study's --store, or this one another `name`."
        raise InputError(f"{database}: has a study called '{name}' whose runs are not in {database.store.path}. {mend}")
    if _DEFINITION not in study.user_attrs and not study.get_trials(deepcopy=False):  # killed as it was created
        return None
    plan.keep_space(study.user_attrs.get(_DEFINITION, {}).get("space", {}))
    now, specs = definition(plan), plan.one_run_per_task()
    if _RUNGS not in study.user_attrs:  # it began in release 0.1
        now["runs"] = {label: spec.lineage.released_digest for label, spec in specs.items()}
    before = _masked(study.user_attrs.get(_DEFINITION, {}), plan)
    if differences := _files_changed(study, plan, database.store) or list(_differences(before, now, ())):
        mend = "Trials from before and after could not be compared. Undo that, or give the study another `name`."
        if _RUNGS not in study.user_attrs:
            mend += " If you have changed nothing, rlathlon has corrected how its runs learn: see the changelog."
        problems = [plan.study.document.problem(path, text) for path, text in differences]
        raise InputError(*problems, f"The study '{name}' in this store began with other settings. {mend}")
    return study


def open_study(storage: RDBStorage, plan: StudyPlan, database: Database) -> optuna.Study:
    """The plan gets the study's rungs."""
    study = find_study(storage, plan, database) or _create_study(storage, plan, database)
    if _RUNGS not in study.user_attrs:  # one of release 0.1 keeps the rungs that its trials were judged at
        pruner = plan.settings.pruner
        rungs = {task: nearest_evaluations(pruner, spec) for task, spec in plan.one_run_per_task().items()}
        study.set_user_attr(_DEFINITION, definition(plan))
        study.set_user_attr(_RUNGS, rungs)
    plan.rungs = study.user_attrs[_RUNGS]
    return study


def _create_study(storage: RDBStorage, plan: StudyPlan, database: Database) -> optuna.Study:
    name, directions = plan.settings.name, ["maximize", "minimize"][: len(plan.settings.objective)]
    if name in optuna.get_all_study_names(storage):
        optuna.delete_study(study_name=name, storage=storage)
    database.remember_for(name)
    study = optuna.create_study(study_name=name, storage=storage, directions=directions)  # type: ignore[arg-type]
    study.set_user_attr(STORE, database.store_id())
    study.set_user_attr(_RUNGS, plan.rungs)
    study.set_user_attr(_DEFINITION, definition(plan))
    return study


def _files_changed(study: optuna.Study, plan: StudyPlan, store: Store) -> list[tuple[tuple[str, ...], str]]:
    """Of those that its runs have read and that no plan sees."""
    specs, read = plan.one_run_per_task(), dict[str, Footprint]()
    for member in (member for trial in study.get_trials(deepcopy=False) for member in trial.user_attrs.get("runs", ())):
        read[member["task"]] = read.get(member["task"], Footprint()) | store.run(member["id"]).footprint()
    for task in read.keys() & specs.keys():
        places, footprint = specs[task].inputs.places, read[task]
        if key := places.changed({key: value for key, value in footprint.read.items() if places.path(key)}):
            return [(("tasks",), f"{places.shown(key)} has changed, which its runs read.")]
    return []


def _masked(chosen: dict[str, Any], plan: StudyPlan) -> dict[str, Any]:
    """A secret's value is part of the runs' digests."""
    return chosen | {key: masked(chosen[key], plan.study.variables) for key in chosen.keys() & {"tasks", "algorithm"}}


def definition(plan: StudyPlan) -> Any:
    """All that a trial's value depends on, apart from its own settings, and how the trials were chosen."""
    settings, specs = plan.settings, plan.one_run_per_task()
    chosen = {
        "tasks": {
            label: {"id": spec.task.id, "options": _file_names(spec.task.options)} for label, spec in specs.items()
        },
        "steps": {label: spec.steps for label, spec in specs.items()},
        "evaluation": {
            label: {key: value for key, value in asdict(spec.evaluation).items() if key != "also_at"}
            for label, spec in specs.items()
        },
        "algorithm": {"id": next(iter(specs.values())).setup.algorithm, "params": _file_names(plan.fixed)},
        "space": plan.space.to_json(),
        "seeds": sorted(settings.seeds),
        "objective": settings.objective,
        "sampler": settings.sampler.definition(),
        "pruner": settings.pruner.definition(),
        "runs": {label: spec.setup_digest for label, spec in specs.items()},
    }
    return _masked(json.loads(json.dumps(chosen, default=repr)), plan)


def _file_names(values: dict[str, Any]) -> dict[str, Any]:
    """A file may be moved. Its contents are part of the runs' digests."""
    return {
        key: Path(value).name if isinstance(value, str) and "/" in value else value for key, value in values.items()
    }


def _differences(before: Any, now: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if not path and before.get("runs") != now["runs"]:
        named = list(_differences(before | {"runs": None}, now | {"runs": None}, ()))
        yield from named or [(("algorithm",), "its preset, its code, or a file that its runs read has changed.")]
    elif not path and before["runs"] and before["algorithm"]["params"] != now["algorithm"]["params"]:
        # They give the same runs, so they are only spelt in another way, as with a default that is written out.
        yield from _differences(before | {"algorithm": now["algorithm"]}, now, ())
    elif isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from _differences(before.get(key), now.get(key), (*path, key))
    elif before != now:
        was, is_now = ("absent" if value is None else json.dumps(value, ensure_ascii=False) for value in (before, now))
        yield path, f"was {was}, and is now {is_now}."
