"""Plays a mission in lock-step: the commands, then the ticks, then what came of them."""

import math
from functools import lru_cache

import numpy as np

from rlathlon.envs_custom.malmo.mission.reading import Mission
from rlathlon.envs_custom.malmo.mission.senses import Video
from rlathlon.envs_custom.malmo.world.back_end import Observation, Reply
from rlathlon.envs_custom.malmo.world.body import FULL_LIFE, Body
from rlathlon.envs_custom.malmo.world.controls import Controls
from rlathlon.envs_custom.malmo.world.referee import Referee
from rlathlon.envs_custom.malmo.world.stage import Stage, is_left_to_chance
from rlathlon.envs_custom.malmo.world.terrain import Terrain


class EmbeddedWorld:
    """A `BackEnd`. Without `with_stats`, an observation has the full stats only if the mission asks for them."""

    def __init__(self, mission: Mission, *, substitute_terrain: bool = False, with_stats: bool = True) -> None:
        mission.require_embeddable(substitute_terrain=substitute_terrain)
        self._mission, self._has_stats = mission, with_stats or mission.senses.has_stats
        self._is_left_to_chance = is_left_to_chance(mission)
        self._interpret = lru_cache(1000)(mission.commands.interpret)
        self._lasting_stage: Stage | None = None

    @property
    def is_over(self) -> bool:
        return self._referee.is_terminated or self._referee.is_truncated

    def start(self, chance: int, terrain: Terrain | None = None) -> Observation:
        mission = self._mission
        if terrain is not None or self._is_left_to_chance:
            self._stage = Stage(mission, chance, terrain)
        else:
            self._stage = self._lasting_stage = self._lasting_stage or Stage(mission, chance)
        stage = self._stage
        self._body = Body(stage.world, stage.start, mission.yaw, mission.pitch, is_immortal=mission.is_creative)
        self._referee = Referee(mission.rules, stage, self._body)
        self._controls, self._subgoal = Controls(self._body, self._referee.bump), 0
        self._referee.judge()
        return self._observe()

    def step(self, action: str, ticks: int) -> Reply:
        referee, controls = self._referee, self._controls
        for index, command in enumerate(() if self.is_over else self._interpret(action)):
            if index:
                self._body.feel()
                referee.look_for_endings()
            if not referee.wants_to_quit:
                controls.execute(command)
                referee.hear(command)
        for _ in range(ticks):
            if referee.is_terminated or referee.is_truncated:
                break
            controls.tick()
            referee.ticks += 1
            referee.judge()
            if self._stage.subgoals:
                self._pass_subgoals()
        reward, referee.reward = referee.reward, 0.0
        return Reply(self._observe(), reward, referee.is_terminated, referee.is_truncated)

    def frame(self, video: Video) -> np.ndarray:
        from rlathlon.envs_custom.malmo.world.camera import picture  # numba takes a while to import

        return picture(self._stage.world, self._body, video)

    def close(self) -> None:
        """It holds nothing but memory."""

    def _observe(self) -> Observation:
        senses, (x, y, z) = self._mission.senses, self._body.place
        seen = self._stats() if self._has_stats else {}
        for name, low, size, is_absolute in senses.grids:
            corner = low if is_absolute else (math.floor(x) + low[0], math.floor(y) + low[1], math.floor(z) + low[2])
            seen[name] = self._stage.world.names(corner, size)
        for key, point in senses.distances.items():
            seen[key] = math.dist((x, y, z), point)
        if self._stage.subgoals and self._pass_subgoals():
            (east, up, south), _, description, *_ = self._stage.subgoals[self._subgoal]
            turn = math.degrees(math.atan2(south - z, east - x)) - 90 - self._body.yaw
            seen["yawDelta"] = math.remainder(turn, 360) / 180
            seen["nextSubgoal"] = {"XPos": east, "YPos": up, "ZPos": south, "description": description}
        return seen

    def _pass_subgoals(self) -> bool:
        """Whether one is left."""
        subgoals, (x, _, z) = self._stage.subgoals, self._body.place
        while self._subgoal < len(subgoals):
            (east, _, south), tolerance, *_ = subgoals[self._subgoal]
            if abs(east - x) + abs(south - z) >= tolerance:
                return True
            self._subgoal += 1
        return False

    def _stats(self) -> Observation:
        mission, body, ticks = self._mission, self._body, self._referee.ticks
        return {
            "DistanceTravelled": round(100 * body.travelled),
            "TimeAlive": ticks,
            "MobsKilled": 0,
            "PlayersKilled": 0,
            "DamageTaken": round(10 * (FULL_LIFE - body.life)),
            "DamageDealt": 0,
            "Life": body.life,
            "Score": 0,
            "Food": 20,
            "XP": 0,
            "IsAlive": body.life > 0,
            "Air": body.air,
            "Name": mission.name,
            "XPos": body.place[0],
            "YPos": body.place[1],
            "ZPos": body.place[2],
            "Pitch": body.pitch,
            "Yaw": body.yaw,
            "WorldTime": mission.start_time + ticks * mission.time_passes,
            "TotalTime": ticks,
        }
