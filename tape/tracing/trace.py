"""One trace of a function: its program, and all that must hold for that program to be right."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from rlathlon.tape.drawing import Distribution, Drawing, Shape
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.lowering.program import Program
from rlathlon.tape.tracing.guards import Guards, Inputs, Key, Place
from rlathlon.tape.tracing.numbers import Number
from rlathlon.tape.tracing.recorder import READS_DATA, Recorder
from rlathlon.tape.tracing.watcher import Watcher

Function = Callable[[], Mapping[str, torch.Tensor]]
under_way: ContextVar["Trace | None"] = ContextVar("trace", default=None)

_READ_DATA = {getattr(torch.Tensor, name) for name in ("tolist", "numpy", "__array__", "__repr__", "__format__")}
_GRAD: Any = torch.Tensor.grad
_DATA: Any = torch.Tensor.data
_USE_GRADIENTS = {torch.Tensor.backward, torch.autograd.backward, _GRAD.__get__, _GRAD.__set__}
# These round alike whether an operand is a Python number or a tensor, so it does not matter when it became an input.
_ARITHMETIC = "add radd iadd sub rsub isub mul rmul imul div rdiv idiv truediv itruediv lt le gt ge eq ne"
_TAKE_INPUTS = {*_ARITHMETIC.split(), "where", "clamp", "clip", "clamp_min", "clamp_max"}


@dataclass(frozen=True)
class Rules:
    """What a function's owner knows about it."""

    clocks: Collection[Key] = ()  # places whose numbers change with every run, or nearly
    can_retrace: bool = False  # it runs so often between two ticks of a clock that tracing it for each is worth it
    scratch: tuple[type, ...] = ()  # see `Watcher`
    fixed: tuple[type, ...] = ()


@contextmanager
def without_validation() -> Iterator[None]:
    """The checks of a distribution's arguments branch on data."""
    kind = torch.distributions.Distribution
    before, kind._validate_args = kind._validate_args, False
    try:
        yield
    finally:
        kind._validate_args = before


class Trace:
    """It has a `program` or an `obstacle`. Tracing changes nothing: no tensor, no generator and nothing in Python."""

    program: Program
    guards: Guards

    def __init__(self, function: Function, rules: Rules, varying: Collection[Key]) -> None:
        """The numbers in the places `varying`, and the clocks, become the program's inputs."""
        self._rules, self._varying, self.inputs = rules, varying, Inputs()
        self.conditions = self.inputs.conditions
        self.watcher = Watcher(self._stand_in, rules.scratch, rules.fixed)
        self.recorder = Recorder(self.watcher)
        self.draws: list[tuple[Distribution, np.ndarray]] = []
        self.torch_draws = self.recorder.torch_draws
        self.steps: list[Any] = []  # of optimisers: see `stepping.py`
        self.obstacle: str | None = None
        self.uses_bfloat16 = False
        self._clock_names: set[str] = set()
        try:
            self._record(function)
        except UnsupportedError as obstacle:
            self.obstacle, self.inputs.slots, self.steps = str(obstacle), [], []
        self.reads_mode = "training" in self.watcher.reach.names
        self.is_plain = not self.watcher.users_code

    def _record(self, function: Function) -> None:
        recorder, watcher, torch_state = self.recorder, self.watcher, torch.get_rng_state()
        token = under_way.set(self)
        try:
            with without_validation(), recorder, _Functions(self):
                results = watcher.call(function)
        finally:
            under_way.reset(token)
            recorder.undo()
            torch.set_rng_state(torch_state)
        values = {name: recorder.builder.as_type(recorder.storages.read(x), "float32") for name, x in results.items()}
        if any(tensor.grad_fn is not None for tensor in filter(recorder.storages.has_met, watcher.reach.tensors)):
            raise UnsupportedError("it reads a tensor that was computed from weights before the update")
        self.program = Program(recorder.builder, values, torch.get_num_threads())
        for step in self.steps:
            step.bind(self)
        self.guards = watcher.reach.guards(recorder.storages.has_met, *(step.optimizer for step in self.steps))
        self.written = list(recorder.written.values())
        del self.recorder  # it keeps every tensor of the trace alive

    def holds(self) -> bool:
        """If it does, its program is ready to run, but for the draws."""
        return (self.obstacle is not None or self.guards.still_hold()) and self.is_ready()

    def is_ready(self) -> bool:
        """`holds`, given that its guards do."""
        for step in self.steps:
            if not step.refresh():
                return False
        return not self.inputs.places or self.inputs.fit()

    def _stand_in(self, place: Place) -> Number | None:
        is_clock = place.identity in self._rules.clocks
        if not is_clock and place.identity not in self._varying:
            return None
        self.inputs.places.append(place)
        self._clock_names.update(place.path[-1:] if is_clock else ())
        return Number(place.value, place.read, frozenset(place.path[-1:]), self)

    def frozen(self, number: Number) -> None:
        if (clocks := number.sources & self._clock_names) and not self._rules.can_retrace:
            self.watcher.abandon(
                f"needs {min(clocks)} as a plain number, which changes with every update. "
                "Python's operators and NumPy's functions can take it, but not `float`, `math` or `torch.tensor`"
            )

    def as_tensor(self, number: Number) -> torch.Tensor:
        self.inputs.slots.append((slot := np.array(number.value, np.float32), number.read))
        return self.recorder.input(slot)

    def drawn(self, distribution: Distribution, shape: Shape) -> torch.Tensor:
        self.draws.append((distribution, array := np.full(shape, 0.5, np.float32)))
        return self.recorder.input(array)


