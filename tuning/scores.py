"""What a run, and a set of runs, is worth."""

import dataclasses
from collections.abc import Mapping, Sequence
from statistics import fmean, pstdev

from rlathlon.common.files import read_json
from rlathlon.reports.statistics.curves import Curve
from rlathlon.reports.statistics.scales import Scale
from rlathlon.suites.planning.plan import Plan
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.tracking.store import Store
from rlathlon.training.spec import RunSpec
from rlathlon.tuning.pruners import Rungs


def measured_scale(random_returns: Sequence[float], preset_scores: Sequence[float]) -> Scale:
    """The preset's gain over random play is the unit, unless that is lost in the spread of random episodes."""
    zero, spread = fmean(random_returns), pstdev(random_returns)
    if preset_scores and (gain := fmean(preset_scores) - zero) > spread:
        return Scale(zero, zero + gain, "measured random play and the preset's score")
    return Scale(zero, zero + (spread or 1.0), "measured random play and that plus its standard deviation, or 1")


def evaluated_at(rungs: Rungs, runs: Plan) -> Plan:
    """With an evaluation at each rung that has none."""
    specs = dict(runs.specs)
    for member in runs.manifest.members:
        usual = specs[member.id].evaluation
        steps = tuple(step for step in rungs[member.task] if step and step % usual.every)
        specs[member.id] = dataclasses.replace(specs[member.id], evaluation=dataclasses.replace(usual, also_at=steps))
    return dataclasses.replace(runs, specs=specs)


def with_comparable_curves(runs: Plan, store: Store) -> Plan:
    """A run whose curve was drawn under other evaluation settings is trained anew, under another id."""
    specs = dict(runs.specs)
    for run_id, spec in runs.specs.items():
        if set(store.run(run_id).written_status().curve_keys) - {spec.evaluation.curve_key}:
            specs[run_id] = dataclasses.replace(spec, own_curve=True)
    members = tuple(dataclasses.replace(member, id=specs[member.id].id) for member in runs.manifest.members)
    manifest = dataclasses.replace(runs.manifest, members=members)
    return Plan(manifest, {spec.id: spec for spec in specs.values()}, runs.notes)


def final_score(spec: RunSpec, folder: RunFolder) -> float | None:
    scored = read_json(folder.score(spec.evaluation.score_key))
    return None if scored is None else float(scored["score"])


def run_score(spec: RunSpec, folder: RunFolder, metric: str, step: int | None = None) -> float | None:
    """At `step`, or at the end. None if the run has not got there.

    The curve is read at exactly that step, so that a run gains nothing by finishing a long rollout.
    """
    if step is None and ((final := final_score(spec, folder)) is None or metric == "final"):
        return final
    curve, end = Curve.of(folder), spec.steps if step is None else step
    if not curve.reaches(end):
        return None
    return curve.at(end) if metric == "final" else curve.mean_height(end)


def mean_score(scores: Sequence[tuple[str, float]], scales: Mapping[str, Scale]) -> float:
    """Of (task, score) pairs."""
    return fmean(scales[task](score) for task, score in scores)
