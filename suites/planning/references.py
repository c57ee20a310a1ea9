"""The names in `params` that stand for a teacher, an expert, a start or data.

Each is replaced by a key that says what it is, so a run's id covers that and never the name.
"""

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rlathlon.common.errors import InputError, suggest
from rlathlon.common.files import read_json
from rlathlon.common.inputs.fingerprints import digest
from rlathlon.common.settings.quantities import TRUTH_WORDS
from rlathlon.execution.jobs import InWorker
from rlathlon.tracking.store import Store
from rlathlon.training.spec import DATASET, ENTRY, OTHER_RUN, PLANNER, Compatibility, Setup, run_id

_PLACES = {"advising": "teacher", "coach": "expert", "data": "source", "start_from": None}


class EntryName(NamedTuple):
    """Without `task` and `seed`, each run takes that of its own task and seed."""

    algorithm: str
    task: str | None = None
    seed: int | None = None


@dataclass(frozen=True)
class Source:
    key: str
    name: str
    compatibility: Compatibility
    folder: Path | None = None  # of a dataset, or of a run that is not the suite's
    setup_digest: str | None = None  # of an entry
    seed: int | None = None

    def place(self, seed: int) -> str:
        """For a run with this seed: the id of the entry's run, or else the folder."""
        if self.setup_digest is None:
            return str(self.folder)
        return run_id(self.setup_digest, seed if self.seed is None else self.seed)


@dataclass
class Resolved:
    params: dict[str, Any]
    sources: dict[str, Source] = field(default_factory=dict)  # by the dotted key that names them
    problems: dict[str, str] = field(default_factory=dict)

    @property
    def needs_replay(self) -> bool:
        data = self.params.get("data")
        return isinstance(data, dict) and TRUTH_WORDS.get(str(data.get("replay")).lower(), data.get("replay") == 1)

    def places(self, seed: int) -> dict[str, str]:
        return {source.key: source.place(seed) for source in self.sources.values()}

    def needs(self, seed: int) -> tuple[str, ...]:
        """The ids of the suite's runs that must be done first."""
        return tuple(source.place(seed) for source in self.sources.values() if source.setup_digest)

    def replayed(self, seed: int) -> list[str]:
        """The run that must keep its replay for this one, if any."""
        return [self.sources["data.source"].place(seed)] if self.needs_replay and "data.source" in self.sources else []

    def misfits(self, setup: Setup) -> dict[str, str]:
        found = {place: _misfit(place, source, setup, self.needs_replay) for place, source in self.sources.items()}
        return {place: text for place, text in found.items() if text}


