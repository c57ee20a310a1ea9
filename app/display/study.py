"""What a study has found, for people."""

from collections import Counter

from rlathlon.common.settings.quantities import number
from rlathlon.display.answers import verdicts_table
from rlathlon.display.text import table
from rlathlon.reports.statistics.summary import INTERVAL_METHOD
from rlathlon.tuning.files.schema import METRICS
from rlathlon.tuning.records import brief
from rlathlon.tuning.result import StudyResult, Tested


def study_report(result: StudyResult) -> str:
    if result.searches:
        return _contest_report(result)
    lines = _winner(result)
    if result.best_trial is None:
        return "\n".join(lines)
    tuning = f"{number(result.tuning_score)}, which is optimistic: the winner was picked for it"
    if result.test_score is None:
        lines.append(f"It has no score on test seeds. Its tuning score is {tuning}.")
    else:
        lines.append(f"On {result.test_score.seeds} test seeds it scores {result.test_score}.")
        lines.append(f"Its tuning score was {tuning}.")
    if result.test:
        lines += _test(result)
    if result.front:
        trials = [result.trials[index] for index in result.front]
        rows = [
            {"trial": t.number, "score": number(t.score), "CPU s": number(t.cpu_seconds), "settings": brief(t.settings)}
            for t in trials
        ]
        lines += ["", "Score against cost, on the tuning seeds:", table(rows)]
    lines += ["", *(f"warning: {text}" for text in result.warnings)]
    lines.append(f"The winner as a suite, beside the methods and the plots: {result.files['best.yaml']}")
    return "\n".join(lines)


def _winner(result: StudyResult) -> list[str]:
    states = ", ".join(f"{count} {state}" for state, count in Counter(t.state for t in result.trials).items())
    trials = f"{result.name}: {len(result.trials)} trials ({states})"
    if result.best_trial is None:
        return [trials, "No trial has a score, so there is no winner."]
    return [trials, f"Winner: trial {result.best_trial}, with {brief(result.trials[result.best_trial].settings)}"]


def _test(result: StudyResult) -> list[str]:
    legend = f"score: {METRICS[result.objective[0]]}. In brackets: {INTERVAL_METHOD}."
    verdicts = ["", verdicts_table(result.verdicts)] if result.verdicts else []
    return ["", table([*map(_cells, result.test)]), legend, *verdicts]


def _contest_report(result: StudyResult) -> str:
    lines = [line for search in result.searches for line in _winner(search)]
    if not result.test:
        return "\n".join([*lines, "The final test needs a winner from every search."])
    lines += [*_test(result), "", *(f"warning: {text}" for text in result.warnings)]
    return "\n".join([*lines, f"The winners as a suite, beside the methods: {result.files['best.yaml']}"])


def _cells(line: Tested) -> dict[str, object]:
    return {
        "task": line.task,
        "settings": line.algorithm,
        "seeds": line.score.seeds if line.score else 0,
        "score": line.score or "-",
        "as random play": f"{line.diverged} diverged" if line.diverged else None,
        "not counted": f"{line.not_counted} failed" if line.not_counted else None,
    }
