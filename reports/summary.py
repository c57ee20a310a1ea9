"""One line per task and algorithm: the mean over seeds, with its interval."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from rlathlon.common.quantities import number
from rlathlon.tracking.store import RunRow

INTERVAL_METHOD = "95% Student's t interval over seeds"


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval over seeds. One seed gives no interval."""

    value: float
    low: float | None
    high: float | None
    seeds: int

    def __str__(self) -> str:
        return number(self.value) + ("" if self.low is None else f" ({number(self.low)} to {number(self.high)})")


def mean_estimate(values: Sequence[float]) -> Estimate | None:
    """With Student's t interval."""
    if not len(values):
        return None
    mean, half = fmean(values), t_half_width(values)
    return Estimate(mean, None if half is None else mean - half, None if half is None else mean + half, len(values))


@dataclass(frozen=True)
class Summary:
    """Of the runs that are done. `unfinished` counts the others by state: they are never dropped silently."""

    task: str
    algorithm: str
    seeds: int
    unfinished: dict[str, int]
    mean: float | None
    half_width: float | None
    success_rate: float | None
    outcomes: tuple[float, ...]  # the shares of games won, drawn and lost, or nothing
    source_score: float | None
    steps: float | None
    cpu_seconds: float | None


def summarize(rows: Iterable[RunRow]) -> list[Summary]:
    groups: dict[tuple[str, ...], list[RunRow]] = defaultdict(list)
    for row in rows:
        groups[row.task, row.algorithm, row.setup, row.score_key].append(row)
    return [_summarize_group(group) for group in groups.values()]


def t_half_width(scores: Sequence[float]) -> float | None:
    """Half the 95% interval of the mean. One score gives none."""
    from scipy.special import stdtrit

    if len(scores) < 2:
        return None
    return float(stdtrit(len(scores) - 1, 0.975)) * stdev(scores) / math.sqrt(len(scores))


def _summarize_group(rows: list[RunRow]) -> Summary:
    done = [row for row in rows if row.state == "done"]
    scores = [row.score for row in done if row.score is not None]
    rates = [row.success_rate for row in done]
    games = [(row.win_rate, row.draw_rate, row.loss_rate) for row in done]
    return Summary(
        task=rows[0].task,
        algorithm=rows[0].algorithm,
        seeds=len(done),
        unfinished=dict(Counter(row.state for row in rows if row.state != "done")),
        mean=_mean(scores),
        half_width=t_half_width(scores),
        # A seed whose episodes never reported a success had none.
        success_rate=_mean([rate or 0.0 for rate in rates]) if any(rate is not None for rate in rates) else None,
        outcomes=tuple(map(fmean, zip(*(game for game in games if None not in game), strict=True))),
        source_score=_mean([row.source_score for row in done if row.source_score is not None]),
        steps=_mean([row.steps for row in done]),
        cpu_seconds=_mean([row.cpu_seconds for row in done]),
    )


def _mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None
