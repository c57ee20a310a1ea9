"""Which of a plan's runs are due, when seeds come in batches. That follows from the finished runs alone."""

import dataclasses
from collections import Counter

from rlathlon.suites.planning.plan import Plan
from rlathlon.tracking.manifest import Manifest
from rlathlon.tracking.store import Store

Counts = dict[tuple[str, str], int]  # of seeds, by the labels of a task and an algorithm


def due_at_first(plan: Plan, store: Store) -> Manifest:
    """All of them without batches. Otherwise those up to the first batch that is not finished."""
    if not (looks := plan.manifest.design.looks):
        return plan.manifest
    manifest = _first_seeds(plan, {(member.task, member.algorithm): looks[0] for member in plan.manifest.members})
    while all(row.is_settled for row in store.rows(manifest)) and (longer := with_next_batch(plan, manifest, store)):
        manifest = longer
    return manifest


def with_next_batch(plan: Plan, manifest: Manifest, store: Store) -> Manifest | None:
    """For both sides of each comparison that is undecided. None if there is none."""
    if not (looks := manifest.design.looks):
        return None
    from rlathlon.reports.batches import compare_in_batches  # SciPy is slow to import
    from rlathlon.reports.gathering import gather

    conditions, _ = gather(store, store.rows(manifest))
    labels = {condition.name: condition.label for condition in conditions}
    counts = dict(Counter((member.task, member.algorithm) for member in manifest.members))
    for each in compare_in_batches(conditions, manifest.design):
        for cell in ((labels[str(each.task)], name) for name in (each.first, each.second) if each.wants_seeds):
            counts[cell] = max(counts[cell], looks[looks.index(each.effect.seeds) + 1])
    longer = _first_seeds(plan, counts)
    return longer if len(longer.members) > len(manifest.members) else None


def _first_seeds(plan: Plan, counts: Counts) -> Manifest:
    """With all runs that those learn from."""
    taken, wanted = Counter[tuple[str, str]](), set()
    for member in plan.manifest.members:
        taken[cell := (member.task, member.algorithm)] += 1
        if taken[cell] <= counts[cell]:
            wanted.add(member)
    needed, unseen = set[str](), [member.id for member in wanted]
    while unseen:
        new = set(plan.specs[unseen.pop()].needs) & plan.specs.keys() - needed
        needed, unseen = needed | new, [*unseen, *new]
    members = tuple(member for member in plan.manifest.members if member in wanted or member.id in needed)
    return dataclasses.replace(plan.manifest, members=members)
