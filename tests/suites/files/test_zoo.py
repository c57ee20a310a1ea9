"""RL Zoo's own files, from the installed package. PyYAML and `eval`, as RL Zoo uses them, are the reference."""

import copy
import importlib.util
import runpy
from collections import OrderedDict
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

from rlathlon import InputError, evaluate
from rlathlon.adapters import find_task
from rlathlon.common.files import read_json
from rlathlon.common.settings.documents import read_document
from rlathlon.common.settings.expressions import parse_expression
from rlathlon.training.params.parts import read_parts
from rlathlon.training.params.reading import resolve_settings
from rlathlon.training.params.settings import Normalization
from tests.helpers import QUICK_PPO, Noise, advance_here, box, one_spec, plan_here

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
ZOO = Path(importlib.util.find_spec("rl_zoo3").origin).parent  # importing it would patch Gymnasium
OURS = ("a2c", "ddpg", "dqn", "ppo", "sac", "td3", "trpo")
ALGORITHMS = {name: name for name in OURS} | {name: f"sb3:{name}" for name in ("ars", "crossq", "qrdqn", "tqc")}
ALGORITHMS["ppo_lstm"] = "sb3:RecurrentPPO"
NAMES = {"nn": torch.nn, "RMSpropTFLike": RMSpropTFLike, "HerReplayBuffer": HerReplayBuffer}


def zoo_file(name):
    return ZOO / "hyperparams" / f"{name}.yml"


def our_task(key, file):
    """The task that should find this entry, if we have one."""
    if key == "default":
        return "FrozenLake-v1" if "dqn" in file else "mujoco/Pusher"
    stem = key.rpartition("-")[0]
    others = [f"mujoco/{stem}", f"robotics/{stem}", f"minigrid/{stem.removeprefix('MiniGrid-')}"]
    for name in ["atari/Pong"] if key == "atari" else [*others, key]:
        try:
            return key if find_task(name).options else find_task(name).id
        except InputError:
            continue
    return None


def test_every_file_reads_as_pyyaml_reads_it():
    files = sorted(zoo_file("ppo").parent.glob("*.yml"))
    assert {path.stem for path in files} == {*ALGORITHMS, "her"}
    for path in files:
        assert read_document(path).data == yaml.safe_load(path.read_text())


@pytest.mark.parametrize("file", ALGORITHMS)
def test_every_entry_that_we_have_an_environment_for(file, monkeypatch):
    monkeypatch.setattr("rlathlon.training.preflight.replay_size.available_memory", lambda: 10**12)
    entries, resolved = yaml.safe_load(zoo_file(file).read_text()), 0
    for key, entry in entries.items():
        if (task := our_task(key, file)) is None:
            continue
        suite = {"tasks": task, "algorithms": {"id": ALGORITHMS[file], "zoo": zoo_file(file)}}
        if "ae.wrapper" in str(entry):  # it needs a package and a file that RL Zoo does not ship
            with pytest.raises(InputError, match=rf"{file}.yml:\d+: {key}.env_wrapper: cannot import 'ae.wrapper'"):
                plan_here(suite)
            continue
        plan = plan_here(suite)
        [spec], [member] = plan.specs.values(), plan.manifest.members
        assert (spec.steps, member.preset.split(",")[0]) == (entry.pop("n_timesteps"), f"{file}.yml: {key}")
        is_older = task.startswith(("mujoco/", "robotics/", "minigrid/MultiRoom-N4")) and key != "default"
        assert any("borrowed" in note for note in plan.notes) == is_older
        assert ("hide_velocities" in spec.task.options) == ("NoVel" in key)
        settings = resolve_settings(spec.setup.algorithm, spec.setup.params)
        ours = (
            vars(settings.runner) | settings.arguments | {"policy": (spec.setup.defaults | spec.setup.params)["policy"]}
        )
        if key == "atari":
            assert (ours["env_wrapper"], ours["frame_stack"], entry.pop("frame_stack")) == ((), 1, 4)
            assert spec.task.options == ({} if file == "ppo_lstm" else {"life_loss": True})
        elif key.startswith("MiniGrid"):
            assert (ours["env_wrapper"], spec.task.options) == ((), {"encoding": "flat"})
        elif wrappers := entry.get("env_wrapper"):
            assert len(ours["env_wrapper"]) == len(wrappers)
        for name in entry.keys() - {"env_wrapper"}:
            value = entry[name]
            if isinstance(value, str) and value.startswith("lin_"):
                assert [ours[name](left) for left in (1, 0.5)] == pytest.approx(
                    [float(value[4:]), float(value[4:]) / 2]
                )
            elif isinstance(value, str) and name == "normalize":
                assert ours[name] == Normalization(**eval(value))
            elif isinstance(value, str) and name.endswith("_kwargs"):
                assert ours[name] == eval(value, dict(NAMES))
            elif name == "replay_buffer_class":
                assert ours[name] is NAMES[value]
            elif (file, name, value) == ("ppo_lstm", "policy", "MlpPolicy"):
                assert ours[name] == "MlpLstmPolicy"
            else:
                assert ours[name] == (tuple(value) if isinstance(value, list) else value)
        resolved += 1
    assert resolved >= 6


