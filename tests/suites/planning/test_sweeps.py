"""From `sweep`, `ablate` and `task_params` to runs."""

import pytest

from rlathlon.common.errors import InputError
from rlathlon.suites.planning.sweeps import variants
from tests.helpers import plan_here, study_here

SUITE = {"tasks": "classic/Pendulum", "steps": 4096}
RATES_AND_SIZES = {"learning_rate": [1e-4, "3e-4"], "policy_kwargs": {"net_arch": [[8], [8, 8]]}}


def params_by_label(plan):
    return {member.algorithm: plan.specs[member.id].setup.params for member in plan.manifest.members}


def test_a_sweep_is_the_entries_that_one_would_write_by_hand():
    swept = plan_here(SUITE | {"algorithms": {"id": "ppo", "params": {"gamma": 0.8}, "sweep": RATES_AND_SIZES}})
    by_hand = [
        {"id": "ppo", "label": f"ppo learning_rate={rate} net_arch={str(size).replace(' ', '')}"}
        | {"params": {"gamma": 0.8, "learning_rate": rate, "policy_kwargs": {"net_arch": size}}}
        for rate in (1e-4, 3e-4)
        for size in ([8], [8, 8])
    ]
    assert swept.manifest.members == plan_here(SUITE | {"algorithms": by_hand}).manifest.members


def test_ablations_change_one_thing_at_a_time_and_each_is_swept():
    entry = {"id": "dqn", "preset": False, "params": {"double_q": True, "dueling": True}}
    entry |= {"ablate": {"double_q": False, "dueling": False}, "sweep": {"gamma": [0.5, 0.6]}}
    plan = plan_here(SUITE | {"tasks": "classic/CartPole", "algorithms": entry})
    found = {label: (each["double_q"], each["dueling"], each["gamma"]) for label, each in params_by_label(plan).items()}
    assert list(found.items())[::2] == [
        ("dqn gamma=0.5", (True, True, 0.5)),
        ("dqn double_q=false gamma=0.5", (False, True, 0.5)),
        ("dqn dueling=false gamma=0.5", (True, False, 0.5)),
    ]
    assert [each.whole for each in plan.manifest.design.algorithms.values()] == [None] * 2 + ["dqn"] * 4


def test_rows_have_a_field_for_each_varied_key(store):
    algorithms = [{"id": "ppo", "sweep": {"policy_kwargs.net_arch": [[8], [9]]}}, "a2c"]
    plan = plan_here(SUITE | {"tasks": {"id": "classic/Pendulum", "sweep": {"g": [2, 5]}}, "algorithms": algorithms})
    store.create().save_manifest(plan.manifest)
    rows = [row.to_json() for row in store.rows_of("suite")]
    assert [(row["task"], row["options.g"], row["params.policy_kwargs.net_arch"]) for row in rows[1:4]] == [
        ("classic/Pendulum g=2", 2, [9]),
        ("classic/Pendulum g=2", 2, None),
        ("classic/Pendulum g=5", 5, [8]),
    ]
    assert [plan.specs[row["id"]].task.options for row in rows[::3]] == [{"g": 2}, {"g": 5}]


def test_task_params_are_for_their_task_alone():
    entry = {"id": "ppo", "params": {"gamma": 0.5, "n_epochs": 3}, "task_params": {"classic/CartPole": {"gamma": 0.7}}}
    plan = plan_here(SUITE | {"tasks": ["classic/CartPole", "classic/Pendulum"], "algorithms": entry})
    assert [(spec.setup.params["gamma"], spec.setup.params["n_epochs"]) for spec in plan.specs.values()] == [
        (0.7, 3),
        (0.5, 3),
    ]


