"""Scores a run or a zip again, perhaps under other settings."""

import dataclasses
import logging
import math
from pathlib import Path
from typing import Any

from rlathlon.adapters import find_task
from rlathlon.adapters.wrappers.wrapping import Wrapping
from rlathlon.algorithms.catalogue import canonical_algorithm
from rlathlon.common.errors import InputError
from rlathlon.common.files import read_json
from rlathlon.common.inputs.imports import searching
from rlathlon.common.settings.paths import with_moved_paths
from rlathlon.common.settings.variables import as_written, expanded
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.devices import acting_device
from rlathlon.training.params.reading import algorithm_class, resolve_settings, sound_settings
from rlathlon.training.params.settings import Settings
from rlathlon.training.persistence.saved_models import SavedModel
from rlathlon.training.scoring.final_score import score_file
from rlathlon.training.spec import FINAL_EPISODES, WRAPPER_KEYS

_POLICY_KEYS = {"policy", "policy_kwargs"}
_log = logging.getLogger("rlathlon")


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
        "device": acting_device(spec["params"].get("device")),
        "of_a_run": True,
    }
    settings |= changes | ({"normalizer": None} if raw else {})
    with searching(spec["folder"]):
        chosen = find_task(task, options) if task else find_task(spec["task"], spec["options"] | options)
        if task is None and chosen.revision != spec["protocol"]["revision"]:
            _log.warning("warning: %s has been corrected since this run, so its score may differ.", chosen.id)
        own = settings_for_acting(spec)
        loader = algorithm_class(canonical_algorithm(algorithm)) if algorithm else own.algorithm_class
        wrapping = dataclasses.replace(own.wrapping, frame_stack=frame_stack or own.wrapping.frame_stack)
        scored = score_file(files.model, loader, chosen, wrapping=wrapping, **settings)
    return _with_files(files.model, settings["normalizer"]) | scored


def settings_for_acting(spec: dict[str, Any]) -> Settings:
    """What only training needed may be gone by now, such as a callback. The policy's classes are imported."""
    sound_settings(spec["algorithm"], {key: spec["params"][key] for key in spec["params"].keys() & _POLICY_KEYS})
    shaping = {key: value for key, value in spec["params"].items() if key in (*WRAPPER_KEYS, "frame_stack")}
    return resolve_settings(spec["algorithm"], shaping)


def spec_as_moved(folder: RunFolder) -> dict[str, Any]:
    """The run's spec.json. If the suite's folder has been moved along with the store, its paths follow."""
    spec: dict[str, Any] = read_json(folder.spec)
    if variables := spec.get("variables"):
        settings = {key: spec[key] for key in ("options", "params")}
        spec |= as_written(settings, {text: expanded(text) for text in variables})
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


def released_score_holds(score: Path, suite_folder: str, may_have_changed: bool) -> bool:
    """Whether a score of release 0.1 is right for the user's files as they are now.

    That release also took two keys of an environment's `info` for its own, and scored such an environment wrongly.
    """
    stored, folder = read_json(score), RunFolder(score.parent)
    given: dict[str, Any] = {"task": None, "options": {}, "algorithm": None, "raw": False, "frame_stack": None}
    given |= {"trust_pickles": False} | ({} if may_have_changed else {"episodes": 1})
    with searching(suite_folder):
        again = score_run(folder, score.stem.removeprefix("score-"), best=False, **given)
    if again["metrics"].keys() & {"info/task_reward", "info/episode_continues"}:
        return False
    return not may_have_changed or math.isclose(again["score"], stored["score"], rel_tol=1e-4, abs_tol=1e-9)
