"""PettingZoo's turn-based games, seen from one seat. An opponent plays all the others."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from rlathlon.adapters.abilities import HasOpponents, HasVariants
from rlathlon.adapters.family import Family
from rlathlon.adapters.generic.pettingzoo_task import PettingZooTask, full_path
from rlathlon.adapters.task import Env, Reference, ScoreRange, Task
from rlathlon.common.errors import SettingsError, suggest

_GAMES = {"TicTacToe": "classic/tictactoe-v3", "ConnectFour": "classic/connect_four-v3"}
_FIXED_OPPONENTS = ("random", "scripted")
_CHOICES = {
    "opponent": (*_FIXED_OPPONENTS, "self"),
    "scored_against": (None, *_FIXED_OPPONENTS),
    "side": ("either", "first", "second"),
    "actions": ("discrete", "continuous"),
}
_SELF_PLAY = {"snapshot_every": "every", "snapshots": "keep", "snapshot_noise": "noise"}


@dataclasses.dataclass(frozen=True)
class BoardOptions:
    opponent: str = "random"
    scored_against: str | None = None  # None: `opponent`, or in self-play the random one
    side: str = "either"
    actions: str = "discrete"
    snapshot_every: int = 10_000
    snapshots: int = 20
    snapshot_noise: float = 0.1  # a snapshot's chance of a random move, without which it plays one game only

    def __post_init__(self) -> None:
        problems = {
            name: f"there is no '{value}'. {suggest(value, filter(None, choices))}"
            for name, choices in _CHOICES.items()
            if (value := getattr(self, name)) not in choices
        }
        problems |= {name: "must be at least 1." for name in ("snapshot_every", "snapshots") if getattr(self, name) < 1}
        if not 0 <= self.snapshot_noise <= 1:
            problems["snapshot_noise"] = "must be between 0 and 1."
        if problems:
            raise SettingsError(problems)


class BoardTask(PettingZooTask, HasOpponents, HasVariants):
    """Any game with masks. It has no scripted opponent."""

    api, own_options = "aec", BoardOptions
    training_only = ("opponent", "actions", *_SELF_PLAY)
    fixed_opponents: tuple[str, ...] = ("random",)

    def __init__(self, task_id: str, path: str, options: Mapping[str, Any]) -> None:
        super().__init__(task_id, path, options)
        usual = "random" if self._own.opponent == "self" else self._own.opponent
        self._scored_against: str = self._own.scored_against or usual
        for name in ("opponent", "scored_against"):
            if getattr(self._own, name) == "scripted" and "scripted" not in self.fixed_opponents:
                raise SettingsError({name: "only tic-tac-toe and Connect Four have a scripted player. Take random."})

    def make(self, render_mode: str | None = None) -> Env:
        return self._seat(self._scored_against, render_mode)

    def make_training(self) -> Env:
        return self._seat(self._own.opponent, None)

    def _seat(self, opponent: str, render_mode: str | None) -> Env:
        from rlathlon.adapters.families.board_env import Seat
        from rlathlon.adapters.families.board_players import SCRIPTED, random_move

        player = None if opponent == "self" else SCRIPTED[self._path] if opponent == "scripted" else random_move
        is_continuous = self._own.actions == "continuous"
        return Seat(self._game(render_mode), player, self._own.side, is_continuous, self._time_limit)

    def continuous_options(self) -> dict[str, Any]:
        return {"actions": "continuous"}

    def scoring_options(self) -> dict[str, Any]:
        return {"scored_against": self._scored_against}

    def self_play(self) -> dict[str, Any] | None:
        if self._own.opponent != "self":
            return None
        return {argument: getattr(self._own, option) for option, argument in _SELF_PLAY.items()}

    def variants(self) -> Mapping[str, Task]:
        options = {name: self.options | {"scored_against": name} for name in self.fixed_opponents}
        return {f"against_{name}": type(self)(self.id, self._path, own) for name, own in options.items()}

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"options": self.options | self.scoring_options()}

    def protocol(self) -> dict[str, Any]:
        protocol = super().protocol()
        return protocol | {"options": protocol["options"] | self.scoring_options()}

    def rules(self) -> dict[str, Any]:
        return super().rules() | {"illegal_move": "loses the game"}


class KnownBoardTask(BoardTask):
    fixed_opponents, resumes_exactly = _FIXED_OPPONENTS, True

    def __init__(self, task_id: str, path: str, options: Mapping[str, Any]) -> None:
        super().__init__(task_id, path, options)
        if unknown := self._arguments:
            known = self.default_options()
            raise SettingsError({name: f"no such setting. {suggest(name, known)}" for name in unknown})

    def _game(self, render_mode: str | None) -> Any:
        return super()._game(render_mode).unwrapped  # its checks take most of a move's time, and `Seat` has its own

    def score_range(self) -> ScoreRange:
        return ScoreRange(-1, 1)

    def reference(self) -> Reference | None:
        if self._scored_against != "random" or self.options.keys() - {"scored_against", *self.training_only}:
            return None
        return Reference("random: legal moves, from either side, which is 0 by symmetry", random=0.0)


def _known_task(name: str, options: Mapping[str, Any]) -> Task:
    return KnownBoardTask(f"board/{name}", _GAMES[name], options)


def imported_task(path: str, options: Mapping[str, Any]) -> Task | None:
    for name, registered in _GAMES.items():
        if path == registered:
            return _known_task(name, options)
    return None if (full := full_path(path, "env")) is None else BoardTask(f"board/{full}", full, options)


FAMILY = Family("board", lambda: list(_GAMES), _known_task)
