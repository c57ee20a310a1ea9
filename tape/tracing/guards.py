"""The things in Python that a trace has read, and whether they still are as they were."""

import copy
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, repeat
from operator import attrgetter, call, is_
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from rlathlon.tape.tracing.numbers import Condition, is_number

ABSENT = object()
Key = tuple[int, object]  # of a place: its owner's id, and its own key there
_MODULE_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_HOOKS = {
    nn.Module: _MODULE_HOOKS,
    torch.Tensor: ("_backward_hooks", "_post_accumulate_grad_hooks"),
    torch.optim.Optimizer: ("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks"),
}
_requires_grad = attrgetter("requires_grad")


@dataclass
class Place:
    """An item of a dictionary or a list, or an attribute of a class, a cell or an object with slots."""

    owner: Any
    key: Any
    path: tuple[str, ...]  # the names through which it was reached
    value: Any = field(init=False)

    def __post_init__(self) -> None:
        self.value = self.read()

    @property
    def identity(self) -> Key:
        return id(self.owner), self.key

    def read(self) -> Any:
        owner, key = self.owner, self.key
        if isinstance(owner, dict):
            return dict.get(owner, key, ABSENT)
        if isinstance(owner, list | deque):
            return owner[key] if key < len(owner) else ABSENT
        try:
            return vars(owner)[key] if isinstance(owner, type) else getattr(owner, key)
        except (AttributeError, KeyError, ValueError):  # the last is an empty cell's
            return ABSENT

    def getter(self) -> Callable[[Any, Any], Any]:
        """The quickest way to `read`, from the key and a default."""
        if isinstance(self.owner, dict | type):
            return dict.get.__get__(self.owner) if isinstance(self.owner, dict) else vars(self.owner).get
        if isinstance(self.owner, list | deque) or self.value is ABSENT:
            return lambda *_: self.read()
        return partial(getattr, self.owner)

    def write(self, value: Any) -> None:
        if not isinstance(self.owner, dict | list | deque):
            delattr(self.owner, self.key) if value is ABSENT else setattr(self.owner, self.key, value)
        elif value is ABSENT:
            del self.owner[self.key]
        else:
            self.owner[self.key] = value

    def has_changed(self) -> bool:
        now = self.read()
        is_plain = type(now) is type(self.value) and (is_number(now) or isinstance(now, str))
        return not (now is self.value or (is_plain and now == self.value))


class Contents:
    """The size of a dictionary or a list, whose items have places of their own, or all that a set or an array holds."""

    def __init__(self, container: Any, path: tuple[str, ...]) -> None:
        self.container, self.path = container, path
        self.before = container.copy() if isinstance(container, np.ndarray) else copy.copy(container)
        self.is_sized = isinstance(container, dict | list | deque)

    def has_changed(self) -> bool:
        if self.is_sized:
            return len(self.container) != len(self.before)
        if isinstance(self.container, np.ndarray):
            return bool(self.container.tobytes() != self.before.tobytes())
        return bool(self.container != self.before)

    def restore(self) -> None:
        if isinstance(self.container, np.ndarray):
            self.container[...] = self.before
        else:
            self.container.clear()
            (self.container.update if isinstance(self.container, dict | set) else self.container.extend)(self.before)


def hooks_of(thing: object) -> list[Any]:
    names = next(names for kind, names in _HOOKS.items() if isinstance(thing, kind))
    return [hook for name in names for hook in (getattr(thing, name) or {}).values()]


def global_hooks() -> list[Any]:
    return [hook for name in _MODULE_HOOKS for hook in getattr(nn.modules.module, f"_global{name}").values()]


class Guards:
    """`still_hold` runs before each update, so what is common is compared in one pass of C code."""

    def __init__(
        self,
        places: Sequence[Place],
        contents: Sequence[Contents],
        namespaces: Sequence[dict[str, Any]],
        names: set[str],
        tensors: Sequence[torch.Tensor],
        hooked: Sequence[object],
    ) -> None:
        """`namespaces` may gain attributes, but none of `names`."""
        self._places, self._tensors, self._hooked = places, tensors, hooked
        self._contents = [Contents(each.container, each.path) for each in contents]
        self._lacking = [(namespace, names - namespace.keys()) for namespace in namespaces]
        self._sized = [*(each.container for each in self._contents if each.is_sized), *namespaces]
        self._arrays = [each for each in self._contents if not each.is_sized]
        counts = Counter(id(place.owner) for place in places)
        sized = {id(each.container): each.container for each in self._contents if each.is_sized}
        whole = {key: container for key, container in sized.items() if counts[key] == len(container)}
        self._views = [
            view for x in whole.values() for view in ((x.keys(), x.values()) if isinstance(x, dict) else [x])
        ]
        single = [place for place in places if id(place.owner) not in whole]
        self._getters, self._keys = [place.getter() for place in single], [place.key for place in single]
        self._memory, self._hooks = self._tensor_states(), self._all_hooks()
        self._remember()

    def _read_all(self) -> Iterator[Any]:
        return chain(map(call, self._getters, self._keys, repeat(ABSENT)), *self._views)

    def _remember(self) -> None:
        for place in self._places:
            place.value = place.read()
        self._values, self._sizes = list(self._read_all()), list(map(len, self._sized))
        self._newest_hook = -1 if self._hooks else RemovableHandle.next_id  # adding a hook counts, removing does not

    def _tensor_states(self) -> list[int]:
        return [*map(torch.Tensor.data_ptr, self._tensors), *map(_requires_grad, self._tensors)]

    def _all_hooks(self) -> list[Any]:
        return [*global_hooks(), *(hook for thing in self._hooked for hook in hooks_of(thing))]

    def still_hold(self) -> bool:
        if self._tensor_states() != self._memory or (self._arrays and any(x.has_changed() for x in self._arrays)):
            return False
        if self._newest_hook != RemovableHandle.next_id:
            if list(map(id, self._all_hooks())) != list(map(id, self._hooks)):
                return False
            self._newest_hook = -1 if self._hooks else RemovableHandle.next_id
        if list(map(len, self._sized)) == self._sizes and all(map(is_, self._read_all(), self._values)):
            return True
        if self.changes():
            return False
        if any(not names.isdisjoint(namespace) for namespace, names in self._lacking):
            return False
        self._remember()
        return True

    def changed_numbers(self) -> list[Place]:
        return [
            each for each in self._places if is_number(each.value) and is_number(each.read()) and each.has_changed()
        ]

    def changes(self) -> list[tuple[str, ...]]:
        watched: list[Place | Contents] = [*self._places, *self._contents]
        return [each.path for each in watched if each.has_changed()]


class Inputs:
    """The numbers that a tape reads anew for each run, and the conditions on them under which it holds."""

    def __init__(self) -> None:
        self.places: list[Place] = []
        self.conditions: list[Condition] = []
        self.slots: list[tuple[np.ndarray, Callable[[], Any]]] = []
        self._latest: list[Any] | None = None

    def fit(self) -> bool:
        """If they do, the slots have their numbers now."""
        now = [place.read() for place in self.places]
        if self._latest is not None and all(map(is_, now, self._latest)):
            return True
        self._latest = None
        if not (all(map(is_number, now)) and all(condition.holds() for condition in self.conditions)):
            return False
        try:
            for slot, read in self.slots:
                slot[()] = read()
        except (ArithmeticError, TypeError, ValueError):  # tracing again shows it in the user's code
            return False
        self._latest = now
        return True
