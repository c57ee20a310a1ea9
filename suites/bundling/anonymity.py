"""Keeps out of a bundle whatever could tell who made it, or where.

What rlathlon has recorded is rewritten. The user's own code and labels are not, because that would change what the
runs stand for. If one of those gives its author away, there is no bundle.
"""

import getpass
import re
import socket
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from rlathlon.common.errors import InputError
from rlathlon.common.masking import MASK, masked, masked_text

PROJECT = "<project>"  # stands for the folder of the suite's file
# So many machines have these that they name nobody, and code is full of them.
_COMMON = {
    "root",
    "user",
    "admin",
    "ubuntu",
    "debian",
    "runner",
    "jovyan",
    "vscode",
    "localhost",
    "local",
    "test",
    "work",
}
_SHORTEST_WORD, _SHORTEST_IN_BINARY, _MOST_FINDS = 3, 8, 10
_PATH = re.compile(r"(?<![\w/>.)])/(?:[^\s/'\"():,]+/)+([^\s/'\"():,]*)")
_URL_HOST = re.compile(r"(?<=://)(?!(localhost|127\.0\.0\.1)\b)[^/\s'\"]+")
_HOST_AND_PORT = re.compile(
    r"(?<![\w./-])(?!localhost|127\.0\.0\.1)(?:[0-9]+(?:\.[0-9]+){3}|(?![\w.-]+\.py:)[A-Za-z][\w.-]*(?=:[0-9]{4,5}\b))"
)
# In a setting it takes more to be a host: `a.b:Class` is an import path, and `1.2.3.4` within a text a version.
_PLAIN_HOST = re.compile(
    r"(?<![\w./-])(?!127\.0\.0\.1|[\w.-]+\.py:)[\w-]+(\.[\w-]+)+(?=:[0-9]{2,5}\b)|^(?!127\.)[0-9]+(\.[0-9]+){3}$"
)
_PATH_IN_CODE = r"(?<=['\"])/(?!(?:bin|dev|etc|lib|proc|sys|tmp|usr)/)[\w.-]+/[\w.-]+/"
_HOST_KEY = re.compile(r"(^|_)(address(es)?|host(name)?s?|servers?|endpoints?|brokers?)$", re.IGNORECASE)
_FREE_TEXT = ("error", "warnings")


class Anonymiser:
    def __init__(self, moves: Mapping[str, str], secrets: Collection[str], allowed: Collection[str]) -> None:
        """`moves` has the path that takes the place of each of the user's."""
        self._moves, self._secrets = dict(sorted(moves.items(), key=lambda move: -len(move[0]))), secrets
        ordinary = _COMMON | {word.lower() for word in allowed}
        names = [name for name in _own_names() if len(name) >= _SHORTEST_WORD and name.lower() not in ordinary]
        self._names = re.compile(
            "|".join(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])" for name in names) or "(?!)", re.IGNORECASE
        )
        folders = [folder for folder in (*moves, str(Path.home())) if len(Path(folder).parts) > 2]
        texts = [text for text in (*folders, *secrets) if text.lower() not in ordinary]
        homes = r"(?<![\w.])/(?:home|Users)/[\w.-]+/"
        self._in_text = re.compile("|".join([homes, *map(re.escape, texts), _PATH_IN_CODE]))
        self._ordinary = ordinary
        self._in_binary = re.compile(
            "|".join([homes, *(re.escape(x) for x in texts if len(x) >= _SHORTEST_IN_BINARY)]).encode()
        )
        self._finds: list[str] = []
        self._recorded_text = lru_cache(4096)(self.text)  # thousands of runs say the same

    def text(self, text: str, *, is_free: bool = False) -> str:
        """In free text, such as an error, names are masked too."""
        text = masked_text(text, self._secrets)
        if "/" in text:
            for old, new in self._moves.items():
                text = re.sub(re.escape(old) + r"(?![\w.-])", lambda _, new=new: new, text) if old in text else text  # type: ignore[misc]
            text = _PATH.sub(r".../\1", _URL_HOST.sub("host", text))
        return self._names.sub(MASK, _HOST_AND_PORT.sub("host", text)) if is_free else _PLAIN_HOST.sub("host", text)

    def data(self, value: Any) -> Any:
        return self._data(masked(value), "")

    def _data(self, value: Any, key: str) -> Any:
        if key == "versions":
            return value
        if isinstance(value, dict):
            return {self._recorded_text(name): self._data(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._data(item, key) for item in value]
        if isinstance(value, str) and _HOST_KEY.search(key) and not value.isdecimal() and "${" not in value:
            return re.sub(r"[^/:]+(?=(:[0-9]+)?(/.*)?$)", "localhost", self.text(value), count=1)
        return self._recorded_text(value, is_free=key in _FREE_TEXT) if isinstance(value, str) else value

    def inspect(self, place: str, content: bytes) -> None:
        """`place` is what the user knows it as."""
        if b"\0" in content:
            if found := self._in_binary.search(content):
                self._finds.append(f"{place}: holds {self._shown(found[0].decode(errors='replace'))}.")
            return
        text = content.decode(errors="replace")
        telling = (each for each in self._in_text.finditer(text) if each[0].lower() not in self._ordinary)
        if match := next(telling, None) or self._names.search(text):
            self._finds.append(f"{place}:{text.count(chr(10), 0, match.start()) + 1}: holds {self._shown(match[0])}.")

    def _shown(self, found: str) -> str:
        return "a secret" if found in self._secrets else f"'{found}'"

    def require_nothing_found(self) -> None:
        if self._finds:
            mend = (
                "Reviewers could tell who you are from that, so no bundle was written. Take it out: comments and "
                "docstrings can change without new runs. If it is an ordinary word there, give `--allow WORD`."
            )
            raise InputError(*list(dict.fromkeys(self._finds))[:_MOST_FINDS], mend)


def _own_names() -> set[str]:
    names = {socket.gethostname(), socket.gethostname().partition(".")[0]}
    with suppress(KeyError, OSError):  # a container's user may have no name
        names.add(getpass.getuser())
    for key in ("user.name", "user.email"):
        with suppress(OSError, subprocess.SubprocessError):
            names.add(subprocess.run(["git", "config", key], capture_output=True, text=True, timeout=20).stdout.strip())
    return names
