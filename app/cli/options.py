"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

import rlathlon
from rlathlon.cli import completion
from rlathlon.common.errors import InputError

Store = Annotated[
    Path | None, typer.Option("--store", metavar="DIR", help="Where runs are kept. Else RLATHLON_STORE, else ./runs.")
]
Tracking = Annotated[
    str | None,
    typer.Option("--tracking-uri", metavar="URI", help="An MLflow server. Else MLFLOW_TRACKING_URI, else the store."),
]
Storage = Annotated[
    str | None, typer.Option(metavar="URL", help="A PostgreSQL database for the study. Default: the store.")
]
Cluster = Annotated[
    str | None, typer.Option("--cluster", metavar="ADDRESS", help="A Dask scheduler, or its scheduler file.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Jobs = Annotated[int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Cores to use. Default: all.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the checked plan and its cost. Write nothing.")]
Best = Annotated[bool, typer.Option("--best", help="The run's best model, not its final one.")]
Step = Annotated[
    str | None, typer.Option("--step", metavar="N", help="The model that `checkpoint.models_every` kept at that step.")
]
TrustPickles = Annotated[
    bool, typer.Option("--trust-pickles", help="Run the pickled code in the model's zip, for one that needs it.")
]
Run = Annotated[str, typer.Argument(help="A run's id, or the start of it.", autocompletion=completion.runs)]
Task = Annotated[str, typer.Argument(help="Such as atari/Pong, or a Gymnasium id.", autocompletion=rlathlon.tasks)]


def set_option(examples: str) -> Any:
    return typer.Option("--set", metavar="KEY=VALUE", help=f"Change a setting, such as {examples}. May be repeated.")


def overrides(assignments: list[str] | None) -> dict[str, Any]:
    from rlathlon.suites.files.overrides import parse_overrides

    return parse_overrides(assignments or [])


def task_options(assignments: list[str] | None) -> dict[str, Any]:
    """The task options among `--set`'s, for commands that have no other settings."""
    for key in (given := overrides(assignments)):
        if not key.startswith("options."):
            raise InputError(f"--set {key}: only a task's options can be set here. Write --set options.NAME=VALUE.")
    return {key.removeprefix("options."): value for key, value in given.items()}
