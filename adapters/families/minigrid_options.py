"""What a MiniGrid task's options may change."""

import dataclasses

from rlathlon.common.errors import SettingsError, require_one_of

OBSERVATIONS = {
    "symbolic": "the 7x7 cells that the agent sees, and the mission",
    "full": "every cell of the grid, and the mission",
    "pixels": "a 56x56 picture of what the agent sees, and the mission if it varies",
}
_ENCODINGS = ("one-hot", "flat")


@dataclasses.dataclass(frozen=True, kw_only=True)
class MiniGridOptions:
    observation: str = "symbolic"
    encoding: str = "one-hot"  # or `flat`, which is MiniGrid's FlatObsWrapper
    max_episode_steps: int  # MiniGrid's `max_steps`, on which the reward depends too

    def __post_init__(self) -> None:
        require_one_of(OBSERVATIONS, "observation", self.observation)
        require_one_of(_ENCODINGS, "encoding", self.encoding)
        if self.encoding == "flat" and self.observation == "pixels":
            raise SettingsError(
                {"encoding": "`flat` is for cells, and cannot be combined with `observation: pixels`. Keep one."}
            )
