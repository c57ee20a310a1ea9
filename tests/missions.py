"""Small Malmo missions, and servers for them."""

import threading
from contextlib import contextmanager
from pathlib import Path

import rlathlon
from rlathlon.envs_custom.malmo.protocol.server import MalmoServer

SAMPLES = Path(__file__).parents[2] / "shared" / "data" / "missions"  # Microsoft's, which are not in the repository
DISCRETE, CONTINUOUS = "<DiscreteMovementCommands/>", "<ContinuousMovementCommands/>"
VIDEO = '<VideoProducer want_depth="false"><Width>32</Width><Height>24</Height></VideoProducer>'


def mission(handlers=DISCRETE, draw="", server="", start=(0.5, 4, 0.5), look="", mode="Survival", world=None):
    """On grass, whose top is at y = 4."""
    x, y, z = start
    return f"""<Mission xmlns="http://ProjectMalmo.microsoft.com">
<About><Summary>A test</Summary></About>
<ServerSection><ServerHandlers>{world or '<FlatWorldGenerator generatorString="3;7,2*3,2;1;"/>'}
<DrawingDecorator>{draw}</DrawingDecorator>{server}</ServerHandlers></ServerSection>
<AgentSection mode="{mode}"><Name>Tester</Name><AgentStart><Placement x="{x}" y="{y}" z="{z}" {look}/></AgentStart>
<AgentHandlers>{handlers}</AgentHandlers></AgentSection></Mission>"""


def cuboid(name, low, high=None, more=""):
    corners = (
        f'{axis}{end}="{at}"'
        for end, cell in ((1, low), (2, high or low))
        for axis, at in zip("xyz", cell, strict=True)
    )
    return f'<DrawCuboid type="{name}" {" ".join(corners)} {more}/>'


def maze(seed="random", size='width="9" length="7"', gaps='variance="0.2">0.5', edge="true", more="", gap_height=3):
    return f"""<MazeDecorator><Seed>{seed}</Seed><SizeAndPosition {size} yOrigin="3" height="6"/>
<StartBlock type="emerald_block" fixedToEdge="{edge}"/><EndBlock type="gold_block" fixedToEdge="{edge}"/>
<PathBlock type="dirt"/><FloorBlock type="stone"/><GapBlock type="obsidian" height="{gap_height}"/>
<OptimalPathBlock type="sand"/><SubgoalBlock type="glowstone"/>
<GapProbability {gaps}</GapProbability>{more}</MazeDecorator>"""


def play(xml, *commands, **options):
    """The reward, whether it terminated, whether it was truncated and the info, for each step until the end."""
    actions = list(dict.fromkeys(commands))
    with rlathlon.make("malmo/Mission", mission=xml, commands=actions, **options) as env:
        env.reset(seed=0)
        steps = []
        for command in commands:
            steps.append(env.step(actions.index(command))[1:])
            if steps[-1][1] or steps[-1][2]:
                break
        return steps


@contextmanager
def serving(handler=None, port=0, **settings):
    with MalmoServer(port, **settings) as server:
        server.RequestHandlerClass = handler or server.RequestHandlerClass
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
