"""A torch function that runs on a tape wherever that gives what torch would, and in torch otherwise."""

import logging
from collections.abc import Callable
from typing import cast

import numpy as np

from rlathlon.tape.checking import agrees_with_torch
from rlathlon.tape.drawing import Drawing, DrawnAhead
from rlathlon.tape.errors import StaleTapeError
from rlathlon.tape.lowering.program import ERRORS, STOP
from rlathlon.tape.tracing.guards import Key
from rlathlon.tape.tracing.trace import Function, Rules, Trace

_log = logging.getLogger("rlathlon")
Results = dict[str, np.ndarray]
_KEPT_TRACES = 8  # for a function that takes one branch and another in turn
_LONGEST_UNCHECKED, _LONGEST_UNCHECKED_IF_PLAIN = 4096, 65_536  # runs
_MANY_TRACES = 30


class Lull:
    """Entered for a time in which only code runs that leaves the traced functions' surroundings alone.

    Within it, a function with none of the user's code has its guards checked only once.
    """

    def __init__(self) -> None:
        self.depth = self.number = 0

    def __enter__(self) -> None:
        self.number += not self.depth
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1


class Taped:
    """`function` takes no arguments. It reads tensors that the caller fills, may use `stepping`, and returns tensors.

    `prepare` sets the modules' modes, and is left out where they do not matter. `tell` gets a line for the user about
    why the function runs in torch.
    """

    def __init__(
        self,
        function: Function,
        rules: Rules,
        lull: Lull,
        *,
        prepare: Callable[[], None] = lambda: None,
        tell: Callable[[str], None] = lambda _: None,
        is_eager: bool = False,
    ) -> None:
        self._function, self._rules, self._prepare, self._tell = function, rules, prepare, tell
        self._is_eager, self._lull, self._checked_in = is_eager, lull, -1
        self._traces: list[Trace] = []  # the latest that held comes first
        self._varying: set[Key] = set()
        self._runs = self._runs_before_trace = self._next_check = self._traced = 0

    def obstacle(self) -> str | None:
        """Why the function cannot be compiled as things are now."""
        return self._current().obstacle

    def drawing_ahead(self, generator: np.random.Generator, calls: int) -> np.random.Generator:
        """A stand-in for `generator`, for so many calls within one lull. It gives the same numbers with less delay."""
        trace = None if self._is_eager else self._current()
        if trace is None or not trace.is_plain or trace.obstacle is not None or len(trace.draws) != 1:
            return generator
        [(distribution, array)] = trace.draws
        return cast(np.random.Generator, DrawnAhead(distribution(generator, (calls, *array.shape))))

    def draws(self) -> bool:
        """Whether it takes random numbers."""
        return bool((trace := self._current()).draws or trace.torch_draws)

    def forget_obstacles(self) -> None:
        self._traces = [trace for trace in self._traces if trace.obstacle is None]

    def __call__(self, generator: np.random.Generator) -> Results:
        """The results hold until the next call."""
        if self._is_eager or (trace := self._current()).obstacle is not None:
            return self._in_torch(generator)
        self._runs += 1
        try:
            if self._runs > self._next_check:
                self._run_and_check(trace, generator)
            else:
                _draw(trace, generator)
                trace.program.run()
                for step in trace.steps:
                    step.leave_gradients()
        except IndexError as error:
            raise self._located(error, generator) from None
        return trace.program.results

    def _in_torch(self, generator: np.random.Generator) -> Results:
        self._prepare()
        with Drawing.from_generator(generator):
            return {name: tensor.detach().cpu().numpy() for name, tensor in self._function().items()}

    def _located(self, error: IndexError, generator: np.random.Generator) -> IndexError:
        """A program knows no lines. torch fails at the same operator, with a traceback through them."""
        try:
            self._in_torch(generator)
        except (IndexError, RuntimeError) as same:
            return error.with_traceback(same.__traceback__)
        return error

    def over(self, rows: np.ndarray, fed: np.ndarray, generator: np.random.Generator) -> Results:
        """One call for each of `rows`, which is copied to `fed` first. A true result named STOP ends them."""
        trace = None if self._is_eager else self._current()
        is_whole = trace is not None and trace.obstacle is None and not (trace.draws or trace.torch_draws)
        is_whole = is_whole and trace is not None and trace.program.threads == 1
        parts: list[Results] = []
        while len(rows) and not (parts and STOP in parts[-1] and parts[-1][STOP][-1]):
            if trace is not None and is_whole and self._runs < self._next_check:
                try:
                    parts.append(trace.program.repeat(rows, fed))
                except IndexError as error:
                    raise self._located(error, generator) from None
                self._runs, rows = self._runs + len(rows), rows[:0]
            else:
                fed[...], rows = rows[0], rows[1:]
                parts.append({name: result[None].copy() for name, result in self(generator).items()})
        for step in trace.steps if trace is not None and trace.obstacle is None else ():
            step.leave_gradients()
        return joined(parts)

    def lend(self, *, is_alone: bool) -> Trace | None:
        """The trace, if compiled code may run its program again and again with nothing checked in between.

        That code must leave the function's surroundings alone. `is_alone` says that it calls no code of the user's,
        or asks `still_holds` afterwards.
        """
        if self._is_eager or (trace := self._current()).obstacle is not None:
            return None
        is_steady = (trace.is_plain or is_alone) and not (trace.torch_draws or trace.inputs.places)
        return trace if is_steady and trace.program.threads == 1 else None

    def may_read(self, kinds: tuple[type, ...]) -> bool:
        """Whether code of the user's in the function can reach such an object."""
        if (trace := self._current()).obstacle is not None:
            return True
        return not trace.is_plain and any(issubclass(kind, kinds) for kind in trace.watcher.reach.kinds)

    def still_holds(self, trace: Trace) -> bool:
        """For a trace that was lent, after code of the user's has run."""
        if trace.is_plain:
            return True
        if trace.reads_mode:
            self._prepare()
        return trace.holds()

    def is_check_due(self) -> bool:
        """Whether the next call is compared with torch."""
        return self._runs >= self._next_check

    def run_checked(self, trace: Trace, generator: np.random.Generator) -> None:
        """The next run of a trace that was lent, when `is_check_due`."""
        self._runs += 1
        try:
            self._run_and_check(trace, generator)
        except IndexError as error:
            raise self._located(error, generator) from None

    def count(self, trace: Trace, runs: int) -> None:
        """Those of a trace that was lent."""
        self._runs += runs
        for step in trace.steps if runs else ():
            step.leave_gradients()

    def fail(self, outcome: int, generator: np.random.Generator) -> None:
        """Raise what a lent program has ended with."""
        error = ERRORS[outcome]()
        raise self._located(error, generator) if isinstance(error, IndexError) else error

    def _current(self) -> Trace:
        traces, lull = self._traces, self._lull
        if lull.depth and self._checked_in == lull.number and traces and traces[0].is_plain and traces[0].is_ready():
            return traces[0]
        self._checked_in = lull.number if lull.depth else -1
        for index, trace in enumerate(traces):
            if trace.reads_mode:
                self._prepare()
            if trace.holds():
                if index:
                    traces.insert(0, traces.pop(index))
                return trace
        latest = traces[0].guards if traces and traces[0].obstacle is None else None
        if latest is not None and (changed := latest.changed_numbers()):
            self._varying.update(place.identity for place in changed)
            traces.clear()
        self._traced += 1
        if self._traced == _MANY_TRACES and self._runs < 10 * _MANY_TRACES:
            paths = latest.changes() if latest else []
            cause = f", because {'.'.join(paths[0][-2:])} changes" if paths else ""
            _log.warning("A compiled function is traced again for almost every run, which is slow%s.", cause)
        traces[:] = [self._trace(), *traces[: _KEPT_TRACES - 1]]
        self._runs_before_trace = self._next_check = self._runs
        if traces[0].obstacle is not None:
            self._tell(traces[0].obstacle)
        traces[0].holds()
        return traces[0]

    def _trace(self) -> Trace:
        self._prepare()
        try:
            return Trace(self._function, self._rules, self._varying)
        except TypeError:
            if not (self._varying or self._rules.clocks):
                raise
        # Some of torch's functions take nothing but a plain number. Any fault of the function's own comes again.
        return Trace(self._function, Rules(scratch=self._rules.scratch, fixed=self._rules.fixed), ())

    def _run_and_check(self, trace: Trace, generator: np.random.Generator) -> None:
        """Rounding can tip a comparison, or be magnified. So where torch disagrees, a fresh trace decides."""
        age = self._runs - self._runs_before_trace
        wait = _LONGEST_UNCHECKED_IF_PLAIN if trace.is_plain else min(15 * age, _LONGEST_UNCHECKED)
        self._next_check = self._runs + wait
        self._prepare()
        try:
            agrees = agrees_with_torch(trace, self._function, lambda: _draw(trace, generator))
        except RuntimeError:
            trace.program.run()  # so that a bad index is the same error in every run
            raise
        if not agrees:
            fresh = self._trace()
            if fresh.obstacle is not None or fresh.program.fingerprint() != trace.program.fingerprint():
                raise StaleTapeError(
                    "compiled code has missed a change to something that it depends on, so earlier updates may be "
                    "wrong. Keep that in an attribute, or set `eager = True` in the algorithm's class"
                )


def _draw(trace: Trace, generator: np.random.Generator) -> None:
    for distribution, array in trace.draws:
        array[...] = distribution(generator, array.shape)
    for draw in trace.torch_draws:
        draw()


def joined(parts: list[Results]) -> Results:
    """Results with a row for each run, from several such. A name may be missing from some."""
    if len(parts) == 1:
        return parts[0]
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: np.concatenate([part[name] for part in parts if name in part]) for name in names}
