"""Scores a run or a zip again, perhaps under other settings."""

import dataclasses
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from rlathlon.adapters import Task, find_task
from rlathlon.adapters.wrappers.wrapping import Env, Wrapping
from rlathlon.algorithms.catalogue import canonical_algorithm
from rlathlon.common.errors import InputError
from rlathlon.common.files import read_json
from rlathlon.common.inputs.imports import searching
from rlathlon.common.settings.variables import as_written, expanded
from rlathlon.tracking.run_folder import ModelFiles, RunFolder
from rlathlon.training.devices import acting_device
from rlathlon.training.params.reading import algorithm_class, resolve_settings, sound_settings
from rlathlon.training.params.settings import Settings
from rlathlon.training.persistence.saved_models import SavedModel
from rlathlon.training.scoring.final_score import Scoring, score_model
from rlathlon.training.spec import FINAL_EPISODES, WRAPPER_KEYS

_POLICY_KEYS = {"policy", "policy_kwargs"}
_log = logging.getLogger("rlathlon")


@dataclasses.dataclass(frozen=True)
class Changes:
    """To how a model is scored. What is None stays as its run had it, or for a zip, as is usual."""

    task: str | None = None
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    algorithm: str | None = None
    episodes: int | None = None
    seed: int | None = None
    deterministic: bool | None = None
    normalizer: Path | None = None
    raw: bool = False  # the model needs no normalisation statistics
    frame_stack: int | None = None
    best: bool = False
    step: int | None = None  # of a model that was kept along the way
    trust_pickles: bool = False
    render: bool = False
    camera: Callable[[Env], Env] | None = None

    def score(self, saved: SavedModel, algorithm: type[BaseAlgorithm], task: Task, usual: Scoring) -> dict[str, Any]:
        how = usual._replace(
            normalizer=None if self.raw else self.normalizer or usual.normalizer,
            wrapping=dataclasses.replace(usual.wrapping, frame_stack=self.frame_stack or usual.wrapping.frame_stack),
            seed=usual.seed if self.seed is None else self.seed,
            episodes=self.episodes or usual.episodes,
            deterministic=usual.deterministic if self.deterministic is None else self.deterministic,
            render=self.render,
            camera=self.camera,
        )
        files = {"model": str(saved.path), "normalizer": how.normalizer and str(how.normalizer)}
        files["step"] = saved.fields.get("num_timesteps")
        return files | score_model(saved, algorithm, task, how)


def score_run(folder: RunFolder, score_key: str | None, changes: Changes) -> dict[str, Any]:
    """With nothing changed, this gives the score under `score_key` again."""
    files, spec = model_files(folder, best=changes.best, step=changes.step), spec_as_moved(folder)
    planned = spec["evaluation"] | {"episodes": spec["evaluation"]["final_episodes"]}
    scored_as = (score_key and read_json(folder.score(score_key))) or planned
    if not changes.task and (withheld := [key for key in spec.get("withheld", ()) if key not in changes.options]):
        mend = f"Give it with `--set options.{withheld[0]}=VALUE`."
        raise InputError(f"{folder.path}: its bundle left out the option {withheld[0]}, to stay anonymous. {mend}")
    with searching(spec["folder"]):
        task = find_task(changes.task or spec["task"], ({} if changes.task else spec["options"]) | changes.options)
        if changes.task is None and task.revision != spec["protocol"]["revision"]:
            _log.warning("warning: %s has been corrected since this run, so its score may differ.", task.id)
        own = settings_for_acting(spec)
        saved = SavedModel(files.model, trust_pickles=changes.trust_pickles, of_a_run=True)
        loader = algorithm_class(canonical_algorithm(changes.algorithm)) if changes.algorithm else own.algorithm_class
        normalizer = files.normalizer if own.normalization else None
        device = acting_device(spec["params"].get("device"))
        usual = Scoring(normalizer, own.wrapping, spec["seed"], scored_as["episodes"], scored_as["deterministic"])
        return changes.score(saved, loader, task, usual._replace(device=device))


