"""The public functions that tidy a store, bring results into it, and hand them over."""

import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlathlon.api.arguments import PathLike, step_count
from rlathlon.common.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from rlathlon.tracking.mlflow.target import Target
    from rlathlon.tracking.upkeep.merging import Merger
    from rlathlon.tracking.upkeep.removal import Confirm, Removal


def disk_use(store: PathLike | None = None) -> dict[str, int]:
    """The bytes that the store's runs, its checkpoints, MLflow and the rest take."""
    from rlathlon.tracking.store import Store
    from rlathlon.tracking.upkeep import disk

    return disk.disk_use(Store(store).require())


def delete(
    name: str,
    store: PathLike | None = None,
    *,
    dry_run: bool = False,
    confirm: "Confirm | None" = None,
    tracking_uri: str | None = None,
    storage: str | None = None,
) -> "Removal":
    """Remove a suite or a study, with those of its runs that nothing else has or needs. Returns what went.

    It does not ask. If you give `confirm`, that is called with what would go, and nothing goes unless it returns true.
    """
    from rlathlon.tracking.upkeep import removal
    from rlathlon.tuning.upkeep import StoredStudies

    target = _target(store, tracking_uri)
    return removal.delete(target, name, StoredStudies(target.store, storage), _agreeing(dry_run, confirm))


def clean(
    store: PathLike | None = None,
    *,
    dry_run: bool = False,
    confirm: "Confirm | None" = None,
    tracking_uri: str | None = None,
) -> "Removal":
    """Remove the runs that no suite or study refers to, and the checkpoints of pruned trials. See `delete`."""
    from rlathlon.tracking.upkeep import removal

    return removal.clean(_target(store, tracking_uri), _agreeing(dry_run, confirm))


def rename(
    old: str,
    new: str,
    store: PathLike | None = None,
    *,
    dry_run: bool = False,
    tracking_uri: str | None = None,
    storage: str | None = None,
) -> dict[str, str]:
    """Give a suite or a study another name. Returns the new name of each of its parts, by the old one."""
    from rlathlon.tracking.upkeep import renaming
    from rlathlon.tuning.upkeep import StoredStudies

    target = _target(store, tracking_uri)
    return renaming.rename(target, old, _name(new), StoredStudies(target.store, storage), dry_run=dry_run)


def merge(other: PathLike, store: PathLike | None = None, *, dry_run: bool = False) -> "Merger":
    """Take in the suites and studies of another store, or of a bundle. The other is left as it is."""
    from rlathlon.tracking.store import Store
    from rlathlon.tracking.upkeep import merging
    from rlathlon.tuning.upkeep import StoredStudies

    (opened := Store(store)).exists()  # refuses another format
    return merging.merge(opened, Path(other).expanduser(), StoredStudies(opened), dry_run=dry_run)


def import_results(
    path: PathLike,
    name: str,
    store: PathLike | None = None,
    *,
    task: str | None = None,
    algorithm: str | None = None,
    returns: str | None = None,
    decimal: str | None = None,
    dry_run: bool = False,
) -> "pd.DataFrame":
    """Bring in another tool's results as baselines, under `name`. Returns one row for each run that was found.

    `path` is a CSV file, or a file or folder of logs from RL Zoo, SB3 or CleanRL. `task` and `algorithm` replace
    those that the files name. `returns` is "training" or "evaluation". `decimal` is a CSV's decimal mark.
    """
    import pandas as pd

    from rlathlon.suites.importing.found import Hints
    from rlathlon.suites.importing.storing import import_into
    from rlathlon.tracking.store import Store

    hints = Hints(_name(name), task and _name(task), algorithm and _name(algorithm), returns, decimal)
    note = partial(print, file=sys.stderr)
    return pd.DataFrame(import_into(Store(store), Path(path).expanduser(), hints, note, dry_run=dry_run))


def bundle(
    name: str,
    out: PathLike,
    store: PathLike | None = None,
    *,
    models: bool = False,
    allow: Iterable[str] = (),
    dry_run: bool = False,
) -> dict[str, Any]:
    """Write an anonymous zip with all that is needed to check and repeat a suite or a study.

    `allow` has words that may stay in it, although they are also your user name or this machine's name.
    Returns its `path`, its `files` apart from the runs', the number of `runs`, and `warnings`.
    """
    from rlathlon.suites.bundling.bundle import write_bundle
    from rlathlon.tracking.store import Store

    words = [allow] if isinstance(allow, str) else list(allow)
    return write_bundle(Store(store).require(), name, Path(out).expanduser(), words, models=models, dry_run=dry_run)


def export(
    run: str,
    out: PathLike = "policy.onnx",
    *,
    store: PathLike | None = None,
    best: bool = False,
    step: int | str | None = None,
    trust_pickles: bool = False,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Write a run's policy as an ONNX file, which takes raw observations and gives the task's actions.

    The file is first checked against `evaluate`, in onnxruntime. Returns its `path`, `inputs` and `outputs`.
    """
    from rlathlon.tracking.store import Store

    folder, at = Store(store).require().find_run(run), step_count(step)
    from rlathlon.training.exporting.export import export_run
    from rlathlon.training.scoring.rescoring import Changes

    changes = Changes(best=best, step=at, trust_pickles=trust_pickles)
    return export_run(folder, Path(out).expanduser(), changes, dry_run=dry_run)


def _target(store: PathLike | None, tracking_uri: str | None) -> "Target":
    from rlathlon.tracking.mlflow.target import Target
    from rlathlon.tracking.store import Store

    return Target.choose(Store(store).require(), tracking_uri)


def _agreeing(dry_run: bool, confirm: "Confirm | None") -> "Confirm":
    return lambda removal: not dry_run and (confirm is None or confirm(removal))


def _name(given: str) -> str:
    from rlathlon.suites.files.values import read_text

    try:
        return read_text(given)
    except ValueError as error:
        raise InputError(f"the name '{given[:40]}' {error}") from None
