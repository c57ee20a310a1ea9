"""Study files, their spaces and their first trials. Nothing is trained."""

import sys

import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlathlon import InputError
from rlathlon.algorithms.catalogue import ALGORITHMS, STOCK_ALGORITHMS
from rlathlon.common.inputs.imports import searching
from rlathlon.common.settings.documents import parse_document
from rlathlon.suites.presets import preset_files
from rlathlon.tuning.builtin import builtin_studies
from rlathlon.tuning.conclusion.final_test import plan_final_test
from rlathlon.tuning.conclusion.write_up import best_suite
from rlathlon.tuning.records import brief
from rlathlon.tuning.spaces.space import read_space
from tests.helpers import draw_trial, plan_here, preset_tasks, study_here, task_for

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
STUDY = {"algorithm": "ppo", "tasks": "classic/Pendulum", "steps": 8192, "trials": 9}


def drawn(plan, count):
    study = optuna.create_study(direction="maximize")
    for number in range(count):
        study.add_trial(draw_trial(plan, study))
        study.tell(number, float(number % 7))
    return [plan.space.values(trial.params) for trial in study.trials]


def setup_of(plan, values):
    return next(iter(plan.runs({"trial": plan.entry(values)}).specs.values())).setup


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, *STOCK_ALGORITHMS])
def test_every_algorithm_has_a_space_that_builds(algorithm):
    plan = study_here(STUDY | {"algorithm": algorithm, "tasks": task_for(algorithm)})
    assert len(plan.space.dimensions) >= 3
    for values in drawn(plan, 4):
        assert setup_of(plan, values).model.backend == ("compiled" if algorithm in ALGORITHMS else "torch")


@pytest.mark.long
@pytest.mark.parametrize("algorithm", preset_files())
def test_the_first_trial_is_each_preset(algorithm):
    for task in preset_tasks(algorithm).values():
        plan = study_here(STUDY | {"algorithm": algorithm, "tasks": task, "seeds": 1})
        preset, first = next(iter(plan.preset.specs.values())).setup, setup_of(plan, *drawn(plan, 1))
        whole = [(setup.defaults | setup.params | {"policy_kwargs": None}) for setup in (preset, first)]
        assert whole[0] == whole[1], task
        assert preset.model.policy_defaults["activation_fn"] == first.model.policy_defaults["activation_fn"]
        layers = [setup.model.policy_defaults["net_arch"] for setup in (preset, first)]
        assert layers[0] in (layers[1], {"pi": layers[1], "vf": layers[1]})


def test_every_kind_of_dimension():
    space = {
        "learning_rate": {"low": "1e-5", "high": 1e-2, "log": "yes", "linear": True},
        "one_minus_gamma": {"low": 1e-3, "high": 0.1, "log": True},
        "ent_coef": {"low": 0, "high": 1},
        "n_epochs": {"low": 2.0, "high": 1e1, "step": 4},
        "n_steps": {"low": 16, "high": 64, "powers_of_two": True},
        "normalize": [True, False],
        "policy_kwargs": {"net_arch": [[8], {"pi": [4], "vf": []}], "optimizer_kwargs.eps": [1e-5, 1e-8]},
    }
    fixed = {"policy_kwargs": "dict(activation_fn=nn.ELU)", "batch_size": 16}
    plan = study_here(STUDY | {"algorithm": {"id": "ppo", "params": fixed}, "space": space, "sampler": "random"})
    assert "except for learning_rate, n_steps, policy_kwargs.net_arch" in " ".join(plan.notes)
    trials = drawn(plan, 40)
    assert (trials[0]["gamma"], trials[0]["ent_coef"], trials[0]["n_epochs"]) == (0.9, 0, 10)
    seen = {key: [trial[key] for trial in trials] for key in trials[0]}
    assert (set(seen["n_epochs"]), set(seen["n_steps"]), len(set(seen["ent_coef"]))) == ({2, 6, 10}, {16, 32, 64}, 40)
    assert 12 < sum(gamma > 0.99 for gamma in seen["gamma"]) < 28  # half, where 1 - gamma is log-uniform
    assert 12 < sum(float(rate.removeprefix("lin_")) < 3.2e-4 for rate in seen["learning_rate"]) < 28
    params = setup_of(plan, trials[1]).params
    assert params["policy_kwargs"] == {
        "activation_fn": "ELU",
        "net_arch": trials[1]["policy_kwargs.net_arch"],
        "optimizer_kwargs": {"eps": trials[1]["policy_kwargs.optimizer_kwargs.eps"]},
    }
    assert (params["batch_size"], params["n_envs"]) == (16, 4)


