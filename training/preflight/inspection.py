"""Checks an algorithm with its settings on a task, before anything is written."""

import dataclasses
import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlathlon.adapters import Task, find_task
from rlathlon.adapters.abilities import scoring_options_of
from rlathlon.adapters.wrappers.wrapping import Part
from rlathlon.algorithms.base.fitting_spaces import has_images
from rlathlon.algorithms.catalogue import ALGORITHMS, catalogue_entry
from rlathlon.common.errors import InputError, SettingsError
from rlathlon.common.inputs.file_digests import content_digest
from rlathlon.common.inputs.fingerprints import digest, modules_in
from rlathlon.common.inputs.sources import is_library
from rlathlon.common.inputs.watching import Reads, read_by_importing, watching
from rlathlon.common.masking import masked
from rlathlon.common.settings.arguments import Signature, without_defaults
from rlathlon.common.spaces import PLAIN_SPACES
from rlathlon.training.build import OddSpacesError
from rlathlon.training.domains import choose_domains, usual_domain
from rlathlon.training.grid import Grid, grid_tasks
from rlathlon.training.params.named_values import to_data
from rlathlon.training.params.reading import sound_settings
from rlathlon.training.params.settings import RunnerSettings, Settings, default_policy
from rlathlon.training.preflight.model_facts import CannotActError, Inspected, check_actions, inspect_model
from rlathlon.training.preflight.released_ids import released_source_digest
from rlathlon.training.preflight.replay_size import replay_problem
from rlathlon.training.spec import WRAPPER_KEYS, Code, Setup

# The device changes only the rounding, as the processor does.
_NO_EFFECT_ON_WEIGHTS = ("verbose", "tensorboard_log", "stats_window_size", "device", "actor_timeout")
# The other choices for these are marked among a model's corrections, so these add nothing to an id.
_WITHOUT_A_MARK = (("data", "constraint", "none"), ("coach", "predicts", "endings"), ("coach", "predicts", "returns"))
# Numbers that the catalogue's constructors only store. Settings that differ in no others need one model.
_ONLY_STORED = ("learning_rate", "gamma", "gae_lambda", "ent_coef", "vf_coef", "clip_range", "max_grad_norm", "tau")
_BUDGET_NAMES = re.compile(rb"\w*(progress_remaining|total_timesteps)|\b(_scheduled|lr_schedule)\b(?=\()")


class _Remembered:
    """A plan of thousands of runs asks for the same things again and again."""

    def __init__(self) -> None:
        self.sound_tasks: dict[str, Reads] = {}
        self.models: dict[str, Inspected] = {}
        self._env: tuple[str, gym.Env[Any, Any]] | None = None

    def env(self, task: Task) -> gym.Env[Any, Any]:
        """The latest task's. A plan goes through the algorithms task by task."""
        if self._env is None or self._env[0] != digest(task.likeness()):
            self.close()
            self._env = digest(task.likeness()), task.make_training()
        return self._env[1]

    def close(self) -> None:
        if self._env is not None:
            self._env[1].close()
        self._env = None


_remembered = _Remembered()


def finish_inspecting() -> None:
    _remembered.close()


def inspect_task(task: Task) -> Reads:
    """The user's files that starting it reads and writes."""
    modules = modules_in(task.identity())
    # A digest takes a path for its contents, but what is read beside the file depends on where it lies.
    likeness = repr([digest(task.likeness()), modules, task.named_files(), Path.cwd()])
    if likeness not in _remembered.sound_tasks:
        with watching() as reads:
            task.try_out()
        _remembered.sound_tasks[likeness] = reads | read_by_importing(modules)
    return _remembered.sound_tasks[likeness]


def is_made_by_a_library(task: Task) -> bool:
    return is_library(task.creator())


def inspect_grid(task: Task, grid: Grid) -> None:
    """Raises SettingsError, or InputError."""
    if private := {key for point in grid for key in point if key in task.training_only}:
        instead = "".join(f" Vary {key} instead." for key in scoring_options_of(task))
        raise SettingsError(dict.fromkeys(private, f"affects training only, so it cannot change a score.{instead}"))
    with task.make() as env:
        spaces = env.observation_space, env.action_space
    for point, varied in grid_tasks(task, grid):
        inspect_task(varied)
        with varied.make() as env:
            if (env.observation_space, env.action_space) != spaces:
                raise InputError(f"{point} changes the observations or the actions, so no model fits. Leave it out.")


