"""From an entry with `sweep` or `ablate` to the entries that it stands for."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

from rlathlon.common.masking import MASK, masked
from rlathlon.common.settings.dotted import ABSENT, as_label, nested, overlap, value_at
from rlathlon.suites.files.schema import AlgorithmEntry, SuiteFile, TaskEntry
from rlathlon.suites.presets import overlay
from rlathlon.tracking.design import Variation


class Variant(NamedTuple):
    label: str
    settings: dict[str, Any]  # all of its params or options
    sections: dict[str, str]  # by dotted key: "sweep" or "ablate", if it was written there
    variation: Variation | None


def run_count(settings: SuiteFile) -> int:
    """Without making any of them."""
    tasks = sum(_cell_count(entry) for entry in settings.tasks)
    return (
        tasks * sum(_cell_count(entry) * (1 + len(entry.ablate)) for entry in settings.algorithms) * len(settings.seeds)
    )


def _cell_count(entry: TaskEntry | AlgorithmEntry) -> int:
    return math.prod(map(len, entry.sweep.values()))


def conflicts(given: Mapping[str, Any], sweep: Mapping[str, Any], ablate: Mapping[str, Any]) -> dict[str, str]:
    """By key of `sweep`."""
    fixed = {
        key: "has a fixed value in this entry too. Keep one." for key in sweep if value_at(given, key) is not ABSENT
    }
    return fixed | {key: "is ablated too. Keep one." for key in sweep if any(overlap(key, other) for other in ablate)}


def variants(
    label: str,
    given: dict[str, Any],
    sweep: Mapping[str, list[Any]],
    ablate: Mapping[str, Any],
    secrets: Mapping[str, str],
) -> Iterator[Variant]:
    """The whole comes first, and then each ablation. Each of these is swept."""
    if not (sweep or ablate):
        yield Variant(label, given, {}, None)
        return
    names = _short_names([*ablate, *sweep])
    usual = {key: None if (value := value_at(given, key)) is ABSENT else value for key in ablate}

    def labelled(start: str, values: dict[str, Any]) -> str:
        return " ".join([start, *(f"{names[key]}={as_label(value)}" for key, value in values.items())])

    for change in ({}, *({key: value} for key, value in ablate.items())):
        family = labelled(label, _shown(change, secrets))
        for point in product(*sweep.values()):
            cell = dict(zip(sweep, point, strict=True))
            shown = _shown(cell, secrets)
            variation = Variation(family, shown, label if change else None, _shown(usual | change, secrets))
            sections = dict.fromkeys(change, "ablate") | dict.fromkeys(cell, "sweep")
            yield Variant(
                labelled(family, shown),
                nested(given, overlay({key: usual[key] for key in change}, change) | cell),
                sections,
                variation,
            )


def _shown(values: Mapping[str, Any], secrets: Mapping[str, str]) -> dict[str, Any]:
    """Any part of a dotted key may mark a secret."""
    found = {key: value_at(masked(nested({}, {key: value}), secrets), key) for key, value in values.items()}
    return {key: MASK if value is ABSENT else value for key, value in found.items()}


def _short_names(keys: list[str]) -> dict[str, str]:
    """The last part of each, unless two end alike."""
    endings = Counter(key.rpartition(".")[2] for key in keys)
    return {key: ending if endings[ending := key.rpartition(".")[2]] == 1 else key for key in keys}
