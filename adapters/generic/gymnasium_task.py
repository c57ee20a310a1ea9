"""A task made from an entry in Gymnasium's registry."""

import dataclasses
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from rlathlon.adapters.family import Family
from rlathlon.adapters.generic.native_reads import declare_arguments, declare_mujoco_model
from rlathlon.adapters.generic.screen import choose_opengl
from rlathlon.adapters.task import FALLBACK_TIME_LIMIT, TIME_LIMIT, Env, Reference, Registration, Task, pop_time_limit
from rlathlon.common.errors import InputError, one_line
from rlathlon.common.inputs.fingerprints import beside_its_code, digest
from rlathlon.common.inputs.imports import import_as_it_is_now
from rlathlon.common.inputs.sources import is_library, is_library_module, users_frames
from rlathlon.common.settings.arguments import Signature, without_defaults
from rlathlon.common.settings.paths import named_paths
from rlathlon.envs_custom.mujoco_warnings import keep_mujoco_out_of_the_folder
from rlathlon.envs_custom.registration import gymnasium_id, register

_entries: dict[str, dict[str, Registration]] = {}  # by module and id: what importing it has registered


class GymnasiumTask(Task):
    """Its options are the environment's constructor arguments, and `max_episode_steps`."""

    _ends_by_itself: ClassVar[bool] = False  # though it is registered with no time limit

    def __init__(
        self, task_id: str, spec: Registration, options: Mapping[str, Any], random_score: float | None = None
    ) -> None:
        self.id, self._spec, self._random_score = task_id, spec, random_score
        self.options = self._check(dict(options)) if options else {}
        if spec.max_episode_steps is None and TIME_LIMIT not in options and not self._ends_by_itself:
            self.notes = [
                f"{task_id} has no time limit, so its episodes are cut off after {FALLBACK_TIME_LIMIT:,} steps. "
                f"The option {TIME_LIMIT} changes that."
            ]

    def _check(self, options: dict[str, Any]) -> dict[str, Any]:
        checked = pop_time_limit(options)
        checked |= self._signature().check(options, strict=is_library(self.creator()))
        return without_defaults(checked, self.default_options())

    def creator(self) -> Callable[..., Any]:
        from gymnasium.envs.registration import load_env_creator

        entry_point = self._spec.entry_point
        try:
            return entry_point if callable(entry_point) else load_env_creator(str(entry_point))
        except Exception as error:
            problem = f"{self.id} cannot be loaded ({one_line(error)}). Install what it needs."
            raise InputError(problem + users_frames(error)) from error

    def _signature(self) -> Signature:
        return Signature(self.creator(), hidden=["render_mode"])

    def _time_limit(self) -> int:
        return int(self.options.get(TIME_LIMIT, self._spec.max_episode_steps or FALLBACK_TIME_LIMIT))

    def default_options(self) -> dict[str, Any]:
        limit = self._spec.max_episode_steps or FALLBACK_TIME_LIMIT
        return self._signature().defaults | self._spec.kwargs | {TIME_LIMIT: limit}

    def _arguments(self) -> dict[str, Any]:
        return self.options | {TIME_LIMIT: self._time_limit()}

    def make(self, render_mode: str | None = None) -> Env:
        import gymnasium as gym

        arguments = self._arguments()
        if render_mode is not None:
            arguments["render_mode"] = render_mode
        # The two checking wrappers would cost a sixth of a CartPole step.
        self.creator()  # which imports its simulator
        keep_mujoco_out_of_the_folder()
        env = gym.make(dataclasses.replace(self._spec, order_enforce=False), disable_env_checker=True, **arguments)
        keep_mujoco_out_of_the_folder()  # some import it as they are made
        declare_mujoco_model(env)
        return env

    def make_training(self) -> Env:
        from rlathlon.adapters.snapshots.episode_replay import EpisodeReplay

        return EpisodeReplay(self.make())

    def gymnasium_ids(self) -> Sequence[str]:
        return [self._spec.id]

    def rules(self) -> dict[str, Any]:
        paths = named_paths([value for value in self.options.values() if isinstance(value, str)])
        files = list(map(str, paths))
        contents = {"files": digest(files, 8)} if files else {}
        return {"gymnasium_id": self._spec.id, "time_limit": self._time_limit()} | contents

    def reference(self) -> Reference | None:
        sources = []
        if self._random_score is not None:
            sources.append("random: uniform actions, measured on Gymnasium 1.4")
        if self._spec.reward_threshold is not None:
            sources.append("solved: Gymnasium's registered threshold")
        if not sources or not self._is_default_game():
            return None
        return Reference("; ".join(sources), random=self._random_score, solved=self._spec.reward_threshold)