def test_set_reaches_a_dotted_key_of_a_sweep():
    suite = SUITE | {"algorithms": {"id": "ppo", "sweep": {"policy_kwargs.net_arch": [[8], [9]]}}}
    assert [*params_by_label(plan_here(suite, {"algorithms.ppo.sweep.policy_kwargs.net_arch": [[7]]}))] == [
        "ppo net_arch=[7]"
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algorithms": {"id": "ppo", "sweep": {"gama": [0.5, 0.6]}}}, r"algorithms\.0\.sweep\.gama: .*gamma"),
        ({"algorithms": {"id": "ppo", "sweep": {"gamma": [0.5, 7]}}}, r"algorithms\.0\.sweep\.gamma: "),
        ({"algorithms": {"id": "ppo", "ablate": {"n_epochs": "many"}}}, r"algorithms\.0\.ablate\.n_epochs: "),
        ({"algorithms": {"id": "ppo", "sweep": {"gamma": []}}}, "gamma has no values"),
        ({"algorithms": {"id": "ppo", "sweep": {"gamma": [0.5, "0.5"]}}}, "has a value twice"),
        ({"algorithms": {"id": "ppo", "sweep": ["gamma"]}}, "Give a mapping"),
        ({"algorithms": {"id": "ppo", "params": {"gamma": 0.1}, "sweep": {"gamma": [0.5]}}}, "has a fixed value"),
        ({"algorithms": {"id": "ppo", "ablate": {"gamma": 0.1}, "sweep": {"gamma": [0.5]}}}, "is ablated too"),
        ({"algorithms": ["ppo", {"id": "ppo", "sweep": {"gamma": [0.5, 0.6]}}]}, "two entries are called 'ppo'"),
        ({"algorithms": {"id": "ppo", "task_params": {"classic/Pendulam": {"gamma": 0.5}}}}, "Did you mean"),
        (
            {"algorithms": {"id": "ppo", "task_params": {"classic/Pendulum": {"gamma": 5}}}},
            r"task_params\.classic/Pendulum\.gamma",
        ),
        ({"tasks": {"id": "classic/Pendulum", "sweep": {"gee": [1, 2]}}}, r"tasks\.0\.sweep\.gee: "),
        ({"seeds": {"batch": 5, "max": 30}}, "need two algorithms"),
        ({"seeds": {"batch": 1, "max": 30}}, "a batch of 2 or more"),
        ({"seeds": {"batch": 5}}, "the keys batch and max"),
        (
            {"seeds": {"batch": 2, "max": 4}, "algorithms": {"id": "ppo", "sweep": {"gamma": [0.5, 0.6]}}},
            "cannot be combined with seeds in batches",
        ),
    ],
)
def test_mistakes_are_named_where_they_are(changes, message):
    with pytest.raises(InputError, match=message):
        plan_here(SUITE | {"algorithms": "ppo"} | changes)


def test_a_sweep_past_the_limit_is_refused_with_its_count_before_anything_is_built(monkeypatch):
    monkeypatch.setattr("rlathlon.suites.planning.plan.Pairing", None)
    sweep = {f"key{number}": list(range(100)) for number in range(6)}
    with pytest.raises(InputError, match=r"algorithms\.0\.sweep: the plan has 3,000,000,000,000 runs"):
        plan_here(SUITE | {"algorithms": {"id": "ppo", "sweep": sweep}, "seeds": 3})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algorithm": {"id": "ppo", "sweep": {"gamma": [0.5]}}}, r"algorithm\.sweep: is for suites"),
        ({"algorithms": ["a2c"]}, "cannot be combined with `algorithms`"),
        ({"seeds": {"batch": 2, "max": 4}}, "cannot come in batches here"),
    ],
)
def test_a_study_refuses_what_it_would_ignore(changes, message):
    with pytest.raises(InputError, match=message):
        study_here(SUITE | {"algorithm": "ppo", "trials": 2} | changes)


@pytest.mark.parametrize(
    "change",
    [
        {"ablate": {"policy_kwargs.ortho_init": False}},
        {"ablate": {"policy_kwargs": {"ortho_init": False}}},
        {"sweep": {"policy_kwargs.ortho_init": [False]}},
        {"task_params": {"classic/Pendulum": {"policy_kwargs": "dict(ortho_init=False)"}}},
    ],
)
def test_a_change_within_a_mapping_keeps_the_rest_even_of_one_written_as_text(change):
    plan = plan_here(SUITE | {"algorithms": {"id": "ppo", "params": {"policy_kwargs": "dict(net_arch=[8])"}} | change})
    assert [*plan.specs.values()][-1].setup.params["policy_kwargs"] == {"net_arch": [8], "ortho_init": False}


def test_an_ablation_may_be_a_mapping():
    plan = plan_here(
        SUITE | {"algorithms": {"id": "ppo", "ablate": {"policy_kwargs.net_arch": {"pi": [4], "vf": [5]}}}}
    )
    assert [*params_by_label(plan)] == ["ppo", 'ppo net_arch={"pi":[4],"vf":[5]}']


def test_a_secret_within_a_dotted_key_reaches_no_label_or_field():
    found = list(variants("x", {"auth": {"key": "hunter2222"}}, {}, {"auth.key": "other2222"}, {}))
    assert "2222" not in repr([(each.label, each.variation) for each in found])
    assert found[1].settings == {"auth": {"key": "other2222"}}


def test_batches_need_two_algorithms_under_the_same_options():
    with pytest.raises(InputError, match="with the same options"):
        plan_here(SUITE | {"algorithms": {"id": "ppo", "ablate": {"env_kwargs.g": 5}}, "seeds": {"batch": 2, "max": 4}})
