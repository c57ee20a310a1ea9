"""Which settings each algorithm had, and where they came from."""

from collections import defaultdict
from typing import Any

from rlathlon.common.masking import masked
from rlathlon.common.settings.dotted import as_label
from rlathlon.common.settings.paths import map_leaves
from rlathlon.reports.analysis import Analysis
from rlathlon.reports.cells import Cell
from rlathlon.reports.table_formats import Table


def settings_table(analysis: Analysis) -> Table:
    """An algorithm has one row for all the tasks on which its settings are the same."""
    tasks: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for cell in (*analysis.cells, *analysis.guests):
        if spec := next((run.spec for run in cell.runs if run.spec), None):
            values = ", ".join(f"{key} {_shown(value)}" for key, value in masked(spec.get("params", {})).items())
            own = cell.algorithm, spec.get("algorithm", ""), source_of_settings(analysis, cell), values
            tasks[own].append(cell.condition.name)
    rows: list[dict[str, Any]] = [
        {"Algorithm": name, "Learner": learner}
        | {"Tasks": "all" if len(own) == len(analysis.conditions) else ", ".join(own)}
        | {"Settings": source, "Values": values}
        for (name, learner, source, values), own in sorted(
            tasks.items(), key=lambda item: [*analysis.origins].index(item[0][0])
        )
    ]
    return Table("settings", "Each algorithm's settings. Those that are not listed are the library's defaults.", rows)


def source_of_settings(analysis: Analysis, cell: Cell) -> str:
    row = cell.runs[0].row
    design = analysis.designs[row.suite]
    if row.imported:
        return f"unknown: imported from {cell.condition.facts['imported from']}"
    base = f"the preset {row.preset}" if row.preset else "the library's defaults"
    if studies := design.searches.get(row.algorithm):
        return f"tuned by the study {studies[0].split('/')[0] if studies[1:] else studies[0]}, starting from {base}"
    changed = design.changed.get(row.algorithm, [])
    return base + (f", with its own {', '.join(changed)}" if changed else "")


def _shown(value: Any) -> str:
    """A report is passed around, so a file goes by its name."""

    def short(leaf: Any) -> Any:
        if isinstance(leaf, float):
            return float(f"{leaf:.6g}")
        return leaf.rpartition("/")[2] if isinstance(leaf, str) and leaf.startswith(("/", "<project>")) else leaf

    return as_label(map_leaves(value, short))