def test_every_expression_in_the_files():
    def as_names(value):
        if isinstance(value, dict):
            return {key: as_names(item) for key, item in value.items()}
        return ("nn." * issubclass(value, torch.nn.Module) + value.__name__) if isinstance(value, type) else value

    entries = [entry for name in ALGORITHMS for entry in yaml.safe_load(zoo_file(name).read_text()).values()]
    texts = {value for entry in entries for value in entry.values() if str(value).startswith(("dict(", "{'"))}
    assert len(texts) > 30
    for text in texts:
        assert parse_expression(text) == as_names(eval(text, dict(NAMES)))


@pytest.mark.parametrize(
    "text",
    [
        "print('x')",
        "dict(norm_obs=print('x'))",
        "dict(**print('x'))",
        "{**print('x')}",
        "dict(activation_fn=print('x').y)",
        "dict(norm_obs=[print('x') for _ in 'a'])",
        "dict(norm_obs=f'{print(1)}')",
        "dict(a=1, a=2)",
        "dict(norm_obs=2**8)",
        "dict(",
        "[" * 5000,
    ],
    ids=lambda text: text[:30],
)
def test_code_is_refused_and_not_run(text, tmp_path, capfd):
    (tmp_path / "ppo.yml").write_text(yaml.safe_dump({"CartPole-v1": {"n_timesteps": 9, "normalize": text}}))
    with pytest.raises(InputError, match=r"ppo.yml:3: CartPole-v1.normalize: "):
        plan_here({"tasks": "classic/CartPole", "algorithms": {"id": "ppo", "zoo": "ppo.yml"}})
    assert capfd.readouterr().out == ""


def test_params_and_steps_go_over_the_entry_and_errors_name_their_own_file(tmp_path):
    entry = {"id": "ppo", "zoo": zoo_file("ppo"), "params": {"policy_kwargs": "dict(net_arch=[8])", "gamma": 0.5}}
    spec = one_spec(entry, "mujoco/Hopper")
    assert (spec.steps, spec.setup.params["gamma"], spec.setup.params["n_steps"]) == (512, 0.5, 512)
    assert spec.setup.params["policy_kwargs"].items() >= {"net_arch": [8], "activation_fn": "ReLU"}.items()
    (tmp_path / "mine.yml").write_text("default:\n  n_timesteps: 1e3\n  gama: 0.5\n")
    (tmp_path / "s.yaml").write_text(
        "tasks: CartPole-v1\nalgorithms:\n  id: ppo\n  zoo: mine.yml\n  params: {n_env: 2}"
    )
    with pytest.raises(InputError, match=r"(?s)mine.yml:3: default.gama: .*\ns.yaml:\d: algorithms.0.params.n_env: "):
        plan_here("s.yaml")


