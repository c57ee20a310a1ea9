import numpy as np
import pytest

import rlathlon
from rlathlon.envs_custom.muscle.footsteps import Footsteps

SWING = np.sin(np.linspace(0, 10 * np.pi, 200))  # five strides


@pytest.mark.parametrize(
    ("leads", "count"),
    [(0.4 * SWING, 10), (0.09 * SWING, 0), (0.3 + 0.25 * SWING, 1)],
    ids=["walking", "hopping on both feet", "skipping with one foot ahead"],
)
def test_only_feet_that_pass_each_other_count(leads, count):
    footsteps = Footsteps()
    for at, lead in enumerate(leads):
        footsteps.see(at + lead, at)
    assert footsteps.count == count


@pytest.mark.parametrize("task", ["muscle/Walk", "muscle/Run"])
def test_lifting_one_leg_is_one_footstep_in_each_episode(task):
    env = rlathlon.make(task)
    lift = np.array([name == "iliopsoas_r" for name in env.unwrapped.muscle_names], np.float32)
    for _ in range(2):
        assert env.reset(seed=0)[1]["footsteps"] == 0
        assert [env.step(lift)[4] for _ in range(8)][-1]["footsteps"] == 1
