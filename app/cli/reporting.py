"""The commands that turn runs into results."""

import math
from pathlib import Path
from typing import Annotated

import typer

import rlathlon
from rlathlon.cli import completion
from rlathlon.cli.options import (
    JsonOption,
    StoreOption,
    TrackingOption,
    exiting_on_signals,
    output_to_stderr,
    print_json,
)
from rlathlon.common.errors import InputError


def report(
    names: Annotated[
        list[str],
        typer.Argument(metavar="NAME...", help="One or more suites in the store.", autocompletion=completion.names),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write it.")] = Path("report"),
    threshold: Annotated[
        list[str] | None, typer.Option(metavar="TASK=SCORE", help="The score to reach. May be repeated.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a page, figures and tables that compare the runs of suites."""
    with exiting_on_signals():
        page = rlathlon.report(names, out, store, thresholds=dict(map(_threshold, threshold or [])))
    _print_path("page", page, as_json)


def video(
    run: Annotated[str, typer.Argument(help="A run's id, or the start of it.", autocompletion=completion.runs)],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .mp4 or .gif. Default: in the run's folder.")
    ] = None,
    episodes: Annotated[int, typer.Option(metavar="N", help="How many to film.")] = 1,
    seconds: Annotated[float, typer.Option(metavar="N", help="The longest that it may play.")] = 60,
    best: Annotated[bool, typer.Option("--best", help="The run's best model, not its final one.")] = False,
    trust_pickles: Annotated[bool, typer.Option("--trust-pickles", help="As for evaluate.")] = False,
    store: StoreOption = None,
    tracking_uri: TrackingOption = None,
    as_json: JsonOption = False,
) -> None:
    """Film a run's model, and attach the video to the run. It needs no screen."""
    with exiting_on_signals(), output_to_stderr():
        path = rlathlon.video(
            run, out, store=store, episodes=episodes, seconds=seconds, best=best, trust_pickles=trust_pickles,
            tracking_uri=tracking_uri,
        )  # fmt: skip
    _print_path("video", path, as_json)


def _threshold(assignment: str) -> tuple[str, float]:
    task, _, text = assignment.rpartition("=")
    try:
        score = float(text)
    except ValueError:
        score = math.nan
    if not (task and math.isfinite(score)):
        raise InputError(f"--threshold {assignment}: is not TASK=SCORE. Write it like classic/Pendulum=-200.")
    return task, score


def _print_path(key: str, path: Path, as_json: bool) -> None:
    if as_json:
        print_json({key: str(path)})
    else:
        print(path)
