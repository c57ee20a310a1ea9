"""What a mission asks for that the embedded world does not have."""

from dataclasses import dataclass, field

from rlathlon.common.errors import suggest
from rlathlon.envs_custom.malmo.mission.blocks import BLOCK_TYPES
from rlathlon.envs_custom.malmo.mission.document import Node

_MEND = "Remove it, or give the `address` of a Minecraft."


@dataclass
class Findings:
    refusals: dict[str, str] = field(default_factory=dict)  # by name, so that each is told once
    passed_over: dict[str, None] = field(default_factory=dict)

    def refuse(self, node: Node, name: str, mend: str = _MEND) -> None:
        self.refusals.setdefault(name, f"{node.place}: the embedded world does not support {name[:60]}. {mend}")

    def pass_over(self, parent: Node, *tags: str) -> None:
        for node in parent.every(*tags):
            node.pass_over()
            self.passed_over[node.tag] = None

    def block_name(self, node: Node, name: str) -> str:
        """For a block that the world is built of."""
        if name in BLOCK_TYPES:
            return name
        if f"the block '{name}'" not in self.refusals and len(self.refusals) < 100:
            self.refuse(node, f"the block '{name}'", suggest(name[:40], BLOCK_TYPES) or _MEND)
        return "air"
