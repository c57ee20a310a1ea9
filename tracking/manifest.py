"""Which runs belong to a suite or a study, and what it calls them. A run knows no labels: they may share it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rlathlon.tracking.design import Design

IMPORTED = "set of imported results"  # a kind of manifest


@dataclass(frozen=True)
class Member:
    id: str
    task: str  # the label
    algorithm: str  # the label
    seed: int
    budget: int
    setup: str  # a digest of all that is in the id but the seed: runs with the same one may be averaged
    score_key: str
    preset: str | None
    imported: str | None = None  # of a run from another tool: what its numbers are, such as "training returns"


def trial_label(number: int) -> str:
    """The `algorithm` of a trial's members."""
    return f"trial {number}"


def final_test_name(study: str) -> str:
    return f"{study}-test"


@dataclass(frozen=True)
class TrialRecord:
    number: int
    state: str  # running, complete, diverged, pruned or failed
    settings: dict[str, Any]  # by dotted key
    score: float | None  # of a complete one
    cpu_seconds: float | None  # of each of its runs
    stage_scores: list[float]  # what the pruner was told
    error: str | None
    started: float | None
    ended: float | None


@dataclass(frozen=True)
class StudyRecord:
    """What `status` and MLflow need of a study. optuna.db is the truth."""

    description: dict[str, Any]
    trials: tuple[TrialRecord, ...]
    results: dict[str, float]
    done: bool


@dataclass(frozen=True)
class Manifest:
    name: str
    members: tuple[Member, ...]
    study: StudyRecord | None = None
    is_final_test: bool = False  # of a study
    design: Design = dataclasses.field(default_factory=Design)
    needs: tuple[str, ...] = ()  # the ids of other runs that its own learn from

    @property
    def run_ids(self) -> set[str]:
        """Of its own runs, and of those that it needs."""
        return {*self.needs, *(member.id for member in self.members)}

    @property
    def kind(self) -> str:
        if self.members and self.members[0].imported:
            return IMPORTED
        return "study" if self.study else "final test" if self.is_final_test else "suite"

    @cached_property
    def trial_states(self) -> dict[str, str]:
        """By label."""
        return {trial_label(trial.number): trial.state for trial in (self.study.trials if self.study else ())}

    def to_json(self) -> dict[str, Any]:
        return {
            key: value for key, value in dataclasses.asdict(self).items() if key != "design" or self.design != Design()
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Manifest":
        if study := data.get("study"):
            study = StudyRecord(**study | {"trials": tuple(TrialRecord(**trial) for trial in study["trials"])})
        members = tuple(Member(**member) for member in data["members"])
        design = Design.from_json(data["design"]) if "design" in data else Design()
        return cls(data["name"], members, study, data.get("is_final_test", False), design, tuple(data.get("needs", ())))

    def after(self, earlier: "Manifest") -> "Manifest":
        """These members, following the earlier ones that they neither repeat nor outdate."""
        setups = {(member.task, member.algorithm, member.budget): member.setup for member in self.members}
        repeated = {(member.task, member.algorithm, member.id) for member in self.members}
        kept = [
            member
            for member in earlier.members
            if (member.task, member.algorithm, member.id) not in repeated
            and setups.get((member.task, member.algorithm, member.budget), member.setup) == member.setup
        ]
        needs = tuple(sorted({*self.needs, *earlier.needs}))
        return dataclasses.replace(self, members=(*kept, *self.members), needs=needs)


def parts_of(name: str, manifests: Mapping[str, Manifest]) -> list[Manifest]:
    """All that a name stands for: a study's name also covers its searches and its final test.

    The one by which they are found comes last, so that a command that is cut short can be repeated.
    """
    if name in manifests and manifests[name].study is None:
        return [manifests[name]]
    test = manifests.get(final_test_name(name))
    tests = [test] if test and test.is_final_test else []
    if name in manifests:
        return [*tests, manifests[name]]
    return [*tests, *(each for each in manifests.values() if each.study and each.name.startswith(f"{name}/"))]