def test_a_built_in_space_leaves_out_what_is_fixed_or_not_taken():
    fixed = {"gamma": 0.5, "policy_kwargs": {"net_arch": [8]}}
    ours = study_here(STUDY | {"algorithm": {"id": "tests.user_code:LogsOddly", "params": fixed}}).space
    keys = {part.key for part in ours.dimensions}
    assert {"n_epochs", "policy_kwargs.activation_fn"} < keys
    assert not {"gamma", "policy_kwargs.net_arch"} & keys
    assert "double_q" not in study_here(STUDY | {"algorithm": "sb3:DQN", "tasks": "CartPole-v1"}).space.to_json()


def test_a_class_may_get_a_required_argument_from_the_space():
    plan = study_here(STUDY | {"algorithm": "tests.user_code:OwnConstructor", "space": {"flavour": ["mint", "no"]}})
    assert (plan.preset, setup_of(plan, {"flavour": "no"}).params) == (None, {"flavour": "no"})


@pytest.mark.parametrize("sampler", ["tpe", "random", "CMA-ES"])
def test_samplers_repeat_by_their_seed_and_never_repeat_a_trial(sampler):
    space = {"gamma": {"low": 0.5, "high": 1}, "vf_coef": {"low": 0, "high": 1}, "normalize": [True, False]}
    plans = [study_here(STUDY | {"space": space, "sampler": {"name": sampler, "seed": seed}}) for seed in (0, 0, 1)]
    one, again, other = (drawn(plan, 25) for plan in plans)
    assert (one == again, one[1:] != other[1:], len({trial["gamma"] for trial in one})) == (True, True, 25)


@pytest.mark.parametrize("sampler", ["tpe", "cmaes"])
def test_samplers_learn_though_each_trial_gets_a_new_one(sampler):
    space = {"gae_lambda": {"low": 0, "high": 1}, "vf_coef": {"low": 0, "high": 1}}
    plan, study = study_here(STUDY | {"space": space, "sampler": sampler}), optuna.create_study(direction="maximize")
    for number in range(70):
        study.add_trial(trial := draw_trial(plan, study))
        study.tell(number, -float("inf") if number == 12 else -abs(trial.params["gae_lambda"] - 0.2))
    assert sorted(trial.value for trial in study.trials[-15:])[7] > -0.1  # random search has a median of -0.3


def test_a_grid_has_each_point_once_and_the_preset_first():
    space = {"gamma": {"low": 0.7, "high": 0.9, "step": 0.1}, "policy_kwargs.net_arch": [[8], [64, 64]]}
    plan = study_here(STUDY | {"space": space, "sampler": "grid"})
    points = [tuple(values.values()) for values in drawn(plan, plan.trials)]
    assert points[0] == (0.9, [64, 64])
    backwards = study_here(STUDY | {"space": dict(reversed(space.items())), "sampler": "grid"})
    assert drawn(backwards, plan.trials) == drawn(plan, plan.trials)
    assert sorted(points) == [(gamma, layers) for gamma in (0.7, 0.8, 0.9) for layers in ([8], [64, 64])]


@pytest.mark.parametrize(
    ("entry", "point", "edge"),
    [
        ({"low": 1e-4, "high": 1e-2, "log": True}, 1.1e-4, "lower"),
        ({"low": 1e-4, "high": 1e-2, "log": True}, 3e-4, None),
        ({"low": 1e-4, "high": 1e-2, "log": True}, 9e-3, "upper"),
        ({"low": 0.0, "high": 1.0}, 0.0, None),
        ({"low": 0.8, "high": 1.0}, 1.0, None),
        ({"low": 32, "high": 256, "powers_of_two": True}, 8, "upper"),
        ([16, 64, 32], 64, "upper"),
        ([16, 64], 64, None),
        (["a", "b", "c"], "c", None),
    ],
)
def test_edges(entry, point, edge):
    [dimension] = read_space({"x": entry}, {})[0].values()
    assert dimension.edge(point) == edge


