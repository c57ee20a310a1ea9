"""What a coach learns from an expert's episodes: a label for each state, and what a label is worth in rewards."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from rlathlon.algorithms.buffers.experience import Episode

_ROUNDING = 1e-6


class Lessons(NamedTuple):
    """`offset + slope * label` estimates the discounted return from a state on."""

    labels: list[np.ndarray]  # for each episode, of each state that was acted in
    offset: float
    slope: float


def lessons_of_returns(episodes: Sequence[Episode], gamma: float) -> Lessons:
    """A label is how far the return exceeds that of going on for ever at the usual reward, from 0 to 1.

    So the coach shows the way to rewards and ends that are better than usual, which are the ones that a learner may
    never find. Those that are worse it meets by itself, and a coach's errors about them would only add noise.
    """
    usual_reward = float(np.median(np.concatenate([episode.rewards for episode in episodes])))
    usual_return = usual_reward * (1 / (1 - gamma) if gamma < 1 else max(len(each.rewards) for each in episodes))
    excesses = []
    for episode in episodes:
        surprises = np.asarray(episode.rewards, np.float64) - usual_reward
        surprises[-1] -= gamma * usual_return * bool(episode.terminations[-1])  # a cut-off episode would have gone on
        excesses.append(np.maximum(_discounted(surprises, gamma), 0))
    if (largest := max(float(each.max()) for each in excesses)) <= _ROUNDING * abs(usual_reward):
        return Lessons([np.zeros(len(each), np.float32) for each in excesses], 0.0, 0.0)
    return Lessons([np.asarray(each / largest, np.float32) for each in excesses], usual_return, largest)


def lessons_of_endings(episodes: Sequence[Episode], gamma: float, good_score: float | None) -> Lessons:
    """A label is 1 or -1 for how the episode ends, discounted by the steps until then.

    An episode that was cut off gets 0, because no state shows that a time limit is near. Without the offset, a
    potential would jump at each termination, and pay the learner for falling over.
    """
    scores = [float(episode.rewards.sum()) for episode in episodes]
    if good_score is None:  # where most episodes fail alike, the median is a failure's score
        good_score = max(median(scores), min((each for each in scores if each > min(scores)), default=min(scores)))
    labels = []
    for episode, score in zip(episodes, scores, strict=True):
        outcome = (1.0 if score >= good_score else -1.0) if episode.terminations[-1] else 0.0
        labels.append(np.asarray(outcome * gamma ** np.arange(len(episode.actions))[::-1], np.float32))
    ended = [index for index, marks in enumerate(labels) if marks[-1]]
    if not ended:
        return Lessons(labels, 0.0, 0.0)
    returns = np.concatenate([_discounted(episodes[index].rewards, gamma) for index in ended])
    marks = np.concatenate([labels[index] for index in ended], dtype=np.float64)
    return Lessons(labels, *np.linalg.lstsq(np.stack([np.ones_like(marks), marks], axis=1), returns)[0].tolist())


def _discounted(rewards: np.ndarray, gamma: float) -> np.ndarray:
    """The return from each step on."""
    from scipy.signal import lfilter  # it is slow to import, and every worker imports this module

    return np.asarray(lfilter([1], [1, -gamma], rewards[::-1])[::-1])
