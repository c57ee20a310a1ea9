"""What a coach is taught, what it learns, and how it shapes the rewards."""

import numpy as np
import pytest
import torch

from rlathlon.algorithms.advising.lessons import lessons_of_endings, lessons_of_returns
from rlathlon.algorithms.buffers.experience import Episode
from rlathlon.algorithms.coach import Coach, Coached
from tests.helpers import Noise, box


def episode(rewards, *, ends, seen=None):
    last = np.arange(len(rewards)) == len(rewards) - 1
    return Episode(seen, np.zeros(len(rewards)), np.array(rewards, float), last & ends, last & (not ends))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("usual", [-1, 0, 1])
def test_a_label_of_returns_is_worth_the_return_where_that_is_above_the_usual_one(usual, seed):
    generator = np.random.default_rng(seed)
    rewards = usual + generator.normal(0, 20, (6, 12)) * (generator.random((6, 12)) < 0.2)
    episodes = [episode(row, ends=index % 2 == 0) for index, row in enumerate(rewards)]
    labels, offset, slope = lessons_of_returns(episodes, 0.9)
    for index, row in enumerate(rewards):
        whole = np.concatenate([row, np.full(0 if index % 2 == 0 else 400, usual)])
        returns = [whole[step:] @ 0.9 ** np.arange(len(whole) - step) for step in range(12)]
        np.testing.assert_allclose(offset + slope * labels[index], np.maximum(returns, 10 * usual), atol=1e-4)
    assert max(map(max, labels)) == 1


@pytest.mark.parametrize("gamma", [0.99, 1.0])
def test_where_staying_alive_is_all_that_pays_there_is_nothing_to_teach(gamma):
    lessons = lessons_of_returns([episode([1] * 9, ends=True), episode([1] * 500, ends=False)], gamma)
    assert (lessons.offset, lessons.slope) == (0, 0)


@pytest.mark.parametrize(("reward", "good_score", "line"), [(1, 100, (10, 9)), (-1, -100, (-10, 9))])
def test_a_label_of_endings_is_worth_the_return_that_follows(reward, good_score, line):
    """With k steps left the label is 0.9^(k - 1), and the return is reward * (1 - 0.9^k) / 0.1."""
    episodes = [episode([reward] * steps, ends=steps < 20) for steps in (5, 20, 12)]
    assert lessons_of_endings(episodes, 0.9, good_score)[1:] == pytest.approx(line, rel=1e-4)
    assert lessons_of_endings(episodes[1:2], 0.9, good_score)[1:] == (0, 0)


def test_a_failure_is_no_good_ending_just_because_most_episodes_fail():
    lessons = lessons_of_endings([episode([0, last], ends=True) for last in (0, 0, 1, 0)], 0.9, None)
    assert [marks[-1] for marks in lessons.labels] == [-1, -1, 1, -1]


def test_the_coach_learns_from_what_only_its_window_shows():
    """A falling count ends badly at 0, a rising one well at 9, and a still one is cut off."""
    counts = np.float32([range(9, -1, -1), range(10), [5] * 10])[..., None]
    episodes = [episode([pay] * 9, ends=pay < 2, seen=seen) for pay, seen in enumerate(counts)]
    labelled, before = (
        list(zip(episodes, lessons_of_endings(episodes, 0.9, 1).labels, strict=True)),
        torch.get_rng_state(),
    )
    coach, explained = Coach.fitted(box(1), labelled, window=2, updates=300, seed=0)
    predictions = coach(torch.tensor([[6.0, 5], [4, 5], [5, 5]])[..., None]).tolist()
    assert predictions == pytest.approx([-(0.9**4), 0.9**3, 0], abs=0.1)
    assert (explained > 0.95, torch.equal(torch.get_rng_state(), before)) == (True, True)


@pytest.mark.parametrize("seed", range(6))
def test_the_coachs_shaping_telescopes(seed):
    plain, coach = Noise(box(2), box(1)), Coach(box(2), 3).requires_grad_(False)
    coached, steps = Coached(Noise(box(2), box(1)), coach, offset=20, slope=50, gamma=0.9), []
    plain.reset(seed=seed), coached.reset(seed=seed)
    first = coached._potential
    while not (steps and any(steps[-1][1:])):
        _, reward, *flags, _ = coached.step(np.float32([0]))
        steps.append((reward - plain.step(np.float32([0]))[1], *flags))
    last = 0 if steps[-1][1] else 0.9 ** len(steps) * coached._predict()
    assert (sum(0.9**at * step[0] for at, step in enumerate(steps)), first != 0) == (
        pytest.approx(last - first, abs=1e-4),
        True,
    )
