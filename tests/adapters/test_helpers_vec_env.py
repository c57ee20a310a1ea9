"""A run with several cores steps some of its environments in other processes."""

import signal
from contextlib import closing

import numpy as np
import pytest

from rlathlon.adapters import find_task
from rlathlon.adapters.helpers.vec_env import HelpedVecEnv
from rlathlon.adapters.vector import restore_vec_env, vec_env_state
from rlathlon.common.vec_env import LeanVecEnv
from tests.helpers import advance_here, one_spec, saved_weights

TASK = find_task("atari/Breakout", {"max_episode_steps": 70, "life_loss": True})


def assert_same_steps(venvs, steps):
    ends = 0
    for actions in np.random.default_rng(steps).integers(4, size=(steps, venvs[0].num_envs)):
        ours, expected = (venv.step(actions) for venv in venvs)
        for info in (*ours[3], *expected[3]):
            info.get("episode", {}).pop("t", None)
        np.testing.assert_equal(ours, expected)
        ends += expected[2][-1]
    return ends


def test_the_episodes_are_the_same_whatever_happens_in_between():
    makers = [TASK.make_training] * 3
    with closing(HelpedVecEnv(makers, TASK, 2)) as helped:
        venvs = helped, LeanVecEnv(makers)
        for venv in venvs:
            venv.seed(3)
            venv.reset()
        assert assert_same_steps(venvs, 100) >= 2
        states = [*map(vec_env_state, venvs)]
        assert_same_steps(venvs, 11)
        np.testing.assert_equal(*(venv.envs[-1].unwrapped.ale.getRAM() for venv in venvs))
        assert_same_steps(venvs, 12)
        assert all(map(restore_vec_env, venvs, states[::-1]))
        [helper] = helped._helpers
        helper.process.send_signal(signal.SIGTERM)  # a scheduler sends it to all, and the run must still save
        assert_same_steps(venvs, 13)
        helper.process.kill()
        with pytest.raises(RuntimeError, match="ended by signal 9"):
            assert_same_steps(venvs, 2)


@pytest.mark.long
def test_a_run_learns_the_same_on_two_cores_with_a_pause(store):
    params = {"n_envs": 4, "n_steps": 16, "batch_size": 32, "n_epochs": 1}
    params["policy_kwargs"] = {"ortho_init": False}  # LAPACK rounds that by its number of threads
    task = {"id": "atari/Pong", "options": {"max_episode_steps": 30}}
    one, two = (one_spec({"id": "ppo", "params": params, "cores": cores}, task, 192) for cores in (1, 2))
    assert advance_here(two, store, until=64)[-1].kind == "paused"
    assert [advance_here(spec, store)[-1].kind for spec in (two, one)] == ["done", "done"]
    assert saved_weights(store.run(one.id).final.model) == saved_weights(store.run(two.id).final.model)
