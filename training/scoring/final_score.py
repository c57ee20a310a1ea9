"""Scores a saved model. A run's headline score comes from here too, so it is the score of the file."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from rlathlon.adapters import Task
from rlathlon.adapters.abilities import HasVariants, task_at
from rlathlon.adapters.generic.screen import has_screen
from rlathlon.adapters.wrappers.wrapping import Env, Wrapping
from rlathlon.common.errors import InputError
from rlathlon.common.inputs.fingerprints import digest
from rlathlon.common.masking import masked
from rlathlon.common.seeding import Role
from rlathlon.common.spaces import why_not_plain
from rlathlon.training.grid import Grid, grid_tasks
from rlathlon.training.persistence.saved_models import SITUATION, SavedModel, load_normalizer
from rlathlon.training.scoring.evaluation import Check, Episodes, Evaluator


class Scoring(NamedTuple):
    normalizer: Path | None
    wrapping: Wrapping
    seed: int
    episodes: int
    deterministic: bool
    grid: Grid = ()
    device: str | None = None
    render: bool = False
    camera: Callable[[Env], Env] | None = None


def score_model(
    saved: SavedModel, algorithm: type[BaseAlgorithm], task: Task, how: Scoring, check: Check = lambda: None
) -> dict[str, Any]:
    """Unless it is watched, the model also meets the task's variants and the grid's points, on the same seeds."""
    if how.render and not has_screen():
        raise InputError("--render needs a screen, and DISPLAY is not set. Leave it out, or use ssh -X.")
    task.try_out()
    model, task = saved.load(algorithm, how.device), task_at(task, saved.fields.get(SITUATION) or {})
    statistics, camera = None if how.normalizer is None else load_normalizer(how.normalizer), how.camera
    played: dict[str, Episodes] = {}
    scored = {"task": task.id, "options": masked(task.options), "seed": how.seed, "deterministic": how.deterministic}

    def play(chosen: Task) -> Episodes:
        if (key := digest(chosen.identity())) not in played:
            mode = "rgb_array" if camera else "human" if how.render else None
            make_env = (lambda: camera(chosen.make(mode))) if camera else partial(chosen.make, mode)
            with closing(Evaluator(make_env, statistics, how.wrapping)) as evaluator:
                _require_fit(saved.path, model, chosen, evaluator)
                if chosen is task and (ends := evaluator.venv.unwrapped.get_attr("metadata")[0].get("score_range")):
                    scored["score_range"] = [float(end) for end in ends]
                played[key] = evaluator.evaluate(
                    model, how.seed, Role.FINAL_EVALUATION, how.episodes, how.deterministic, check
                )
        return played[key]

    scored.update(play(task).to_json())
    variants = task.variants() if isinstance(task, HasVariants) and not (how.render or camera) else {}
    for name, variant in variants.items():
        scored.setdefault("variants", {})[name] = metrics = play(variant).metrics()
        scored["metrics"] |= {f"{name}/{key}": value for key, value in metrics.items()}
    for point, varied in grid_tasks(task, how.grid):
        metrics = play(varied).metrics()
        scored.setdefault("grid", []).append({"options": point, "score": metrics["score"], "metrics": metrics})
    return scored


def _require_fit(path: Path, model: BaseAlgorithm, task: Task, evaluator: Evaluator) -> None:
    # SB3 turns images channel-first before a model sees them, so the order of the axes is not compared.
    def form(space: spaces.Space[Any]) -> object:
        if isinstance(space, spaces.Dict):
            return {key: form(part) for key, part in space.items()}
        return sorted(space.shape) if isinstance(space, spaces.Box) else space

    venv = evaluator.venv
    if odd := why_not_plain(venv.observation_space, venv.action_space):
        raise InputError(f"{path}: cannot play {task.id} as it is, because {odd}. Train it again.")
    if form(model.observation_space) != form(venv.observation_space):
        wanted, given = (space.shape or space for space in (model.observation_space, venv.observation_space))
        sizes = f"{wanted}, but {task.id} gives {given}"
        raise InputError(f"{path}: expects observations of {sizes}. Check --task and --frame-stack.")
    if model.action_space != venv.action_space:
        problem = f"acts in {model.action_space}, but {task.id} takes {venv.action_space}"
        raise InputError(f"{path}: {problem}. Check --task.")
