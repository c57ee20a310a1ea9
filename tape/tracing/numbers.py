"""Stand-ins for Python numbers that change between two runs, so that a tape reads them anew each time."""

import math
import operator
from collections.abc import Callable
from itertools import repeat
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map


class Condition(NamedTuple):
    """A trace holds only while `read()` gives `expected`."""

    read: Callable[[], Any]
    expected: Any

    def holds(self) -> bool:
        try:
            return bool(self.read() == self.expected)
        except (ArithmeticError, TypeError, ValueError):  # tracing again shows it in the user's code
            return False


class Ledger(Protocol):
    conditions: list[Condition]

    def frozen(self, number: "Number") -> None:
        """Its exact value has gone where it cannot be followed."""

    def as_tensor(self, number: "Number") -> torch.Tensor: ...


def is_number(value: object) -> bool:
    return type(value) in (int, float) or issubclass(type(value), np.integer | np.floating)


def _arithmetic(function: Callable[..., Any], *, is_reflected: bool = False) -> Callable[..., Any]:
    return lambda self, *others: self._apply(function, *((*others, self) if is_reflected else (self, *others)))


def _decision(function: Callable[..., Any]) -> Callable[..., Any]:
    def decide(self: "Number", *others: Any) -> Any:
        result = self._apply(function, self, *others)
        return result.decided() if type(result) is Number else result

    return decide


class Number:
    """Arithmetic gives another `Number`. A comparison gives a plain answer, and makes that a condition of the trace.

    It is no subclass of float, because C code would then read its value unseen.
    """

    def __init__(self, value: Any, read: Callable[[], Any], sources: frozenset[str], ledger: Ledger) -> None:
        self.value, self.read, self.sources, self._ledger = value, read, sources, ledger

    def decided(self) -> Any:
        self._ledger.conditions.append(Condition(self.read, self.value))
        return self.value

    def plain(self) -> Any:
        self._ledger.frozen(self)
        return self.decided()

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        if not all(type(each) in (Number, bool) or is_number(each) for each in operands):
            tensors = [each for each in operands if isinstance(each, torch.Tensor)]
            is_input = tensors and tensors[0].dtype == torch.float32 and function is not operator.pow
            other = self._ledger.as_tensor if is_input else Number.plain
            return function(*(other(each) if type(each) is Number else each for each in operands))
        value = function(*(each.value if type(each) is Number else each for each in operands))
        readers = [each.read if type(each) is Number else repeat(each).__next__ for each in operands]
        sources = frozenset[str]().union(*(each.sources for each in operands if type(each) is Number))
        return Number(value, lambda: function(*[read() for read in readers]), sources, self._ledger)

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, is_reflected=True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, is_reflected=True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, is_reflected=True)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _arithmetic(operator.truediv, is_reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, is_reflected=True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, is_reflected=True)
    __pow__, __rpow__ = _arithmetic(operator.pow), _arithmetic(operator.pow, is_reflected=True)
    __neg__, __pos__, __abs__ = _arithmetic(operator.neg), _arithmetic(operator.pos), _arithmetic(abs)
    __round__, __floor__, __ceil__ = _arithmetic(round), _arithmetic(math.floor), _arithmetic(math.ceil)
    __lt__, __le__, __eq__ = _decision(operator.lt), _decision(operator.le), _decision(operator.eq)
    __gt__, __ge__, __ne__ = _decision(operator.gt), _decision(operator.ge), _decision(operator.ne)
    __bool__, __int__, __index__ = _decision(bool), _decision(int), _decision(operator.index)

    def __float__(self) -> float:
        return float(self.plain())

    def __deepcopy__(self, memo: Any = None) -> "Number":
        return self

    __copy__ = __deepcopy__

    def __hash__(self) -> int:
        return hash(self.plain())

    def __repr__(self) -> str:
        return repr(self.plain())

    def __format__(self, specification: str) -> str:
        return format(self.plain(), specification)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.plain(), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`."""
        return type(self.value)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.plain(), dtype)

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method == "__call__" and not options:
            result = self._apply(function, *operands)
            return result.decided() if type(result) is Number and not is_number(result.value) else result
        return getattr(function, method)(*(x.plain() if type(x) is Number else x for x in operands), **options)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        """Such as np.clip and np.interp."""

        def call(*numbers: Any) -> Any:
            given = iter(numbers)
            return function(*(next(given) if type(each) is Number else each for each in operands), **options)

        numbers = [each for each in operands if type(each) is Number]
        others = tree_leaves([options, *(each for each in operands if type(each) is not Number)])
        if all(map(is_number, others)) and is_number(call(*(number.value for number in numbers))):
            return self._apply(call, *numbers)
        operands, options = tree_map(lambda x: x.plain() if type(x) is Number else x, (operands, options))
        return function(*operands, **options)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """So that torch takes it in a tensor's place. The trace's own mode has replaced it before this is asked."""
        return NotImplemented
