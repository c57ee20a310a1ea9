"""All that a traced function can have read in Python: what can be reached through the names that its code holds.

This finds more than is really read, which costs only time.
"""

import dataclasses
import enum
import functools
import random
import types
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch import nn

from rlathlon.tape.tracing.guards import ABSENT, Contents, Guards, Place, hooks_of
from rlathlon.tape.tracing.numbers import Number, is_number
from rlathlon.tape.tracing.origins import is_followed, is_users

Path = tuple[str, ...]
_FIXED = (type(None), bool, int, float, complex, str, bytes, range, slice, enum.Enum, np.generic, np.dtype, np.ufunc)
_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random, torch.Generator)
_WRAPPERS = (types.MethodType, types.BuiltinMethodType, functools.partial, property, staticmethod, classmethod)
_READ_WHOLE = (Mapping, Sequence, torch.distributions.Distribution)
# With these, code reaches the parts of a module without naming them.
_LISTING = {f"{start}{what}" for start in ("", "named_") for what in ("parameters", "buffers", "modules", "children")}
_LISTING |= {"state_dict", "apply", "get_submodule", "get_parameter", "get_buffer"}


class Reach:
    """`stand_in` may give a `Number` to put in a place for the time of the trace.

    What is written to an object of the `scratch` classes is no side effect, because it is not read before it is written
    again. Objects of the `fixed` classes never change.
    """

    def __init__(
        self,
        stand_in: Callable[[Place], Number | None],
        refuse: Callable[[str, Path], NoReturn],
        scratch: tuple[type, ...],
        fixed: tuple[type, ...],
    ) -> None:
        self._stand_in, self._refuse = stand_in, refuse
        self._scratch, self._fixed = scratch, (*_FIXED, torch.dtype, torch.device, *fixed)
        self.names: set[str] = set()
        self.kinds: set[type] = set()  # of all that was reached
        self.scratch_spaces: list[tuple[dict[str, Any], dict[str, Any]]] = []  # each with a copy from before
        self.tensors: list[torch.Tensor] = []
        self._seen: dict[int, object] = {}
        self._holders: list[tuple[Any, Path]] = []  # the objects, classes and modules whose attributes go by name
        self._places: dict[tuple[int, object], Place] = {}
        self._standing_in: list[Place] = []
        self._contents: dict[int, Contents] = {}
        self._namespaces: list[Contents] = []
        self._hooked: list[object] = []

    def hold(self, container: Any, *keys: str) -> None:
        """Guard its items, or these, without following them. For after the trace."""
        for key in keys or (list(container) if isinstance(container, dict) else range(len(container))):
            self._places.setdefault((id(container), key), Place(container, key, ()))
        if not keys:
            self._contents.setdefault(id(container), Contents(container, ()))

    def guards(self, is_used: Callable[[torch.Tensor], bool], *hooked: object) -> Guards:
        inputs = {place.identity for place in self._standing_in}
        places = [place for identity, place in self._places.items() if identity not in inputs]
        namespaces, tensors = [each.container for each in self._namespaces], list(filter(is_used, self.tensors))
        return Guards(places, [*self._contents.values()], namespaces, self.names, tensors, [*self._hooked, *hooked])

    def look_into(self, library: types.ModuleType, names: Collection[str], path: Path) -> None:
        if library.__name__ in ("numpy.random", "random"):
            self._refuse(f"draws from {library.__name__}, which a tape cannot repeat", path)
        for name in names:
            inner = getattr(library, name, None) if (library, name) == (np, "random") else None
            if isinstance(inner, types.ModuleType):
                self.look_into(inner, names, (*path, name))

    def learn(self, names: Collection[str]) -> None:
        if new := [name for name in dict.fromkeys(names) if name not in self.names]:
            self.names.update(new)
            for holder, path in list(self._holders):
                self._follow_names(holder, new, path)

    def _follow_names(self, holder: Any, names: Collection[str], path: Path) -> None:
        namespace: Any = getattr(holder, "__dict__", {})
        if isinstance(holder, type):
            for name in [name for name in names if name in namespace]:
                is_slot = isinstance(value := namespace[name], types.MemberDescriptorType | types.GetSetDescriptorType)
                if not is_slot and (is_users(holder.__module__) or not hasattr(value, "__get__")):
                    self.follow(holder, name, (*path, name))
            return
        if isinstance(holder, nn.Module):
            takes_all = type(holder).__module__.startswith("torch.") or isinstance(holder, Iterable)
            registries: list[dict[str, Any]] = [holder._modules, holder._parameters, holder._buffers]
            for parts in filter(None, registries):
                if takes_all or not _LISTING.isdisjoint(names):
                    self.visit(parts, path)
                for name in [name for name in names if name in parts]:
                    self.follow(parts, name, (*path, name))
        for name in [name for name in names if name in namespace]:
            self.follow(namespace, name, (*path, name), is_scratch=isinstance(holder, self._scratch))
        slots = (name for kind in type(holder).__mro__ for name in vars(kind).get("__slots__", ()))
        for name in filter(names.__contains__, slots):
            self.follow(holder, name, (*path, name))

    def follow(self, owner: Any, key: Any, path: Path, *, is_scratch: bool = False) -> None:
        if (id(owner), key) in self._places:
            return
        place = self._places[id(owner), key] = Place(owner, key, path)
        if is_number(place.value) and (number := self._stand_in(place)) is not None:
            self._standing_in.append(place)
            place.write(number)
        elif not is_scratch or isinstance(place.value, nn.Module):
            self.visit(place.value, path)

    def _follow_items(self, container: Any, path: Path) -> None:
        self._contents[id(container)] = Contents(container, path)
        for key in list(container) if isinstance(container, dict) else range(len(container)):
            self.follow(container, key, (*path, key) if isinstance(key, str) else path)

    def visit(self, thing: Any, path: Path) -> None:
        if type(thing) is str and thing.isidentifier():
            self.learn([thing])  # it may go to getattr
        if type(thing) is Number or isinstance(thing, self._fixed) or thing is ABSENT or id(thing) in self._seen:
            return
        self._seen[id(thing)] = thing
        self.kinds.add(type(thing))
        if isinstance(thing, _GENERATORS) or str(getattr(thing, "__module__", "")).startswith("numpy.random"):
            self._refuse(f"draws from {'.'.join(path[-2:])}, which a tape cannot repeat", path)
        if isinstance(thing, Iterator):
            self._refuse(f"takes items from {'.'.join(path[-2:])}, which a tape cannot repeat", path)
        if isinstance(thing, torch.Tensor):
            self.tensors.append(thing)
            self._visit_hooks(thing, path)
        elif isinstance(thing, np.ndarray | set | bytearray):
            self._contents[id(thing)] = Contents(thing, path)
        elif isinstance(thing, dict | list | deque):
            self._follow_items(thing, path)
        elif isinstance(thing, tuple | frozenset):
            for item in thing:
                self.visit(item, path)
        elif isinstance(thing, _WRAPPERS):
            for name in ("__self__", "__func__", "func", "args", "keywords", "fget"):
                self.visit(getattr(thing, name, None), path)
        elif isinstance(thing, types.FunctionType):
            self._visit_function(thing, path)
        elif isinstance(thing, types.ModuleType) and not is_users(thing.__name__):
            self.look_into(thing, (), path)
        if type(thing) not in (dict, list, tuple) and not isinstance(thing, torch.Tensor | np.ndarray):
            self._visit_attributes(thing, path)

    def _visit_function(self, function: types.FunctionType, path: Path) -> None:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if name != "__class__":
                self.follow(cell, "cell_contents", (*path, name))
        self.visit((function.__defaults__, function.__kwdefaults__ or None), path)

    def _visit_hooks(self, thing: object, path: Path) -> None:
        self._hooked.append(thing)
        for hook in hooks_of(thing):
            self.visit(hook, path)

    def _visit_attributes(self, thing: Any, path: Path) -> None:
        kind = thing if isinstance(thing, type) else type(thing)
        if isinstance(thing, types.ModuleType) and not is_users(thing.__name__):
            return
        if isinstance(thing, type) and not is_followed(thing.__module__):
            return
        for base in kind.__mro__:
            self.visit(base, path)
        namespace = getattr(thing, "__dict__", None)
        if isinstance(namespace, dict) and isinstance(thing, self._scratch):
            self.scratch_spaces.append((namespace, namespace.copy()))
        elif isinstance(namespace, dict) and (namespace or not callable(thing)):
            self._namespaces.append(Contents(namespace, path))
        self._holders.append((thing, path))
        self._follow_names(thing, self.names, path)
        if isinstance(thing, nn.Module):
            self._visit_hooks(thing, path)
        elif isinstance(namespace, dict) and (isinstance(thing, _READ_WHOLE) or dataclasses.is_dataclass(thing)):
            self._follow_names(thing, list(namespace), path)  # a library reads these, by names that we do not hear

    def undo(self) -> list[Path]:
        """Takes the stand-ins away, and puts back what the function has changed. Returns where that was."""
        paths = [place.path for place in self._standing_in if not _has_own_stand_in(place)]
        for place in self._standing_in:
            place.write(place.value)
        for namespace, before in self.scratch_spaces:
            for key in [key for key in namespace if namespace[key] is not before.get(key, ABSENT)]:
                if type(before.get(key)) is not Number:
                    self._places.pop((id(namespace), key), None)
            namespace.clear()
            namespace.update(before)
        contents = [each for each in self._contents.values() if each.has_changed()]
        for each in contents:
            each.restore()
        places = [place for place in self._places.values() if place.has_changed()]
        for place in places:
            place.write(place.value)
        paths += [*(place.path for place in places), *(each.path for each in contents)]
        for each in self._namespaces:
            for name in [name for name in each.container if name not in each.before]:
                del each.container[name]
                paths.append((*each.path, name))
        return paths


def _has_own_stand_in(place: Place) -> bool:
    return type(number := place.read()) is Number and number.read == place.read