def can_act(task: Task, algorithm: str) -> bool:
    try:
        check_actions(algorithm, task, _remembered.env(task))
    except CannotActError:
        return False
    return True


def inspect_params(algorithm: str, params: Mapping[str, Any]) -> None:
    """What can be checked with no task."""
    if problems := sound_settings(algorithm, params)[1]:
        raise SettingsError(problems)


def inspect_setup(task: Task, algorithm: str, params: Mapping[str, Any], steps: int) -> Setup:
    """Raises SettingsError with every problem in `params`; under the key "" is any with the algorithm as a whole."""
    try:
        setup = _inspect_setup(task, algorithm, params, steps)
        if not setup.model.wants_scaled_inputs:
            return setup
        setup = _inspect_setup(task, algorithm, {**params, "normalize": {"norm_reward": False}}, steps)
        note = "offline, it standardises observations by the data's statistics. `normalize: false` turns that off."
        return dataclasses.replace(setup, notes=(note, *setup.notes))
    except OddSpacesError as odd:
        wrappers = params.get("env_wrapper") or []
        plain = {**params, "env_wrapper": [*(wrappers if isinstance(wrappers, list) else [wrappers]), PLAIN_SPACES]}
        try:
            setup = _inspect_setup(task, algorithm, plain, steps)
        except (OddSpacesError, SettingsError) as error:
            problems = error.by_key if isinstance(error, SettingsError) else {"env_wrapper": ""}
            if not problems.keys() & {"env_wrapper", "data"}:  # these cannot be combined with a wrapper
                raise
            raise SettingsError({"": f"on {task.id}, {odd}. Change that space."}) from None
        return dataclasses.replace(setup, notes=(f"{odd}, so it plays through {PLAIN_SPACES}.", *setup.notes))


def _inspect_setup(task: Task, algorithm: str, params: Mapping[str, Any], steps: int) -> Setup:
    settings, problems = sound_settings(algorithm, params)
    try:
        choose_domains(task, settings)
        with watching() as reads:
            found = _inspect_model(task, algorithm, settings)
    except SettingsError as error:
        raise SettingsError(error.by_key | problems) from None
    except InputError as error:
        # With some settings left out, the failure may be of our own making.
        is_certain = not problems or isinstance(error, CannotActError)
        raise SettingsError(problems | ({"": str(error)} if is_certain else {})) from None
    if problems := problems | found.problems | replay_problem(settings, found.facts, steps):
        raise SettingsError(problems)

    usual, ratio = usual_domain(task, settings), settings.usual_source_ratio
    usual_policy = default_policy(settings.algorithm_class, found.observation_space)
    runner_defaults = Signature(RunnerSettings).defaults.copy()
    runner_defaults |= {"policy": usual_policy, "train_on": usual, "source_ratio": ratio}
    runner = runner_defaults | settings.runner_keys | {"policy": settings.policy_for(found.observation_space)}
    runner["train_on"] = settings.runner.train_on or usual
    runner["source_ratio"] = ratio if runner["train_on"] == "target" else settings.source_ratio
    given = without_defaults(runner, runner_defaults) | settings.arguments
    if settings.runner.data and settings.runner_keys.get("normalize") is False:  # offline, that is not the default
        given["normalize"] = False
    defaults = settings.signature.defaults | runner_defaults
    relevant = _relevant(without_defaults(given, defaults))
    classes = [each for each in (settings.algorithm_class, *_classes_in(relevant)) if not is_library(each)]
    phases = settings.runner.curriculum.phases if settings.runner.curriculum else ()
    code = _code(classes, reads)
    return Setup(
        algorithm=algorithm,
        params=to_data("", given),
        defaults=to_data("", {key: value for key, value in defaults.items() if key not in given}),
        code=code,
        identity=_identity(algorithm, settings, relevant, classes) | found.corrections,
        protocol=masked(to_data("", task.protocol() | {key: given[key] for key in WRAPPER_KEYS if key in given})),
        model=dataclasses.replace(
            found.facts, use_of_budget=found.facts.use_of_budget or _may_read_budget(classes, code)
        ),
        notes=found.notes,
        device=settings.device or ("auto" if has_images(found.observation_space) else "cpu"),
        n_envs=settings.runner.n_envs,
        easier_steps=sum(phase.steps or 0 for phase in phases if phase.score is None),
        idle_keys=_idle_keys(settings, settings.runner.train_on or usual),
    )


