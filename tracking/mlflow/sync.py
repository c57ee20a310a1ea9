"""Rebuilds MLflow from the run folders."""

from collections.abc import Callable

from rlathlon.common.errors import TrackingError, one_line
from rlathlon.tracking.mlflow.database import set_aside_if_damaged
from rlathlon.tracking.mlflow.mirror import Mirror
from rlathlon.tracking.mlflow.target import Target


def sync_store(target: Target, name: str | None, note: Callable[[str], None]) -> dict[str, int]:
    """Of the suite called `name`, or of all. Returns how many runs each has in MLflow."""
    store, counts = target.store, {}
    manifests = store.manifests() if name is None else [store.manifest(name)]
    try:
        if target.uri is None and (aside := set_aside_if_damaged(store)):
            note(f"MLflow's database was damaged. It is kept as {aside}, and a new one is made.")
            manifests = store.manifests()
        refusals = []
        with target.impatient():
            for manifest in manifests:
                try:
                    (mirror := Mirror(target, manifest)).sync_all(thorough=True)
                    for title, link in mirror.links(str(target)).items() if target.has_pages else ():
                        note(f"{manifest.name}, {title}: {link}")
                except TrackingError as error:  # only its files are missing, and the next suite's metrics may go in
                    refusals.append(error)
                counts[manifest.name] = len({row.id for row in store.rows(manifest) if row.state != "pending"})
        if refusals:
            raise refusals[0]
    except Exception as error:
        cause = one_line(error, 300)
        raise TrackingError(f"MLflow at {target} cannot be written ({cause}). The runs are safe; try again.") from None
    return counts


def sync_run(target: Target, run_id: str) -> str | None:
    """In every suite that has it. Returns why that failed, if it did."""
    try:
        with target.impatient():
            for manifest in target.store.manifests():
                if any(member.id == run_id for member in manifest.members):
                    Mirror(target, manifest).sync([run_id])
    except Exception as error:
        return one_line(error, 300)
    return None
