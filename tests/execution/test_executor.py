import dataclasses

from rlathlon.execution.executor import Executor
from rlathlon.suites.time_left import TimeLeft
from rlathlon.training.events import Event
from tests.helpers import QUICK_PPO, one_spec, plan_here


def milestones(executor):
    return [(event.run_id, event.kind) for event in executor.events() if event.kind == "started" or event.is_last]


def test_rungs_needs_cores_and_leases(store):
    """One executor for all, because each worker takes seconds to start."""
    first, second, third, orphan, held = (one_spec(seeds=[seed]) for seed in range(5))
    with Executor(store.create(), cores=2) as executor:
        executor.advance(first, until=100)
        assert milestones(executor) == [(first.id, "started"), (first.id, "paused")]
        assert store.run(first.id).status().steps == 128

        executor.advance(dataclasses.replace(second, needs=(first.id,)))
        executor.advance(first)
        executor.advance(dataclasses.replace(third, cores=2))
        executor.advance(dataclasses.replace(orphan, needs=("0123",)))
        seen = milestones(executor)
        assert (orphan.id, "failed") in seen
        assert [entry for entry in seen if entry[0] != orphan.id] == [
            (spec.id, kind) for spec in (first, second, third) for kind in ("started", "done")
        ]

        executor.advance(held)
        events = executor.events()
        with store.run(held.id).lease():
            assert next(events).kind == "busy"
        assert [event.kind for event in events][-1] == "done"


def test_time_left_uses_each_setups_own_pace(store):
    plan = plan_here({"tasks": "classic/CartPole", "algorithms": [QUICK_PPO, "sb3:A2C"], "seeds": 2, "steps": 1000})
    rows = store.rows(plan.manifest)
    estimate = TimeLeft(rows, cores=2)
    assert estimate.of_suite() is None
    for row, seconds in ((rows[0], 1), (rows[2], 10)):
        estimate.observe(Event(row.id, "started"), 0)
        estimate.observe(Event(row.id, "progress", 500), seconds)
    assert [estimate.of_run(row.id) for row in rows] == [1, 2, 10, 20]
    assert estimate.of_suite() == 20
