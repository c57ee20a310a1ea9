"""Reads the logs of SB3, RL Zoo and CleanRL. No pickle is opened."""

import csv
import dataclasses
import json
import os
import re
import struct
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlathlon.common.errors import InputError, install_hint, one_line
from rlathlon.common.files import as_text
from rlathlon.common.settings.documents import read_document
from rlathlon.suites.importing.found import EVALUATION, TRAINING, Found, Hints, Note, Returns

MONITOR, EVALUATIONS, EVENTS = "monitor.csv", "evaluations.npz", "tfevents"
_OF_ONE_ENV = re.compile(r"[0-9]+\.monitor\.csv")  # as `make_vec_env` names them
_OF_EVALUATION = re.compile(r"(?<![a-z])eval", re.IGNORECASE)
_SEED = re.compile(r"seed[-_ =]?([0-9]{1,18})", re.IGNORECASE)
_REPEAT = re.compile(r"(^|[-_ .])run[-_ =]?[0-9]+$|seed[-_ =]?[0-9]+", re.IGNORECASE)
_SB3_NAME = re.compile(r"a2c|ars|crossq|ddpg|(qr)?dqn|(maskable|recurrent)?ppo|sac|td3|tqc|trpo", re.IGNORECASE)
_GENERIC_FOLDERS = {"", "log", "logs", "eval", "evals", "eval_logs", "evaluation", "monitor", "train", "training"}
_ZOO_ARGUMENTS = ("env_kwargs", "n_timesteps", "trained_agent")  # of args.yml, those that bear on what is learnt
_USUAL_SKIP = 4
_EPISODE_TAG, _SETTINGS_TAG = "charts/episodic_return", "hyperparameters"
_CLEANRL_INCIDENTAL = re.compile(r"seed|env_id|cuda|track|wandb_\w+|capture_video|(save|upload)_model|hf_entity")


def is_log(path: Path) -> bool:
    return path.name.endswith((MONITOR, ".npz")) or EVENTS in path.name


def read_logs(path: Path, hints: Hints, note: Note) -> Iterator[Found]:
    """Of one file, or of all below a folder."""
    if path.is_file():
        yield from _runs_in(path.parent, [path], path.parent, hints, note)
    for place, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files = [Path(place, name) for name in sorted(names) if not name.startswith(".")]
        wanted = [file for file in files if is_log(file) and (file.suffix != ".npz" or file.name == EVALUATIONS)]
        yield from _runs_in(Path(place), wanted, path, hints, note)


def _runs_in(folder: Path, files: Sequence[Path], top: Path, hints: Hints, note: Note) -> Iterator[Found]:
    monitors = [file for file in files if file.name.endswith(MONITOR)]
    for file in [file for file in monitors if _OF_EVALUATION.search(str(file.relative_to(top)))]:
        note(f"note: {file} is skipped. By its name it has evaluation episodes, whose steps are not training's.")
        monitors.remove(file)
    together = [file for file in monitors if _OF_ONE_ENV.fullmatch(file.name)]
    runs = [(folder, together)] if together else []
    runs += [
        (folder / file.name.removesuffix(MONITOR).rstrip("."), [file]) for file in monitors if file not in together
    ]
    evaluated = [file for file in files if file.suffix == ".npz"]
    if evaluated and hints.returns != TRAINING:
        task = _read_monitor(monitors[0])[0] if monitors else None
        yield _named(folder, top, task, _read_evaluations(evaluated[0]))
    elif hints.returns != EVALUATION:
        for place, own in runs:
            tasks, tables = zip(*map(_read_monitor, own), strict=True)
            if len(episodes := np.concatenate(tables)):
                skip = _frames_per_step(place, tasks[0] or hints.task or "")
                if skip > 1:
                    note(f"note: {place} counts frames, so its lengths are divided by {skip} to give steps.")
                yield _named(place, top, tasks[0], _training_returns(episodes, skip))
            else:
                note(f"note: {place} is skipped, because no episode has ended there.")
        if (events := [file for file in files if EVENTS in file.name]) and not runs:
            yield from _read_cleanrl(folder, events, top, note)


def _named(place: Path, top: Path, task: str | None, returns: Returns) -> Found:
    """RL Zoo has saved what it ran. Otherwise the folders' names are all that tells two algorithms apart."""
    if arguments := next(place.glob("*/args.yml"), None) if place.is_dir() else None:
        given, settings = read_document(arguments).data, arguments.with_name("config.yml")
        if not (isinstance(given, dict) and given.keys() >= {"env", "algo", "seed"} and type(given["seed"]) is int):
            raise InputError(f"{arguments}: lacks env, algo or seed. Is it RL Zoo's?")
        alike = [
            [given.get(key) for key in _ZOO_ARGUMENTS],
            read_document(settings).data if settings.exists() else None,
        ]
        described = json.dumps(alike, sort_keys=True, default=str)
        return Found(place, "RL Zoo", str(given["env"]), str(given["algo"]), given["seed"], returns, described)
    seed = _SEED.search(str(place.absolute().relative_to(top.absolute().parent)))
    label = _label(place.relative_to(top).parts, task)
    return Found(place, "SB3", task, label or None, int(seed[1]) if seed else None, returns)


