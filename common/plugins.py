"""What other packages add through entry points. Nothing of theirs is imported until it is used."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from rlathlon.common.errors import InputError


class Plugin(NamedTuple):
    name: str
    target: str  # module:Name
    package: str


def task_plugins() -> list[Plugin]:
    """A name with no family gets its package's name for one."""
    plugins = _installed("rlathlon.tasks")
    return [each if "/" in each.name else each._replace(name=f"{each.package}/{each.name}") for each in plugins]


def algorithm_plugins() -> list[Plugin]:
    return _installed("rlathlon.algorithms")


def find_plugin(name: str, among: Callable[[], list[Plugin]]) -> Plugin | None:
    """In any letter case. Raises InputError rather than choose between two."""
    by_target: dict[str, list[Plugin]] = defaultdict(list)
    for plugin in among():
        if plugin.name.lower() == name.lower():
            by_target[plugin.target].append(plugin)
    found = [alike[0] for alike in by_target.values()]
    if len(found) > 1:
        raise InputError(f"{' and '.join(plugin.package for plugin in found)} both add '{name}'. Uninstall one.")
    return found[0] if found else None


@cache
def _installed(group: str) -> list[Plugin]:
    from importlib.metadata import entry_points

    return sorted(
        Plugin(point.name, "".join(point.value.partition("[")[0].split()), point.dist.name if point.dist else "plugin")
        for point in entry_points(group=group)
    )
