"""Numbers, counts and durations as people write them: 100k, 1.5M, 1e6, 5min."""

import math
import re
from decimal import Decimal

TRUTH_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
LINEAR = "lin_"  # before a number, it makes a schedule that falls from there to zero
_NUMBER = r"([0-9][0-9_]*\.?[0-9]*(?:[eE][+-]?[0-9]{1,2})?)"
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9}
_SECONDS = {"s": 1, "sec": 1, "second": 1, "seconds": 1, "min": 60, "mins": 60, "minute": 60, "minutes": 60}
_SECONDS |= {"h": 3600, "hour": 3600, "hours": 3600}


def parse_count(value: object) -> int:
    """A whole number from an int, a float or text. Raises ValueError."""
    number: Decimal | float | None = None
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        number = value
    elif isinstance(value, str) and (match := re.fullmatch(_NUMBER + r" ?([kmbg]?)", value.strip(), re.IGNORECASE)):
        number = Decimal(match[1].replace("_", "")) * _MULTIPLIERS[match[2].lower()]
    if number is None or number != int(number):
        raise ValueError(f"{value!r} is not a whole number. Write it like 20000, 20k or 1.5M.")
    return int(number)


def parse_seconds(value: object) -> float | None:
    """The seconds in text such as `5min`, or None when the value names no unit of time."""
    match = re.fullmatch(_NUMBER + r" ?([a-z]+)", value.strip().lower()) if isinstance(value, str) else None
    if match is None or match[2] not in _SECONDS:
        return None
    return float(match[1].replace("_", "")) * _SECONDS[match[2]]


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.1f}" if abs(value) >= 10 or value == 0 else f"{value:#.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
