"""Checks an algorithm with its settings on a task by building it, before anything is written."""

import dataclasses
import inspect
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit

from rlathlon.adapters import Task
from rlathlon.algorithms.catalogue import catalogue_entry
from rlathlon.common.arguments import without_defaults
from rlathlon.common.errors import InputError, SettingsError, one_line
from rlathlon.common.sources import source_digest
from rlathlon.training.build import backend_of, build_model, build_vec_env
from rlathlon.training.named_values import to_data
from rlathlon.training.saved_models import load_model
from rlathlon.training.settings import RunnerSettings, Settings, default_policy, resolve_settings
from rlathlon.training.spec import Setup

# The device changes only the rounding, as the processor does.
_NO_EFFECT_ON_WEIGHTS = ("verbose", "tensorboard_log", "stats_window_size", "device")


class _Spaces(gym.Env[Any, Any]):
    """Stands in for each of many costly environments while a model is built."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.observation_space, self.action_space = env.observation_space, env.action_space


def inspect_task(task: Task) -> None:
    task.try_out()


def inspect_setup(task: Task, algorithm: str, params: Mapping[str, Any]) -> Setup:
    """Raises SettingsError for problems in `params`, and InputError for others."""
    with task.make_training() as env:
        settings = resolve_settings(algorithm, params, env.observation_space)
        first = [env]
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                model = build_model(
                    settings, build_vec_env(lambda: first.pop() if first else _Spaces(env), settings), 0
                )
        except Exception as error:
            cause = one_line(error)
            raise InputError(f"{algorithm} cannot be built for {task.id} ({cause}). Change one of them.") from error
    _check_net_arch(model, settings)
    _check_tensorboard(model)
    if isinstance(model, OffPolicyAlgorithm) and model.get_vec_normalize_env() and settings.runner.frame_stack > 1:
        raise SettingsError({"frame_stack": "SB3's replay cannot hold stacked frames under `normalize`. Drop one."})
    if catalogue_entry(algorithm) is None:
        _check_round_trip(algorithm, model)

    notes = [" ".join(str(warning.message).split()) for warning in caught if warning.category is UserWarning]
    if reason := getattr(model, "backend_reason", None):
        notes.append(f"it trains on the torch path: {reason}.")
    runner_defaults = dataclasses.asdict(
        RunnerSettings(policy=default_policy(settings.algorithm_class, env.observation_space))
    )
    given = without_defaults(vars(settings.runner) | {"policy": settings.policy}, runner_defaults) | settings.arguments
    defaults = runner_defaults | settings.signature.defaults
    return Setup(
        algorithm=algorithm,
        params=to_data("", given),
        defaults=to_data("", {key: value for key, value in defaults.items() if key not in given}),
        identity=_identity(algorithm, settings, without_defaults(given, defaults)),
        protocol=to_data("", task.protocol()),
        rollout=_rollout_length(model),
        learning_starts=getattr(model, "learning_starts", 0),
        backend=backend_of(model),
        notes=tuple(dict.fromkeys(notes)),
    )


def _identity(algorithm: str, settings: Settings, given: Mapping[str, Any]) -> dict[str, Any]:
    entry = catalogue_entry(algorithm)
    relevant = {key: value for key, value in given.items() if key not in _NO_EFFECT_ON_WEIGHTS}
    if relevant.get("policy_kwargs") == {}:
        del relevant["policy_kwargs"]
    classes = [settings.algorithm_class, *_classes_in(relevant)]
    # A user's subclass of one of ours changes when ours does.
    inherited = (
        catalogue_entry(base.__name__.lower())
        for base in settings.algorithm_class.__mro__
        if base.__module__.startswith("rlathlon.")
    )
    return {
        "name": algorithm,
        "revisions": [entry.revision] if entry else [base.revision for base in inherited if base],
        "params": to_data("", relevant),
        "sources": sorted(filter(None, map(source_digest, classes))),
    }


def _classes_in(values: Mapping[str, Any]) -> Iterator[type]:
    for value in values.values():
        if isinstance(value, Mapping):
            yield from _classes_in(value)
        elif inspect.isclass(value):
            yield value


def _rollout_length(model: BaseAlgorithm) -> int | None:
    if isinstance(model, OnPolicyAlgorithm):
        return model.n_steps * model.n_envs
    frequency = model.train_freq if isinstance(model, OffPolicyAlgorithm) else None
    if isinstance(frequency, TrainFreq) and frequency.unit == TrainFrequencyUnit.STEP:
        return frequency.frequency * model.n_envs
    return None


def _check_net_arch(model: BaseAlgorithm, settings: Settings) -> None:
    """SB3's on-policy networks pass over a key they do not know, and go without hidden layers for one not given."""
    net_arch = (settings.arguments.get("policy_kwargs") or {}).get("net_arch")
    if isinstance(model, OnPolicyAlgorithm) and isinstance(net_arch, dict) and net_arch.keys() != {"pi", "vf"}:
        raise SettingsError({"policy_kwargs.net_arch": "needs exactly the parts pi and vf. [] means no hidden layer."})


def _check_round_trip(algorithm: str, model: BaseAlgorithm) -> None:
    """A run is scored from its saved file, and a failure there would come only after all the training."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            model.save(path := Path(folder) / "model.zip")
            load_model(type(model), path)
        except Exception as error:
            cause = one_line(error.__cause__ or error)
            raise InputError(f"{algorithm} cannot be saved and loaded again ({cause}). Mend the class.") from error


def _check_tensorboard(model: BaseAlgorithm) -> None:
    from stable_baselines3.common import logger

    if model.tensorboard_log is not None and vars(logger)["SummaryWriter"] is None:
        raise SettingsError({"tensorboard_log": "needs TensorBoard. Install it with `pip install tensorboard`."})
