"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

import rlathlon
from rlathlon.cli import completion
from rlathlon.common.errors import InputError

Store = Annotated[
    Path | None,
    typer.Option("--store", metavar="DIR", help="The folder of the runs. Default: RLATHLON_STORE, or ./runs."),
]
Tracking = Annotated[
    str | None,
    typer.Option("--tracking-uri", metavar="URI", help="An MLflow server. Default: MLFLOW_TRACKING_URI, or the store."),
]
Storage = Annotated[
    str | None, typer.Option(metavar="URL", help="A PostgreSQL database for the study. Default: the store.")
]
Cluster = Annotated[
    str | None,
    typer.Option("--cluster", metavar="ADDRESS", help="Send the runs to this Dask scheduler or scheduler file."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=1, metavar="N", help="How many cores to use. Default: all that are available."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check the plan and print its cost, without writing anything.")]
Best = Annotated[bool, typer.Option("--best", help="Use the run's best model instead of its final one.")]
Step = Annotated[
    str | None,
    typer.Option("--step", metavar="N", help="Use the model that `checkpoint.models_every` kept at this step."),
]
TrustPickles = Annotated[
    bool, typer.Option("--trust-pickles", help="Allow the pickled code in the model's zip to run.")
]
Run = Annotated[str, typer.Argument(help="A run's id, or its first few characters.", autocompletion=completion.runs)]
Task = Annotated[
    str, typer.Argument(help="A task such as atari/Pong, or a Gymnasium id.", autocompletion=rlathlon.tasks)
]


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
