"""A rough estimate of what is left of a plan: its CPU time on this machine, and its room on the disk."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

from rlathlon.common.inputs.fingerprints import digest
from rlathlon.execution.jobs import InWorker
from rlathlon.suites.planning.plan import Plan
from rlathlon.tracking.store import RunRow
from rlathlon.training.spec import RunSpec

_MODEL_COPIES = 4  # the final and the best model, here and in MLflow
_CURVE_BYTES = 700_000  # in the journal and in MLflow's database


class _Prices(NamedTuple):
    """Rough seconds. `benchmarks.reproduction --estimates` compares them with real runs."""

    step: float
    decision: float
    update: float
    weight: float  # in each update
    efficiency: float  # beside one large matrix product


_COMPILED, _TORCH = _Prices(4e-6, 6e-6, 3e-5, 1e-9, 0.7), _Prices(3e-5, 3e-4, 2e-3, 4e-9, 0.5)


@dataclass(frozen=True)
class EstimatedRow(RunRow):
    estimated_cpu_seconds: float  # that are left, counted as `cpu_seconds` is
    estimated_bytes: int  # that it will add for good
    estimated_checkpoint_bytes: int  # more while it trains


def with_estimates(plan: Plan, rows: Sequence[RunRow], worker: InWorker) -> list[RunRow]:
    """A run that two labels share is counted with the first."""
    left = {row.id: plan.specs[row.id] for row in rows if not row.is_settled}
    tasks = {spec.setup_digest: spec.task for spec in left.values()}
    kinds = {setup: digest(task.likeness()) for setup, task in tasks.items()}
    examples = {kinds[setup]: task for setup, task in tasks.items()}
    simulating = {kind: worker.seconds_per_step(task) for kind, task in examples.items()}
    speed = worker.operations_per_second() if left else 0.0
    estimated: list[RunRow] = []
    for row in rows:
        seconds, kept, passing = 0.0, 0, 0
        if (spec := left.pop(row.id, None)) is not None:
            share_left = max(0.0, 1 - row.steps / row.budget)
            seconds = share_left * cpu_seconds(spec, simulating[kinds[spec.setup_digest]], speed)
            kept, passing = _bytes(spec)
        estimated.append(
            EstimatedRow(
                **asdict(row), estimated_cpu_seconds=seconds, estimated_bytes=kept, estimated_checkpoint_bytes=passing
            )
        )
    return estimated


def cpu_seconds(spec: RunSpec, seconds_per_step: float, operations_per_second: float) -> float:
    work, prices = spec.setup.model.workload, _COMPILED if spec.setup.model.backend == "compiled" else _TORCH
    forward = work.operations / (prices.efficiency * operations_per_second)
    playing = spec.setup.model.intake * (seconds_per_step + prices.step + forward) + work.decisions * prices.decision
    learning = work.passes * forward + work.updates * (prices.update + work.weights * prices.weight)
    return spec.steps * playing + max(0, spec.steps - spec.setup.model.learning_starts) * learning


def _bytes(spec: RunSpec) -> tuple[int, int]:
    every = spec.checkpointing.models_every
    kept = (_MODEL_COPIES + (spec.steps // every if every else 0)) * spec.model_bytes + _CURVE_BYTES
    keeps_state = spec.checkpointing.keep or spec.last_rollout_start is not None
    return (kept + spec.state_bytes, 0) if keeps_state else (kept, spec.state_bytes)
