"""Whether a worker would give the results that the coordinator's machine gives."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path

from rlathlon.adapters import Task
from rlathlon.adapters.task import package_version
from rlathlon.common.errors import InputError, one_line
from rlathlon.training.provenance import machine

_LAYERS = ("adapters", "algorithms", "common", "envs_custom", "execution", "tracking", "training")


@dataclass
class Fitness:
    problem: str | None = None  # with every run
    tasks: dict[str, str] = field(default_factory=dict)  # the problem with each of these, by `task_key`
    lacks_cuda: bool = False


def task_key(task: Task) -> str:
    return json.dumps([task.id, task.options], sort_keys=True, default=str)


@cache
def own_code() -> str:
    """Two checkouts may differ and have the same version."""
    folders = [Path(folder) for layer in _LAYERS for folder in import_module(f"rlathlon.{layer}").__path__]
    sources = [path.read_bytes().replace(b"\r\n", b"\n") for folder in folders for path in folder.rglob("*.py")]
    return hashlib.sha256(b"".join(sorted(sources))).hexdigest()[:8]


def versions() -> dict[str, str]:
    """Python's patch releases and MLflow do not bear on a run."""
    found = {name: version for name, version in machine()["versions"].items() if name != "mlflow"}
    return found | {"python": found["python"].rpartition(".")[0], "rlathlon's code": own_code()}


def differences(theirs: Mapping[str, str], ours: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {theirs.get(name)} (here {own})" for name, own in ours.items() if theirs.get(name) != own)


def examine(wanted: dict[str, str], tasks: dict[str, tuple[Task, dict[str, str]]], has_gpu: bool) -> Fitness:
    """In a worker process. Each task comes with its simulator's versions on the coordinator."""
    import torch

    if different := differences(versions(), wanted):
        return Fitness(f"it has {different}. Install the same versions on both")
    fitness = Fitness(lacks_cuda=has_gpu and not torch.cuda.is_available())
    for key, (task, own) in tasks.items():
        if problem := _problem_with(task, own):
            fitness.tasks[key] = problem
    return fitness


def _problem_with(task: Task, wanted: dict[str, str]) -> str | None:
    try:
        task.try_out()
        different = differences({package: package_version(package) for package in wanted}, wanted)
    except Exception as error:
        return str(error) if isinstance(error, InputError) else one_line(error)
    return f"it has {different}. Install the same versions on both." if different else None
