"""Who is ahead on what, by how much, and how sure that is. The report, the terminal and MLflow all say it so."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from rlathlon.common.settings.quantities import counted, number
from rlathlon.reports.analysis import Analysis
from rlathlon.reports.cells import Cell
from rlathlon.reports.statistics.comparisons import Comparison

_MOST_TASKS, _MOST_NAMES = 8, 3


def answer(analysis: Analysis) -> list[str]:
    """With many tasks, it counts their leaders in place of going through them."""
    across = [each for each in analysis.comparisons if each.task is None and not each.shares_runs]
    tasks = [condition.name for condition in analysis.conditions]
    by_task = [_tally(analysis, tasks)] if tasks[_MOST_TASKS:] else [answer_on(analysis, task) for task in tasks]
    return [*([_across_tasks(analysis, across)] if across else []), *by_task]


def answer_on(analysis: Analysis, task: str) -> str:
    if (leader := _leader(analysis, task)) is None:
        return f"On {task}, no run has a score yet."
    name, (score, noun) = leader.algorithm, (leader.area, "AUC") if _is_by_area(analysis) else (leader.score, "score")
    assert score is not None
    if not (own := _of(name, [each for each in analysis.comparisons if each.task == task and not each.shares_runs])):
        return f"On {task}, {name} has a mean {noun} of {score} over {counted(score.seeds, 'seed')}."
    rival = _rival(analysis, own)
    if rival.is_decided and rival.outcome == "better":
        first = f"{name} is ahead of {rival.second} by {_with_p(rival)}, with a mean {noun} of {number(score.value)}."
    elif rival.is_decided:  # in batches, the verdict is of the seeds at which that comparison stopped
        first = f"{name} has the highest mean {noun}, but was shown to be behind {rival.second}: {_with_p(rival)}."
    elif rival.effect.value == 0 and not rival.lacks_runs:
        first = f"{name} and {rival.second} have the same mean {noun}, {number(score.value)}."
    else:
        first = f"{name} has the highest mean {noun}, {number(score.value)}. {_undecided(rival, 'Its lead over')}"
    return f"On {task}, {first}{_the_others(own, rival)}"


def _across_tasks(analysis: Analysis, comparisons: Sequence[Comparison]) -> str:
    names = dict.fromkeys(name for each in comparisons for name in (each.first, each.second))
    name = max(names, key=lambda name: fmean(each.effect.value for each in _of(name, comparisons)))
    rival = _rival(analysis, own := _of(name, comparisons))
    start = f"Across the {len(analysis.common)} tasks,"
    chance = f"A run of {name} beats one of {rival.second} with a probability of {_with_p(rival)}"
    if rival.is_decided:
        first = f"{start} {name} is {'ahead of' if rival.outcome == 'better' else 'behind'} {rival.second}. {chance}."
    else:
        state = "has no verdict, because runs are missing" if rival.lacks_runs else f"is {rival.outcome}"
        first = f"{start} {name} against {rival.second} {state}. {chance}."
    return first + _the_others(own, rival)


def _tally(analysis: Analysis, tasks: Sequence[str]) -> str:
    winners = Counter(name for task in tasks if (name := clear_winner(analysis, task)))
    if len(analysis.algorithms) == 1:
        return f"{analysis.algorithms[0]} was run on {len(tasks)} tasks. Its scores are below."
    if not winners:
        return f"On none of the {len(tasks)} tasks is one algorithm shown to be ahead of all others."
    listed = ", ".join(f"{name} on {count}" for name, count in winners.most_common())
    rest = f" On the other {len(tasks) - winners.total()}, that is undecided." * (winners.total() < len(tasks))
    return f"Of the {len(tasks)} tasks, these are shown to be ahead of all others: {listed}.{rest}"


def clear_winner(analysis: Analysis, task: str) -> str | None:
    """The algorithm that has been shown to be better than each other one on this task."""
    if (leader := _leader(analysis, task)) is None:
        return None
    own = _of(leader.algorithm, [each for each in analysis.comparisons if each.task == task])
    rivals = {cell.algorithm for cell in analysis.cells if cell.condition.name == task} - {leader.algorithm}
    return leader.algorithm if rivals and rivals <= {each.second for each in own if each.outcome == "better"} else None


def _is_by_area(analysis: Analysis) -> bool:
    return analysis.design.metric == "auc"


def _leader(analysis: Analysis, task: str) -> Cell | None:
    cells = (cell for cell in analysis.cells if cell.condition.name == task)
    means = [(mean.value, cell) for cell in cells if (mean := cell.area if _is_by_area(analysis) else cell.score)]
    return max(means, key=lambda pair: pair[0])[1] if means else None


def _of(name: str, comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Those that it is in, with it first."""
    return [each if each.first == name else each.flipped() for each in comparisons if name in (each.first, each.second)]


def _rival(analysis: Analysis, own: Sequence[Comparison]) -> Comparison:
    """The baseline, or else the nearest."""
    return min(own, key=lambda each: (each.second != analysis.baseline, each.effect.value))


def _with_p(comparison: Comparison) -> str:
    effect, p = comparison.effect, comparison.adjusted_p
    facts = [] if effect.low is None else [f"95% interval {number(effect.low)} to {number(effect.high)}"]
    facts += [] if p is None else ["p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"]
    return number(effect.value) + (f" ({', '.join(facts)})" if facts else "")


def _undecided(comparison: Comparison, start: str) -> str:
    if comparison.lacks_runs:
        return f"{start} {comparison.second} has no verdict, because runs are missing."
    return f"{start} {comparison.second} is {comparison.outcome}: {_with_p(comparison)}."


def _the_others(own: Sequence[Comparison], rival: Comparison) -> str:
    others = [each for each in own if each is not rival]
    groups = {
        "It is shown to be ahead of": [each.second for each in others if each.outcome == "better"],
        "It is shown to be behind": [each.second for each in others if each.outcome == "worse"],
        "There is no verdict between it and": [each.second for each in others if not each.is_decided],
    }
    return "".join(f" {start} {_listed(names)}." for start, names in groups.items() if names)


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMES:
        return f"{len(names)} others"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
