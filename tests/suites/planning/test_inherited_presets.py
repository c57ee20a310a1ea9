import pytest

from rlathlon.algorithms import DDPG, PPO
from tests.helpers import plan_here


class Plain(PPO):
    pass


class Deeper(Plain):
    def __init__(self, *args, shrink=0.1, gamma=0.99, **kwargs):
        super().__init__(*args, gamma=gamma, **kwargs)


class OwnDefault(PPO):
    def __init__(self, *args, gamma=0.5, **kwargs):
        super().__init__(*args, gamma=gamma, **kwargs)


class Fixed(PPO):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, gamma=0.5, **kwargs)


class Narrow(PPO):
    def __init__(self, policy, env, seed=None, device="cpu", _init_setup_model=True):
        super().__init__(policy, env, seed=seed, device=device, _init_setup_model=_init_setup_model)


class Continuous(DDPG):
    pass


def planned(entry, task="classic/CartPole"):
    plan = plan_here({"tasks": [task], "algorithms": [entry], "seeds": 1, "steps": 2560})
    [spec], [member] = plan.specs.values(), plan.manifest.members
    return spec, member.preset, " ".join(plan.notes)


@pytest.mark.parametrize("name", ["Plain", "Deeper"])
def test_a_subclass_gets_its_bases_preset(name):
    (own, preset, notes), (base, expected, _) = planned(f"{__name__}:{name}"), planned("ppo")
    assert (own.setup.params, preset, notes) == (base.setup.params, expected, "")
    assert own.setup.params["gamma"] == 0.98
    assert own.id == planned({"id": f"{__name__}:{name}", "preset": "ppo"})[0].id
    assert planned({"id": f"{__name__}:{name}", "preset": False})[0].setup.params == {}


@pytest.mark.parametrize("name", ["OwnDefault", "Fixed", "Narrow"])
def test_what_a_class_decides_itself_is_left_to_it(name):
    spec, _, notes = planned(f"{__name__}:{name}")
    assert ("gamma" in spec.setup.params, spec.setup.params["n_envs"], "gamma" in notes) == (False, 8, True)


def test_a_subclass_plays_a_board_game_as_its_base_does():
    own, base = (planned(entry, "board/ConnectFour")[0] for entry in (f"{__name__}:Continuous", "ddpg"))
    assert own.task.options == base.task.options != {}
