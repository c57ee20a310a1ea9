"""RL Zoo's keys that speak of the task or the budget, and its strings that hold Python. Any `params` may have them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rlathlon.adapters import Task
from rlathlon.adapters.families.atari import AtariTask
from rlathlon.adapters.families.atari_options import FRAME_SIZE, FRAME_SKIP, FRAME_STACK
from rlathlon.adapters.families.minigrid import MiniGridTask
from rlathlon.common.errors import suggest
from rlathlon.common.settings.expressions import parse_expression
from rlathlon.common.settings.quantities import TRUTH_WORDS, parse_count

_ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"
# Its arguments that are options of our Atari tasks, and those that our protocol fixes.
_ATARI_OPTIONS = {
    "terminal_on_life_loss": "life_loss",
    "clip_reward": "clip_rewards",
    "noop_max": "noop_max",
    "action_repeat_probability": "sticky_actions",
}
_ATARI_FIXED = {"frame_skip": FRAME_SKIP, "screen_size": FRAME_SIZE}
_FLAT_WRAPPER = "minigrid.wrappers.FlatObsWrapper"
# They read the dictionary that MiniGrid's own environments give.
_MINIGRID_VIEWS = re.compile(r"minigrid\.wrappers[.:](\w*Obs\w*|ViewSizeWrapper)")


@dataclass
class Translated:
    params: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)  # for the task
    steps: int | None = None
    notes: list[str] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)  # by key; `params` goes without those


def read_expressions(params: Mapping[str, Any]) -> Translated:
    result = Translated(dict(params))
    for key, value in params.items():
        if isinstance(value, str) and (key.endswith("_kwargs") or key == "normalize"):
            try:
                word = value.lower()
                result.params[key] = TRUTH_WORDS[word] if word in TRUTH_WORDS else parse_expression(value)
            except ValueError as error:
                result.problems[key] = str(error)
                del result.params[key]
    return result


def translate(params: Mapping[str, Any], task: Task | None) -> Translated:
    result = Translated(dict(params))
    result.params.pop("monitor_kwargs", None)  # it picks numbers from `info`, and all of those are logged
    if (budget := result.params.pop("n_timesteps", None)) is not None:
        try:
            result.steps = parse_count(budget)
            if result.steps < 1:
                raise ValueError("must be at least 1.")
        except ValueError as error:
            result.problems["n_timesteps"] = str(error)
    if isinstance(env_kwargs := result.params.pop("env_kwargs", None) or {}, dict):
        result.options |= env_kwargs
    else:
        result.problems["env_kwargs"] = f"{env_kwargs!r} does not fit. Give a mapping."
    if isinstance(task, AtariTask):
        _fold_atari_wrapper(result, task)
    if isinstance(task, MiniGridTask):
        _fold_flat_wrapper(result)
    return result


def _env_wrappers(result: Translated) -> list[Any]:
    wrappers = result.params.get("env_wrapper") or []
    return wrappers if isinstance(wrappers, list) else [wrappers]


def _fold_flat_wrapper(result: Translated) -> None:
    """Our MiniGrid tasks encode the view themselves. `encoding: flat` gives this wrapper's very observations."""
    wrappers = _env_wrappers(result)
    if wrappers[:1] == [_FLAT_WRAPPER]:
        result.options["encoding"] = "flat"
        result.params["env_wrapper"] = wrappers = wrappers[1:]
    if view := _MINIGRID_VIEWS.search(str(wrappers)):
        del result.params["env_wrapper"]
        result.problems["env_wrapper"] = (
            f"{view[1]} needs MiniGrid's own observations. Use the task's options `observation` and `encoding`, "
            "or name the task as `minigrid:MiniGrid-...-v0`."
        )


def _fold_atari_wrapper(result: Translated, task: AtariTask) -> None:
    """Our Atari tasks skip, shrink and stack frames themselves. Doing it again would skip 16."""
    wrappers = _env_wrappers(result)
    found = [
        entry for entry in wrappers if entry == _ATARI_WRAPPER or (isinstance(entry, dict) and _ATARI_WRAPPER in entry)
    ]
    if not found:
        return
    result.params["env_wrapper"] = [entry for entry in wrappers if entry not in found]
    arguments = found[0][_ATARI_WRAPPER] if isinstance(found[0], dict) else None
    result.options["life_loss"] = True
    for name, value in (arguments if isinstance(arguments, dict) else {}).items():
        if name in _ATARI_OPTIONS:
            result.options[_ATARI_OPTIONS[name]] = value
        elif name not in _ATARI_FIXED:
            result.problems["env_wrapper"] = f"AtariWrapper has no '{name}'. {suggest(name, _ATARI_OPTIONS)}"
        elif value != _ATARI_FIXED[name]:
            result.problems["env_wrapper"] = f"the Atari protocol fixes {name} at {_ATARI_FIXED[name]}. Remove it."
    if result.params.pop("frame_stack", FRAME_STACK) != FRAME_STACK:
        result.problems["frame_stack"] = f"the Atari protocol stacks {FRAME_STACK} frames. Remove it."
    sticky = (task.default_options() | result.options | task.options)["sticky_actions"]
    result.notes.append(
        f"AtariWrapper and frame_stack are the task's own protocol, with sticky_actions {sticky} "
        "(RL Zoo's published scores have 0) and no FIRE on reset."
    )


def with_expressions_read(params: dict[str, Any]) -> dict[str, Any]:
    """So that more can be put into a mapping that is written as text. What cannot be read stays, and is refused."""
    return params | read_expressions(params).params
