"""A mission's reward and quit handlers."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from rlathlon.envs_custom.malmo.mission.blocks import DYED, Block, touched_name
from rlathlon.envs_custom.malmo.mission.document import Node
from rlathlon.envs_custom.malmo.mission.findings import Findings
from rlathlon.envs_custom.malmo.mission.maze import read_colours

TICK_MILLISECONDS = 50
DIED = "MALMO_AGENT_DIED"
Point = tuple[float, float, float]


class Touch(NamedTuple):
    names: list[str]
    colours: list[str]
    description: str = ""
    reward: float = 0.0
    behaviour: str = ""
    cooldown_ticks: float = 0.0

    def matches(self, touched: Block) -> bool:
        has_colour = not self.colours or touched.name not in DYED or touched.colour in self.colours
        return touched_name(touched.name) in self.names and has_colour


class Marker(NamedTuple):
    point: Point
    tolerance: float
    description: str = ""
    reward: float = 0.0
    is_oneshot: bool = True


class TimeReward(NamedTuple):
    initial: float
    delta: float
    density: str


class Quota(NamedTuple):
    verbs: list[str] | None  # None: all
    commands: int
    description: str


class TimeLimit(NamedTuple):
    ticks: int
    description: str


@dataclass(frozen=True)
class Rules:
    touch_rewards: list[Touch]
    place_rewards: list[Marker]
    command_reward: float
    time_rewards: list[TimeReward]
    end_rewards: list[tuple[str, float]]  # by outcome, in lower case
    touch_endings: list[Touch]
    place_endings: list[Marker]
    quotas: list[Quota]
    time_limit: TimeLimit | None


def read_rules(agent: Node, server: Node, findings: Findings) -> Rules:
    def entries(handler: str, tag: str) -> list[Node]:
        return [entry for node in agent.every(handler) for entry in node.every(tag)]

    for node in server.every("ServerQuitWhenAnyAgentFinishes"):  # with one agent, that holds anyway
        node.pass_over("description")
    _pass_over_sharing(agent)
    for_the_end = entries("RewardForMissionEnd", "Reward")
    end_rewards = [(node.string("description"), node.number("reward")) for node in for_the_end]
    end_rewards += [(DIED, node.number("rewardForDeath", 0)) for node in agent.every("RewardForMissionEnd")]
    limits = [*agent.every("AgentQuitFromTimeUp"), *server.every("ServerQuitFromTimeUp")]
    return Rules(
        touch_rewards=[_touch_reward(node, findings) for node in entries("RewardForTouchingBlockType", "Block")],
        place_rewards=[
            Marker(node.point(), node.number("tolerance"), "", node.number("reward"), node.flag("oneshot", True))
            for node in entries("RewardForReachingPosition", "Marker")
        ],
        command_reward=sum(node.number("reward", -1) for node in agent.every("RewardForSendingCommand")),
        time_rewards=[_time_reward(node) for node in agent.every("RewardForTimeTaken")],
        end_rewards=[(outcome.lower(), reward) for outcome, reward in end_rewards if outcome],
        touch_endings=[
            _touch(node, findings)._replace(description=node.string("description", ""))
            for node in entries("AgentQuitFromTouchingBlockType", "Block")
        ],
        place_endings=[read_marker(node) for node in entries("AgentQuitFromReachingPosition", "Marker")],
        quotas=[quota for node in agent.every("AgentQuitFromReachingCommandQuota") for quota in _quotas(node)],
        time_limit=min(map(_time_limit, limits), key=lambda limit: limit.ticks, default=None),
    )


def read_marker(node: Node) -> Marker:
    return Marker(node.point(), node.number("tolerance", 0.5), node.string("description", ""))


def _pass_over_sharing(agent: Node) -> None:
    """MalmoEnv adds up all dimensions of a reward. One that is shared out among agents stays unread."""
    for handler in (child for child in agent.children if child.tag.startswith("RewardFor")):
        handler.pass_over("dimension")
        for node in (handler, *handler.children):
            for name, value in node.attributes.items():
                if name.lower().endswith("distribution") and not value.strip():
                    node.pass_over(name)


def _touch(node: Node, findings: Findings) -> Touch:
    node.pass_over("amount")
    names = [touched_name(name) for name in node.string("type").split()]
    for name in names:
        findings.block_name(node, name)
    return Touch(names, read_colours(node))


def _touch_reward(node: Node, findings: Findings) -> Touch:
    return _touch(node, findings)._replace(
        reward=node.number("reward"),
        behaviour=node.choice("behaviour", ("oncePerBlock", "onceOnly", "oncePerTimeSpan", "constant"), "oncePerBlock"),
        cooldown_ticks=node.number("cooldownInMs", 1000) / TICK_MILLISECONDS,
    )


def _time_reward(node: Node) -> TimeReward:
    density = node.choice("density", ("PER_TICK", "PER_TICK_ACCUMULATED", "MISSION_END"))
    return TimeReward(node.number("initialReward"), node.number("delta"), density)


def _time_limit(node: Node) -> TimeLimit:
    ticks = math.ceil(node.number("timeLimitMs", low=0) / TICK_MILLISECONDS)
    return TimeLimit(max(1, ticks), node.string("description", ""))


def _quotas(node: Node) -> list[Quota]:
    description = node.string("description", "")
    total = [Quota(None, node.integer("total", low=1), description)] if "total" in node.attributes else []
    return total + [
        Quota(quota.string("commands").lower().split(), quota.integer("quota", low=1), quota.string("description", ""))
        for quota in node.every("Quota")
    ]