words = st.sampled_from(["no", "1e3", "010", "null", "", "a: b", "#", "é", "lin_1e-05", "~", "1_000", "Off", "<<"])


@given(st.recursive(words | st.floats(allow_nan=False) | st.booleans(), lambda inner: st.lists(inner, max_size=3)))
def test_best_yaml_reads_back_as_it_was(value):
    plan = study_here(STUDY | {"name": "1e3", "tasks": {"id": "Pendulum-v1", "label": "no"}, "space": {"gamma": [0.5]}})
    data = parse_document(best_suite(plan.study, [plan.entry({"x": value})], [plan]), "best.yaml").data
    assert (data["name"], data["tasks"][0]["label"], data["algorithms"][0]["params"]) == (
        "1e3-best",
        "no",
        {"x": value},
    )


def test_best_yaml_finds_the_studys_modules_from_anywhere(tmp_path):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab" / "tuned_here.py").write_text("from rlathlon.algorithms import PPO\nclass Mine(PPO):\n    pass\n")
    (tmp_path / "lab" / "s.yaml").write_text("{algorithm: 'tuned_here:Mine', tasks: CartPole-v1, steps: 1k, trials: 2}")
    with searching(tmp_path / "lab"):
        plan = study_here("lab/s.yaml")
        expected = plan.runs({"tuned": plan.entry({"gamma": 0.5})}, seeds=plan.settings.test_seeds).specs.keys()
    del sys.modules["tuned_here"]
    (tmp_path / "best.yaml").write_text(best_suite(plan.study, [plan.entry({"gamma": 0.5})], [plan]))
    assert plan_here("best.yaml").specs.keys() == expected


@pytest.mark.parametrize("name", builtin_studies())
def test_built_in_studies_start_with_their_preset(name):
    assert study_here(name).notes == []


def test_overrides_reach_any_key():
    overrides = {
        "algorithm.params.n_envs": 2,
        "sampler.seed": 3,
        "space.gamma.low": 0.1,
        "space.policy_kwargs.net_arch": [[8]],
    }
    plan = study_here(STUDY | {"sampler": "random", "space": {"gamma": {"low": 0.5, "high": 1}}}, overrides)
    assert (plan.fixed, plan.settings.sampler.seed, plan.settings.sampler.name) == ({"n_envs": 2}, 3, "random")
    assert plan.space.to_json() == {
        "gamma": {"low": 0.1, "high": 1, "type": "float"},
        "policy_kwargs.net_arch": {"choices": [[8]]},
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test_seeds": [2, 3]}, r"test_seeds: they overlap the tuning seeds in \[2\]"),
        ({"seeds": 101}, "overlap"),
        ({"trials": None}, "trials: is missing"),
        ({"steps": None}, "steps: is missing"),
        ({"algorithm": ["ppo", "a2c"]}, "For several, write"),
        ({"algorithm": "pppo"}, "study: algorithm: .*Did you mean 'ppo'"),
        ({"algorithm": {"id": "ppo", "params": {"gama": 1}}}, "algorithm.params.gama"),
        ({"algorithm": {"id": "ppo", "params": {"gamma": 1}}, "space": {"gamma": [0.5]}}, "gamma is fixed"),
        ({"sampler": "tpee"}, "Did you mean 'tpe'"),
        ({"pruner": {"name": "median", "rung": 2}}, "Did you mean 'rungs'"),
        ({"sampler": "grid"}, "space: is missing"),
        ({"sampler": "grid", "space": {"gamma": {"low": 0.5, "high": 1}}}, "a grid needs points"),
        ({"objective": ["auc", "cpu_seconds"], "pruner": "median"}, "cannot be combined with two objectives"),
        ({"objective": "cpu_seconds"}, "needs one of final and auc"),
        ({"space": {"policy_kwargs.net_arch.pi": [[8], [16]]}}, "a trial cannot be built: .* pi and vf"),
        ({"space": {}}, "nothing to search"),
        ({"space": {"gama": [0.5]}}, "space.gama: .*Did you mean 'gamma'"),
        ({"space": {"gamma": 0.5}}, "A fixed value goes"),
        ({"space": {"gamma": {"low": 0.5, "high": 2}}}, "space.gamma: 2.0 is out of range"),
        ({"space": {"gamma": {"low": 0.9, "high": 0.5}}}, "Swap them"),
        ({"space": {"gamma": {"low": 0, "high": 1, "log": True}}}, "above 0"),
        ({"space": {"gamma": {"low": 0, "hihg": 1}}}, "Did you mean 'high'"),
        ({"space": {"gamma": [0.5], "one_minus_gamma": {"low": 0.1, "high": 0.2}}}, "searched twice"),
        ({"space": {"n_epochs": {"low": 1.5, "high": 3}}}, "whole numbers"),
        ({"space": {"n_epochs": {"low": 1, "high": 4, "step": 2}}}, "do not lead"),
        ({"space": {"policy_kwargs.net_arch": [[8], [8]]}}, "twice"),
        ({"space": {"policy_kwargs.activation_fn": ["relu", "rellu"]}}, "no class is called 'rellu'"),
    ],
)
def test_bad_studies(change, message):
    with pytest.raises(InputError, match=message):
        study_here(STUDY | change)


