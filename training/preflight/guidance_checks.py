"""What a plan checks of a run's help, in a worker."""

from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from rlathlon.adapters import Task
from rlathlon.adapters.abilities import OnAGrid, self_play_of, servers_of, situation_of
from rlathlon.adapters.generic.parallel_env import Team
from rlathlon.adapters.task import Env
from rlathlon.adapters.wrappers.wrapping import Wrapping
from rlathlon.algorithms.advising.callback import require_a_student
from rlathlon.common.errors import InputError, SettingsError
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.domains import choose_domains
from rlathlon.training.guidance.compatibility import compatibility_of_model, compatibility_of_spaces
from rlathlon.training.guidance.curriculum import phase_task
from rlathlon.training.guidance.datasets import open_dataset
from rlathlon.training.guidance.other_runs import FinishedRun, no_replay
from rlathlon.training.params.guidance import SECTIONS, AdvisingSettings, CurriculumSettings, DataSettings
from rlathlon.training.params.settings import Settings
from rlathlon.training.spec import PLANNER, Compatibility


def compatibility_of_run(folder: Path, needs_replay: bool) -> Compatibility:
    run = FinishedRun(RunFolder(folder))
    if needs_replay and run.folder.saved_steps() < run.model.num_timesteps:
        raise InputError(no_replay(run.folder))
    return compatibility_of_model(run.model, run.settings)


def compatibility_of_dataset(folder: Path) -> Compatibility:
    dataset = open_dataset(folder)
    return compatibility_of_spaces(dataset.observation_space, dataset.action_space)._replace(steps=dataset.total_steps)


def guidance_problems(task: Task, settings: Settings, model: BaseAlgorithm, env: Env) -> dict[str, str]:
    """By key of `params`."""
    runner = settings.runner
    if isinstance(env.unwrapped, Team):
        return dict.fromkeys(settings.keys_in_use(*SECTIONS), "cannot be combined with a parallel game. Remove it.")
    problems = _advising(runner.advising, task, settings, model) if runner.advising else {}
    problems |= _data(runner.data, task, settings, model, env) if runner.data else {}
    return problems | (_curriculum(runner.curriculum, task, settings, model, env) if runner.curriculum else {})


def _advising(chosen: AdvisingSettings, task: Task, settings: Settings, model: BaseAlgorithm) -> dict[str, str]:
    try:
        require_a_student(model, chosen)
    except ValueError as error:
        return {"advising": f"{error}. Remove it."}
    if chosen.teacher == PLANNER and not isinstance(task, OnAGrid):
        return {"advising.teacher": f"{task.id} has no planner. Name another entry, or a run."}
    if chosen.teacher == PLANNER and settings.wrapping != Wrapping():
        return {"advising.teacher": "the planner needs the task's own observations. Remove the wrappers."}
    return {}


def _data(chosen: DataSettings, task: Task, settings: Settings, model: Any, env: Env) -> dict[str, str]:
    if not settings.abilities.takes_recorded_data:
        return {"data": "is for our algorithms with a replay buffer, such as dqn, td3 and sac. Remove it."}
    if env.has_wrapper_attr("action_masks"):
        return {"data": f"recorded steps lack the action masks of {task.id}. Remove it."}
    if changing := settings.keys_in_use("shaping", "coach", "env_wrapper", "vec_env_wrapper", "frame_stack"):
        return {"data": f"recorded steps are used as they are, without the {changing[0]}. Remove one of the two."}
    try:
        model.constraint_in_effect(chosen.constraint, offline=chosen.offline)
    except ValueError as error:
        return {"data.constraint": f"{error}."}
    if not chosen.offline:
        return {}
    if settings.normalization and settings.normalization.norm_reward:
        return {"normalize": "cannot scale rewards offline. Write `normalize: {norm_reward: false}`."}
    stepping = settings.keys_in_use("advising", "curriculum")
    return dict.fromkeys(stepping, "needs steps in the task, and `data.offline` takes none. Remove one of the two.")


def _curriculum(
    chosen: CurriculumSettings, task: Task, settings: Settings, model: BaseAlgorithm, env: Env
) -> dict[str, str]:
    domains, problems = choose_domains(task, settings), {}
    if not settings.abilities.follows_curriculum or domains.source_envs or domains.source_apart:
        return {"curriculum": "cannot be combined with ARS, parallel DDPG or a source domain. Remove it."}
    if (chosen.reset_replay or chosen.reset_exploration) and not settings.abilities.can_start_over:
        problems["curriculum"] = (
            "only our algorithms with a replay buffer can reset that or their exploration. Remove that."
        )
    if chosen.reset_replay and settings.runner.advising:
        problems["curriculum.reset_replay"] = "cannot be combined with advising, which counts the advice in replay."
    for index, phase in enumerate(chosen.phases):
        if phase.score is not None and phase.episodes > (window := model._stats_window_size):
            problems[f"curriculum.phases.{index}.episodes"] = f"is more than stats_window_size, {window}. Raise that."
        place = f"curriculum.phases.{index}.options"
        try:
            (easier := phase_task(task, phase.options)).try_out()
        except SettingsError as error:
            problems |= {f"{place}.{key}": text for key, text in error.by_key.items()}
            continue
        except InputError as error:
            problems[place] = str(error)
            continue
        with easier.make_training() as other:
            if (other.observation_space, other.action_space) != (env.observation_space, env.action_space):
                problems[place] = "change the observations or the actions, so no weights would fit. Leave them out."
            elif not (_stands_still(easier, other) and _stands_still(task, env)):
                problems[place] = (
                    "cannot be combined with self-play, a drifting task or a server. Remove the curriculum."
                )
    return problems


def _stands_still(task: Task, env: Env) -> bool:
    return not (self_play_of(task) or servers_of(task) or situation_of(task, env))
