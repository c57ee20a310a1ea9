"""Checks a suite's `params`, and sorts them into the runner's settings and the algorithm's arguments."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gymnasium import spaces
from sb3_contrib import ARS
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecNormalize

from rlathlon.adapters.shaping import Shaped
from rlathlon.adapters.wrapping import Part, Wrapping
from rlathlon.algorithms.catalogue import catalogue_entry
from rlathlon.common.arguments import Signature, names_kept, takes_text, without_defaults
from rlathlon.common.errors import InputError, SettingsError, suggest
from rlathlon.common.imports import import_object
from rlathlon.common.inputs.sources import is_library
from rlathlon.common.quantities import parse_count
from rlathlon.training.action_noise import noise_problems
from rlathlon.training.devices import device_name_problem
from rlathlon.training.guidance.settings import SECTIONS
from rlathlon.training.learners_returns import LearnersReturns
from rlathlon.training.named_values import to_object

DOMAINS = ("target", "source", "both")
_SOURCE_RATIO = 10  # as in the studies of OMPO and DARC
_SET_BY_THE_RUNNER = ("env", "source_env", "env_factory", "seed", "action_noise")
_FRACTIONS = "gamma gae_lambda tau exploration_fraction exploration_initial_eps exploration_final_eps"
_COUNTS = "n_envs frame_stack n_steps batch_size n_epochs buffer_size target_update_interval train_freq policy_delay"
_POSITIVE = "learning_rate clip_range clip_range_vf max_grad_norm target_kl noise_std clip_obs clip_reward"
_COUNTS += " source_ratio local_buffer_size initial_resets discriminator_batch_size"
_COUNTS += " discriminator_rounds discriminator_steps"
_FRACTIONS += " priority_alpha priority_beta"
_POSITIVE += " noise_theta noise_dt bc_alpha actor_learning_rate critic_learning_rate"
_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    **dict.fromkeys(_FRACTIONS.split(), (lambda value: 0 <= value <= 1, "between 0 and 1")),
    **dict.fromkeys(_COUNTS.split(), (lambda value: value >= 1, "at least 1")),
    **dict.fromkeys(_POSITIVE.split(), (lambda value: value > 0, "above 0")),
    **dict.fromkeys(
        (
            "vf_coef",
            "learning_starts",
            "weight_decay",
            "random_shift",
            "correction_weight",
            "correction_starts",
            "classifier_noise",
            "gradient_penalty",
        ),
        (lambda value: 0 <= value < math.inf, "0 or more"),
    ),
}


@dataclass(frozen=True)
class RunnerSettings:
    """The keys of `params` that do not go to the algorithm's constructor. Those before `train_on` are RL Zoo's."""

    policy: str | None = None
    n_envs: int = 1
    normalize: bool | dict[str, Any] = False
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
    # Each mapping has the fields of its class in `guidance.settings.SECTIONS`.
    shaping: dict[str, Any] | None = None
    advising: dict[str, Any] | None = None
    coach: dict[str, Any] | None = None
    curriculum: dict[str, Any] | None = None
    data: dict[str, Any] | None = None
    start_from: str | None = None


@dataclass(frozen=True)
class Settings:
    algorithm_class: type[BaseAlgorithm]
    policy: str | type[BasePolicy] | None  # None leaves it to the observation space
    runner: RunnerSettings
    arguments: dict[str, Any]
    signature: Signature

    @property
    def wrapping(self) -> Wrapping:
        return Wrapping(self.runner.env_wrapper, self.runner.vec_env_wrapper, self.runner.frame_stack)

    def training_wrapping(self, *more: Part) -> Wrapping:
        """The rewards are changed next to the task, where its own observations are seen."""
        shaping = [Part(Shaped, self.runner.shaping)] if self.runner.shaping else []
        returns = [Part(LearnersReturns)] if self.ranks_changed_returns else []
        runner = self.runner
        return Wrapping((*shaping, *more, *runner.env_wrapper), (*runner.vec_env_wrapper, *returns), runner.frame_stack)

    @property
    def ranks_changed_returns(self) -> bool:
        """Whether it learns from whole episodes' returns, and anything may have changed their rewards."""
        runner = self.runner
        may_change = runner.shaping or runner.coach or runner.env_wrapper or runner.vec_env_wrapper
        return bool(may_change) and issubclass(self.algorithm_class, ARS)

    @property
    def gamma(self) -> float:
        own = self.signature.parameters.get("gamma")
        return float(
            self.arguments.get("gamma", own.default if own is not None and isinstance(own.default, float) else 0.99)
        )

    @property
    def usual_source_ratio(self) -> int:
        own = self.signature.parameters.get("source_ratio")
        return own.default if own is not None and isinstance(own.default, int) else _SOURCE_RATIO

    @property
    def source_ratio(self) -> int:
        return self.runner.source_ratio or self.usual_source_ratio

    def policy_for(self, space: spaces.Space[Any]) -> str | type[BasePolicy]:
        return self.policy or default_policy(self.algorithm_class, space)

    def has_users_parts(self) -> bool:
        """Whether it has code whose state a checkpoint may miss. Any callback may hold another environment."""
        wrappers = (*self.runner.env_wrapper, *self.runner.vec_env_wrapper)
        return bool(self.runner.callback) or not all(is_library(part.kind) for part in wrappers)

    def normalizer_arguments(self) -> dict[str, Any] | None:
        """Returns are scaled with the algorithm's own discount."""
        if self.runner.normalize is False:
            return None
        own = {} if self.runner.normalize is True else self.runner.normalize
        return {"gamma": self.gamma} | own


