"""Settings and code may stay the same while a file that they read changes. Each state of the files is a variant."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rlathlon.common.files import read_json, write_json
from rlathlon.common.inputs.footprint import Footprint
from rlathlon.tracking.store import Store


@dataclass(frozen=True)
class Variant:
    digest: str
    planned: Footprint  # what its plans have seen. Each run has its own record of the rest
    runs: frozenset[str] = frozenset()


class Variants:
    """A store's index of them, in a file for each family: each digest of settings and code."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def of(self, family: str) -> list[Variant]:
        stored = read_json(self._path(family)) or []
        return [Variant(each["digest"], Footprint.from_json(each), frozenset(each["runs"])) for each in stored]

    def add(self, family: str, variant: Variant) -> None:
        with self._store.lock("variants"):
            variants = {each.digest: each for each in self.of(family)}
            before = variants.get(variant.digest, Variant(variant.digest, Footprint()))
            merged = Variant(variant.digest, variant.planned | before.planned, before.runs | variant.runs)
            if merged != before:
                self._path(family).parent.mkdir(exist_ok=True)
                stored = (variants | {variant.digest: merged}).values()
                write_json(self._path(family), [_to_json(each) for each in stored])

    def footprints(self, run_ids: Iterable[str]) -> list[Footprint]:
        return [footprint for run_id in run_ids if (footprint := self._store.run(run_id).footprint())]

    def keys_written(self) -> frozenset[str]:
        """By any run of the store."""
        records = (Footprint.from_json(read_json(path)) for path in self._store.path.glob("runs/*/inputs.json"))
        return frozenset().union(*(record.written for record in records))

    def _path(self, family: str) -> Path:
        return self._store.path / "variants" / f"{family}.json"


def _to_json(variant: Variant) -> dict[str, object]:
    return {"digest": variant.digest, "runs": sorted(variant.runs)} | variant.planned.to_json()