def model_files(folder: RunFolder, *, best: bool = False, step: int | None = None) -> ModelFiles:
    """The final model's, the best one's, or those of one along the way. Raises InputError if there are none."""
    if best and step is not None:
        raise InputError("--best and --step name two models. Keep one.")
    kept = {place: files for place, files in folder.kept_models().items() if files.model.exists()}
    if step is not None and (found := [files for place, files in kept.items() if step in place]):
        return found[0]
    if step not in (None, (read_json(folder.spec) or {}).get("steps"), folder.written_status().steps):
        marks = ", ".join(f"{mark:,}" for mark, _ in list(kept)[:20]) + (" and more" if len(kept) > 20 else "")
        mend = f"It has those of {marks}." if kept else "A suite keeps some with `checkpoint: {models_every: 100k}`."
        raise InputError(f"{folder.path}: has no model of step {step:,}. {mend}")
    if not (files := folder.best if best else folder.final).model.exists():
        state = folder.status().state
        mend = "It came to this store without its models." if state == "done" else "Finish it, or try --best."
        raise InputError(f"{folder.path}: has no {files.model.name}; the run is {state}. {mend}")
    return files


def settings_for_acting(spec: dict[str, Any]) -> Settings:
    """What only training needed may be gone by now, such as a callback. The policy's classes are imported."""
    sound_settings(spec["algorithm"], {key: spec["params"][key] for key in spec["params"].keys() & _POLICY_KEYS})
    keys = (*WRAPPER_KEYS, "frame_stack", "normalize")
    shaping = {key: value for key, value in spec["params"].items() if key in keys}
    return resolve_settings(spec["algorithm"], shaping)


def spec_as_moved(folder: RunFolder) -> dict[str, Any]:
    """The run's spec.json as it holds here: with its paths where they are now, and its variables filled in."""
    spec = folder.located_spec()
    if variables := spec.get("variables"):
        settings = {key: spec[key] for key in ("options", "params")}
        spec |= as_written(settings, {text: expanded(text) for text in variables})
    return spec


def score_zip(path: Path, changes: Changes) -> dict[str, Any]:
    if changes.task is None:
        raise InputError(f"{path}: a zip does not name its task. Give one, such as --task classic/CartPole.")
    if changes.best or changes.step is not None:
        raise InputError(f"{path}: --best and --step are for a run's id. Name that model's zip instead.")
    saved, folder = SavedModel(path, trust_pickles=changes.trust_pickles), RunFolder(path.parent)
    beside = [files.normalizer for files in (folder.final, folder.best) if files.model.name == path.name]
    if path.resolve().parent.parent.name == folder.models.name:
        folder = RunFolder(path.resolve().parents[2])
    if beside and (read_json(folder.spec) or {}).get("params", {}).keys() & WRAPPER_KEYS:
        raise InputError(f"{path}: was trained under wrappers. Evaluate its run instead: {folder.path.resolve().name}.")
    normalizer = changes.normalizer or next(filter(Path.exists, beside), None)
    if normalizer is None and not changes.raw and (doubt := _sign_of_normalising(saved)):
        raise InputError(
            f"{path}: {doubt}. Give its statistics with --vecnormalize FILE, "
            "or --raw-observations if its observations were not normalised."
        )
    with searching(Path.cwd()):
        task = find_task(changes.task, changes.options)
        loader = algorithm_class(canonical_algorithm(changes.algorithm)) if changes.algorithm else saved.algorithm()
        usual = Scoring(normalizer, Wrapping(), 0, FINAL_EPISODES, task.deterministic)
        return changes.score(saved, loader, task, usual)


def _sign_of_normalising(saved: SavedModel) -> str | None:
    if "gae_lambda" in saved.fields:  # of SB3's on-policy models, only those under VecNormalize have this field set
        return None if saved.fields.get("_last_original_obs") is None else "was trained with VecNormalize"
    # An off-policy zip does not show it. SB3's CheckpointCallback and RL Zoo put the statistics in these places.
    nearby = (
        file for pattern in ("*vec*normalize*.pkl", "*/vecnormalize.pkl") for file in saved.path.parent.glob(pattern)
    )
    return next((f"may have been trained with VecNormalize, because {file} lies beside it" for file in nearby), None)


def released_score_holds(score: Path, suite_folder: str, may_have_changed: bool) -> bool:
    """Whether a score of release 0.1 is right for the user's files as they are now.

    That release also took two keys of an environment's `info` for its own, and scored such an environment wrongly.
    """
    stored, folder = read_json(score), RunFolder(score.parent)
    with searching(suite_folder):
        again = score_run(folder, score.stem.removeprefix("score-"), Changes(episodes=None if may_have_changed else 1))
    if again["metrics"].keys() & {"info/task_reward", "info/episode_continues"}:
        return False
    return not may_have_changed or math.isclose(again["score"], stored["score"], rel_tol=1e-4, abs_tol=1e-9)
