"""One setting's part of a search space. A *point* is what Optuna samples; a *value* is what the algorithm gets."""

import json
import math
from dataclasses import dataclass
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from rlathlon.common.settings.quantities import LINEAR

ONE_MINUS = "one_minus_"
_EDGE = 0.05  # of a range, on the scale that it is searched on


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _tidy(number: float) -> float:
    """Without the crumbs that 1 - 0.99 leaves."""
    return float(f"{number:.14g}")


@dataclass(frozen=True)
class Choices:
    key: str  # in `params`, with dots for nested ones
    choices: tuple[Any, ...]

    @property
    def name(self) -> str:
        return self.key

    written_key = name

    def distribution(self) -> BaseDistribution:
        return CategoricalDistribution(self.grid())

    def grid(self) -> list[Any]:
        """Optuna stores only plain values, so a list or a mapping goes as its JSON."""
        return [json.dumps(choice) if isinstance(choice, list | dict) else choice for choice in self.choices]

    def value(self, point: Any) -> Any:
        return self.choices[self.grid().index(point)]

    def point(self, value: Any) -> Any:
        """Raises ValueError if the value lies outside."""

        def plain(item: Any) -> Any:
            if isinstance(item, dict) and len({*map(json.dumps, item.values())}) == 1 and "pi" in item:
                return item["pi"]  # a net_arch with equal parts
            return item.lower().removeprefix("nn.") if isinstance(item, str) else item

        return self.grid()[[*map(plain, self.choices)].index(plain(value))]

    def samples(self) -> list[Any]:
        return list(self.choices)

    def edge(self, point: Any) -> str | None:
        if len(self.choices) < 3 or not all(map(_is_number, self.choices)) or point <= 0:
            return None
        return "lower" if point == min(self.choices) else "upper" if point == max(self.choices) else None

    def to_json(self) -> dict[str, Any]:
        return {"choices": list(self.choices)}

    def __str__(self) -> str:
        return f"{self.key} in {{{', '.join(c if isinstance(c, str) else json.dumps(c) for c in self.choices)}}}"


@dataclass(frozen=True)
class Range:
    """`low` and `high` bound what is written as the key: 1 - gamma for `one_minus_gamma`."""

    key: str
    low: float
    high: float
    whole: bool = False
    log: bool = False
    step: float | None = None
    one_minus: bool = False
    powers_of_two: bool = False
    linear: bool = False  # the value starts a schedule that falls to zero

    @property
    def written_key(self) -> str:
        parent, dot, last = self.key.rpartition(".")
        return parent + dot + ONE_MINUS + last if self.one_minus else self.key

    @property
    def name(self) -> str:
        return f"log2_{self.written_key}" if self.powers_of_two else self.written_key

    def distribution(self) -> FloatDistribution | IntDistribution:
        if self.powers_of_two:
            return IntDistribution(round(math.log2(self.low)), round(math.log2(self.high)))
        if self.whole:
            return IntDistribution(int(self.low), int(self.high), log=self.log, step=int(self.step or 1))
        return FloatDistribution(self.low, self.high, log=self.log, step=self.step)

    def grid(self) -> list[Any]:
        """Empty for a range that has no steps."""
        scale = self.distribution()
        if scale.step is None or scale.high - scale.low > 1e6 * scale.step:
            return []
        points = [scale.low + index * scale.step for index in range(round((scale.high - scale.low) / scale.step) + 1)]
        return points if self.whole else [*map(_tidy, points)]

    def value(self, point: float) -> Any:
        number = 2**point if self.powers_of_two else 1 - point if self.one_minus else point
        number = int(number) if self.whole else _tidy(number)
        return f"{LINEAR}{number!r}" if self.linear else number

    def written(self, value: Any) -> float:
        """The value as `low` and `high` are written. Raises ValueError if it is of another kind."""
        is_schedule = isinstance(value, str) and value.startswith(LINEAR)
        if is_schedule != self.linear or not (is_schedule or _is_number(value)):
            raise ValueError(value)
        number = float(value.removeprefix(LINEAR) if is_schedule else value)
        return round(1 - number, 14) if self.one_minus else number

    def point(self, value: Any) -> float:
        """Raises ValueError if the value lies outside."""
        number, scale = self.written(value), self.distribution()
        point = math.log2(number) if self.powers_of_two else number
        strides = 0 if scale.step is None else (point - scale.low) / scale.step
        if not scale.low <= point <= scale.high or abs(strides - round(strides)) > 1e-8:
            raise ValueError(value)
        return round(point) if self.whole else point

    def samples(self) -> list[Any]:
        scale = self.distribution()
        return [self.value(scale.low), self.value(scale.high)]

    def edge(self, point: float) -> str | None:
        """A bound past which nothing lies, such as 0, is no edge."""
        scale = self.distribution()
        low, high, at = map(math.log if self.log else float, (scale.low, scale.high, point))
        if len(self.grid()) in (1, 2) or low == high:
            return None
        if at <= low + _EDGE * (high - low) and self.low not in (0, self.whole):
            return "lower"
        is_fraction = self.high == 1 and not (self.whole or self.log)
        return "upper" if at >= high - _EDGE * (high - low) and not is_fraction else None

    def to_json(self) -> dict[str, Any]:
        flags = {name: getattr(self, name) for name in ("log", "step", "powers_of_two", "linear")}
        bounds = {"low": self.low, "high": self.high, "type": "int" if self.whole else "float"}
        return bounds | {name: flag for name, flag in flags.items() if flag}

    def __str__(self) -> str:
        scale = "powers of two" if self.powers_of_two else "log-uniform" if self.log else "uniform"
        details = [scale, "whole numbers"] if self.whole and not self.powers_of_two else [scale]
        details += [f"in steps of {self.step:g}"] if self.step else []
        details += ["falling linearly to zero"] if self.linear else []
        return f"{'1 - ' if self.one_minus else ''}{self.key} from {self.low:g} to {self.high:g} ({', '.join(details)})"


Dimension = Choices | Range