def test_a_runs_saved_config_with_the_keys_that_no_shipped_entry_has(tmp_path):
    saved = OrderedDict(
        n_timesteps=1e3, policy="MlpPolicy", env_kwargs={"g": 2.0}, env_wrapper=None, train_freq=(1, "episode"),
        monitor_kwargs="dict(info_keywords=('is_success',))", policy_kwargs="dict(activation_fn=th.nn.Tanh)",
    )  # fmt: skip
    (tmp_path / "config.yml").write_text(yaml.dump(saved))
    plan = plan_here({"tasks": "Pendulum-v1", "algorithms": {"id": "td3", "zoo": "config.yml"}})
    [spec] = plan.specs.values()
    assert (spec.steps, spec.task.options) == (1000, {"g": 2})
    assert spec.setup.params == {"train_freq": [1, "episode"], "policy_kwargs": {"activation_fn": "Tanh"}}
    assert "td3 on classic/Pendulum: its settings give the task g: 2.0." in plan.notes


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"zoo": "absent.yml"}, r"algorithms.0.zoo: .*absent.yml: cannot be read"),
        ({"zoo": "config.py"}, "is Python"),
        ({"zoo": zoo_file("her")}, "has no entry for CartPole-v1"),
        ({"zoo": zoo_file("dqn")}, r"dqn.yml:\d+: CartPole-v1.buffer_size: no such setting"),
        ({"zoo": zoo_file("ppo"), "preset": "ppo"}, "cannot be combined with `zoo`"),
        ({"params": {"env_wrapper": "os.system"}}, "not a subclass of Wrapper"),
        ({"params": {"env_wrapper": {"rl_zoo3.wrappers.FrameSkip": {"skp": 2}}}}, "Did you mean 'skip'"),
        ({"params": {"env_wrapper": "gymnasium.wrappers.NormalizeObservation"}}, "without its statistics"),
        ({"params": {"env_kwargs": {"gravity": 1}}}, "env_kwargs: gravity: no such setting"),
    ],
)
def test_what_is_refused(entry, message):
    with pytest.raises(InputError, match=message):
        plan_here({"tasks": "classic/CartPole", "algorithms": {"id": "ppo"} | entry, "steps": 9})


@pytest.mark.parametrize(
    ("name", "arguments", "space"),
    [
        ("FrameSkip", {"skip": 3}, box(3)),
        ("HistoryWrapper", {"horizon": 3}, box(3)),
        ("HistoryWrapperObsDict", {}, gym.spaces.Dict({"observation": box(3), "goal": box(2)})),
        ("YAMLCompatResizeObservation", {"shape": [5, 7]}, gym.spaces.Box(0, 255, (12, 12, 3), np.uint8)),
    ],
)
def test_our_wrappers_do_what_rl_zoos_do(name, arguments, space):
    [part] = read_parts("env_wrapper", {f"rl_zoo3.wrappers.{name}": arguments})
    ours = part(Noise(copy.deepcopy(space), box(2)))
    inner, shown = Noise(copy.deepcopy(space), box(2)), copy.deepcopy(space)
    outer = gym.Wrapper(inner)
    outer.observation_space = shown  # RL Zoo's histories write over the space that they wrap
    theirs = runpy.run_path(str(ZOO / "wrappers.py"))[name](outer, **arguments)
    assert ours.observation_space == theirs.observation_space
    ours.action_space.seed(0)
    for seed in range(5):
        results = [env.reset(seed=seed) for env in (ours, theirs)]
        while not any(results[0][2:4]):
            assert data_equivalence(*results, exact=True)
            action = ours.action_space.sample()
            results = [env.step(action) for env in (ours, theirs)]


def test_wrappers_reach_training_and_evaluation_and_leave_the_score_raw(store):
    wrappers = [{"rl_zoo3.wrappers.FrameSkip": {"skip": 2}}, {"tests.user_code.Curious": {"bonus": 100}}]
    monitor = "stable_baselines3.common.vec_env.VecMonitor"
    for vec_wrapper in (None, monitor):
        params = QUICK_PPO["params"] | {"env_wrapper": wrappers, "vec_env_wrapper": vec_wrapper}
        spec = one_spec(QUICK_PPO | {"params": params}, "tests.user_code:Goal-v0", 64)
        advance_here(spec, store.create())
        folder = store.run(spec.id)
        scored = read_json(folder.score(spec.evaluation.score_key))
        assert (scored["returns"], scored["lengths"]) == ([5, 5], [3, 3])
        assert vec_wrapper or folder.journal.records()[-2].metrics["rollout/ep_rew_mean"] == 5
        assert evaluate(spec.id, store=store.path)["lengths"] == [3, 3]
    with pytest.raises(InputError, match=f"Evaluate its run instead: {spec.id}"):
        evaluate(folder.final.model, "tests.user_code:Goal-v0")
