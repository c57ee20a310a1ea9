"""Checks of an installation. Each runs in a process of its own, because a broken simulator may crash."""

import importlib.util
import os
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rlathlon.adapters import FAMILIES
from rlathlon.common.errors import InputError
from rlathlon.common.resources import available_cores
from rlathlon.common.subprocesses import python_command
from rlathlon.tracking.mlflow.database import QUIET_ENVIRONMENT
from rlathlon.tracking.store import Store
from rlathlon.training.provenance import machine

_REINSTALL = "Reinstall rlathlon with its constraints.txt."
_OTHER_EXTRAS = {"cluster": "distributed", "minari": "minari", "postgresql": "psycopg", "tensorboard": "tensorboard"}


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Literal["ok", "warning", "failed"]
    detail: str


class _Probe(NamedTuple):
    subject: str
    command: list[str]  # the last line that it prints is the finding
    failure: Literal["warning", "failed"] = "failed"
    mend: str = _REINSTALL


def examine(store: Store) -> Iterator[Finding]:
    versions = ", ".join(f"{name} {version}" for name, version in machine()["versions"].items())
    yield Finding("versions", "ok", versions)
    yield Finding("processor", "ok", f"{machine()['processor']}, {available_cores()} cores available")
    yield _examine_store(store)
    for name, module in _OTHER_EXTRAS.items():
        is_there = importlib.util.find_spec(module) is not None
        yield Finding(f"{name} extra", "ok", "installed" if is_there else "not installed; it is optional")
    probes = [_Probe("kernels", python_command(train_briefly)), _Probe("mlflow", python_command(track_briefly))]
    for family in FAMILIES.values():
        if missing := family.missing_program():
            yield Finding(family.name, "warning", missing)
            continue
        examples = {} if family.extras else {family.name: family.example}
        for extra in family.extras:
            if missing := extra.missing() or extra.missing_files():
                yield Finding(extra.name, "warning", missing)
            else:
                examples[extra.name] = extra.example
        for name, example in examples.items():
            probes.append(_Probe(name, python_command(play, example)))
            rendering = python_command(render, example)
            probes.append(_Probe(f"{name} rendering", rendering, "warning", family.rendering_mend))
    with ThreadPoolExecutor(min(4, available_cores())) as pool:
        yield from pool.map(_run_probe, probes)


def _examine_store(store: Store) -> Finding:
    try:
        state = "exists" if store.exists() else "will be created"
    except InputError as error:
        return Finding("store", "failed", str(error))
    nearest = next(path for path in (store.path, *store.path.parents) if path.exists())
    if not os.access(nearest, os.W_OK):
        return Finding("store", "failed", f"{nearest} cannot be written. Give another --store.")
    free = shutil.disk_usage(nearest).free / 1e9
    return Finding("store", "ok" if free > 1 else "warning", f"{store.path} {state}; {free:.1f} GB free")


def _run_probe(probe: _Probe) -> Finding:
    subject, command, failure, mend = probe
    try:
        environment = os.environ | QUIET_ENVIRONMENT
        result = subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)
    except subprocess.TimeoutExpired:
        return Finding(subject, failure, f"no answer in 5 minutes. {mend}")
    if result.returncode == 0:
        return Finding(subject, "ok", result.stdout.splitlines()[-1])
    cause = (result.stderr.strip().splitlines() or [f"exit code {result.returncode}"])[-1]
    return Finding(subject, failure, f"{cause[:200]} {mend}")


def train_briefly() -> None:
    import torch

    from rlathlon.algorithms import PPO
    from rlathlon.tape.engine.lanes import LANES

    model = PPO("MlpPolicy", "CartPole-v1", n_steps=64).learn(128)
    if model.backend != "compiled":
        raise RuntimeError(model.backend_reason)
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "none"
    print(f"PPO trains, {LANES} floats a vector; GPU for CNNs: {gpu}")


def track_briefly() -> None:
    import tempfile

    from rlathlon.tracking.mlflow.database import open_client

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        open_client(Store(folder).create()).create_experiment("doctor")
    print("a database can be created; telemetry is off")


def play(task: str) -> None:
    from rlathlon.api.tasks import make

    with make(task) as env:
        env.reset(seed=0)
        env.step(env.action_space.sample())
    print(f"{task} steps")


def render(task: str) -> None:
    import numpy as np

    from rlathlon.api.tasks import make

    with make(task, render_mode="rgb_array") as env:
        env.reset(seed=0)
        height, width, _ = np.asarray(env.render()).shape
    print(f"{task} draws {width}x{height} frames")
