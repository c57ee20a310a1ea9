"""Which runs belong to a suite, and what it calls them. A run itself knows no labels: suites may share it."""

import dataclasses
from dataclasses import dataclass
from typing import Any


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


@dataclass(frozen=True)
class Manifest:
    name: str
    members: tuple[Member, ...]

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Manifest":
        return cls(data["name"], tuple(Member(**member) for member in data["members"]))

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
        return Manifest(self.name, (*kept, *self.members))
