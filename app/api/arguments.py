"""What the public functions share."""

import os

from rlathlon.common.errors import InputError
from rlathlon.common.settings.quantities import parse_count

PathLike = str | os.PathLike[str]


def require_at_least(lowest: int, **values: int | None) -> None:
    for name, value in values.items():
        if value is not None and value < lowest:
            raise InputError(f"{name}: {value} is too small. It must be at least {lowest}.")


def step_count(step: int | str | None) -> int | None:
    """It may be written like 50k."""
    try:
        return None if step is None else parse_count(step)
    except ValueError as error:
        raise InputError(f"step: {error}") from None
