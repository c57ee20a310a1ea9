"""The commands that train and score."""

import shlex
import shutil
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

import rlathlon
from rlathlon.api.arguments import PathLike
from rlathlon.cli import completion, options
from rlathlon.cli.output import as_json_text, exiting_on_signals, output_to_stderr
from rlathlon.common.errors import InputError
from rlathlon.common.settings.quantities import number
from rlathlon.display.text import outline

if TYPE_CHECKING:
    from rlathlon.suites.coordinator import Launch
    from rlathlon.suites.files.loading import Suite
    from rlathlon.suites.planning.costs import EstimatedRow


def run(
    suite: Annotated[
        str, typer.Argument(help="A YAML file, or a built-in suite's name.", autocompletion=completion.suites)
    ],
    store: options.Store = None,
    jobs: options.Jobs = None,
    assignments: Annotated[list[str] | None, options.set_option("steps=20k or algorithms.ppo.params.gamma=0.9")] = None,
    tracking_uri: options.Tracking = None,
    cluster: options.Cluster = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Train and score a suite's runs. Repeat it to resume."""
    from rlathlon.suites.coordinator import Launch
    from rlathlon.suites.files.loading import load_suite

    launch = Launch(store, jobs, dry_run, tracking_uri, cluster)
    _run(load_suite(suite, options.overrides(assignments)), launch, as_json)


def train(
    algorithm: Annotated[
        str,
        typer.Argument(
            help="An algorithm such as ppo, sb3:SAC or my_module:MyPPO.", autocompletion=completion.algorithms
        ),
    ],
    task: options.Task,
    steps: Annotated[
        str | None, typer.Option(metavar="N", help="The budget in environment steps. Default: 100k.")
    ] = None,
    seed: Annotated[list[int] | None, typer.Option(metavar="N", help="A seed. Default: 0. May be repeated.")] = None,
    store: options.Store = None,
    jobs: options.Jobs = None,
    assignments: Annotated[list[str] | None, options.set_option("params.gamma=0.9, options.g=2 or seeds=5")] = None,
    tracking_uri: options.Tracking = None,
    cluster: options.Cluster = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
    debug: Annotated[
        bool,
        typer.Option("--debug", help="Train in this process and in plain torch, for a debugger. Nothing is stored."),
    ] = False,
) -> None:
    """Train one algorithm on one task."""
    from rlathlon.suites.coordinator import Launch
    from rlathlon.suites.files.loading import single_run_suite

    overrides = ({} if steps is None else {"steps": steps}) | options.overrides(assignments)
    launch = Launch(store, jobs, dry_run, tracking_uri, cluster)
    (_debug if debug else _run)(single_run_suite(algorithm, task, seed or [0], overrides), launch, as_json)


def tune(
    study: Annotated[
        str, typer.Argument(help="A YAML file, or a built-in study's name.", autocompletion=completion.studies)
    ],
    store: options.Store = None,
    jobs: options.Jobs = None,
    assignments: Annotated[list[str] | None, options.set_option("trials=100 or algorithm.params.n_envs=4")] = None,
    storage: options.Storage = None,
    tracking_uri: options.Tracking = None,
    cluster: options.Cluster = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Tune hyperparameters, and test the winners on fresh seeds."""
    from rlathlon.display.study import study_report

    with exiting_on_signals():
        result = rlathlon.tune(
            study, store, jobs=jobs, overrides=options.overrides(assignments), dry_run=dry_run,
            tracking_uri=tracking_uri, cluster=cluster, storage=storage,
        )  # fmt: skip
    if as_json:
        print(as_json_text(result))
    elif not dry_run:
        print(f"\n{study_report(result)}\nCompare the trials in MLflow: {_way_to_mlflow(store, tracking_uri)}")
    searches = result.searches or (result,)
    has_failed = any(each.best_trial is None or any(t.state == "failed" for t in each.trials) for each in searches)
    has_failed |= any(line.not_counted or line.diverged for line in result.test)
    raise typer.Exit(1 if not dry_run and has_failed else 0)


def evaluate(
    run: Annotated[
        str, typer.Argument(help="A run's id, its first few characters, or an SB3 zip.", autocompletion=completion.runs)
    ],
    task_argument: Annotated[str | None, typer.Argument(metavar="[TASK]", help="The same as --task.")] = None,
    task: Annotated[
        str | None,
        typer.Option(help="The task to score on. A zip needs one.", autocompletion=rlathlon.tasks),
    ] = None,
    episodes: Annotated[int | None, typer.Option(help="How many episodes. Default: the run's, or 20.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed of the episodes. Default: the run's, or 0.")] = None,
    deterministic: Annotated[
        bool | None,
        typer.Option(
            "--deterministic/--stochastic",
            help="Take the most likely action, or sample one. Default: as the task does.",
        ),
    ] = None,
    best: options.Best = False,
    step: options.Step = None,
    render: Annotated[bool, typer.Option("--render", help="Show the episodes in a window.")] = False,
    algorithm: Annotated[
        str | None, typer.Option(help="The class that loads a zip. Default: found from its policy.")
    ] = None,
    vecnormalize: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The VecNormalize statistics of a zip.")
    ] = None,
    raw_observations: Annotated[
        bool, typer.Option("--raw-observations", help="Score without such statistics.")
    ] = False,
    frame_stack: Annotated[int | None, typer.Option(help="How many frames VecFrameStack gave a zip's model.")] = None,
    trust_pickles: options.TrustPickles = False,
    store: options.Store = None,
    assignments: Annotated[list[str] | None, options.set_option("options.g=2")] = None,
    as_json: options.Json = False,
) -> None:
    """Score a finished run again, or any SB3 zip."""
    if task and task_argument:
        raise InputError(f"--task {task}: the task '{task_argument}' is given too. Keep one.")
    with exiting_on_signals(), output_to_stderr():
        scored = rlathlon.evaluate(
            run, task or task_argument, store=store, episodes=episodes, seed=seed, deterministic=deterministic,
            options=options.task_options(assignments), best=best, step=step, render=render, algorithm=algorithm,
            vecnormalize=vecnormalize, raw_observations=raw_observations, frame_stack=frame_stack,
            trust_pickles=trust_pickles,
        )  # fmt: skip
    shown = ("model", "step", "normalizer", "task", "options", "seed", "deterministic", "episodes")
    facts = {key: scored[key] for key in shown} | {key: number(x) for key, x in scored["metrics"].items()}
    print(as_json_text(scored) if as_json else outline(facts))


def record(
    run: options.Run,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The dataset's folder. Default: ./ID-v0.")] = None,
    episodes: Annotated[int, typer.Option(metavar="N", help="How many episodes to record.")] = 40,
    noise: Annotated[float, typer.Option(metavar="SHARE", help="The fraction of actions that are random.")] = 0.0,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The seed of the episodes. Default: the run's.")] = None,
    best: options.Best = False,
    trust_pickles: options.TrustPickles = False,
    store: options.Store = None,
    assignments: Annotated[list[str] | None, options.set_option("options.g=2")] = None,
    as_json: options.Json = False,
) -> None:
    """Write new episodes of a run as a Minari dataset."""
    with exiting_on_signals(), output_to_stderr():
        written = rlathlon.record(
            run, out, store=store, episodes=episodes, noise=noise, seed=seed,
            options=options.task_options(assignments), best=best, trust_pickles=trust_pickles,
        )  # fmt: skip
    print(as_json_text(written) if as_json else outline(written | {"score": number(written["score"])}))


def _run(suite: "Suite", launch: "Launch", as_json: bool) -> None:
    from rlathlon.display.answers import answers
    from rlathlon.display.progress import show_progress
    from rlathlon.display.tables import plan_table, results_table
    from rlathlon.suites.running import run_suite
    from rlathlon.tracking.store import Store

    with exiting_on_signals(), show_progress() as observer:
        rows = run_suite(suite, launch, observer)
    if as_json:
        print(as_json_text([row.to_json() for row in rows]))
    elif launch.dry_run:
        print(plan_table(cast("list[EstimatedRow]", rows), observer.cores))
    else:
        print(f"\n{results_table(Store(launch.store), rows)}\n")
        for paragraph in answers(Store(launch.store), suite.settings.name):
            print(f"{paragraph}\n")
        if len(rows) == 1:
            print(f"Run {rows[0].id} is in {rows[0].dir}")
        print(f"Compare the curves in MLflow: {_way_to_mlflow(launch.store, launch.tracking_uri)}")
    unfinished = [] if launch.dry_run else [row for row in rows if row.state != "done"]
    for row in unfinished[:10]:
        state = "diverged" if row.diverged else row.state
        print(f"{row.algorithm} {row.task} seed {row.seed}: {state}; see {row.dir}/log.txt", file=sys.stderr)
    raise typer.Exit(1 if unfinished else 0)


def _debug(suite: "Suite", launch: "Launch", as_json: bool) -> None:
    from rlathlon.suites.debugging import debug_suite

    with output_to_stderr() if as_json else nullcontext():
        rows = debug_suite(suite, launch, partial(print, file=sys.stderr))
    if as_json:
        print(as_json_text([row.to_json() for row in rows]))
    raise typer.Exit(0 if all(row.state == "done" for row in rows) else 1)


def _way_to_mlflow(store_path: PathLike | None, tracking_uri: str | None) -> str:
    from rlathlon.tracking.mlflow.target import Target
    from rlathlon.tracking.store import Store

    if (target := Target.choose(Store(store_path), tracking_uri)).uri:
        return str(target)
    return shlex.join([_own_command(), "ui", *([] if store_path is None else ["--store", str(store_path)])])


def _own_command() -> str:
    """How to call this program again. After `make demo` it is not on PATH."""
    script = Path(sys.executable).with_name("rlathlon")
    if shutil.which("rlathlon") or not script.exists():
        return "rlathlon"
    return str(script.relative_to(Path.cwd()) if script.is_relative_to(Path.cwd()) else script)
