import pytest

from rlathlon.execution.calls import WorkerCalls
from rlathlon.suites.planning.costs import with_estimates
from tests.helpers import QUICK_PPO, advance_here, one_spec, plan_here


def test_the_work_of_mlps_and_of_a_cnn():
    ppo = one_spec(QUICK_PPO).setup.model.workload
    assert ppo.weights == 2 * (5 * 64 + 65 * 64) + 65 * 2 + 65
    assert (ppo.updates, ppo.decisions) == (2 / 32, 1)
    assert one_spec("dqn", steps=2048).setup.model.workload.updates == 128 / 256

    convolutions = 20 * 20 * 32 * 8 * 8 * 4 + 9 * 9 * 64 * 4 * 4 * 32 + 7 * 7 * 64 * 3 * 3 * 64  # Mnih et al. 2015
    assert one_spec("ppo", "atari/Pong").setup.model.workload.operations == pytest.approx(
        2 * (convolutions + 3136 * 512), rel=0.02
    )


def test_only_what_is_left_is_counted_and_only_once(store):
    algorithms = [QUICK_PPO, QUICK_PPO | {"label": "twin"}, {"id": "dqn", "params": {"buffer_size": 1000}}]
    plan = plan_here({"tasks": "classic/CartPole", "algorithms": algorithms, "seeds": 2, "steps": 1024})
    advance_here(plan.specs[plan.manifest.members[0].id], store)
    rows = with_estimates(plan, store.rows(plan.manifest), WorkerCalls())
    assert [row.estimated_cpu_seconds > 0 for row in rows] == [False, True, False, False, True, True]
    on_disk = sum(path.stat().st_size for path in store.run(rows[0].id).path.iterdir())
    assert on_disk < rows[1].estimated_bytes < 10 * on_disk
    assert rows[-1].estimated_checkpoint_bytes > 1000 * 2 * 4 * 4
