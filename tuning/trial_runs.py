"""From a trial's values to ordinary runs, by way of the suite planner."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rlathlon.common.errors import InputError
from rlathlon.common.settings.documents import Document
from rlathlon.common.settings.dotted import ABSENT, nested, value_at
from rlathlon.execution.jobs import InWorker
from rlathlon.suites.files.loading import Suite
from rlathlon.suites.files.schema import AlgorithmEntry, RunKeys, SuiteFile
from rlathlon.suites.files.values import SeedList
from rlathlon.suites.files.zoo_keys import read_expressions, with_expressions_read
from rlathlon.suites.planning.plan import Plan, make_plan
from rlathlon.tracking.store import Store
from rlathlon.training.spec import RunSpec
from rlathlon.tuning.files.loading import Study
from rlathlon.tuning.spaces.dimensions import Dimension

PRESET = "preset"
ONE_SEED = SeedList([0])
TOLERATED_CUT = 0.05


@dataclass
class _AsSuite(Document):
    """The study's document, for the suite planner, which knows the algorithm as `algorithms.0`."""

    study: Document = field(default_factory=lambda: Document(""))

    def problem(self, path: Sequence[str | int], text: str) -> str:
        return self.study.problem(("algorithm", *path[2:]) if path and path[0] == "algorithms" else path, text)


class TrialRuns:
    def __init__(self, study: Study, worker: InWorker, store: Store | None = None) -> None:
        self.study, self.settings, self.worker, self.store = study, study.settings, worker, store
        self.fixed = read_expressions(self.settings.algorithm.params).params
        self.preset: Plan | None = None  # none when the algorithm cannot be built without what the space gives it
        self.preset_problems: Sequence[str] = ()
        try:
            self.preset = self.runs({PRESET: self.entry({})})
        except InputError as error:
            self.preset_problems = error.problems

    def entry(self, values: Mapping[str, Any], **changes: Any) -> AlgorithmEntry:
        """The algorithm with the fixed params and these, which have dotted keys."""
        params = nested(with_expressions_read(self.settings.algorithm.params), values)
        return self.settings.algorithm.model_copy(update={"params": params} | changes)

    def runs(self, entries: Mapping[str, AlgorithmEntry], **changes: Any) -> Plan:
        """For these algorithms, by their labels, on the study's tasks. `changes` are keys of a suite."""
        algorithms = tuple(entry.model_copy(update={"label": label}) for label, entry in entries.items())
        keys = {key: getattr(self.settings, key) for key in RunKeys.model_fields}
        settings = SuiteFile.model_construct(**keys | changes, algorithms=algorithms)
        document = _AsSuite(self.study.document.source, study=self.study.document)
        suite = Suite(settings, document, self.study.folder, self.study.problems, variables=self.study.variables)
        return make_plan(suite, self.worker, self.store)

    def share_cut(self, values: Mapping[str, Any]) -> float:
        """The largest share of its budget that is cut from the last rollout of a run with these values."""
        with suppress(InputError):
            specs = self.runs({"trial": self.entry(values)}, seeds=ONE_SEED).specs.values()
            return max(-spec.steps % (spec.setup.model.rollout or 1) / spec.steps for spec in specs)
        return 0.0

    def preset_values(self, dimensions: Sequence[Dimension]) -> dict[str, Any]:
        """Of the settings on which the presets of all tasks agree."""
        values = {}
        for dimension in dimensions:
            found = [_effective(spec, dimension.key) for spec in (self.preset.specs.values() if self.preset else ())]
            if found and found[0] is not ABSENT and found.count(found[0]) == len(found):
                values[dimension.key] = found[0]
        return values


def _effective(spec: RunSpec, key: str) -> Any:
    setup = spec.setup
    layers = (setup.params, setup.defaults, setup.model.inherited, {"policy_kwargs": setup.model.policy_defaults})
    return next((value for layer in layers if (value := value_at(layer, key)) is not ABSENT), ABSENT)