def _idle_keys(settings: Settings, train_on: str) -> dict[str, str]:
    """The runner's keys that would change nothing, with the reason. A preset may have set them."""
    idle: dict[str, str] = {}
    if settings.runner.noise_type != "ornstein-uhlenbeck":
        idle |= dict.fromkeys(("noise_theta", "noise_dt"), "is for `noise_type: ornstein-uhlenbeck`. Remove it.")
    if train_on == "target":
        idle["source_ratio"] = "has no effect on an algorithm that trains on the target alone. Remove it."
    return idle


def import_task(name: str) -> None:
    """Its module may hang, which a worker can be ended for. Any error is met again, and explained, by the caller."""
    with suppress(InputError):
        find_task(name).creator()


def _inspect_model(task: Task, algorithm: str, settings: Settings) -> Inspected:
    given = settings.runner_keys | settings.arguments
    is_ours = catalogue_entry(algorithm) is not None and all(map(is_library, _classes_in(given)))
    if not is_ours or settings.runner.env_wrapper:
        with task.make_training() as env:  # their code may change it
            return inspect_model(task, algorithm, settings, env)
    shaping = {key: value for key, value in given.items() if key not in _ONLY_STORED or isinstance(value, str)}
    shaping["scheduled"] = [key for key in _ONLY_STORED if callable(given.get(key))]
    if (key := digest([task.likeness(), algorithm, to_data("", shaping)])) not in _remembered.models:
        _remembered.models[key] = inspect_model(task, algorithm, settings, _remembered.env(task))
    return _remembered.models[key]


def _relevant(given: Mapping[str, Any]) -> dict[str, Any]:
    relevant = {key: value for key, value in given.items() if key not in _NO_EFFECT_ON_WEIGHTS}
    if relevant.get("policy_kwargs") == {}:
        del relevant["policy_kwargs"]
    for section, key, value in _WITHOUT_A_MARK:
        if (relevant.get(section) or {}).get(key) == value:
            relevant[section] = {name: each for name, each in relevant[section].items() if name != key}
    return relevant


def _code(classes: list[type], reads: Reads) -> Code:
    modules = modules_in(classes)
    contents = {path: content_digest(path) for path in modules.values()}
    released = sorted(filter(None, map(released_source_digest, classes)))
    # A library's model reads nothing of its own, and what it has seen of the task depends on what was tried before.
    return Code(modules, contents, released, reads | read_by_importing(modules) if classes else Reads())


def _may_read_budget(classes: list[type], code: Code) -> str | None:
    """By the names in the user's code, of which SB3 has only a few for the budget."""
    if unseen := [each.__name__ for each in classes if not modules_in(each)]:
        return f"{unseen[0]} has no module, so nothing shows whether it reads the budget"
    for path in filter(Path.is_file, sorted({*code.modules.values(), *code.reads.imported})):
        if found := _BUDGET_NAMES.search(path.read_bytes()):
            return f"{path.name} may read the budget, through `{found[0].decode()}`"
    return None


def _identity(algorithm: str, settings: Settings, relevant: Mapping[str, Any], classes: list[type]) -> dict[str, Any]:
    entry = catalogue_entry(algorithm)
    # A user's subclass of one of ours changes when ours does.
    by_class = {own.class_name: own for own in ALGORITHMS.values()}
    our_bases = [base for base in settings.algorithm_class.__mro__ if base.__module__.startswith("rlathlon.")]
    inherited = [by_class.get(base.__name__) for base in our_bases]
    revisions = [entry.revision] if entry else [base.revision for base in inherited if base]
    sources = sorted(map(digest, classes))
    return {"name": algorithm, "revisions": revisions, "params": to_data("", relevant), "sources": sources}


def _classes_in(values: Mapping[str, Any]) -> Iterator[type]:
    for value in values.values():
        if isinstance(value, Mapping):
            yield from _classes_in(value)
        elif isinstance(value, tuple):
            yield from (part.kind for part in value if isinstance(part, Part))
        elif inspect.isclass(value):
            yield value
