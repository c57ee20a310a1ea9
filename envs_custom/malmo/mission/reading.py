"""A whole mission."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from rlathlon.common.errors import InputError, SettingsError
from rlathlon.common.files import as_text
from rlathlon.envs_custom.malmo.mission.blocks import Block
from rlathlon.envs_custom.malmo.mission.commands import Commands, read_commands
from rlathlon.envs_custom.malmo.mission.document import MOST_BYTES, TEXT, Node, parse
from rlathlon.envs_custom.malmo.mission.drawing import HEIGHT, Cell, Cuboid, read_drawing, read_layers
from rlathlon.envs_custom.malmo.mission.findings import Findings
from rlathlon.envs_custom.malmo.mission.maze import Maze, read_maze
from rlathlon.envs_custom.malmo.mission.rules import Point, Rules, read_rules
from rlathlon.envs_custom.malmo.mission.senses import Senses, read_senses

SUBSTITUTE_REACH = 96  # blocks around the start
_MOST_CELLS, _MOST_WORK, _MOST_SHAPES, _MOST_MAZES = 2**25, 2**29, 300_000, 16
_MOST_REFUSALS = 10


@dataclass(frozen=True)
class Mission:
    document: Node
    name: str
    is_creative: bool
    start: Point | None
    yaw: float
    pitch: float
    start_time: int
    time_passes: bool
    layers: list[Block]
    natural_world: Node | None  # its DefaultWorldGenerator
    decorations: list[Cuboid | Maze]
    commands: Commands
    senses: Senses
    rules: Rules
    findings: Findings

    @property
    def mazes(self) -> list[Maze]:
        return [part for part in self.decorations if isinstance(part, Maze)]

    @property
    def navigates(self) -> bool:
        return bool(self.senses.subgoals) or any(maze.navigates for maze in self.mazes)

    def require_embeddable(self, *, substitute_terrain: bool) -> None:
        """Raises InputError, which names all that stands in the way."""
        findings = Findings(dict(self.findings.refusals))
        if self.natural_world and not substitute_terrain:
            mend = "It is Minecraft's own terrain. Set `substitute_terrain` to play on hills of ours instead."
            findings.refuse(self.natural_world, "DefaultWorldGenerator", mend)
        if findings.refusals:
            raise InputError(*islice(findings.refusals.values(), _MOST_REFUSALS))

    def notice(self) -> str | None:
        names = ", ".join(self.findings.passed_over)
        return f"the embedded world is not Minecraft, and passes over {names}." if names else None


def bounds(shapes: Sequence[Cuboid]) -> tuple[Cell, Cell]:
    """The lowest corner and the size of a box that holds what lies between the world's floor and its sky."""
    inside = [shape for shape in shapes if shape.high[1] >= 0 and shape.low[1] < HEIGHT]
    if not inside:
        return (0, 0, 0), (0, 0, 0)
    x, y, z = map(min, zip(*(shape.low for shape in inside), strict=True))
    east, top, south = map(max, zip(*(shape.high for shape in inside), strict=True))
    return (x, max(y, 0), z), (east - x + 1, min(top, HEIGHT - 1) - max(y, 0) + 1, south - z + 1)


def load_mission(mission: str | os.PathLike[str]) -> Mission:
    """From a file, or from XML itself. Raises InputError."""
    if isinstance(mission, str) and mission.lstrip("\ufeff \t\r\n").startswith("<"):
        return read_mission(parse(mission, "mission"))
    try:
        with Path(mission).expanduser().open("rb") as file:
            content = file.read(2 * MOST_BYTES + 4)
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SettingsError({"mission": f"{str(mission)[:200]} cannot be read ({cause}). Name an XML file."}) from error
    return read_mission(parse(as_text(content), str(mission)))


