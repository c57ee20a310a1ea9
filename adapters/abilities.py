"""What only some tasks can do. A task declares each by deriving from its class, and the functions ask any task."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rlathlon.adapters.task import Env, Task


class HasVariants(Task):
    @abstractmethod
    def variants(self) -> Mapping[str, Task]:
        """Tasks with the same spaces, by name, on which a final model is scored too."""


class HasSource(Task):
    adapts: bool  # whether an algorithm that can use the source does so unasked

    @abstractmethod
    def source(self) -> Task | None:
        """The domain in which practice is cheap, unless this is that domain."""


class MayDrift(Task):
    """It can change while it is being trained on."""

    @abstractmethod
    def situation(self, training_env: Env) -> dict[str, Any]:
        """Where it has got to, as plain data for `at`. Empty if it does not change."""

    @abstractmethod
    def at(self, situation: Mapping[str, Any]) -> Task:
        """The task that a model from that moment is scored on."""


class HasOpponents(Task):
    @abstractmethod
    def self_play(self) -> dict[str, Any] | None:
        """`SelfPlay`'s arguments, if the training environment needs snapshots of the learner."""

    @abstractmethod
    def continuous_options(self) -> dict[str, Any]:
        """What lets an algorithm for continuous actions play it."""

    @abstractmethod
    def scoring_options(self) -> dict[str, Any]:
        """What keeps its score the same thing when an algorithm changes an option that is `training_only`."""


class OnAGrid(Task):
    @abstractmethod
    def planner(self) -> Callable[[Any], Any]:
        """A teacher that needs no training: the actions for a batch of observations."""

    @abstractmethod
    def landmarks(self) -> Mapping[tuple[int, int], Any]:
        """The observation at each row and column where the agent can be."""


class HasSlowSteps(Task):
    """A step takes far longer than a message to another process, and its snapshots are quick and exact."""


class OnServers(Task):
    @abstractmethod
    def servers(self) -> Sequence[str]:
        """Where it is simulated. Each training environment takes one for itself."""


def source_of(task: Task) -> Task | None:
    return task.source() if isinstance(task, HasSource) else None


def situation_of(task: Task, training_env: Env) -> dict[str, Any]:
    return task.situation(training_env) if isinstance(task, MayDrift) else {}


def task_at(task: Task, situation: Mapping[str, Any]) -> Task:
    return task.at(situation) if isinstance(task, MayDrift) else task


def self_play_of(task: Task) -> dict[str, Any] | None:
    return task.self_play() if isinstance(task, HasOpponents) else None


def scoring_options_of(task: Task) -> dict[str, Any]:
    return task.scoring_options() if isinstance(task, HasOpponents) else {}


def servers_of(task: Task) -> Sequence[str]:
    return task.servers() if isinstance(task, OnServers) else ()
