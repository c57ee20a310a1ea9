"""`evaluate` on files from strangers. The code in these only makes a folder, to show that it ran."""

import base64
import json
import os
import pickle
import zipfile

import cloudpickle
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from stable_baselines3.common.torch_layers import FlattenExtractor

import rlathlon
from rlathlon.algorithms.catalogue import ALGORITHMS, STOCK_ALGORITHMS
from rlathlon.training.persistence.inert_pickles import NeedsTrustError, rebuild, record
from tests.helpers import advance_here, box, one_spec, task_for


class Marks:
    def __reduce__(self):
        return os.makedirs, ("ran", 0o777, True)


def with_field(key, value):
    sb3.PPO("MlpPolicy", "CartPole-v1", seed=0).save("clean")
    with zipfile.ZipFile("clean.zip") as clean, zipfile.ZipFile("model.zip", "w") as changed:
        for name in clean.namelist():
            content = clean.read(name)
            changed.writestr(name, json.dumps(json.loads(content) | {key: value}) if name == "data" else content)


def pickled(value):
    return {":serialized:": base64.b64encode(pickle.dumps(value)).decode()}


def score(file="model.zip", **keywords):
    return rlathlon.evaluate(file, "classic/CartPole", episodes=2, **keywords)["returns"]


@pytest.mark.parametrize("key", ["policy_class", "policy_kwargs", "observation_space", "action_space", "anything"])
def test_code_in_a_field_that_acting_may_need_is_refused(key, tmp_path):
    with_field(key, pickled({"inside": [Marks()]}))
    with pytest.raises(rlathlon.InputError, match=rf"model.zip: {key} holds os.makedirs.*--trust-pickles"):
        score()
    assert not (tmp_path / "ran").exists()


def test_it_runs_for_those_who_opt_in(tmp_path):
    with_field("anything", pickled(Marks()))
    assert score(trust_pickles=True) == score("clean.zip")
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("key", ["lr_schedule", "clip_range", "learning_rate", "_last_obs", "env"])
def test_code_in_other_fields_is_passed_over(key, tmp_path):
    with_field(key, pickled(Marks()))
    assert score() == score("clean.zip")
    assert not (tmp_path / "ran").exists()


def test_no_module_is_imported_for_a_zip(tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text("import os\nos.mkdir('ran')\nclass Policy:\n    pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    with_field("env", "stranger:Any-v0")
    assert score() == score("clean.zip")
    with_field("policy_class", {":serialized:": base64.b64encode(b"cstranger\nPolicy\n.").decode()})
    with pytest.raises(rlathlon.InputError, match=r"holds stranger\.Policy"):
        score()
    assert not (tmp_path / "ran").exists()


def test_statistics_are_never_run(tmp_path):
    sb3.PPO("MlpPolicy", "CartPole-v1").save("model")
    (tmp_path / "statistics.pkl").write_bytes(pickle.dumps(Marks()))
    with pytest.raises(rlathlon.InputError, match=r"Give a file from VecNormalize\.save"):
        score(vecnormalize="statistics.pkl")
    assert not (tmp_path / "ran").exists()


def test_a_class_that_travels_in_the_zip_needs_trust():
    class Own(FlattenExtractor):
        pass

    sb3.PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"features_extractor_class": Own}).save("model")
    with pytest.raises(rlathlon.InputError, match="policy_kwargs holds pickled code"):
        score()
    assert len(score(trust_pickles=True)) == 2


@pytest.mark.parametrize("algorithm", ALGORITHMS | STOCK_ALGORITHMS)
def test_every_algorithms_run_is_scored_the_same_with_no_trust(algorithm, store):
    task = {"id": task_for(algorithm), "options": {"max_episode_steps": 20}}
    params = {"normalize": algorithm != "parallel-ddpg", "learning_rate": "lin_1e-3"}
    params |= {"n_steps": 8} if algorithm.upper().endswith(("PPO", "TRPO", "A2C")) else {}
    params |= {} if "ARS" in algorithm else {"policy_kwargs": {"activation_fn": "ELU", "optimizer_class": "RMSprop"}}
    spec = one_spec({"id": algorithm, "preset": False, "params": params}, task, steps=8)
    last = advance_here(spec, store.create())[-1]
    assert (last.message, rlathlon.evaluate(spec.id, store=store.path)["score"]) == ("", last.score)


some_space = st.sampled_from(
    [
        box(2, 3, dtype=np.float64, low=-np.inf),
        spaces.Box(0, 255, (2, 8, 8), np.uint8),
        spaces.Discrete(4, start=-1),
        spaces.MultiDiscrete([2, 5]),
        spaces.MultiBinary(3),
        spaces.Dict([("z", box(1)), ("a", spaces.Discrete(2))]),
    ]
)


@given(some_space, arrays.arrays(arrays.floating_dtypes() | arrays.integer_dtypes(), (2, 3)), st.integers(3, 5))
def test_what_is_rebuilt_equals_what_pickle_gives(space, array, protocol):
    space.seed(0)
    value = {"space": space, "arrays": (array, array.T, array[0, 0]), "class": [torch.nn.ReLU]}
    pickled = cloudpickle.dumps(value, protocol)
    rebuilt, real = rebuild(record(pickled)), pickle.loads(pickled)
    assert (rebuilt["space"], repr(rebuilt["space"]), rebuilt["class"]) == (space, repr(space), real["class"])
    assert all(np.array_equal(*pair, equal_nan=True) for pair in zip(rebuilt["arrays"], real["arrays"], strict=True))


@pytest.mark.parametrize("value", [np.array([None]), torch.load, torch.jit.ScriptModule, print, lambda: 1])
def test_what_is_not_rebuilt(value):
    with pytest.raises(NeedsTrustError):
        rebuild(record(cloudpickle.dumps(value)))
