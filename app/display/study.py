"""What a study has found, for people."""

from collections import Counter

from rlathlon.common.settings.quantities import number
from rlathlon.display.text import table
from rlathlon.reports.statistics.summary import INTERVAL_METHOD
from rlathlon.tuning.files.schema import METRICS
from rlathlon.tuning.records import brief
from rlathlon.tuning.result import StudyResult, Tested


def study_report(result: StudyResult) -> str:
    states = ", ".join(f"{count} {state}" for state, count in Counter(t.state for t in result.trials).items())
    lines = [f"{result.name}: {len(result.trials)} trials ({states})"]
    if result.best_trial is None:
        return f"{lines[0]}\nNo trial has a score, so there is no winner."
    lines.append(f"Winner: trial {result.best_trial}, with {brief(result.trials[result.best_trial].settings)}")
    tuning = f"{number(result.tuning_score)}, which is optimistic: the winner was picked for it"
    if result.test_score is None:
        lines.append(f"It has no score on test seeds. Its tuning score is {tuning}.")
    else:
        lines.append(f"On {result.test_score.seeds} test seeds it scores {result.test_score}.")
        lines.append(f"Its tuning score was {tuning}.")
    if result.test:
        lines += ["", table([*map(_cells, result.test)])]
        lines.append(f"score: {METRICS[result.objective[0]]}. In brackets: {INTERVAL_METHOD}; the lead's is paired.")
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


def _cells(line: Tested) -> dict[str, object]:
    return {
        "task": line.task,
        "settings": line.algorithm,
        "seeds": line.score.seeds if line.score else 0,
        "score": line.score or "-",
        "lead of the tuned": line.lead,
        "as random play": f"{line.diverged} diverged" if line.diverged else None,
        "not counted": f"{line.not_counted} failed" if line.not_counted else None,
    }
