"""Checkpoints on a disk that fills up, loses power or rots."""

import errno
import itertools
import os
import pathlib
import shutil
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import pytest
import stable_baselines3 as sb3
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlathlon.algorithms.base.state import learner_state, restore_learner
from rlathlon.algorithms.buffers import replay_state
from rlathlon.common import stored_names
from rlathlon.tracking.store import Store
from rlathlon.training.persistence import checkpoint_files
from tests.helpers import Noise, advance_here, assert_same_run, box, in_a_fork, kill_at, one_spec

PARAMS = {"policy_kwargs": {"net_arch": [4]}, "batch_size": 8, "train_freq": 32, "learning_starts": 0}


def dqn_spec(steps=512, every=128, task="classic/CartPole", params=None, **keys):
    entry = {"id": "dqn", "preset": False, "params": PARAMS | {"buffer_size": 400} | (params or {})}
    keys = {"evaluation": {"every": "1M", "episodes": 1}, "checkpoint": {"every": every}} | keys
    return one_spec(entry, task, steps, **keys)


@pytest.fixture
def unbroken(tmp_path):
    def train(spec):
        store = Store(tmp_path / "unbroken")
        assert advance_here(spec, store)[-1].kind == "done"
        return store.run(spec.id)

    return train


class HalfWriter:
    """A file that takes half of what it is given before `step` has its say."""

    def __init__(self, file, step):
        self.file, self.step = file, step

    def __getattr__(self, name):
        return getattr(self.file, name)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.file.close()

    def write(self, content):
        self.file.write(content[: len(content) // 2])
        self.file.flush()
        step, self.step = self.step, lambda: None
        step()
        self.file.write(content[len(content) // 2 :])
        return len(content)


@contextmanager
def at_each_step_of_writing(step, *, deleting):
    """`step` is called before a file is opened, halfway through its contents, and before each sync and rename."""
    path_open = pathlib.Path.open

    def opening(path, mode="r", *arguments, **keywords):
        if mode not in ("wb", "ab"):
            return path_open(path, mode, *arguments, **keywords)
        step()
        file = path_open(path, mode, *arguments, **keywords)
        return file if ".zip" in path.name else HalfWriter(file, step)  # SB3 wants a real file

    def before(function):
        return lambda *arguments, **keywords: (step(), function(*arguments, **keywords))[1]

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(pathlib.Path, "open", opening))
        for name in ("fsync", "replace", *(("unlink", "rmdir") if deleting else ())):
            stack.enter_context(mock.patch.object(os, name, before(getattr(os, name))))
        yield


@pytest.mark.long
@pytest.mark.parametrize("fault", ["death", "full disk"])
def test_a_failure_at_each_step_of_each_write(fault, unbroken, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # only a power cut would tell the difference
    spec = dqn_spec(steps=128, every=32, params={"normalize": True})
    expected, resumed_at = unbroken(spec), set()
    for failing in itertools.count():
        store, steps = Store(tmp_path / str(failing)), itertools.count()

        def step(steps=steps, failing=failing):
            if next(steps) >= failing:
                if fault == "death":
                    os._exit(9)
                raise OSError(errno.ENOSPC, "No space left on device")

        with at_each_step_of_writing(step, deleting=fault == "death"):
            if fault == "death":
                had_fault = in_a_fork(lambda store=store: advance_here(spec, store)) == 9
            else:
                last = advance_here(spec, store)[-1]
                assert last.kind == "done" or "the disk is full" in last.message
                had_fault = next(steps) > failing
        if not had_fault:
            break
        folder = store.run(spec.id)
        assert folder.status().state != "running"
        saved = None if folder.final.model.exists() else folder.saved_steps()
        events = advance_here(spec, store)
        assert (events[-1].kind, folder.status().steps, folder.status().warnings) == ("done", 128, []), failing
        if saved is not None:
            assert [event.steps for event in events if event.kind == "started"] == [saved]
        assert_same_run(folder, expected, spec)
        assert {path.name for path in folder.path.iterdir()} == {path.name for path in expected.path.iterdir()}
        resumed_at.add(saved)
    assert resumed_at == {0, 32, 64, 96, None}


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_bit, lambda path: path.write_bytes(b""), pathlib.Path.unlink])
def test_any_one_damaged_block_costs_nothing(damage, store, unbroken, tmp_path, monkeypatch):
    monkeypatch.setattr(replay_state, "BLOCK_BYTES", 4000)
    spec = dqn_spec()
    advance_here(spec, store, until=256)
    earlier = {path.name for path in store.run(spec.id).checkpoints.glob("blocks/*")}
    kill_at(416, spec, store)
    blocks = sorted(store.run(spec.id).checkpoints.glob("blocks/*"))
    assert 0 < len(earlier) < len(blocks)
    for block in blocks:
        copy = Store(shutil.copytree(store.path, tmp_path / block.stem))
        damage(copy.run(spec.id).checkpoints / "blocks" / block.name)
        notes = [event.message for event in advance_here(spec, copy) if event.kind == "note"]
        assert notes[-1] == "resumed at step 384, exactly"
        assert "was damaged, and has been made again" in notes[0]
        assert_same_run(copy.run(spec.id), unbroken(spec), spec)


def test_two_damaged_blocks_fall_back_on_the_checkpoint_before(store, unbroken, monkeypatch):
    monkeypatch.setattr(replay_state, "BLOCK_BYTES", 1000)
    spec = dqn_spec()
    folder = store.run(spec.id)
    advance_here(spec, store, until=256)
    earlier = set(folder.checkpoints.glob("blocks/*"))
    kill_at(416, spec, store)
    assert folder.checkpoint_steps() == [256, 384]
    for block in sorted(set(folder.checkpoints.glob("blocks/*")) - earlier)[:2]:
        flip_a_bit(block)
    notes = [event.message for event in advance_here(spec, store) if event.kind == "note"]
    assert "warning: the checkpoint of step 384 is damaged" in notes[0]
    assert notes[1] == "resumed at step 256, exactly"
    assert_same_run(folder, unbroken(spec), spec)


@pytest.mark.parametrize(("heads", "outcome"), [([384], "resumed at step 256"), ([256, 384], "again from step 0")])
def test_damaged_heads_and_lost_curves(heads, outcome, store, unbroken):
    spec = dqn_spec()
    folder = store.run(spec.id)
    kill_at(416, spec, store)
    for step in heads:
        flip_a_bit(folder.checkpoint(step))
    folder.journal.path.write_bytes(b"\0" * 100 + b"\n")
    assert outcome in [event.message for event in advance_here(spec, store) if event.kind == "note"][-1]
    assert "damaged" in folder.status().warnings[0]
    assert_same_run(folder, unbroken(spec), spec)


@pytest.mark.parametrize("task", ["classic/CartPole", {"id": "atari/Pong", "options": {"max_episode_steps": 9}}])
def test_replay_is_written_once(task, store, monkeypatch):
    monkeypatch.setattr(replay_state, "BLOCK_BYTES", 1000 if isinstance(task, str) else 100_000)
    rows, write = [], checkpoint_files._write_sealed

    def counting(path, payload):
        if isinstance(value := stored_names.loads(payload), replay_state.ReplayBlock):
            rows.append(len(value.tables["rewards", None]))
        write(path, payload)

    monkeypatch.setattr(checkpoint_files, "_write_sealed", counting)
    spec = dqn_spec(1024, task=task, params={"learning_starts": 2000})
    advance_here(spec, store, until=512)
    advance_here(spec, store, until=896)
    # The buffer wraps twice. Seven whole copies would be 2,368 rows.
    assert 896 <= sum(rows) <= 896 + 7 * 2 * max(rows) < 1300


def test_a_finished_run_keeps_checkpoints_when_asked(store, unbroken):
    spec = dqn_spec(checkpoint={"every": 128, "keep": "yes"})
    folder = store.run(spec.id)
    advance_here(spec, store)
    assert folder.checkpoint_steps() == [384, 512]
    for path in (folder.final.model, folder.score(spec.evaluation.score_key)):
        path.unlink()
    assert advance_here(spec, store)[0].message == "resumed at step 512, exactly"
    assert_same_run(folder, unbroken(spec), spec)


def test_updates_too_slow_for_a_stop_each_get_a_checkpoint(store, monkeypatch):
    monkeypatch.setattr("rlathlon.training.supervisor._SLOW_UPDATE_SECONDS", 0)
    monkeypatch.setattr("rlathlon.training.supervisor._CHECKPOINT_PATIENCE", 0)
    spec = dqn_spec(every="1M")
    kill_at(128, spec, store)
    assert store.run(spec.id).checkpoint_steps() == [64, 96]


@given(st.integers(1, 60), st.integers(0, 60), st.sampled_from([1, 2]), st.booleans())
def test_any_replay_comes_back_as_it_was(before, after, n_envs, as_dictionary):
    space = spaces.Dict({"a": box(2), "b": spaces.Discrete(3)}) if as_dictionary else box(3)
    venv = sb3.common.vec_env.DummyVecEnv([lambda: Noise(space, spaces.Discrete(2))] * n_envs)
    policy = "MultiInputPolicy" if as_dictionary else "MlpPolicy"
    model = sb3.DQN(policy, venv, buffer_size=46, learning_starts=999, train_freq=1, seed=0).learn(before)

    def contents():
        return repr({name: value for name, value in vars(model.replay_buffer).items() if "space" not in name})

    with mock.patch.object(replay_state, "BLOCK_BYTES", 300), np.printoptions(threshold=10**6):
        state, expected = learner_state(model), contents()
        model.learn(after, reset_num_timesteps=False)
        restore_learner(model, state)
        assert contents() == expected


def test_scoring_again_leaves_a_kept_checkpoint(store):
    advance_here(spec := one_spec(checkpoint={"keep": True}), store)
    assert advance_here(one_spec(evaluation={"final_episodes": 3}), store)[-1].kind == "done"
    assert store.run(spec.id).saved_steps() == 512


def test_a_checkpoint_that_does_not_open_here_is_kept(store):
    advance_here(spec := one_spec(), store, until=128)
    with mock.patch.object(checkpoint_files._OntoTheCpu, "load", side_effect=RuntimeError("no CUDA")):
        assert "Finish the run where it began" in advance_here(spec, store)[-1].message
    assert "resumed at step 128, exactly" in [event.message for event in advance_here(spec, store)]


def test_a_resume_on_another_simulator_is_not_vouched_for(store):
    advance_here(spec := one_spec(), store, until=128)
    spec.setup.protocol["versions"] = {"gymnasium": "99"}
    advance_here(spec, store)
    assert store.run(spec.id).status().resumes[0]["exact"] is False
