"""Which of a task's two domains a run trains in. Its budget counts the target's steps, taken or not."""

from dataclasses import dataclass

from stable_baselines3.common.callbacks import BaseCallback

from rlathlon.adapters import Task
from rlathlon.adapters.abilities import HasSource, source_of
from rlathlon.common.errors import SettingsError
from rlathlon.common.info_keys import SOURCE_STEPS, TARGET_STEPS
from rlathlon.common.settings.arguments import Signature
from rlathlon.training.params.settings import Settings


@dataclass(frozen=True)
class Domains:
    """The VecEnv has `target_envs` and then `source_envs` environments, and a step of it counts as `n_envs`."""

    n_envs: int
    target_envs: int
    source_envs: int
    source_apart: bool  # whether the algorithm gets the source as an argument, and steps it by itself

    @property
    def slots(self) -> int:
        return self.target_envs + self.source_envs


def usual_domain(task: Task, settings: Settings) -> str:
    """`train_on`, where it is not given."""
    adapts = isinstance(task, HasSource) and task.adapts
    return "both" if settings.abilities.needs_source or (adapts and _takes_source(settings)) else "target"


def choose_domains(task: Task, settings: Settings) -> Domains:
    """Raises SettingsError."""
    runner, name = settings.runner, settings.algorithm_class.__name__
    train_on, n_envs = runner.train_on or usual_domain(task, settings), runner.n_envs
    if settings.abilities.needs_source and train_on != "both":
        raise SettingsError({"train_on": f"{name} needs both domains. For one of them, use sac."})
    if train_on == "target":
        return Domains(n_envs, n_envs, 0, source_apart=False)
    if source_of(task) is None:
        mend = "Use a transfer task in its target domain, or a robotics task with the option `source`."
        problem = f"{task.id} has no source domain. {mend}"
        raise SettingsError({"train_on": problem} if runner.train_on else {"": f"{name} needs a source, and {problem}"})
    if train_on == "both" and _takes_source(settings):
        return Domains(n_envs, n_envs, 0, source_apart=True)
    return Domains(n_envs, n_envs if train_on == "both" else 0, n_envs * settings.source_ratio, source_apart=False)


def _takes_source(settings: Settings) -> bool:
    return "source_env" in Signature(settings.algorithm_class).parameters


class TargetClock(BaseCallback):
    """Takes the source's steps off any algorithm's count, so that its budget, warm-up and schedules are the target's.

    Beside a target, it also keeps the source's episodes out of the training statistics.
    """

    def __init__(self, domains: Domains) -> None:
        super().__init__()
        self._domains, self.needs_steps = domains, domains.source_envs > 0

    def state(self) -> None:
        """It has none."""

    def restore(self, state: None) -> None:
        pass

    def _on_step(self) -> bool:
        domains = self._domains
        self.model.num_timesteps -= domains.slots - domains.n_envs
        if domains.target_envs and domains.source_envs:
            for info in self.locals["infos"][domains.target_envs :]:
                info.pop("episode", None)
        return True

    def _on_rollout_end(self) -> None:
        rounds = self.model.num_timesteps // self._domains.n_envs
        self.logger.record(TARGET_STEPS, rounds * self._domains.target_envs)
        self.logger.record(SOURCE_STEPS, rounds * self._domains.source_envs)
