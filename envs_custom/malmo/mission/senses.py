"""A mission's observation and video producers."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from rlathlon.envs_custom.malmo.mission.document import TEXT, Node
from rlathlon.envs_custom.malmo.mission.drawing import Cell
from rlathlon.envs_custom.malmo.mission.findings import Findings
from rlathlon.envs_custom.malmo.mission.rules import Marker, Point, read_marker

_MOST_CELLS, _LARGEST_SIDE = 100_000, 4096


class Grid(NamedTuple):
    name: str
    low: Cell
    size: Cell
    is_absolute: bool


class Video(NamedTuple):
    height: int
    width: int
    channels: int  # 4 with depth


SMALL_VIDEO = Video(120, 160, 3)  # MalmoEnv needs one, also for a mission that has none


@dataclass(frozen=True)
class Senses:
    has_stats: bool
    grids: list[Grid]
    distances: dict[str, Point]  # by their keys in an observation
    subgoals: list[Marker]
    video: Video | None


def read_senses(agent: Node, findings: Findings) -> Senses:
    def entries(handler: str, tag: str) -> list[Node]:
        return [entry for node in agent.every(handler) for entry in node.every(tag)]

    grids: dict[str, Grid] = {}
    for node in entries("ObservationFromGrid", "Grid"):
        if (grid := _grid(node)).name in grids:
            raise node.problem("another grid has this name. Rename one.", "name")
        grids[grid.name] = grid
        if sum(math.prod(each.size) for each in grids.values()) > _MOST_CELLS or len(grids) > 100:
            raise node.problem(f"there may be 100 grids, with {_MOST_CELLS:,} cells in all. Make them smaller.")
    markers, video = entries("ObservationFromDistance", "Marker"), agent.optional("VideoProducer")
    return Senses(
        has_stats=bool(agent.every("ObservationFromFullStats")),
        grids=list(grids.values()),
        distances={f"distanceFrom{node.string('name').strip()}": node.point() for node in markers},
        subgoals=list(map(read_marker, entries("ObservationFromSubgoalPositionList", "Point"))),
        video=_video(video, findings) if video else None,
    )


def _grid(node: Node) -> Grid:
    (x, y, z), (east, top, south) = (map(int, node.required(corner).point()) for corner in ("min", "max"))
    size = east - x + 1, top - y + 1, south - z + 1
    if min(size) < 1:
        raise node.problem("its max lies below its min. Swap them.")
    return Grid(node.string("name"), (x, y, z), size, node.flag("absoluteCoords", False))


def _video(node: Node, findings: Findings) -> Video:
    findings.pass_over(node, "DepthScaling")
    if node.integer("viewpoint", 0, 0, 2):
        findings.refuse(node, "VideoProducer viewpoint")
    height, width = (node.required(side).integer(TEXT, low=1, high=_LARGEST_SIDE) for side in ("Height", "Width"))
    return Video(height, width, 3 + node.flag("want_depth", False))