def _label(folders: Sequence[str], task: str | None) -> str:
    """A number goes only where it must count repeats, as in `seed_2` or SB3's `PPO_2`. That of `net_64` stays."""
    kept: list[str] = []
    for folder in folders:
        name = _REPEAT.sub("", folder).strip("-_ .")
        if numbered := re.fullmatch(r"(?:(.*)[-_ ])?[0-9]+", name):
            counted = numbered[1] or (kept[-1] if kept else "")
            if counted.lower() in _GENERIC_FOLDERS or counted == task or _SB3_NAME.fullmatch(counted):
                name = numbered[1] or ""
        if name.lower() not in _GENERIC_FOLDERS and name != task:
            kept.append(name)
    return "/".join(kept)


def _read_evaluations(path: Path) -> Returns:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            steps, results = arrays["timesteps"].astype(np.int64), arrays["results"].astype(float)
        return Returns.of_points(EVALUATION, steps, results.reshape(len(steps), -1).mean(axis=1))
    except (OSError, ValueError, KeyError, IndexError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: is not from SB3's EvalCallback ({one_line(error)}). Move it away.") from error


def _read_monitor(path: Path) -> tuple[str | None, np.ndarray]:
    """The environment's id, and each episode's return, length and time of ending."""
    first, _, rest = as_text(path.read_bytes()).replace("\r\n", "\n").partition("\n")
    try:
        header = json.loads(first.removeprefix("#"))
        reader = csv.DictReader(rest.splitlines())
        rows = [[row[key] for key in "rlt"] for row in reader]
        if rows and not rest.endswith("\n") and not all(rows[-1]):  # its writer was stopped in the middle
            rows.pop()
        episodes = np.array([[float(cell) for cell in row] for row in rows]).reshape(-1, 3)
        episodes[:, 2] += header["t_start"]
    except (ValueError, KeyError, TypeError, csv.Error) as error:
        mend = "Use the file as SB3 wrote it, or save it under another name with the columns step and score."
        raise InputError(f"{path}: is not from SB3's Monitor ({one_line(error)}). {mend}") from error
    return None if header.get("env_id") in (None, "None") else str(header["env_id"]), episodes


def _frames_per_step(place: Path, task: str) -> int:
    """SB3 puts its Monitor under the wrappers that repeat an action. RL Zoo's settings show which it had."""
    settings = "".join(as_text(path.read_bytes()) for path in place.glob("*/config.yml"))
    if skip := re.search(r"(?:AtariWrapper:|FrameSkip:)[^-]*?\b(?:frame_)?skip: ([0-9]+)", settings):
        return int(skip[1])
    return _USUAL_SKIP if "NoFrameskip" in task or re.search("AtariWrapper|FrameSkip", settings) else 1


def _training_returns(episodes: np.ndarray, frames_per_step: int) -> Returns:
    """As SB3's own plots count the steps: the lengths of all episodes that have ended."""
    returns, lengths, _ = episodes[np.argsort(episodes[:, 2], kind="stable")].T
    return Returns.of_episodes(lengths.cumsum().astype(np.int64) // frames_per_step, returns)


def _read_cleanrl(folder: Path, files: Sequence[Path], top: Path, note: Note) -> Iterator[Found]:
    settings, episodes = dict[str, str](), []
    for event in (event for file in files for event in _events(file, (_EPISODE_TAG, _SETTINGS_TAG))):
        for value in event.summary.value:
            if value.tag == _EPISODE_TAG:
                episodes.append((event.step, value.simple_value))
            elif value.tag.startswith(_SETTINGS_TAG) and value.tensor.string_val:  # a table in Markdown
                table = value.tensor.string_val[0].decode(errors="replace")
                settings = dict(re.findall(r"^\|(\w+)\|(.*)\|$", table, re.MULTILINE))
    if not episodes:
        note(f"note: {folder} is skipped, because its TensorBoard files have no {_EPISODE_TAG}.")
        return
    ends, returns = np.array(episodes).T
    found = Returns.of_episodes(ends.astype(np.int64), returns)
    if "exp_name" not in settings:
        yield dataclasses.replace(_named(folder, top, None, found), tool="TensorBoard")
        return
    seed = int(settings["seed"]) if settings.get("seed", "").isdecimal() else None
    alike = json.dumps(
        {key: value for key, value in sorted(settings.items()) if not _CLEANRL_INCIDENTAL.fullmatch(key)}
    )
    yield Found(folder, "CleanRL", settings.get("env_id"), settings["exp_name"], seed, found, alike)


def _events(path: Path, tags: Sequence[str]) -> Iterator[Any]:
    """Those that mention one of the tags. TensorBoard's own reader takes a hundred times as long over the others.

    A record is its length in 8 bytes, a checksum of 4, the event, and another checksum of 4.
    """
    try:
        from tensorboard.compat.proto.event_pb2 import Event
    except ImportError:
        raise InputError(f"{path}: needs TensorBoard. {install_hint('tensorboard', 'tensorboard')}") from None
    from google.protobuf.message import DecodeError

    content, start, wanted = path.read_bytes(), 0, re.compile("|".join(tags).encode())
    while start + 12 <= len(content):
        end = start + 12 + struct.unpack_from("<Q", content, start)[0]
        if end + 4 > len(content):  # its writer was stopped in the middle
            return
        if wanted.search(content, start + 12, end):
            try:
                yield Event.FromString(content[start + 12 : end])
            except DecodeError as error:
                raise InputError(f"{path}: is damaged at byte {start:,}. Copy it again, or move it away.") from error
        start = end + 4
