"""What the shell offers for each kind of argument."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from rlathlon.common.errors import InputError

if TYPE_CHECKING:
    from rlathlon.tracking.store import Store


def suites(incomplete: str) -> list[str]:
    from rlathlon.suites.builtin import builtin_suites

    return [*builtin_suites(), *_files(incomplete, ".yaml", ".yml", ".json")]


def studies(incomplete: str) -> list[str]:
    from rlathlon.tuning.builtin import builtin_studies

    return [*builtin_studies(), *_files(incomplete, ".yaml", ".yml", ".json")]


def algorithms() -> list[str]:
    from rlathlon.algorithms.catalogue import ALGORITHMS, STOCK_ALGORITHMS
    from rlathlon.common.plugins import algorithm_plugins

    return [*ALGORITHMS, *STOCK_ALGORITHMS, *(plugin.name for plugin in algorithm_plugins())]


def names(context: typer.Context) -> list[str]:
    with suppress(InputError, OSError):
        return [manifest.name for manifest in _store(context).manifests()]
    return []


def runs(context: typer.Context) -> list[str]:
    return sorted(path.name for path in _store(context).path.glob("runs/*"))


def _store(context: typer.Context) -> "Store":
    from rlathlon.tracking.store import Store

    return Store(context.params.get("store"))


def _files(incomplete: str, *suffixes: str) -> Iterable[str]:
    """Those in the folder that has been typed. Where nothing at all fits, the shell offers its own paths."""
    folder = incomplete[: incomplete.rfind("/") + 1]
    with suppress(OSError):
        return sorted(folder + path.name for path in Path(folder).iterdir() if path.suffix.lower() in suffixes)
    return []
