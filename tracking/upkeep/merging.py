"""Takes in another store or a bundle. Its files are only read and copied, and its checkpoints are left out."""

import dataclasses
import itertools
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rlathlon.common.errors import InputError
from rlathlon.common.files import atomic_file, read_json, write_bytes, write_json
from rlathlon.common.inputs.fingerprints import digest_of_data
from rlathlon.common.settings.paths import relative_path
from rlathlon.tracking.commands import working_on
from rlathlon.tracking.manifest import Manifest, parts_of
from rlathlon.tracking.run_folder import LeaseHeldError, RunFolder
from rlathlon.tracking.store import RUN_ID, Store
from rlathlon.tracking.upkeep.likeness import agree, are_equal, has_result, id_apart, is_a_record, variants_that_fit
from rlathlon.tracking.upkeep.names import Studies, by_name, has_room_for, renamed, whole_names
from rlathlon.tracking.upkeep.other_store import Other, opened_store, sound_manifests
from rlathlon.tracking.upkeep.removal import with_sources
from rlathlon.tracking.variants import Variants

Fate = Literal["new", "equal", "finished here", "kept apart", "passed over"]


@dataclass(frozen=True)
class Merger:
    """What `merge` has taken in, or would take in.

    :param names: The name of each suite and study in your store, by its name in the other.
    :param runs: How many runs were new, equal, kept apart and so on.
    """

    names: dict[str, str]
    runs: dict[str, int]
    is_done: bool = False


def merge(store: Store, path: Path, studies: Studies, *, dry_run: bool) -> Merger:
    with opened_store(path) as other:
        if store.path == other.store.path:
            raise InputError(f"{path}: is this very store. Name another, or give --store.")
        theirs = sound_manifests(other.store)
        if dry_run:
            return _Merge(store, other, theirs).outcome()
        with working_on(store.create(), ""), store.lock("merge"):
            return _Merge(store, other, theirs).carry_out(studies)


