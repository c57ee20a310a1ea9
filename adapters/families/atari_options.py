"""The protocol of every Atari task: what is fixed, and what its options may change."""

import dataclasses

from rlathlon.common.errors import SettingsError

FRAME_SKIP, FRAME_STACK, FRAME_SIZE = 4, 4, 84


@dataclasses.dataclass(frozen=True)
class AtariOptions:
    sticky_actions: float = 0.25  # the chance, each frame, that the last frame's action is repeated
    noop_max: int = 30  # a game starts with 1 to this many idle frames; 0 for none
    life_loss: bool = False  # in training, a lost life ends the learner's episode
    clip_rewards: bool = True  # in training, the learner gets the reward's sign
    crop: tuple[int, int, int, int] | None = None  # pixels cut from the top, bottom, left and right
    full_action_space: bool = False
    mode: int | None = None
    difficulty: int | None = None
    max_episode_steps: int = 27_000  # 108,000 frames: half an hour of play

    def __post_init__(self) -> None:
        problems = {}
        if not 0 <= self.sticky_actions < 1:
            problems["sticky_actions"] = "must be a probability below 1, such as 0.25, or 0 for none."
        if self.noop_max < 0:
            problems["noop_max"] = "must be 0 or more."
        if self.max_episode_steps < 1:
            problems["max_episode_steps"] = "must be at least 1."
        if self.crop is not None and (len(self.crop) != 4 or any(type(n) is not int or n < 0 for n in self.crop)):
            problems["crop"] = "give the pixels to cut from the top, bottom, left and right, such as [34, 16, 0, 0]."
        if problems:
            raise SettingsError(problems)
