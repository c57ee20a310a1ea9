"""Writes and reads a model together with its normalisation statistics."""

import inspect
import json
import pickle
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import json_to_data
from stable_baselines3.common.vec_env import VecNormalize

from rlathlon.algorithms.catalogue import ALGORITHMS, STOCK_ALGORITHMS
from rlathlon.common.errors import InputError, one_line
from rlathlon.common.files import atomic_file
from rlathlon.tracking.run_folder import ModelFiles
from rlathlon.training.build import has_images
from rlathlon.training.settings import algorithm_class


def save_model(model: BaseAlgorithm, files: ModelFiles) -> None:
    """The zip comes last, so where it exists its statistics do too."""
    normalizer = model.get_vec_normalize_env()
    if normalizer is not None:
        with atomic_file(files.normalizer) as file:
            pickle.dump(normalizer, file)
    with atomic_file(files.model) as file:
        model.save(file)  # type: ignore[arg-type]


def load_model(algorithm: type[BaseAlgorithm], path: Path) -> BaseAlgorithm:
    """For acting only: it gets no room for replay."""
    no_replay: dict[str, Any] = {
        "buffer_size": 1,
        "replay_buffer_class": None,
        "replay_buffer_kwargs": {},
        "optimize_memory_usage": False,
    }
    try:
        return _loadable(algorithm).load(path, device=_device(path), custom_objects=no_replay)
    except Exception as error:
        raise InputError(f"{path}: {algorithm.__name__} cannot load it ({one_line(error)}).") from error


def _loadable(algorithm: type[BaseAlgorithm]) -> type[BaseAlgorithm]:
    """SB3's `load` calls the constructor in a way that a user's own may not accept. A base's will do for it,
    because every attribute then comes from the file."""
    for base in algorithm.__mro__:
        with suppress(TypeError):
            inspect.signature(base).bind(policy=None, env=None, device=None, _init_setup_model=False)
            constructor = {"__init__": inspect.getattr_static(base, "__init__"), "__module__": algorithm.__module__}
            return algorithm if base is algorithm else type(algorithm.__name__, (algorithm,), constructor)
    return algorithm


def load_normalizer(path: Path) -> VecNormalize:
    try:
        normalizer = pickle.loads(path.read_bytes())
    except Exception as error:
        raise InputError(f"{path}: cannot be read ({one_line(error)}). Give a file from VecNormalize.save.") from error
    if not isinstance(normalizer, VecNormalize):
        raise InputError(f"{path}: holds no VecNormalize. Give a file from VecNormalize.save.")
    return normalizer


def zip_fields(path: Path) -> dict[str, Any]:
    """The zip's `data`, with the pickled entries left as they are."""
    try:
        with zipfile.ZipFile(path) as archive:
            fields: dict[str, Any] = json.loads(archive.read("data"))
    except (OSError, zipfile.BadZipFile, KeyError, ValueError) as error:
        raise InputError(f"{path}: is not an SB3 model ({one_line(error)}). Give a file from model.save.") from error
    return fields


def algorithm_of(path: Path) -> type[BaseAlgorithm]:
    """One that can act for the zip. A zip does not name its algorithm, but acting depends on the policy alone."""
    policy_class = _unpickled(path, "policy_class")
    # Ours first, because they know our options. PPO and TD3 can load what A2C, TRPO and DDPG saved.
    candidates = [algorithm_class(name) for name in ("ppo", "td3", *ALGORITHMS, *STOCK_ALGORITHMS)]
    for base in getattr(policy_class, "__mro__", ()):
        for candidate in candidates:
            if base in candidate.policy_aliases.values():
                return candidate
    raise InputError(f"{path}: its policy is not one of SB3's. Name its algorithm with --algorithm module:Class.")


def _unpickled(path: Path, field: str) -> Any:
    try:
        return json_to_data(json.dumps({field: zip_fields(path).get(field)})).get(field)
    except ImportError as error:
        raise InputError(f"{path}: needs code that is missing ({one_line(error)}). Put it on PYTHONPATH.") from error


def _device(path: Path) -> str:
    return "auto" if has_images(_unpickled(path, "observation_space")) else "cpu"
