"""What the options of a Gymnasium-Robotics task may change."""

import math
from dataclasses import dataclass
from typing import Any

from rlathlon.common.errors import SettingsError, require_one_of

# With what each adds to a Gymnasium id.
REWARD_TYPES = {"sparse": "", "dense": "Dense"}
TOUCH_SENSORS = {"none": "", "boolean": "_BooleanTouchSensors", "continuous": "_ContinuousTouchSensors"}
SCALES = ("mass_scale", "friction_scale", "damping_scale")


@dataclass(frozen=True, kw_only=True)
class PhysicsOptions:
    """Factors on the stock robot and its objects."""

    mass_scale: float = 1.0
    friction_scale: float = 1.0
    damping_scale: float = 1.0

    def __post_init__(self) -> None:
        if wrong := [name for name, scale in self.scales().items() if not 0 < scale < math.inf]:
            raise SettingsError(dict.fromkeys(wrong, "must be a number above 0."))

    def scales(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in SCALES}


@dataclass(frozen=True, kw_only=True)
class GoalOptions(PhysicsOptions):
    reward_type: str = "sparse"
    source: dict[str, Any] | None = None  # the `PhysicsOptions` of a source domain
    max_episode_steps: int

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one_of(REWARD_TYPES, "reward_type", self.reward_type)

    def id_suffix(self) -> str:
        return REWARD_TYPES[self.reward_type]

    def arguments(self) -> dict[str, Any]:
        """For `gymnasium.make`: all that the id does not say."""
        return {"max_episode_steps": self.max_episode_steps}


@dataclass(frozen=True, kw_only=True)
class HandOptions(GoalOptions):
    touch_sensors: str = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_one_of(TOUCH_SENSORS, "touch_sensors", self.touch_sensors)

    def id_suffix(self) -> str:
        return TOUCH_SENSORS[self.touch_sensors] + super().id_suffix()


@dataclass(frozen=True, kw_only=True)
class MazeOptions(GoalOptions):
    continuing_task: bool = True  # whether the episode goes on once the goal is reached

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"continuing_task": self.continuing_task}


def options_class(name: str) -> type[GoalOptions]:
    if name.startswith("HandManipulate"):
        return HandOptions
    return MazeOptions if "Maze" in name else GoalOptions