def algorithm_class(name: str) -> type[BaseAlgorithm]:
    entry = catalogue_entry(name)
    try:
        found = import_object(name if entry is None else f"{entry.module}:{entry.class_name}")
    except ValueError as error:
        raise InputError(str(error)) from error
    if not (inspect.isclass(found) and issubclass(found, BaseAlgorithm)):
        raise InputError(f"'{name}' is not an SB3 algorithm. Derive it from stable_baselines3's BaseAlgorithm.")
    return found


def resolve_settings(algorithm: str, params: Mapping[str, Any]) -> Settings:
    """Raises SettingsError with every problem found, or InputError when the algorithm itself is the problem."""
    settings, problems = sound_settings(algorithm, params)
    if problems:
        raise SettingsError(problems)
    return settings


def sound_settings(algorithm: str, params: Mapping[str, Any]) -> tuple[Settings, dict[str, str]]:
    """The settings that are in order, and the problem with each of the others."""
    chosen, problems = algorithm_class(algorithm), _Problems()
    signature = Signature(chosen, hidden=["policy", *_SET_BY_THE_RUNNER])
    everything = Signature(chosen, hidden=_SET_BY_THE_RUNNER)
    everything.parameters |= Signature(RunnerSettings).parameters
    own = {field.name for field in dataclasses.fields(RunnerSettings)}
    arguments = problems.check(everything, params, ours=own | _library_arguments(chosen))
    if "device" in arguments and (problem := device_name_problem(arguments["device"])):
        problems["device"] = problem
        del arguments["device"]
    runner = {key: arguments.pop(key) for key in own & arguments.keys()}
    for key in (runner.keys() & signature.parameters.keys()) - {"source_ratio"}:
        problems[key] = f"is the runner's key, and would never reach {chosen.__name__}. Rename the class's argument."

    if isinstance(runner.get("normalize"), dict):
        normalizer = Signature(VecNormalize, hidden=["venv"])
        runner["normalize"] = problems.check(normalizer, runner["normalize"], "normalize.", ours=normalizer.parameters)
    for key, section in SECTIONS.items():
        if isinstance(runner.get(key), dict):
            runner[key] = problems.check_section(key, section, runner[key])
    _check_noise(chosen, runner, problems)
    if runner.get("train_on") not in (None, *DOMAINS):
        problems["train_on"] = f"there is no '{(wrong := runner.pop('train_on'))}'. {suggest(wrong, DOMAINS)}"
    policy: Any = None
    try:
        # An algorithm's policies all take the same arguments, so any will do to check them.
        found, policy_class = _find_policy(chosen, runner.get("policy") or default_policy(chosen, spaces.Discrete(2)))
        policy = found if runner.get("policy") else None
    except ValueError as error:
        problems["policy"] = str(error)
    else:
        if isinstance(arguments.get("policy_kwargs"), dict):
            hidden = ["observation_space", "action_space", "lr_schedule", "use_sde"]
            given = arguments["policy_kwargs"]
            of_policy, ours = Signature(policy_class, hidden=hidden), _library_arguments(policy_class)
            arguments["policy_kwargs"] = problems.check(of_policy, given, "policy_kwargs.", ours=ours)
    return Settings(chosen, policy, RunnerSettings(**runner), arguments, signature), dict(problems)


