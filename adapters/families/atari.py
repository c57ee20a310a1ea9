"""Every single-player game of the Arcade Learning Environment, under one protocol."""

import dataclasses
import importlib.util
import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from rlathlon.adapters.abilities import HasSlowSteps
from rlathlon.adapters.families.atari_actions import ALL_ACTIONS, action_count
from rlathlon.adapters.families.atari_options import FRAME_SIZE, FRAME_SKIP, FRAME_STACK, AtariOptions
from rlathlon.adapters.families.atari_scores import ATARI5_WEIGHTS, RANDOM_AND_HUMAN, SOURCE
from rlathlon.adapters.family import Family
from rlathlon.adapters.task import UNBOUNDED, Env, Reference, Registration, ScoreRange, Task
from rlathlon.common.settings.arguments import Signature, without_defaults

ENTRY_POINT = "ale_py.env:AtariEnv"
_SCORE_RANGES = {  # of the games whose rules end them at a score, or whose scores lie near 0
    "Bowling": ScoreRange(0, 300),
    "Boxing": ScoreRange(-100, 100),
    "Pong": ScoreRange(-21, 21),
    **dict.fromkeys(("Breakout", "Enduro", "Freeway", "MontezumaRevenge", "Venture"), ScoreRange(low=0)),
}
_TWO_PLAYER_ROMS = {"combat", "joust", "maze_craze", "warlords"}


class AtariTask(HasSlowSteps):
    # A deterministic policy can stand still for the whole half hour; Breakout waits for FIRE.
    deterministic = False
    training_only = ("clip_rewards", "life_loss")
    packages = ("gymnasium", "ale-py", "opencv-python-headless")

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self.id, self._name = f"atari/{name}", name
        if isinstance(options.get("sticky_actions"), bool):
            options = {**options, "sticky_actions": AtariOptions.sticky_actions * options["sticky_actions"]}
        checked = Signature(AtariOptions).check(options)
        self._options = AtariOptions(**checked)
        self.options = without_defaults(checked, self.default_options())

    def default_options(self) -> dict[str, Any]:
        return dataclasses.asdict(AtariOptions())

    def make(self, render_mode: str | None = None) -> Env:
        from gymnasium.wrappers import HumanRendering

        from rlathlon.adapters.families.atari_env import AtariGame

        if render_mode == "human":
            return HumanRendering(self.make("rgb_array"))
        return AtariGame(_roms()[self._name], self._options, render_mode)

    def make_training(self) -> Env:
        from rlathlon.adapters.families.atari_env import AtariGame, AtariTraining

        return AtariTraining(AtariGame(_roms()[self._name], self._options), self._options)

    def gymnasium_ids(self) -> Sequence[str]:
        return [f"{self._name}NoFrameskip-v4", f"ALE/{self._name}-v5"]

    def likeness(self) -> dict[str, Any]:
        depends_on_game = self.options.keys() & {"mode", "difficulty", "crop"}
        actions = ALL_ACTIONS if self._options.full_action_space else action_count(self._name)
        return self.identity() | ({} if depends_on_game else {"id": "atari", "actions": actions})

    def rules(self) -> dict[str, Any]:
        return {
            "rom": _roms()[self._name],
            "frame_skip": FRAME_SKIP,
            "observation": f"the last {FRAME_STACK} frames, {FRAME_SIZE}x{FRAME_SIZE} grey, each the maximum of two",
            "time_limit": self._options.max_episode_steps,
        }

    def score_range(self) -> ScoreRange:
        return _SCORE_RANGES.get(self._name, UNBOUNDED)

    def reference(self) -> Reference | None:
        same_game = not self.options.keys() & {"mode", "difficulty", "max_episode_steps"}
        if not same_game or self._name not in RANDOM_AND_HUMAN:
            return None
        random, human = RANDOM_AND_HUMAN[self._name]
        return Reference(SOURCE, random=random, human=human, atari5_weight=ATARI5_WEIGHTS.get(self._name))


def task_from_gymnasium(spec: Registration, options: Mapping[str, Any]) -> Task:
    """The game of an id such as `ALE/Pong-v5`. The id's own frame skip would come on top of ours, so it is dropped."""
    task = AtariTask(_game_name(spec.kwargs["game"]), options)
    sticky = (task.default_options() | task.options)["sticky_actions"]
    task.notes = [f"{spec.id} runs as {task.id}: {FRAME_SKIP} frames a step, sticky_actions {sticky}."]
    return task


def _game_name(rom: str) -> str:
    return rom.title().replace("_", "")


@cache
def _roms() -> dict[str, str]:
    """Read from ale_py's own index, because importing ale_py would slow `rlathlon list` down."""
    package = importlib.util.find_spec("ale_py")
    if package is None or package.origin is None:
        return {}
    index = json.loads((Path(package.origin).parent / "roms" / "md5.json").read_bytes())
    roms = sorted({Path(file).stem for file in index} - _TWO_PLAYER_ROMS)
    return {_game_name(rom): rom for rom in roms}


FAMILY = Family("atari", lambda: list(_roms()), AtariTask, rendering_mend="Reinstall ale-py.")
