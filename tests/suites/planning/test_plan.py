import json
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import gymnasium
import pytest
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.envs.registration import EnvSpec
from hypothesis import given, settings
from hypothesis import strategies as st

from rlathlon import InputError
from rlathlon.adapters import FAMILIES
from rlathlon.common.inputs.fingerprints import digest
from rlathlon.common.inputs.imports import import_object
from rlathlon.suites.builtin import builtin_suites
from rlathlon.suites.presets import LAPTOP, preset_files
from rlathlon.training.preflight import inspection, precision
from tests.helpers import one_spec, plan_here, preset_tasks

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
PLAIN = {"id": "ppo", "preset": False}


def run_id(params=None, task="classic/Pendulum", **keys):
    return one_spec(PLAIN | {"params": params}, task, **keys).id


def test_ids_are_pinned():
    """If this fails, users' finished runs would be trained again. Change it only with a revision number."""
    params = {"learning_rate": "lin_1e-3", "n_envs": 2, "policy_kwargs": {"activation_fn": "relu"}}
    assert [
        run_id(steps=4096),
        run_id(),  # its last rollout is cut
        run_id(params, {"id": "atari/Pong", "options": {"noop_max": 0}}, seeds=[3], steps=4096),
        one_spec("sb3:SAC", "mujoco/Hopper", "1M").id,
    ] == ["78fd0a2f8ab4e22b", "08d70cb8562b963d", "2ad330f75171faa1", "b47f70472bf38910"]


def test_what_does_not_decide_the_weights_is_not_in_the_id():
    assert {
        run_id(),
        run_id({"gamma": 0.99, "n_envs": 1, "policy": "mlppolicy", "verbose": 1, "device": "cpu", "policy_kwargs": {}}),
        run_id(task={"id": "Pendulum-v1", "label": "swing", "options": {"g": 10}}),
        run_id(name="other", evaluation={"episodes": 50}, checkpoint={"every": "5min"}, steps="0.512k"),
    } == {run_id()}
    spellings = ("relu", "nn.ReLU", "torch.nn:ReLU")
    assert (
        len(
            {run_id({"policy_kwargs": {"activation_fn": name}, "n_steps": 1e3, "batch_size": 50}) for name in spellings}
        )
        == 1
    )


def test_what_decides_the_weights_is():
    ids = [
        run_id(),
        run_id(seeds=[1]),
        run_id(steps=513),
        run_id({"gamma": 0.9}),
        run_id({"learning_rate": "lin_3e-4"}),
        run_id({"normalize": True}),
        run_id({"normalize": {"norm_reward": False}}),
        run_id({"n_envs": 2}),
        run_id(task={"id": "classic/Pendulum", "options": {"g": 2}}),
        one_spec("ppo", "classic/Pendulum").id,
        one_spec("sb3:PPO", "classic/Pendulum").id,
    ]
    assert len(set(ids)) == len(ids)


def test_the_id_follows_a_named_files_contents(tmp_path):
    robot = (Path(gymnasium.__file__).parent / "envs/mujoco/assets/hopper.xml").read_text()
    ids = []
    for name, text in (("a.xml", robot), ("b.xml", robot), ("a.xml", robot.replace('gear="200.0"', 'gear="100.0"'))):
        (tmp_path / name).write_text(text)
        ids.append(run_id(task={"id": "mujoco/Hopper", "options": {"xml_file": name}}))
    assert ids[0] == ids[1] != ids[2]


