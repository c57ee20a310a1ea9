"""Run folders with made-up curves, for timing and testing reports. Nothing is trained."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from rlathlon.adapters import find_task
from rlathlon.common.inputs.fingerprints import digest
from rlathlon.tracking.design import Design
from rlathlon.tracking.journal import Record
from rlathlon.tracking.manifest import Manifest, Member
from rlathlon.tracking.run_folder import State, Status
from rlathlon.tracking.store import Store

_TRAINING_METRICS = {f"train/metric_{index}": 0.123456789 for index in range(12)}


@cache
def _protocol(task: str, options: str) -> dict[str, Any]:
    return find_task(task, json.loads(options)).protocol()


def made_up_run(
    store: Store,
    task: str,
    algorithm: str,
    seed: int,
    curve: Sequence[float],
    *,
    state: State = "done",
    budget: int = 1000,
    share: float = 1.0,
    label: str | None = None,
    options: Mapping[str, Any] | None = None,
    settings: str = "",
    has_training_curves: bool = True,
) -> Member:
    """`curve` is spread evenly over `share` of the budget, and its end is the final score."""
    setup = digest([task, options, algorithm, settings, budget])
    member = Member(digest([setup, seed]), label or task, algorithm, seed, budget, setup, "key", None)
    if state == "pending":
        return member
    steps = np.linspace(0, share * budget, len(curve)).round().astype(int).tolist()
    records = [Record("train", step, 0.0, 0.0, _TRAINING_METRICS) for step in range(1, 101) if has_training_curves]
    records += [Record("eval", at, 0.0, at / 100, {"eval/score": float(y)}) for at, y in zip(steps, curve, strict=True)]
    spec = {"task": task, "options": options or {}, "protocol": _protocol(task, json.dumps(options or {}))}
    status = Status(state, steps[-1], steps[-1] / 100, 1.0, error="made up" if state == "failed" else None)
    status.curve_keys = [f"{len(curve)} points"]
    folder = store.run(member.id)
    folder.path.mkdir(parents=True, exist_ok=True)
    folder.journal.path.write_text("".join(json.dumps(vars(record)) + "\n" for record in records))
    files = {folder.spec: spec, folder.path / "status.json": dataclasses.asdict(status)}
    if state == "done":
        files[folder.score("key")] = {"score": curve[-1], "episodes": 20, "deterministic": True, "metrics": {}}
    for path, value in files.items():
        path.write_text(json.dumps(value, default=str))
    return member


def made_up_suite(store: Store, name: str, members: Sequence[Member], design: Design | None = None) -> None:
    store.create().save_manifest(Manifest(name, tuple(members), design=design or Design()))
