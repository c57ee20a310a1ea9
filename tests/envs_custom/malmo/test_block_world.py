"""What a mission's commands and handlers do in the embedded world."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlathlon
from rlathlon.envs_custom.malmo.world.java_random import JavaRandom
from tests.missions import CONTINUOUS, DISCRETE, VIDEO, cuboid, maze, mission, play

FALLS = '<DiscreteMovementCommands autoFall="true" autoJump="true"/>'


def place(step):
    return tuple(step[3][key] for key in ("XPos", "YPos", "ZPos"))


def grid(low, high, more='absoluteCoords="true"'):
    ends = (f'<{end} x="{x}" y="{y}" z="{z}"/>' for end, (x, y, z) in (("min", low), ("max", high)))
    return f'<ObservationFromGrid><Grid name="seen" {more}>{"".join(ends)}</Grid></ObservationFromGrid>'


def blocks(low, high, **parts):
    """By y, z and x."""
    names = play(mission(DISCRETE + grid(low, high), **parts), "")[0][3]["seen"]
    return np.reshape(names, [high[axis] - low[axis] + 1 for axis in (1, 2, 0)])


def touching(handler, *entries):
    return (
        f"<{handler}TouchingBlockType>{''.join(f'<Block {entry}/>' for entry in entries)}</{handler}TouchingBlockType>"
    )


@pytest.mark.parametrize(
    ("commands", "yaw", "way"),
    [
        (["movenorth 1"], 0, (0, -1)),
        (["MoveEast -1"], 0, (1, 0)),
        (["movesouth", "movewest 1"], 0, (-1, 1)),
        (["move 0.2"], 90, (-1, 0)),
        (["move -1"], 180, (0, 1)),
        (["move 1"], -90, (0, 1)),
        (["strafe 1"], 0, (-1, 0)),
        (["turn -1", "move 1"], 0, (1, 0)),
        (["turn 1\nturn 1\nmove 1"], 20, (0, -1)),
    ],
)
def test_discrete_moves(commands, yaw, way):
    assert place(play(mission(look=f'yaw="{yaw}"'), *commands)[-1]) == (0.5 + way[0], 4, 0.5 + way[1])


@pytest.mark.parametrize(
    ("handlers", "command", "wall", "end"),
    [
        (DISCRETE, "movesouth 1", [(0, 4, 1)], (4, 0.5)),
        (DISCRETE, "movesouth 1", [(0, 5, 1)], (4, 0.5)),
        (DISCRETE, "jumpsouth 1", [(0, 4, 1)], (5, 1.5)),
        (DISCRETE, "jumpsouth 1", [(0, 4, 1), (0, 6, 0)], (4, 0.5)),  # no head room
        (FALLS, "movesouth 1", [(0, 4, 1)], (5, 1.5)),
        (FALLS, "movesouth 1", [(0, 4, 1), (0, 5, 1)], (4, 0.5)),
    ],
)
def test_walls_and_jumps(handlers, command, wall, end):
    steps = play(mission(handlers, "".join(cuboid("stone", cell) for cell in wall)), command, frame_skip=10)
    assert place(steps[-1])[1:] == end


@given(st.integers(1, 30), st.sampled_from([DISCRETE, FALLS]), st.sampled_from(["ground", "water", "Creative"]))
def test_a_fall_costs_its_height_less_three(height, handlers, landing):
    draw = cuboid("stone", (0, 4, 0), (0, 3 + height, 0)) + cuboid("water", (0, 4, 1)) * (landing == "water")
    xml = mission(
        handlers, draw, start=(0.5, 4 + height, 0.5), mode="Creative" if landing == "Creative" else "Survival"
    )
    steps, life = play(xml, "movesouth 1", *[""] * 60), max(0, 20 - max(0, height - 3) * (landing == "ground"))
    assert (place(steps[-1]), steps[-1][3]["Life"], steps[-1][1]) == ((0.5, 4, 1.5), life, life == 0)
    assert (place(steps[0])[1] == 4) == (handlers == FALLS)


@pytest.mark.parametrize(("name", "ticks"), [("lava", 41), ("water", 500), ("stone", 191)])
def test_lava_water_and_rock_kill(name, ticks):
    end = '<RewardForMissionEnd rewardForDeath="-7"/>'
    steps = play(mission(DISCRETE + end, cuboid(name, (0, 4, 0), (0, 6, 0))), *[""] * 600)
    assert (len(steps), steps[-1][:3], steps[-1][3]["IsAlive"]) == (ticks, (-7, True, False), False)


def test_a_hole_in_the_world_kills():
    assert play(mission(FALLS, cuboid("air", (0, 0, 1), (0, 3, 1))), "movesouth 1", *[""] * 60)[-1][1]


def test_walking_turning_and_jumping_at_minecrafts_known_rates():
    walk = play(mission(CONTINUOUS, look='yaw="90"'), "move 1", "", "move 0", "", frame_skip=20)
    assert np.subtract(place(walk[1]), place(walk[0])) == pytest.approx([-4.317, 0, 0], abs=0.002)
    assert place(walk[3]) == place(walk[2])
    turns = play(mission('<ContinuousMovementCommands turnSpeedDegs="240"/>'), "turn -0.5", "pitch 1", frame_skip=20)
    assert (turns[-1][3]["Yaw"], turns[-1][3]["Pitch"]) == (pytest.approx(-240), 90)
    heights = [place(step)[1] - 4 for step in play(mission(CONTINUOUS), "jump 1", *["jump 0"] * 15)]
    assert (max(heights), heights[-1]) == (pytest.approx(1.25, abs=0.005), 0)


def test_a_walker_stops_at_a_wall_jumps_onto_it_and_holds_on_at_its_edge():
    xml = mission(CONTINUOUS, cuboid("stone", (-1, 4, 2), (1, 4, 3)))
    steps = play(xml, "move 1", "", "", "jump 1", "jump 0\ncrouch 1", *[""] * 9, "crouch 0", "", frame_skip=8)
    assert [place(steps[at])[1] for at in (2, -3, -1)] == [4, 5, 4]
    assert (place(steps[2])[2], 4 < place(steps[-3])[2] <= 4.3) == (pytest.approx(1.7), True)


def test_a_swimmer_gets_out_of_a_pond():
    xml = mission(CONTINUOUS, cuboid("water", (-2, 1, -2), (2, 3, 2)), start=(0.5, 1, 0.5))
    x, y, z = place(play(xml, "move 1\njump 1", "jump 0", frame_skip=100)[-1])
    assert (x, y, z > 3) == (0.5, 4, True)


def test_teleports():
    info = play(mission("<AbsoluteMovementCommands/>"), "tp 3.5 4 -8", "tpx 1", "setYaw 33")[-1][3]
    assert [info[key] for key in ("XPos", "YPos", "ZPos", "Yaw")] == [1, 4, -8, 33]


@given(st.tuples(*[st.integers(-3, 3)] * 3), st.tuples(*[st.integers(0, 4)] * 3))
def test_a_grid_runs_along_x_then_z_then_y(low, sizes):
    drawn, high = {(1, 4, 0): "sand", (0, 4, -1): "ice", (-1, 3, 1): "lava", (2, 6, 2): "glass"}, np.add(low, sizes)
    xml = mission(
        DISCRETE + grid(low, high, ""), "".join(cuboid(name, cell) for cell, name in drawn.items()), look='yaw="90"'
    )
    xs, ys, zs = (range(start, end + 1) for start, end in zip(low, high, strict=True))
    layers = {0: "bedrock", 1: "dirt", 2: "dirt", 3: "grass"}
    expected = [drawn.get((x, y + 4, z), layers.get(y + 4, "air")) for y in ys for z in zs for x in xs]
    assert play(xml, "")[0][3]["seen"] == expected


def test_drawing():
    sphere = '<DrawSphere type="sand" x="0" y="10" z="0" radius="3"/>' + cuboid("ice", (1, 10, 0), (0, 9, 0))
    seen = blocks((-4, 6, -4), (4, 14, 4), draw=sphere)
    assert ((seen == "sand").sum(), (seen == "ice").sum()) == (123 - 4, 4)  # OEIS A000605
    line = '<DrawLine type="sand" steptype="ice" x1="0" y1="9" z1="0" x2="4" y2="10" z2="2"/>'
    seen = blocks((0, 9, 0), (4, 10, 2), draw=line)
    found = {name: [(x, y, z) for y, z, x in np.argwhere(seen == name).tolist()] for name in ("sand", "ice")}
    assert found == {"sand": [(0, 0, 0), (1, 0, 0), (1, 0, 1), (3, 1, 1), (3, 1, 2), (4, 1, 2)], "ice": [(2, 1, 1)]}


def test_flat_layers():
    world = '<FlatWorldGenerator generatorString="3;minecraft:bedrock,2*minecraft:wool:14,3x12;1;"/>'
    assert blocks((900, 0, 0), (900, 6, 0), world=world).ravel().tolist() == [
        "bedrock",
        *["wool"] * 2,
        *["sand"] * 3,
        "air",
    ]


@pytest.mark.parametrize(
    ("more", "rewards"),
    [
        ("", [5, 5, 0, 0, 0]),
        ('behaviour="onceOnly"', [5, 0, 0, 0, 0]),
        ('behaviour="constant"', [5, 5, 5, 5, 0]),
        ('behaviour="oncePerTimeSpan" cooldownInMs="50"', [5, 0, 5, 0, 0]),
        ('colour="BLUE LIME"', [0, 5, 0, 0, 0]),
    ],
)
def test_rewards_for_touching(more, rewards):
    draw = cuboid("wool", (0, 3, 1), more='colour="RED"') + cuboid("wool", (0, 3, 2), more='colour="BLUE"')
    xml = mission(DISCRETE + touching("RewardFor", f'type="sand wool" reward="5" {more}'), draw)
    assert [step[0] for step in play(xml, "move 1", "move 1", "move -1", "", "move -1")] == rewards


def test_a_wall_is_touched_only_by_walking_into_it():
    handlers = touching("RewardFor", 'type="sand" reward="5"') + touching("AgentQuitFrom", 'type="sand"')
    steps = play(
        mission(DISCRETE + handlers + "<RewardForSendingCommand/>", cuboid("sand", (0, 4, 1))), "", "move 1", ""
    )
    assert ([step[:3] for step in steps], place(steps[-1])) == ([(0, False, False), (4, True, False)], (0.5, 4, 0.5))


@pytest.mark.parametrize(("oneshot", "rewards"), [("true", [0, 3, 0, 0, 0]), ("false", [0, 3, 3, 3, 0])])
def test_rewards_for_a_place(oneshot, rewards):
    marker = f'<Marker x="0.5" y="4" z="3.5" tolerance="1" reward="3" oneshot="{oneshot}"/>'
    xml = mission(f"{DISCRETE}<RewardForReachingPosition>{marker}</RewardForReachingPosition>")
    assert [step[0] for step in play(xml, *["move 1"] * 5)] == rewards


@pytest.mark.parametrize(
    ("density", "rewards"),
    [("PER_TICK", [-2, -2, -2]), ("PER_TICK_ACCUMULATED", [8, 6, 4]), ("MISSION_END", [0, 0, 4])],
)
def test_rewards_for_time(density, rewards):
    handlers = f'<RewardForTimeTaken initialReward="10" delta="-2" density="{density}"/>'
    handlers += '<AgentQuitFromTimeUp timeLimitMs="150"/>'
    assert [step[0] for step in play(mission(DISCRETE + handlers), *[""] * 5)] == rewards


QUOTA = '<AgentQuitFromReachingCommandQuota total="{}" description="a">{}</AgentQuitFromReachingCommandQuota>'
PLACE = '<AgentQuitFromReachingPosition><Marker x="0.5" y="4" z="3.5" description="B"/></AgentQuitFromReachingPosition>'


@pytest.mark.parametrize(
    ("handlers", "server", "length", "last"),
    [
        ("", '<ServerQuitFromTimeUp timeLimitMs="120" description="a"/>', 3, (1, False, True)),
        (QUOTA.format(3, ""), "", 4, (1, False, True)),
        (QUOTA.format(9, '<Quota commands="turn move" quota="2" description="b"/>'), "", 3, (10, False, True)),
        (PLACE, "", 4, (10, True, False)),
        (PLACE + QUOTA.format(3, ""), "", 4, (11, True, False)),
        ("", "", 5, (100, True, False)),
    ],
)
def test_time_and_quotas_truncate_and_the_rest_terminates(handlers, server, length, last):
    cases = "".join(f'<Reward description="{name}" reward="{10**at}"/>' for at, name in enumerate("Abc"))
    handlers += (
        f'{DISCRETE}<MissionQuitCommands quitDescription="c"/><RewardForMissionEnd>{cases}</RewardForMissionEnd>'
    )
    steps = play(mission(handlers, server=server), "move 1", "", "move 1", "move 1", "quit", "")
    assert (len(steps), steps[-1][:3]) == (length, last)


def test_javas_generator():
    random = JavaRandom(42)
    assert [random.below(10) for _ in range(10)] == [0, 3, 8, 4, 0, 5, 5, 8, 9, 3]


# What the layout code of Malmo 0.37.0's MazeDecorator gave for these settings, when it was run in Java.
@pytest.mark.parametrize(
    ("decorator", "size", "layout"),
    [
        (maze(4711), (9, 7), "#.#..ooS#.#..#o......#o+.#....o+..#...#o..###..o+.#..###E.#.#.#"),
        (
            maze(-7, 'width="7" length="6"', ">0.6", "false", "<AllowDiagonalMovement>true</AllowDiagonalMovement>", 0),
            (7, 6),
            ".#.E#####+#####o.##..o..####S.###...#.####",
        ),
    ],
)
def test_a_seed_gives_malmos_maze(decorator, size, layout):
    signs = {
        "obsidian": "#",
        "air": "#",
        "dirt": ".",
        "sand": "o",
        "glowstone": "+",
        "emerald_block": "S",
        "gold_block": "E",
    }
    seen = blocks((0, 4, 0), (size[0] - 1, 4, size[1] - 1), server=decorator)
    assert "".join(map(signs.get, seen.ravel())) == layout
    z, x = divmod(layout.index("S"), size[0])
    assert place(play(mission(server=decorator), "")[0]) == (x + 0.5, 5, z + 0.5)


@pytest.mark.parametrize("seed", range(4))
def test_the_navigation_leads_to_a_mazes_end(seed):
    more = '<AddQuitProducer description="out"/><AddNavigationObservations/>'
    handlers = '<ContinuousMovementCommands turnSpeedDegs="300"/>'
    handlers += '<RewardForMissionEnd><Reward description="out" reward="9"/></RewardForMissionEnd>'
    xml = mission(handlers, server=maze(size='width="6" length="6" scale="3"', more=more))
    env = rlathlon.make("malmo/Mission", mission=xml, commands=["move 1\nturn 0", "move 0\nturn 1", "move 0\nturn -1"])
    info, has_ended = env.reset(seed=seed)[1], False
    while not has_ended and info["TotalTime"] < 1000:
        _, reward, has_ended, _, info = env.step(0 if abs(info["yawDelta"]) < 0.05 else 1 + (info["yawDelta"] < 0))
    assert (has_ended, reward) == (True, 9)


def test_the_frame_is_a_first_persons():
    """Facing south, east is on the left. The wall's face is 4.5 blocks away, and the depth is 255 at 64."""
    draw = cuboid("redstone_block", (1, 4, 5), (9, 6, 5)) + cuboid("lapis_block", (-9, 4, 5), (0, 6, 5))
    env = rlathlon.make("malmo/Mission", mission=mission(DISCRETE + VIDEO.replace("false", "true"), draw))
    frame = env.reset()[0]
    assert [frame[row, column, :3].argmax() for row, column in ((12, 4), (12, 27), (23, 16), (0, 16))] == [0, 2, 1, 2]
    assert (frame.shape, frame[12, 16, 3], frame[0, 16, 3]) == ((24, 32, 4), int(255 * 4.5 / 64), 255)
