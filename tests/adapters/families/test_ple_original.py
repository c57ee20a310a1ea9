"""The original package is not on PyPI. Where it is missing, a stand-in with its calls and its shared screen serves."""

import importlib.util
import sys
import types
from importlib.machinery import ModuleSpec

import numpy as np
import pygame
import pytest

import rlathlon
from rlathlon.envs_custom.registration import PLE_GAMES
from tests.helpers import advance_here, one_spec

has_original = importlib.util.find_spec("ple") is not None
needs_original = pytest.mark.skipif(not has_original, reason="needs the original PLE")


class Dot:
    def __init__(self, width=40):
        self.width = width

    def getGameState(self):  # noqa: N802
        return {"x": self.x, "trail": [1] * self.x}


def stand_in(game, rng, frame_skip, reward_values):
    pygame.display.init()
    game.screen = pygame.display.set_mode((game.width, 36))

    def act(key):
        game.x += (key or 0) + len(pygame.event.get(pygame.KEYDOWN))
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN))  # one that it leaves unread
        game.screen.fill((0, 0, 0))
        game.screen.set_at((game.x, 3), (255, 255, 255))
        return reward_values.get("tick", 0)

    return types.SimpleNamespace(
        game=game, act=act, getActionSet=lambda: [2, None], getScreenDims=lambda: (game.width, 36),
        getGameState=game.getGameState, game_over=lambda: game.x > 30,
        reset_game=lambda: setattr(game, "x", int(rng.randint(10))),
    )  # fmt: skip


@pytest.fixture
def dot(monkeypatch):
    module = types.ModuleType("ple")
    vars(module).update(PLE=stand_in, Dot=Dot, __spec__=ModuleSpec("ple", None))
    monkeypatch.setitem(sys.modules, "ple", module)
    return "ple/ple:Dot"


def test_two_games_do_not_share_their_screen_or_keys(dot):
    state, pixels, other = rlathlon.make(dot), *(rlathlon.make(dot, observation="pixels", width=50) for _ in range(2))
    [x] = state.reset(seed=5)[0]
    pixels.reset(seed=5), other.reset(seed=6)
    assert x == np.random.RandomState(5).randint(10)
    assert state.step(0)[0].tolist() == [x + 2]
    pixels.step(0), other.step(1)
    frame = pixels.unwrapped._observe()
    assert (frame.shape, np.argwhere(frame[..., 0]).tolist()) == ((36, 50, 3), [[3, x + 2]])


def test_a_game_trains_and_is_scored(dot, store):
    spec = one_spec(task={"id": dot, "options": {"reward_values": {"tick": 0.5}, "max_episode_steps": 4}})
    assert advance_here(spec, store)[-1].score == 2


@pytest.mark.skipif(has_original, reason="the original PLE is installed")
def test_without_the_package_the_error_says_where_to_get_it():
    with pytest.raises(rlathlon.InputError, match=r"pip install git\+https"):
        rlathlon.make("ple/ple.games:WaterWorld")


@needs_original
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("game", PLE_GAMES)
@pytest.mark.parametrize("size", [{}, {"width": 230, "height": 301}])
def test_our_games_are_the_originals(game, size):
    ours, original = rlathlon.make(f"ple/{game}", **size), rlathlon.make(f"ple/ple.games:{game}", **size)
    for seed in range(10):
        steps = [(env.reset(seed=seed)[0], 0, False) for env in (ours, original)]
        for action in np.random.default_rng(seed).integers(ours.action_space.n, size=300):
            np.testing.assert_allclose(steps[0][0][: len(steps[1][0])], steps[1][0], rtol=0, atol=1e-9)
            assert steps[0][1:] == steps[1][1:]
            if steps[0][2]:
                break
            steps = [env.step(action)[:3] for env in (ours, original)]


@needs_original
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("game", [*PLE_GAMES, "MonsterKong", "PuckWorld", "WaterWorld"])
def test_an_original_game_is_not_disturbed_by_another(game):
    def frames(company):
        env = rlathlon.make(f"ple/ple.games:{game}", observation="pixels")
        env.reset(seed=0)
        for step in range(6):
            yield env.step(step % 2)[0]
            if company:
                company.reset(seed=step), company.step(0)

    alone = list(frames(None))
    np.testing.assert_array_equal(list(frames(rlathlon.make("ple/ple.games:Catcher"))), alone)
    assert alone[-1].std() > 0
