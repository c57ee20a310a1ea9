"""The commands that tidy a store, bring results into it, and hand them over."""

import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rlathlon
from rlathlon.cli import completion, options
from rlathlon.cli.output import as_json_text, exiting_on_signals, output_to_stderr
from rlathlon.common.errors import InputError
from rlathlon.common.settings.quantities import counted, number
from rlathlon.display.text import outline, size, table

if TYPE_CHECKING:
    from rlathlon.tracking.upkeep.removal import Removal

Name = Annotated[str, typer.Argument(help="A suite's or study's name.", autocompletion=completion.names)]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
_FATES = {
    "new": "new to this store",
    "equal": "here already",
    "finished here": "unfinished here, and finished there",
    "kept apart": "with other results than the same run here, so both are kept",
    "passed over": "not finished there",
}


class Returns(StrEnum):
    TRAINING = "training"
    EVALUATION = "evaluation"


def delete(
    name: Name,
    store: options.Store = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    tracking_uri: options.Tracking = None,
    storage: options.Storage = None,
    as_json: options.Json = False,
) -> None:
    """Remove a suite or a study, with the runs that nothing else needs."""
    with exiting_on_signals():
        removal = rlathlon.delete(
            name, store, dry_run=dry_run, confirm=partial(_ask, yes), tracking_uri=tracking_uri, storage=storage
        )
    _conclude(removal, dry_run, as_json)


def clean(
    store: options.Store = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    tracking_uri: options.Tracking = None,
    as_json: options.Json = False,
) -> None:
    """Remove superseded runs, and the checkpoints of pruned trials."""
    with exiting_on_signals():
        removal = rlathlon.clean(store, dry_run=dry_run, confirm=partial(_ask, yes), tracking_uri=tracking_uri)
    _conclude(removal, dry_run, as_json)


def _what_goes(removal: "Removal", verb: str) -> str:
    def listed(ids: tuple[str, ...]) -> str:
        return f"{counted(len(ids), 'run')} ({', '.join(ids[:3])}{', ...' * (len(ids) > 3)})"

    lines = [f"  '{name}', with its report and its place in MLflow" for name in removal.names]
    lines += [f"  {listed(removal.runs)}, with their models and curves"] if removal.runs else []
    lines += [f"  the checkpoints of pruned trials, in {listed(removal.checkpoints)}"] if removal.checkpoints else []
    if not (lines or removal.bytes):
        return "There is nothing to remove."
    spared = [f"Other suites have or need {listed(removal.spared)}, so those stay."] if removal.spared else []
    return "\n".join(
        [f"This {verb} {size(removal.bytes)}:", *(lines or ["  what killed commands left behind"]), *spared]
    )


def _ask(yes: bool, removal: "Removal") -> bool:
    if yes or not (removal.names or removal.runs or removal.checkpoints):
        return True
    print(
        f"{_what_goes(removal, 'will remove')}\nIt cannot be undone. Go on? [y/N] ", end="", file=sys.stderr, flush=True
    )
    if not (answer := sys.stdin.readline()):
        print(file=sys.stderr)
        raise InputError("there was no answer, so nothing was removed. Add --yes.")
    return answer.strip().lower() in ("y", "yes")


def _conclude(removal: "Removal", dry_run: bool, as_json: bool) -> None:
    if not (removal.is_done or dry_run):
        print("Nothing was removed.", file=sys.stderr)
        raise typer.Exit(1)
    print(as_json_text(removal) if as_json else _what_goes(removal, "would remove" if dry_run else "has removed"))


def rename(
    old: Name,
    new: Annotated[str, typer.Argument(help="Its new name.")],
    store: options.Store = None,
    dry_run: DryRun = False,
    tracking_uri: options.Tracking = None,
    storage: options.Storage = None,
    as_json: options.Json = False,
) -> None:
    """Give a suite or a study another name, in MLflow and Optuna too."""
    with exiting_on_signals():
        names = rlathlon.rename(old, new, store, dry_run=dry_run, tracking_uri=tracking_uri, storage=storage)
    lines = [f"'{before}' {'would become' if dry_run else 'is now'} '{after}'." for before, after in names.items()]
    print(as_json_text(names) if as_json else "\n".join([*lines, "Change `name` in its file too."]))


def merge(
    other: Annotated[Path, typer.Argument(help="Another store's folder, or a bundle.")],
    store: options.Store = None,
    dry_run: DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Copy in the suites and studies of another store or a bundle."""
    with exiting_on_signals():
        merger = rlathlon.merge(other, store, dry_run=dry_run)
    verb = "would be" if dry_run else "is"
    lines = [f"'{old}' {verb} here" + (f" as '{new}'." if new != old else ".") for old, new in merger.names.items()]
    lines += [f"  {counted(count, 'run')} {_FATES[fate]}" for fate, count in merger.runs.items()]
    print(as_json_text(merger) if as_json else "\n".join(lines) or "It has no suites.")


def import_results(
    path: Annotated[Path, typer.Argument(help="A CSV file, or the logs of RL Zoo, SB3 or CleanRL.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="What `report` and `status` will call them.")],
    task: Annotated[str | None, typer.Option(help="The task, if the files name none or the wrong one.")] = None,
    algorithm: Annotated[
        str | None, typer.Option(help="The algorithm, if the files name none or the wrong one.")
    ] = None,
    returns: Annotated[
        Returns | None, typer.Option(help="The kind of returns in a CSV, or the kind to take from logs with both.")
    ] = None,
    decimal: Annotated[str | None, typer.Option(metavar="MARK", help="A CSV's decimal mark, if it is unclear.")] = None,
    store: options.Store = None,
    dry_run: DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Import another tool's results as baselines."""
    with exiting_on_signals():
        rows = rlathlon.import_results(
            path, name, store, task=task, algorithm=algorithm, returns=returns, decimal=decimal, dry_run=dry_run
        ).to_dict("records")
    shown = [
        {str(key): x for key, x in row.items()} | {"steps": f"{row['steps']:,}", "score": number(row["score"])}
        for row in rows
    ]
    print(as_json_text(rows) if as_json else table(shown))


def bundle(
    name: Name,
    out: Annotated[Path, typer.Option("--out", metavar="FILE.zip", help="The zip file to write.")],
    models: Annotated[bool, typer.Option("--models", help="Include each run's final model.")] = False,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="WORD", help="A word that may stay, although it is also your name. May be repeated."),
    ] = None,
    store: options.Store = None,
    dry_run: DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Write an anonymous zip with which others can check and repeat a suite."""
    with exiting_on_signals(), output_to_stderr():
        written = rlathlon.bundle(name, out, store, models=models, allow=allow or (), dry_run=dry_run)
    for warning in written["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    print(as_json_text(written) if as_json else outline(written | {"warnings": []}))


def export(
    run: options.Run,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path("policy.onnx"),
    best: options.Best = False,
    step: options.Step = None,
    trust_pickles: options.TrustPickles = False,
    store: options.Store = None,
    dry_run: DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Write a run's policy as an ONNX file."""
    with exiting_on_signals(), output_to_stderr():
        written = rlathlon.export(
            run, out, store=store, best=best, step=step, trust_pickles=trust_pickles, dry_run=dry_run
        )
    print(as_json_text(written) if as_json else outline(written))
