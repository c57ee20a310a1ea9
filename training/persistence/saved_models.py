"""Writes and reads a model together with its normalisation statistics."""

import base64
import copy
import inspect
import io
import json
import pickle
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from rlathlon.algorithms.base.fitting_spaces import has_images
from rlathlon.algorithms.base.stored_files import PICKLED
from rlathlon.algorithms.catalogue import ALGORITHMS, STOCK_ALGORITHMS
from rlathlon.common import stored_names
from rlathlon.common.errors import InputError, one_line
from rlathlon.common.files import atomic_file
from rlathlon.tracking.run_folder import ModelFiles
from rlathlon.training.params.reading import algorithm_class
from rlathlon.training.persistence.inert_pickles import NeedsTrustError, rebuild, record

SITUATION = "task_situation"  # a field of a model whose task changed as it trained: see `MayDrift`
# Fields that acting does not need. They get a stand-in, so a schedule may well be code.
_NO_REPLAY: dict[str, Any] = {
    "buffer_size": 1,
    "replay_buffer_class": None,
    "replay_buffer_kwargs": {},
    "rollout_buffer_class": None,
    "rollout_buffer_kwargs": {},
    "optimize_memory_usage": False,
    "train_freq": 1,
    "env": None,
}
_SCHEDULE = re.compile(r"\w*(learning_rate|_schedule)|clip_range(_vf)?|delta_std")
_PROGRESS = re.compile(r"_last_\w+|ep_\w+_buffer|action_noise|_probe_states")
_NEEDED = ("policy_class", "policy_kwargs", "observation_space", "action_space")
_STATISTICS = ("norm_obs", "norm_obs_keys", "obs_rms", "clip_obs", "epsilon")
_OPT_IN = "Loading that would run code from the file. If you trust its source, add --trust-pickles."


def save_model(model: BaseAlgorithm, files: ModelFiles) -> None:
    """The zip comes last, so where it exists its statistics do too."""
    normalizer = model.get_vec_normalize_env()
    if normalizer is not None:
        with atomic_file(files.normalizer) as file:
            pickle.dump(normalizer, file)
    with atomic_file(files.model) as file:
        model.save(file)  # type: ignore[arg-type]


class SavedModel:
    """An SB3 zip. Unless `trust_pickles`, nothing in it is run: see `inert_pickles`."""

    def __init__(self, path: Path, *, trust_pickles: bool, of_a_run: bool = False) -> None:
        """The model `of_a_run` may have attributes of a user's class that are no data, as long as acting uses none."""
        self.path, self._trust_pickles, self._is_of_a_run = path, trust_pickles, of_a_run
        try:
            self._content = path.read_bytes()  # once, so that SB3 loads what was looked at
            with zipfile.ZipFile(io.BytesIO(self._content)) as archive:
                self.fields: dict[str, Any] = dict(json.loads(archive.read("data").decode()))
        except Exception as error:
            cause = one_line(error)
            raise InputError(f"{path}: is not an SB3 model ({cause}). Give a file from model.save.") from error

    def load(self, algorithm: type[BaseAlgorithm], device: str | None = None) -> BaseAlgorithm:
        """For acting only. SB3 unpickles no field for which it is given an object."""
        objects = {key: copy.copy(value) for key, value in _NO_REPLAY.items() if key in self.fields}
        objects |= {"n_steps": 1} if "buffer_size" in self.fields and "n_steps" in self.fields else {}
        pickled = [key for key, value in self.fields.items() if key not in objects and _is_pickled(value)]
        objects |= {key: self._field_or_stand_in(key) for key in pickled}
        try:
            device = device or ("auto" if has_images(objects["observation_space"]) else "cpu")
            return _loadable(algorithm).load(io.BytesIO(self._content), device=device, custom_objects=objects)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{self.path}: {algorithm.__name__} cannot load it ({one_line(error)}).") from error

    def algorithm(self) -> type[BaseAlgorithm]:
        """One that can act for it. A zip does not name its algorithm, but acting depends on the policy alone."""
        policy_class = self._field("policy_class") if _is_pickled(self.fields.get("policy_class")) else None
        # Ours first, because they know our options. PPO and TD3 can load what A2C, TRPO and DDPG saved.
        candidates = [algorithm_class(name) for name in ("ppo", "td3", *ALGORITHMS, *STOCK_ALGORITHMS)]
        for base in getattr(policy_class, "__mro__", ()):
            for candidate in candidates:
                if base in candidate.policy_aliases.values():
                    return candidate
        mend = "Name its algorithm with --algorithm module:Class."
        raise InputError(f"{self.path}: its policy is not one of SB3's. {mend}")

    def _field_or_stand_in(self, key: str) -> Any:
        if not (_SCHEDULE.fullmatch(key) or _PROGRESS.fullmatch(key)):
            return self._field(key)
        if self._trust_pickles:
            with suppress(InputError):  # such as a function from another version of Python
                return self._field(key)
        return 1e-3 if _SCHEDULE.fullmatch(key) else None

    def _field(self, key: str) -> Any:
        try:
            pickled = base64.b64decode(self.fields[key][PICKLED])
            return stored_names.loads(pickled) if self._trust_pickles else rebuild(record(pickled))
        except NeedsTrustError as error:
            refusal = f"{self.path}: {key} holds {error}. {_OPT_IN}"
            if self._is_of_a_run and key not in _NEEDED:
                return _Withheld(refusal)
            raise InputError(refusal) from None
        except ImportError as error:
            cause = one_line(error)
            raise InputError(f"{self.path}: needs code that is missing ({cause}). Put it on PYTHONPATH.") from error
        except Exception as error:
            mend = "" if self._trust_pickles else " If you trust its source, try --trust-pickles."
            raise InputError(f"{self.path}: {key} cannot be read ({one_line(error)}).{mend}") from error


class _Withheld:
    """In place of an attribute that only its pickle could make. Any use of it is an error, and never a wrong action."""

    _refusal: str

    def __init__(self, refusal: str) -> None:
        object.__setattr__(self, "_refusal", refusal)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(self._refusal)

    __getattr__ = __setattr__ = __call__ = __bool__ = __eq__ = __iter__ = __len__ = __getitem__ = __str__ = _refuse
    __hash__ = __contains__ = __setitem__ = _refuse


def _is_pickled(value: object) -> bool:
    return isinstance(value, dict) and PICKLED in value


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
    """With only what normalises observations. That is plain data, so the pickle is never run."""
    try:
        fields = record(path.read_bytes()).state
        normalizer = object.__new__(VecNormalize)
        vars(normalizer).update({name: rebuild(fields.get(name)) for name in _STATISTICS})
        if normalizer.norm_obs is None or (normalizer.norm_obs and normalizer.obs_rms is None):
            raise ValueError("it holds no VecNormalize")
    except Exception as error:
        raise InputError(f"{path}: cannot be read ({one_line(error)}). Give a file from VecNormalize.save.") from error
    return normalizer
