"""A player's body among the blocks. Its constants are Minecraft's as commonly known, and were never held against it."""

from itertools import product
from math import ceil, cos, floor, hypot, radians, sin

from rlathlon.envs_custom.malmo.mission.blocks import EMPTY, LAVA, SEE_THROUGH, SLIPPERY, SOLID, WATER
from rlathlon.envs_custom.malmo.mission.rules import Point
from rlathlon.envs_custom.malmo.world.cells import World

X, Y, Z = range(3)
FULL_LIFE, EYE_HEIGHT, SAFE_FALL = 20.0, 1.62, 3

_HALF_WIDTH, _HEIGHT, _REACH, _HAIR = 0.3, 1.8, 0.001, 1e-7
_LOW, _HIGH = (-_HALF_WIDTH, 0.0, -_HALF_WIDTH), (_HALF_WIDTH, _HEIGHT, _HALF_WIDTH)
# In blocks and ticks. They give a walk of 4.3 blocks a second, and a jump of 1.25 blocks.
_GRAVITY, _FALL_DRAG, _JUMP_SPEED, _SLOWEST = 0.08, 0.98, 0.42, 0.003
_GROUND_PUSH, _AIR_PUSH, _GROUND_DRAG, _ICE_DRAG, _AIR_DRAG = 0.098, 0.0196, 0.546, 0.8918, 0.91
_LIQUID_DRAG, _SINKING, _SWIMMING, _CLIMBING_OUT = {WATER: 0.8, LAVA: 0.5}, 0.02, 0.04, 0.3
_FULL_AIR, _BURNING_TICKS, _TICKS_BETWEEN_HARMS, _VOID, _LONGEST_DROP = 300, 300, 10, -64, 256


