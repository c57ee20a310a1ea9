"""What every task promises."""

import pickle

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import rlathlon
from rlathlon.adapters import find_task
from rlathlon.adapters.families.atari_actions import action_count
from rlathlon.adapters.generic.screen import headless_backend
from rlathlon.adapters.task import Reference

QUICK = {"atari/Breakout", "atari/Freeway", "atari/Qbert", "dmc/cartpole-swingup", "dmc/point_mass-hard"}
QUICK |= {"minigrid/DoorKey-5x5", "minigrid/Dynamic-Obstacles-5x5", "robotics/FetchReach", "robotics/PointMaze_UMaze"}
NEED_OPENGL = ("mujoco/", "transfer/", "dmc/", "robotics/")


def marks_of(task):
    is_one_of_many = (
        task.startswith(("atari/", "dmc/", "minigrid/", "robotics/", "muscle/Prosthetics")) and task not in QUICK
    )
    return [pytest.mark.torcs] * task.startswith("torcs/") + [pytest.mark.long] * is_one_of_many


TASKS = [pytest.param(task, marks=marks_of(task)) for task in rlathlon.tasks()]
pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.parametrize("task", TASKS)]


def play(env, actions):
    steps = []
    for action in actions:
        steps.append(env.step(action)[:4])
        if steps[-1][2] or steps[-1][3]:
            steps.append(env.reset()[0])
    return steps


def random_actions(env, count, seed=0):
    env.action_space.seed(seed)
    return [env.action_space.sample() for _ in range(count)]


def first_of(batch):
    return {key: part[0] for key, part in batch.items()} if isinstance(batch, dict) else batch[0]


def test_contract(task):
    """One test for all of it, because an emulator takes longer to load than to check."""
    limit, can_render = 30, not task.startswith(NEED_OPENGL) or headless_backend() is not None
    env = rlathlon.make(task, render_mode="rgb_array" if can_render else None, max_episode_steps=limit)
    check_env(env, skip_render_check=True, skip_close_check=True)
    if task.startswith("atari/"):
        assert env.action_space.n == action_count(task.removeprefix("atari/"))

    # The same seed gives the same episodes, whatever was played before.
    actions = random_actions(env, limit + 15)
    first = env.reset(seed=1)[0], play(env, actions)
    env.reset(seed=2)
    play(env, random_actions(env, 20, seed=1))
    assert data_equivalence(first, (env.reset(seed=1)[0], play(env, actions)), exact=True)

    if can_render:
        frame = env.render()
        assert (frame.dtype, frame.ndim, frame.shape[2]) == (np.uint8, 3, 3)
        assert frame.shape[0] >= 200, "a frame must be at least 200 pixels high"

    # Training meets the same task, with the same options. Its episode ends with the final observation.
    venv = rlathlon.make_vec(task, max_episode_steps=limit)
    venv.seed_each([1])
    np.testing.assert_equal(first_of(venv.reset()), first[0])
    score = 0.0
    for length, (action, (observation, reward, terminated, truncated)) in enumerate(
        zip(actions, first[1], strict=False), 1
    ):
        observations, _, [done], [info] = venv.step(np.array([action]))
        score += float(reward)
        assert (done, truncated) == (terminated or truncated, length == limit)
        np.testing.assert_equal(info["terminal_observation"] if done else first_of(observations), observation)
        if done:
            break
    assert info["TimeLimit.truncated"] == (not terminated)
    assert (info["episode"]["r"], info["episode"]["l"]) == (score, length)

    # Its state, taken in a later episode, goes on exactly in an environment with another past.
    original, other = (
        venv.envs[0],
        pickle.loads(pickle.dumps(find_task(task, {"max_episode_steps": limit}))).make_training(),
    )
    play(original, actions[:7])
    other.reset(seed=3)
    play(other, actions[:3])
    assert other.restore(pickle.loads(pickle.dumps(original.state())))
    assert data_equivalence(play(original, actions[:limit]), play(other, actions[:limit]), exact=True)
    for closable in (env, venv, other):
        closable.close()


def test_the_reference_scores_are_possible_and_above_random_play(task):
    found = find_task(task)
    (low, high), reference = found.score_range(), found.reference() or Reference("none")
    targets = [score for score in (reference.solved, reference.human, reference.expert) if score is not None]
    scores = targets if reference.random is None else [reference.random, *targets]
    assert low < high
    assert all(low <= score <= high for score in scores)
    assert reference.random is None or all(reference.random < target for target in targets)
