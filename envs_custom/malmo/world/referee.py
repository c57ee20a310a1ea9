"""One episode's rewards, and its end."""

import math

from rlathlon.envs_custom.malmo.mission.commands import QUIT, Command
from rlathlon.envs_custom.malmo.mission.rules import DIED, Quota, Rules
from rlathlon.envs_custom.malmo.world.body import Body
from rlathlon.envs_custom.malmo.world.stage import Stage


class Quotas:
    def __init__(self, quotas: list[Quota]) -> None:
        self._quotas, self._used = quotas, [0] * len(quotas)
        self.spent: Quota | None = None

    def count(self, verb: str) -> None:
        for index, quota in enumerate(self._quotas):
            self._used[index] += quota.verbs is None or verb in quota.verbs
            if self._used[index] >= quota.commands and self.spent is None:
                self.spent = quota


class Referee:
    """`reward` is what has not been collected yet."""

    def __init__(self, rules: Rules, stage: Stage, body: Body) -> None:
        self._rules, self._stage, self._body = rules, stage, body
        self.ticks, self.reward, self.outcome = 0, 0.0, ""
        self.is_terminated = self.is_truncated = False
        self._quotas, self._markers = Quotas(rules.quotas), rules.place_rewards
        self._endings: dict[str, str] = {}  # an outcome for each kind of handler that has fired
        self._paid: dict[object, int] = {}  # at which tick

    @property
    def wants_to_quit(self) -> bool:
        return bool(self._endings or self._quotas.spent)

    def hear(self, command: Command) -> None:
        self.reward += self._rules.command_reward
        self._quotas.count(command.verb)
        if command.handler.kind == QUIT:
            self._endings["command"] = command.handler.description

    def bump(self) -> None:
        self._body.feel()
        self._pay_for_touching()
        self.look_for_endings()

    def look_for_endings(self) -> None:
        endings = self._stage.touch_endings
        for cell in self._body.touched:
            if endings[cell[3]]:
                self._endings.setdefault("touch", endings[cell[3]][0][1].description)
        for marker in self._stage.endings:
            if math.dist(self._body.place, marker.point) <= marker.tolerance:
                self._endings.setdefault("place", marker.description)

    def judge(self) -> None:
        """At the start, and after each tick."""
        self.look_for_endings()
        self._pay_for_touching()
        if self._markers:
            reached = [each for each in self._markers if math.dist(self._body.place, each.point) <= each.tolerance]
            self.reward += sum(marker.reward for marker in reached)
            self._markers = [marker for marker in self._markers if not (marker.is_oneshot and marker in reached)]
        limit = self._rules.time_limit
        if self._endings or self._quotas.spent or self._body.life <= 0 or (limit and self.ticks >= limit.ticks):
            self._end()
        for initial, delta, density in self._rules.time_rewards if self.ticks else ():
            if density != "MISSION_END" or self.is_terminated or self.is_truncated:
                self.reward += delta if density == "PER_TICK" else initial + delta * self.ticks

    def _end(self) -> None:
        quota, limit = self._quotas.spent, self._rules.time_limit
        outcomes = [*self._endings.values(), *([quota.description] if quota else [])]
        if not outcomes:
            outcomes = [limit.description if limit and self._body.life > 0 else DIED]
        self.is_terminated = bool(self._endings) or self._body.life <= 0
        self.is_truncated, self.outcome = not self.is_terminated, ";".join(filter(None, outcomes))
        for outcome in self.outcome.lower().split(";"):
            self.reward += sum(reward for wanted, reward in self._rules.end_rewards if wanted == outcome)

    def _pay_for_touching(self) -> None:
        rewards, paid = self._stage.touch_rewards, self._paid
        for cell in self._body.touched:
            for index, rule in rewards[cell[3]]:
                key = (index, cell) if rule.behaviour == "oncePerBlock" else index
                has_rested = rule.behaviour == "oncePerTimeSpan" and self.ticks - paid.get(key, 0) > rule.cooldown_ticks
                if key not in paid or has_rested or rule.behaviour == "constant":
                    self.reward, paid[key] = self.reward + rule.reward, self.ticks