def test_a_studys_problems_come_together_with_their_lines(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "algorithm: ppo\ntasks: [classic/Nope]\nsteps: 1k\ntrails: 5\ntime_limit: 1h\ntest_seeds: [0]\n"
        "space:\n  gamma: {low: 0, high: 9}\n"
    )
    with pytest.raises(InputError) as caught:
        study_here("s.yaml")
    assert sorted(problem.split(": ")[0] for problem in caught.value.problems) == [f"s.yaml:{n}" for n in (2, 4, 6, 8)]


def test_a_nested_float_with_whole_bounds_is_still_a_float():
    space = {"policy_kwargs.log_std_init": {"low": -4, "high": 1}, "normalize.clip_obs": {"low": 1, "high": 10}}
    assert not any(part.whole for part in study_here(STUDY | {"space": space}).space.dimensions)


def test_rollouts_that_would_be_cut_are_left_out_of_a_built_in_space():
    study = STUDY | {"tasks": "box2d/LunarLander", "steps": 20_480}
    plan = study_here(study)
    assert (plan.space.to_json()["n_steps"]["high"], plan.notes) == (512, [])
    assert study_here(study | {"space": {"n_steps": [256, 2048]}}).notes == []


def test_the_defaults_meet_the_same_task_and_budget_or_are_left_out(tmp_path):
    (tmp_path / "zoo.yml").write_text("Pendulum-v1: {n_timesteps: 4096, env_kwargs: {g: 2.0}, gamma: 0.5}")
    runs = plan_final_test(
        study_here(STUDY | {"algorithm": {"id": "ppo", "zoo": "zoo.yml"}, "steps": None}), {"gamma": 0.7}
    )
    assert {(spec.task.options["g"], spec.steps, spec.setup.params.get("gamma")) for spec in runs.specs.values()} == {
        (2, 4096, gamma) for gamma in (0.7, 0.5, None)
    }
    runs = plan_final_test(study_here(STUDY | {"algorithm": {"id": "td3", "params": {"noise_std": 0.2}}}), {})
    assert {member.algorithm for member in runs.manifest.members} == {"tuned", "preset"}
    assert "defaults are not tested" in runs.notes[0]


def test_a_stored_space_reads_as_a_files_and_idle_settings_are_refused():
    study = {"algorithm": "ppo", "tasks": "classic/CartPole", "steps": 2048, "trials": 2}
    space = study_here(study).space
    assert study_here(study | {"space": space.to_json()}).space.dimensions == space.dimensions
    with pytest.raises(InputError, match="rungs: has no effect on the pruner 'none'"):
        study_here(study | {"pruner": {"rungs": 4}})


def test_only_schedules_are_rounded_in_a_write_up():
    settings = {"learning_rate": "lin_0.000123456", "mission": "lin_maze.xml"}
    assert brief(settings) == "learning_rate lin_0.0001235, mission lin_maze.xml"