def read_mission(document: Node) -> Mission:
    root = document.required("Mission") if document.tag == "MissionInit" else document
    if root.tag != "Mission":
        raise root.problem("is not a Malmo mission, which begins with <Mission>.")
    if len(agents := root.every("AgentSection")) > 1:
        raise agents[1].problem("only missions for one agent are supported. Remove the others.")
    findings, agent, server = Findings(), root.required("AgentSection"), root.required("ServerSection")
    world, handlers = server.required("ServerHandlers"), agent.required("AgentHandlers")
    start = agent.or_empty("AgentStart")
    placement, conditions = start.optional("Placement"), server.or_empty("ServerInitialConditions")
    _pass_over_the_cosmetic(root, conditions, start, findings)
    if (mode := agent.choice("mode", ("Survival", "Creative", "Adventure", "Spectator"), "Survival")) == "Spectator":
        findings.refuse(agent, "the mode Spectator")
    flat, natural = world.optional("FlatWorldGenerator"), world.optional("DefaultWorldGenerator")
    time = conditions.or_empty("Time")
    if sum(node.tag.endswith("Generator") for node in world.children) != 1:
        raise world.problem("needs exactly one world generator, such as <FlatWorldGenerator/>.")
    if natural:
        natural.pass_over("seed", "forceReset", "destroyAfterUse")
    mission = Mission(
        document=root,
        name=agent.or_empty("Name").text,
        is_creative=mode == "Creative",
        start=placement.point() if placement else None,
        yaw=placement.number("yaw", 0, -360, 360) if placement else 0.0,
        pitch=placement.number("pitch", 0, -90, 90) if placement else 0.0,
        start_time=time.or_empty("StartTime").integer(TEXT, 0, 0, 23_999),
        time_passes=time.or_empty("AllowPassageOfTime").flag(TEXT, True),
        layers=read_layers(flat, findings) if flat else [],
        natural_world=natural,
        decorations=_read_decorations(world, findings),
        commands=read_commands(handlers, findings),
        senses=read_senses(handlers, findings),
        rules=read_rules(handlers, world, findings),
        findings=findings,
    )
    _check_size(mission, world)
    for node, name in root.unread():
        findings.refuse(node, name)
    return mission


def _pass_over_the_cosmetic(root: Node, conditions: Node, start: Node, findings: Findings) -> None:
    root.pass_over("SchemaVersion")
    root.or_empty("About").pass_over()
    findings.pass_over(root.or_empty("ModSettings"), "MsPerTick", "PrioritiseOffscreenRendering")
    findings.pass_over(conditions, "Weather", "AllowedMobs")
    if conditions.or_empty("AllowSpawning").flag(TEXT, False):
        findings.passed_over["AllowSpawning"] = None
    start.every("Inventory", "EnderBoxInventory")  # what they hold stays unread


def _read_decorations(world: Node, findings: Findings) -> list[Cuboid | Maze]:
    decorations: list[Cuboid | Maze] = []
    if len(mazes := world.every("MazeDecorator")) > _MOST_MAZES:
        raise mazes[_MOST_MAZES].problem(f"there may be {_MOST_MAZES} at most. Remove some.")
    for node in world.every("DrawingDecorator", "MazeDecorator"):
        found = [read_maze(node, findings)] if node.tag == "MazeDecorator" else read_drawing(node, findings)
        decorations += islice(found, _MOST_SHAPES + 1 - len(decorations))
        if len(decorations) > _MOST_SHAPES:
            raise node.problem(f"draws over {_MOST_SHAPES:,} blocks and columns one by one. Use DrawCuboid.")
    return decorations


def _check_size(mission: Mission, world: Node) -> None:
    shapes = [part.room if isinstance(part, Maze) else part for part in mission.decorations]
    if mission.natural_world:
        x, _, z = map(math.floor, mission.start or (0, 0, 0))
        reach = SUBSTITUTE_REACH
        shapes.append(Cuboid((x - reach, 0, z - reach), (x + reach, HEIGHT - 1, z + reach), Block("air")))
    size = bounds(shapes)[1]
    if math.prod(size) > _MOST_CELLS:
        mend = f"All that is drawn must fit in a box of {_MOST_CELLS:,} cells."
        mission.findings.refuse(world, f"a world of {'x'.join(map(str, size))} blocks", mend)
    elif sum(math.prod(bounds([shape])[1]) for shape in shapes if shape.low != shape.high) > _MOST_WORK:
        mission.findings.refuse(world, f"drawing over {_MOST_WORK:,} blocks", "Draw fewer large cuboids.")
