"""What the public functions share."""

import os

from rlathlon.common.errors import InputError

PathLike = str | os.PathLike[str]


def require_at_least(lowest: int, **values: int | None) -> None:
    for name, value in values.items():
        if value is not None and value < lowest:
            raise InputError(f"{name}: {value} is too small. It must be at least {lowest}.")
