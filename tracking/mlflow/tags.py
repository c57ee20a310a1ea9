"""The tags in which the mirror keeps its own books. MLflow's pages hide those that start with `mlflow.`."""

import dataclasses

from rlathlon.tracking.mlflow.experiment import Experiment, Run

OWN, _RELEASED = "mlflow.rlathlon.", "mirror."
RUN_ID, STORE, SUPERSEDED = "run_id", "store", "superseded"  # users see these
SUMMARY_STORE, STUDY_STORE = f"{OWN}summary_store", f"{OWN}study_store"
VERSION, PARENT = f"{OWN}version", "mlflow.parentRunId"


def has_released_tags(run: Run) -> bool:
    return any(key.startswith(_RELEASED) for key in run.tags)


def upgraded(experiment: Experiment, run: Run) -> Run:
    """Release 0.1 had other names for them."""
    if not (old := {key: value for key, value in run.tags.items() if key.startswith(_RELEASED)}):
        return run
    new = {OWN + key.removeprefix(_RELEASED): value for key, value in old.items()}
    new = {key: value for key, value in new.items() if key not in run.tags}
    experiment.log(run.id, [], {}, new)
    for key in old:
        experiment.delete_tag(run.id, key)
    return dataclasses.replace(run, tags={key: value for key, value in run.tags.items() if key not in old} | new)


def with_released_name(tag: str) -> list[str]:
    return [_RELEASED + tag.removeprefix(OWN), tag] if tag.startswith(OWN) else [tag]


def runs_of_store(experiment: Experiment, tag: str, store_id: str) -> list[Run]:
    """`tag` is SUMMARY_STORE or STUDY_STORE."""
    found = {run.id: run for name in with_released_name(tag) for run in experiment.runs(name, [store_id])}
    return [upgraded(experiment, run) for run in found.values()]
