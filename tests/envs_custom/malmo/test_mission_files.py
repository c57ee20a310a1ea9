"""How a mission's XML is read, refused or passed over."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlathlon
from rlathlon.adapters import find_task
from rlathlon.envs_custom.malmo import missions
from tests.helpers import plan_here
from tests.missions import DISCRETE, SAMPLES, cuboid, maze, mission, play

OURS = [path.read_text() for path in sorted(Path(missions.__path__[0]).glob("*.xml"))]
needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="Malmo's sample missions are not here")


def task(xml, **options):
    Path("m.xml").write_bytes(xml if isinstance(xml, bytes) else xml.encode())
    return find_task("malmo/Mission", {"mission": "m.xml"} | options)


@needs_samples
@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.xml")), ids=lambda path: path.stem)
def test_malmos_samples_run_or_are_refused_by_name(path):
    is_natural = path.stem == "default_world_1"
    if is_natural:
        with pytest.raises(
            rlathlon.InputError, match=r"default_world_1\.xml:\d+:\d+: .*DefaultWorldGenerator.*substitute"
        ):
            rlathlon.make("malmo/Mission", mission=path)
    env = rlathlon.make("malmo/Mission", mission=path, substitute_terrain=is_natural)
    first = env.reset(seed=0)[1]
    *_, last = (env.step(3)[4] for _ in range(2))  # west, or a turn
    assert (last["TotalTime"], last["Life"], last["YPos"]) == (2, 20, first["YPos"])


@needs_samples
def test_the_best_path_of_tutorial_6():
    xml = str(SAMPLES / "tutorial_6.xml")
    steps = play(xml, "movewest 1", *["movesouth 1"] * 6, "moveeast 1")
    assert (sum(step[0] for step in steps), len(steps), steps[-1][1]) == (92, 8, True)
    assert play(xml, "movesouth 1")[0][:2] == (-101, True)


@pytest.mark.parametrize(
    "save",
    [
        lambda xml: xml.encode("utf-8-sig"),
        lambda xml: xml.encode("utf-16"),
        lambda xml: xml.encode("cp1252"),
        lambda xml: ("\n  " + xml.replace("\n", "\r\n")).encode(),
        lambda xml: xml.replace("\n", "\r").replace("<About>", "<!-- a remark -->\t<About>").encode(),
        lambda xml: re.sub(r' xmlns="[^"]*"', "", xml).encode(),
        lambda xml: re.sub(r"<(/?)(?=[A-Z])", r"<\1m:", xml).replace("xmlns=", "xmlns:m=").encode(),
    ],
)
def test_however_it_was_saved_it_is_the_same_task(save):
    xml = '<?xml version="1.0" encoding="UTF-8"?>\n' + mission().replace("Tester", "Zoë")
    clean = task(xml).identity()
    assert task(save(xml)).identity() == clean != task(xml.replace('y="4"', 'y="5"')).identity()
    assert task(save(xml)).make().reset()[1]["Name"] == "Zoë"


def test_a_task_keeps_the_file_as_it_was_and_a_suite_finds_it_beside_itself():
    Path("folder").mkdir()
    Path("folder/m.xml").write_text(mission())
    Path("folder/s.yaml").write_text(
        "{tasks: [{id: malmo/Mission, options: {mission: m.xml}}], algorithms: ppo, steps: 9}"
    )
    spec = next(iter(plan_here("folder/s.yaml").specs.values()))
    Path("folder/m.xml").write_text(mission(start=(7.5, 4, 0.5)))
    assert spec.task.make().reset()[1]["XPos"] == 0.5


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (
            mission("<ObservationFromGrid></ObservationsationFromGrid>"),
            r"m\.xml:6:39: is not XML.*Close ObservationFromGrid",
        ),
        ("", r"m\.xml:1:1: is not XML"),
        ("<html/>", "html: is not a Malmo mission"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "m.xml">]>' + mission().replace("Tester", "&e;"), r"m\.xml:1:\d+: a DOCTYPE"),
        ("<a>" * 5000, "nested over"),
        (
            mission(DISCRETE + "<RewardForCollectingItem/><TurnBasedCommands/>"),
            r"(?s):6:.*CollectingItem.*TurnBasedCommands",
        ),
        (mission(draw='<DrawEntity x="0" y="4" z="0" type="Zombie"/>'), "does not support DrawEntity"),
        (mission(draw=cuboid("ladder", (0, 4, 0))), "the block 'ladder'"),
        (mission(draw=cuboid("sandston", (0, 4, 0))), "Did you mean 'sandstone'"),
        (mission('<DiscreteMovementCommands autofall="true"/>'), "DiscreteMovementCommands autofall"),
        (mission(DISCRETE + '<RewardForSendingCommand distribution="a:1"/>'), "RewardForSendingCommand distribution"),
        (mission().replace("</AgentStart>", "<Inventory><InventoryItem/></Inventory></AgentStart>"), "InventoryItem"),
        (mission(server=maze(more='<Waypoints quantity="2"/>')), "Waypoints"),
        (mission(mode="Spectator"), "Spectator"),
        (mission().replace("</Mission>", "<AgentSection/></Mission>"), "for one agent"),
        (mission(draw=cuboid("stone", (0, 0, 0), (10**6, 255, 10**6))), "a world of 1000001x256x1000001"),
        (mission(draw=cuboid("stone", (0, 0, 0), (300, 255, 300)) * 30), "Draw fewer"),
        (
            mission(draw='<DrawSphere type="ice" x="0" y="0" z="0" radius="999"/>'),
            "DrawSphere radius: 999 is out of range",
        ),
        (mission(start=("1,5", 4, 0)), r"m\.xml:5:\d+: Placement x: '1,5' does not fit"),
        (mission(start=("nan", 4, 0)), "Placement x: nan is out of range"),
        (mission(world='<FlatWorldGenerator generatorString="3;7,,2;1"/>'), "is not a layer"),
        (mission(world="<FileWorldGenerator src='x'/>"), "FileWorldGenerator"),
    ],
    ids=lambda value: "" if "<" in value else value,
)
def test_what_is_refused(xml, message):
    with pytest.raises(rlathlon.InputError, match=message):
        task(xml)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"commands": ["movenrth 1"]}, "Did you mean 'movenorth'"),
        ({"commands": ["move"]}, "as in 'move 1'"),
        ({"commands": ["turn 1"]}, "does not accept 'turn 1'"),
        ({"commands": ["attack 1"]}, "does not support 'attack'"),
        ({"commands": []}, "needs a list"),
        ({"observation": "pixels"}, "needs a VideoProducer"),
        ({"mission": "nowhere.xml"}, r"nowhere\.xml cannot be read"),
        ({"address": "minecraft"}, "is not host:port"),
    ],
)
def test_bad_options(options, message):
    handlers = (
        "<DiscreteMovementCommands><ModifierList><command>turn</command></ModifierList></DiscreteMovementCommands>"
    )
    with pytest.raises(rlathlon.InputError, match=message):
        task(mission(handlers), **options)


def test_the_default_actions_are_those_that_the_mission_allows():
    allowed = '<ModifierList type="allow-list"><command>move</command><command>turn</command></ModifierList>'
    xml = mission(f"<DiscreteMovementCommands>{allowed}</DiscreteMovementCommands>")
    assert task(xml).protocol()["commands"] == ["move 1", "move -1", "turn 1", "turn -1"]


def test_the_cosmetic_is_listed_once_and_minecraft_may_have_the_rest():
    found = task(
        mission(DISCRETE + "<ChatCommands/><AgentQuitFromTimeUp timeLimitMs='99'/>", '<DrawItem type="cake"/>' * 3)
    )
    assert found.notes == ["m.xml: the embedded world is not Minecraft, and passes over DrawItem, ChatCommands."]
    xml = mission("<SimpleCraftCommands/>", '<DrawEntity type="Pig"/>', world="<DefaultWorldGenerator/>")
    protocols = [found.protocol(), task(xml, address="127.0.0.1:9000", commands=["craft bread"]).protocol()]
    assert ["not Minecraft" in protocol["back_end"] for protocol in protocols] == [True, False]


def test_our_hills_stand_in_for_minecrafts_only_when_asked():
    def ground(seed, generator):
        env = task(mission(start=(-200.5, 81, 9.5), world=generator), substitute_terrain=True).make()
        assert env.reset(seed=seed)[1]["YPos"] == env.step(0)[4]["YPos"] == 81
        return env.unwrapped.back_end._stage.world.cells.tobytes()

    seeded, unseeded = '<DefaultWorldGenerator seed="-99"/>', "<DefaultWorldGenerator/>"
    assert ground(0, seeded) == ground(1, seeded) != ground(0, unseeded) != ground(1, unseeded)
    assert "hills of ours" in task(mission(world=seeded), substitute_terrain=True).protocol()["terrain"]


_ODD = [
    "",
    " ",
    "0",
    "1",
    "-1",
    "2",
    "300",
    "0.5",
    "-0",
    "1e3",
    "1e999",
    "nan",
    "9" * 30,
    "9" * 5000,
    "-30000000",
    "²",
    "٣",
    "true",
]
_ODD += [
    "air",
    "lava water",
    "random",
    "RED",
    "3;",
    ";;;",
    "3;999*9;1;(",
    "&#0;",
    "&amp;",
    "&x;",
    "<",
    "\x00",
    "\ud800",
    "a" * 999,
]
_PARTS = re.compile(r'(?<==")[^"]*(?=")|(?<=>)[^<>\s]+(?=<)|<[^<>/?]+/>|<(\w+)[^<>]*>(?:(?!<\1).)*?</\1>', re.DOTALL)
_TAGS = re.compile(r"<[^<>]+/>")


def mutated(xml, draw):
    """Mostly well-formed, or nothing behind the XML parser would be tried."""
    for _ in range(draw(st.integers(1, 3))):
        pattern = draw(st.sampled_from([re.compile(r'(?<==")[^"]*(?=")|(?<=>)[^<>\s]+(?=<)')] * 3 + [_TAGS, _PARTS]))
        if spans := [match.span() for match in pattern.finditer(xml)]:
            start, end = draw(st.sampled_from(spans))
            others = ["", xml[start:end] * 2, *_TAGS.findall("".join(OURS))] if xml[start] == "<" else _ODD
            xml = xml[:start] + draw(st.sampled_from(others)) + xml[end:]
    return xml.encode(errors="surrogatepass")


@settings(max_examples=600)
@given(st.data())
def test_a_damaged_mission_is_refused_in_a_line_or_plays(data):
    xml = data.draw(st.sampled_from([*OURS, mission(server=maze(more="<AddQuitProducer/>"))]))
    content = (
        mutated(xml, data.draw) if data.draw(st.integers(0, 9)) else xml.encode()[: data.draw(st.integers(0, 999))]
    )
    problems, env = [], None
    try:
        env = task(content, frame_size=8).make()
    except rlathlon.InputError as error:
        problems = error.problems
    assert all(problem.startswith(("m.xml:", "commands:")) and len(problem) < 500 for problem in problems)
    if env is not None:
        assert env.reset(seed=0)[0] in env.observation_space
        for action in range(env.action_space.n):
            assert env.step(action)[0] in env.observation_space