class OtherGymnasiumTask(GymnasiumTask):
    """One that no family claims, perhaps the user's own: its registration and source decide what it is."""

    resumes_exactly = False  # it may carry something from episode to episode, which no replay brings back

    def make(self, render_mode: str | None = None) -> Env:
        if render_mode is not None:
            self.creator()
            if "mujoco" in sys.modules:
                choose_opengl()
        declare_arguments(self.default_options() | self.options)
        return super().make(render_mode)

    def rules(self) -> dict[str, Any]:
        return super().rules() | {"code": digest(self.identity() | {"options": None, "time_limit": None}, 8)}

    def identity(self) -> dict[str, Any]:
        from gymnasium.envs.registration import load_env_creator

        wrappers = [[load_env_creator(each.entry_point), each.kwargs] for each in self._spec.additional_wrappers]
        registration = {"arguments": self._spec.kwargs, "time_limit": self._time_limit(), "wrappers": wrappers}
        portable: dict[str, Any] = beside_its_code(registration, self.creator())
        return super().identity() | portable | {"creator": self.creator()}


def registration_of(known_id: str) -> Registration:
    import gymnasium as gym

    register()
    return gym.spec(known_id)


def gymnasium_family(
    name: str, tasks: Mapping[str, tuple[str, float | None]], kind: Callable[..., Task], **details: Any
) -> Family:
    """`tasks` has the Gymnasium id and random play's score of each. `kind` takes what `GymnasiumTask` does."""

    def task(task_name: str, options: Mapping[str, Any]) -> Task:
        known_id, random_score = tasks[task_name]
        return kind(f"{name}/{task_name}", registration_of(known_id), options, random_score)

    return Family(name, lambda: list(tasks), task, gymnasium_ids={key: tasks[key][0] for key in tasks}, **details)


def own_tasks(names: Iterable[str], random_scores: Mapping[str, float]) -> dict[str, tuple[str, float | None]]:
    """For `gymnasium_family`: environments that are written here."""
    return {name: (gymnasium_id(name), random_scores.get(name)) for name in names}


def other_task(name: str, spec: Registration, options: Mapping[str, Any]) -> Task:
    module, colon, _ = name.rpartition(":")
    return OtherGymnasiumTask(module + colon + spec.id, spec, options)


def registered_ids() -> list[str]:
    import gymnasium as gym

    return list(gym.registry)


def find_registered(name: str) -> "Registration | None":
    """The entry for `Id-v0`, or for `module:Id-v0`, where importing the module registers it."""
    import gymnasium as gym

    module, _, wanted = name.rpartition(":")

    def look_up(entries: Mapping[str, Registration]) -> "Registration | None":
        alike = (spec for known, spec in entries.items() if known.lower() == wanted.lower())
        return entries.get(wanted) or next(alike, None)

    if not module and (found := look_up(gym.registry)):
        # Its module may have been edited since it registered it.
        module = found.entry_point.partition(":")[0] if isinstance(found.entry_point, str) else ""
        if module not in sys.modules or is_library_module(module):
            return found
    try:
        entered = _import_entries(module or "ale_py")
    except Exception as error:
        problem = f"cannot import '{module}' for the task '{name}' ({one_line(error)})."
        raise InputError(problem + users_frames(error)) from error
    return (look_up(entered) if ":" in name else None) or look_up(gym.registry)


def _import_entries(module: str) -> dict[str, Registration]:
    """What the module registers. Entries for stock ids are kept out of the registry, or stock tasks would change."""
    import gymnasium as gym

    register()
    before = dict(gym.registry)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Overriding environment")  # as an edited module is loaded again
        import_as_it_is_now(module)
    if entered := {name: spec for name, spec in gym.registry.items() if before.get(name) is not spec}:
        stock = {name for name in entered if name in before and _is_stock(before[name])}
        gym.registry.update({name: before[name] for name in stock})
        for name in _entries.get(module, {}).keys() - entered.keys():  # those that an edit has removed
            if gym.registry.get(name) is _entries[module][name]:
                del gym.registry[name]
        _entries[module] = entered
    return _entries.get(module, {})


def _is_stock(spec: Registration) -> bool:
    is_users = any(spec is entries.get(spec.id) for module, entries in _entries.items() if module != "ale_py")
    return not is_users and isinstance(spec.entry_point, str) and is_library_module(spec.entry_point.partition(":")[0])


def is_users_entry(name: str, spec: Registration) -> bool:
    """Whether `module:Id-v0` has put its own settings under a stock id, or on a stock emulator."""
    import gymnasium as gym

    module = name.rpartition(":")[0].partition(".")[0]
    is_replacement = spec is not gym.registry.get(spec.id)
    return is_replacement or (module not in ("", "ale_py") and str(spec.entry_point).startswith("ale_py"))
