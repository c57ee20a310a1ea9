import numpy as np
import pytest

from rlathlon.adapters import find_task
from rlathlon.adapters.vector import vectorize
from rlathlon.adapters.wrappers.shaping import Shaped, Shaping
from rlathlon.adapters.wrappers.wrapping import Part, Wrapping


def episode(task, options, act, **shaping):
    """Each step's observation, reward and info."""
    wrapping = Wrapping((Part(Shaped, {"shaping": Shaping(**shaping)}),))
    venv = vectorize([find_task(task, options).make_training], wrapping, None)
    venv.seed(0)
    observation, steps = venv.reset()[0], []
    while not steps or "episode" not in steps[-1][2]:
        [observation], [reward], _, [info] = venv.step(np.array([act(observation)]))
        steps.append((info.get("terminal_observation", observation), reward, info))
    return steps


@pytest.mark.parametrize(
    ("limit", "shaping", "usual", "last"),
    [
        (500, {"terminal_penalty": 10, "step_penalty": 0.25}, 0.75, -9.25),
        (5, {"terminal_penalty": 10}, 1, 1),
        (500, {"terminal_penalty": 10, "scale": 3, "clip": 4}, 3, -4),
        (500, {"terminal_penalty": 10, "clip": [None, 0.5]}, 0.5, -9),
    ],
)
def test_penalties_scale_and_clip_leave_the_score_alone(limit, shaping, usual, last):
    steps = episode("classic/CartPole", {"max_episode_steps": limit}, lambda _: 0, **shaping)
    assert [step[1] for step in steps] == [usual] * (len(steps) - 1) + [last]
    assert steps[-1][2]["episode"]["r"] == len(steps)


def test_mountain_cars_bonus():
    steps = episode("classic/MountainCar", {}, lambda seen: 2 * (seen[1] >= 0), mountain_car_bonus=1)
    expected = [-1 + (position + 0.5) ** 2 + speed**2 + 50 * (position >= 0.5) for (position, speed), _, _ in steps]
    assert ([step[1] for step in steps], expected[-1] > 49) == (pytest.approx(expected, abs=1e-4), True)


@pytest.mark.parametrize("life_loss", [False, True])
def test_each_lost_life_costs_once(life_loss):
    steps = episode("atari/Breakout", {"life_loss": life_loss}, lambda _: 1, life_loss_penalty=50)
    assert [step[1] for step in steps if step[1] < 0] == [-50] * 5
