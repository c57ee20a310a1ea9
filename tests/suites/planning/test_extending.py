"""A longer budget goes on from the finished run, and ends as an unbroken run does."""

from pathlib import Path

import pytest

import rlathlon
from rlathlon.common.inputs.imports import searching
from rlathlon.execution.calls import WorkerCalls
from rlathlon.suites.files.loading import load_suite
from rlathlon.suites.planning.extending import take_over, with_shorter_runs
from rlathlon.suites.planning.plan import make_plan
from rlathlon.tracking.store import Store
from tests.helpers import QUICK_PPO, advance_here, curves, kill_at, saved_weights

SMALL = {"policy_kwargs": {"net_arch": [16]}, "batch_size": 16, "learning_starts": 32}
long = pytest.mark.long


def planned(store, algorithm, steps, task="classic/Pendulum", **keys):
    keys = {"tasks": task, "algorithms": algorithm, "steps": steps, "evaluation": {"every": 128, "episodes": 1}} | keys
    suite = load_suite(keys)
    plan, shorter = with_shorter_runs(make_plan(suite, WorkerCalls(), store.create()), suite, store, WorkerCalls())
    take_over(shorter, store)
    store.save_manifest(plan.manifest)
    return *plan.specs.values(), " ".join(plan.notes)


def trained(store, *arguments, **keys):
    spec, notes = planned(store, *arguments, **keys)
    with searching(Path.cwd()):
        assert advance_here(spec, store)[-1].kind == "done"
    return store.run(spec.id), notes


@pytest.mark.parametrize(
    ("algorithm", "task"),
    [
        (QUICK_PPO | {"params": QUICK_PPO["params"] | {"normalize": True}}, "classic/Pendulum"),
        ({"id": "sac", "preset": False, "params": SMALL | {"train_freq": 24, "gradient_steps": 4}}, "classic/Pendulum"),
        pytest.param({"id": "td3", "preset": False, "params": SMALL}, "classic/Pendulum", marks=long),
        pytest.param({"id": "sb3:PPO", "params": QUICK_PPO["params"]}, "classic/CartPole", marks=long),
        pytest.param(
            {"id": "trpo", "preset": False, "params": {"n_steps": 64, "batch_size": 32}}, "classic/CartPole", marks=long
        ),
        pytest.param(
            {"id": "recurrent-ppo", "preset": False, "params": QUICK_PPO["params"]}, "classic/CartPole", marks=long
        ),
        pytest.param(
            {"id": "dqn", "preset": False, "params": SMALL | {"exploration_initial_eps": 0.05}},
            "classic/CartPole",
            marks=long,
        ),
        pytest.param(
            {"id": "darc", "preset": False, "params": SMALL | {"gradient_steps": 1}}, "transfer/Hopper", marks=long
        ),
    ],
    ids=lambda value: value["id"] if isinstance(value, dict) else "",
)
def test_it_equals_an_unbroken_run_and_leaves_the_shorter_one_whole(algorithm, task, store):
    keys = {"checkpoint": {"models_every": 128}}
    first, _ = trained(store, algorithm, 256, task, **keys)
    before = saved_weights(first.final.model)
    trained(store, algorithm, 300, task, **keys)  # its last rollout is cut short
    longer, notes = trained(store, algorithm, 400, task, **keys)
    unbroken, _ = trained(Store("other"), algorithm, 400, task, **keys)
    assert "has 1 run of 300 steps, and goes on from there" in notes
    assert longer.status().resumes[-1]["step"] >= 256
    assert all(resume["exact"] for resume in longer.status().resumes)
    for own, others in zip(
        [longer.final, longer.best, *longer.kept_models().values()],
        [unbroken.final, unbroken.best, *unbroken.kept_models().values()],
        strict=True,
    ):
        assert saved_weights(own.model) == saved_weights(others.model)
    assert [each for each in curves(longer) if each[0] == "eval"] == [
        each for each in curves(unbroken) if each[0] == "eval"
    ]
    assert (saved_weights(first.final.model), len(first.checkpoint_steps())) == (before, 1)


@pytest.mark.parametrize(
    ("params", "keys", "words"),
    [
        ({"learning_rate": "lin_1e-3"}, {}, "its learning_rate follows a schedule"),
        ({}, {"checkpoint": {"keep": False}}, "no checkpoint was kept"),
    ],
)
def test_the_plan_says_why_it_starts_anew(params, keys, words, store):
    algorithm = QUICK_PPO | {"params": QUICK_PPO["params"] | params}
    shorter, _ = trained(store, algorithm, 128, **keys)
    spec, notes = planned(store, algorithm, 256)
    assert f"must start anew: {words}" in notes
    assert (shorter.checkpoints.exists(), store.run(spec.id).path.exists()) == (False, False)


def test_what_depends_on_the_budget_is_found(store):
    Path("losses.py").write_text("from rlathlon.algorithms import PPO\nclass Plain(PPO): pass\n")
    Path("fading.py").write_text(
        "from rlathlon.algorithms import PPO\nclass Fading(PPO):\n"
        "    def loss(self, batch): return {'a': self.own_term(batch) * self._current_progress_remaining}\n"
    )

    def use(name, **params):
        return planned(store, {"id": name, "preset": False, "params": params}, 64, "classic/CartPole")[
            0
        ].setup.model.use_of_budget

    assert [use("ppo", clip_range=0.1), use("losses:Plain")] == [None, None]
    assert "clip_range" in use("ppo", clip_range="lin_0.1")
    assert use("ppo", clip_range=0.3) is None  # it shares a model with the first, and not with the second
    assert "exploration" in use("dqn") == use("pqn") == use("sb3:DQN")
    assert "fading.py may read the budget" in use("fading:Fading")


def test_a_large_replay_is_dropped(store, monkeypatch):
    for module in ("training.spec", "suites.planning.extending"):
        monkeypatch.setattr(f"rlathlon.{module}.SMALL_STATE_BYTES", 1000)
    algorithm = {"id": "sac", "preset": False, "params": SMALL}
    assert not trained(store, algorithm, 48)[0].checkpoints.exists()
    assert "the replay buffer was too large" in planned(store, algorithm, 96)[1]


def test_models_along_the_way_have_their_own_statistics_and_survive_a_kill(store):
    algorithm, keys = (
        QUICK_PPO | {"params": QUICK_PPO["params"] | {"normalize": True}},
        {"every": 64, "models_every": 100},
    )
    spec, _ = planned(store, algorithm, 320, checkpoint=keys)
    kill_at(256, spec, store)
    folder, _ = trained(store, algorithm, 320, checkpoint=keys)
    shorter, _ = trained(Store("other"), algorithm, 128)
    assert list(folder.kept_models()) == [(100, 128), (200, 256), (300, 320)]
    expected = rlathlon.evaluate(shorter.path.name, store="other")
    for step in (100, "128"):
        found = rlathlon.evaluate(spec.id, store=store.path, step=step)
        assert (found["step"], found["returns"]) == (128, expected["returns"])
    with pytest.raises(rlathlon.InputError, match=r"no model of step 150\. It has those of 100, 200, 300"):
        rlathlon.evaluate(spec.id, store=store.path, step=150)
    assert "earlier models are MISSING" in planned(store, algorithm, 320, checkpoint={"models_every": 50})[1]
