import importlib.util

import minatar
import numpy as np
import pytest

import rlathlon
from rlathlon.adapters.families.minatar import FAMILY


@pytest.mark.parametrize("name", FAMILY.task_names())
def test_it_is_the_packages_own_game(name):
    env = rlathlon.make(f"minatar/{name}")
    env.reset(seed=9), env.step(1)  # a sticky action that must not outlive the reset
    game = minatar.Environment({"SpaceInvaders": "space_invaders"}.get(name, name.lower()))
    game.seed(4), game.reset()
    observation, actions = env.reset(seed=4)[0], game.minimal_action_set()
    assert env.action_space.n == len(actions)
    for action in np.random.default_rng(0).integers(len(actions), size=200):
        np.testing.assert_array_equal(np.moveaxis(observation, 0, 2), game.state())
        observation, *outcome, _, _ = env.step(action)
        assert tuple(outcome) == game.act(actions[action])
        if outcome[1]:
            break


def test_the_sticky_action_is_forgotten_at_a_reset():
    env = rlathlon.make("minatar/Breakout", sticky_action_prob=0.99, full_action_space=True)
    env.reset(seed=0)
    env.unwrapped.game.last_action = 1
    before = env.reset(seed=0)[0]
    assert (env.action_space.n, env.step(3)[0][0].tolist()) == (6, before[0].tolist())  # plane 0 is the paddle


def test_without_the_extra_the_error_gives_the_command(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(rlathlon.InputError, match="pip install minatar"):
        rlathlon.describe("minatar/Breakout")


def test_frames_are_stacked_along_the_planes():
    assert rlathlon.make_vec("minatar/Breakout", frame_stack=2).reset().shape == (1, 8, 10, 10)
