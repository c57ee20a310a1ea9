"""The commands that turn runs into results."""

import math
from pathlib import Path
from typing import Annotated

import typer

import rlathlon
from rlathlon.cli import completion, options
from rlathlon.cli.output import as_json_text, exiting_on_signals, output_to_stderr
from rlathlon.common.errors import InputError


def report(
    names: Annotated[
        list[str],
        typer.Argument(metavar="NAME...", help="One or more suites in the store.", autocompletion=completion.names),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")] = Path("report"),
    threshold: Annotated[
        list[str] | None, typer.Option(metavar="TASK=SCORE", help="The score that counts as reached. May be repeated.")
    ] = None,
    assignments: Annotated[list[str] | None, options.set_option("smooth=5, or another key of `report`")] = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Write a page, figures and tables that compare runs."""
    choices = {key.removeprefix("report."): value for key, value in options.overrides(assignments).items()}
    for key in choices.keys() & {"names", "out", "store", "thresholds"}:
        raise InputError(f"--set {key}: only the keys of `report` can be set here, such as smooth. Remove it.")
    with exiting_on_signals():
        page = rlathlon.report(names, out, store, thresholds=dict(map(_threshold, threshold or [])), **choices)
    print(as_json_text({"page": page}) if as_json else page)


def video(
    run: options.Run,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .mp4 or .gif file. Default: one in the run's folder.")
    ] = None,
    episodes: Annotated[int, typer.Option(metavar="N", help="How many episodes to film.")] = 1,
    seconds: Annotated[float, typer.Option(metavar="N", help="The longest that the video may be.")] = 60,
    best: options.Best = False,
    step: options.Step = None,
    trust_pickles: options.TrustPickles = False,
    store: options.Store = None,
    tracking_uri: options.Tracking = None,
    as_json: options.Json = False,
) -> None:
    """Film a run's model. It needs no screen."""
    with exiting_on_signals(), output_to_stderr():
        path = rlathlon.video(
            run, out, store=store, episodes=episodes, seconds=seconds, best=best, step=step,
            trust_pickles=trust_pickles, tracking_uri=tracking_uri,
        )  # fmt: skip
    print(as_json_text({"video": path}) if as_json else path)


def _threshold(assignment: str) -> tuple[str, float]:
    task, _, text = assignment.rpartition("=")
    try:
        score = float(text)
    except ValueError:
        score = math.nan
    if not (task and math.isfinite(score)):
        raise InputError(f"--threshold {assignment}: is not TASK=SCORE. Write it like classic/Pendulum=-200.")
    return task, score
