"""What a MinAtar task's options may change."""

import dataclasses

from rlathlon.adapters.task import FALLBACK_TIME_LIMIT
from rlathlon.common.errors import SettingsError


@dataclasses.dataclass(frozen=True)
class MinAtarOptions:
    sticky_action_prob: float = 0.1  # the chance that the last action is repeated
    difficulty_ramping: bool = True
    full_action_space: bool = False
    max_episode_steps: int = FALLBACK_TIME_LIMIT

    def __post_init__(self) -> None:
        if not 0 <= self.sticky_action_prob < 1:
            raise SettingsError({"sticky_action_prob": "must be a probability below 1, such as 0.1, or 0 for none."})
