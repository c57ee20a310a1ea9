"""Digests of settings, and of the files and the code that they name."""

import dis
import hashlib
import inspect
import json
import os
import pickle
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path, PurePath
from types import CodeType, ModuleType
from typing import Any

from rlathlon.common.inputs.file_digests import content_digest, file_digest
from rlathlon.common.inputs.sources import is_library, is_library_module, modules_of, root_of, users_modules
from rlathlon.common.settings.paths import Location, is_file, map_leaves

# Python fills these in, with what does not bear on how a class behaves. A space draws its generator when first used.
_INCIDENTAL = {"__doc__", "__module__", "__firstlineno__", "__dict__", "__weakref__", "__slotnames__", "_abc_impl"}
_INCIDENTAL |= {"__annotations__", "__annotate_func__", "__orig_bases__", "__parameters__", "__static_attributes__"}
_INCIDENTAL |= {"__dataclass_fields__", "__dataclass_params__", "_np_random"}
_NO_OPERATIONS = ("NOP", "EXTENDED_ARG", "RESUME", "NOT_TAKEN")


def digest(value: object, length: int = 16) -> str:
    """The same for the same data, whatever the order of keys, 1 or 1.0, list or tuple, and where a file lies."""
    return digest_of_data(_Canon().of(value), length)


def digest_of_data(data: object, length: int = 16) -> str:
    text = json.dumps(data, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def without_addresses(text: str) -> str:
    """An object's `repr`, as it is in every process."""
    return re.sub(r" at 0x[0-9A-Fa-f]+", "", text)


def modules_in(value: object) -> dict[str, Path]:
    """By name: the user's modules whose source is part of its digest."""
    (canon := _Canon()).of(value)
    return canon.modules


def beside_its_code(value: Any, owner: object) -> Any:
    """Arguments that code has chosen. A path among them counts by where it lies from that code, never by contents."""
    roots = [root_of(name, path) for name, path in modules_of(owner).items()]

    def locate(leaf: Any) -> Any:
        if not (isinstance(leaf, str | PurePath) and Path(leaf).is_absolute()):
            return leaf
        path = Path(leaf)
        return Location(leaf, next((path.relative_to(root) for root in roots if path.is_relative_to(root)), path))

    return map_leaves(value, locate)


class _Canon:
    """Turns anything into plain data that holds no address in memory, and that is the same in every process."""

    def __init__(self) -> None:
        self.modules: dict[str, Path] = {}
        self._entered: list[object] = []

    def of(self, value: Any) -> Any:
        if isinstance(value, Location):
            return value.counts_as
        if isinstance(value, float) and value.is_integer():
            return int(value)
        if isinstance(value, str | PurePath):
            # Most texts are no path, and making a Path of each took half the time of a digest.
            is_named_file = os.path.isabs(value) and Path(value).is_absolute() and is_file(Path(value))  # noqa: PTH117
            return {"file": file_digest(Path(value))} if is_named_file else str(value)
        if value is None or isinstance(value, bool | int | float):
            return value
        for depth, other in enumerate(self._entered):
            if other is value:
                return {"again": depth}
        self._entered.append(value)
        try:
            return self._of_compound(value)
        finally:
            self._entered.pop()

    def _of_compound(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            if all(isinstance(key, str) for key in value):
                return {key: self.of(item) for key, item in value.items()}
            return {"pairs": sorted(([self.of(key), self.of(item)] for key, item in value.items()), key=digest_of_data)}
        if isinstance(value, list | tuple):
            return [self.of(item) for item in value]
        if isinstance(value, set | frozenset):
            return {"set": sorted(map(self.of, value), key=digest_of_data)}
        if isinstance(value, bytes | bytearray):
            return {"bytes": hashlib.sha256(value).hexdigest()}
        if isinstance(value, partial):
            return self.of([value.func, *beside_its_code([value.args, value.keywords], value.func)])
        if inspect.isclass(value) or inspect.isfunction(value):
            return self._of_definition(value)
        if isinstance(value, ModuleType):
            return {"module": value.__name__, "source": self._of_modules(users_modules(value.__name__))}
        if isinstance(value, CodeType):
            return self._of_code(value)
        if isinstance(value, property | cached_property | staticmethod | classmethod):
            return self.of([getattr(value, name, None) for name in ("fget", "fset", "func", "__func__")])
        return self.of(value.tolist()) if hasattr(value, "tolist") else self._of_object(value)

    def _of_object(self, value: Any) -> Any:
        """What a worker gets of it is what pickle takes of it."""
        with suppress(TypeError, AttributeError, pickle.PicklingError):
            reduced = value.__reduce_ex__(4)
            if isinstance(reduced, str):  # one that is known by its name
                return self.of([reduced, getattr(value, "__wrapped__", None)])
            parts = (list(part) if isinstance(part, Iterator) else part for part in reduced)
            return self.of([_essential(part) if isinstance(part, dict) else part for part in parts])
        return self.of([type(value)])

    def _of_definition(self, thing: Any) -> Any:
        # Functions made in a loop differ only in the values that they have captured.
        values = []
        for cell in getattr(thing, "__closure__", None) or ():
            with suppress(ValueError):  # an empty cell
                values.append(cell.cell_contents)
        values += getattr(thing, "__defaults__", None) or ()
        values += (getattr(thing, "__kwdefaults__", None) or {}).values()
        described = {"name": thing.__qualname__, "source": self._of_modules(modules_of(thing))}
        if is_library(thing):
            return described | {"values": self.of([value for value in values if not callable(value)])}
        described["values"] = self.of(beside_its_code(values, thing))
        owners = thing.__mro__ if inspect.isclass(thing) else [thing]
        return described | {"code": [self._of_body(owner) for owner in owners if _has_no_source(owner)]}

    def _of_body(self, thing: Any) -> Any:
        if inspect.isclass(thing):
            return self.of([[base.__qualname__ for base in thing.__bases__], _essential(vars(thing))])
        names = {name for code in _nested(thing.__code__) for name in code.co_names}
        return self.of([thing.__code__, {name: value for name, value in thing.__globals__.items() if name in names}])

    def _of_code(self, code: CodeType) -> Any:
        """Without line numbers and docstrings. Offsets become counts of the operations before them."""
        bytecode: Any = dis.Bytecode(code)
        steps = [step for step in bytecode if step.opname not in _NO_OPERATIONS]

        def count(offset: int) -> int:
            return sum(step.offset < offset for step in steps)

        jumps, handlers = {*dis.hasjrel, *dis.hasjabs}, bytecode.exception_entries
        return [
            [[step.opname, count(step.argval) if step.opcode in jumps else self.of(step.argval)] for step in steps],
            [[count(handler.start), count(handler.end), count(handler.target)] for handler in handlers],
            list(code.co_varnames),
        ]

    def _of_modules(self, modules: dict[str, Path]) -> str | None:
        self.modules |= modules
        return digest_of_data({name: content_digest(path) for name, path in modules.items()}) if modules else None


def _has_no_source(thing: Any) -> bool:
    """Whether it lives in a script or a notebook, or is left over from before its module was loaded again."""
    name = thing.__module__ or "__main__"
    if is_library_module(name):
        return False
    found: Any = sys.modules.get(name)
    if name == "__main__" or getattr(found, "__file__", None) is None:
        return True
    for part in thing.__qualname__.split("."):
        found = getattr(found, part, None)
    return "<" not in thing.__qualname__ and thing not in (found, getattr(found, "__wrapped__", None))


def _essential(fields: Mapping[Any, Any]) -> dict[Any, Any]:
    return {name: value for name, value in fields.items() if name not in _INCIDENTAL}


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
