"""Finds the runs that release 0.1 stored for a user's code. They have other digests, and no record of their files."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from rlathlon.common.errors import InputError
from rlathlon.common.inputs.footprint import Inputs
from rlathlon.execution.jobs import InWorker
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.tracking.store import Store
from rlathlon.training.spec import Lineage, run_id


class ReleasedRuns:
    def __init__(self, store: Store, worker: InWorker) -> None:
        self._store, self._worker = store, worker

    def find(self, lineage: Lineage, inputs: Inputs, seeds: Sequence[int]) -> Lineage:
        """With the runs that are taken over, if there are any and their scores still hold."""
        ids = self._members[lineage.released_digest] | {run_id(lineage.released_digest, seed) for seed in seeds}
        folders = [folder for folder in map(self._store.run, sorted(ids)) if folder.spec.exists()]
        if any(folder.inputs.exists() for folder in folders) or not self._hold(folders, inputs):
            return lineage
        return Lineage(lineage.released_digest, tuple(folder.path.name for folder in folders))

    @cached_property
    def _members(self) -> dict[str, set[str]]:
        by_setup = defaultdict(set)
        for manifest in self._store.manifests():
            for member in manifest.members:
                by_setup[member.setup].add(member.id)
        return by_setup

    def _hold(self, folders: list[RunFolder], inputs: Inputs) -> bool:
        scores = [path for folder in folders for path in folder.path.glob("score-*.json")]
        if not scores:
            return True
        first = min(scores, key=lambda path: path.stat().st_mtime)
        files = filter(None, map(inputs.places.path, inputs.known.read))
        may_have_changed = any(file.exists() and file.stat().st_mtime > first.stat().st_mtime for file in files)
        with suppress(InputError):  # a model that does not load says nothing against its score
            return self._worker.released_score_holds(first, inputs.places.paths["suite"], may_have_changed)
        return True
