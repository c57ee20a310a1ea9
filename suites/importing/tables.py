"""Reads a CSV file of task, algorithm, seed, step and score, as a program or a spreadsheet has saved it."""

import csv
import io
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlathlon.common.errors import InputError
from rlathlon.common.files import as_text
from rlathlon.suites.importing.found import Found, Hints, Returns
from rlathlon.suites.importing.numerals import Numerals

MOST_BYTES, _MOST_TITLE_ROWS = 200_000_000, 30
# The names that each column may have. If a file has several of them, the first counts.
_COLUMNS = {
    "task": ("task", "env", "env_id", "environment", "env_name", "game"),
    "algorithm": ("algorithm", "algo", "agent", "method"),
    "seed": ("seed",),
    "run": ("run", "run_id", "trial", "repeat", "repetition"),  # tells runs apart where there is no seed
    "step": ("step", "steps", "timestep", "timesteps", "total_timesteps", "global_step", "env_steps"),
    "score": ("score", "return", "returns", "episodic_return", "mean_return", "reward", "mean_reward", "value"),
    "metric": ("metric",),
}
_MISSING = {"", "na", "n/a", "#n/a", "null", "none", "-"}  # NaN is not among them: it may be a run that diverged


class _Row(NamedTuple):
    line: int
    cells: dict[str, str]  # by column


def read_table(path: Path, hints: Hints) -> Iterator[Found]:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: is larger than {MOST_BYTES:,} bytes. Keep fewer points of each curve.")
    delimiter, rows = _rows(path, as_text(path.read_bytes()))
    if not rows:
        raise InputError(f"{path}: has no rows with a score under its header. Is it the right file?")
    if len(metrics := {row.cells.get("metric") for row in rows}) > 1:
        raise InputError(f"{path}: has {len(metrics)} different values of `metric`. Keep the rows of the score.")
    numerals = Numerals.of([row.cells[key] for row in rows for key in ("step", "score")], delimiter, hints.decimal)
    curves: dict[tuple[str | None, str | None, int | str | None], dict[int, float]] = defaultdict(dict)
    spellings: dict[tuple[str, str], str] = {}
    for line, cells in rows:
        try:
            column = "score"
            score = numerals.read(cells["score"])
            column = "step"
            step = numerals.count(cells["step"])
            column = "seed"
            seed = numerals.count(cells["seed"]) if "seed" in cells else cells.get("run")
            for column in cells.keys() & {"task", "algorithm"}:
                if not cells[column]:
                    raise ValueError("is empty. Fill it in on every row.")
                # One label that is typed in two ways must not cut a run in two.
                same = unicodedata.normalize("NFKC", cells[column]).casefold().rstrip(".")
                cells[column] = spellings.setdefault((column, same), cells[column])
        except ValueError as error:
            raise InputError(f"{path}:{line}: {column}: {error}") from None
        if curves[cells.get("task"), cells.get("algorithm"), seed].setdefault(step, score) != score:
            mend = "Give each run a seed of its own, and each step one score."
            raise InputError(f"{path}:{line}: this run has another score for step {step:,} already. {mend}")
    for (task, algorithm, seed), points in curves.items():
        if seed is None and [*points] not in (sorted(points), sorted(points, reverse=True)):
            raise InputError(f"{path}: its steps start again, as if it had several runs. Add the column `seed`.")
        returns = Returns.of_points(hints.returns, np.array([*points]), np.array([*points.values()]))
        yield Found(path, "a CSV file", task, algorithm, seed if isinstance(seed, int) else None, returns)


def _rows(path: Path, text: str) -> tuple[str, list[_Row]]:
    """The delimiter is the one under which some early row is a header."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        try:
            for header in itertools.islice(reader, _MOST_TITLE_ROWS):
                if (columns := _columns(header)).keys() >= {"step", "score"}:
                    rows = (_row(path, reader.line_num, cells, header, columns) for cells in reader)
                    return delimiter, list(filter(None, rows))
        except csv.Error as error:
            raise InputError(f"{path}:{reader.line_num}: is not a CSV file ({error}). Save it as CSV.") from error
    raise InputError(
        f"{path}: has no header with `step` and `score`. Save it as CSV, with task,algorithm,seed,step,score."
    )


def _columns(header: Sequence[str]) -> dict[str, int]:
    names = [re.sub(r"[\W_]+", "_", cell.lower()).strip("_") for cell in header]
    found = {column: [name for name in known if name in names] for column, known in _COLUMNS.items()}
    return {column: names.index(own[0]) for column, own in found.items() if own}


def _row(path: Path, line: int, cells: Sequence[str], header: Sequence[str], columns: dict[str, int]) -> _Row | None:
    """None for one that has no result: an empty one, a comment, the header again, or a step without a score."""
    own = {column: " ".join(cells[index].split()) if index < len(cells) else "" for column, index in columns.items()}
    if not cells or cells[0].startswith("#") or _columns([own["step"], own["score"]]).keys() == {"step", "score"}:
        return None
    if any(cell.strip() for cell in cells[len(header) :]):
        raise InputError(f"{path}:{line}: has more cells than the header. Put quotes around those that hold a comma.")
    return None if own["score"].lower() in _MISSING else _Row(line, own)
