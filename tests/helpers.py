"""Small environments, and ways to run things in this process or as a user would."""

import io
import itertools
import json
import os
import pickletools
import signal
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import psutil
import torch

from rlathlon.adapters import FAMILIES
from rlathlon.algorithms.catalogue import catalogue_entry
from rlathlon.common.files import read_json
from rlathlon.common.inputs.imports import searching
from rlathlon.common.settings.documents import read_document
from rlathlon.execution.calls import WorkerCalls
from rlathlon.suites.files.loading import load_suite
from rlathlon.suites.planning.identities import enrol
from rlathlon.suites.planning.plan import make_plan
from rlathlon.suites.presets import preset_files
from rlathlon.tracking.journal import Journal
from rlathlon.tracking.mlflow.database import open_client
from rlathlon.training.advance import advance
from rlathlon.training.attempt import Control
from rlathlon.tuning.files.loading import load_study
from rlathlon.tuning.plan import StudyPlan

RLATHLON = [sys.executable, "-P", "-m", "rlathlon"]
QUICK_PPO = {"id": "ppo", "preset": False, "params": {"n_steps": 64, "batch_size": 32, "n_epochs": 2}}


class Noise(gym.Env):
    """Random observations and rewards, with episodes that terminate or are truncated now and then."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        ending = self.np_random.random()
        return self.observation_space.sample(), float(self.np_random.normal()), ending < 0.05, ending > 0.95, {}


class Tagged(gym.Env):
    """It shows its `tag` and the step, and pays its tag. After `length` steps it ends, or else is cut off."""

    observation_space, action_space = gym.spaces.Box(-100, 100, (2,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, tag, length, *, ends):
        self._tag, self._length, self._ends = tag, length, ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._steps = 0
        return np.float32([self._tag, 0]), {}

    def step(self, action):
        self._steps += 1
        is_last = self._steps == self._length
        return np.float32([self._tag, self._steps]), self._tag, is_last and self._ends, is_last and not self._ends, {}


class Gaussian(gym.Env):
    """One step, from s ~ N(start, 1) to s' ~ N(s + shift, 1)."""

    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (1,)), gym.spaces.Box(-2, 2, (1,))

    def __init__(self, shift, start=0.0):
        self._shift, self._start = shift, start

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._state = np.float32([self.np_random.normal(self._start)])
        return self._state, {}

    def step(self, action):
        return self._state + np.float32(self.np_random.normal(self._shift)), 0.0, True, False, {}


class Recording:
    """A generator that keeps what it drew, for SB3 to be given the same."""

    def __init__(self, generator):
        self.generator, self.uniform, self.normal = generator, [], []

    def random(self, *arguments):
        self.uniform.append(self.generator.random(*arguments))
        return self.uniform[-1]

    def standard_normal(self, shape, dtype):
        drawn = self.generator.standard_normal(shape, dtype)
        self.normal.append(drawn)
        return drawn


def on_the_torch_path(model):
    """Our own loops and random numbers, with no tape."""
    model.eager = True
    assert model.backend == "torch"
    return model


def in_sb3s_loops(model):
    """As on a GPU."""
    stock = model._update_info_buffer
    model._update_info_buffer = lambda *arguments: stock(*arguments)
    model._choose_path()
    assert "_update_info_buffer" in model.backend_reason
    return model


def box(*shape, dtype=np.float32, low=-2.0, high=2.0):
    return gym.spaces.Box(low, high, shape, dtype)


def relative_error(ours, theirs):
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    return np.linalg.norm(ours - theirs) / max(np.linalg.norm(theirs), 1e-12)


def flat_parameters(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()]).numpy()


def plan_here(suite, overrides=None, store=None):
    return make_plan(load_suite(suite, overrides), WorkerCalls(), store)


def study_here(study, overrides=None):
    return StudyPlan(load_study(study, overrides), WorkerCalls())


def draw_trial(plan, study):
    return plan.settings.sampler.draw(study, plan.space, plan.first_points, plan.worker)


def task_for(algorithm):
    """A cheap one that it can learn."""
    special = {"darc": "transfer/Hopper", "sb3:MaskablePPO": "board/TicTacToe"}
    is_discrete = catalogue_entry(algorithm).actions == "discrete"
    return special.get(algorithm, "classic/CartPole" if is_discrete else "classic/Pendulum")