class _Functions(Drawing):
    """What must be seen before torch's dispatcher, which gets only plain numbers."""

    def __init__(self, trace: Trace) -> None:
        super().__init__(trace.drawn)
        self._trace = trace

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _READ_DATA:
            self._trace.watcher.abandon(READS_DATA)
        if func in _USE_GRADIENTS:
            self._trace.watcher.abandon("uses `backward` or `grad` of a tensor. `torch.autograd.grad` can be compiled")
        if func == _DATA.__set__:
            self._trace.watcher.abandon("assigns to a tensor's `data`. `tensor.data.copy_(...)` can be compiled")
        if func is functional.one_hot:
            return _one_hot(*args, **kwargs or {})
        args, kwargs = self._without_numbers(func, args, kwargs or {})
        return super().__torch_function__(func, types, args, kwargs)

    def _without_numbers(self, func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        operands = [*args, *(value for key, value in kwargs.items() if key in ("min", "max", "other"))]
        floats = {each.dtype for each in operands if isinstance(each, torch.Tensor)} - {torch.bool}
        name = getattr(func, "__name__", "").strip("_")
        takes_inputs = name in _TAKE_INPUTS and floats == {torch.float32} and Number in map(type, operands)

        def replaced(given: Any, *, is_operand: bool) -> Any:
            if type(given) is Number:
                return self._trace.as_tensor(given) if is_operand else given.plain()
            if is_operand and type(given) in (int, float):  # clamp takes two numbers or two tensors
                return torch.tensor(float(given))
            return type(given)(replaced(x, is_operand=False) for x in given) if type(given) in (list, tuple) else given

        named = {
            key: replaced(x, is_operand=takes_inputs and key in ("min", "max", "other")) for key, x in kwargs.items()
        }
        return [replaced(each, is_operand=takes_inputs) for each in args], named


def _one_hot(tensor: torch.Tensor, num_classes: int = -1) -> torch.Tensor:
    """torch's own checks the indices in a way that cannot be traced. `scatter` checks them too."""
    if num_classes < 0:
        return functional.one_hot(tensor)
    return tensor.new_zeros(*tensor.shape, num_classes).scatter_(-1, tensor.unsqueeze(-1), 1)
