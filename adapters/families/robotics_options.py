"""What the options of a Gymnasium-Robotics task may change."""

from dataclasses import dataclass
from typing import Any

from rlathlon.common.errors import require_one_of

# With what each adds to a Gymnasium id.
REWARD_TYPES = {"sparse": "", "dense": "Dense"}
TOUCH_SENSORS = {"none": "", "boolean": "_BooleanTouchSensors", "continuous": "_ContinuousTouchSensors"}


@dataclass(frozen=True, kw_only=True)
class GoalOptions:
    reward_type: str = "sparse"
    max_episode_steps: int

    def __post_init__(self) -> None:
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
