"""The commands that a mission accepts, and the actions that are made of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rlathlon.common.errors import SettingsError, suggest
from rlathlon.envs_custom.malmo.mission.document import FARTHEST, Node
from rlathlon.envs_custom.malmo.mission.findings import Findings

DISCRETE, CONTINUOUS, ABSOLUTE = (f"{kind}MovementCommands" for kind in ("Discrete", "Continuous", "Absolute"))
QUIT, INVENTORY, CHAT = "MissionQuitCommands", "InventoryCommands", "ChatCommands"
COMPASS = {"north": (0, -1), "east": (1, 0), "south": (0, 1), "west": (-1, 0)}
NOT_SIMULATED = ("attack", "chat")

_MOVES, _JUMPS = ([f"{verb}{way}" for way in COMPASS] for verb in ("move", "jump"))
_SLOTS = [f"hotbar.{slot}" for slot in range(1, 10)]
# For each verb, how many numbers it needs.
_VERBS = {
    DISCRETE: dict.fromkeys([*_MOVES, *_JUMPS, "jump", "attack", "use", "jumpuse"], 0)
    | dict.fromkeys(["move", "strafe", "jumpmove", "jumpstrafe", "turn", "look"], 1),
    CONTINUOUS: dict.fromkeys(["move", "strafe", "pitch", "turn", "jump", "crouch", "attack", "use"], 1),
    ABSOLUTE: dict.fromkeys(["tpx", "tpy", "tpz", "setyaw", "setpitch"], 1) | {"tp": 3},
    QUIT: {"quit": 0},
    INVENTORY: dict.fromkeys(["swapinventoryitems", "combineinventoryitems", "discardcurrentitem", *_SLOTS], 0),
    CHAT: {"chat": 0},
}
# The actions of a mission are the first of these groups that it accepts any of.
_USUAL_ACTIONS = {
    DISCRETE: [
        [f"{verb} 1" for verb in _MOVES],
        [f"{verb} {sign}" for verb in ("move", "turn", "strafe") for sign in (1, -1)],
        [*(f"{verb} 1" for verb in _JUMPS), "jumpmove 1", "jumpmove -1"],
    ],
    CONTINUOUS: [
        [f"{verb} {speed}" for verb in verbs for speed in (1, 0, -1)] for verbs in (["move", "turn"], ["strafe"])
    ],
}


@dataclass(frozen=True)
class Handler:
    kind: str
    verbs: dict[str, int]
    auto_jump: bool = False
    auto_fall: bool = False
    turn_speed: float = 0.0  # degrees a second
    description: str = ""


class Command(NamedTuple):
    handler: Handler
    verb: str
    numbers: list[float]


@dataclass(frozen=True)
class Commands:
    handlers: list[Handler]
    has_others: bool  # handlers that only Minecraft has, whose verbs are unknown here

    def interpret(self, text: str) -> list[Command]:
        """Those of its lines that some handler takes. Malmo drops the others, and they cost nothing."""
        return list(filter(None, map(self._interpret_line, text.split("\n"))))

    def usual_actions(self) -> list[str]:
        groups = (group for handler in self.handlers for group in _USUAL_ACTIONS.get(handler.kind, ()))
        if actions := next(filter(None, (list(filter(self.interpret, group)) for group in groups)), None):
            return actions
        raise SettingsError({"commands": "the mission has no usual way to move. List the actions, like ['tpx 3']."})

    def check(self, actions: Sequence[object], *, is_embedded: bool) -> None:
        """Raises SettingsError. An empty action waits."""
        if not actions or not all(isinstance(action, str) for action in actions):
            raise SettingsError({"commands": "needs a list of commands, such as ['movenorth 1', 'movesouth 1']."})
        for line in filter(str.strip, "\n".join(map(str, actions)).split("\n")):
            command, verb = self._interpret_line(line), line.split()[0].lower()
            if command is None and not self.has_others:
                verbs = [verb for handler in self.handlers for verb in handler.verbs]
                mend = f"Give it a fitting number, as in '{verb} 1'." if verb in verbs else suggest(verb, verbs)
                raise SettingsError({"commands": f"the mission does not accept '{line}'. {mend}".strip()})
            if is_embedded and verb in NOT_SIMULATED:
                raise SettingsError({"commands": f"the embedded world does not support '{verb}'. Leave it out."})

    def _interpret_line(self, line: str) -> Command | None:
        verb, *arguments = line.lower().split() or [""]
        for handler in self.handlers:
            if verb in handler.verbs and (numbers := _numbers(arguments, handler.verbs[verb])) is not None:
                stands_still = handler.kind == DISCRETE and verb in ("move", "strafe") and not numbers[0]
                if not stands_still:
                    return Command(handler, verb, numbers)
        return None


def _numbers(arguments: list[str], count: int) -> list[float] | None:
    try:
        numbers = list(map(float, arguments)) if count else []
    except ValueError:
        return None
    return numbers if len(numbers) == count and all(abs(number) <= FARTHEST for number in numbers) else None


def read_commands(agent: Node, findings: Findings) -> Commands:
    handlers = [_handler(node) for node in agent.every(*_VERBS)]
    findings.pass_over(agent, CHAT)
    return Commands(handlers, any(node.tag.endswith("Commands") and not node.is_read for node in agent.children))


def _handler(node: Node) -> Handler:
    modifiers = node.or_empty("ModifierList")
    listed = {command.text.lower() for command in modifiers.every("command")}
    allows = modifiers.choice("type", ("deny-list", "allow-list"), "deny-list") == "allow-list"
    verbs = {verb: count for verb, count in _VERBS[node.tag].items() if (verb in listed) == allows}
    if node.tag == DISCRETE:
        return Handler(node.tag, verbs, auto_jump=node.flag("autoJump", False), auto_fall=node.flag("autoFall", False))
    if node.tag == CONTINUOUS:
        return Handler(node.tag, verbs, turn_speed=node.number("turnSpeedDegs", 180))
    return Handler(node.tag, verbs, description=node.string("quitDescription", "") if node.tag == QUIT else "")
