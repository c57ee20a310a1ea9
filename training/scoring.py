"""Scores a saved model. A run's headline score comes from here too, so it is the score of the file."""

import dataclasses
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from rlathlon.adapters import Task, find_task
from rlathlon.adapters.screen import has_screen
from rlathlon.adapters.wrapping import Wrapping
from rlathlon.algorithms.catalogue import canonical_algorithm
from rlathlon.common.errors import InputError
from rlathlon.common.files import read_json
from rlathlon.common.fingerprints import digest, with_moved_paths
from rlathlon.common.imports import searching
from rlathlon.common.seeding import Role
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.evaluation import Episodes, Evaluator
from rlathlon.training.grid import Grid, grid_tasks
from rlathlon.training.saved_models import SITUATION, SavedModel, load_normalizer
from rlathlon.training.settings import algorithm_class, resolve_settings
from rlathlon.training.spec import FINAL_EPISODES, WRAPPER_KEYS


def score_file(
    path: Path,
    algorithm: type[BaseAlgorithm],
    task: Task,
    *,
    normalizer: Path | None,
    wrapping: Wrapping,
    seed: int,
    episodes: int,
    deterministic: bool,
    trust_pickles: bool,
    render: bool = False,
    camera: Callable[[gym.Env[Any, Any]], gym.Env[Any, Any]] | None = None,
    grid: Grid = (),
    check: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """Unless it is watched, the model also meets the task's variants and the grid's points, on the same seeds."""
    if render and not has_screen():
        raise InputError("--render needs a screen, and DISPLAY is not set. Leave it out, or use ssh -X.")
    task.try_out()
    saved = SavedModel(path, trust_pickles=trust_pickles)
    model, task = saved.load(algorithm), task.at(saved.fields.get(SITUATION) or {})
    statistics = None if normalizer is None else load_normalizer(normalizer)
    played: dict[str, Episodes] = {}

    def play(chosen: Task) -> Episodes:
        if (key := digest(chosen.identity())) not in played:
            mode = "rgb_array" if camera else "human" if render else None
            make_env = (lambda: camera(chosen.make(mode))) if camera else partial(chosen.make, mode)
            with closing(Evaluator(make_env, statistics, wrapping)) as evaluator:
                _require_fit(path, model, chosen, evaluator)
                played[key] = evaluator.evaluate(
                    model, seed, Role.FINAL_EVALUATION, episodes, deterministic=deterministic, check=check
                )
        return played[key]

    scored: dict[str, Any] = {"task": task.id, "options": task.options, "seed": seed, "deterministic": deterministic}
    scored |= play(task).to_json()
    for name, variant in ({} if render or camera else task.variants()).items():
        scored.setdefault("variants", {})[name] = metrics = play(variant).metrics()
        scored["metrics"] |= {f"{name}/{key}": value for key, value in metrics.items()}
    for point, varied in grid_tasks(task, grid):
        metrics = play(varied).metrics()
        scored.setdefault("grid", []).append({"options": point, "score": metrics["score"], "metrics": metrics})
    return scored


def score_run(
    folder: RunFolder,
    score_key: str | None,
    *,
    best: bool,
    task: str | None,
    options: dict[str, Any],
    algorithm: str | None,
    raw: bool,
    frame_stack: int | None,
    **changes: Any,
) -> dict[str, Any]:
    """With nothing changed, this gives the score under `score_key` again. `changes` are arguments of `score_file`."""
    files = folder.best if best else folder.final
    if not files.model.exists():
        state = folder.status().state
        raise InputError(f"{folder.path}: has no {files.model.name}; the run is {state}. Finish it, or try --best.")
    spec = spec_as_moved(folder)
    scored_as = (score_key and read_json(folder.score(score_key))) or spec["evaluation"] | {
        "episodes": spec["evaluation"]["final_episodes"]
    }
    settings: dict[str, Any] = {
        "normalizer": files.normalizer if spec["params"].get("normalize", False) is not False else None,
        "seed": spec["seed"],
        "episodes": scored_as["episodes"],
        "deterministic": scored_as["deterministic"],
    }
    settings |= changes | ({"normalizer": None} if raw else {})
    with searching(spec["folder"]):
        chosen = find_task(task, options) if task else find_task(spec["task"], spec["options"] | options)
        own = resolve_settings(spec["algorithm"], spec["params"])
        loader = algorithm_class(canonical_algorithm(algorithm)) if algorithm else own.algorithm_class
        wrapping = dataclasses.replace(own.wrapping, frame_stack=frame_stack or own.wrapping.frame_stack)
        scored = score_file(files.model, loader, chosen, wrapping=wrapping, **settings)
    return _with_files(files.model, settings["normalizer"]) | scored


def spec_as_moved(folder: RunFolder) -> dict[str, Any]:
    """The run's spec.json. If the suite's folder has been moved along with the store, its paths follow."""
    spec: dict[str, Any] = read_json(folder.spec)
    if spec["folder"] is None or Path(spec["folder"]).exists():
        return spec
    moved: dict[str, Any] = with_moved_paths(
        spec, Path(spec["folder"]), (folder.path / spec["folder_from_here"]).resolve()
    )
    return moved


def score_zip(
    path: Path,
    *,
    task: str,
    options: dict[str, Any],
    algorithm: str | None,
    raw: bool,
    frame_stack: int | None,
    **changes: Any,
) -> dict[str, Any]:
    """`raw` says that the model needs no normalisation statistics. `changes` are arguments of `score_file`."""
    saved = SavedModel(path, trust_pickles=changes["trust_pickles"])
    fields = saved.fields
    folder = RunFolder(path.parent)
    beside = [files.normalizer for files in (folder.final, folder.best) if files.model.name == path.name]
    if beside and (read_json(folder.spec) or {}).get("params", {}).keys() & WRAPPER_KEYS:
        raise InputError(f"{path}: was trained under wrappers. Evaluate its run instead: {folder.path.resolve().name}.")
    normalizer = None if raw else changes.get("normalizer") or next(filter(Path.exists, beside), None)
    # Of SB3's on-policy models, only those that were trained under VecNormalize have this field set.
    if normalizer is None and not raw and "gae_lambda" in fields and fields.get("_last_original_obs") is not None:
        raise InputError(
            f"{path}: was trained with VecNormalize. Give its statistics with --vecnormalize FILE, "
            "or --raw-observations if only rewards were normalised."
        )
    with searching(Path.cwd()):
        chosen = find_task(task, options)
        loader = algorithm_class(canonical_algorithm(algorithm)) if algorithm else saved.algorithm()
        defaults: dict[str, Any] = {
            "wrapping": Wrapping(frame_stack=frame_stack or 1),
            "seed": 0,
            "episodes": FINAL_EPISODES,
            "deterministic": chosen.deterministic,
        }
        settings: dict[str, Any] = defaults | changes | {"normalizer": normalizer}
        scored = score_file(path, loader, chosen, **settings)
    return _with_files(path, normalizer) | scored


def _with_files(model: Path, normalizer: Path | None) -> dict[str, Any]:
    return {"model": str(model), "normalizer": None if normalizer is None else str(normalizer)}


def _require_fit(path: Path, model: BaseAlgorithm, task: Task, evaluator: Evaluator) -> None:
    # SB3 turns images channel-first before a model sees them, so the order of the axes is not compared.
    def form(space: spaces.Space[Any]) -> object:
        if isinstance(space, spaces.Dict):
            return {key: form(part) for key, part in space.items()}
        return sorted(space.shape) if isinstance(space, spaces.Box) else space

    venv = evaluator.venv
    if form(model.observation_space) != form(venv.observation_space):
        wanted, given = (space.shape or space for space in (model.observation_space, venv.observation_space))
        sizes = f"{wanted}, but {task.id} gives {given}"
        raise InputError(f"{path}: expects observations of {sizes}. Check --task and --frame-stack.")
    if model.action_space != venv.action_space:
        raise InputError(
            f"{path}: acts in {model.action_space}, but {task.id} takes {venv.action_space}. Check --task."
        )
