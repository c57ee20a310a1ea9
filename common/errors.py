"""The errors that users see without a traceback."""

import difflib
import textwrap
from collections.abc import Collection, Iterable

from rlathlon.common.masking import without_passwords


class InputError(ValueError):
    """A file or an argument cannot be used. The message says where each problem is, and how to mend it."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*dict.fromkeys(problems))

    @property
    def problems(self) -> tuple[str, ...]:
        """One sentence for each problem."""
        return self.args

    def __str__(self) -> str:
        return "\n".join(self.problems)


class SettingsError(InputError):
    """Problems with named settings, raised by code that does not know which file they came from."""

    def __init__(self, by_key: dict[str, str]) -> None:
        super().__init__(*(f"{key}: {problem}" for key, problem in by_key.items()))
        self.by_key = by_key

    def __reduce__(self) -> tuple[type, tuple[dict[str, str]]]:
        return type(self), (self.by_key,)


class TrackingError(OSError):
    """MLflow could not be brought up to date."""


class ServerError(OSError):
    """A simulator that runs as a server could not be reached, or did not answer as it should."""


class InputsChangedError(Exception):
    def __init__(self, file: str) -> None:
        self.file = file
        super().__init__(
            f"{file} has changed since this command was planned, and nothing was stored from it. "
            "Run the command again, with the change or without it. "
            "If it is an output that compiled code or another program writes, open it once for appending in your code."
        )


DIVERGED = "training reached NaN or infinity. Check the observations and rewards, or lower learning_rate."


class DivergedError(ValueError):
    """Training has reached NaN or infinity. It is a ValueError, because SB3 raises one in the same case."""


def suggest(word: object, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, or all of them when they are few."""
    by_lower = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(str(word).lower(), by_lower, n=1, cutoff=0.7):
        return f"Did you mean '{by_lower[close[0]]}'?"
    if 0 < len(by_lower) <= 30:
        return f"Choose from: {', '.join(by_lower.values())}."
    return ""


def install_hint(requirement: str, extra: str) -> str:
    return f"Install it with `pip install {requirement}`, or in rlathlon's folder with `pip install '.[{extra}]'`."


def one_line(error: BaseException, limit: int = 500) -> str:
    """It is cut between words only, because half of a secret would not be recognised and masked later on."""
    text = without_passwords(f"{type(error).__name__}: {error}")
    return textwrap.shorten(text, limit, placeholder=" ...", break_on_hyphens=False, break_long_words=False).rstrip(":")


def require_one_of(known: Collection[str], key: str, value: str) -> None:
    if value not in known:
        raise SettingsError({key: f"there is no '{value}'. {suggest(value, known)}"})
