"""Gives a suite or a study another name. The old one goes last, so a command that is killed can be repeated."""

import shutil

from rlathlon.common.errors import InputError
from rlathlon.common.files import write_json
from rlathlon.tracking.manifest import parts_of
from rlathlon.tracking.mlflow.target import Target
from rlathlon.tracking.mlflow.upkeep import follow_renaming
from rlathlon.tracking.upkeep.disk import discard, empty_trash
from rlathlon.tracking.upkeep.names import (
    Studies,
    by_name,
    find_whole,
    folders_of,
    has_room_for,
    renamed,
    require_at_rest,
)


def rename(target: Target, old: str, new: str, studies: Studies, *, dry_run: bool) -> dict[str, str]:
    """Returns the new name of each of its parts."""
    store = target.store
    with store.lock("suites"):
        parts = find_whole(store, old, manifests := by_name(store))
        changed = [renamed(part, old, new) for part in parts]
        names = {part.name: other.name for part, other in zip(parts, changed, strict=True)}
        # A command that was killed may have moved some of a study's parts already.
        has_begun = any(manifests.get(other.name) == other for other in changed)
        moved = [part for part in parts_of(new, manifests) if has_begun and part.name not in names.values()]
        if names.keys() & names.values() or not has_room_for(new, [*changed, *moved], manifests):
            raise InputError(f"{store.path}: the name '{new}' is taken. Choose another, or delete that one first.")
        require_at_rest(store, [*names, *names.values()])
        for part in (part for part in parts if part.study):
            studies.require_reachable(part.name)
        if dry_run:
            return names
        for before, after in (names | {old: new}).items():
            for source, place in zip(folders_of(store, before), folders_of(store, after), strict=True):
                if source.exists():
                    shutil.copytree(source, place, dirs_exist_ok=True)
        for other in changed:
            write_json(store.manifest_path(other.name), other.to_json())
        for part in parts:
            if part.study:
                studies.rename(part.name, names[part.name])
            follow_renaming(target, part.name, names[part.name])
        discard(store, [folder for name in {old, *names} for folder in folders_of(store, name)])
        for part in parts:
            store.manifest_path(part.name).unlink()
    empty_trash(store)
    return names
