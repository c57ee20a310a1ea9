"""What a run has read, under names that stay the same when its project is moved.

A key is `place:path`, such as `module lab:levels/one.txt`. A listing's path ends in a pattern: `levels/*.txt` stands
for the names of those files, `levels/*/` for those of its folders, and `levels/*` for all.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from rlathlon.common.inputs.file_digests import content_digest
from rlathlon.common.inputs.watching import Reads, listed, unwatched
from rlathlon.common.settings.paths import relative_path

Digests = dict[str, str | None]  # by key. None for a file that does not exist
MODULE, OPTION = "module ", "option "  # start the names of places: where a module lies, and a folder that one names
WORKING_FOLDER, _NOWHERE, _LISTING = "working folder", "", "list "


@dataclass(frozen=True)
class Footprint:
    read: Digests = field(default_factory=dict)
    written: frozenset[str] = frozenset()  # these are the run's results, and never its inputs

    def __or__(self, other: "Footprint") -> "Footprint":
        written = self.written | other.written
        return Footprint({key: value for key, value in (self.read | other.read).items() if key not in written}, written)

    def __bool__(self) -> bool:
        return bool(self.read or self.written)

    def without_options(self) -> "Footprint":
        """Their places differ from task to task."""
        read = {key: value for key, value in self.read.items() if OPTION not in key.partition(":")[0]}
        return Footprint(read, self.written)

    def to_json(self) -> dict[str, object]:
        return {"read": dict(sorted(self.read.items())), "written": sorted(self.written)}

    @classmethod
    def from_json(cls, data: Mapping[str, Iterable[str]] | None) -> "Footprint":
        return cls(dict(data["read"]), frozenset(data["written"])) if data else cls()  # type: ignore[arg-type]


@dataclass(frozen=True)
class Places:
    """Where the keys' places lie just now. Of two that are equally near a file, the first names it."""

    paths: dict[str, str] = field(default_factory=dict)
    are_all: bool = False  # whether a file that lies in none of them can only be a library's own affair

    def key(self, path: Path, is_relative: bool = False) -> str:
        near = [(place, name) for name, place in self.paths.items() if path.is_relative_to(place)]
        place, name = max(near, key=lambda pair: len(pair[0]), default=("", _NOWHERE))
        if is_relative and place != str(path):
            return f"{WORKING_FOLDER}:{PurePath(relative_path(path, Path.cwd())).as_posix()}"
        return f"{name}:{(path.relative_to(place) if name else path).as_posix()}"

    def path(self, key: str) -> Path | None:
        """None if its place is not among these."""
        name, _, rest = key.removeprefix(_LISTING).partition(":")
        place = {WORKING_FOLDER: str(Path.cwd()), _NOWHERE: ""}.get(name, self.paths.get(name))
        return None if place is None else Path(os.path.normpath(Path(place, rest)))

    def present(self, keys: Iterable[str]) -> Digests:
        """What these hold now."""
        with unwatched():
            return {key: self._present(key) for key in keys}

    def changed(self, read: Digests) -> str | None:
        """The first key that holds something else now."""
        return next((key for key, value in read.items() if self.present([key])[key] != value), None)

    def shown(self, key: str) -> str:
        return str(self.path(key) or key)

    def contents_read(self, reads: Reads) -> dict[str, set[str | None]]:
        """By key, all that it held as it was read."""
        found: dict[str, set[str | None]] = {}
        for path, contents in reads.files.items():
            if path not in reads.written and self._counts(path):
                found[self.key(path, path in reads.relative)] = contents
        for folder, listings in reads.listings.items():
            for pattern in _patterns(folder, reads) if self._counts(folder) else ():
                key = f"{_LISTING}{self.key(folder, folder in reads.relative)}/{pattern}"
                found[key] = {_names_digest(names, pattern) for names in listings}
        return found

    def keys_written(self, reads: Reads) -> frozenset[str]:
        """Under both of its names, because it may be written by one and read by the other."""
        outermost = (path for path in reads.written if path.parent not in reads.written)
        paths = set(filter(self._counts, {*outermost, *(reads.written & reads.files.keys())}))
        return frozenset([*map(self.key, paths), *(self.key(path, is_relative=True) for path in paths)])

    def _counts(self, path: Path) -> bool:
        return not self.are_all or any(map(path.is_relative_to, self.paths.values()))

    def _present(self, key: str) -> str | None:
        if (path := self.path(key)) is None:
            return "in a place that is gone"
        if key.startswith(_LISTING):
            return _names_digest(listed(path.parent), "*/" if key.endswith("/") else path.name)
        return content_digest(path)


def is_within(key: str, written: frozenset[str]) -> bool:
    """Whether it is one of these, or lies in a folder that is."""
    parts = key.removeprefix(_LISTING).split("/")
    return any("/".join(parts[:length]) in written for length in range(1, len(parts) + 1))


def _patterns(folder: Path, reads: Reads) -> set[str]:
    """The kinds of names in a folder that seem to matter, so that a file of notes beside the data does not."""

    def kinds(paths: Iterable[Path]) -> set[str]:
        inner = (path.relative_to(folder) for path in paths if folder in path.parents)
        return {"*/" if len(path.parts) > 1 or (folder / path).is_dir() else f"*{path.suffix}" for path in inner}

    if folder in reads.written:
        return set()
    read, written = kinds({*reads.files, *reads.listings} - reads.imported - reads.written), kinds(reads.written)
    return (read - {"*"} if written else read) - written if read else set() if written else {"*"}


def _names_digest(names: Iterable[str], pattern: str) -> str:
    matching = [name for name in names if name.endswith(pattern.removeprefix("*"))]
    return hashlib.sha256(json.dumps(matching).encode()).hexdigest()


@dataclass(frozen=True)
class Inputs:
    """What a plan knows of the code and the files of a setup, which is a run but for its seed."""

    places: Places = field(default_factory=Places)
    in_id: Digests = field(default_factory=dict)  # the modules and the named files that its id hashes
    known: Footprint = Footprint()  # the others, as far as the plan or earlier runs have met them
    elsewhere: Footprint = Footprint()  # what other runs of this command have met
    has_own_code: bool = False
    family: str = ""  # the digest of its settings and code
    variant: str = ""  # the digest of those together with the other files

    @property
    def expected(self) -> Digests:
        return self.known.read | self.in_id

    def changed(self) -> str | None:
        """The first file that is no longer as it was planned."""
        key = self.places.changed(self.expected)
        return key and self.places.shown(key)
