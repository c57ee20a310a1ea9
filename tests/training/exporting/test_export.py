"""The file plays whole episodes in onnxruntime, with nothing of ours around it, and earns what `evaluate` reports."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import rlathlon
from rlathlon.algorithms.catalogue import ALGORITHMS, STOCK_ALGORITHMS
from rlathlon.common.seeding import Role, derive_seed
from tests.helpers import QUICK_PPO, run_here, task_for

QUICK = QUICK_PPO["params"]
ODD = """
import gymnasium as gym, numpy as np
from gymnasium import spaces

class Odd(gym.Env):
    observation_space = spaces.Dict(
        level=spaces.Discrete(3, start=5), one=spaces.Box(-9, 9, ()), picture=spaces.Box(0, 255, (36, 36, 3), np.uint8)
    )

    def __init__(self, acts):
        self.action_space = {
            "whole": spaces.Box(-30, 30, (2,), int),
            "many": spaces.MultiDiscrete([3, 4], start=[1, -2]),
            "bits": spaces.MultiBinary(3),
        }[acts]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(999)))
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation_space.sample(), float(np.dot(action, np.arange(len(action)) + 1)), False, False, {}

gym.register("Odd-v0", Odd, max_episode_steps=20)
"""


def trained(store, algorithm, task, params=None, steps=64):
    entry = {"id": algorithm, "preset": False, "params": params or {}}
    [row] = run_here(
        {"tasks": task, "algorithms": entry, "steps": steps, "evaluation": {"every": 999, "episodes": 1}}, store
    )
    assert row.state == "done", row.error
    return row


def played(env):
    session = onnxruntime.InferenceSession("policy.onnx")
    kinds = {"float": "f4", "double": "f8", "int64": "i8", "int8": "i1", "uint8": "u1", "bool": "?"}
    types = {each.name: kinds[each.type[7:-1]] for each in session.get_inputs()}
    states = {x.name: np.zeros(x.shape[1:]) for x in session.get_inputs() if x.name.startswith(("memory", "frames"))}
    seen, total, is_over = env.reset(seed=derive_seed(0, Role.FINAL_EVALUATION, 0))[0], 0.0, False
    while not is_over:
        given = (
            {f"observation.{key}": x for key, x in seen.items()} if isinstance(seen, dict) else {"observation": seen}
        )
        given |= states | ({"action_masks": env.get_wrapper_attr("action_masks")()} if "action_masks" in types else {})
        outputs = session.run(None, {name: np.array([given[name]] * 3, kind) for name, kind in types.items()})
        results = {each.name: rows[2] for each, rows in zip(session.get_outputs(), outputs, strict=True)}
        states = {name: results[f"next_{name}"] for name in states}
        seen, reward, *ends, _ = env.step(results["action"])
        total, is_over = total + reward, any(ends)
    return total


def check(store, algorithm, task, params=None, **options):
    row = trained(store, algorithm, {"id": task, "options": options}, params)
    rlathlon.export(row.id, store=store.path)
    expected = rlathlon.evaluate(row.id, store=store.path, deterministic=True)["score"]
    assert played(rlathlon.make(task, **options)) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "algorithm",
    [
        name if name in ("sac", "dqn") else pytest.param(name, marks=pytest.mark.long)
        for name in (*ALGORITHMS, *STOCK_ALGORITHMS)
    ],
)
def test_every_algorithm(algorithm, store):
    check(store, algorithm, task_for(algorithm), {"normalize": algorithm in ("sac", "sb3:TD3", "a2c")})


@pytest.mark.parametrize(
    ("algorithm", "task", "params", "options"),
    [
        ("recurrent-ppo", "classic/Pendulum", QUICK | {"normalize": True, "frame_stack": 3}, {}),
        ("ppo", "board/TicTacToe", QUICK, {}),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in (
                ("recurrent-ppo", "board/TicTacToe", QUICK, {}),
                ("qrdqn", "board/TicTacToe", {}, {}),
                ("ppo", "classic/Pendulum", QUICK | {"use_sde": True, "policy_kwargs": {"squash_output": True}}, {}),
                (
                    "ppo",
                    "atari/Pong",
                    QUICK | {"policy_kwargs": {"features_extractor_class": "LightCNN"}},
                    {"max_episode_steps": 99},
                ),
                ("pqn", "minatar/Breakout", {"policy_kwargs": {"features_extractor_class": "SmallCNN"}}, {}),
                ("tqc", "robotics/FetchReach", {"replay_buffer_class": "HerReplayBuffer", "normalize": True}, {}),
                ("ppo", "odd:Odd-v0", QUICK | {"frame_stack": 1}, {"acts": "whole"}),
                ("ppo", "odd:Odd-v0", QUICK | {"normalize": {"norm_obs_keys": ["one"]}}, {"acts": "many"}),
                ("a2c", "odd:Odd-v0", {}, {"acts": "bits"}),
            )
        ),
    ],
)
def test_all_that_surrounds_the_network_is_inside(algorithm, task, params, options, store, monkeypatch):
    Path("odd.py").write_text(ODD)
    monkeypatch.syspath_prepend(Path.cwd())
    check(store, algorithm, task, params, **options)


def test_what_a_file_could_not_do_is_refused(store):
    Path("contrary.py").write_text(
        "from rlathlon.algorithms import PPO\nclass Contrary(PPO):\n"
        "    def predict(self, *given, **more): return 1 - super().predict(*given, **more)[0], None\n"
    )
    for algorithm, more, words in (
        ("contrary:Contrary", {}, "the file would act"),
        ("ppo", {"env_wrapper": "gymnasium.wrappers.TimeAwareObservation"}, "acts through TimeAwareObservation"),
    ):
        with pytest.raises(rlathlon.InputError, match=words):
            rlathlon.export(trained(store, algorithm, "classic/CartPole", QUICK | more).id, store=store.path)
    assert not Path("policy.onnx").exists()
