"""Moves a game's state between MinAtar's objects and a record whose fields have the names of their attributes."""

import importlib
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from rlathlon.common.simulators import Simulator
from rlathlon.envs_custom.compiled.minatar.parts import FIRE, SIDE

_KNOWN_VERSION = "1.0.15"
_MOST_THINGS = 128  # in one of Seaquest's lists. One comes in a step at most, and none stays for over 60 steps


class _Attributes(NamedTuple):
    numbers: str
    planes: tuple[str, ...] = ()
    lanes: tuple[str, ...] = ()  # lists of eight things, or None in their place
    lists: tuple[tuple[str, int], ...] = ()  # of any length, with the count of numbers in each thing


_GAMES = {
    "asterix": _Attributes(
        "player_x player_y spawn_speed spawn_timer move_speed move_timer ramp_timer ramp_index ramping",
        lanes=("entities",),
    ),
    "breakout": _Attributes("pos ball_x ball_y ball_dir last_x last_y strike", planes=("brick_map",)),
    "freeway": _Attributes("pos move_timer terminate_timer", lanes=("cars",)),
    "seaquest": _Attributes(
        "oxygen diver_count sub_x sub_y sub_or e_spawn_speed e_spawn_timer d_spawn_timer move_speed ramp_index "
        "shot_timer surface ramping",
        lists=(("f_bullets", 3), ("e_bullets", 3), ("e_fish", 4), ("e_subs", 5), ("divers", 4)),
    ),
    "space_invaders": _Attributes(
        "pos alien_dir enemy_move_interval alien_move_timer alien_shot_timer ramp_index shot_timer ramping",
        planes=("f_bullet_map", "e_bullet_map", "alien_map"),
    ),
}


@cache
def _layout(name: str) -> np.dtype[Any]:
    kept = _GAMES[name]
    fields: list[Any] = [(number, int) for number in ("button", "terminal", *kept.numbers.split())]
    fields += [("stickiness", float), ("buttons", int, FIRE + 1), *((lanes, int, (8, 4)) for lanes in kept.lanes)]
    fields += [(plane, float, (SIDE, SIDE)) for plane in kept.planes]
    return np.dtype([*fields, *((table, int, (1 + _MOST_THINGS, width)) for table, width in kept.lists)], align=True)


@cache
def _is_known_version() -> bool:
    return metadata.version("minatar") == _KNOWN_VERSION


class MinAtarSimulator(Simulator):
    def __init__(self, env: Any, game: Any, buttons: Sequence[int]) -> None:
        """`game` is a `minatar.Environment`, and `buttons` has MinAtar's action for each of `env`'s."""
        kernels = importlib.import_module(f"{__package__}.{game.env_name}")
        super().__init__(env, kernels.advance, np.zeros(1, _layout(game.env_name)))
        self._game, self._kept, self._fields = game, _GAMES[game.env_name], self.record[0]
        self._names = ["terminal", *self._kept.numbers.split()]
        self._numbers, self._read = self.record.view(np.int64)[: 1 + len(self._names)], attrgetter(*self._names)
        self._fields["buttons"][: len(buttons)] = buttons

    def is_faithful(self) -> bool:
        game = self._game
        is_patched = any(getattr(each.act, "__module__", None) != type(each).__module__ for each in (game, game.env))
        return _is_known_version() and not is_patched and game.random is game.env.random and not game.env.terminal

    def bits(self) -> np.random.BitGenerator:
        return self._game.random._bit_generator  # type: ignore[no-any-return]

    def load(self) -> None:
        rules, fields = self._game.env, self._fields
        self._numbers[:], fields["stickiness"] = (
            (self._game.last_action, *self._read(rules)),
            self._game.sticky_action_prob,
        )
        for name in self._kept.planes:
            fields[name] = getattr(rules, name)
        for name in self._kept.lanes:
            fields[name] = [thing or (0, 0, 0, 0) for thing in getattr(rules, name)]
        for name, _ in self._kept.lists:
            table, things = fields[name], getattr(rules, name)
            table[0, 0] = len(things)
            if things:
                table[1 : 1 + len(things)] = things

    def store(self) -> None:
        rules, fields = self._game.env, self._fields
        self._game.last_action, *numbers = self._numbers.tolist()
        vars(rules).update(zip(self._names, numbers, strict=True))
        for name in self._kept.planes:
            setattr(rules, name, fields[name].copy())
        for name in self._kept.lanes:
            setattr(rules, name, [thing if any(thing) else None for thing in fields[name].tolist()])
        for name, _ in self._kept.lists:
            setattr(rules, name, fields[name][1 : 1 + fields[name][0, 0]].tolist())
