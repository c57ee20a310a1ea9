"""Hears of each function that a traced one enters, before its code runs.

Whatever code reads, it reads through a name that it holds. So the watcher hands those names, and the function's
globals, to `Reach`. It ends the trace at a call whose effect a tape could not repeat.
"""

import dis
import gc
import pickle
import random
import sys
import types
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch

from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.tracing.guards import ABSENT, Place, global_hooks
from rlathlon.tape.tracing.numbers import Number
from rlathlon.tape.tracing.origins import is_followed, is_users
from rlathlon.tape.tracing.reach import Path, Reach

_PURE_PACKAGES = {"builtins", "math", "cmath", "_operator", "_functools", "itertools", "collections", "_collections"}
_PURE_PACKAGES |= {"_abc", "_bisect", "_heapq", "_warnings", "_contextvars", "numpy", "torch"}
_IMPURE_BUILTINS = {"print", "open", "input", "breakpoint", "exec", "eval", "globals", "vars", "id"}
_IMPURE_PACKAGES = {"random", "secrets", "uuid", "logging", "pdb", "bdb", "os", "pathlib", "socket", "subprocess"}
_IMPURE_PACKAGES |= {"threading", "queue", "shutil", "pickle", "csv"}
_PURE_OWNERS = (tuple, dict, list, torch.Tensor)
_BY_NAME = {function.__name__: function for function in (getattr, setattr, hasattr)}


class Abandoned(BaseException):
    """Ends a trace before something happens that could not be undone. No `except Exception` catches it."""


