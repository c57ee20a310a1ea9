"""A table, and its forms as CSV and Markdown. In each, a user's label stays text."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rlathlon.common.settings.quantities import number
from rlathlon.reports.statistics.summary import Estimate, Seeds


class Exact(NamedTuple):
    """A setting, which is never rounded."""

    value: str | int | float

    def __str__(self) -> str:
        return str(self.value).lower() if isinstance(self.value, bool) else str(self.value)


Value = str | int | float | Estimate | Exact | Seeds | None


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    caption: str
    rows: Sequence[Mapping[str, Value]]

    @property
    def headers(self) -> list[str]:
        return list(self.rows[0]) if self.rows else []

    def cells(self) -> list[list[str]]:
        return [[shown(value) for value in row.values()] for row in self.rows]

    def csv(self) -> bytes:
        """Numbers in full, and an interval's ends in columns of their own. A BOM tells spreadsheets of UTF-8."""
        ranged = {header for row in self.rows for header, value in row.items() if isinstance(value, Estimate)}

        def spread(row: Mapping[str, Value]) -> Iterator[tuple[str, object]]:
            for header, value in row.items():
                key = re.sub(r"\W+", "_", header.lower()).strip("_")
                if header in ranged:
                    parts = (value.value, value.low, value.high) if isinstance(value, Estimate) else (None,) * 3
                    yield from zip((key, f"{key}_low", f"{key}_high"), parts, strict=True)
                elif isinstance(value, Seeds):
                    yield from ((key, value.counted), (f"{key}_planned", value.planned))
                else:
                    plain = value.value if isinstance(value, Exact) else value
                    yield key, _no_formula(plain) if isinstance(plain, str) else plain

        rows, text = [dict(spread(row)) for row in self.rows], io.StringIO()
        csv.writer(text).writerows([*rows[:1], *(row.values() for row in rows)])
        return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")

    def markdown(self) -> bytes:
        def line(cells: list[str]) -> str:
            return "| " + " | ".join(map(as_markdown, cells)) + " |"

        lines = [line(self.headers), "|" + "---|" * len(self.headers), *map(line, self.cells())]
        return "\n".join([*lines, "", as_markdown(self.caption), ""]).encode()

    def filled(self, *without: str) -> "Table":
        """For people: without these columns, and without those that have nothing in them."""
        kept = [
            key for key in self.headers if key not in without and any(row[key] not in (None, "") for row in self.rows)
        ]
        return Table(self.name, self.caption, [{key: row[key] for key in kept} for row in self.rows])


def shown(value: Value) -> str:
    if type(value) is int:
        return f"{value:,}"
    return number(value) if value is None or isinstance(value, float) else str(value)


def _no_formula(text: str) -> str:
    """A spreadsheet would run it."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def as_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", lambda found: "\\" + found[0], text)
