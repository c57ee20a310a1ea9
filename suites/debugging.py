"""Runs a suite in this very process and in plain torch, so that `print`, `breakpoint()` and tracebacks work."""

import dataclasses
import tempfile
import threading
from collections.abc import Callable

from rlathlon.common.debugging import debugging
from rlathlon.common.errors import InputError
from rlathlon.common.inputs.imports import searching
from rlathlon.common.settings.quantities import number
from rlathlon.execution.calls import WorkerCalls
from rlathlon.suites.coordinator import Launch
from rlathlon.suites.files.loading import Suite
from rlathlon.suites.planning.identities import enrol
from rlathlon.suites.planning.plan import make_plan
from rlathlon.tracking.store import RunRow, Store
from rlathlon.training.advance import advance
from rlathlon.training.attempt import Control
from rlathlon.training.events import Event


def debug_suite(suite: Suite, launch: Launch, tell: Callable[[str], None]) -> list[RunRow]:
    """Nothing is kept, because whoever debugs may change anything. The store only lends the runs that are named."""
    for field in dataclasses.fields(launch):
        if field.name != "store" and getattr(launch, field.name) != field.default:
            option = field.name.replace("_", "-")
            raise InputError(
                f"--debug trains in this process and keeps nothing, so it cannot be combined with --{option}."
            )
    store = Store(launch.store)
    with debugging(), searching(suite.folder), tempfile.TemporaryDirectory() as folder:
        plan, scratch = make_plan(suite, WorkerCalls(), store), Store(folder).create()
        for note in plan.notes:
            tell(note)
        enrol(plan.specs.values(), scratch)
        for spec in plan.specs.values():
            sources = {key: str(store.run(spec.id).path.parent / place) for key, place in spec.sources.items()}
            control = Control(_Narrator(spec.seed, tell), threading.Event())
            control.report(advance(dataclasses.replace(spec, sources=sources), scratch.run(spec.id), control))
        return scratch.rows(plan.manifest)


class _Narrator:
    """Plain lines, because a progress bar would overwrite the debugger's prompt."""

    def __init__(self, seed: int, tell: Callable[[str], None]) -> None:
        self._seed, self._tell = seed, tell
        self._score: float | None = None

    def __call__(self, event: Event) -> None:
        if event.kind in ("note", "failed"):
            self._tell(f"seed {self._seed}: {event.message}")
        elif event.kind == "done" or (event.kind == "progress" and event.score != self._score):
            self._score, which = event.score, "final score" if event.kind == "done" else "score"
            self._tell(f"seed {self._seed}, step {event.steps:,}: {which} {number(event.score)}")
