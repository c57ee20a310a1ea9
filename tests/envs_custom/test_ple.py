"""ple_traces/ holds episodes recorded from the original games (commit 3dbe79d), with states to 5 decimals."""

import json
import math
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlathlon
from rlathlon.adapters import find_task
from rlathlon.envs_custom.registration import PLE_GAMES

TRACES = sorted((Path(__file__).parent / "ple_traces").glob("*.json"))
COUNTED = {
    "Catcher": ["fruit"],
    "FlappyBird": ["pipes"],
    "Pixelcopter": ["blocks", "columns"],
    "Pong": ["points"],
    "Snake": ["fruit"],
}
every_game = pytest.mark.parametrize("game", PLE_GAMES)


def assert_state(env, observation, expected):
    if len(expected) < len(observation):  # Snake's scalars, then its body
        np.testing.assert_allclose(observation[:4], expected[:4], rtol=0, atol=1e-5)
        np.testing.assert_allclose(env.unwrapped.segments, expected[5], rtol=0, atol=1e-5)
        assert observation[4] == len(expected[5])
        np.testing.assert_allclose(observation[-2:], np.subtract(expected[5][-1], expected[5][0]), rtol=0, atol=2e-5)
        assert math.hypot(*observation[-2:]) == pytest.approx(expected[4][-1], abs=1e-5)
    else:
        np.testing.assert_allclose(observation, expected, rtol=0, atol=1e-5)


def test_there_is_a_trace_of_every_game():
    assert {json.loads(path.read_text())["game"] for path in TRACES} == set(PLE_GAMES)


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.stem)
def test_the_originals_episodes_replay_exactly(path):
    trace = json.loads(path.read_text())
    env, bystander = (rlathlon.make(f"ple/{trace['game']}", **trace["kwargs"]) for _ in range(2))
    assert env.unwrapped.get_action_meanings() == trace["action_names"]
    assert list(env.unwrapped.observation_names[:4]) == trace["state_keys"][:4]
    bystander.reset(seed=1)
    for number, episode in enumerate(trace["episodes"]):
        observation, _ = env.reset(seed=None if number else trace["seed"])
        assert_state(env, observation, episode["initial_state"])
        columns = (episode[key] for key in ("actions", "rewards", "game_over", "states"))
        for action, *expected, state in zip(*columns, strict=True):
            observation, reward, terminated, truncated, info = env.step(action)
            assert ([reward, terminated], truncated) == (expected, False)
            assert_state(env, observation, state)
            if bystander.step(0)[2]:
                bystander.reset()
        # Apart from the ending's own reward, all that is above zero was paid for something counted.
        last = episode["rewards"][-1]
        paid = [*episode["rewards"][:-1], last - math.copysign(5, last)]
        assert sum(info[key] for key in COUNTED[trace["game"]]) == sum(reward for reward in paid if reward > 0)


@every_game
@given(seed=st.integers(0, 2**40), skip=st.integers(2, 4), tick=st.sampled_from([0, 0.25]))
def test_skipped_frames_and_other_rewards_add_up(game, seed, skip, tick):
    values = {"positive": 2, "negative": -2, "loss": -10, "win": 10, "tick": tick}
    plain, other = rlathlon.make(f"ple/{game}"), rlathlon.make(f"ple/{game}", frame_skip=skip, reward_values=values)
    plain.reset(seed=seed), other.reset(seed=seed)
    for action in np.random.default_rng(seed).integers(plain.action_space.n, size=60):
        frames = [plain.step(action)]
        while len(frames) < skip and not frames[-1][2]:
            frames.append(plain.step(action))
        observation, reward, terminated, _, _ = other.step(action)
        assert (observation.tolist(), terminated) == (frames[-1][0].tolist(), frames[-1][2])
        assert reward == sum(2 * frame[1] + tick for frame in frames)
        if terminated:
            assert other.step(action)[1:3] == (0, True)
            break


@every_game
@given(width=st.integers(32, 400), height=st.integers(32, 400))
def test_any_size_plays_or_is_refused_by_name(game, width, height):
    try:
        env = rlathlon.make(f"ple/{game}", width=width, height=height, observation="pixels")
    except rlathlon.InputError as error:
        refused = error.by_key.keys()
    else:
        refused, _ = set(), env.reset(seed=0)
        for action in np.random.default_rng(0).integers(env.action_space.n, size=30):
            assert env.observation_space.contains(env.step(action)[0])
    assert refused <= {"width", "height", "pipe_gap"}


@every_game
def test_pixels_show_the_same_game(game):
    state, pixels = (rlathlon.make(f"ple/{game}", observation=kind) for kind in ("state", "pixels"))
    state.reset(seed=3)
    frames = [pixels.reset(seed=3)[0]]
    for _ in range(6):
        frame, *rest = pixels.step(1)
        assert rest == list(state.step(1)[1:])
        frames.append(frame)
    assert frame.shape == (min(84, state.unwrapped.height), min(84, state.unwrapped.width), 3)
    assert (frames[0] != frames[-1]).any()


def test_the_ball_is_drawn_where_it_is():
    env = rlathlon.make("ple/Pong", render_mode="rgb_array")
    env.reset(seed=0)
    ball = [env.step(2)[0] for _ in range(9)][-1][3:5]
    frame = env.render()
    rows, columns = np.nonzero((frame == 255).all(axis=2))
    assert np.array([columns.mean(), rows.mean()]) / (len(frame) / 48) == pytest.approx(ball, abs=0.2)


@pytest.mark.parametrize(
    ("game", "options", "message"),
    [
        ("Pong", {"observation": "pixel"}, "observation: there is no 'pixel'. Did you mean 'pixels'"),
        ("Pong", {"reward_values": {"los": -1}}, "reward_values.los: no such reward. Did you mean 'loss'"),
        ("Pong", {"reward_values": {"positive": True}}, "Give a number"),
        ("Pong", {"ball_speed_ratio": 0}, "above 0"),
        ("Snake", {"width": 40}, "width: must be from 51"),
        ("Catcher", {"lives": 2}, "no such setting"),
        ("FlappyBird", {"pipe_gap": 400}, "pipe_gap: must be from 25"),
    ],
)
def test_bad_options(game, options, message):
    with pytest.raises(rlathlon.InputError, match=message):
        rlathlon.make(f"ple/{game}", **options)


def test_spelling_out_defaults_makes_the_same_task():
    spelt = find_task("rlathlon/Pong-v0", {"MAX_SCORE": 11, "observation": "state", "reward_values": {"loss": -5}})
    assert spelt.identity() == find_task("ple/pong").identity()


@pytest.mark.parametrize("imports", ["rlathlon, gymnasium", "gymnasium, rlathlon"])
def test_gymnasium_knows_the_games_whichever_is_imported_first(imports):
    code = f"import {imports}, sys; gymnasium.make('rlathlon/Snake-v0').reset(); assert 'pygame' not in sys.modules"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_an_action_that_does_not_exist_is_an_error():
    env = gym.make("rlathlon/Catcher-v0", disable_env_checker=True)
    env.reset()
    with pytest.raises(ValueError, match="left, right, noop"):
        env.step(-1)