@pytest.mark.parametrize("importing", ["from my_helper import SCALE", "def later():\n    import my_helper"])
def test_the_id_follows_a_users_source_and_what_it_imports(importing, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = f"from rlathlon.algorithms import PPO\n{importing}\nclass Mine(PPO):\n    pass\n"
    ids = []
    for own, helper in ((source, "1"), (source.replace("\n", "\r\n"), "1"), (source + "x = 1", "1"), (source, "2")):
        (tmp_path / "my_module.py").write_bytes(own.encode())
        (tmp_path / "my_helper.py").write_text(f"SCALE = {helper}\n")
        ids.append(one_spec("my_module:Mine").id)
        del sys.modules["my_module"]
        sys.modules.pop("my_helper", None)
    assert ids[0] == ids[1]
    assert len(set(ids)) == 3


def test_a_packages_relative_imports_are_followed(tmp_path, monkeypatch):
    (tmp_path / "lab" / "inner").mkdir(parents=True)
    (tmp_path / "lab" / "inner" / "agent.py").write_text("from .. import constants\nclass Agent:\n    pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    digests = set()
    for text in ("A = 1", "A = 2"):
        (tmp_path / "lab" / "constants.py").write_text(text)
        digests.add(digest(import_object("lab.inner.agent:Agent")))
    assert len(digests) == 2


def test_the_id_follows_how_an_environment_was_registered(monkeypatch):
    def closing_over(g):
        return lambda: PendulumEnv(g=g)

    ids = []
    for creator in (
        partial(PendulumEnv, g=10),
        partial(PendulumEnv, g=2),
        closing_over(10),
        closing_over(2),
        closing_over(2),
    ):
        monkeypatch.setitem(gymnasium.registry, "Mine-v0", EnvSpec("Mine-v0", creator, max_episode_steps=9))
        ids.append(run_id(task="Mine-v0"))
    assert (len(set(ids)), ids[-1]) == (4, ids[-2])


def test_a_budget_that_ends_before_learning_is_announced():
    assert "will NOT LEARN" in plan_here({"tasks": "classic/Pendulum", "algorithms": "td3", "steps": "10k"}).notes[0]


def test_presets_are_overlaid_named_and_optional():
    algorithms = [
        {"id": "PPO", "params": {"gamma": 0.5, "policy_kwargs": {"net_arch": [8]}}},
        {"id": "ppo", "label": "plain", "preset": False},
        {"id": "sb3:ppo", "preset": "ppo"},
    ]
    plan = plan_here({"tasks": "mujoco/HalfCheetah", "algorithms": algorithms, "steps": 4096})
    assert [(m.algorithm, m.preset) for m in plan.manifest.members] == [
        ("ppo", "ppo for mujoco/HalfCheetah"),
        ("plain", None),
        ("sb3:PPO", "ppo for mujoco/HalfCheetah"),
    ]
    changed, plain, borrowed = (spec.setup.params for spec in plan.specs.values())
    assert changed == borrowed | {"gamma": 0.5, "policy_kwargs": borrowed["policy_kwargs"] | {"net_arch": [8]}}
    assert (plain, borrowed["n_steps"]) == ({}, 512)


@pytest.mark.parametrize(
    ("algorithm", "folder"), [(name, each) for each in ("", LAPTOP) for name in preset_files(each)]
)
def test_every_preset_builds_and_is_compiled(algorithm, folder):
    for task in preset_tasks(algorithm, folder).values():
        setup = one_spec({"id": algorithm, "preset": folder or True}, task).setup
        assert (setup.model.backend, setup.notes) == ("compiled", ())


def test_the_laptop_preset_is_chosen_by_name_and_reaches_subclasses():
    entries = [{"id": name, "preset": "Laptop"} for name in ("ppo", "examples.kl_penalty_ppo:KLPenaltyPPO")]
    plan = plan_here({"tasks": ["atari/Pong", "classic/CartPole"], "algorithms": entries, "steps": 4096})
    expected = ["laptop ppo for atari/*"] * 2 + ["ppo for classic/CartPole"] * 2
    assert [member.preset for member in plan.manifest.members] == expected
    assert "ppo on classic/CartPole: there is no laptop preset for this task" in " ".join(plan.notes)
    with pytest.raises(InputError, match="td3 has no laptop preset"):
        one_spec({"id": "td3", "preset": "laptop"})


@pytest.mark.parametrize(
    ("has_instructions", "params", "note"),
    [
        (True, {}, "`precision: bfloat16` in `params` would speed up sac."),
        (True, {"precision": "bfloat16"}, None),
        (True, {"precision": "bfloat16", "policy_kwargs": {"net_arch": [32]}}, "too small to gain"),
        (True, {"policy_kwargs": {"net_arch": [32]}}, None),
        (False, {}, None),
        (False, {"precision": "bfloat16"}, "makes it slower on this processor"),
    ],
)
def test_the_plan_says_what_bfloat16_does_here(monkeypatch, has_instructions, params, note):
    monkeypatch.setattr(precision, "MULTIPLIES_PAIRS", has_instructions)
    monkeypatch.setattr(inspection._remembered, "models", {})
    plan = plan_here({"tasks": "classic/Pendulum", "algorithms": {"id": "sac", "params": params}, "steps": 4096})
    assert [str(note) in each for each in plan.notes] == [True] * bool(note)


def test_precision_is_part_of_the_id():
    ids = [
        one_spec({"id": "sac", "params": params}, "classic/Pendulum").id
        for params in ({}, {"precision": "float32"}, {"precision": "bfloat16"})
    ]
    assert ids[0] == ids[1] != ids[2]
    with pytest.raises(InputError, match=r"params\.precision.*bfloat16"):
        one_spec({"id": "sac", "params": {"precision": "half"}}, "classic/Pendulum")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.torcs] * name.startswith("torcs")) for name in builtin_suites()]
)
def test_built_in_suites_keep_their_budgets(name):
    assert not [note for note in plan_here(name).notes if "within the budget" in note]


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[3] / "examples").glob("*.yaml")), ids=lambda path: path.name
)
def test_the_examples_are_sound(path):
    assert len({member.algorithm for member in plan_here(path).manifest.members}) > 1


