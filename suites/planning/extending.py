"""Lets a run go on from the stored run that differs from it only in having a smaller budget."""

import dataclasses
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from rlathlon.common.files import read_json
from rlathlon.common.settings.quantities import counted
from rlathlon.execution.jobs import InWorker
from rlathlon.suites.files.loading import Suite
from rlathlon.suites.planning.identities import Identities
from rlathlon.suites.planning.plan import Plan
from rlathlon.tracking.run_folder import LeaseHeldError, RunFolder, Status
from rlathlon.tracking.store import Store
from rlathlon.training.provenance import machine
from rlathlon.training.spec import SMALL_STATE_BYTES, RunSpec, run_id


class Shorter(NamedTuple):
    folder: RunFolder
    budget: int
    step: int  # of its newest checkpoint that the longer run would have written too. 0 for none
    obstacle: str | None


def with_shorter_runs(plan: Plan, suite: Suite, store: Store, worker: InWorker) -> tuple[Plan, dict[str, Shorter]]:
    """The plan with its notes on this, and what each run can go on from, by its id. Nothing is written."""
    if suite.settings.checkpoint.keep is None:
        plan = dataclasses.replace(plan, specs={key: _keeping_small(spec) for key, spec in plan.specs.items()})
    if not store.exists():
        return plan, {}
    found = dict(_find(plan.specs.values(), Identities(store, suite.folder, suite.settings.seeds, worker), store))
    usable = {key: shorter for key, shorter in found.items() if shorter.obstacle is None}
    notes = (*_notes_on_budgets(plan, found), *_notes_on_models(plan, usable, store), *plan.notes)
    return dataclasses.replace(plan, notes=notes), usable


def _keeping_small(spec: RunSpec) -> RunSpec:
    return dataclasses.replace(spec, checkpointing=dataclasses.replace(spec.checkpointing, keeps_small=True))


def _find(specs: Iterable[RunSpec], identities: Identities, store: Store) -> Iterator[tuple[str, Shorter]]:
    new: dict[str, list[RunSpec]] = defaultdict(list)
    for spec in specs:
        if not store.run(spec.id).path.exists():
            new[spec.setup_digest].append(spec)
    budgets = {member.budget for manifest in (store.manifests() if new else ()) for member in manifest.members}
    for alike in new.values():
        setups = {steps: identities.with_budget(alike[0], steps) for steps in budgets if steps < alike[0].steps}
        for spec in alike:
            folders = {steps: store.run(run_id(setup, spec.seed)) for steps, setup in setups.items()}
            if stored := [_shorter(spec, folder, steps) for steps, folder in folders.items() if folder.spec.exists()]:
                yield spec.id, max(stored, key=lambda each: (each.obstacle is None, each.step, each.budget))


def _shorter(spec: RunSpec, folder: RunFolder, budget: int) -> Shorter:
    step = max((step for step in folder.checkpoint_steps() if step < budget), default=0)
    return Shorter(folder, budget, step, spec.setup.model.use_of_budget or _obstacle(spec, folder, budget, step))


def _obstacle(spec: RunSpec, folder: RunFolder, budget: int, step: int) -> str | None:
    if not step and dataclasses.replace(spec, steps=budget).state_bytes > SMALL_STATE_BYTES:
        what = "replay buffer" if spec.replay_bytes else "final state"
        return f"the {what} was too large to be kept by default. `checkpoint: {{keep: true}}` keeps it"
    if not step:
        return "no checkpoint was kept"
    if folder.status().state == "running":
        return "the shorter run is still under way"
    then = (read_json(folder.provenance) or {}).get("versions", {}) | read_json(folder.spec)["protocol"]["versions"]
    now = machine()["versions"] | spec.setup.protocol["versions"]
    changed = next((name for name in now if name != "mlflow" and then.get(name) != now[name]), None)
    return changed and f"the version of {changed} has changed, so it would not equal an unbroken run"


def _names(plan: Plan) -> dict[str, str]:
    return {member.id: f"{member.algorithm} on {member.task}" for member in plan.manifest.members}


def _notes_on_budgets(plan: Plan, found: Mapping[str, Shorter]) -> Iterator[str]:
    names = _names(plan)
    alike = Counter((names[key], shorter.budget, shorter.obstacle) for key, shorter in found.items())
    for (name, budget, obstacle), count in alike.items():
        runs = f"{name} has {counted(count, 'run')} of {budget:,} steps"
        yield f"{runs}, but must start anew: {obstacle}." if obstacle else f"{runs}, and goes on from there."


def _notes_on_models(plan: Plan, usable: Mapping[str, Shorter], store: Store) -> Iterator[str]:
    names, lacking = _names(plan), Counter[str]()
    for key, spec in plan.specs.items():
        if every := spec.checkpointing.models_every:
            folder = usable[key].folder if key in usable else store.run(key)
            reached = spec.steps if folder.final.model.exists() and key not in usable else folder.saved_steps()
            steps = [step for _, step in folder.kept_models()]
            rollout = spec.setup.model.rollout or spec.setup.model.longest_rollout or 1
            marks = range(every, reached + 1, every)
            lacking[names[key]] += any(not any(0 <= step - mark < rollout for step in steps) for mark in marks)
    for name, count in (+lacking).items():
        yield (
            f"{name}: {counted(count, 'run')} had trained without this `models_every`, so their earlier models are "
            "MISSING. To get those, delete the suite and run it again."
        )


def take_over(shorter_runs: Mapping[str, Shorter], store: Store) -> None:
    """Each longer run becomes one that was interrupted at the shorter one's checkpoint."""
    for key, shorter in shorter_runs.items():
        with suppress(LeaseHeldError), shorter.folder.lease(), store.new_run(key) as longer:
            if shorter.folder.checkpoint(shorter.step).exists():
                _copy_up_to(shorter.step, shorter.folder, longer)


def _copy_up_to(step: int, shorter: RunFolder, longer: RunFolder) -> None:
    """The checkpoint has the curves and the best model."""
    later = [shorter.checkpoint(other).name for other in shorter.checkpoint_steps() if other > step]
    shutil.copytree(shorter.checkpoints, longer.checkpoints, ignore=shutil.ignore_patterns(*later))
    for place, files in shorter.kept_models().items():
        if place[1] <= step:
            shutil.copytree(files.model.parent, longer.model_at(*place).model.parent)
    for path in filter(lambda path: path.exists(), (shorter.provenance, shorter.inputs)):
        shutil.copyfile(path, longer.path / path.name)
    before = shorter.written_status()
    status = Status("interrupted", step, attempts=1, repeatable=before.repeatable, curve_keys=before.curve_keys)
    status.resumes = [resume for resume in before.resumes if resume["step"] <= step]
    status.borrowed_steps, status.borrowed_cpu_seconds = before.borrowed_steps, before.borrowed_cpu_seconds
    longer.write_status(status)
