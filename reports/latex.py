"""Tables and figures for a paper in one column or two. A user's label stays text."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rlathlon.common.settings.quantities import number
from rlathlon.reports.statistics.summary import Estimate
from rlathlon.reports.table_formats import Table

Item = TypeVar("Item")
_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\textquotedbl{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_ESCAPES |= {letter: "\\" + letter for letter in "&%$#_{}"}
_NEEDS = r"% Needs \usepackage{booktabs} and \usepackage[T1]{fontenc}."
# In letters of \footnotesize, with 2 between columns: what fits a column of a two-column page, and that page.
_COLUMN_LETTERS, _PAGE_LETTERS = 55, 116
_NARROWEST_TEXT = 18
_MOST_LINES = 60  # of a float, which cannot break across pages


def escaped(text: str) -> str:
    plain = "".join(_ESCAPES.get(letter, letter) for letter in text)
    return re.sub(r"(?<![^ (])-(?=[0-9])", "$-$", plain).replace("--", "-{}-")


def figure_file(name: str, caption: str, *, is_wide: bool) -> bytes:
    kind = "figure*" if is_wide else "figure"
    lines = [r"% Needs \usepackage{graphicx}.", rf"\begin{{{kind}}}", r"\centering"]
    lines += [rf"\includegraphics[width=\linewidth]{{figures/{name}.pdf}}", rf"\caption{{{escaped(caption)}}}"]
    return "\n".join([*lines, rf"\label{{fig:{name}}}", rf"\end{{{kind}}}", ""]).encode()


def table_file(table: Table) -> bytes:
    """Long texts and headers are wrapped until it fits a page's width. A long table becomes several."""
    table = table.filled()
    rows, is_text = table.cells(), [any(isinstance(row[key], str) for row in table.rows) for key in table.headers]
    least = [max(map(len, header.split())) for header in table.headers]
    widths = [max(floor, *(len(row[index]) for row in rows)) for index, floor in enumerate(least)]
    floors = [
        max(
            floor,
            min(width, _NARROWEST_TEXT)
            if is_text[index]
            else max(len(x) for row in rows for x in _wrapped(row[index], 0)),
        )
        for index, (floor, width) in enumerate(zip(least, widths, strict=True))
    ]
    while _letters(widths) > _PAGE_LETTERS and widths != floors:
        widths[max((width, index) for index, width in enumerate(widths) if width > floors[index])[1]] -= 1
    alignment = "".join("l" if text else "r" for text in is_text)

    def wrapped(cells: Sequence[str]) -> list[list[str]]:
        return [_wrapped(cell, width) for cell, width in zip(cells, widths, strict=True)]

    def line(cells: Sequence[str], place: str) -> str:
        return _row(
            _stacked([*map(escaped, lines)], side, place) for lines, side in zip(wrapped(cells), alignment, strict=True)
        )

    heights = [max(map(len, wrapped(row))) for row in rows]
    bodies = (
        [line(table.headers, "b"), r"\midrule", *(line(row, "t") for row in part)] for part in _parts(rows, heights)
    )
    return _floats(table.name, table.caption, [_tabular(alignment, body) for body in bodies], _letters(widths))


def main_table_file(table: Table, bold: Sequence[str | None]) -> bytes:
    """Its first column has the tasks, and each other an algorithm's estimates. `bold` has a header for each row.

    Each interval stands under its mean. Algorithms that do not fit side by side go on in a block below.
    """
    first, *names = table.headers
    labels = [_wrapped(str(row[first]), 22) for row in table.rows]
    label_width = max(len(line) for lines in labels for line in lines)
    width = max(10, *(len(line) for row in table.rows for name in names for line in _estimate(row[name])))
    blocks = -(-len(names) // max(1, (_PAGE_LETTERS - label_width - 2) // (width + 2)))
    across, tabulars = -(-len(names) // blocks), []
    for start in range(0, len(names), across):
        own = names[start : start + across]
        header = _row([escaped(first), *(_stacked([*map(escaped, _wrapped(name, width))], "c", "b") for name in own)])
        lines = [
            _row(
                [
                    _stacked([*map(escaped, label)], "l", "t"),
                    *(_mean_over_interval(row[name], name == best) for name in own),
                ]
            )
            for row, label, best in zip(table.rows, labels, bold, strict=True)
        ]
        parts = _parts(lines, [2] * len(lines))
        tabulars += [_tabular("l" + "c" * len(own), [header, r"\midrule", *part]) for part in parts]
    if blocks * (2 * len(labels) + 3) <= _MOST_LINES:
        tabulars = ["\n\\par\\medskip\n".join(tabulars)]
    return _floats(table.name, table.caption, tabulars, _letters([label_width, *[width] * across]))


def _estimate(value: object) -> list[str]:
    if not isinstance(value, Estimate):
        return ["-"]
    return [number(value.value), *([] if value.low is None else [f"({number(value.low)} to {number(value.high)})"])]


def _mean_over_interval(value: object, is_bold: bool) -> str:
    mean, *interval = map(escaped, _estimate(value))
    return _stacked(
        [rf"\textbf{{\boldmath {mean}}}" if is_bold else mean, *(rf"\scriptsize {x}" for x in interval)], "c", "t"
    )


def _letters(widths: Iterable[int]) -> int:
    return sum(width + 2 for width in widths)


def _wrapped(text: str, width: int) -> list[str]:
    """An estimate breaks before its interval."""
    if len(text) > width and (found := re.fullmatch(r"(\S+) (\(\S+ to \S+\))", text)):
        return [found[1], found[2]]
    return (textwrap.wrap(text, width) or [""]) if width else [text]


def _stacked(lines: Sequence[str], side: str, place: str) -> str:
    joined = r"\\".join(lines)
    return rf"\begin{{tabular}}[{place}]{{@{{}}{side}@{{}}}}{joined}\end{{tabular}}" if lines[1:] else joined


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _parts(rows: Sequence[Item], heights: Sequence[int]) -> Iterator[Sequence[Item]]:
    start, lines = 0, 0
    for index, height in enumerate(heights):
        if (lines := lines + height) > _MOST_LINES - 12 and index > start:  # the rest is for header and caption
            yield rows[start:index]
            start, lines = index, height
    yield rows[start:]


def _tabular(alignment: str, body: Sequence[str]) -> str:
    return "\n".join([rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", *body, r"\bottomrule", r"\end{tabular}"])


def _floats(name: str, caption: str, tabulars: Sequence[str], letters: int) -> bytes:
    kind, lines = "table" if letters <= _COLUMN_LETTERS else "table*", [_NEEDS]
    for index, tabular in enumerate(tabulars):
        lines += [rf"\begin{{{kind}}}", r"\centering", rf"\caption{{{escaped('Continued.' if index else caption)}}}"]
        lines += [
            rf"\label{{tab:{name}{f'-{index + 1}' if index else ''}}}",
            r"\smallskip\footnotesize\setlength{\tabcolsep}{4pt}",
        ]
        lines += [tabular, rf"\end{{{kind}}}"]
    return "\n".join([*lines, ""]).encode()