def test_smoke_has_every_family_that_needs_no_extra():
    families = {spec.task.id.partition("/")[0] for spec in plan_here("smoke").specs.values()}
    assert families == {name for name, family in FAMILIES.items() if not family.extras} - {"torcs"}


def test_a_rollout_that_is_cut_is_announced():
    plan = plan_here({"tasks": "classic/Acrobot", "algorithms": "ppo", "steps": 1000})
    assert plan.notes == (
        "ppo on classic/Acrobot: to keep within the budget, its last rollout is cut to 1,000 of 4,096 steps.",
    )


def test_overrides_reach_any_key():
    overrides = {
        "seeds": [4],
        "tasks.classic/CartPole.steps": "1k",
        "algorithms.ppo.params.gamma": 0.5,
        "evaluation.episodes": 3,
    }
    spec = next(iter(plan_here("quickstart", overrides).specs.values()))
    assert (spec.seed, spec.steps, spec.setup.params["gamma"], spec.evaluation.final_episodes) == (4, 1000, 0.5, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"step": 5}, "step: no such key. Did you mean 'steps'"),
        ({"steps": None}, "steps: is missing"),
        ({"steps": "lots"}, "steps: 'lots' is not a whole number"),
        ({"seeds": [1, 1]}, "seed 1 is there twice"),
        ({"seeds": 0}, "seeds: must be at least 1"),
        ({"tasks": []}, "tasks: is empty"),
        ({"tasks": [{"label": "x"}]}, "tasks.0.id: is missing"),
        ({"evaluation": 5}, "evaluation: 5 does not fit"),
        ({"checkpoint": {"every": "5m"}}, "steps or minutes"),
        ({"algorithms": ["ppo", "PPO"]}, "two entries are called 'ppo'"),
        ({"algorithms": "ars"}, "Stock SB3's is 'sb3:ARS'"),
        ({"algorithms": "sb3:SAC"}, "needs continuous actions, and classic/CartPole takes Discrete"),
        ({"algorithms": "tests.user_code:Unsaveable"}, "cannot be saved and loaded"),
        ({"algorithms": {"id": "dqn", "params": {"normalize": True, "frame_stack": 2}}}, "frame_stack: SB3's replay"),
        ({"algorithms": "os:getcwd"}, "not an SB3 algorithm"),
        ({"algorithms": "nowhere:PPO"}, "cannot import 'nowhere'"),
        ({"algorithms": {"id": "ppo", "preset": "pop"}}, "no presets for 'pop'"),
        ({"params": {"gamma": 9.9}}, "params.gamma: 9.9 is out of range"),
        ({"params": {"n_env": 2}}, "Did you mean 'n_envs'"),
        ({"params": {"seed": 2}}, "params.seed: cannot be set here"),
        ({"params": {"batch_size": 6.5}}, "not a whole number"),
        ({"params": {"learning_rate": "cos_1e-3"}}, "not a number or a schedule"),
        ({"params": {"normalize": "print('x')"}}, "params.normalize: .* is code"),
        ({"timeout": "soon"}, "timeout: 'soon' is not a time"),
        ({"tasks": [None, ["classic/CartPole"]]}, "tasks.1.id"),
        ({"tasks": {"id": 5, "steps": "x"}}, "tasks.0.steps"),
        ({"seeds": 10_000, "algorithms": ["ppo"] * 11}, "110,000 runs, and the limit is 100,000"),
        ({"algorithms": {"id": "dqn", "params": {"buffer_size": 1e13}}}, r"buffer_size: .* need 520,000.0 GB"),
        ({"tasks": "atari/Pong", "algorithms": {"id": "dqn", "params": {"buffer_size": "1G"}}}, r"need 7,09\d.0 GB"),
        ({"params": {"normalize": {"norm_ob": False}}}, "normalize.norm_ob: .*'norm_obs'"),
        ({"params": {"noise_type": "normal"}}, "takes no action noise"),
        ({"params": {"policy_kwargs": {"activation_fn": "rellu"}}}, "Did you mean 'R+eLU'"),
        ({"params": {"policy_kwargs": {"net_arch": {"pi": [8], "qf": [8]}}}}, "exactly the parts pi and vf"),
    ],
)
def test_bad_suites(change, message):
    change = {"algorithms": {"id": "ppo"} | change} if "params" in change else change
    with pytest.raises(InputError, match=message):
        plan_here({"tasks": "classic/CartPole", "algorithms": "ppo", "steps": 100} | change)


