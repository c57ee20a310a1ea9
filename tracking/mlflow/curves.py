"""Which points of a run's journal MLflow lacks. It can add points, but neither change nor delete them."""

from collections.abc import Mapping
from dataclasses import dataclass

from rlathlon.tracking.journal import Record
from rlathlon.tracking.mlflow.experiment import Experiment, Point, Run
from rlathlon.tracking.mlflow.tags import OWN
from rlathlon.tracking.mlflow.values import points, same_value
from rlathlon.tracking.run_folder import RunFolder, State, Status

_CPU_SECONDS = "time/cpu_seconds"


@dataclass(frozen=True)
class Curves:
    records: list[Record]
    is_whole: bool

    @classmethod
    def of(cls, folder: RunFolder, state: State, status: Status) -> "Curves":
        """Without the points that a resume might take back and draw differently."""
        is_whole, saved = state == "done" or folder.final.model.exists(), folder.checkpoint_steps()
        records = folder.journal.records()
        if not (is_whole or status.repeatable or state == "failed" or status.state == "pruned"):
            records = [record for record in records if saved and record.step <= saved[-1]]
        return cls(records, is_whole)

    def progress_tags(self) -> dict[str, str]:
        return {_tag(record): str(record.step) for record in self.records}

    def past(self, tags: Mapping[str, str]) -> list[Point]:
        """The points after `progress_tags`. Sent twice they are stored once, if the journal was only appended to."""
        return [point for r in self.records if r.step > int(tags.get(_tag(r), -1)) for point in _points_of(r)]

    def missing_from(self, experiment: Experiment, run: Run) -> list[Point] | None:
        """By looking at every point. None if MLflow has one that the run has since taken back."""
        wanted = {(point.key, point.step): point for record in self.records for point in _points_of(record)}
        keys = {key for key, _ in wanted}
        reached = self.records[-1].step if self.records else -1
        for key in keys & run.metrics.keys():
            for point in experiment.history(run.id, key):
                own = wanted.pop((key, point.step), None)
                if own is None and (point.step < reached or self.is_whole):
                    return None
                if own is not None and key != _CPU_SECONDS and not same_value(point.value, own.value):
                    return None
        return list(wanted.values())


def _tag(record: Record) -> str:
    return f"{OWN}{record.kind}_step"


def _points_of(record: Record) -> list[Point]:
    cpu = {_CPU_SECONDS: record.cpu_seconds} if record.kind == "eval" else {}
    return points(record.metrics | cpu, record.step, record.time)