class _Merge:
    def __init__(self, store: Store, opened: Other, manifests: Mapping[str, Manifest]) -> None:
        self._store, self._other, self._is_unpacked = store, (other := opened.store), opened.is_unpacked
        listed = {key for each in manifests.values() for key in each.run_ids}
        self._ids = sorted(filter(RUN_ID.fullmatch, with_sources(other, listed)))
        self._variants, self._misfits = variants_that_fit(store, other)
        self._places: dict[str, tuple[Fate, str]] = {key: self._place_of(key) for key in self._ids}
        moved = {key: self._with_new_ids(manifest) for key, manifest in manifests.items()}
        self._wholes = {name: parts_of(name, moved) for name in whole_names(moved)}

    def _place_of(self, run_id: str) -> tuple[Fate, str]:
        """What becomes of their run, and its id here."""
        theirs, ours = self._other.run(run_id), self._store.run(run_id)
        if not theirs.spec.exists() or not (has_result(theirs) or is_a_record(theirs)):
            return "passed over", _on_other_files(run_id) if run_id in self._misfits else run_id
        if run_id not in self._misfits and not ours.path.exists():
            return "new", run_id
        if run_id not in self._misfits and agree(ours.footprint(), theirs.footprint()):
            if not has_result(theirs):
                return "passed over", run_id
            if are_equal(ours, theirs):
                return "equal", run_id
            if not has_result(ours) and not ours.final.model.exists() and ours.status().state != "running":
                return "finished here", run_id
        # Another processor rounds otherwise. Their suite keeps its own numbers, and so does ours.
        apart = id_apart(theirs)
        return "equal" if self._store.run(apart).path.exists() else "kept apart", apart

    def _with_new_ids(self, manifest: Manifest) -> Manifest:
        members = []
        for member in manifest.members:
            setup = _on_other_files(member.setup) if member.id in self._misfits else member.setup
            members.append(dataclasses.replace(member, id=self._id_here(member.id), setup=setup))
        return dataclasses.replace(manifest, members=tuple(members), needs=tuple(map(self._id_here, manifest.needs)))

    def _id_here(self, run_id: str) -> str:
        return self._places[run_id][1] if run_id in self._places else run_id

    def _names(self) -> dict[str, str]:
        taken, names = by_name(self._store), {}
        for old, parts in self._wholes.items():
            for new in itertools.chain([old], (f"{old}-{number}" for number in itertools.count(2))):
                changed = [renamed(part, old, new) for part in parts]
                if (new == old or new not in self._wholes) and has_room_for(new, changed, taken):
                    names[old], taken = new, taken | {part.name: part for part in changed}
                    break
        return names

    def outcome(self) -> Merger:
        return Merger(self._names(), dict(Counter(fate for fate, _ in self._places.values())))

    def carry_out(self, studies: Studies) -> Merger:
        """The manifests come last. Until then, what has been copied is only clutter that `clean` would remove."""
        for run_id, (fate, place) in self._places.items():
            theirs, ours = self._other.run(run_id), self._store.run(place)
            if fate in ("new", "kept apart"):
                with self._store.new_run(place) as draft:
                    self._copy(theirs, draft, _files_of(theirs), is_draft=True)
            elif fate == "finished here":
                self._finish(theirs, ours)
            elif fate == "equal":  # they may have scored it in another way, or have the models that a bundle left out
                lacking = [name for name in _files_of(theirs) if not os.path.lexists(ours.path / name)]
                self._copy(theirs, ours, lacking, is_draft=False)
        for family, variant in self._variants:
            Variants(self._store).add(family, variant)
        os.sync()  # one wait for the disk, in place of one for each file
        with self._store.lock("suites"):
            outcome = self.outcome()
            for old, new in outcome.names.items():
                self._add(old, new, studies)
        return dataclasses.replace(outcome, is_done=True)

    def _add(self, old: str, new: str, studies: Studies) -> None:
        changed = {part.name: renamed(part, old, new) for part in self._wholes[old]}
        if not (lacking := {name: part for name, part in changed.items() if not self._store.has(part.name)}):
            return
        for before, after in ({name: part.name for name, part in lacking.items()} | {old: new}).items():
            for path in filter(_is_plain_file, self._other.study_folder(before).glob("[!.]*")):
                self._store.study_folder(after).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, self._store.study_folder(after) / path.name)
        for before, part in reversed(lacking.items()):  # a final test refers to its searches
            if part.study:
                studies.copy_from(self._other, before, part.name)
            write_json(self._store.manifest_path(part.name), part.to_json())

    def _finish(self, theirs: RunFolder, ours: RunFolder) -> None:
        """Until the model is there, our checkpoint still holds, and a resume would put our own curves back."""
        with suppress(LeaseHeldError), ours.lease():
            if not (has_result(ours) or ours.final.model.exists()):
                ours.drop_models_after(0)
                self._copy(theirs, ours, _files_of(theirs), is_draft=False)
                shutil.rmtree(ours.checkpoints, ignore_errors=True)

    def _copy(self, theirs: RunFolder, ours: RunFolder, names: Iterable[str], *, is_draft: bool) -> None:
        for name in names:
            source, place = theirs.path / name, ours.path / name
            if "/" in name:
                place.parent.mkdir(parents=True, exist_ok=True)
            if change := {"spec.json": self._spec, "status.json": _status}.get(name):
                content = json.dumps(change(theirs), indent=1, ensure_ascii=False).encode()
                (Path.write_bytes if is_draft else write_bytes)(place, content)
            elif is_draft:
                shutil.copy2(source, place)  # whether a released score still holds is judged by its time
            else:
                with atomic_file(place) as file, source.open("rb") as content_file:
                    shutil.copyfileobj(content_file, file)

    def _spec(self, theirs: RunFolder) -> dict[str, Any]:
        """It finds the suite's folder where the other store would. Failing that, it looks beside this store."""
        spec: dict[str, Any] = read_json(theirs.spec)
        for key, place in spec.get("sources", {}).items():
            name = Path(place).name
            spec["sources"][key] = place.removesuffix(name) + self._id_here(name)
        if spec.get("folder_from_here"):
            found = (theirs.path / spec["folder_from_here"]).resolve()
            is_lasting = found.is_dir() and not self._is_unpacked
            spec["folder_from_here"] = relative_path(
                found if is_lasting else self._store.path.parent, self._store.run("0").path
            )
        return spec


def _on_other_files(digest: str) -> str:
    return digest_of_data([digest, "other files"])


def _status(theirs: RunFolder) -> dict[str, Any]:
    """It has no checkpoint here, and an unfinished run's steps would be counted by that."""
    status = dataclasses.replace(theirs.written_status(), keeps_state=False)
    if status.state == "interrupted":
        status.state, status.steps = "pruned", theirs.saved_steps() or status.steps
    return dataclasses.asdict(status)


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _files_of(folder: RunFolder) -> list[str]:
    """The model vouches for the rest, and the scores for the model, so those come last."""
    names = [entry.name for entry in os.scandir(folder.path) if entry.is_file(follow_symlinks=False)]
    names = [name for name in names if not name.startswith(".") and not name.endswith(".lock")]
    if folder.models.is_dir() and not folder.models.is_symlink():
        kept = (path for files in folder.kept_models().values() for path in files if not path.parent.is_symlink())
        names += [path.relative_to(folder.path).as_posix() for path in kept if _is_plain_file(path)]
    return sorted(names, key=lambda name: (name.startswith("score-"), name == folder.final.model.name, name))
