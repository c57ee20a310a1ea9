"""What an adapter declares about a task."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeAlias

from rlathlon.common.errors import InputError, SettingsError, one_line
from rlathlon.common.inputs.sources import users_frames
from rlathlon.common.settings.paths import named_paths
from rlathlon.common.settings.quantities import parse_count

if TYPE_CHECKING:
    import gymnasium as gym
    from gymnasium.envs.registration import EnvSpec

# Listing the tasks must not wait for Gymnasium.
Env: TypeAlias = "gym.Env[Any, Any]"
Registration: TypeAlias = "EnvSpec"
TIME_LIMIT = "max_episode_steps"
# Without a time limit, a policy that walks into a wall would be evaluated for ever.
FALLBACK_TIME_LIMIT = 10_000

_BUILT_FROM_SOURCE = {"box2d": "box2d-py"}  # what takes a package's place where that has no wheel


@cache
def package_version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return metadata.version(_BUILT_FROM_SOURCE.get(package, package))


@dataclass(frozen=True)
class Reference:
    """Scores to judge a result by. They hold for the task's default game only."""

    source: str
    random: float | None = None
    solved: float | None = None
    human: float | None = None
    expert: float | None = None  # a trained agent's
    atari5_weight: float | None = None


class ScoreRange(NamedTuple):
    """The lowest and the highest score that an episode can have."""

    low: float = -math.inf
    high: float = math.inf

    def widened_to(self, scores: Iterable[float]) -> "ScoreRange":
        """An end that some score has passed does not hold here."""
        seen = list(scores)
        low = self.low if min(seen) >= self.low else -math.inf
        return ScoreRange(low, self.high if max(seen) <= self.high else math.inf)


UNBOUNDED = ScoreRange()


class Resumable(Protocol):
    """The outermost layer of every training environment."""

    def state(self) -> Any:
        """A picklable copy of the simulator, its wrappers and its generators."""

    def restore(self, state: Any) -> bool:
        """Go back to `state()`. False if that could not be done exactly; the caller then resets."""


class Task(ABC):
    """A simulator with its options, wrappers and scoring rule. It is picklable, and holds no simulator itself.

    What only some tasks can do is in `abilities.py`.
    """

    revision: ClassVar[int] = 1  # part of a run's id: raise it when a change alters the task's episodes
    deterministic: ClassVar[bool] = True  # whether evaluation takes the likeliest action
    resumes_exactly: ClassVar[bool] = True  # whether a `restore` that succeeds can be trusted
    training_only: ClassVar[Sequence[str]] = ()  # options that the score does not depend on: they are the algorithm's
    incidental: ClassVar[Sequence[str]] = ()  # options that no episode depends on, such as a timeout
    view_options: ClassVar[Sequence[str]] = ()  # options that change only what is seen, so reference scores still hold
    # Options that are newer than some runs. A protocol has them only when set, so that reports still pool those runs.
    later_options: ClassVar[Sequence[str]] = ()
    packages: ClassVar[Sequence[str]] = ("gymnasium",)

    id: str
    options: dict[str, Any]  # only those that differ from the defaults
    notes: Sequence[str] = ()  # what the user should hear before running it

    @abstractmethod
    def default_options(self) -> dict[str, Any]: ...

    @abstractmethod
    def make(self, render_mode: str | None = None) -> Env:
        """The environment that is scored: raw rewards, whole episodes."""

    @abstractmethod
    def make_training(self) -> Env:
        """The same environment with any training-only wrappers. It is also `Resumable`."""

    @abstractmethod
    def rules(self) -> dict[str, Any]:
        """The part of the protocol that is this family's own."""

    def try_out(self) -> None:
        """Raises InputError unless the task can be made and reset."""
        try:
            with self.make() as env:
                env.reset(seed=0)
        except InputError:
            raise
        except Exception as error:
            problem = f"{self.id} cannot be started ({one_line(error)}). Check its options."
            raise InputError(problem + users_frames(error)) from error

    def gymnasium_ids(self) -> Sequence[str]:
        """What other tools' settings call this task."""
        return ()

    def zoo_keys(self) -> Sequence[str]:
        """What its entry may be called in one of RL Zoo's settings files, in order."""
        return *self.gymnasium_ids(), self.id

    def scored_options(self) -> dict[str, Any]:
        """Scores can be compared only where these agree."""
        return {key: value for key, value in self.options.items() if key not in self.training_only}

    def preset_keys(self) -> Sequence[str]:
        """Where an algorithm's presets are searched, in order."""
        return self.id, f"{self.id.partition('/')[0]}/*"

    def reference(self) -> Reference | None:
        return None

    def _is_default_game(self) -> bool:
        return self.options.keys() <= set(self.view_options)

    def score_range(self) -> ScoreRange:
        """Intervals are cut off there."""
        return UNBOUNDED

    def creator(self) -> Callable[..., Any]:
        """The class or function that makes it, which may be the user's."""
        return type(self)

    def named_files(self) -> list[Path]:
        """Those that its options name, and that its runs read."""
        return named_paths(self._essential(self.options))

    def identity(self) -> dict[str, Any]:
        """All that the task adds to a run's id."""
        return {"id": self.id, "options": self._essential(self.options), "revision": self.revision}

    def _essential(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in options.items() if name not in self.incidental}

    def likeness(self) -> dict[str, Any]:
        """Tasks that agree in this start alike and suit the same models, so a plan tries out only one of them."""
        return self.identity() | ({"given": self.options} if self.incidental else {})

    def all_options(self) -> dict[str, Any]:
        """With the defaults, and without the incidental ones."""
        return self._essential(self.default_options() | self.options)

    def protocol(self) -> dict[str, Any]:
        unset = set(self.later_options) - self.options.keys()
        private = [name for name in self.training_only if name not in unset]
        return {
            "task": self.id,
            "revision": self.revision,
            **self.rules(),
            **({"training_only_options": private} if private else {}),
            "options": {name: value for name, value in self.all_options().items() if name not in unset},
            "score": "the undiscounted sum of raw rewards over a whole episode",
            "evaluation_actions": "deterministic" if self.deterministic else "sampled",
            "versions": {package: package_version(package) for package in self.packages},
        }


def pop_time_limit(options: dict[str, Any]) -> dict[str, Any]:
    """The time limit alone, checked, if `options` has one. Raises SettingsError."""
    if options.get(TIME_LIMIT) is None:
        options.pop(TIME_LIMIT, None)
        return {}
    try:
        if (steps := parse_count(options.pop(TIME_LIMIT))) < 1:
            raise ValueError("must be at least 1.")
    except ValueError as error:
        raise SettingsError({TIME_LIMIT: str(error)}) from error
    return {TIME_LIMIT: steps}
