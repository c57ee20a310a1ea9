"""A run whose algorithm starts processes of its own."""

import psutil
import pytest

import rlathlon
from tests.helpers import advance_here, one_spec, plan_here

SMALL = {"batch_size": 16, "learning_starts": 50, "policy_kwargs": {"net_arch": [16]}}


def entry(**params):
    return {"id": "parallel-ddpg", "preset": False, "params": SMALL | params}


@pytest.mark.parametrize(
    ("params", "cores"),
    [({}, 1), ({"in_process": False}, 3), ({"n_actors": 4}, 6), ({"n_actors": 4, "test_episodes": 0}, 5)],
)
def test_each_process_is_counted_as_a_core(params, cores):
    assert one_spec(entry(**params), "classic/Pendulum").cores_taken == cores


@pytest.mark.long
def test_a_resume_keeps_the_replay_counters_and_schedules_and_says_that_it_is_not_exact(store):
    params = {"in_process": False, "test_episodes": 0, "max_updates_per_step": 1, "actor_learning_rate": "lin_1e-3"}
    task, before = {"id": "muscle/Elbow", "options": {"max_episode_steps": 20}}, set(psutil.Process().children())
    spec = one_spec(entry(**params), task, steps=400, checkpoint={"keep": True})
    assert (advance_here(spec, store, until=210)[-1].steps, set(psutil.Process().children())) == (210, before)
    events, folder = advance_here(spec, store), store.run(spec.id)
    assert "resumed at step 210, " in events[0].message
    assert (events[-1].kind, [resume["exact"] for resume in folder.status().resumes]) == ("done", [False])
    records = {
        record.step: record.metrics for record in folder.journal.records() if "train/n_updates" in record.metrics
    }
    assert (records[400]["train/n_updates"], records[400]["train/updates_per_step"]) == (350, 1)
    assert records[300]["train/actor_learning_rate"] == pytest.approx(2.5e-4)


def test_actors_elsewhere_would_miss_a_drift():
    with pytest.raises(rlathlon.InputError, match=r"n_actors.*Use one actor"):
        plan_here({"tasks": ["transfer/HopperDrift"], "algorithms": [entry(n_actors=2)], "steps": 100})
