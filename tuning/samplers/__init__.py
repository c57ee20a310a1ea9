"""What chooses a trial's settings. Each file here has one `Sampler`."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import optuna
from optuna.trial import FrozenTrial

from rlathlon.common.seeding import Role, derive_seed
from rlathlon.execution.jobs import InWorker
from rlathlon.suites.files.values import Natural, key
from rlathlon.tuning.spaces.space import Space
from rlathlon.tuning.strategies import Strategy


class Sampler(Strategy):
    """It is not stored. Each trial gets a new one from Optuna, seeded by its number, so a restart changes nothing."""

    title: ClassVar[str]  # completes "We tuned ppo, using ..." in methods.md
    is_exhaustive: ClassVar[bool] = False  # it goes through all points in turn, so the space must have a list of them
    needs_torch: ClassVar[bool] = False  # it then draws in a worker
    seed: Natural = key("The sampler's own seed. Default: 0.", 0)

    @abstractmethod
    def for_optuna(self, seed: int) -> optuna.samplers.BaseSampler: ...

    def random_trials(self) -> int:
        """How many it draws at random before it has enough to learn from."""
        return 0

    def history(self, trials: list[FrozenTrial]) -> list[FrozenTrial]:
        """The earlier trials as it should see them."""
        return trials

    def fixed_points(self, number: int, space: Space, preset: dict[str, Any]) -> dict[str, Any]:
        """What is not drawn for this trial, by the names of the dimensions."""
        return preset if number == 0 else {}

    def notes(self, space: Space) -> list[str]:
        """For the plan."""
        return []

    def draw(self, study: optuna.Study, space: Space, preset: dict[str, Any], worker: InWorker) -> FrozenTrial:
        """A running trial that is not yet in the study, so that it can be added whole or not at all."""
        earlier = study.get_trials(deepcopy=False)
        new = partial(self.for_optuna, derive_seed(self.seed, Role.SAMPLER, len(earlier)))
        fixed = self.fixed_points(len(earlier), space, preset)
        ask = partial(_ask, new, study.directions, self.history(earlier), fixed, space.distributions())
        return worker.call(ask) if self.needs_torch else ask()


def _ask(
    new_sampler: Callable[[], optuna.samplers.BaseSampler],
    directions: list[optuna.study.StudyDirection],
    history: list[FrozenTrial],
    fixed: dict[str, Any],
    distributions: dict[str, optuna.distributions.BaseDistribution],
) -> FrozenTrial:
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        copy = optuna.create_study(directions=directions, sampler=new_sampler())
    copy.add_trials(history)
    if fixed:
        copy.enqueue_trial(fixed)
    copy.ask(distributions)
    return copy.get_trials(deepcopy=False)[-1]