@dataclass
class References:
    """`entry` gives the setup and its digest for an entry of the suite, or raises InputError."""

    labels: Collection[str]
    folder: Path
    store: Store | None
    worker: InWorker
    _outside: dict[tuple[Path, bool], Source] = field(default_factory=dict)

    def resolve(self, params: Mapping[str, Any], entry: Callable[[EntryName], tuple[Setup, str]]) -> Resolved:
        resolved = Resolved(dict(params))
        if isinstance(phases := params.get("curriculum"), list):
            resolved.params["curriculum"] = {"phases": phases}
        for key, inner in _PLACES.items():
            given, place = params.get(key), f"{key}.{inner}" if inner else key
            section = dict(given) if inner and isinstance(given, dict) else {inner: given}
            if section.get(inner) is None:
                continue
            try:
                if (place, section[inner]) != ("advising.teacher", PLANNER) or PLANNER in self.labels:
                    wants_replay = key == "data" and resolved.needs_replay
                    resolved.sources[place] = source = self._find(section[inner], entry, key == "data", wants_replay)
                    section[inner] = source.key
                resolved.params[key] = section if inner else section[inner]
            except InputError as error:
                resolved.problems[place] = str(error)
                del resolved.params[key]
        return resolved

    def _find(
        self, given: Any, entry: Callable[[EntryName], tuple[Setup, str]], takes_data: bool, replay: bool
    ) -> Source:
        if isinstance(given, dict) or str(given) in self.labels:
            name = _entry_name(given)
            setup, setup_digest = entry(name)
            key = f"{ENTRY}{setup_digest}" + ("" if name.seed is None else f":{name.seed}")
            compatibility = setup.model.compatibility
            return Source(key, f"'{name.algorithm}'", compatibility, setup_digest=setup_digest, seed=name.seed)
        if not isinstance(given, str):
            raise InputError(f"{given!r} is not a label. If it is the start of a run's id, put it in quotes.")
        folder = self._folder_of(given, takes_data)
        if (folder, replay) not in self._outside:
            self._outside[folder, replay] = self._open(folder, takes_data, replay)
        return self._outside[folder, replay]

    def _folder_of(self, name: str, takes_data: bool) -> Path:
        minari_root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"))
        for root in (self.folder, minari_root.expanduser()) if takes_data else (self.folder,):
            path = root / os.path.expanduser(name)  # noqa: PTH111 (Path's raises for an unknown user)
            for folder in (path, path.parent) if path.name in ("data", "model.zip") else (path,):
                if any(map(os.path.isfile, (folder / "spec.json", folder / "data" / "metadata.json"))):
                    return folder.resolve()
        if self.store is not None and re.fullmatch("[0-9a-fA-F]{4,16}", name):
            return self.store.find_run(name).path.resolve()
        hint, kinds = suggest(name, self.labels), "run or dataset" if takes_data else "run"
        raise InputError(f"'{name}' is no entry of this suite, and no {kinds}. {hint}".strip())

    def _open(self, folder: Path, takes_data: bool, replay: bool) -> Source:
        if (folder / "spec.json").is_file():
            compatibility = self.worker.compatibility_of_run(folder, replay)
            return Source(
                OTHER_RUN + read_json(folder / "spec.json")["id"], f"run {folder.name}", compatibility, folder
            )
        if not takes_data or replay:
            raise InputError(f"{folder} is a dataset, and a run is needed here.")
        compatibility = self.worker.compatibility_of_dataset(folder)
        files = sorted(path for path in (folder / "data").rglob("*") if path.is_file() and path.name[0] != ".")
        return Source(DATASET + digest(list(map(str, files))), f"the dataset {folder}", compatibility, folder)


def _entry_name(given: Any) -> EntryName:
    fields = given if isinstance(given, dict) else {"algorithm": given}
    if "algorithm" not in fields or fields.keys() - set(EntryName._fields) or type(fields.get("seed", 0)) is not int:
        raise InputError("must be a name, or like {algorithm: expert, task: moon, seed: 0}.")
    return EntryName(str(fields["algorithm"]), str(fields["task"]) if "task" in fields else None, fields.get("seed"))


def _misfit(place: str, source: Source, setup: Setup, needs_replay: bool) -> str | None:
    theirs, ours = source.compatibility, setup.model.compatibility
    for part in ("observations", "actions"):
        if getattr(theirs, part) != getattr(ours, part):
            sizes = f"{getattr(theirs, part)}, and this entry {getattr(ours, part)}"
            return f"{source.name} has {part} of {sizes}. Take one from a task with the same spaces and wrappers."
    if place == "start_from" and theirs.weights != ours.weights:
        return f"{source.name} has other networks. Give both the same algorithm, policy_kwargs and normalize."
    if place == "advising.teacher" and theirs.is_recurrent:
        return f"{source.name} is recurrent, and a teacher sees single states. Take another."
    if place == "data.source" and needs_replay and not theirs.has_replay:
        return f"{source.name} has no replay buffer. Remove `replay`, and it plays new episodes."
    if theirs.steps > (room := setup.model.replay_size):
        return f"{source.name} has {theirs.steps:,} steps, and the replay buffer holds {room:,}. Raise buffer_size."
    return None
