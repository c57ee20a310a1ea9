"""Whether two stores' runs of one id are the same run. Nothing is written to either, not even a lock."""

import dataclasses
import os
import re
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

from rlathlon.common.files import read_json
from rlathlon.common.inputs.fingerprints import digest_of_data
from rlathlon.common.inputs.footprint import Footprint
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.tracking.store import RUN_ID, Store
from rlathlon.tracking.variants import Variant, Variants


def _scores(folder: RunFolder) -> dict[str, Path]:
    return {name: folder.path / name for name in os.listdir(folder.path) if re.fullmatch(r"score-\w+\.json", name)}  # noqa: PTH208


def has_result(folder: RunFolder) -> bool:
    return bool(_scores(folder)) or folder.written_status().diverged


def is_a_record(folder: RunFolder) -> bool:
    """Whether it is at rest, as a pruned or a failed run is. One that may be running could change as it is copied."""
    return folder.written_status().state in ("interrupted", "pruned", "failed")


def evaluations(folder: RunFolder) -> list[Any]:
    return [[record.step, record.metrics["eval/score"]] for record in folder.journal.records("eval")]


def id_apart(folder: RunFolder) -> str:
    """The id under which this outcome of a run can stand beside another."""
    return digest_of_data([folder.path.name, evaluations(folder), folder.footprint().read])


def are_equal(ours: RunFolder, theirs: RunFolder) -> bool:
    if not has_result(ours) or evaluations(ours) != evaluations(theirs):
        return False
    own, others = _scores(ours), _scores(theirs)
    return all(read_json(own[name])["score"] == read_json(others[name])["score"] for name in own.keys() & others.keys())


def agree(one: Footprint, other: Footprint) -> bool:
    return all(other.read.get(key, value) == value for key, value in one.read.items())


def variants_that_fit(store: Store, other: Store) -> tuple[list[tuple[str, Variant]], set[str]]:
    """Theirs, by family. Also the runs that have our ids although they read other files than ours did."""
    ours, theirs, fitting, misfits = Variants(store), Variants(other), [], set[str]()

    def all_read(index: Variants, variant: Variant) -> Footprint:
        return reduce(or_, index.footprints(variant.runs), variant.planned)

    for family in sorted(path.stem for path in other.path.glob("variants/*.json")):
        known = {variant.digest: variant for variant in ours.of(family)}
        for variant in theirs.of(family):
            if variant.digest in known and not agree(all_read(ours, known[variant.digest]), all_read(theirs, variant)):
                misfits |= variant.runs
            else:
                fitting.append(
                    (family, dataclasses.replace(variant, runs=frozenset(filter(RUN_ID.fullmatch, variant.runs))))
                )
    return fitting, misfits
