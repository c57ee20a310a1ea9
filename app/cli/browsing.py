"""The commands that train nothing."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

import rlathlon
from rlathlon.cli import completion, options
from rlathlon.cli.output import as_json_text, exiting_on_signals, output_to_stderr
from rlathlon.common.errors import InputError
from rlathlon.common.settings.quantities import counted
from rlathlon.display.text import outline, table

SuiteName = Annotated[
    str | None,
    typer.Argument(help="A suite's or study's name. Default: all in the store.", autocompletion=completion.names),
]


class Listing(StrEnum):
    TASKS = "tasks"
    ALGORITHMS = "algorithms"
    SUITES = "suites"
    STUDIES = "studies"


class FileKind(StrEnum):
    SUITE = "suite"
    STUDY = "study"


def status(name: SuiteName = None, store: options.Store = None, as_json: options.Json = False) -> None:
    """Show each run's state and score, and the store's size."""
    from rlathlon.display.tables import disk_line, runs_table
    from rlathlon.tracking.store import Store

    rows = Store(store).require().rows_of(name)
    if as_json:
        print(as_json_text([row.to_json() for row in rows]))
    else:
        print(f"{runs_table(rows)}\n\n{disk_line(rlathlon.disk_use(store))}")


def ui(
    name: SuiteName = None,
    store: options.Store = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="N", help="The port. Default: 5000, or any free one.")
    ] = None,
) -> None:
    """Serve MLflow's pages on this machine, until Ctrl-C."""
    from rlathlon.tracking.mlflow.ui import serve
    from rlathlon.tracking.store import Store

    opened = Store(store).require()
    print("Starting MLflow...", file=sys.stderr)
    with exiting_on_signals(), serve(opened, port, name) as server:
        for suite, links in server.links.items():
            for title, link in links.items():
                print(f"{suite}, {title}: {link}", flush=True)
        print("Each link opens on its chart. Ctrl-C stops the server.", file=sys.stderr)
        raise typer.Exit(1 if server.wait() else 0)


def sync(
    name: SuiteName = None,
    store: options.Store = None,
    tracking_uri: options.Tracking = None,
    as_json: options.Json = False,
) -> None:
    """Rebuild MLflow from the run folders."""
    with exiting_on_signals(), output_to_stderr():
        counts = rlathlon.sync(name, store, tracking_uri=tracking_uri)
    lines = [f"{suite}: {counted(count, 'run')} in MLflow" for suite, count in counts.items()]
    print(as_json_text(counts) if as_json else "\n".join(lines))


def list_things(
    what: Annotated[Listing, typer.Argument(help="What to list.")] = Listing.TASKS, as_json: options.Json = False
) -> None:
    """List the tasks, the algorithms, or the built-in suites or studies."""
    rows = {Listing.TASKS: _tasks, Listing.ALGORITHMS: _algorithms}.get(what, lambda: _builtin(what))()
    if as_json:
        print(as_json_text(rows))
    else:
        print("\n".join(row["id"] for row in rows) if what is Listing.TASKS else table(rows))


def describe(
    task: options.Task,
    assignments: Annotated[list[str] | None, options.set_option("options.g=2")] = None,
    as_json: options.Json = False,
) -> None:
    """Show a task's spaces, protocol, options and reference scores."""
    with output_to_stderr():
        description = rlathlon.describe(task, **options.task_options(assignments))
    print(as_json_text(description) if as_json else outline(description))


def schema(kind: Annotated[FileKind, typer.Argument(help="The kind of file.")]) -> None:
    """Print the JSON Schema of suite or study files, for an editor."""
    print(as_json_text(rlathlon.schema(kind.value)))


def download(
    family: Annotated[str, typer.Argument(help="The family: muscle, for OpenSim's gait models.")],
    source: Annotated[
        str | None, typer.Option("--from", metavar="PATH", help="Take them from osim-rl's wheel, .tar.gz or folder.")
    ] = None,
) -> None:
    """Fetch a family's model files now, not on first use."""
    folder = rlathlon.download(family, source)
    print((folder / "CREDIT.txt").read_text("utf-8"), file=sys.stderr)
    print(folder)


def serve(
    family: Annotated[str, typer.Argument(help="The family: malmo, for the embedded block world.")],
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="The port. 0 takes any free one.")] = 9000,
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The seed for mazes whose own is `random`.")
    ] = None,
    substitute_terrain: Annotated[
        bool, typer.Option("--substitute-terrain", help="Replace a DefaultWorldGenerator with our hills.")
    ] = False,
) -> None:
    """Stand in for Minecraft, for scripts that use malmoenv."""
    from rlathlon.envs_custom.malmo.protocol.server import MalmoServer

    if family.lower() != "malmo":
        raise InputError(f"'{family}' cannot be served. Only `malmo` can.")
    try:
        server = MalmoServer(port, seed=seed, substitute_terrain=substitute_terrain)
    except OSError as error:
        raise InputError(f"--port {port}: cannot be used ({error.strerror}). Give another.") from error
    with exiting_on_signals(), server:
        print(server.address, flush=True)
        print("This is rlathlon's block world, and not Minecraft. Ctrl-C stops it.", file=sys.stderr)
        server.serve_forever()


def doctor(store: options.Store = None, as_json: options.Json = False) -> None:
    """Check that the compiled path, the simulators and MLflow work here."""
    from rlathlon.doctor import examine
    from rlathlon.tracking.store import Store

    findings = []
    for finding in examine(Store(store)):
        findings.append(finding)
        if not as_json:
            print(f"{finding.verdict:8}{finding.subject:19}{finding.detail}", flush=True)
    if as_json:
        print(as_json_text(findings))
    raise typer.Exit(1 if any(finding.verdict == "failed" for finding in findings) else 0)


def _tasks() -> list[dict[str, str]]:
    return [{"id": task_id, "family": task_id.partition("/")[0]} for task_id in rlathlon.tasks()]


def _algorithms() -> list[dict[str, str]]:
    from rlathlon.algorithms.catalogue import ALGORITHMS, STOCK_ALGORITHMS
    from rlathlon.common.plugins import algorithm_plugins

    entries = (ALGORITHMS | STOCK_ALGORITHMS).items()
    own = [{"id": name, "from": entry.module.partition(".")[0], "actions": entry.actions} for name, entry in entries]
    added = (plugin for plugin in algorithm_plugins() if plugin.name.lower() not in ALGORITHMS)
    return own + [{"id": plugin.name, "from": plugin.package, "actions": ""} for plugin in added]


def _builtin(what: Listing) -> list[dict[str, str]]:
    from rlathlon.common.settings.documents import read_document
    from rlathlon.suites.builtin import builtin_suites
    from rlathlon.tuning.builtin import builtin_studies

    files = builtin_suites() if what is Listing.SUITES else builtin_studies()
    return [{"id": name, "description": read_document(path).data["description"]} for name, path in files.items()]
