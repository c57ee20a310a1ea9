"""`${NAME}` in a setting stands for that variable of the environment."""

import os
import re
from collections.abc import Mapping
from typing import Any

from rlathlon.common.errors import InputError
from rlathlon.common.masking import is_secret_name, secrets_in
from rlathlon.common.settings.documents import Document, KeyPath, plain_scalar
from rlathlon.common.settings.paths import map_leaves

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")  # with a second $, it is plain text


def fill_in_variables(document: Document) -> dict[str, str]:
    """Returns how each text that now holds a secret was written. Raises InputError for variables that are not set."""
    written: dict[str, str] = {}
    problems: list[str] = []

    def fill(value: Any, path: KeyPath) -> Any:
        if isinstance(value, dict):
            return {key: fill(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [fill(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, str) or not _VARIABLE.search(value):
            return value
        names = [name for is_plain, name in _VARIABLE.findall(value) if not is_plain]
        if unset := [name for name in names if name not in os.environ]:
            problems.append(document.problem(path, f"the variable {unset[0]} is not set. Set it, or write the value."))
            return value
        text = expanded(value)
        if names and (any(map(is_secret_name, (*names, *path))) or secrets_in(text)):
            written[text] = value
            return text
        return plain_scalar(text) if names and text and _VARIABLE.fullmatch(value) else text

    document.data = fill(document.data, ())
    if problems:
        raise InputError(*problems)
    return written


def expanded(text: str) -> str:
    """Raises InputError."""

    def value(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if match[2] not in os.environ:
            raise InputError(f"the variable {match[2]} is not set, and the run's settings need it. Set it.")
        return os.environ[match[2]]

    return _VARIABLE.sub(value, text)


def as_written(settings: Any, written: Mapping[str, str]) -> Any:
    """With variables again in place of the secrets that came from them."""
    return map_leaves(settings, lambda leaf: written.get(leaf, leaf) if isinstance(leaf, str) else leaf)