def _package(frame: types.FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


class Watcher:
    """The arguments are those of `Reach`."""

    def __init__(self, stand_in: Callable[[Place], Number | None], scratch: tuple[type, ...], fixed: tuple[type, ...]):
        self.reach = Reach(stand_in, lambda cause, path: self.abandon(cause, self.place_of(path)), scratch, fixed)
        self.obstacle: str | None = None
        self.users_code: list[types.CodeType] = []
        self._codes: dict[int, tuple[types.CodeType, bool]] = {}  # with whether it is the user's
        self._listening: list[tuple[dict[str, Any], str]] = []  # globals that stand in for the functions of _BY_NAME
        self._imported: set[str] = set()  # the names in the user's functions that have an import of their own
        self._base: types.FrameType | None = None
        self._importing: types.FrameType | None = None

    def call(self, function: Callable[[], Any]) -> Any:
        """Raises UnsupportedError. Whatever the function has changed in Python is as before afterwards."""
        self._base, profiler, was_collecting = sys._getframe(), sys.getprofile(), gc.isenabled()
        gc.disable()  # a finaliser is no part of the function
        numpy_state, python_state = np.random.get_state(), random.getstate()
        try:
            for root in (function, *global_hooks()):
                self.reach.visit(root, ())
            sys.setprofile(self._hear)
            result = function()
        except Abandoned:
            result = None
        except UnsupportedError as obstacle:
            self.obstacle = self.obstacle or f"{self._place_in(obstacle.__traceback__)} {obstacle}"
        finally:
            sys.setprofile(None)
            for namespace, name in self._listening:
                del namespace[name]
            if (pickle.dumps(np.random.get_state()), random.getstate()) != (pickle.dumps(numpy_state), python_state):
                np.random.set_state(numpy_state)
                random.setstate(python_state)
                cause = "draws from numpy.random or random, which a tape cannot repeat"
                self.obstacle = self.obstacle or f"{self.place_of(('sample', 'random'))} {cause}"
            for path in self.reach.undo()[:1]:
                cause = f"changes {'.'.join(path[-2:])}, which a tape would do only once"
                self.obstacle = self.obstacle or f"{self.place_of(path)} {cause}"
            if was_collecting:
                gc.enable()
            getattr(profiler, "enable", lambda: sys.setprofile(profiler))()  # cProfile's is no function
        if self.obstacle:
            raise UnsupportedError(self.obstacle)
        return result

    @contextmanager
    def paused(self, inside: AbstractContextManager[Any] | None = None) -> Iterator[None]:
        before = sys.getprofile()
        sys.setprofile(None)
        try:
            with inside or nullcontext():
                yield
        except UnsupportedError as obstacle:
            if before is not None:
                self.abandon(str(obstacle))
            raise
        finally:
            sys.setprofile(before)

    def abandon(self, cause: str, place: str | None = None) -> NoReturn:
        self.obstacle = self.obstacle or f"{place or self.place_now()} {cause}"
        raise Abandoned

    def place_now(self) -> str:
        """The innermost line of the user's that is being executed."""
        frame: types.FrameType | None = sys._getframe()
        while frame is not None and frame is not self._base:
            if self._codes.get(id(frame.f_code), (None, False))[1]:
                return f"{frame.f_code.co_filename}:{frame.f_lineno}"
            frame = frame.f_back
        return "a gradient" if torch._C._current_autograd_node() else "it"

    def _place_in(self, traceback: types.TracebackType | None) -> str:
        place = "it"
        while traceback is not None:
            if self._codes.get(id(code := traceback.tb_frame.f_code), (None, False))[1]:
                place = f"{code.co_filename}:{traceback.tb_lineno}"
            traceback = traceback.tb_next
        return place

    def place_of(self, path: Path) -> str:
        """A line of the user's that has the last possible name of `path`, and that writes to it if one does."""
        for name in reversed(path):
            found = [
                (not step.opname.startswith("STORE"), f"{code.co_filename}:{step.positions and step.positions.lineno}")
                for code in self.users_code
                for step in dis.get_instructions(code)
                if isinstance(step.argval, str) and step.argval == name
            ]
            if found:
                return min(found, key=lambda pair: pair[0])[1]
        return next((f"{code.co_filename}:{code.co_firstlineno}" for code in self.users_code), "it")

    def _hear(self, frame: types.FrameType, event: str, argument: Any) -> None:
        if self._importing is not None:
            if event == "return" and frame is self._importing:
                self._importing = None
                self._follow_imports()
        elif event == "call":
            if id(frame.f_code) not in self._codes:
                self._meet(frame)
            if frame.f_code.co_name == "sample" and _package(frame) == "gymnasium":
                self.abandon("samples from a space, which a tape cannot repeat")
            if self.users_code and self._is_users_frame(frame.f_back) and _package(frame) in _IMPURE_PACKAGES:
                self.abandon(f"calls {frame.f_globals['__name__']}.{frame.f_code.co_name}, which a tape cannot repeat")
        elif event == "c_call" and self.users_code and self._is_users_frame(frame):
            owner = getattr(argument, "__self__", None)
            module = argument.__module__ or (owner if isinstance(owner, type) else type(owner)).__module__
            is_pure = module.partition(".")[0] in _PURE_PACKAGES or isinstance(owner, _PURE_OWNERS)
            if not is_pure or (module == "builtins" and argument.__name__ in _IMPURE_BUILTINS):
                self.abandon(f"calls {argument.__name__}, which a tape cannot repeat")

    def _is_users_frame(self, frame: types.FrameType | None) -> bool:
        return frame is not None and self._codes.get(id(frame.f_code), (None, False))[1]

    def _meet(self, frame: types.FrameType) -> None:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if module.startswith(("importlib._bootstrap", "_frozen_importlib")):
            self._importing = frame
            return
        is_own = is_users(module) and is_followed(module) and not module.startswith("namedtuple_")
        self._codes[id(code)] = code, is_own
        if code is torch.nn.Module.train.__code__:
            self.reach.learn(["training"])
        if not is_followed(module):
            return
        texts = [each for each in _constants(code.co_consts) if isinstance(each, str) and each.isidentifier()]
        if is_own:
            self.users_code.append(code)
            if "__dict__" in code.co_names:
                self.abandon("looks attributes up through __dict__")
            for name in (_BY_NAME.keys() & code.co_names) - frame.f_globals.keys():
                frame.f_globals[name] = partial(self._by_name, _BY_NAME[name])
                self._listening.append((frame.f_globals, name))
            if any(step.opname == "IMPORT_NAME" for step in dis.get_instructions(code)):
                self._imported.update(part for name in code.co_names for part in name.split("."))
                self._follow_imports()
        names = [name for name in code.co_names if name not in _BY_NAME]
        for name in names:
            if (value := frame.f_globals.get(name, ABSENT)) is ABSENT:
                continue
            if isinstance(value, types.ModuleType) and not is_users(value.__name__):
                self.reach.look_into(value, code.co_names if is_own else (), (name,))
            elif is_own or not callable(value):
                self.reach.follow(frame.f_globals, name, (name,))
        self.reach.learn([*names, code.co_name, *(texts if is_own or _BY_NAME.keys() & code.co_names else ())])

    def _by_name(self, function: Callable[..., Any], owner: object, name: str, *more: Any) -> Any:
        """The name may have been computed, so no code holds it."""
        with self.paused():
            self.reach.learn([name])
        return function(owner, name, *more)

    def _follow_imports(self) -> None:
        for name, module in list(sys.modules.items()) if self._imported else ():
            if name.rpartition(".")[2] in self._imported and is_users(name):
                self.reach.visit(module, (name,))


def _constants(constants: Collection[Any]) -> Iterator[Any]:
    for constant in constants:
        yield from _constants(constant) if isinstance(constant, tuple | frozenset) else [constant]
