import gymnasium as gym
import numpy as np
import pytest
from minigrid.core.world_object import Key
from minigrid.wrappers import FlatObsWrapper, FullyObsWrapper, RGBImgPartialObsWrapper

import rlathlon
from rlathlon.adapters import find_task
from rlathlon.adapters.families.minigrid import FAMILY
from tests.helpers import QUICK_PPO, one_spec, plan_here

QUICK = ("DoorKey-5x5", "Dynamic-Obstacles-5x5", "PutNear-6x6-N2", "LockedRoom")
NAMES = [pytest.param(name, marks=[pytest.mark.long] * (name not in QUICK)) for name in FAMILY.task_names()]
COLOURS, THINGS = ["red", "green", "blue", "purple", "yellow", "grey"], ["key", "ball", "box", "door"]


def side_by_side(ours, theirs, steps=60):
    """The two observations of each step, over several episodes. Rewards and endings must agree."""
    yield ours.reset(seed=5)[0], theirs.reset(seed=5)[0]
    for action in np.random.default_rng(0).integers(theirs.action_space.n, size=steps):
        one, other = ours.step(action), theirs.step(action)
        assert one[1:4] == other[1:4]
        yield one[0], other[0]
        if any(one[2:4]):
            yield ours.reset()[0], theirs.reset()[0]


def decoded(vector):
    """The cells, the direction and the mission's words."""
    cells, direction, colours, things = np.split(vector, [-30, -26, -8])
    parts = np.split(cells.reshape(-1, 21), [11, 17], axis=1)
    assert all((part.sum(-1) == 1).all() for part in [*parts, direction])
    words = [COLOURS[index % 6] for index in np.flatnonzero(colours)]
    words += [THINGS[index % 4] for index in np.flatnonzero(things)]
    return np.stack([part.argmax(1) for part in parts], 1).tolist(), direction.argmax(), words


def words_of(mission):
    return [word for known in (COLOURS, THINGS) for word in mission.split() if word in known]


@pytest.mark.parametrize("name", NAMES)
def test_it_is_the_packages_own_task_and_nothing_is_lost(name):
    task = find_task(f"minigrid/{name}")
    theirs = gym.make(task.gymnasium_ids()[0])
    assert task.rules()["time_limit"] == theirs.unwrapped.max_steps
    for one, other in side_by_side(task.make(), theirs):
        assert decoded(one) == (other["image"].reshape(-1, 3).tolist(), other["direction"], words_of(other["mission"]))


def test_every_task_is_listed_in_its_newest_version():
    ids = sorted(known for known in gym.registry if known.startswith("MiniGrid-"))
    newest = {known[:-3]: known for known in ids if "-WFC-" not in known and "Playground" not in known}
    assert set(FAMILY.aliases) == set(newest.values())


def test_the_other_views():
    def pair(wrapper, name="DoorKey-5x5", **options):
        return side_by_side(rlathlon.make(f"minigrid/{name}", **options), wrapper(gym.make(f"MiniGrid-{name}-v0")), 20)

    for one, other in pair(FlatObsWrapper, encoding="flat"):
        np.testing.assert_array_equal(one, other)
    for one, other in pair(FullyObsWrapper, observation="full"):
        assert decoded(one)[0][:-1] == other["image"].reshape(-1, 3).tolist()
    for one, other in pair(RGBImgPartialObsWrapper, observation="pixels"):
        np.testing.assert_array_equal(one, other["image"])
    for one, other in pair(RGBImgPartialObsWrapper, "GoToDoor-5x5", observation="pixels"):
        np.testing.assert_array_equal(one["image"], other["image"])
        assert COLOURS[one["mission"].argmax()] in other["mission"]


def test_the_full_view_shows_what_is_carried():
    env = rlathlon.make("minigrid/DoorKey-5x5", observation="full")
    assert decoded(env.reset(seed=0)[0])[0][-1] == [1, 0, 0]
    env.unwrapped.carrying = Key("blue")
    assert decoded(env.step(0)[0])[0][-1] == [5, 2, 0]


def test_reaching_the_goal_is_a_success_whose_reward_follows_the_time_limit():
    env = rlathlon.make("minigrid/Empty-5x5", max_episode_steps=9)
    env.reset(seed=0)
    steps = [env.step(action) for action in (2, 2, 1, 2, 2)]
    assert [step[4]["is_success"] for step in steps] == [False] * 4 + [True]
    assert steps[-1][1:4] == (pytest.approx(0.5), True, False)


def test_the_default_view_trains_an_mlp_on_the_compiled_path():
    setup = one_spec(QUICK_PPO, "minigrid/DoorKey-5x5").setup
    assert (setup.defaults["policy"], setup.model.backend) == ("MlpPolicy", "compiled")


def test_the_packages_id_is_our_task_unless_its_module_is_named():
    assert find_task("MiniGrid-DoorKey-5x5-v0").id == "minigrid/DoorKey-5x5"
    assert "mission" in rlathlon.make("minigrid:MiniGrid-DoorKey-5x5-v0").reset()[0]


def test_a_wrapper_for_the_packages_own_observations_is_refused():
    algorithm = {"id": "ppo", "params": {"env_wrapper": "minigrid.wrappers.ImgObsWrapper"}}
    with pytest.raises(rlathlon.InputError, match="env_wrapper: ImgObsWrapper needs MiniGrid's own observations"):
        plan_here({"tasks": "minigrid/Unlock", "algorithms": algorithm, "steps": 2048})
