"""The document that starts a mission on a server."""

import dataclasses

from rlathlon.envs_custom.malmo.mission.document import Node
from rlathlon.envs_custom.malmo.mission.drawing import Cuboid
from rlathlon.envs_custom.malmo.mission.reading import Mission
from rlathlon.envs_custom.malmo.mission.senses import SMALL_VIDEO
from rlathlon.envs_custom.malmo.protocol.wire import VERSION
from rlathlon.envs_custom.malmo.world.terrain import Terrain

_AGENT_PORTS = ("MissionControl", "Video", "Depth", "Luminance", "Observations", "Rewards", "ColourMap")
_NO_CONNECTION = {  # the schema asks for these, and MalmoEnv uses none
    "ClientIPAddress": "127.0.0.1",
    "ClientMissionControlPort": "0",
    "ClientCommandsPort": "0",
    "AgentIPAddress": "127.0.0.1",
    **{f"Agent{name}Port": "0" for name in _AGENT_PORTS},
}


def mission_init(mission: Mission, experiment: str, chance: int, terrain: Terrain | None) -> bytes:
    """The mission gets what the client needs of it, and this episode's maze seeds and terrain."""
    drawn = (zip(maze.seeds, maze.seeds_for(chance), strict=True) for maze in mission.mazes)
    seeds = {node: number for pairs in drawn for (node, _), number in pairs}

    def completed(node: Node) -> Node:
        children = list(map(completed, node.children))
        if node.tag == "AgentHandlers":
            children += _missing_senses(mission)
        elif node.tag == "ServerHandlers" and terrain is not None:
            children.insert(1, Node("DrawingDecorator", children=list(map(_drawn, terrain.cuboids()))))
        return dataclasses.replace(node, children=children, text=str(seeds.get(node, node.text)))

    parts = [
        completed(mission.document),
        Node("ExperimentUID", text=experiment),
        Node("ClientRole", text="0"),
        Node("ClientAgentConnection", children=[Node(tag, text=text) for tag, text in _NO_CONNECTION.items()]),
    ]
    return Node("MissionInit", {"SchemaVersion": "", "PlatformVersion": VERSION}, parts).xml().encode()


def _missing_senses(mission: Mission) -> list[Node]:
    """A server takes no command before it has a frame, and the stats have the clock by which replies are judged."""
    size = [Node("Width", text=str(SMALL_VIDEO.width)), Node("Height", text=str(SMALL_VIDEO.height))]
    video = [] if mission.senses.video else [Node("VideoProducer", {"want_depth": "false"}, size)]
    return video if mission.senses.has_stats else [*video, Node("ObservationFromFullStats")]


def _drawn(shape: Cuboid) -> Node:
    ends = {"1": shape.low, "2": shape.high}
    corners = {axis + end: str(at) for end, cell in ends.items() for axis, at in zip("xyz", cell, strict=True)}
    return Node("DrawCuboid", corners | {"type": shape.block.name})
