"""The mappings within `params` that set up such help. `suites.references` has put a key in place of each name."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args

from rlathlon.adapters.wrappers.shaping import Shaping
from rlathlon.algorithms.advising.settings import Asking
from rlathlon.algorithms.base.constraints import Constraint
from rlathlon.common.errors import SettingsError, require_one_of
from rlathlon.common.settings.arguments import Signature


def _require(settings: Any, needed: str, example: str, **least: int) -> None:
    problems = {name: f"must be at least {low}." for name, low in least.items() if getattr(settings, name) < low}
    if not getattr(settings, needed):
        problems[needed] = f"is missing. Give {example}."
    if problems:
        raise SettingsError(problems)


@dataclass(frozen=True)
class AdvisingSettings(Asking):
    teacher: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self, "teacher", "`planner`, another entry's label, or a run's id")


@dataclass(frozen=True)
class CoachSettings:
    """A coach, which shapes the rewards by what it has learnt from an expert.

    :param expert: The run that the coach watches.
    :param episodes: How many episodes the expert plays.
    :param noise: The fraction of random actions rises from 0 to this over those episodes, so that some go wrong.
    :param predicts: `returns` or `endings`. The default is `returns`, unless there is a `good_score`.
    :param good_score: For `endings`, the score from which an episode has ended well. By default it is the task's solved
        threshold, or else the median.
    :param window: How many of the latest observations the coach sees.
    :param updates: How many updates it is trained for.
    :param weight: The factor on its predictions.
    """

    expert: str = ""
    episodes: int = 50
    noise: float = 1.0
    predicts: Literal["returns", "endings"] | None = None
    good_score: float | None = None
    window: int = 4
    updates: int = 1000
    weight: float = 0.25

    def __post_init__(self) -> None:
        _require(self, "expert", "another entry's label, or a run's id", episodes=2, window=1, updates=1, weight=0)
        if not 0 <= self.noise <= 1:
            raise SettingsError({"noise": "must be between 0 and 1."})
        if self.predicts not in (None, "returns", "endings"):
            raise SettingsError({"predicts": f"there is no '{self.predicts}'. Give returns or endings."})
        if self.predicts == "returns" and self.good_score is not None:
            raise SettingsError({"good_score": "is for a coach that predicts endings. Remove one of the two."})

    @property
    def judges_endings(self) -> bool:
        return self.predicts == "endings" or self.good_score is not None


@dataclass(frozen=True)
class DataSettings:
    """Recorded steps for the replay buffer.

    :param source: A Minari dataset, or a run whose model plays new episodes.
    :param episodes: How many episodes that run plays.
    :param noise: The fraction of its actions that are random.
    :param replay: Take that run's last replay buffer instead. An entry of the suite keeps it by itself, and any other
        run needs `checkpoint.keep`.
    :param offline: Learn from the data alone. Steps are only counted, so the budget sets the number of updates.
    :param constraint: What holds an offline learner to the data: `usual`, `none`, or `cloning` for plain imitation.
    """

    source: str = ""
    episodes: int = 40
    noise: float = 0.0
    replay: bool = False
    offline: bool = False
    constraint: Constraint = "usual"

    def __post_init__(self) -> None:
        _require(self, "source", "a Minari dataset, another entry's label, or a run's id", episodes=1)
        require_one_of(get_args(Constraint), "constraint", self.constraint)
        if not 0 <= self.noise <= 1:
            raise SettingsError({"noise": "must be between 0 and 1."})


@dataclass(frozen=True)
class Phase:
    """It ends after `steps`, or when its last `episodes` training episodes average `score`: whichever is first."""

    options: dict[str, Any] | None = None
    steps: int | None = None
    score: float | None = None
    episodes: int = 10

    def __post_init__(self) -> None:
        if (self.steps is None and self.score is None) or (self.steps is not None and self.steps < 1):
            problem = "a phase needs `steps` above 0, a `score`, or both. The task itself comes last."
            raise SettingsError({"steps": problem})
        if not 1 <= self.episodes <= 100:
            raise SettingsError({"episodes": "must be from 1 to 100."})


@dataclass(frozen=True)
class CurriculumSettings:
    phases: tuple[Phase, ...] = ()
    reset_exploration: bool = False
    reset_replay: bool = False

    def __post_init__(self) -> None:
        _require(self, "phases", "a list, like [{options: {g: 2}, steps: 10k}]")


def read_phases(given: Iterable[object]) -> Iterator[Phase]:
    """Raises SettingsError."""
    for index, phase in enumerate(given):
        try:
            if not isinstance(phase, dict):
                raise SettingsError({"options": "a phase is a mapping, like {options: {g: 2}, steps: 10k}."})
            yield Phase(**Signature(Phase).check(phase))
        except SettingsError as error:
            raise SettingsError({f"phases.{index}.{key}": text for key, text in error.by_key.items()}) from None


SECTIONS: dict[str, type] = {
    "shaping": Shaping,
    "advising": AdvisingSettings,
    "coach": CoachSettings,
    "curriculum": CurriculumSettings,
    "data": DataSettings,
}
