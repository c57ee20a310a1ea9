"""Checks a suite's `params`, and sorts them into the runner's settings and the algorithm's arguments."""

import dataclasses
import inspect
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.her.goal_selection_strategy import KEY_TO_GOAL_STRATEGY

from rlathlon.algorithms.catalogue import catalogue_entry
from rlathlon.common.errors import InputError, SettingsError, suggest
from rlathlon.common.inputs.imports import import_object
from rlathlon.common.inputs.sources import is_library
from rlathlon.common.settings.arguments import Signature, names_kept, own_constructor, takes_text, without_defaults
from rlathlon.training.devices import device_name_problem
from rlathlon.training.params.action_noise import noise_problems
from rlathlon.training.params.guidance import SECTIONS, read_phases
from rlathlon.training.params.named_values import to_object
from rlathlon.training.params.ranges import check_layers, check_range
from rlathlon.training.params.settings import Normalization, RunnerSettings, Settings, default_policy

DOMAINS = ("target", "source", "both")
_SET_BY_THE_RUNNER = ("env", "source_env", "env_factory", "seed", "action_noise")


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

    goals = (arguments.get("replay_buffer_kwargs") or {}).get("goal_selection_strategy", "future")
    if arguments.get("replay_buffer_class") is HerReplayBuffer and str(goals).lower() not in KEY_TO_GOAL_STRATEGY:
        hint = suggest(goals, KEY_TO_GOAL_STRATEGY)
        problems["replay_buffer_kwargs.goal_selection_strategy"] = f"there is no '{goals}'. {hint}"

    sections: dict[str, Any] = {}
    if isinstance(runner.get("normalize"), dict):
        normalizer = Signature(Normalization)
        runner["normalize"] = problems.check(normalizer, runner["normalize"], "normalize.", ours=normalizer.parameters)
        sections["normalize"] = Normalization(**runner["normalize"])
    for key, kind in SECTIONS.items():
        if isinstance(runner.get(key), dict):
            runner[key], sections[key] = problems.check_section(key, kind, runner[key])
    _check_noise(chosen, RunnerSettings(**runner | sections), problems)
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
    return Settings(chosen, policy, RunnerSettings(**runner | sections), runner, arguments, signature), dict(problems)


@lru_cache(64)
def _library_arguments(kind: type) -> frozenset[str]:
    """Those that go straight to a library's class. A user's own constructor may mean anything by a name."""
    names = {name for base in kind.__mro__[:-1] if is_library(base) for name in Signature(base).parameters}
    own = filter(None, (own_constructor(base) for base in kind.__mro__ if not is_library(base)))
    return frozenset(names - {name for constructor in own for name in names_kept(constructor)})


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
                    value = check_layers(value) if key.endswith("_arch") else check_range(key, value)
                checked[key] = value
            except SettingsError as error:
                self[prefix + key] = error.by_key[key]
            except ValueError as error:
                self[prefix + key] = str(error)
        return checked

    def check_section(self, name: str, kind: type, given: Mapping[str, Any]) -> tuple[dict[str, Any] | None, Any]:
        """Its keys without the defaults, and its value. Both are None if it has a problem, or sets nothing."""
        try:
            checked = (signature := Signature(kind)).check(given)
            phases = {"phases": tuple(read_phases(checked["phases"]))} if "phases" in checked else {}
            section = kind(**checked | phases)
        except SettingsError as error:
            self.update({f"{name}.{key}": text for key, text in error.by_key.items()})
            return None, None
        changes = without_defaults(checked, signature.defaults)
        return (changes, section) if changes else (None, None)


def _check_noise(chosen: type[BaseAlgorithm], runner: RunnerSettings, problems: _Problems) -> None:
    if runner.noise_type is not None and "action_noise" not in Signature(chosen).parameters:
        problems["noise_type"] = f"{chosen.__name__} takes no action noise. Remove it."
    elif "noise_std" not in problems:
        problems.update(noise_problems(runner))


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


def describe_algorithm(name: str) -> tuple[list[str], dict[str, str | None]]:
    """The names of its class and of that class's bases, and the kind of number that each setting takes."""
    chosen = algorithm_class(name)
    kinds = Signature(chosen).number_kinds() | Signature(RunnerSettings).number_kinds()
    policies: list[tuple[str, type]] = [("policy_kwargs", policy) for policy in chosen.policy_aliases.values()]
    for key, kind in (("normalize", Normalization), *SECTIONS.items(), *policies):
        kinds |= {f"{key}.{name}": number for name, number in Signature(kind).number_kinds().items()}
    return [base.__name__ for base in chosen.__mro__], kinds
