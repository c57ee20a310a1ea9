"""Keeps passwords and tokens out of whatever is shown or sent."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any

MASK = "***"
_ADDRESS_PASSWORD = re.compile(
    r"(?<=://)[^:/@\s]*:(?P<password>[^\s\"']*)(?=@)"
    r"|(?:password|passwd|pwd|token|secret|api[_-]?key|access[_-]?key|signature)=(?P<value>[^&;\s\"']*)",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile(
    r"(^|_)(pass(word|wd|phrase)|pwd|secret|credentials?|authorization)(_|$)"
    r"|(token|password|secret|(^|_)auth|(api|access|private|secret|licen[cs]e|account)_?key)$"
)
_PART_OF_A_VOCABULARY = re.compile(r"(^|_)(bos|eos|pad|unk|sep|cls|mask|start|end|stop)_token$")
_SHORTEST_IN_TEXT = 4  # anything shorter would turn up in innocent words and numbers


def is_secret_name(name: object) -> bool:
    """Such as `api_token`, `DB_PASSWORD` or `apiKey`, and neither `max_tokens` nor `eos_token`."""
    return _is_secret_text(str(name))


@lru_cache(4096)
def _is_secret_text(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]+", "_", name).lower()
    return bool(_SECRET_NAME.search(words)) and not _PART_OF_A_VOCABULARY.search(words)


def without_passwords(text: str) -> str:
    """Of the addresses in it."""

    def mask(match: re.Match[str]) -> str:
        return match[0][: match.start("password" if match["value"] is None else "value") - match.start()] + MASK

    return _ADDRESS_PASSWORD.sub(mask, text)


def masked(settings: Any, secrets: Collection[str] = ()) -> Any:
    """A copy that can be shown."""
    if isinstance(settings, Mapping):
        return {key: MASK if _is_secret(key, value) else masked(value, secrets) for key, value in settings.items()}
    if isinstance(settings, list | tuple):
        return [masked(item, secrets) for item in settings]
    return masked_text(settings, secrets) if isinstance(settings, str) else settings


def masked_text(text: str, secrets: Collection[str] = ()) -> str:
    # In an error's text, a password within a longer secret has been masked already.
    for secret in sorted({*secrets, *map(without_passwords, secrets)}, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return without_passwords(text)


def secrets_in(settings: Any) -> set[str]:
    """To look for in free text, such as an error or a log."""
    return {secret for secret in _secrets(settings) if len(secret) >= _SHORTEST_IN_TEXT}


def _is_secret(key: object, value: object) -> bool:
    """A small number, such as `secret: 3` in a guessing game, is a setting like any other."""
    is_long_number = type(value) is int and len(str(value)) >= _SHORTEST_IN_TEXT
    return (is_long_number or (isinstance(value, str | list | Mapping) and bool(value))) and is_secret_name(key)


def _secrets(value: Any, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _secrets(item, is_secret or _is_secret(key, item))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item, is_secret)
    elif is_secret and isinstance(value, str | int):
        yield str(value)
    elif isinstance(value, str):
        yield from (match["password"] or match["value"] or "" for match in _ADDRESS_PASSWORD.finditer(value))
