"""Reads the pickles in SB3's files without running them.

Unpickling calls whatever the pickle names. Here every name gets a stand-in that only records how it was used, and
nothing is imported or called. The few kinds of object that acting needs are then made from those records.
"""

import importlib
import io
import re
import sys
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd

from rlathlon.common import stored_names
from rlathlon.common.inputs.sources import is_library_module, is_users_file

# Classes may be named from these packages, and from modules that the user has had imported already.
_IMPORTABLE = re.compile(r"(stable_baselines3|sb3_contrib|torch\.nn\.modules|torch\.optim)(\.\w+)*")
_CODE_OF_UNPICKLING = ("__new__", "__reduce__", "__reduce_ex__", "__setstate__", "__slots__", "__del__")
_NUMBER_TYPE = re.compile(r"[biuf][1248]")


class NeedsTrustError(Exception):
    """The pickle holds something that only running it could make. The message names it."""


class Inert:
    """What a pickle would have got by calling `module.name`."""

    module = name = ""
    arguments: tuple[Any, ...]
    state: Any
    entries: dict[Any, Any]

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        self = super().__new__(cls)
        self.arguments, self.state, self.entries = arguments, None, {}
        return self

    def __call__(self, *arguments: Any) -> "Inert":
        return type(self)()

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def append(self, value: Any) -> None:
        """For deques, of which acting needs none."""


class _Recorder(stored_names.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return type("Inert", (Inert,), {"module": module, "name": name})


def record(pickled: bytes) -> Any:
    """Plain data, with an `Inert` wherever the pickle has an object."""
    return _Recorder(io.BytesIO(pickled)).load()


def rebuild(value: Any) -> Any:
    """The real thing for what `record` gave. Raises NeedsTrustError."""
    if isinstance(value, type) and issubclass(value, Inert):
        return _network_class(value.module, value.name)
    if isinstance(value, Inert):
        if (maker := _MAKERS.get((value.module.partition(".")[0], value.name), _maker_of_users(value))) is None:
            raise NeedsTrustError("pickled code" if "cloudpickle" in value.module else f"{value.module}.{value.name}")
        return maker(value)
    if isinstance(value, dict):
        return {key: rebuild(item) for key, item in value.items()}
    return type(value)(map(rebuild, value)) if isinstance(value, list | tuple) else value


def _maker_of_users(value: Inert) -> Callable[[Inert], Any] | None:
    """For an object that is no more than its attributes, of a class in a module of the user's that is imported."""
    module = None if is_library_module(value.module) else sys.modules.get(value.module)
    kind, file = getattr(module, "__dict__", {}).get(value.name), getattr(module, "__file__", None)
    if not (isinstance(kind, type) and kind.__module__ == value.module and file and is_users_file(file)):
        return None
    has_code = any(name in vars(base) for base in kind.__mro__[:-1] for name in _CODE_OF_UNPICKLING)
    if has_code or value.arguments or value.entries or not isinstance(value.state, dict | None):
        return None

    def make(value: Inert) -> Any:
        thing: Any = object.__new__(kind)
        vars(thing).update(rebuild(value.state or {}))
        return thing

    return make


def _network_class(module: str, name: str) -> type:
    if (ours := stored_names.stored_class(module, name)) and issubclass(ours, torch.nn.Module):
        return ours
    if _IMPORTABLE.fullmatch(module):
        importlib.import_module(module)
    elif module.partition(".")[0] == "torch":  # some of its other classes load files
        raise NeedsTrustError(f"{module}.{name}")
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    is_network = isinstance(found, type) and issubclass(found, torch.nn.Module | torch.optim.Optimizer)
    if not is_network or found.__module__ != module:
        raise NeedsTrustError(f"{module}.{name}")
    return found  # type: ignore[return-value]


def _dtype(value: Inert) -> "np.dtype[Any]":
    code, order = value.arguments[0], value.state[1]
    if not _NUMBER_TYPE.fullmatch(code) or order not in ("<", ">", "|", "="):
        raise NeedsTrustError("an array of objects")
    return np.dtype(f"{order}{code}")


def _array(content: bytes, dtype: Inert, shape: tuple[int, ...], order: Any = "C") -> np.ndarray:
    kind = _dtype(dtype)
    return np.frombuffer(bytes(memoryview(content)), kind).reshape(shape, order=order).copy()


def _reconstructed_array(value: Inert) -> np.ndarray:
    _, shape, dtype, is_fortran, content = value.state
    return _array(content, dtype, shape, "F" if is_fortran else "C")


def frames_or_array(value: Inert) -> np.ndarray:
    """One of replay's tables. That of images has a tuple of channels, each as bytes, in every cell."""
    cells = value.state[-1] if value.name == "_reconstruct" else None
    if not isinstance(cells, list):
        return np.asarray(rebuild(value))
    return np.fromiter(map(rebuild, cells), object, len(cells)).reshape(value.state[1])


def _tensor(value: Inert) -> torch.Tensor:
    storage, offset, shape, strides = value.arguments[:4]
    numbers = torch.load(io.BytesIO(storage.arguments[0]), map_location="cpu", weights_only=True)
    return torch.empty(0, dtype=numbers.dtype).set_(numbers).as_strided(shape, strides, offset)


def _from_fields(make: Callable[..., Any], *names: str) -> Callable[[Inert], Any]:
    return lambda value: make(**{name: rebuild(value.state[name]) for name in names if name in value.state})


def _moments(mean: np.ndarray, var: np.ndarray, count: float) -> RunningMeanStd:
    moments = RunningMeanStd()
    moments.mean, moments.var, moments.count = mean, var, count
    return moments


def _dict_space(**fields: Any) -> spaces.Dict:
    return spaces.Dict(list(fields["spaces"].items()))  # a list keeps its order


_SPACES = {
    "Box": _from_fields(spaces.Box, "low", "high", "dtype"),
    "Discrete": _from_fields(spaces.Discrete, "n", "start"),
    "MultiDiscrete": _from_fields(spaces.MultiDiscrete, "nvec", "dtype", "start"),
    "MultiBinary": _from_fields(spaces.MultiBinary, "n"),
    "Dict": _from_fields(_dict_space, "spaces"),
}
# By package and name.
_MAKERS: dict[tuple[str, str], Callable[[Inert], Any]] = {
    ("collections", "OrderedDict"): lambda value: rebuild(value.entries),
    ("numpy", "dtype"): _dtype,
    ("numpy", "scalar"): lambda value: _array(value.arguments[1], value.arguments[0], ())[()],
    ("numpy", "_frombuffer"): lambda value: _array(*value.arguments[:4]),
    ("numpy", "_reconstruct"): _reconstructed_array,
    ("torch", "_rebuild_tensor_v2"): _tensor,
    ("stable_baselines3", "RunningMeanStd"): _from_fields(_moments, "mean", "var", "count"),
    **{(package, name): maker for name, maker in _SPACES.items() for package in ("gymnasium", "gym")},
}
