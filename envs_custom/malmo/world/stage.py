"""All that is settled when an episode begins: the world, the start, and what its mazes add to the mission."""

import math
import zlib
from dataclasses import dataclass, field

import numpy as np

from rlathlon.envs_custom.malmo.mission.blocks import AIR, EMPTY, Block, block
from rlathlon.envs_custom.malmo.mission.drawing import HEIGHT, Cuboid
from rlathlon.envs_custom.malmo.mission.maze import Material, Maze
from rlathlon.envs_custom.malmo.mission.reading import SUBSTITUTE_REACH, Mission
from rlathlon.envs_custom.malmo.mission.rules import Marker, Point
from rlathlon.envs_custom.malmo.world.cells import World
from rlathlon.envs_custom.malmo.world.java_random import JavaRandom
from rlathlon.envs_custom.malmo.world.terrain import ROCK, TURF, Terrain, rolling_hills

_USUAL_START = (0.5, 64.0, 0.5)
_IN_ITS_ABSENCE = {"OptimalPath": "Path", "Subgoal": "OptimalPath"}


@dataclass
class _Plan:
    start: Point | None
    endings: list[Marker]
    subgoals: list[Marker]
    shapes: list[Cuboid] = field(default_factory=list)


class Stage:
    """`chance` settles what the mission leaves open. `terrain` lies under what the mission draws."""

    def __init__(self, mission: Mission, chance: int, terrain: Terrain | None = None) -> None:
        plan, layers = _Plan(mission.start, list(mission.rules.place_endings), mission.senses.subgoals), mission.layers
        if mission.natural_world:
            seed, (x, y, z) = mission.natural_world.attributes.get("seed"), map(math.floor, plan.start or _USUAL_START)
            generator = np.random.default_rng(zlib.crc32(seed.encode()) if seed else chance)
            ground = min(max(y - 1, 0), 250)
            terrain, layers = rolling_hills(generator, (x, ground, z), SUBSTITUTE_REACH), [ROCK] * ground + [TURF]
        for part in mission.decorations:
            if isinstance(part, Maze):
                _build_maze(part, part.seeds_for(chance), plan)
            else:
                plan.shapes.append(part)
        self.world = world = World(layers, terrain, plan.shapes)
        self.start, self.endings, self.subgoals = plan.start or _on_top(world), plan.endings, plan.subgoals
        # For each of the world's blocks, the rules that it sets off.
        self.touch_rewards, self.touch_endings = (
            [[(index, rule) for index, rule in enumerate(rules) if rule.matches(each)] for each in world.blocks]
            for rules in (mission.rules.touch_rewards, mission.rules.touch_endings)
        )


def is_left_to_chance(mission: Mission) -> bool:
    has_any_hills = mission.natural_world is not None and not mission.natural_world.attributes.get("seed")
    return has_any_hills or any(maze.is_random for maze in mission.mazes)


def _on_top(world: World) -> Point:
    return 0.5, next((y + 1.0 for y in reversed(range(HEIGHT)) if world.kinds[world.at(0, y, 0)] != EMPTY), 0.0), 0.5


def _build_maze(maze: Maze, seeds: list[int], plan: _Plan) -> None:
    from rlathlon.envs_custom.malmo.world.maze_layout import corners, lay_out  # numba takes a while to import

    layout_random, material_random = JavaRandom(seeds[0]), JavaRandom(seeds[-1])
    blocks = {part: _draw_block(material, material_random) for part, material in maze.materials.items()}
    heights = {part: _draw_height(each, layout_random) for part, each in maze.materials.items() if part != "Floor"}
    for part, other in _IN_ITS_ABSENCE.items():
        blocks[part], heights[part] = blocks.get(part, blocks[other]), heights.get(part, heights[other])
    layout = lay_out(maze, layout_random)
    turns = corners(layout, maze.width, has_walls=heights["Gap"] > heights["OptimalPath"] and blocks["Gap"] != AIR)
    parts = dict.fromkeys(layout.path, "OptimalPath") | dict.fromkeys(turns, "Subgoal")
    parts |= {turns[0]: "Start", turns[-1]: "End"}

    (west, floor, north), (east, _, south), scale = maze.origin, maze.room.high, maze.scale
    plan.shapes.append(Cuboid(maze.origin, (east, floor + max(maze.height - 1, 0), south), AIR))
    plan.shapes.append(Cuboid(maze.origin, (east, floor, south), blocks["Floor"]))
    for index, is_open in enumerate(layout.is_open):
        row, column = divmod(index, maze.width)
        part, x, z = parts.get((column, row), "Path" if is_open else "Gap"), west + column * scale, north + row * scale
        if heights[part] > 0:
            far_corner = (x + scale - 1, floor + heights[part], z + scale - 1)
            plan.shapes.append(Cuboid((x, floor + 1, z), far_corner, blocks[part]))

    level = floor + 1.0 + heights["OptimalPath"]
    points = [(west + scale * (x + 0.5), level, north + scale * (z + 0.5)) for x, z in turns]
    plan.start = points[0][0], floor + 1.0 + heights["Start"], points[0][2]
    if maze.ending is not None:
        plan.endings.append(Marker(points[-1], 0.5 + scale / 2, maze.ending))
    if maze.navigates:
        plan.subgoals = [Marker(point, 1.0, f"MazeSubpoint_{number}") for number, point in enumerate(points, 1)]


def _draw_block(material: Material, random: JavaRandom) -> Block:
    name = material.names[random.below(len(material.names))] if material.names else "air"
    colour = material.colours[random.below(len(material.colours))] if material.colours else "WHITE"
    if material.variants:
        random.below(material.variants)
    return block(name, colour)


def _draw_height(material: Material, random: JavaRandom) -> int:
    spread = material.height_variance
    return material.height + (random.below(2 * spread + 1) - spread if spread else 0)
