"""What a study file may say."""

import math
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator

from rlathlon.common.errors import suggest
from rlathlon.common.quantities import parse_count
from rlathlon.suites.schema import AlgorithmEntry, Count, Data, Duration, RunKeys, Section, read_seeds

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


Natural = Annotated[int, BeforeValidator(_natural)]


class SamplerSection(Section):
    name: Annotated[str, BeforeValidator(_one_of(*SAMPLERS))] = "tpe"
    seed: Natural = 0
    startup_trials: Natural | None = None  # sampled at random


class PrunerSection(Section):
    name: Annotated[str, BeforeValidator(_one_of(*PRUNERS))] = "none"
    rungs: Count | None = None  # median and hyperband
    startup_trials: Natural = 5  # median
    p_threshold: Annotated[float, BeforeValidator(_probability)] = 0.1  # wilcoxon


class StudyFile(RunKeys):
    algorithm: Annotated[AlgorithmEntry, BeforeValidator(_one_algorithm)]
    seeds: Annotated[tuple[int, ...], BeforeValidator(read_seeds)] = (0, 1, 2)
    test_seeds: Annotated[tuple[int, ...], BeforeValidator(_test_seeds)] = _test_seeds(5)
    trials: Count | None = None
    time_limit: Duration | None = None
    objective: Annotated[tuple[str, ...], BeforeValidator(_objective)] = ("final",)
    sampler: Annotated[SamplerSection, BeforeValidator(_short_for("name"))] = SamplerSection()
    pruner: Annotated[PrunerSection, BeforeValidator(_short_for("name"))] = PrunerSection()
    space: Data | None = None

    @property
    def metric(self) -> str:
        return self.objective[0]

    @property
    def counts_cost(self) -> bool:
        return COST in self.objective
