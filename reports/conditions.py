"""A run as a report reads it, and the conditions under which runs may be pooled."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rlathlon.adapters.task import UNBOUNDED, Reference, ScoreRange
from rlathlon.common.files import read_json
from rlathlon.common.inputs.fingerprints import digest
from rlathlon.common.inputs.footprint import Digests
from rlathlon.reports.statistics.curves import Curve
from rlathlon.reports.statistics.summary import score_of_divergence
from rlathlon.tracking.run_folder import RunFolder, Status
from rlathlon.tracking.store import RunRow


@dataclass(frozen=True)
class Run:
    row: RunRow
    folder: RunFolder
    spec: dict[str, Any] | None  # None until it has started
    scored: dict[str, Any] | None  # None until it is done
    status: Status

    @cached_property
    def curve(self) -> Curve:
        return Curve.of(self.folder)

    @cached_property
    def files_read(self) -> Digests:
        return self.folder.footprint().read

    @cached_property
    def versions(self) -> list[dict[str, str]]:
        """As it began, and as it was each time that it was resumed."""
        began = read_json(self.folder.provenance)
        return [each["versions"] for each in (began, *self.status.resumes) if each and "versions" in each]


@dataclass
class Condition:
    """A task under one protocol, one budget and one way of scoring."""

    name: str
    label: str  # as a suite has it. Where several conditions share it, their names say how they differ
    facts: dict[str, str]
    reference: Reference | None
    score_range: ScoreRange = UNBOUNDED
    runs: dict[str, list[Run]] = field(default_factory=dict)  # by algorithm
    looks: int = 1  # how many numbers of seeds its suites could have stopped at
    # By algorithm: its label in each suite that has it.
    origins: dict[str, dict[str, str]] = field(default_factory=dict)
    guests: list["Condition"] = field(default_factory=list)  # imported results on the same task, to show beside it

    @property
    def is_imported(self) -> bool:
        return any(run.row.imported for runs in self.runs.values() for run in runs[:1])

    @property
    def game(self) -> str:
        """The same for conditions that differ only in label, budget or scoring."""
        return digest({key: value for key, value in self.facts.items() if key not in ("budget", "scoring")})

    @property
    def has_default_options(self) -> bool:
        return not all(run.spec and run.spec["options"] for runs in self.runs.values() for run in runs[:1])

    @cached_property
    def score_of_divergence(self) -> float | None:
        rows = [run.row for runs in self.runs.values() for run in runs]
        random_scores = [self.reference.random if self.reference else None, *(row.random_score for row in rows)]
        return score_of_divergence(random_scores, (row.score for row in rows))

    def score_of(self, run: Run) -> float | None:
        """None if it does not count."""
        return self.score_of_divergence if run.row.diverged else run.row.score

    def scores(self) -> list[float]:
        """Of all algorithms together."""
        return [float(score) for runs in self.runs.values() for score in map(self.score_of, runs) if score is not None]
