"""The physical parameters of each robot's domains, and how they drift. This imports no simulator."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from rlathlon.common.errors import SettingsError, suggest

Range = list[float]  # the lowest and the highest
Value = float | Range
DOMAINS = ("target", "source")


class Wave(NamedTuple):
    """mean + amplitude * sin(frequency * k) in episode k = 1, 2, ..."""

    mean: float
    amplitude: float
    frequency: float

    def at(self, episode: int) -> float:
        return self.mean + self.amplitude * math.sin(self.frequency * episode)

    def __str__(self) -> str:
        return f"{self.mean} + {self.amplitude} sin({self.frequency} k)"


class Shift(NamedTuple):
    source: float
    target: float
    drift: Wave


# Lengths are a capsule's half-length in m, gravity is in m/s^2, and wind is a headwind in m/s.
_GRAVITY = Shift(9.81, 19.62, Wave(14.715, 4.905, 0.5))
SHIFTS = {
    "Hopper": {"torso_len": Shift(0.2, 0.4, Wave(0.4, 0.1, 0.2)), "foot_len": Shift(0.195, 0.39, Wave(0.39, 0.1, 0.2))},
    "Walker2d": {"torso_len": Shift(0.2, 0.4, Wave(0.2, 0.1, 0.3)), "foot_len": Shift(0.1, 0.2, Wave(0.1, 0.05, 0.3))},
    "Ant": {"gravity": _GRAVITY, "wind": Shift(0.0, 1.0, Wave(1.0, 0.2, 0.5))},
    "Humanoid": {"gravity": _GRAVITY, "wind": Shift(0.0, 1.0, Wave(1.0, 0.5, 0.5))},
}
_STOCK = {"gravity": 9.81, "wind": 0.0, "mass_scale": 1.0, "friction_scale": 1.0, "damping_scale": 1.0}
_POSITIVE = ("torso_len", "foot_len", "mass_scale", "friction_scale")


def default_parameters(robot: str, domain: str, *, drifts: bool) -> dict[str, float | Wave]:
    """Only the target drifts."""
    if domain not in DOMAINS:
        raise SettingsError({"domain": f"there is no '{domain}'. {suggest(domain, DOMAINS)}"})
    kind = "drift" if drifts and domain == "target" else domain
    shifted = {name: getattr(shift, kind) for name, shift in SHIFTS[robot].items()}
    return shifted | {name: value for name, value in _STOCK.items() if name not in shifted}


def parameter_names(robot: str) -> list[str]:
    return list(default_parameters(robot, "source", drifts=False))


def read_parameters(robot: str, given: Mapping[str, Any], prefix: str = "") -> dict[str, Value]:
    """Each is a number, or a range as `[low, high]` or `{low: ..., high: ...}`. Raises SettingsError."""
    values, problems, known = {}, {}, parameter_names(robot)
    for name, value in given.items():
        try:
            if name not in known:
                raise ValueError(f"no such parameter. {suggest(name, known)}")
            values[name] = read_value(value)
            lowest = min(value) if isinstance(value := values[name], list) else value
            if name in _POSITIVE and lowest <= 0:
                raise ValueError("must be above 0.")
            if name != "wind" and lowest < 0:
                raise ValueError("must be 0 or more" + (": it is the pull downwards." if name == "gravity" else "."))
        except ValueError as error:
            problems[prefix + name] = str(error)
    if problems:
        raise SettingsError(problems)
    return values


def read_episode(value: Any) -> int | list[int] | None:
    if value is None:
        return None
    try:
        read = read_value(value)
        if not all(end >= 1 and end.is_integer() for end in (read if isinstance(read, list) else [read])):
            raise ValueError("episodes are counted from 1, in whole numbers.")
    except ValueError as error:
        raise SettingsError({"episode": str(error)}) from None
    return list(map(int, read)) if isinstance(read, list) else int(read)


def read_value(value: Any) -> Value:
    if isinstance(value, Mapping) and value.keys() == {"low", "high"}:
        value = value["low"], value["high"]
    try:
        ends = list(value) if isinstance(value, list | tuple) else [value] * 2
        low, high = (math.nan if isinstance(end, bool) else float(end) for end in ends)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"{value!r} does not fit. Give a number, or [low, high] to draw one for each episode.")
    return low if low == high else [low, high]
