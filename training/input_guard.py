"""Makes sure that whatever a run stores came from the code and the files that its id stands for."""

from itertools import filterfalse
from pathlib import Path

from rlathlon.common.errors import InputsChangedError
from rlathlon.common.files import write_json
from rlathlon.common.inputs.footprint import Digests, Footprint, is_within
from rlathlon.common.inputs.watching import Reads, declare_read, read_by_importing
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.spec import RunSpec


class InputGuard:
    """`reads` is the run's own, as it grows. `earlier` is what the process read before, and may have kept."""

    def __init__(self, spec: RunSpec, folder: RunFolder, reads: Reads, earlier: Reads) -> None:
        self._spec, self._inputs, self._places, self._folder = spec, spec.inputs, spec.inputs.places, folder
        self._reads, self._earlier = reads, earlier
        self._stored = folder.footprint()
        self._known = spec.inputs.elsewhere | spec.inputs.known | self._stored
        for name, place in self._places.paths.items():
            if f"{name}:." in self._inputs.in_id:
                declare_read(place)

    def check(self) -> None:
        """Call it before a result is written. Raises InputsChangedError, or else records what has been read."""
        reads = self._reads
        if self._inputs.has_own_code:
            reads = reads | self._earlier | read_by_importing(self._spec.modules)
        contents = self._places.contents_read(reads)
        written = self._known.written | set(filterfalse(self._is_in_own_folder, self._places.keys_written(reads)))
        expected, read = self._known.read | self._inputs.in_id, Digests()
        for key, seen in contents.items():
            path = self._places.path(key)
            assert path is not None
            if is_within(key, written) or self._is_in_own_folder(key):
                continue
            # A loaded module stays as it is, but a helper process loads it anew.
            if path not in reads.imported or self._spec.setup.model.helpers:
                seen = seen | {self._places.present([key])[key]}
            is_steady = len(seen | {expected[key]}) == 1 if key in expected else self._is_old(path, seen, reads)
            if is_steady:
                [read[key]] = seen
            elif path in reads.writable or (
                key not in expected and (self._reads.has_started_a_program or not path.exists())
            ):
                written |= {key}  # by the run itself, out of Python's sight
            else:
                raise InputsChangedError(self._places.shown(key))
        self._check_the_rest(contents.keys() | written)
        own = {key: value for key, value in read.items() if key not in self._inputs.in_id}
        self._store(self._stored | Footprint(own, written - self._inputs.elsewhere.written))

    def _is_in_own_folder(self, key: str) -> bool:
        """Our own writing looks like the user's if their code has wrapped `open`."""
        return (path := self._places.path(key)) is not None and path.is_relative_to(self._folder.path.absolute())

    def _is_old(self, path: Path, seen: set[str | None], reads: Reads) -> bool:
        """If it changed after the run began, another seed may have read it as it was before."""
        return len(seen) == 1 and not (path.is_file() and path.stat().st_ctime > reads.since)

    def _check_the_rest(self, checked: set[str]) -> None:
        """Those that it read before it was resumed."""
        if key := self._places.changed({key: value for key, value in self._stored.read.items() if key not in checked}):
            raise InputsChangedError(self._places.shown(key))

    def _store(self, footprint: Footprint) -> None:
        if footprint != self._stored or (self._inputs.has_own_code and not self._folder.inputs.exists()):
            write_json(self._folder.inputs, footprint.to_json())
        self._stored, self._known = footprint, self._known | footprint
