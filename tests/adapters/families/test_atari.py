import ale_py
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

import rlathlon
from rlathlon.adapters import find_task
from rlathlon.adapters.families.atari_scores import RANDOM_AND_HUMAN

gym.register_envs(ale_py)
PLAIN = {"sticky_actions": 0, "noop_max": 0}


def test_every_game_of_the_ale_is_listed():
    registered = {f"atari/{spec.name}" for spec in gym.registry.values() if spec.namespace == "ALE"}
    assert {task for task in rlathlon.tasks() if task.startswith("atari/")} == registered
    assert {f"atari/{name}" for name in RANDOM_AND_HUMAN} < registered


@pytest.mark.parametrize("game", ["Breakout", "SpaceInvaders"])
def test_a_whole_game_equals_gymnasiums_preprocessing(game):
    ours = rlathlon.make(f"atari/{game}", **PLAIN)
    theirs = FrameStackObservation(AtariPreprocessing(gym.make(f"{game}NoFrameskip-v4"), noop_max=0), 4)
    np.testing.assert_array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    ours.action_space.seed(0)
    while True:
        action = ours.action_space.sample()
        got, expected = ours.step(action), theirs.step(action)
        assert got[1:4] == expected[1:4]
        if got[2]:
            break  # Gymnasium's last frame is left over from the step before
        np.testing.assert_array_equal(got[0], expected[0])


@pytest.mark.parametrize("name", ["atari/Pong", "ALE/Pong-v5", "PongNoFrameskip-v4", "pong-v0", "ale_py:ALE/Pong-v5"])
def test_every_id_takes_four_frames_a_step(name):
    assert find_task(name).identity() == find_task("atari/Pong").identity()
    env = rlathlon.make(name)
    start = env.reset(seed=0)[1]["episode_frame_number"]
    assert env.step(0)[4]["episode_frame_number"] - start == 4


def test_no_ops_cover_their_range():
    env = rlathlon.make("atari/Pong", noop_max=5)
    assert {env.reset(seed=seed)[1]["episode_frame_number"] for seed in range(40)} == {1, 2, 3, 4, 5}


def test_actions_stick_frame_by_frame():
    env, sent = rlathlon.make("atari/Pong", sticky_actions=0.25), []
    env.reset(seed=0)
    emulator = env.ale

    class Listening:
        def __getattr__(self, name):
            return getattr(emulator, name)

        def act(self, action):
            sent.append(action.name)
            return 0

    env.ale = Listening()
    chosen = [2 + step % 2 for step in range(4000)]
    for action in chosen:
        env.step(action)
    stale = np.reshape(sent, (-1, 4)) != np.array(env.get_action_meanings())[chosen][:, None]
    np.testing.assert_allclose(stale.mean(axis=0), 0.25 ** np.arange(1, 5), atol=0.015)


def test_training_clips_and_loses_lives_but_the_score_is_the_whole_game():
    venv = rlathlon.make_vec("atari/SpaceInvaders", life_loss=True)
    scored = rlathlon.make("atari/SpaceInvaders", life_loss=True)
    venv.seed_each([0])
    venv.reset(), scored.reset(seed=0), scored.action_space.seed(0)
    score, clipped, endings, over = 0.0, [], [], False
    while not over:
        action = scored.action_space.sample()
        _, reward, over, _, _ = scored.step(action)
        _, [training_reward], [done], [info] = venv.step(np.array([action]))
        score += reward
        clipped.append(training_reward)
        endings += [info.get("episode", {}).get("r")] * int(done)
    assert endings == [None, None, score]
    assert set(clipped) == {0, 1}
    assert score > 4 * sum(clipped)


def test_rewards_can_be_left_unclipped():
    venv = rlathlon.make_vec("atari/SpaceInvaders", seed=0, clip_rewards=False)
    venv.reset()
    assert max(venv.step(np.array([1]))[1][0] for _ in range(300)) >= 5


def test_cropping_cuts_pongs_score_off():
    whole, cropped = (rlathlon.make("atari/Pong", crop=crop, **PLAIN) for crop in (None, [34, 16, 0, 0]))
    frames = []
    for env in (whole, cropped):
        env.reset(seed=0)
        frames.append([env.step(0)[0][-1] for _ in range(5)][-1])
    assert frames[0].shape == frames[1].shape == (84, 84)
    assert np.ptp(frames[0][:8, 15:70]) > 20
    assert np.ptp(frames[1][:8, 15:70]) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sticky_actions": 25}, "probability"),
        ({"sticky_action": 0}, "Did you mean 'sticky_actions'"),
        ({"frameskip": 1}, "no such setting"),
        ({"crop": [200, 200, 0, 0]}, "leaves nothing"),
        ({"mode": 99}, r"Choose from \[0, 1\]"),
        ({"life_loss": "sometimes"}, "true or false"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(rlathlon.InputError, match=message):
        rlathlon.make("atari/Pong", **options)
