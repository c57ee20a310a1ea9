"""Gives a setup its digest: that of the stored runs which read the user's files as they are now, or else a new one."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlathlon.adapters import Task
from rlathlon.adapters.registry import FAMILIES
from rlathlon.common.files import read_json, write_json
from rlathlon.common.inputs.file_digests import content_digest
from rlathlon.common.inputs.fingerprints import digest, modules_in
from rlathlon.common.inputs.footprint import MODULE, OPTION, Footprint, Inputs, Places, is_within
from rlathlon.common.inputs.sources import is_library, root_of
from rlathlon.common.inputs.watching import Reads, read_by_importing
from rlathlon.common.settings.paths import named_paths
from rlathlon.execution.jobs import InWorker
from rlathlon.suites.planning.released_runs import ReleasedRuns
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.tracking.store import Store
from rlathlon.tracking.upkeep.making_way import make_way
from rlathlon.tracking.variants import Variant, Variants
from rlathlon.training.preflight.released_ids import released_digest
from rlathlon.training.spec import Lineage, RunSpec, Setup, run_id, setup_identity, within_budget


@dataclass(frozen=True)
class Identity:
    setup_digest: str
    inputs: Inputs
    modules: tuple[str, ...]
    lineage: Lineage


class Identities:
    """For one plan. It writes nothing: see `enrol`."""

    def __init__(self, store: Store | None, folder: Path, seeds: Sequence[int], worker: InWorker) -> None:
        self._folder, self._seeds, self._worker = folder, seeds, worker
        self._latest: tuple[Task, bool] | None = None
        self._variants = Variants(store) if store is not None and store.exists() else None
        self._released = ReleasedRuns(store, worker) if store is not None and self._variants else None

    def is_output(self, path: Path, reads: Reads) -> bool:
        """Whether runs write this file. `reads` are those of trying them out."""
        if path in reads.written:
            return True
        written = self._variants.keys_written() if self._variants else frozenset()
        return any(_names(key, path, self._folder) for key in written)

    def of(self, task: Task, setup: Setup, reads: Reads, steps: int, cores: int) -> Identity:
        """`reads` are those of trying the task out."""
        identity, task_modules = setup_identity(task, setup, steps, cores), modules_in(task.identity())
        modules, named = task_modules | setup.code.modules, [*task.named_files(), *named_paths(setup.params)]
        has_own_code = bool(setup.identity["sources"]) or not self._is_made_by_a_library(task)
        is_all_ours = task.id.partition("/")[0] in FAMILIES and not (has_own_code or modules or named)
        places = Places(_places(modules, self._folder, task, named), are_all=is_all_ours)
        in_id = {places.key(path): content_digest(path) for path in (*task_modules.values(), *named) if path.is_file()}
        in_id |= {places.key(path): contents for path, contents in setup.code.contents.items()}
        reads = reads | setup.code.reads | read_by_importing(task_modules)
        written = places.keys_written(reads)
        keys = [key for key in places.contents_read(reads) if key not in in_id and not is_within(key, written)]
        known = Footprint(places.present(keys), written)
        inputs = Inputs(places, in_id, known, has_own_code=has_own_code, family=digest(identity))

        as_released = setup.identity | {"sources": setup.code.released_sources}
        lineage = Lineage(released_digest(identity | {"algorithm": as_released}))
        stored = self._variants.of(inputs.family) if self._variants else []
        if not stored and self._released and (inputs.known.read or lineage.released_digest != inputs.family):
            lineage = self._released.find(lineage, inputs, self._seeds)
        is_cut = setup.model.passes(steps)
        if lineage.adopted:
            inputs = dataclasses.replace(inputs, variant=lineage.released_digest)
        else:
            inputs = self._with_variant(inputs, stored, is_cut)
        return Identity(within_budget(inputs.variant) if is_cut else inputs.variant, inputs, tuple(modules), lineage)

    def with_budget(self, spec: RunSpec, steps: int) -> str:
        """The digest that its setup would have under another budget."""
        family = digest(setup_identity(spec.task, spec.setup, steps, spec.cores))
        stored, is_cut = self._variants.of(family) if self._variants else [], spec.setup.model.passes(steps)
        variant = self._with_variant(dataclasses.replace(spec.inputs, family=family), stored, is_cut).variant
        return within_budget(variant) if is_cut else variant

    def _is_made_by_a_library(self, task: Task) -> bool:
        if task.id.partition("/")[0] not in FAMILIES:
            return is_library(task.creator())
        if self._latest is None or self._latest[0] is not task:  # the worker has imported its simulator already
            self._latest = task, self._worker.is_made_by_a_library(task)
        return self._latest[1]

    def _with_variant(self, inputs: Inputs, stored: list[Variant], is_cut: bool) -> Inputs:
        outputs = frozenset[str]()
        for variant in stored:
            known, fits = self._compare(variant, inputs)
            if fits and (inputs.known | known).read.keys() <= known.read.keys():
                return dataclasses.replace(inputs, known=inputs.known | known, variant=variant.digest)
            outputs |= known.written
        seen = inputs.known | Footprint(written=outputs)
        contents = sorted([key.rpartition(":")[2].rpartition("/")[2], str(value)] for key, value in seen.read.items())
        fresh = digest([inputs.family, contents]) if contents else inputs.family
        while fresh in {variant.digest for variant in stored} or not self._is_free(fresh, inputs, is_cut):
            fresh = digest([fresh])
        return dataclasses.replace(inputs, known=seen, variant=fresh)

    def _is_free(self, variant: str, inputs: Inputs, is_cut: bool) -> bool:
        """Run folders may have been copied in from another store, whose files differed."""
        runs = frozenset(run_id(within_budget(variant) if is_cut else variant, seed) for seed in self._seeds)
        has_inputs = inputs.has_own_code or inputs.known
        return not has_inputs or self._compare(Variant(variant, Footprint(), runs), inputs)[1]

    def _compare(self, variant: Variant, inputs: Inputs) -> tuple[Footprint, bool]:
        """All that its runs have read, and whether it is still so."""
        footprints = [variant.planned, *(self._variants.footprints(variant.runs) if self._variants else ())]
        written = frozenset().union(*(footprint.written for footprint in footprints))
        pairs = {pair for footprint in footprints for pair in footprint.read.items() if not is_within(pair[0], written)}
        present = inputs.places.present({key for key, _ in pairs})
        return Footprint(present, written), all(present[key] == value for key, value in pairs)


def _names(key: str, path: Path, folder: Path) -> bool:
    """Whether a key of any run may stand for this file, which a suite in `folder` names."""
    rest = key.partition(":")[2]
    return path in (folder / rest, Path.cwd() / rest)


def _places(modules: dict[str, Path], folder: Path, task: Task, named: list[Path]) -> dict[str, str]:
    paths: dict[str, Path] = {}
    for name, path in modules.items():
        paths.setdefault(f"{MODULE}{name.partition('.')[0]}", root_of(name, path))
    paths["suite"] = folder
    for option, value in task.options.items():
        paths |= {f"{OPTION}{option}": path for path in named_paths({option: value}) if path.is_dir()}
    paths |= {f"file {index}": path for index, path in enumerate(filter(Path.is_file, named))}
    return {name: str(path) for name, path in paths.items()}


def enrol(specs: Iterable[RunSpec], store: Store) -> None:
    """Before these runs are advanced or counted, note what their digests stand for."""
    by_setup: dict[str, list[RunSpec]] = defaultdict(list)
    for spec in specs:
        by_setup[spec.setup_digest].append(spec)
        make_way(store, spec.id, spec.evaluation.score_key)
        _inherit_checkpoint(spec, store)
    for alike in by_setup.values():
        inputs, lineage = alike[0].inputs, alike[0].lineage
        if inputs.has_own_code or inputs.known:
            runs = frozenset([*(spec.id for spec in alike), *lineage.adopted])
            Variants(store).add(inputs.family, Variant(inputs.variant, inputs.known, runs))
        for folder in map(store.run, lineage.adopted):
            _migrate(folder, alike[0])


def _migrate(folder: RunFolder, spec: RunSpec) -> None:
    """A run of release 0.1 gets today's digest of its task's code, so that it is pooled with new runs."""
    if not folder.inputs.exists():
        described = read_json(folder.spec)
        if "code" in spec.setup.protocol:
            described["protocol"]["code"] = spec.setup.protocol["code"]
            write_json(folder.spec, described)
        write_json(folder.inputs, spec.inputs.known.to_json())


def _inherit_checkpoint(spec: RunSpec, store: Store) -> None:
    """A run of release 0.1 that would have passed its budget is, until its last rollout, the run that does not."""
    if spec.setup_digest == spec.inputs.variant or store.run(spec.id).path.exists():
        return
    earlier = store.run(dataclasses.replace(spec, setup_digest=spec.inputs.variant).id)
    if earlier.checkpoint_steps() and not earlier.final.model.exists():
        store.copy_run(earlier, spec.id)
