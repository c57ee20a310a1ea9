"""The settings of a MazeDecorator."""

from dataclasses import dataclass

from rlathlon.envs_custom.malmo.mission.blocks import AIR, DYES
from rlathlon.envs_custom.malmo.mission.document import TEXT, Node
from rlathlon.envs_custom.malmo.mission.drawing import HEIGHT, Cell, Cuboid
from rlathlon.envs_custom.malmo.mission.findings import Findings

_WIDEST = 128
_PARTS = ("Start", "End", "Floor", "Path", "OptimalPath", "Subgoal", "Gap")  # in the order that Malmo draws them


@dataclass(frozen=True)
class Material:
    """Each maze draws one name, one colour and one variant."""

    names: list[str]
    colours: list[str]
    variants: int
    height: int
    height_variance: int


@dataclass(frozen=True)
class Maze:
    seeds: list[tuple[Node, int | None]]  # of the layout, and perhaps of the materials. None is `random`
    has_diagonals: bool
    width: int
    length: int
    height: int
    scale: int
    origin: Cell
    materials: dict[str, Material]
    starts_at_edge: bool
    ends_at_edge: bool
    gap_share: float
    gap_variance: float
    ending: str | None  # the outcome of reaching its end, if that ends the mission
    navigates: bool

    @property
    def is_random(self) -> bool:
        return any(seed is None for _, seed in self.seeds)

    def seeds_for(self, chance: int) -> list[int]:
        """Where Malmo would take the clock, the episode's own number stands."""
        return [chance * (1 + 2 * index) if seed is None else seed for index, (_, seed) in enumerate(self.seeds)]

    @property
    def room(self) -> Cuboid:
        """All that it may change."""
        x, y, z = self.origin
        tallest = max(self.height, *(part.height + part.height_variance for part in self.materials.values()))
        far_corner = (x + self.width * self.scale - 1, y + tallest, z + self.length * self.scale - 1)
        return Cuboid(self.origin, far_corner, AIR)


def read_maze(node: Node, findings: Findings) -> Maze:
    size, gaps = node.or_empty("SizeAndPosition"), node.required("GapProbability")
    ending = node.optional("AddQuitProducer")
    optional = ("OptimalPath", "Subgoal")
    blocks = {part: (node.optional if part in optional else node.required)(f"{part}Block") for part in _PARTS}
    seeds = [node.or_empty("Seed"), *filter(None, [node.optional("MaterialSeed")])]
    return Maze(
        seeds=[(seed, _seed(seed)) for seed in seeds],
        has_diagonals=node.or_empty("AllowDiagonalMovement").flag(TEXT, False),
        width=size.integer("width", 10, 2, _WIDEST),
        length=size.integer("length", 10, 2, _WIDEST),
        height=size.integer("height", 100, 0),
        scale=size.integer("scale", 1, 1, _WIDEST),
        origin=(size.integer("xOrigin", 0), size.integer("yOrigin", 55, 0, HEIGHT - 1), size.integer("zOrigin", 0)),
        materials={part: _material(found, findings) for part, found in blocks.items() if found},
        starts_at_edge=node.required("StartBlock").flag("fixedToEdge", False),
        ends_at_edge=node.required("EndBlock").flag("fixedToEdge", False),
        gap_share=gaps.number(TEXT),
        gap_variance=gaps.number("variance", 0),
        ending=ending.string("description", "") if ending else None,
        navigates=node.optional("AddNavigationObservations") is not None,
    )


def _seed(node: Node) -> int | None:
    return None if node.text.lower() in ("", "random") else node.integer(TEXT, low=-(2**63), high=2**63 - 1)


def _material(node: Node, findings: Findings) -> Material:
    names = [findings.block_name(node, name) for name in node.words("type")]
    heights = node.integer("height", 1, 0, HEIGHT), node.integer("heightVariance", 0, 0, HEIGHT)
    return Material(names, read_colours(node), len(node.words("variant")), *heights)


def read_colours(node: Node) -> list[str]:
    return [Node(node.tag, {"colour": word}, place=node.place).choice("colour", DYES) for word in node.words("colour")]
