"""The Atari protocol, directly on the emulator, so that each step of it is applied exactly once."""

import copy
from typing import Any, SupportsFloat

import ale_py
import cv2
import gymnasium as gym
import numpy as np
from ale_py import roms

from rlathlon.adapters.families.atari_options import FRAME_SIZE, FRAME_SKIP, FRAME_STACK, AtariOptions
from rlathlon.common.errors import SettingsError
from rlathlon.common.info_keys import EPISODE_CONTINUES, TASK_REWARD

Step = tuple[np.ndarray, SupportsFloat, bool, bool, dict[str, Any]]


class AtariGame(gym.Env[np.ndarray, int]):
    """Whole games with the game's own score.

    Sticky actions follow Machado et al. (2018), frame by frame. They are drawn here, not by the emulator, whose
    snapshots leave out the previous action.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 60 // FRAME_SKIP}  # noqa: RUF012

    def __init__(self, rom: str, options: AtariOptions, render_mode: str | None = None) -> None:
        self.render_mode, self._options = render_mode, options
        self.ale = _load(rom, options)
        self._switched_on = self.ale.cloneState(include_rng=True)
        self._actions = self.ale.getLegalActionSet() if options.full_action_space else self.ale.getMinimalActionSet()
        self.action_space = gym.spaces.Discrete(len(self._actions))  # type: ignore[assignment]
        self.observation_space = gym.spaces.Box(0, 255, (FRAME_STACK, FRAME_SIZE, FRAME_SIZE), np.uint8)

        height, width = self.ale.getScreenDims()
        top, bottom, left, right = options.crop or (0, 0, 0, 0)
        if top + bottom >= height or left + right >= width:
            raise SettingsError({"crop": f"leaves nothing of the {height}x{width} screen. Cut less."})
        self._window = np.s_[top : height - bottom, left : width - right]
        self._screens = np.zeros((2, height, width), np.uint8)
        self._frames = np.zeros((FRAME_STACK, FRAME_SIZE, FRAME_SIZE), np.uint8)
        self._held_action, self._steps = int(ale_py.Action.NOOP.value), 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self.ale.restoreState(self._switched_on)  # some games carry memory over from the last game
        self.ale.reset_game()
        self._held_action, self._steps = int(ale_py.Action.NOOP.value), 0
        for _ in range(self.np_random.integers(1, self._options.noop_max + 1) if self._options.noop_max else 0):
            self.ale.act(ale_py.Action.NOOP)
            if self.ale.game_over():
                self.ale.reset_game()
        self._frames[:] = self._shrink(self.ale.getScreenGrayscale())
        return self._frames.copy(), self._info()

    def step(self, action: int) -> Step:
        chosen, reward = int(self._actions[action].value), 0.0
        for frame, draw in enumerate(self.np_random.random(FRAME_SKIP)):
            if frame == FRAME_SKIP - 1:
                self.ale.getScreenGrayscale(self._screens[0])
            if draw >= self._options.sticky_actions:
                self._held_action = chosen
            reward += self.ale.act(ale_py.Action(self._held_action))  # does nothing once the game is over
        self.ale.getScreenGrayscale(self._screens[1])
        # Many games draw a sprite only on every other frame.
        self._frames[:-1] = self._frames[1:]
        self._frames[-1] = self._shrink(np.maximum(*self._screens))
        self._steps += 1
        truncated = self._steps >= self._options.max_episode_steps
        return self._frames.copy(), reward, self.ale.game_over(), truncated, self._info()

    def render(self) -> np.ndarray | None:
        return self.ale.getScreenRGB() if self.render_mode == "rgb_array" else None

    def get_action_meanings(self) -> list[str]:
        return [action.name for action in self._actions]

    def state(self) -> dict[str, Any]:
        return {
            "emulator": self.ale.cloneState(include_rng=True),
            "generator": self.np_random.bit_generator.state,
            "frames": self._frames.copy(),
            "held_action": self._held_action,
            "steps": self._steps,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.ale.restoreState(state["emulator"])
        self.np_random.bit_generator.state = state["generator"]
        self._frames[:], self._held_action, self._steps = state["frames"], state["held_action"], state["steps"]

    def _shrink(self, screen: np.ndarray) -> np.ndarray:
        return cv2.resize(screen[self._window], (FRAME_SIZE, FRAME_SIZE), interpolation=cv2.INTER_AREA)

    def _info(self) -> dict[str, Any]:
        return {"lives": self.ale.lives(), "episode_frame_number": self.ale.getEpisodeFrameNumber()}


class AtariTraining(gym.Wrapper[np.ndarray, int, np.ndarray, int]):
    """What only the learner sees: clipped rewards, and episodes that end with a life."""

    env: AtariGame

    def __init__(self, env: AtariGame, options: AtariOptions) -> None:
        super().__init__(env)
        self._options, self._lives = options, 0
        self._unfinished_game: tuple[np.ndarray, dict[str, Any]] | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        unfinished, self._unfinished_game = self._unfinished_game, None
        observation, info = unfinished if unfinished and seed is None else self.env.reset(seed=seed, options=options)
        self._lives = info["lives"]
        return observation, info

    def step(self, action: int) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        # Some games show no lives for a few frames before they end; the game over closes that episode.
        if self._options.life_loss and 0 < info["lives"] < self._lives and not (terminated or truncated):
            self._unfinished_game = observation.copy(), dict(info)
            terminated = info[EPISODE_CONTINUES] = True
        self._lives = info["lives"]
        if self._options.clip_rewards:
            info[TASK_REWARD], reward = reward, float(np.sign(float(reward)))
        return observation, reward, terminated, truncated, info

    def state(self) -> dict[str, Any]:
        return {"game": self.env.state(), "lives": self._lives, "unfinished": copy.deepcopy(self._unfinished_game)}

    def restore(self, state: dict[str, Any]) -> bool:
        self.env.restore(state["game"])
        self._lives, self._unfinished_game = state["lives"], copy.deepcopy(state["unfinished"])
        return True


def _load(rom: str, options: AtariOptions) -> ale_py.ALEInterface:
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale = ale_py.ALEInterface()
    ale.setInt("random_seed", 0)
    ale.setFloat("repeat_action_probability", 0.0)
    ale.loadROM(str(roms.get_rom_path(rom)))
    for name, value, available, choose in (
        ("mode", options.mode, ale.getAvailableModes(), ale.setMode),
        ("difficulty", options.difficulty, ale.getAvailableDifficulties(), ale.setDifficulty),
    ):
        if value is not None:
            if value not in available:
                raise SettingsError({name: f"this game has no {name} {value}. Choose from {available}."})
            choose(value)
    return ale
