"""A paused run that stays in its worker's memory ends as an unbroken one does."""

from unittest import mock

import pytest

from rlathlon.tracking.store import Store
from rlathlon.training import advance
from rlathlon.training.persistence import warm_runs
from rlathlon.training.persistence.warm_runs import WarmRuns
from tests.helpers import QUICK_PPO, advance_here, assert_same_run, one_spec
from tests.training.persistence.test_resume import CASES, OU_NOISE, REPLAY, ROLLOUT

# Both draw from the global generators.
QUICK = [("sb3:PPO", "classic/CartPole", ROLLOUT | {"n_epochs": 1}), ("td3", "classic/Pendulum", REPLAY | OU_NOISE)]


@pytest.fixture
def builds():
    with mock.patch.object(advance, "build_trainee", wraps=advance.build_trainee) as counter:
        yield counter


@pytest.mark.parametrize(
    ("algorithm", "task", "params"),
    [*QUICK, *(pytest.param(*case, marks=pytest.mark.long) for case in CASES)],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_pauses_with_another_run_between_them_change_nothing(algorithm, task, params, store, builds):
    spec, unbroken, warm = one_spec({"id": algorithm, "preset": False, "params": params}, task), Store("u"), WarmRuns()
    for until in (100, 300):
        assert advance_here(spec, store, until, warm_runs=warm)[-1].kind == "paused"
        advance_here(spec, unbroken)
    assert advance_here(spec, store, warm_runs=warm)[-1].kind == "done"
    assert_same_run(store.run(spec.id), unbroken.run(spec.id), spec)
    assert builds.call_count == 2 or (algorithm, task, params) not in QUICK


@pytest.mark.parametrize("meanwhile", ["advanced", "damaged", "in its last rollout"])
def test_the_checkpoint_decides(meanwhile, store, builds):
    spec, warm = one_spec(steps=220), WarmRuns()
    advance_here(spec, store, 192 if meanwhile == "in its last rollout" else 64, warm_runs=warm)
    if meanwhile == "advanced":
        advance_here(spec, store, 128)
    elif meanwhile == "damaged":
        store.run(spec.id).checkpoint(64).write_bytes(b"rubbish")
    builds.reset_mock()
    advance_here(spec, store, warm_runs=warm)
    assert builds.call_count == 1
    advance_here(spec, unbroken := Store("unbroken"))
    assert_same_run(store.run(spec.id), unbroken.run(spec.id), spec)


def test_only_a_few_stay_and_none_with_a_users_code_or_without_room(store, monkeypatch):
    monkeypatch.setattr(warm_runs, "MOST_RUNS", 1)
    warm = WarmRuns()
    advance_here(one_spec(QUICK_PPO | {"id": "tests.user_code:LogsOddly"}), store, 64, warm_runs=warm)
    assert len(warm) == 0
    for seed in (0, 1):
        advance_here(one_spec(seeds=[seed]), store, 64, warm_runs=warm)
        assert len(warm) == 1
    monkeypatch.setattr(warm_runs, "_memory_in_use", lambda: 10**15)
    advance_here(one_spec(seeds=[0]), store, 128, warm_runs=warm)
    assert len(warm) == 0
