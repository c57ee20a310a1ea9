"""The command line. Commands import what they need when they run, so that `--help` and `list` answer at once."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer

from rlathlon import __version__
from rlathlon.cli import browsing, reporting, training, upkeep
from rlathlon.common.errors import DivergedError, InputError

_OBJECTS_BETWEEN_COLLECTIONS = 20_000

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(training.run)
app.command()(training.train)
app.command()(training.tune)
app.command()(browsing.status)
app.command()(reporting.report)
app.command()(training.evaluate)
app.command()(training.record)
app.command()(reporting.video)
app.command()(upkeep.export)
app.command()(upkeep.bundle)
app.command()(upkeep.merge)
app.command("import")(upkeep.import_results)
app.command()(upkeep.rename)
app.command()(upkeep.delete)
app.command()(upkeep.clean)
app.command()(browsing.ui)
app.command()(browsing.sync)
app.command("list")(browsing.list_things)
app.command()(browsing.describe)
app.command()(browsing.schema)
app.command()(browsing.download)
app.command()(browsing.serve)
app.command()(browsing.doctor)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"rlathlon {__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Compare reinforcement-learning algorithms. Start with: rlathlon run quickstart"""


def main() -> None:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # as on standard error: a label may have letters that it lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's background jobs begin deaf to it
    # Nearly all of this process's objects are its libraries'. It is slow to search them for garbage.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        app(prog_name="rlathlon")
    except InputError as error:
        print("\n".join(f"error: {problem}" for problem in error.problems), file=sys.stderr)
        sys.exit(2)
    except (DivergedError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
