"""Lowers each of torch's operators as it is executed, forward and backward."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.lowering.builder import Access, Builder, Instruction
from rlathlon.tape.lowering.operators import OPERATORS
from rlathlon.tape.lowering.rewrites import REWRITES
from rlathlon.tape.lowering.values import Buffer, Value
from rlathlon.tape.tracing.storages import Storages, storage_key, whole_storage
from rlathlon.tape.tracing.watcher import Watcher

_TYPES = (torch.float32, torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool)
_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")  # that torch does not call so
_READ_DATA = ("_local_scalar_dense", "is_nonzero", "equal", "allclose", "_is_all_true", "_is_any_true")
_SHAPED_BY_DATA = ("nonzero", "masked_select", "_unique2", "unique_dim", "bincount")
_CONVERSIONS = ("_to_copy", "copy", "fill")
_GROWING = ("add", "sub", "rsub", "mul", "neg", "pow", "sum", "cumsum", "mm", "scatter_add", "index_add")
_RANDOM_IN_PLACE = ("bernoulli", "normal", "uniform", "exponential", "random", "cauchy", "log_normal", "geometric")
READS_DATA = "turns a tensor into a Python value, as `.item()` or `if tensor:` does"


class Recorder(TorchDispatchMode):
    """The operators are really executed, because torch needs their results' shapes. `undo` takes that back."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.watcher, self.builder = watcher, Builder()
        self.storages = Storages(self.builder)
        self.written: dict[int, torch.Tensor] = {}  # the storages outside that the program writes to, as bytes
        self.torch_draws: list[Callable[[], None]] = []  # from torch's own generator, before each run
        self._before: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._of_arrays: set[int] = set()  # storages that in torch would be an array's memory
        self._taking_apart: list[Any] = []

    def aside(self) -> AbstractContextManager[None]:
        """For our own work during a trace, which neither the watcher nor this recorder should see."""
        return self.watcher.paused(torch.utils._python_dispatch._disable_current_modes())

    def input(self, array: np.ndarray) -> torch.Tensor:
        """A tensor that has the array's numbers in each run."""
        with self.aside():
            tensor = torch.tensor(array)
            self.storages.adopt(tensor, Value.dense(Buffer.of(array), array.shape))
        return tensor

    def will_write(self, tensor: torch.Tensor) -> None:
        if (key := storage_key(tensor)) not in self.written:
            self.written[key] = whole = whole_storage(tensor)
            self._before.append((whole, whole.clone()))

    def undo(self) -> None:
        for whole, before in self._before:
            whole.copy_(before)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with self.watcher.paused():
            return self._record(func, args, kwargs or {})

    def _record(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        full_name = func._schema.name.partition("::")[2]
        name = full_name.removesuffix("_")
        if func.namespace == "profiler":
            return func(*args, **kwargs)
        if func.namespace == "prims":
            return self._taken_apart(func, func.impl_aten, args, kwargs)
        if name == "lift_fresh":  # made from Python's or NumPy's numbers
            constant = self._constant(args[0].clone())
            if not args[0].untyped_storage().resizable():
                self._of_arrays.add(storage_key(constant))
            return constant
        if name in ("resize", "resize_as", "set") or (name, func._overloadname) == ("view", "dtype"):
            raise UnsupportedError(f"uses the operator {full_name}, which cannot be compiled")
        if func.is_view or name in _VIEWS or torch.Tag.inplace_view in func.tags:
            result = func(*args, **kwargs)
            if {*map(storage_key, _leaves([result]))} <= {storage_key(args[0])}:  # `reshape` and others may copy
                return result
            return self._taken_apart(func, func.decompose, args, kwargs)
        if name in _READ_DATA or name in _SHAPED_BY_DATA:
            raise UnsupportedError(
                READS_DATA if name in _READ_DATA else f"uses {name}, whose shape depends on the data"
            )
        out = args[0] if name != full_name else kwargs.get("out")
        if torch.is_tensor(out) and storage_key(out) in self._of_arrays:
            raise UnsupportedError("writes to a NumPy array through a tensor")
        if func.namespace == "aten" and (result := self._known(func, name, args, kwargs, out)) is not NotImplemented:
            return result
        return self._taken_apart(func, decomposition_table.get(func, func.decompose), args, kwargs)

    def _known(self, func: Any, name: str, args: Any, kwargs: dict[str, Any], out: torch.Tensor | None) -> Any:
        """`out` is the argument that it writes to."""
        is_by_shape = (
            name.endswith("_like") or name.startswith("new_") or (name in _RANDOM_IN_PLACE and out is not None)
        )
        reads_nothing = not any(map(torch.is_tensor, _leaves([*args[is_by_shape:], *kwargs.values()])))
        if torch.Tag.nondeterministic_seeded in func.tags:
            return self._drawn(func, args, kwargs, out) if reads_nothing else NotImplemented
        if reads_nothing and out is None:
            result = func(*args, **kwargs)
            return self._constant(result.zero_() if "empty" in name else result) if torch.is_tensor(result) else result
        plain = {key: value for key, value in kwargs.items() if key != "out"}
        if name in REWRITES:
            with self:
                if (result := REWRITES[name](*args, **plain)) is not NotImplemented:
                    return result if out is None else out.copy_(result)
        if name not in OPERATORS or plain.keys() & {"reduce", "decimals"} or func._schema.is_mutable == (out is None):
            return NotImplemented
        if name == "add" and out is not None and self._counts(out, args[1], plain):
            return func(*args, **kwargs)
        return self._lowered(func, name, args, plain, kwargs, out)

    def _lowered(self, func: Any, name: str, args: Any, plain: dict[str, Any], kwargs: dict[str, Any], out: Any) -> Any:
        given = [each for each in _leaves([*args, *plain.values()]) if torch.is_tensor(each)]
        values = {id(tensor): self.storages.place(tensor) for tensor in given}
        if out is not None and self.storages.is_outside(out):
            self.will_write(out)
        result = func(*args, **kwargs)
        results = result if isinstance(result, tuple) else (result,)
        for dtype in {tensor.dtype for tensor in (*given, *results) if tensor is not None} - {*_TYPES}:
            raise UnsupportedError(f"computes in {dtype}")
        # Truth values and whole numbers are computed in float32, unless that would round an operand.
        kind = next(tensor.dtype for tensor in results if tensor is not None)
        is_wide = kind == torch.float64 or (not kind.is_floating_point and any(t.dtype == torch.float64 for t in given))

        def operand(given: Any) -> Any:
            if isinstance(given, list | tuple):
                return [operand(each) for each in given]
            if not torch.is_tensor(given):
                return given
            return self.builder.as_type(values[id(given)], "float64" if is_wide else "float32")

        lowered = OPERATORS[name](self.builder, *operand(args), **{key: operand(each) for key, each in plain.items()})
        for tensor, value in zip(results, [lowered] if isinstance(lowered, Value) else lowered, strict=True):
            if tensor is None or value is None:  # a gradient that was not asked for
                continue
            if name in _CONVERSIONS or name in _GROWING:
                value = self._in_type(value, tensor.dtype, is_whole=name in _GROWING or given[-1].dtype == torch.bool)
            (self.storages.create if out is None else self.storages.write)(tensor, value)
        return result

    def _in_type(self, value: Value, dtype: torch.dtype, *, is_whole: bool) -> Value:
        if dtype.is_floating_point:
            return value
        if dtype == torch.bool:
            return self.builder.map("ne", value, 0)
        low, high = max(torch.iinfo(dtype).min, 1 - at.LARGEST_WHOLE), min(torch.iinfo(dtype).max + 1, at.LARGEST_WHOLE)
        value = value if is_whole else self.builder.map("trunc", value)
        self.builder.require(value, low, high, at.TOO_LARGE)
        return value

    def _counts(self, counter: torch.Tensor, amount: Any, options: dict[str, Any]) -> bool:
        """A counter that lies outside, such as batch norm's, is exact however far it gets."""
        is_counter = counter.dtype == torch.int64 and counter.numel() == 1 and self.storages.is_outside(counter)
        if not is_counter or type(amount) is not int or options:
            return False
        self.will_write(counter)
        buffer, offset, *_ = self.storages.place(counter)
        self.builder.instructions.append(Instruction(at.COUNT, 0, 1, 1, (Access(buffer, offset, 0, 0),), (amount,)))
        buffer.writes += 1
        return True

    def _constant(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.dtype not in _TYPES or tensor.device.type != "cpu":
            raise UnsupportedError(f"computes in {tensor.dtype} on {tensor.device}")
        if not tensor.is_floating_point() and (tensor.double().abs() > at.LARGEST_WHOLE).any():
            raise UnsupportedError(f"computes with whole numbers above {at.LARGEST_WHOLE:,}")
        dtype = "float64" if tensor.dtype == torch.float64 else "float32"
        self.storages.create(tensor, self.builder.constant(tensor.detach().numpy(), dtype))
        return tensor

    def _drawn(self, func: Any, args: Any, kwargs: dict[str, Any], out: torch.Tensor | None) -> torch.Tensor:
        """Random numbers that depend on no data, such as dropout's, are drawn by torch before each run."""
        own = [torch.empty_like(each) if torch.is_tensor(each) else each for each in args]
        result: torch.Tensor = func(*own, **kwargs)
        array = result.numpy().copy()
        self.torch_draws.append(lambda: np.copyto(array, func(*own, **kwargs).numpy()))
        drawn = Value.dense(Buffer.of(array.view(np.uint8) if array.dtype == bool else array), array.shape)
        value = drawn if array.dtype == np.float64 else self.builder.as_type(drawn, "float32")
        if out is None:
            self.storages.adopt(result, value)
            return result
        if self.storages.is_outside(out):
            self.will_write(out)
        self.storages.write(out, value)
        return out.copy_(result)

    def _taken_apart(self, func: Any, decomposition: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        result = NotImplemented
        if func not in self._taking_apart:
            self._taking_apart.append(func)
            try:
                with self:
                    result = decomposition(*args, **kwargs)
            except UnsupportedError:
                pass  # the user knows it by the outer name
            finally:
                self._taking_apart.pop()
        if result is NotImplemented:
            raise UnsupportedError(f"uses the operator {func._schema.name.partition('::')[2]}, which is not compiled")
        return result


def _leaves(arguments: Any) -> list[Any]:
    return [leaf for each in arguments for leaf in (_leaves(each) if isinstance(each, list | tuple) else [each])]
