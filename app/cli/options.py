"""What several commands share: their options, and how they print and exit."""

import dataclasses
import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from rlathlon.common.errors import InputError
from rlathlon.common.signals import Terminated, sigterm_as_interrupt

StoreOption = Annotated[
    Path | None, typer.Option("--store", metavar="DIR", help="Where runs are kept. Else RLATHLON_STORE, else ./runs.")
]
TrackingOption = Annotated[
    str | None,
    typer.Option("--tracking-uri", metavar="URI", help="An MLflow server. Else MLFLOW_TRACKING_URI, else the store."),
]
ClusterOption = Annotated[
    str | None, typer.Option("--cluster", metavar="ADDRESS", help="A Dask scheduler, or its scheduler file.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
JobsOption = Annotated[int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Cores to use. Default: all.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Print the checked plan and its cost. Write nothing.")]


def set_option(examples: str) -> Any:
    return typer.Option("--set", metavar="KEY=VALUE", help=f"Change a setting, such as {examples}. May be repeated.")


def task_options(assignments: list[str] | None) -> dict[str, Any]:
    """The task options among `--set`'s, for commands that have no other settings."""
    from rlathlon.suites.files.overrides import parse_overrides

    overrides = parse_overrides(assignments or [])
    for key in overrides:
        if not key.startswith("options."):
            raise InputError(f"--set {key}: only a task's options can be set here. Write --set options.NAME=VALUE.")
    return {key.removeprefix("options."): value for key, value in overrides.items()}


def print_json(value: object) -> None:
    print(json.dumps(_finite(value), indent=1, default=str))


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    try:
        with sigterm_as_interrupt():
            yield
    except KeyboardInterrupt as interruption:
        raise typer.Exit(143 if isinstance(interruption, Terminated) else 130) from None


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """Simulators print from C too, and standard output is for results."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
