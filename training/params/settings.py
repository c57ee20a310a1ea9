"""A suite's `params` once they have been checked: the runner's settings, and the algorithm's arguments."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space

from rlathlon.adapters.wrappers.shaping import Shaped, Shaping
from rlathlon.adapters.wrappers.wrapping import Part, Wrapping
from rlathlon.algorithms.base.abilities import Abilities
from rlathlon.algorithms.base.stock import abilities_of
from rlathlon.common.inputs.sources import is_library
from rlathlon.common.settings.arguments import Signature, without_defaults
from rlathlon.training.learners_returns import LearnersReturns
from rlathlon.training.params.guidance import AdvisingSettings, CoachSettings, CurriculumSettings, DataSettings

_SOURCE_RATIO = 10  # as in the studies of OMPO and DARC


@dataclass(frozen=True)
class Normalization:
    """VecNormalize's arguments. Without `gamma`, returns are scaled with the algorithm's own discount."""

    training: bool = True
    norm_obs: bool = True
    norm_reward: bool = True
    clip_obs: float = 10.0
    clip_reward: float = 10.0
    gamma: float | None = None
    epsilon: float = 1e-8
    norm_obs_keys: list[str] | None = None


@dataclass(frozen=True)
class RunnerSettings:
    """The keys of `params` that do not go to the algorithm's constructor. Those before `train_on` are RL Zoo's.

    :param policy: The name of an SB3 policy, or `module:Class`. By default it follows from the observation space.
    :param n_envs: How many environments are stepped in turn.
    :param normalize: `true`, or VecNormalize's arguments. It uses the algorithm's `gamma`.
    :param frame_stack: How many observations are stacked, after normalising. Atari has its 4 already. An off-policy
        algorithm cannot combine it with `normalize`.
    :param noise_type: The action noise, which is `normal` or `ornstein-uhlenbeck`.
    :param noise_std: The size of that noise. A list gives one value for each action.
    :param noise_theta: How strongly Ornstein-Uhlenbeck noise is drawn back to 0, as a number or a list. SB3's default
        is 0.15.
    :param noise_dt: The time step of Ornstein-Uhlenbeck noise. SB3's default is 0.01.
    :param env_wrapper: Gymnasium wrappers for training and evaluation, innermost first. Each is `module.Class` or
        `{module.Class: {argument: value}}`.
    :param vec_env_wrapper: VecEnv wrappers, in the same form.
    :param callback: SB3 callbacks, in the same form. One that ends training early fails the run.
    :param train_on: On a task with two domains: `target`, `source` or `both`. The default is `both` for DARC, and for
        OMPO unless the task drifts. For all others it is `target`.
    :param source_ratio: The source steps for each step of the budget, by default 10. It cannot go with `train_on:
        target`.
    """

    policy: str | None = None
    n_envs: int = 1
    normalize: bool | Normalization = False
    frame_stack: int = 1
    noise_type: str | None = None
    noise_std: float | list[float] | None = None
    env_wrapper: tuple[Part, ...] = ()
    vec_env_wrapper: tuple[Part, ...] = ()
    callback: tuple[Part, ...] = ()
    train_on: str | None = None
    source_ratio: int | None = None
    noise_theta: float | list[float] | None = None
    noise_dt: float | None = None
    shaping: Shaping | None = None
    advising: AdvisingSettings | None = None
    coach: CoachSettings | None = None
    curriculum: CurriculumSettings | None = None
    data: DataSettings | None = None
    start_from: str | None = None


@dataclass(frozen=True)
class Settings:
    algorithm_class: type[BaseAlgorithm]
    policy: str | type[BasePolicy] | None  # None leaves it to the observation space
    runner: RunnerSettings
    runner_keys: dict[str, Any]  # those of `runner` that were given, as a run's id and spec.json spell them
    arguments: dict[str, Any]
    signature: Signature

    @property
    def abilities(self) -> Abilities:
        return abilities_of(self.algorithm_class)

    @property
    def device(self) -> str | None:
        """The one that was asked for."""
        return self.arguments.get("device")

    @property
    def wrapping(self) -> Wrapping:
        return Wrapping(self.runner.env_wrapper, self.runner.vec_env_wrapper, self.runner.frame_stack)

    def training_wrapping(self, *more: Part) -> Wrapping:
        """The rewards are changed next to the task, where its own observations are seen."""
        shaping = [Part(Shaped, {"shaping": self.runner.shaping})] if self.runner.shaping else []
        returns = [Part(LearnersReturns)] if self.ranks_changed_returns else []
        runner = self.runner
        return Wrapping((*shaping, *more, *runner.env_wrapper), (*runner.vec_env_wrapper, *returns), runner.frame_stack)

    @property
    def ranks_changed_returns(self) -> bool:
        """Whether it learns from whole episodes' returns, and anything may have changed their rewards."""
        runner = self.runner
        may_change = runner.shaping or runner.coach or runner.env_wrapper or runner.vec_env_wrapper
        return bool(may_change) and self.abilities.ranks_episodes

    @property
    def gamma(self) -> float:
        own = self.signature.parameters.get("gamma")
        default = own.default if own is not None and isinstance(own.default, float) else 0.99
        return float(self.arguments.get("gamma", default))

    @property
    def usual_source_ratio(self) -> int:
        own = self.signature.parameters.get("source_ratio")
        return own.default if own is not None and isinstance(own.default, int) else _SOURCE_RATIO

    @property
    def source_ratio(self) -> int:
        return self.runner.source_ratio or self.usual_source_ratio

    def keys_in_use(self, *keys: str) -> list[str]:
        """Those of these keys of the runner that are not at their defaults."""
        changed = without_defaults(self.runner_keys, Signature(RunnerSettings).defaults)
        return [key for key in keys if key in changed]

    def policy_for(self, space: spaces.Space[Any]) -> str | type[BasePolicy]:
        return self.policy or default_policy(self.algorithm_class, space)

    def has_users_parts(self) -> bool:
        """Whether it has code whose state a checkpoint may miss. Any callback may hold another environment."""
        wrappers = (*self.runner.env_wrapper, *self.runner.vec_env_wrapper)
        return bool(self.runner.callback) or not all(is_library(part.kind) for part in wrappers)

    @property
    def normalization(self) -> Normalization | None:
        if self.runner.normalize is False:
            return None
        own = Normalization() if self.runner.normalize is True else self.runner.normalize
        return dataclasses.replace(own, gamma=self.gamma if own.gamma is None else own.gamma)


def default_policy(chosen: type[BaseAlgorithm], space: spaces.Space[Any]) -> str:
    kind = "MultiInput" if isinstance(space, spaces.Dict) else "Cnn" if is_image_space(space) else "Mlp"
    return next((alias for alias in chosen.policy_aliases if alias.startswith(kind)), f"{kind}Policy")
