"""Minari's datasets. Each is a folder with `data` in it."""

import importlib.util
import re
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any

from rlathlon.adapters import Task
from rlathlon.adapters.generic.parallel_env import Team
from rlathlon.algorithms.buffers.experience import Episode, Transitions
from rlathlon.common.errors import InputError, install_hint, one_line
from rlathlon.common.inputs.watching import unwatched
from rlathlon.common.masking import masked
from rlathlon.training.guidance.compatibility import compatibility_of_spaces
from rlathlon.training.guidance.other_runs import FinishedRun
from rlathlon.training.spec import Compatibility


def require_minari() -> None:
    if any(importlib.util.find_spec(module) is None for module in ("minari", "h5py")):
        raise InputError("datasets need an extra. " + install_hint("'minari[hdf5]'", "minari"))


@unwatched()
def open_dataset(folder: Path) -> Any:
    """Raises InputError."""
    require_minari()
    from minari import MinariDataset
    from minari.dataset.minari_storage import MinariStorage

    try:
        # Without them, Minari would import and make whatever environment the file names.
        if not {"observation_space", "action_space"} <= MinariStorage.read_raw_metadata(folder / "data").keys():
            raise ValueError("it does not state its spaces")
        return MinariDataset(folder / "data")
    except Exception as error:
        raise _unreadable(folder, error) from error


@unwatched()
def read_dataset(folder: Path) -> Transitions:
    dataset = open_dataset(folder)
    try:
        return Transitions.of(list(dataset.iterate_episodes()))
    except Exception as error:
        raise _unreadable(folder, error) from error


def _unreadable(folder: Path, error: Exception) -> InputError:
    cause = one_line(error, 200)
    return InputError(f"{folder}: cannot be read as a Minari dataset ({cause}). Record or copy it again.")


def record_run(
    run: FinishedRun, folder: Path, noises: list[float], seed: int | None, options: dict[str, Any]
) -> dict[str, Any]:
    require_minari()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: exists already. Name another --out, or remove it.")
    task, spec = run.task(options), run.spec
    with task.make() as env:
        if isinstance(env.unwrapped, Team):
            raise InputError(f"{task.id} has several agents, and a Minari dataset has one. Record another run.")
        found = compatibility_of_spaces(env.observation_space, env.action_space)
        if options and found != _spaces_of(run.task({})):
            given = f"{found.observations} and {found.actions}"
            raise InputError(f"these options give {given}, which the run does not fit.")
        spaces = env.observation_space, env.action_space
    episodes = run.play(task, noises, spec["seed"] if seed is None else seed)
    where = f"{task.id} with the options {masked(task.options)}"
    description = f"Run {spec['id']} on {where}; {noises[0]:.0%} random actions."
    _write(folder, episodes, spaces, {"algorithm_name": spec["algorithm"], "description": description})
    steps, score = sum(len(each.rewards) for each in episodes), fmean(each.rewards.sum() for each in episodes)
    return {"path": str(folder), "episodes": len(episodes), "steps": steps, "score": score}


def _spaces_of(task: Task) -> Compatibility:
    with closing(task.make()) as env:
        return compatibility_of_spaces(env.observation_space, env.action_space)


def _write(folder: Path, episodes: Sequence[Episode], spaces: tuple[Any, Any], metadata: dict[str, str]) -> None:
    """Whole or not at all. Images are kept as they are: Minari would make JPEGs of them."""
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    name = re.sub(r"[^\w-]", "_", folder.name, flags=re.ASCII)
    dataset_id = name if re.search(r".-v\d+$", name) else f"{name}-v0"
    identity = {"dataset_id": dataset_id, "minari_version": minari.__version__}
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as workshop:
        (draft := Path(workshop) / "dataset").mkdir()
        storage = MinariStorage.new(draft / "data", *spaces, jpeg_encoding=False)
        storage.update_metadata(identity | metadata)
        storage.update_episodes(EpisodeBuffer(**episode._asdict()) for episode in episodes)
        if folder.exists():  # Windows does not rename onto a folder, even an empty one
            folder.rmdir()
        draft.rename(folder)