def preset_tasks(algorithm, folder=""):
    """A suite's entry for a task of each of its presets, by the preset's key."""
    special = {
        "mujoco/*": {"id": "mujoco/Pusher"},
        "malmo/pixels": {"id": "malmo/Maze", "options": {"observation": "pixels"}},
        "ple/pixels": {"id": "ple/Pong", "options": {"observation": "pixels"}},
        "minigrid/pixels": {"id": "minigrid/DoorKey-5x5", "options": {"observation": "pixels"}},
    }
    for name in FAMILIES["classic"].task_names():
        special[f"classic/{name}NoVel"] = {"id": f"classic/{name}", "options": {"hide_velocities": True}}
    for observation, pedals in itertools.product(("sensors", "pixels"), (True, False)):
        options = {"observation": observation, "pedals": pedals, "address": [1, 2, 3, 4]}  # plans never call them
        special[f"torcs/{observation}{'' if pedals else '-steering'}"] = {"id": "torcs/g-track-1", "options": options}
    return {
        key: special.get(key) or {"id": FAMILIES[key[:-2]].example if key.endswith("/*") else key}
        for key in read_document(preset_files(folder)[algorithm]).data
    }


def one_spec(algorithm=QUICK_PPO, task="classic/CartPole", steps=512, **keys):
    suite = {"tasks": [task], "algorithms": [algorithm], "steps": steps, "evaluation": {"every": 256, "episodes": 2}}
    [spec] = plan_here(suite | keys).specs.values()
    return spec


def advance_here(spec, store, until=None, stop=None, report=None, warm_runs=None):
    """The run's events, the last one included."""
    events = []
    enrol([spec], store)
    control = Control(report or events.append, stop or threading.Event(), until)
    last = advance(spec, store.run(spec.id), control, warm_runs)
    return [*events, last]


def in_a_fork(function):
    """The exit code of a copy of this process that calls `function`: negative for a signal."""
    if (pid := os.fork()) == 0:
        try:
            function()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def kill_at(step, spec, store):
    """Train until the first record at or past `step` has been written, then kill -9."""
    append = Journal.append

    def append_and_die(journal, record):
        append(journal, record)
        if record.step >= step:
            os.kill(os.getpid(), signal.SIGKILL)

    with mock.patch.object(Journal, "append", append_and_die):
        assert in_a_fork(lambda: advance_here(spec, store)) == -signal.SIGKILL
    assert_checkpoints_name_no_module(store.run(spec.id))


def our_modules_in(pickled):
    """Also those in the pickles within it."""
    found = set()
    for _, argument, _ in pickletools.genops(pickled):
        if isinstance(argument, str) and argument.startswith("rlathlon."):
            found.add(argument)
        elif isinstance(argument, bytes) and argument.startswith((b"\x80\x04\x95", b"\x80\x05\x95")):
            found |= our_modules_in(argument)
    return found


def assert_checkpoints_name_no_module(folder, since=0):
    for path in (folder.checkpoint(step) for step in folder.checkpoint_steps() if step >= since):
        assert our_modules_in(path.read_bytes()) == set()


def assert_same_run(one, other, spec):
    assert saved_weights(one.final.model) == saved_weights(other.final.model)
    assert saved_weights(one.best.model) == saved_weights(other.best.model)
    for own, others in zip(curves(one), curves(other), strict=True):
        assert own == others, (own, others)
    assert read_json(one.best_score) == read_json(other.best_score)
    assert read_json(one.score(spec.evaluation.score_key)) == read_json(other.score(spec.evaluation.score_key))


def mlflow_statuses(store, name):
    client = open_client(store)
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    return sorted(run.info.status for run in runs if "run_id" in run.data.tags)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def saved_tensors(path):
    with zipfile.ZipFile(path) as archive:
        return torch.load(io.BytesIO(archive.read("policy.pth")), weights_only=True)


def saved_weights(path):
    return {name: tensor.numpy().tobytes() for name, tensor in saved_tensors(path).items()}


def flat_weights(path):
    """Without the counters among them, which would dwarf the rest."""
    tensors = sorted(saved_tensors(path).items())
    counters = ("count", "steps", "num_batches_tracked")
    return np.concatenate([tensor.double().flatten() for name, tensor in tensors if not name.endswith(counters)])


def curves(folder):
    """As text, so that NaN equals NaN."""
    return [
        (record.kind, record.step, json.dumps(record.metrics, sort_keys=True)) for record in folder.journal.records()
    ]


def rlathlon(*arguments, expect=0, **keywords):
    result = subprocess.run([*RLATHLON, *map(str, arguments)], capture_output=True, text=True, timeout=600, **keywords)
    assert result.returncode == expect, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def run_here(suite, store):
    """What `rlathlon run` does, without workers or MLflow. Returns the rows."""
    plan = plan_here(suite, store=store.create())
    enrol(plan.specs.values(), store)
    store.save_manifest(plan.manifest)
    with searching(Path.cwd()):
        for row in store.rows(plan.manifest):
            if row.state != "done":
                advance_here(plan.specs[row.id], store)
    return store.rows(plan.manifest)
