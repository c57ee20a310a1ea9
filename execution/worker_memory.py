"""A worker serves many runs, and a user's module may keep what it once read. This tells when that would hide a file."""

from collections import defaultdict

from rlathlon.common.inputs.footprint import is_within
from rlathlon.common.inputs.watching import Reads
from rlathlon.training.spec import RunSpec


class WorkerMemory:
    def __init__(self, reads: Reads) -> None:
        """`reads` grows with all that the process reads."""
        self._reads = reads
        self._of_earlier_runs: dict[str, set[str]] = defaultdict(set)

    def so_far(self) -> Reads:
        return Reads(since=0.0) | self._reads

    def suits(self, spec: RunSpec, earlier: Reads) -> bool:
        """Whether all that was read `earlier` is this run's too. Else it needs a new process."""
        if not spec.inputs.has_own_code:
            return True
        own, written = spec.inputs.expected.keys() | self._of_earlier_runs[_kind(spec)], spec.inputs.known.written
        return all(key in own or is_within(key, written) for key in spec.inputs.places.contents_read(earlier))

    def remember(self, spec: RunSpec) -> None:
        """After a run that it suited."""
        if spec.inputs.has_own_code:
            self._of_earlier_runs[_kind(spec)] |= spec.inputs.places.contents_read(self.so_far()).keys()


def _kind(spec: RunSpec) -> str:
    """Runs of one kind run the same code on the same task."""
    return repr([spec.task.id, spec.task.options, sorted(spec.modules)])
