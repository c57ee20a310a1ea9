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
    expert: str = ""
    episodes: int = 50
    noise: float = 1.0  # the share of random actions rises to this over the episodes, so that some go wrong
    predicts: Literal["returns", "endings"] | None = None  # endings if there is a `good_score`, else returns
    good_score: float | None = None  # else the task's `solved`, else the median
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
    source: str = ""
    episodes: int = 40  # that a run plays
    noise: float = 0.0  # the share of random actions in those
    replay: bool = False  # the run's own replay, in place of new episodes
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