def _library_arguments(kind: type) -> set[str]:
    """Those that go straight to a library's class. A user's own constructor may mean anything by a name."""
    names = {name for base in kind.__mro__[:-1] if is_library(base) for name in Signature(base).parameters}
    own = (vars(base)["__init__"] for base in kind.__mro__ if not is_library(base) and "__init__" in vars(base))
    return names - {name for constructor in own for name in names_kept(constructor)}


class _Problems(dict[str, str]):
    def check(
        self, signature: Signature, given: Mapping[str, Any], prefix: str = "", *, ours: Collection[str]
    ) -> dict[str, Any]:
        """The settings that are in order. The others become problems. Only of `ours` do we know what they mean."""
        checked = {}
        for key, value in given.items():
            try:
                is_text = key not in ours and key in signature.parameters and takes_text(signature.parameters[key])
                value = signature.check({key: value if is_text else to_object(key, value)})[key]
                if key in ours:
                    value = _check_layers(value) if key.endswith("_arch") else _check_range(key, value)
                checked[key] = value
            except SettingsError as error:
                self[prefix + key] = error.by_key[key]
            except ValueError as error:
                self[prefix + key] = str(error)
        return checked

    def check_section(self, name: str, section: type, given: Mapping[str, Any]) -> dict[str, Any] | None:
        """Without its defaults. None if it has a problem, or sets nothing."""
        try:
            section(**(checked := (signature := Signature(section)).check(given)))
        except SettingsError as error:
            self.update({f"{name}.{key}": text for key, text in error.by_key.items()})
            return None
        return without_defaults(checked, signature.defaults) or None


def _check_range(key: str, value: Any) -> Any:
    if key in _RANGES and isinstance(value, int | float):
        allowed, words = _RANGES[key]
        if not allowed(value):
            raise ValueError(f"{value} is out of range. It must be {words}.")
    return value


def _check_layers(net_arch: Any) -> Any:
    if isinstance(net_arch, list) and len(net_arch) == 1 and isinstance(net_arch[0], dict):  # before SB3 1.8
        return _check_layers(net_arch[0])
    if type(net_arch) is int:
        return _check_layers([net_arch])
    if isinstance(net_arch, dict):
        # SB3 would pass over a misspelt key and leave that network with no hidden layer.
        for key in net_arch.keys() - {"pi", "vf", "qf"}:
            raise ValueError(f"has no part '{key}'. Its parts are pi and vf (on-policy) or pi and qf (off-policy).")
        return {key: _check_layers(layers) for key, layers in net_arch.items()}
    if isinstance(net_arch, list):
        with suppress(ValueError):
            net_arch = [parse_count(width) for width in net_arch]
    if net_arch is not None and not (isinstance(net_arch, list) and all(type(n) is int and n > 0 for n in net_arch)):
        raise ValueError(f"{net_arch!r} does not fit. Give the widths of the layers, such as [64, 64].")
    return net_arch


def _check_noise(chosen: type[BaseAlgorithm], runner: Mapping[str, Any], problems: _Problems) -> None:
    if runner.get("noise_type") is not None and "action_noise" not in Signature(chosen).parameters:
        problems["noise_type"] = f"{chosen.__name__} takes no action noise. Remove it."
    elif "noise_std" not in problems:
        problems.update(noise_problems(runner))


def default_policy(chosen: type[BaseAlgorithm], space: spaces.Space[Any]) -> str:
    kind = "MultiInput" if isinstance(space, spaces.Dict) else "Cnn" if is_image_space(space) else "Mlp"
    return next((alias for alias in chosen.policy_aliases if alias.startswith(kind)), f"{kind}Policy")


def _find_policy(chosen: type[BaseAlgorithm], name: str) -> tuple[str | type[BasePolicy], type[BasePolicy]]:
    """What to hand to the constructor, and the class that it stands for."""
    for alias, policy_class in chosen.policy_aliases.items():
        if alias.lower() == name.lower():
            return alias, policy_class
    kind = name.lower().removesuffix("policy")  # RL Zoo's default for RecurrentPPO is MlpPolicy
    for alias, policy_class in chosen.policy_aliases.items():
        if kind in ("mlp", "cnn", "multiinput") and alias.lower().startswith(kind):
            return alias, policy_class
    if "." not in name and ":" not in name:
        raise ValueError(f"{chosen.__name__} has no policy '{name}'. {suggest(name, chosen.policy_aliases)}")
    found = import_object(name)
    if not (inspect.isclass(found) and issubclass(found, BasePolicy)):
        raise ValueError(f"'{name}' is not an SB3 policy class.")
    return found, found