class Body:
    """`place` is that of its feet. `touched` has each cell that it touches, with the number of its block."""

    def __init__(self, world: World, place: Point, yaw: float, pitch: float, *, is_immortal: bool) -> None:
        self._world, self._is_immortal = world, is_immortal
        self.place, self.yaw, self.pitch = list(place), yaw, pitch
        self.life, self.air, self.travelled = FULL_LIFE, _FULL_AIR, 0.0
        self._speed, self._peak = [0.0, 0.0, 0.0], place[Y]
        self._burning = self._respite = 0
        self.feel()

    def feel(self) -> None:
        (x, y, z), at, kinds, reach = self.place, self._world.at, self._world.kinds, _HALF_WIDTH + _REACH
        if cell := self._own_cell():
            east, feet, south = cell
            self.touched = [(east, up, south, at(east, up, south)) for up in (feet - 1, feet, feet + 1)]
        else:
            self.touched = [
                (east, up, south, at(east, up, south))
                for east in range(floor(x - reach), floor(x + reach) + 1)
                for up in range(floor(y - _REACH), floor(y + _HEIGHT + _REACH) + 1)
                for south in range(floor(z - reach), floor(z + reach) + 1)
            ]
        self._liquid = EMPTY
        for _, up, _, number in self.touched:
            if kinds[number] > max(SOLID, self._liquid) and y - 0.6 < up <= y + 1.4:
                self._liquid = kinds[number]
        if self._liquid == WATER:
            self._peak = y

    def slide(self, axis: int, way: float) -> bool:
        """As far as the blocks allow. False if one stopped it."""
        place, at, kinds = self.place, self._world.at, self._world.kinds
        if way in (1, -1) and (own := self._own_cell()):
            own[axis] += int(way)
            if kinds[at(*own)] != SOLID != kinds[at(own[X], own[Y] + 1, own[Z])]:
                place[axis] += way
                return True
        if way > 0:
            edge, stop = place[axis] + _HIGH[axis] - _HAIR, -_HIGH[axis]
            layers = range(ceil(edge), ceil(edge + way))
        else:
            edge, stop = place[axis] + _LOW[axis] + _HAIR, 1 - _LOW[axis]
            layers = range(floor(edge) - 1, floor(edge + way) - 1, -1)
        (x, y, z), half = place, _HALF_WIDTH - _HAIR
        spans = [
            range(floor(x - half), floor(x + half) + 1),
            range(floor(y + _HAIR), floor(y + _HEIGHT - _HAIR) + 1),
            range(floor(z - half), floor(z + half) + 1),
        ]
        for layer in layers:
            spans[axis] = range(layer, layer + 1)
            for cell in product(*spans):
                if kinds[at(*cell)] == SOLID:
                    place[axis] = float(layer + stop)
                    return False
        place[axis] += way
        return True

    def is_blocked(self, axis: int, way: float) -> bool:
        before = self.place[axis]
        is_free, self.place[axis] = self.slide(axis, way), before
        return not is_free

    def drop(self) -> None:
        """To the ground, at once."""
        place, at, kinds = self.place, self._world.at, self._world.kinds
        self._peak, x, z, is_centred = max(self._peak, place[Y]), floor(place[X]), floor(place[Z]), self._own_cell()
        for _ in range(_LONGEST_DROP):
            below = kinds[at(x, floor(place[Y]) - 1, z)]
            if is_centred and below != SOLID:
                place[Y] -= 1
            elif is_centred or not self.slide(Y, -1):
                self._land()
                return
            if below == WATER:
                self._peak = place[Y]

    def teleport(self, axis: int, to: float) -> None:
        self.place[axis], self._speed[axis] = to, 0.0
        self._peak = self.place[Y]

    def tick(self, forward: float, rightward: float, *, jumps: bool, crouches: bool) -> None:
        if forward or rightward or jumps or any(self._speed) or not self._stands_squarely():
            self.feel()
            self._travel(forward, rightward, jumps=jumps, crouches=crouches)
        elif self._peak != self.place[Y]:
            self._land()
        self.feel()
        self._suffer()

    def _own_cell(self) -> list[int] | None:
        """That of its feet, if they are at the centre of its floor. Discrete moves then take short cuts."""
        x, y, z = self.place
        return [floor(x), int(y), floor(z)] if x % 1 == 0.5 == z % 1 and y % 1 == 0 else None

    def _stands_squarely(self) -> bool:
        x, y, z = self.place
        return y % 1 == 0 and self._world.kinds[self._world.at(floor(x), int(y) - 1, floor(z))] == SOLID

    def _travel(self, forward: float, rightward: float, *, jumps: bool, crouches: bool) -> None:
        speed, place, start = self._speed, self.place, self.place[::2]
        stands = speed[Y] <= 0 and self.is_blocked(Y, -_REACH)
        push, drag = _AIR_PUSH, _LIQUID_DRAG.get(self._liquid, _AIR_DRAG)
        if self._liquid:
            speed[Y] += _SWIMMING * jumps
        elif stands:
            below = self._world.blocks[self._world.at(floor(place[X]), floor(place[Y]) - 1, floor(place[Z]))]
            drag, speed[Y] = _ICE_DRAG if below.name in SLIPPERY else _GROUND_DRAG, _JUMP_SPEED * jumps
            push = _GROUND_PUSH * (_GROUND_DRAG / drag) ** 3
        push *= (0.3 if crouches else 1) / max(1, hypot(forward, rightward))
        south, west = cos(radians(self.yaw)), sin(radians(self.yaw))
        speed[X] -= push * (forward * west + rightward * south)
        speed[Z] += push * (forward * south - rightward * west)

        self._peak = max(self._peak, place[Y])
        if not self.slide(Y, speed[Y]):
            speed[Y] = 0.0
        if speed[Y] <= 0 and self.is_blocked(Y, -_HAIR * 2):
            self._land()
        hits_wall = False
        for axis in (X, Z):
            before = place[axis]
            if not self.slide(axis, speed[axis]):
                speed[axis], hits_wall = 0.0, True
            elif crouches and stands and not jumps and not self.is_blocked(Y, -0.6):  # it holds on at an edge
                place[axis], speed[axis] = before, 0.0
            speed[axis] *= drag if abs(speed[axis] * drag) >= _SLOWEST or forward or rightward else 0.0
        self.travelled += hypot(place[X] - start[0], place[Z] - start[1])

        if self._liquid:
            climbs_out = hits_wall and self._world.kinds[self._world.at(*map(floor, self._above(1.0)))] == EMPTY
            speed[Y] = _CLIMBING_OUT if climbs_out else speed[Y] * drag - _SINKING
        elif speed[Y] or not self.is_blocked(Y, -_HAIR * 2):
            speed[Y] = (speed[Y] - _GRAVITY) * _FALL_DRAG

    def _above(self, height: float) -> Point:
        return self.place[X], self.place[Y] + height, self.place[Z]

    def _land(self) -> None:
        if self._peak - self.place[Y] > SAFE_FALL:
            self.feel()  # water breaks the fall
            self._hurt(max(0, ceil(self._peak - self.place[Y] - SAFE_FALL - _HAIR)))
        self._peak, self._speed[Y] = self.place[Y], 0.0

    def _suffer(self) -> None:
        (x, y, z), world = self.place, self._world
        head = world.at(floor(x), floor(y + EYE_HEIGHT), floor(z))
        self._respite -= 1
        if not (head or self._liquid or self._burning or y < _VOID):
            self.air = _FULL_AIR
            return
        self.air = self.air - 1 if world.kinds[head] == WATER else _FULL_AIR
        self._burning = {WATER: 0, LAVA: _BURNING_TICKS}.get(self._liquid, max(0, self._burning - 1))
        harm = max(
            4 if self._liquid == LAVA or y < _VOID else 0,
            2 if self.air <= -20 else 0,
            world.kinds[head] == SOLID and world.blocks[head].name not in SEE_THROUGH,
            self._burning % 20 == 1,
        )
        self.air *= self.air > -20
        if harm and self._respite <= 0:
            self._respite = _TICKS_BETWEEN_HARMS
            self._hurt(harm, even_if_immortal=y < _VOID)

    def _hurt(self, damage: int, *, even_if_immortal: bool = False) -> None:
        if even_if_immortal or not self._is_immortal:
            self.life = max(0.0, self.life - damage)
