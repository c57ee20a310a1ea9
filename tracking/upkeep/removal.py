"""`delete` and `clean`. Neither removes a run that a suite has, that such a run needs, or that is running."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rlathlon.common.files import read_json
from rlathlon.tracking.commands import commands_at_work
from rlathlon.tracking.manifest import Manifest
from rlathlon.tracking.mlflow.target import Target
from rlathlon.tracking.mlflow.upkeep import forget
from rlathlon.tracking.run_folder import LeaseHeldError, RunFolder
from rlathlon.tracking.store import RUN_ID, Store
from rlathlon.tracking.upkeep.disk import bytes_in, discard, empty_trash, trash_of
from rlathlon.tracking.upkeep.names import Studies, by_name, find_whole, folders_of, require_at_rest

_DRAFT = re.compile(r"\.[0-9a-f]{16}")


@dataclass(frozen=True)
class Removal:
    """What `delete` or `clean` has removed, or would remove.

    :param names: The suites and studies.
    :param runs: The ids of the runs.
    :param checkpoints: The runs of pruned trials that lose their checkpoints.
    :param spared: The runs that stay, because something else needs them.
    :param bytes: The room that this frees, not counting MLflow's copies of the files.
    """

    names: tuple[str, ...] = ()
    runs: tuple[str, ...] = ()
    checkpoints: tuple[str, ...] = ()
    spared: tuple[str, ...] = ()
    bytes: int = 0
    is_done: bool = False


Confirm = Callable[[Removal], bool]


def delete(target: Target, name: str, studies: Studies, confirm: Confirm) -> Removal:
    store = target.store
    parts = find_whole(store, name, by_name(store))
    names, own = tuple(part.name for part in parts), {member.id for part in parts for member in part.members}
    folders = [folder for each in {name, *names} for folder in folders_of(store, each)]
    require_at_rest(store, names)
    for part in (part for part in parts if part.study):
        studies.require_reachable(part.name)

    def spare_runs() -> list[str]:
        return _unused(store, own, [each for each in store.manifests() if each.name not in names])

    runs = spare_runs()
    spared = sorted(run_id for run_id in own.difference(runs) if store.run(run_id).path.exists())
    size = sum(map(bytes_in, [*folders, *(store.run(run_id).path for run_id in runs)]))
    if not confirm(removal := Removal(names, tuple(runs), (), tuple(spared), size)):
        return removal
    require_at_rest(store, names)
    forget(target, names, runs)
    with store.lock("suites"):
        require_at_rest(store, names)
        runs = sorted(set(spare_runs()).intersection(runs))
        discard(store, folders)
        for part in parts:
            if part.study:
                studies.delete(part.name)
            store.manifest_path(part.name).unlink()
        gone = _discard_runs(store, runs)
    empty_trash(store)
    return replace(removal, runs=gone, is_done=True)


def clean(target: Target, confirm: Confirm) -> Removal:
    store = target.store
    runs, pruned, drafts = _clutter(store)
    paths = [*(store.run(key).path for key in runs), *(store.run(key).checkpoints for key in pruned), *drafts]
    removal = Removal((), tuple(runs), tuple(pruned), (), sum(map(bytes_in, [*paths, trash_of(store)])))
    if not confirm(removal):
        return removal
    forget(target, (), runs)
    with store.lock("suites"):
        runs_now, pruned_now, drafts = _clutter(store)
        gone = _discard_runs(store, sorted(set(runs).intersection(runs_now)))
        stripped = [key for key in sorted(set(pruned).intersection(pruned_now)) if _discard_checkpoints(store, key)]
        discard(store, drafts)
    empty_trash(store)
    return replace(removal, runs=gone, checkpoints=tuple(stripped), is_done=True)


def _clutter(store: Store) -> tuple[list[str], list[str], list[Path]]:
    """The runs that nothing refers to, the pruned ones that have checkpoints, and the drafts of killed commands."""
    manifests, since = store.manifests(), _oldest_command(store)
    folders = list(store.path.glob("runs/*"))
    runs = _unused(store, [path.name for path in folders if RUN_ID.fullmatch(path.name)], manifests)
    wanted, pruned = set[str](), set[str]()
    for manifest in manifests:
        for member in manifest.members:
            (pruned if manifest.trial_states.get(member.algorithm) == "pruned" else wanted).add(member.id)
    paused = (store.run(key) for key in sorted(pruned - wanted))
    with_checkpoints = [each.path.name for each in paused if each.checkpoints.exists() and _is_paused(each)]
    drafts = [path for path in folders if _DRAFT.match(path.name) and not _is_newer(path, since)]
    return runs, with_checkpoints, drafts


def _is_paused(folder: RunFolder) -> bool:
    return not folder.final.model.exists() and folder.status().state in ("interrupted", "pruned")


def _oldest_command(store: Store) -> float:
    return min((command.began for command in commands_at_work(store)), default=math.inf)


def _is_newer(path: Path, since: float) -> bool:
    with suppress(FileNotFoundError):
        return path.stat().st_ctime >= since
    return True


def _unused(store: Store, candidates: Collection[str], manifests: Sequence[Manifest]) -> list[str]:
    """Those that these suites do without. A command at work may have runs that no suite lists yet."""
    listed = {key for each in manifests for key in each.run_ids}
    folders, since = [store.run(key) for key in sorted(set(candidates) - listed)], _oldest_command(store)
    folders = [folder for folder in folders if folder.path.exists()]
    busy = {each.path.name for each in folders if _is_newer(each.path, since) or each.status().state == "running"}
    needed = with_sources(store, listed | busy) if folders else set()
    return [folder.path.name for folder in folders if folder.path.name not in needed]


def with_sources(store: Store, run_ids: Iterable[str]) -> set[str]:
    """These runs, and all that they have learnt from, however indirectly."""
    found, unread = set[str](), set(run_ids)
    while unread:
        found |= unread
        specs = (read_json(store.run(key).spec) or {} for key in unread)
        unread = {Path(place).name for spec in specs for place in spec.get("sources", {}).values()} - found
    return found


def _discard_runs(store: Store, run_ids: Iterable[str]) -> tuple[str, ...]:
    gone = []
    for folder in map(store.run, run_ids):
        with suppress(LeaseHeldError), folder.lease():
            discard(store, [folder.path])
            gone.append(folder.path.name)
    return tuple(gone)


def _discard_checkpoints(store: Store, run_id: str) -> bool:
    """Its steps were counted by them, and are part of what the search has cost."""
    with suppress(LeaseHeldError), (folder := store.run(run_id)).lease():
        if (status := folder.written_status()).state != "pruned":
            folder.write_status(replace(status, state="pruned", steps=folder.saved_steps()))
        discard(store, [folder.checkpoints])
        return True
    return False
