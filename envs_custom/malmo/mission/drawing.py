"""A flat world's layers, and what a DrawingDecorator puts into it."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rlathlon.envs_custom.malmo.mission.blocks import BLOCK_TYPES, DYES, Block, block
from rlathlon.envs_custom.malmo.mission.document import Node
from rlathlon.envs_custom.malmo.mission.findings import Findings

HEIGHT = 256
Cell = tuple[int, int, int]

_USUAL_LAYERS = "3;7,2*3,2;1;village"
_LAYER = re.compile(r"(?:([0-9]{1,4})[*x])?(?:minecraft:)?([0-9]{1,4}|[a-z][a-z_0-9]*)(?::([0-9]{1,2}))?")
_NAMES = {str(known.number): name for name, known in BLOCK_TYPES.items()}
_LARGEST_RADIUS, _LONGEST_LINE = 128, 4096


class Cuboid(NamedTuple):
    """Both corners are part of it."""

    low: Cell
    high: Cell
    block: Block


def read_layers(node: Node, findings: Findings) -> list[Block]:
    """Upwards from y = 0. The string is `version;layers;biome;features`."""
    node.pass_over("forceReset", "seed", "destroyAfterUse")
    parts = (node.string("generatorString", "").strip() or _USUAL_LAYERS).split(";")
    layers: list[Block] = []
    for entry in parts[min(1, len(parts) - 1)].split(","):
        if not (match := _LAYER.fullmatch(entry.strip())):
            raise node.problem(f"'{entry[:40]}' is not a layer. Write it like '{_USUAL_LAYERS}'.", "generatorString")
        name, colour = findings.block_name(node, _NAMES.get(match[2], match[2])), list(DYES)[int(match[3] or 0) % 16]
        layers += [block(name, colour)] * min(int(match[1] or 1), HEIGHT - len(layers))
    for feature in re.findall(r"[a-z_0-9]+", re.sub(r"\([^()]*\)", "", "".join(parts[3:4]))):
        findings.passed_over[f"the flat world's {feature[:40]}"] = None
    return layers


def read_drawing(decorator: Node, findings: Findings) -> Iterator[Cuboid]:
    findings.pass_over(decorator, "DrawItem")
    for node in decorator.every("DrawBlock", "DrawCuboid", "DrawSphere", "DrawLine"):
        node.pass_over("variant", "face")
        colour = node.choice("colour", DYES, "WHITE")
        drawn = block(findings.block_name(node, node.string("type").strip()), colour)
        if node.tag == "DrawBlock":
            yield Cuboid(cell := _cell(node), cell, drawn)
        elif node.tag == "DrawSphere":
            yield from _sphere(_cell(node), node.integer("radius", low=0, high=_LARGEST_RADIUS), drawn)
        elif node.tag == "DrawCuboid":
            (x1, x2), (y1, y2), (z1, z2) = map(sorted, zip(_cell(node, "1"), _cell(node, "2"), strict=True))
            yield Cuboid((x1, y1, z1), (x2, y2, z2), drawn)
        else:
            step = block(findings.block_name(node, node.string("steptype", drawn.name).strip()), colour)
            yield from _line(node, drawn, step)


def _cell(node: Node, suffix: str = "") -> Cell:
    return node.integer(f"x{suffix}"), node.integer(f"y{suffix}"), node.integer(f"z{suffix}")


def _sphere(centre: Cell, radius: int, drawn: Block) -> Iterator[Cuboid]:
    x, y, z = centre
    for east in range(-radius, radius + 1):
        reach = math.isqrt(radius**2 - east**2)
        for south in range(-reach, reach + 1):
            up = math.isqrt(radius**2 - east**2 - south**2)
            yield Cuboid((x + east, y - up, z + south), (x + east, y + up, z + south), drawn)


def _line(node: Node, level: Block, step: Block) -> Iterator[Cuboid]:
    """In float32, as Malmo's, so that the same halves are rounded."""
    start, end = np.array([_cell(node, "1"), _cell(node, "2")])
    if (count := max(1, int(abs(end - start).max()))) > _LONGEST_LINE:
        raise node.problem(f"is over {_LONGEST_LINE} blocks long. Shorten it.")
    stride = (end - start).astype(np.float32) / np.float32(count)
    points = start.astype(np.float32) + np.arange(count + 1, dtype=np.float32)[:, None] * stride
    before = start.tolist()
    for x, y, z in np.floor(points.astype(np.float64) + 0.5).astype(int).tolist():
        drawn = level if y == before[1] else step
        yield Cuboid((x, y, z), (x, y, z), drawn)
        if x != before[0] and z != before[2]:  # so that it can be walked along
            yield Cuboid((x, y, before[2]), (x, y, before[2]), drawn)
        before = [x, y, z]
