"""What a study file may say."""

import math
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import WithJsonSchema

from rlathlon.common.errors import suggest
from rlathlon.common.quantities import parse_count
from rlathlon.suites.schema import AlgorithmEntry, RunKeys, Section
from rlathlon.suites.values import Count, Data, Duration, Seeds, WrittenCount, key, one_or_more, read_by, read_seeds

SAMPLERS, PRUNERS = ("tpe", "random", "grid", "cmaes"), ("none", "median", "hyperband", "wilcoxon")
METRICS = {"final": "the final model's mean return", "auc": "the mean height of the evaluation curve"}
COST = "cpu_seconds"
FIRST_TEST_SEED = 100


def _one_of(*names: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        word = "none" if value is None or value is False else str(value).lower().replace("cma-es", "cmaes")
        if word not in names:
            raise ValueError(f"'{value}' is not known. {suggest(word, names)}")
        return word

    return read


def _short_for(key: str) -> Callable[[object], object]:
    return lambda value: value if isinstance(value, dict) else {key: value}


def _one_algorithm(value: object) -> object:
    if isinstance(value, list) and len(value) != 1:
        raise ValueError("a study tunes one algorithm. Write a study for each.")
    return _short_for("id")(value[0] if isinstance(value, list) else value)


def _natural(value: object) -> int:
    if (count := parse_count(value)) < 0:
        raise ValueError("must be 0 or more.")
    return count


def _probability(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 < number < 1:
        raise ValueError(f"{value!r} does not fit. Give a number between 0 and 1.")
    return number


def _test_seeds(value: object) -> tuple[int, ...]:
    if value in ([], 0):
        return ()
    seeds = read_seeds(value)
    return seeds if isinstance(value, list) else tuple(FIRST_TEST_SEED + seed for seed in seeds)


def _objective(value: object) -> tuple[str, ...]:
    names = [*map(_one_of(*METRICS, COST), value if isinstance(value, list) else [value])]
    scores = [name for name in names if name != COST]
    if len(scores) != 1 or len(names) > 2:
        raise ValueError(f"needs one of {' and '.join(METRICS)}, and may add {COST}, like [final, {COST}].")
    return (scores[0], COST)[: len(names)]


def _words(*names: str) -> Any:
    return Annotated[Any, WithJsonSchema({"enum": list(names)})]


Natural = Annotated[int, read_by(_natural, WrittenCount)]
_Sampler, _Pruner, _Goal = _words(*SAMPLERS), _words(*PRUNERS) | None, _words(*METRICS, COST)


class SamplerSection(Section):
    name: Annotated[str, read_by(_one_of(*SAMPLERS), _Sampler)] = key("Default: tpe.", "tpe")
    seed: Natural = key("Of the sampler.", 0)
    startup_trials: Natural | None = key("How many are sampled at random.", None)


class PrunerSection(Section):
    name: Annotated[str, read_by(_one_of(*PRUNERS), _Pruner)] = key("Default: none.", "none")
    rungs: Count | None = key("For median and hyperband: how often they decide.", None)
    startup_trials: Natural = key("For median: how many are never pruned.", 5)
    p_threshold: Annotated[float, read_by(_probability, float | str)] = key("For wilcoxon.", 0.1)


_OneAlgorithm = one_or_more(str | AlgorithmEntry)


class StudyFile(RunKeys):
    algorithm: Annotated[AlgorithmEntry, read_by(_one_algorithm, _OneAlgorithm)] = key("Its params stay fixed.")
    seeds: Seeds = key("Every trial is judged on these: a count, or a list. Default: 3.", (0, 1, 2))
    test_seeds: Annotated[tuple[int, ...], read_by(_test_seeds, one_or_more(WrittenCount))] = key(
        "For the winner's final test: a count from 100, or a list. Default: 5.", _test_seeds(5)
    )
    trials: Count | None = key("How many in all, pruned and failed ones included.", None)
    time_limit: Duration | None = key("No trial starts once the search has taken this long.", None)
    objective: Annotated[tuple[str, ...], read_by(_objective, one_or_more(_Goal))] = key(
        "final or auc, and perhaps cpu_seconds too.", ("final",)
    )
    sampler: Annotated[SamplerSection, read_by(_short_for("name"), _Sampler | SamplerSection)] = key(
        "A name, or a mapping with one.", SamplerSection()
    )
    pruner: Annotated[PrunerSection, read_by(_short_for("name"), _Pruner | PrunerSection)] = key(
        "A name, or a mapping with one.", PrunerSection()
    )
    space: Data | None = key("Ranges and choices, by key of `params`. Default: the algorithm's built-in space.", None)

    @property
    def metric(self) -> str:
        return self.objective[0]

    @property
    def counts_cost(self) -> bool:
        return COST in self.objective
