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
    """Return how many bytes the store's runs, its checkpoints, MLflow and everything else take."""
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
    """Remove a suite or a study, with those of its runs that nothing else needs. It does not ask first.

    :param name: The suite or the study.
    :param store: The store's folder. By default it is `RLATHLON_STORE`, or else `./runs`.
    :param dry_run: Work out what would happen, and change nothing.
    :param confirm: A function that is given what would be removed. Nothing is removed unless it returns true.
    :param tracking_uri: The MLflow server, as for `run`.
    :param storage: The PostgreSQL database that keeps the study, if it is not in the store.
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
    """Remove the runs that no suite or study has any more, and the checkpoints of pruned trials.

    The arguments are those of `delete`. It does not ask first.
    """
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
    """Rename a suite or a study, in MLflow and Optuna too. The other arguments are those of `delete`.

    :return: The new name of each of its parts, by the old name.
    """
    from rlathlon.tracking.upkeep import renaming
    from rlathlon.tuning.upkeep import StoredStudies

    target = _target(store, tracking_uri)
    return renaming.rename(target, old, _name(new), StoredStudies(target.store, storage), dry_run=dry_run)


def merge(other: PathLike, store: PathLike | None = None, *, dry_run: bool = False) -> "Merger":
    """Copy the suites and studies of another store or of a bundle into yours.

    :param other: The other store's folder, or a bundle. It is only read.
    :param store: The store's folder. By default it is `RLATHLON_STORE`, or else `./runs`.
    :param dry_run: Work out what would happen, and change nothing.
    """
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
    """Import another tool's results, so that reports can show them as baselines.

    :param path: A CSV file, or a file or folder of logs from RL Zoo, SB3 or CleanRL.
    :param name: The name under which the store keeps them.
    :param store: The store's folder. By default it is `RLATHLON_STORE`, or else `./runs`.
    :param task: The task, if the files name none or the wrong one.
    :param algorithm: The algorithm, likewise.
    :param returns: Whether the scores are "training" or "evaluation" returns.
    :param decimal: A CSV file's decimal mark, if it is unclear.
    :param dry_run: Work out what would happen, and change nothing.
    :return: One row for each run that was found.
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
    """Write an anonymous zip with everything that is needed to check and repeat a suite or a study.

    :param name: The suite or the study.
    :param out: The zip file to write.
    :param store: The store's folder. By default it is `RLATHLON_STORE`, or else `./runs`.
    :param models: Whether to include each run's final model.
    :param allow: Words that may stay in the zip, although they are also your user name or this machine's name.
    :param dry_run: Work out what would happen, and change nothing.
    :return: Its `path`, its `files` apart from those of the runs, the number of `runs`, and any `warnings`.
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

    :param run: A run's id, or its first few characters.
    :param out: The file to write.
    :param store: The store's folder. By default it is `RLATHLON_STORE`, or else `./runs`.
    :param best: Use the model with the highest evaluation instead of the final one.
    :param step: Use the model that `checkpoint.models_every` kept at this step.
    :param trust_pickles: Allow the pickled code in the model's zip to run. Use it only for files that you trust.
    :param dry_run: Work out what would happen, and change nothing.
    :return: Its `path`, and the shapes of its `inputs` and `outputs`.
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
