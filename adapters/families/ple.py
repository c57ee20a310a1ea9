"""The PyGame Learning Environment: our rewrites of five games, and any game of the original package."""

import dataclasses
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rlathlon.adapters.generic.gymnasium_task import GymnasiumTask, gymnasium_family, own_tasks
from rlathlon.adapters.generic.imported_task import ImportedTask
from rlathlon.adapters.task import Env, Reference, Task
from rlathlon.common.errors import InputError
from rlathlon.envs_custom.registration import PLE_GAMES

# Means of 1,000 episodes, from `python -m benchmarks.baselines --random-only --episodes 1000`.
_RANDOM_SCORES = {"Catcher": -6.8, "FlappyBird": -5.0, "Pixelcopter": -4.8, "Pong": -16.0, "Snake": -4.5}
_HOW_IT_IS_SEEN = {"observation", "frame_size"}


def _preset_keys(task: Task) -> Sequence[str]:
    return ["ple/pixels"] if task.options.get("observation") == "pixels" else Task.preset_keys(task)


class PLETask(GymnasiumTask):
    preset_keys = _preset_keys

    def _check(self, options: dict[str, Any]) -> dict[str, Any]:
        from rlathlon.envs_custom.ple.options import DEFAULT_REWARDS

        checked = super()._check({"max_score" if key == "MAX_SCORE" else key: value for key, value in options.items()})
        rewards = checked.pop("reward_values", None) or {}
        changed = {
            name: value for name, value in rewards.items() if value is True or value != DEFAULT_REWARDS.get(name)
        }
        return checked | ({"reward_values": changed} if changed else {})

    def make_training(self) -> Env:
        from rlathlon.adapters.snapshots.copied_state import CopiedState

        return CopiedState(self.make())

    def rules(self) -> dict[str, Any]:
        return super().rules() | {"simulator": "our rewrite of PLE's game, with frames of our own"}

    def reference(self) -> Reference | None:
        if self.options.keys() - _HOW_IT_IS_SEEN:
            return None
        return Reference("random: uniform actions", random=self._random_score)


@dataclasses.dataclass(frozen=True)
class OriginalOptions:
    observation: str = "state"
    frame_size: int = 84
    frame_skip: int = 1
    reward_values: dict[str, float] | None = None


class OriginalTask(ImportedTask):
    """`ple/ple.games:WaterWorld`, or any class of the user's that the original `PLE` can run."""

    own_options = OriginalOptions
    preset_keys = _preset_keys

    def creator(self) -> Callable[..., Any]:
        if importlib.util.find_spec("ple") is None:
            raise InputError(
                f"{self.id} needs the original PLE, which is not on PyPI. Install it with `pip install "
                "git+https://github.com/ntasfi/PyGame-Learning-Environment`."
            )
        from rlathlon.adapters.families.ple_original import without_devices

        without_devices()
        return self._import(self._path)  # type: ignore[no-any-return]

    def make(self, render_mode: str | None = None) -> Env:
        from gymnasium.wrappers import TimeLimit

        from rlathlon.adapters.families.ple_original import OriginalGame

        if render_mode == "human":
            raise InputError(f"{self.id} cannot be shown live, because PLE takes pygame's one window. Make a video.")
        game = OriginalGame(self.creator(), self._arguments, render_mode=render_mode, **dataclasses.asdict(self._own))
        return TimeLimit(game, self._time_limit)

    def make_training(self) -> Env:
        from rlathlon.adapters.snapshots.episode_replay import EpisodeReplay

        return EpisodeReplay(self.make())


def imported_task(path: str, options: Mapping[str, Any]) -> Task | None:
    return OriginalTask(f"ple/{path}", path, options) if ":" in path else None


FAMILY = gymnasium_family("ple", own_tasks(PLE_GAMES, _RANDOM_SCORES), PLETask, rendering_mend="Reinstall rlathlon.")
