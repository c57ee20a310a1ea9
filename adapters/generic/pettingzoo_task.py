"""Finds a PettingZoo game by its registered id or by an import path."""

import re
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Literal

from rlathlon.adapters.generic.imported_task import ImportedTask
from rlathlon.common.errors import InputError, suggest

_REGISTERED_ID = re.compile(r"\w+/[\w-]+")


def full_path(path: str, factory: str) -> str | None:
    """`classic/go-v6` and `module:function` stand as they are, and a dotted module gets its usual function."""
    if ":" in path or _REGISTERED_ID.fullmatch(path):
        return path
    return f"{path}:{factory}" if "." in path else None


class PettingZooTask(ImportedTask):
    packages = ("gymnasium", "pettingzoo")
    api: ClassVar[Literal["aec", "parallel"]]

    def _registration(self) -> Any:
        """None for an import path."""
        import pettingzoo

        if ":" in self._path:
            return None
        try:
            return pettingzoo.spec(self.api, self._path)
        except Exception:
            hint = suggest(self._path, getattr(pettingzoo, f"{self.api}_registry"))
            raise InputError(f"{self.id}: PettingZoo has no such {self.api} game. {hint}") from None

    def creator(self) -> Callable[..., Any]:
        registration = self._registration()
        entry_point = self._path if registration is None else registration.entry_point
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of its versioned modules
            return entry_point if callable(entry_point) else self._import(entry_point)  # type: ignore[no-any-return]

    def _game(self, render_mode: str | None) -> Any:
        import pettingzoo

        arguments = self._arguments | ({"render_mode": render_mode} if render_mode else {})
        creator, registration = self.creator(), self._registration()
        game = creator(**arguments) if registration is None else pettingzoo.make(self.api, registration, **arguments)
        is_turn_based = isinstance(game, pettingzoo.AECEnv)
        if not is_turn_based and not isinstance(game, pettingzoo.ParallelEnv):
            raise InputError(f"{self.id}: it makes a {type(game).__name__}, which is not a PettingZoo environment.")
        if is_turn_based != (self.api == "aec"):
            kind, family = ("turn-based", "board") if is_turn_based else ("parallel", "parallel")
            raise InputError(f"{self.id}: this game is {kind}. Write it as {family}/{self._path}.")
        return game
