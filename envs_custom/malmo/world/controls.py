"""What the movement commands do to a body."""

from collections.abc import Callable

from rlathlon.envs_custom.malmo.mission.commands import ABSOLUTE, COMPASS, CONTINUOUS, DISCRETE, Command, Handler
from rlathlon.envs_custom.malmo.mission.rules import TICK_MILLISECONDS
from rlathlon.envs_custom.malmo.world.body import Body, X, Y, Z

_FACINGS = [COMPASS[way] for way in ("south", "west", "north", "east")]  # at a yaw of 0, 90, 180 and 270
_STRIDES = {verb + way: stride for verb in ("move", "jump") for way, stride in COMPASS.items()}
_TELEPORTS = {"tpx": [X], "tpy": [Y], "tpz": [Z], "tp": [X, Y, Z]}
_INERTIA_TICKS = 6


def _sign(number: float) -> int:
    return (number > 0) - (number < 0)


def _clip(number: float, limit: float) -> float:
    return max(-limit, min(limit, number))


class Controls:
    """`bump` is called while a blocked discrete move stands at the wall."""

    def __init__(self, body: Body, bump: Callable[[], None]) -> None:
        self._body, self._bump = body, bump
        self._held = {"move": 0.0, "strafe": 0.0, "turn": 0.0, "pitch": 0.0, "jump": 0.0, "crouch": 0.0}
        self._forward = self._degrees_a_tick = 0.0
        self._ticks_held = 0

    def execute(self, command: Command) -> None:
        handler, verb, numbers = command
        if handler.kind == DISCRETE:
            self._discrete(handler, verb, _sign(numbers[0]) if numbers else 0)
        elif handler.kind == CONTINUOUS and verb in self._held:
            if verb == "move" and _clip(numbers[0], 1) != self._held[verb]:
                self._ticks_held = 0
            self._held[verb] = float(numbers[0] == 1) if verb in ("jump", "crouch") else _clip(numbers[0], 1)
            self._degrees_a_tick = handler.turn_speed * TICK_MILLISECONDS / 1000
        elif handler.kind == ABSOLUTE:
            self._absolute(verb, numbers)

    def tick(self) -> None:
        body, held = self._body, self._held
        if self._forward != held["move"]:
            self._ticks_held += 1
            share = self._ticks_held / _INERTIA_TICKS
            self._forward = held["move"] if share >= 1 else self._forward + (held["move"] - self._forward) * share
        if self._degrees_a_tick:
            body.yaw += held["turn"] * self._degrees_a_tick
            body.pitch = _clip(body.pitch + held["pitch"] * self._degrees_a_tick, 90.0)
        body.tick(self._forward, held["strafe"], jumps=held["jump"] > 0, crouches=held["crouch"] > 0)

    def _absolute(self, verb: str, numbers: list[float]) -> None:
        if verb == "setyaw":
            self._body.yaw = numbers[0]
        elif verb == "setpitch":
            self._body.pitch = _clip(numbers[0], 90.0)
        else:
            for axis, number in zip(_TELEPORTS[verb], numbers, strict=True):
                self._body.teleport(axis, number)

    def _discrete(self, handler: Handler, verb: str, sign: int) -> None:
        body, (east, south) = self._body, _STRIDES.get(verb, (0, 0))
        if verb not in _STRIDES:
            facing = int((body.yaw + 45) / 90)  # towards zero, as in Malmo, where a yaw of -90 is south
            if verb == "turn":
                body.yaw = 90.0 * ((facing + sign) % 4)
            elif verb == "look":
                body.pitch = _clip(body.pitch + 45 * sign, 90.0)
            elif verb.endswith(("move", "strafe")):
                east, south = (sign * part for part in _FACINGS[(facing + verb.endswith("strafe")) % 4])
        axis, way, jumps = X if east else Z, east or south, verb.startswith("jump")
        if way or jumps:
            self._stride(handler, axis, way, jumps=jumps or (handler.auto_jump and body.is_blocked(axis, way)))

    def _stride(self, handler: Handler, axis: int, way: int, *, jumps: bool) -> None:
        body, place = self._body, self._body.place
        before = place[axis]
        if jumps:
            body.slide(Y, 1)
        body.slide(axis, way)
        if handler.auto_fall:
            body.drop()
        # Malmo takes any move that does not end at a cell's centre for a blocked one.
        if abs(place[X] % 1 - 0.5) + abs(place[Z] % 1 - 0.5) > 0.01:
            self._bump()
            place[axis] = before
        body.travelled += abs(place[axis] - before)
