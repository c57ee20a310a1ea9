"""What a study file may say."""

from typing import Annotated

from pydantic import PlainValidator

from rlathlon.suites.files import values
from rlathlon.suites.files.schema import AlgorithmEntry, RunKeys
from rlathlon.suites.files.validation import UNUSABLE
from rlathlon.suites.files.values import key
from rlathlon.tuning.pruners import Pruner
from rlathlon.tuning.pruners.none import NoPruning
from rlathlon.tuning.samplers import Sampler
from rlathlon.tuning.samplers.tpe import TPE
from rlathlon.tuning.strategies import one_of_the

METRICS = {"final": "the final model's mean return", "auc": "the mean height of the evaluation curve"}
COST = "cpu_seconds"
FIRST_TEST_SEED = 100


def _one_algorithm(value: object) -> object:
    if isinstance(value, list) and len(value) != 1:
        raise ValueError("takes one. For several, write `algorithms`.")
    entry = value[0] if isinstance(value, list) else value
    return entry if isinstance(entry, dict) else {"id": entry}


def _test_seeds(value: object) -> values.SeedList:
    return values.SeedList() if value in ([], 0) else values.seeds_or_batches(value, FIRST_TEST_SEED)


def _objective(value: object) -> tuple[str, ...]:
    names = [*map(values.word_among(*METRICS, COST), value if isinstance(value, list) else [value])]
    scores = [name for name in names if name != COST]
    if len(scores) != 1 or len(names) > 2:
        raise ValueError(f"needs one of {' and '.join(METRICS)}, and may add {COST}, like [final, {COST}].")
    return (scores[0], COST)[: len(names)]


_Goal = values.words(*METRICS, COST)


_OneAlgorithm = values.one_or_more(str | AlgorithmEntry)


class Entrant(AlgorithmEntry):
    space: values.Data | None = key("Its own search space, which replaces the study's.", None)
    extra_space: values.Data = key("Its own additions to the space, which replace the study's additions.", {})


class StudyFile(RunKeys):
    algorithm: Annotated[AlgorithmEntry, values.read_by(_one_algorithm, _OneAlgorithm)] = key(
        "The algorithm to tune, written as in a suite. Its `params` stay fixed, and whatever is neither fixed nor "
        "searched comes from its preset.",
        AlgorithmEntry(id=UNUSABLE),
    )
    algorithms: Annotated[tuple[Entrant, ...], values.entries_of(Entrant)] = key(
        "Instead of `algorithm`: several, which are tuned equally and then compared. Each may have "
        "its own `space` and `extra_space`.",
        (),
    )
    per_task: values.Truth = key(
        "Whether each task gets hyperparameters of its own. Default: one set for all tasks.", False
    )
    seeds: values.FixedSeeds = key(
        "The seeds on which every trial is judged, as a count from 0 or a list. Default: 3.", values.SeedList(range(3))
    )
    test_seeds: Annotated[values.SeedList, PlainValidator(_test_seeds, json_schema_input_type=values.WrittenSeeds)] = (
        key(
            "The seeds of the final test: a count from 100, a list, batches like `{batch: 5, max: 30}`, or `[]` for no "
            "test. They may not overlap `seeds`. Default: 5.",
            _test_seeds(5),
        )
    )
    trials: values.Count | None = key(
        "The exact number of trials, counting pruned and failed ones. With a grid, the default is its size.", None
    )
    time_limit: values.Duration | None = key(
        "No new trial starts once the search has taken this long, over all commands.", None
    )
    objective: Annotated[tuple[str, ...], values.read_by(_objective, values.one_or_more(_Goal))] = key(
        "What is maximised: `final` or `auc`. `[final, cpu_seconds]` minimises the cost too. Default: `final`.",
        ("final",),
    )
    sampler: Annotated[Sampler, one_of_the(Sampler, "tpe")] = key(
        "The name of a sampler, or a mapping with `name` and its settings. Default: `tpe`.", TPE()
    )
    pruner: Annotated[Pruner, one_of_the(Pruner, "none")] = key(
        "The name of a pruner, or a mapping with `name` and its settings. Default: `none`.", NoPruning()
    )
    space: values.Data | None = key(
        "Ranges and choices for keys of `params`. Default: the algorithm's built-in space.", None
    )
    extra_space: values.Data = key("More ranges and choices, which are added to that space.", {})

    @property
    def has_several_searches(self) -> bool:
        return bool(self.algorithms or self.per_task)

    @property
    def metric(self) -> str:
        return self.objective[0]

    @property
    def counts_cost(self) -> bool:
        return COST in self.objective
