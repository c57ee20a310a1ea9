"""Numbers in a table, whose decimal mark depends on the language of whoever saved it."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from rlathlon.common.settings.quantities import parse_count

_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")  # 1.234 may be a little over one, or over a thousand
_SPACED = re.compile(r"(?<=[0-9])[ '\u2019_](?=[0-9]{3}(?![0-9]))")
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9][0-9]{{0,2}}([{other}][0-9]{{3}})+([{mark}][0-9]*)?") for mark, other in (".,", ",.")
}


class Numerals(NamedTuple):
    mark: str | None  # None if nothing in the file settles it

    @classmethod
    def of(cls, cells: Iterable[str], delimiter: str, given: str | None) -> "Numerals":
        if given:
            return cls(given)
        marked = [cell for cell in map(_plain, set(cells)) if "." in cell or "," in cell]
        shown = {mark for cell in marked if (mark := _mark_in(cell))}
        if not shown and delimiter == "," and not any("," in cell for cell in marked):
            return cls(".")
        return cls(shown.pop() if len(shown) == 1 else None)

    def read(self, cell: str) -> float:
        """Raises ValueError."""
        text = _plain(cell)
        if self.mark is None and _EITHER.fullmatch(text):
            raise ValueError(f"'{cell}' could have a decimal mark or a thousands mark. Give --decimal . or --decimal ,")
        mark = self.mark or _mark_in(text) or "."
        other = ".,".replace(mark, "")
        if other not in text or _GROUPED[mark].fullmatch(text):
            with suppress(ValueError):
                if math.isfinite(value := float(text.replace(other, "").replace(mark, "."))):
                    return value
        raise ValueError(f"'{cell}' is not a finite number. Correct it, or remove the row.")

    def count(self, cell: str) -> int:
        """It may also be written like 50k. Raises ValueError."""
        if cell[-1:].isalpha():
            count = parse_count(cell.replace(",", ".") if self.mark == "," else cell)
        else:
            count = int(cell) if cell.isdecimal() else parse_count(self.read(cell))
        if not 0 <= count < 2**63:
            raise ValueError(f"'{cell}' must be 0 or more, and below 2^63.")
        return count


def _plain(cell: str) -> str:
    return _SPACED.sub("", cell).replace("\u2212", "-")


def _mark_in(text: str) -> str | None:
    """The decimal mark that this one number proves."""
    marks = [letter for letter in text if letter in ".,"]
    if not marks or _EITHER.fullmatch(text):
        return None
    return ".,".replace(marks[-1], "") if marks.count(marks[-1]) > 1 else marks[-1]
