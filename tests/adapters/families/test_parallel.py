from types import SimpleNamespace

import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.evaluation import evaluate_policy

import rlathlon
from rlathlon.tracking.store import Store
from tests.helpers import advance_here, assert_same_run, one_spec

SIGNALS = "parallel/tests.games:Signals"


@pytest.mark.filterwarnings("ignore")
def test_a_real_games_agents_each_get_their_own_slot():
    name, arguments = "sisl/multiwalker-v10", {"max_cycles": 12}
    check_env(rlathlon.make("parallel/classic/rps-v2"), skip_render_check=True, skip_close_check=True)
    venv, game = rlathlon.make_vec(f"parallel/{name}", 2, **arguments), pettingzoo.make("parallel", name, **arguments)
    game.reset(seed=0)  # as the adapter does, to look for masks
    venv.unwrapped.seed_each([0, 1])
    observations, total = venv.reset(), 0.0
    seen, _ = game.reset(seed=int(np.random.default_rng(1).integers(2**31)))
    assert venv.num_envs == 6
    while game.agents:
        np.testing.assert_array_equal(observations[3:], list(seen.values()))
        actions = np.random.default_rng(0).uniform(-1, 1, (6, 4)).astype(np.float32)
        observations, rewards, dones, infos = venv.step(actions)
        seen, earned, *_ = game.step(dict(zip(game.agents, actions[3:], strict=True)))
        np.testing.assert_allclose(rewards[3:], list(earned.values()), rtol=1e-6)
        total += np.mean(list(earned.values()))
    assert dones[3:].all()
    assert [info.get("episode", {}).get("r") for info in infos[3:]] == [pytest.approx(total)] * 3
    np.testing.assert_array_equal([info["terminal_observation"] for info in infos[3:]], list(seen.values()))


def test_an_agent_that_has_left_earns_nothing_and_is_not_bootstrapped():
    venv, rewards = rlathlon.make_vec(SIGNALS, seed=0), []
    observations = venv.reset()
    for _ in range(5):
        observations, earned, dones, infos = venv.step(observations.argmax(axis=1))
        rewards.append(earned.tolist())
    assert rewards == [[1, 1]] * 2 + [[1, 0]] * 3
    assert (dones.all(), infos[0]["episode"]["r"]) == (True, 3.5)
    assert [(info["TimeLimit.truncated"], info["terminal_observation"].sum()) for info in infos] == [
        (True, 1),
        (False, 0),
    ]


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("ppo", {"n_steps": 32, "batch_size": 64, "learning_rate": 0.01, "normalize": True}),
        ("dqn", {"learning_rate": 0.01, "train_freq": 1, "gamma": 0.1, "exploration_fraction": 0.5}),
    ],
)
def test_one_policy_learns_for_all_within_their_masks_and_resumes(algorithm, params, store, tmp_path):
    entry = {"id": algorithm, "params": params | {"n_envs": 2}}
    spec, unbroken = (
        one_spec(entry, {"id": SIGNALS, "options": {"masked": True}}, steps=1024),
        Store(tmp_path / "other"),
    )
    assert advance_here(spec, unbroken)[-1].score == 3.5
    assert [advance_here(spec, store, until)[-1].kind for until in (300, None)] == ["paused", "done"]
    assert_same_run(store.run(spec.id), unbroken.run(spec.id), spec)


def test_sb3s_own_evaluation_counts_every_slots_episodes():
    venv = rlathlon.make_vec(SIGNALS, seed=0)
    knowing = SimpleNamespace(predict=lambda observations, **_: (observations.argmax(axis=1), None))
    assert evaluate_policy(knowing, venv, 4) == (3.5, 0)
