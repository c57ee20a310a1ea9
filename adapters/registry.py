"""Finds a task by its name, in any letter case."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

from rlathlon.adapters.families import atari, board, parallel, ple
from rlathlon.adapters.family import Family
from rlathlon.adapters.generic.gymnasium_task import find_registered, is_users_entry, other_task, registered_ids
from rlathlon.adapters.generic.plugin_task import plugin_task
from rlathlon.adapters.task import Task
from rlathlon.common.errors import InputError, suggest
from rlathlon.common.plugins import find_plugin, task_plugins

# Each is a file in families/, with its `FAMILY`. Lists show them in this order.
_FAMILY_NAMES = "classic box2d mujoco atari transfer muscle malmo ple minatar dmc minigrid robotics grid board torcs"
FAMILIES: dict[str, Family] = {
    name: import_module(f"rlathlon.adapters.families.{name}").FAMILY for name in _FAMILY_NAMES.split()
}
# For `family/PATH`. Each gives None where the rest is no path.
_BY_PATH = {"ple": ple.imported_task, "board": board.imported_task, "parallel": parallel.imported_task}
_BY_GYMNASIUM_ID = {
    known: f"{family.name}/{name}" for family in FAMILIES.values() for name, known in family.gymnasium_ids.items()
}
# They hold whether or not their package has been imported. `module:Id` is still that package's own environment.
_ALIASES = {known.lower(): (family, alias) for family in FAMILIES.values() for known, alias in family.aliases.items()}
_OWN_TASKS = "Write one of your own as module:Id, with the whole id that the module registers, such as lab:Maze-v0."


def task_ids() -> list[str]:
    added = (plugin.name for plugin in task_plugins() if plugin.name.lower() not in _catalogue())
    return [*(task_id for task_id, _, _ in _catalogue().values()), *dict.fromkeys(added)]


def find_task(name: str, options: Mapping[str, Any] | None = None) -> Task:
    """`name` is `family/Name`, `family/PATH` or a Gymnasium id. Raises InputError, or SettingsError for the options."""
    name, options = name.strip(), options or {}
    if name.lower() in _catalogue():
        _, family, task_name = _catalogue()[name.lower()]
        return family.task(task_name, options)
    if name.lower() in _ALIASES:
        family, alias = _ALIASES[name.lower()]
        return family.task(alias.name, {**alias.options, **options})
    if "/" in name and (plugin := find_plugin(name, task_plugins)):
        return plugin_task(plugin, options)
    prefix, _, path = name.partition("/")
    if prefix.lower() in _BY_PATH and (imported := _BY_PATH[prefix.lower()](path, options)) is not None:
        return imported
    spec = find_registered(name)
    if spec is None:
        same_name = [task_id for task_id in task_ids() if task_id.partition("/")[2].lower() == name.lower()]
        hint = f"Did you mean '{same_name[0]}'?" if same_name else suggest(name, [*task_ids(), *registered_ids()])
        raise InputError(f"no task is called '{name}'. {hint or '`rlathlon list tasks` names ours.'} {_OWN_TASKS}")
    if is_users_entry(name, spec):
        return other_task(name, spec, options)
    if spec.id in _BY_GYMNASIUM_ID:
        return find_task(_BY_GYMNASIUM_ID[spec.id], options)
    if spec.entry_point == atari.ENTRY_POINT:
        return atari.task_from_gymnasium(spec, options)
    return other_task(name, spec, options)


@cache
def _catalogue() -> dict[str, tuple[str, Family, str]]:
    tasks = [(f"{family.name}/{name}", family, name) for family in FAMILIES.values() for name in family.task_names()]
    return {task[0].lower(): task for task in tasks}
