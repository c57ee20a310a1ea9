"""Plain text for people. No cell is ever cut short, and users' labels are never read as markup."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

_NUMERIC = {"seed", "seeds", "steps", "budget", "score", "success", "CPU s", "CPU", "disk"}
_NUMERIC |= {"diverged", "borrowed steps", "borrowed CPU s"}


def table(rows: Sequence[Mapping[str, object]]) -> str:
    """A column in which every cell is None is left out."""
    headers = [name for name in (rows[0] if rows else ()) if any(row[name] is not None for row in rows)]
    lines = [headers, *([str("" if row[name] is None else row[name]) for name in headers] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def pad(text: str, name: str, width: int) -> str:
        space = " " * (width - cell_len(text))
        return space + text if name in _NUMERIC else text + space

    return "\n".join("  ".join(map(pad, line, headers, widths)).rstrip() for line in lines)


def outline(values: Mapping[str, Any], indent: str = "") -> str:
    """Nested values, one to a line. Empty ones are left out."""
    lines = []
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            lines += [f"{indent}{key}:", outline(value, indent + "  ")]
        elif not (isinstance(value, Mapping | list) and not value):
            text = {True: "true", False: "false", None: "null"}[value] if isinstance(value, bool | None) else value
            lines.append(f"{indent}{key}: {', '.join(map(str, value)) if isinstance(value, list) else text}")
    return "\n".join(lines)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 100 * 3600 else f"{seconds / 86400:,.0f} days"


def size(count: float) -> str:
    if count < 1e6:
        return f"{count / 1e3:.0f} kB"
    return f"{count / 1e6:.0f} MB" if count < 1e9 else f"{count / 1e9:,.1f} GB"