def test_problems_come_together_with_their_lines(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "steps: 1k\ntasks:\n  - classic/CartPole\n  - classic/Nope\n  - id: classic/Pendulum\n    options: {gg: 1}\n"
        "algorithms:\n  - id: ppo\n    params:\n      gama: 0.9\n      n_epochs: 0\n"
    )
    with pytest.raises(InputError) as caught:
        plan_here("s.yaml")
    assert sorted((problem.split(": ")[:2] for problem in caught.value.problems), key=lambda p: int(p[0][7:])) == [
        ["s.yaml:4", "tasks.1"],
        ["s.yaml:6", "tasks.2.options.gg"],
        ["s.yaml:10", "algorithms.0.params.gama"],
        ["s.yaml:11", "algorithms.0.params.n_epochs"],
    ]


def test_problems_of_every_kind_come_at_once(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "steps: 1k\nsteps: 2k\nseed: 3\ntasks: [classic/CartPole, {label: x}]\nalgorithms:\n"
        "  - {id: sac, params: {gamma: 9.9}}\n"
        "  - {id: dqn, lable: a, params: {buffer_size: 1e13, learning_rate: cos_1}}\n"
        "  - dqn\n"
    )
    with pytest.raises(InputError) as caught:
        plan_here("s.yaml")
    assert sorted(": ".join(problem.split(": ")[:2]) for problem in caught.value.problems) == [
        "s.yaml:2: steps",
        "s.yaml:3: seed",
        "s.yaml:4: tasks.1.id",
        "s.yaml:6: algorithms.0",
        "s.yaml:6: algorithms.0.params.gamma",
        "s.yaml:7: algorithms.1.lable",
        "s.yaml:7: algorithms.1.params.buffer_size",
        "s.yaml:7: algorithms.1.params.learning_rate",
        "s.yaml:8: algorithms.2",
    ]


def test_settings_are_checked_even_when_no_task_is_sound():
    with pytest.raises(InputError, match=r"(?s)no task is called.*gamma: 9.9"):
        plan_here({"tasks": "classic/Nope", "algorithms": {"id": "ppo", "params": {"gamma": 9.9}}, "steps": 1})


