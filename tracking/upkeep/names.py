"""What a name stands for. A study's also covers its searches and its final test, which have manifests of their own."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Protocol

from rlathlon.common.errors import InputError, suggest
from rlathlon.tracking.commands import commands_at_work
from rlathlon.tracking.manifest import Manifest, final_test_name, parts_of
from rlathlon.tracking.store import Store


class Studies(Protocol):
    """Optuna's side of a store. Each change can be repeated."""

    def require_reachable(self, name: str) -> None: ...

    def delete(self, name: str) -> None: ...

    def rename(self, old: str, new: str) -> None: ...

    def copy_from(self, other: Store, old: str, new: str) -> None: ...


def whole_names(manifests: Mapping[str, Manifest]) -> list[str]:
    """Those of the suites and studies, without those of their parts."""
    tested = [name.removesuffix(final_test_name("")) for name, each in manifests.items() if each.is_final_test]
    parts = {part.name for name in tested for part in parts_of(name, manifests)}
    return list(dict.fromkeys([*tested, *(name for name in manifests if name not in parts)]))


def by_name(store: Store) -> dict[str, Manifest]:
    return {manifest.name: manifest for manifest in store.manifests()}


def find_whole(store: Store, name: str, manifests: Mapping[str, Manifest]) -> list[Manifest]:
    """Raises InputError unless the name is that of a suite or a study."""
    wholes = whole_names(manifests)
    if not (parts := parts_of(name, manifests)):
        raise InputError(f"{store.path}: no suite called '{name}' has run here. {suggest(name, wholes)}".strip())
    for whole in (each for each in wholes if each != name and name in manifests):
        if any(part.name == name for part in parts_of(whole, manifests)):
            raise InputError(f"'{name}' is a part of the study '{whole}'. Name that study.")
    return parts


def require_at_rest(store: Store, names: Iterable[str]) -> None:
    """Call it under the store's lock `suites`."""
    for command in commands_at_work(store):
        for name in names:
            is_part = name.startswith(f"{command.name}/") or name == final_test_name(command.name)
            if name == command.name or is_part:
                raise InputError(f"'{command.name}' is running. Stop it, or wait until it has ended.")


def folders_of(store: Store, name: str) -> tuple[Path, Path]:
    return store.report_folder(name), store.study_folder(name)


def renamed(part: Manifest, old: str, new: str) -> Manifest:
    def change(name: str) -> str:
        return new + name.removeprefix(old)

    searches = {label: [*map(change, names)] for label, names in part.design.searches.items()}
    return dataclasses.replace(part, name=change(part.name), design=dataclasses.replace(part.design, searches=searches))


def has_room_for(new: str, parts: Iterable[Manifest], manifests: Mapping[str, Manifest]) -> bool:
    """Whether all that is known by these names is some of these very parts."""
    wanted = {part.name: part for part in parts}
    there = [*parts_of(new, manifests), *(manifests[name] for name in wanted if name in manifests)]
    return all(wanted.get(each.name) == each for each in there)
