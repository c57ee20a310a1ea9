"""Which runs are due when seeds come in batches, on made-up scores."""

from collections import Counter
from types import SimpleNamespace

from benchmarks.made_up import made_up_run
from rlathlon.suites.batches import due_at_first
from rlathlon.suites.planning.plan import Plan
from rlathlon.tracking.design import Design
from rlathlon.tracking.manifest import Manifest


def test_seeds_are_due_batch_by_batch_and_only_for_what_is_undecided(store):
    def due(finished):
        members = [
            made_up_run(
                store,
                "classic/Pendulum",
                name,
                seed,
                [-900, level - seed],
                state="done" if seed < finished else "pending",
            )
            for name, level in (("a", -100), ("twin", -101), ("weak", -500))
            for seed in range(14)
        ]
        specs = {member.id: SimpleNamespace(needs=()) for member in members}
        plan = Plan(Manifest("s", tuple(members), design=Design(looks=(6, 12, 14))), specs, ())
        return list(Counter(member.algorithm for member in due_at_first(plan, store.create()).members).values())

    assert [due(finished) for finished in (0, 5, 6, 12, 14)] == [
        [6, 6, 6],
        [6, 6, 6],
        [12, 12, 6],
        [14, 14, 6],
        [14, 14, 6],
    ]
