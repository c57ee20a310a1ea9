"""A Malmo mission as a Gymnasium environment, in the embedded world or on a server."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from rlathlon.common.errors import SettingsError
from rlathlon.envs_custom.malmo.features import Features
from rlathlon.envs_custom.malmo.mission import reading
from rlathlon.envs_custom.malmo.mission.rules import TICK_MILLISECONDS
from rlathlon.envs_custom.malmo.mission.senses import Video
from rlathlon.envs_custom.malmo.protocol.remote import RemoteWorld
from rlathlon.envs_custom.malmo.world.back_end import BackEnd, Observation
from rlathlon.envs_custom.malmo.world.embedded import EmbeddedWorld
from rlathlon.envs_custom.malmo.world.stage import is_left_to_chance
from rlathlon.envs_custom.malmo.world.terrain import Terrain
from rlathlon.envs_custom.seats import read_addresses

_OUR_MISSIONS = Path(__file__).with_name("missions")
_PICTURE = Video(240, 320, 3)  # for `render`, where the mission has no video
_DISCRETE_FPS = 5  # at 20, a film of whole strides could not be followed
_LEAST = {"frame_skip": 1, "frame_size": 1, "retries": 0, "lag": 0}


@dataclass(kw_only=True, eq=False)
class MalmoEnv(gym.Env[np.ndarray, int]):
    """`info` is Malmo's observation JSON, always with the full stats.

    :param commands: The actions. By default, the mission's usual ways to move.
    :param frame_skip: Ticks of 50 ms for each action.
    :param address: `host:port` of a MalmoEnv server, or a list of them, in place of the embedded world.
    :param timeout: Seconds that a server may take to answer.
    :param retries: How often in a row a mission that fails on a server is started again.
    :param lag: Ticks after which Minecraft's observations are taken to show a command's effect.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": _DISCRETE_FPS}  # noqa: RUF012
    file_name: ClassVar[str]

    commands: list[str] | None = None
    frame_skip: int = 1
    address: str | list[str] | None = None
    timeout: float = 60.0
    retries: int = 3
    lag: int = 3
    render_mode: str | None = None

    def __post_init__(self) -> None:
        problems = {name: f"must be at least {low}." for name, low in _LEAST.items() if getattr(self, name, low) < low}
        if not 0 < self.timeout <= 1e6:
            problems["timeout"] = "must be a number of seconds above 0, such as 60."
        if problems:
            raise SettingsError(problems)
        self.definition = mission = self._load()
        self.back_end: BackEnd
        if self.address is None:
            self.back_end = EmbeddedWorld(mission, substitute_terrain=getattr(self, "substitute_terrain", False))
        else:
            self.back_end = RemoteWorld(mission, read_addresses(self.address), self.timeout, self.retries, self.lag)
        given = mission.commands.usual_actions() if self.commands is None else self.commands
        mission.commands.check(given, is_embedded=self.address is None)
        self._actions, self._is_left_to_chance = list(given), is_left_to_chance(mission)
        self.action_space = gym.spaces.Discrete(len(given))  # type: ignore[assignment]
        self.observation_space = self._observation_space()
        if any(handler.turn_speed for handler in mission.commands.handlers):
            self.metadata = self.metadata | {"render_fps": 1000 / TICK_MILLISECONDS / self.frame_skip}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        chance = int(self.np_random.integers(2**48)) if self._is_left_to_chance else 0
        seen = self.back_end.start(chance, self._new_terrain())
        return self._observe(seen), seen

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not 0 <= (action := int(action)) < len(self._actions):
            raise ValueError(f"there is no action {action}. They are, from 0: {self._actions}.")
        seen, reward, is_terminated, is_truncated = self.back_end.step(self._actions[action], self.frame_skip)
        return self._observe(seen), reward, is_terminated, is_truncated, seen

    def render(self) -> np.ndarray | None:
        video = self.definition.senses.video or _PICTURE
        return None if self.render_mode is None else self.back_end.frame(video._replace(channels=3))

    def close(self) -> None:
        self.back_end.close()

    def get_action_meanings(self) -> list[str]:
        return list(self._actions)

    def _load(self) -> reading.Mission:
        return reading.load_mission(_OUR_MISSIONS / self.file_name)

    def _new_terrain(self) -> Terrain | None:
        return None

    def _observation_space(self) -> gym.Space[np.ndarray]:
        raise NotImplementedError

    def _observe(self, seen: Observation) -> np.ndarray:
        raise NotImplementedError


@dataclass(kw_only=True, eq=False)
class _SeenAsDeclared(MalmoEnv):
    """
    :param observation: "state" for the values named in `observation_names`, or "pixels" for the mission's video.
        By default, the state if the mission has stats or a grid.
    :param frame_size: With pixels, a longer side is shrunk to this.
    """

    observation: str | None = None
    frame_size: int = 84

    def usual_observation(self) -> str:
        senses = self.definition.senses
        return "state" if senses.has_stats or senses.grids or senses.video is None else "pixels"

    def _observation_space(self) -> gym.Space[np.ndarray]:
        mission, video = self.definition, self.definition.senses.video
        kind = self.observation or self.usual_observation()
        self._video: Video | None = None
        if kind == "state":
            self._features = Features(mission)
            self.observation_names = self._features.names
            return gym.spaces.Box(-np.inf, np.inf, (len(self._features.names),), np.float64)
        if kind != "pixels" or video is None:
            mend = "needs a VideoProducer in the mission. Add one." if kind == "pixels" else "must be state or pixels."
            raise SettingsError({"observation": mend})
        share = min(1.0, self.frame_size / max(video.height, video.width))
        self._video = Video(max(1, round(share * video.height)), max(1, round(share * video.width)), video.channels)
        return gym.spaces.Box(0, 255, self._video, np.uint8)

    def _observe(self, seen: Observation) -> np.ndarray:
        return self._features(seen) if self._video is None else self.back_end.frame(self._video)


@dataclass(kw_only=True, eq=False)
class Mission(_SeenAsDeclared):
    """
    :param mission: A mission's file, or its XML. Without one, it plays a small example with continuous movement.
    :param substitute_terrain: Play a mission that has a DefaultWorldGenerator on hills of ours.
    """

    file_name = "example.xml"

    mission: str | None = None
    substitute_terrain: bool = False

    def _load(self) -> reading.Mission:
        if self.substitute_terrain and self.address is not None:
            raise SettingsError({"substitute_terrain": "is for the embedded world. Remove it, or remove `address`."})
        return super()._load() if self.mission is None else reading.load_mission(self.mission)


class _WithAGoal(_SeenAsDeclared):
    """Only the goal pays anything."""

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, is_terminated, is_truncated, info = super().step(action)
        info["is_success"] = reward > 0
        return observation, reward, is_terminated, is_truncated, info


class CliffWalking(_WithAGoal):
    file_name = "cliff_walking.xml"


class Maze(_WithAGoal):
    file_name = "maze.xml"