junk = st.sampled_from([None, True, -1, 0.5, "", "x", [], [None], [[1]], {}, {"id": None}, {"x": {}}, [{"id": []}]])
places = ["name", "tasks", "tasks.0", "tasks.0.options", "tasks.0.label", "algorithms", "algorithms.0.params", "seeds"]
places += ["algorithms.0.preset", "algorithms.0.zoo", "evaluation", "checkpoint.every", "timeout", "description"]
places += [
    f"algorithms.0.params.{key}" for key in ("env_wrapper", "normalize", "policy_kwargs", "env_kwargs", "policy")
]


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from(places), junk, min_size=1, max_size=3))
def test_junk_anywhere_is_a_plan_or_an_input_error(changes):
    with suppress(InputError):
        assert plan_here({"tasks": "classic/CartPole", "algorithms": "ppo", "steps": 9}, changes).specs


def test_ways_of_writing_one_suite(tmp_path):
    (tmp_path / "plain.yaml").write_text(
        "tasks: [classic/CartPole]\nsteps: 1000000\nseeds: [0]\nalgorithms:\n- id: dqn\n"
        "  params: {learning_rate: 0.0003, buffer_size: 100000, double_q: true, gamma: 0.5,"
        " policy_kwargs: {net_arch: [64]}}"
    )
    (tmp_path / "é a.yml").write_text(
        "x-shared: &shared {learning_rate: 3e-4, buffer_size: 100k}\r\ntasks: CLASSIC/cartpole\r\nsteps: 1M\r\n"
        "algorithms: {id: DQN, params: {<<: *shared, double_q: Yes, gamma: .5, policy_kwargs: {net_arch: 64}}}",
        encoding="utf-16",
    )
    params = {"learning_rate": "3e-4", "buffer_size": 1e5, "double_q": "True", "gamma": "0.5"}
    entry = {"id": "dqn", "params": params | {"policy_kwargs": "dict(net_arch=[64.0])"}}
    (tmp_path / "s.json").write_text(
        json.dumps({"tasks": "CartPole-v1", "steps": "1_000_000", "algorithms": entry}, indent="\t"), "utf-8-sig"
    )
    assert len({next(iter(plan_here(name).specs)) for name in ("plain.yaml", "é a.yml", "s.json")}) == 1


@pytest.mark.parametrize(
    ("name", "read"), [("cafe\u0301\xa0\trun", "café run"), ("👩\u200d🔬", "👩\u200d🔬"), (None, "suite")]
)
def test_names(name, read):
    assert plan_here({"name": name, "tasks": "CartPole-v1", "algorithms": "ppo", "steps": 1}).manifest.name == read


def test_unfit_pairs_are_skipped_only_when_asked():
    suite = {"tasks": ["classic/CartPole", "classic/Pendulum"], "algorithms": ["dqn", "sac"], "steps": 2048}
    with pytest.raises(InputError, match="skip_unfit"):
        plan_here(suite)
    plan = plan_here(suite | {"skip_unfit": True})
    assert [(member.task[8:], member.algorithm) for member in plan.manifest.members] == [
        ("CartPole", "dqn"),
        ("Pendulum", "sac"),
    ]
    assert "sac is skipped on classic/CartPole" in " ".join(plan.notes)
    with pytest.raises(InputError, match="none of them"):
        plan_here(suite | {"skip_unfit": True, "tasks": "classic/Pendulum", "algorithms": "dqn"})


def test_set_steps_reaches_tasks_with_a_budget_of_their_own():
    plan = plan_here("quickstart", {"tasks.1.steps": "4k", "steps": "2k"})
    assert {member.budget for member in plan.manifest.members} == {2000, 4000}


def test_an_argument_named_like_a_runners_key_is_refused():
    with pytest.raises(InputError, match="normalize: is the runner's key"):
        one_spec({"id": "tests.user_code:OwnNormalize", "params": {"normalize": True}})


def test_gymnasiums_wrappers_are_stored_by_their_public_path():
    spec = one_spec(PLAIN | {"params": {"env_wrapper": "gymnasium.wrappers.FlattenObservation"}})
    assert spec.setup.params["env_wrapper"] == [{"gymnasium.wrappers:FlattenObservation": {}}]


def test_atari_games_keep_their_own_actions():
    plan = plan_here({"tasks": ["atari/Pong", "atari/Breakout"], "algorithms": "ppo", "steps": 1024})
    assert [spec.setup.model.compatibility.actions for spec in plan.specs.values()] == ["Discrete(6)", "Discrete(4)"]
