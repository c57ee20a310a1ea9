"""`ParallelDDPG` with its actors in processes of their own, some of which crash or hang."""

import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from rlathlon.algorithms import ParallelDDPG
from tests.slider import Faulty, Slider

QUICK = {"batch_size": 16, "learning_starts": 20, "seed": 0, "test_episodes": 0, "policy_kwargs": {"net_arch": [16]}}


@pytest.fixture(autouse=True)
def _nothing_is_left(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = set(psutil.Process().children())
    yield
    assert (set(psutil.Process().children()) - before, list(scratch.glob("rlathlon*"))) == (set(), [])


def faulty(*tickets, **arguments):
    Path("tickets").mkdir()
    for ticket in tickets:
        Path("tickets", ticket).touch()
    return Faulty("tickets", **arguments)


def assert_whole_episodes(model):
    buffer, count = model.replay_buffer, model.num_timesteps // 10 * 10
    before, after = (rows[:count].reshape(-1, 10, 2) for rows in (buffer.observations, buffer.next_observations))
    np.testing.assert_array_equal(before[:, 1:], after[:, :-1])
    np.testing.assert_allclose(after[..., 1], np.tile(np.arange(1, 11) / 10, (count // 10, 1)), rtol=1e-6)
    np.testing.assert_allclose(
        (after - before)[..., 0].ravel(), 0.15 * np.diff(buffer.actions[:count]).ravel(), atol=1e-5
    )
    assert len(set(before[:, 0, 0])) == count // 10  # no two actors play the same episodes


@pytest.mark.long
def test_two_actors_and_an_evaluator_learn_together():
    arguments = {"gamma": 0.8, "ou_dt": 1.0, "ou_theta": 0.5, "batch_size": 64, "test_episodes": 3, "test_every": 200}
    model, pids = ParallelDDPG("MlpPolicy", Slider(), n_actors=2, max_updates_per_step=2, **QUICK | arguments), set()

    def wait_for_both(local, _):
        pids.add(local["infos"][0]["pid"])
        time.sleep(0.02 * (len(pids) < 2))
        return True

    model.learn(3000, wait_for_both)
    assert len(pids - {psutil.Process().pid}) == 2
    assert_whole_episodes(model)
    assert 2980 <= model._n_updates <= 2 * 2980
    # The actors' own episodes improve, so the weights reach them. At random, one scores about -5.
    assert np.mean([episode["r"] for episode in model.ep_info_buffer][-30:]) > -2
    assert (model.best_score > -2, model.helper_cpu_seconds > 0, model.replaced_helpers) == (True, True, 0)


@pytest.mark.long
def test_an_actor_that_crashes_or_hangs_is_replaced(caplog):
    model = ParallelDDPG("MlpPolicy", faulty("crash", "hang"), in_process=False, actor_timeout=2, **QUICK).learn(100)
    assert [record.message for record in caplog.records] == [
        "actor 0 was ended by signal 11 (Segmentation fault), and is replaced.",
        "actor 0 made no progress for 2 s, the `actor_timeout`, and is replaced.",
    ]
    assert (model.num_timesteps, model.replaced_helpers) == (100, 2)
    assert_whole_episodes(model)


@pytest.mark.long
def test_it_gives_up_on_a_simulator_that_never_works():
    model = ParallelDDPG("MlpPolicy", faulty("error.1", "error.2", "error.3", after=0), in_process=False, **QUICK)
    with pytest.raises(RuntimeError, match=r"actor 0 failed \(.*out of order\), and so did the 2 before it"):
        model.learn(100)
