import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

import rlathlon
from rlathlon.adapters import FAMILIES
from rlathlon.adapters.generic.screen import headless_backend
from rlathlon.common.files import read_json
from tests.helpers import advance_here, one_spec

TASKS = ["classic/CartPole", "box2d/LunarLander", "mujoco/Hopper", "atari/Breakout"]
TASKS += ["transfer/Hopper", "ple/Snake", "minatar/Breakout", "board/TicTacToe"]
TASKS += ["grid/LavaWorld", "malmo/HillDescent", "muscle/Walk", "torcs/g-track-1"]
TASKS += ["dmc/cheetah-run", "minigrid/Dynamic-Obstacles-16x16", "robotics/FetchReach"]


def trained(store, task, **params):
    spec = one_spec({"id": "a2c", "preset": False, "params": params}, task, steps=5)
    assert advance_here(spec, store.create())[-1].kind == "done"
    return spec


def test_every_family_is_covered():
    assert {task.partition("/")[0] for task in TASKS} == set(FAMILIES)


@pytest.mark.parametrize("task", [pytest.param(task, marks=[pytest.mark.torcs] * ("torcs" in task)) for task in TASKS])
def test_the_scored_episode_is_filmed_with_no_screen(task, store, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    if task.startswith(("mujoco", "transfer", "dmc", "robotics")) and headless_backend() is None:
        pytest.skip("needs OSMesa or EGL")
    room = {"map": ["....G", ".....", "..S..", ".....", "....."]} if task == "grid/LavaWorld" else {}  # to move in
    spec = trained(store, {"id": task, "options": {"max_episode_steps": 20} | room}, normalize="atari/" not in task)
    reader = imageio_ffmpeg.read_frames(str(rlathlon.video(spec.id, store=store.path)))
    next(reader)
    frames = [np.frombuffer(frame, np.uint8).astype(int) for frame in reader]
    assert len(frames) == read_json(store.run(spec.id).score(spec.evaluation.score_key))["lengths"][0]
    assert (frames[0].std() > 10, abs(frames[-1] - frames[0]).max() > 50) == (True, True)


def test_a_gif_is_cut_off_in_time_and_shows_skipped_frames(store):
    spec = trained(store, "classic/Pendulum", env_wrapper={"rl_zoo3.wrappers.FrameSkip": {"skip": 100}})
    with Image.open(rlathlon.video(spec.id, "film.gif", store=store.path, seconds=1)) as film:
        assert (film.format, film.n_frames) == ("GIF", 25)


@pytest.mark.filterwarnings("ignore")
def test_a_task_that_cannot_be_drawn_says_so(store):
    spec = trained(store, "tests.user_code:Goal-v0")
    with pytest.raises(rlathlon.InputError, match="cannot be filmed"):
        rlathlon.video(spec.id, store=store.path)
    assert store.run(spec.id).videos() == []
