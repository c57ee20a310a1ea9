"""Makes a run's environments and its model."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.adapters import Task
from rlathlon.adapters.abilities import HasSlowSteps, self_play_of, source_of
from rlathlon.adapters.helpers.vec_env import HelpedVecEnv
from rlathlon.adapters.task import Env
from rlathlon.adapters.vector import vectorize
from rlathlon.adapters.wrappers.phases import Phased
from rlathlon.adapters.wrappers.wrapping import Part
from rlathlon.algorithms.base.compiled import CompiledAlgorithm
from rlathlon.algorithms.base.fitting_spaces import has_images, require_real_bounds
from rlathlon.algorithms.base.normalized_rollouts import store_rollouts_as_floats
from rlathlon.algorithms.self_play import SelfPlay
from rlathlon.common.seeding import Role, derive_seed
from rlathlon.common.settings.arguments import Signature
from rlathlon.common.spaces import why_not_plain
from rlathlon.common.vec_env import LeanVecEnv
from rlathlon.training.attempt import Trainee
from rlathlon.training.domains import TargetClock, choose_domains
from rlathlon.training.guidance.curriculum import Curriculum, phase_task
from rlathlon.training.learners_returns import TasksReturns
from rlathlon.training.params.action_noise import action_noise
from rlathlon.training.params.guidance import CurriculumSettings
from rlathlon.training.params.settings import Settings


class OddSpacesError(Exception):
    """`PlainSpaces` is needed. The message says why."""


def build_trainee(
    task: Task,
    settings: Settings,
    seed: int | None,
    cleanup: ExitStack,
    make: Callable[[Task], Env] | None = None,
    wrappers: Sequence[Part] = (),
    more_callbacks: Sequence[BaseCallback] = (),
    cores: int = 1,
) -> Trainee:
    """`make` stands in for the task's own training environments. `wrappers` are for training alone.

    A model that is only looked at may go without a `seed`: seeding torch takes a third as long as building a small one.
    """
    domains, source, wrapping = choose_domains(task, settings), source_of(task), settings.training_wrapping(*wrappers)
    curriculum, normalization = settings.runner.curriculum, settings.normalization
    make_one = make or partial(_training_env, curriculum)

    # A wrapper may change the action that a helper was given, and a callback may keep hold of an environment.
    is_bare = not (wrapping.env or curriculum or settings.runner.callback)
    kind: Callable[..., LeanVecEnv] = LeanVecEnv
    if cores > 1 and is_bare and isinstance(task, HasSlowSteps):
        kind = partial(HelpedVecEnv, task=task, cores=cores)

    def factory(tasks: list[Any], normalize: dict[str, Any] | None) -> Callable[[], VecEnv]:
        return partial(vectorize, [partial(make_one, each) for each in tasks], wrapping, normalize, kind)

    tasks = [task] * domains.target_envs + [source] * domains.source_envs
    own = factory(tasks, dataclasses.asdict(normalization) if normalization else None)
    factories = [own, factory([source] * domains.n_envs, None)] if domains.source_apart else [own]
    venvs = [cleanup.enter_context(closing(each())) for each in factories]
    callbacks: list[BaseCallback] = [] if source is None or domains.source_apart else [TargetClock(domains)]
    if (self_play := self_play_of(task)) is not None:
        callbacks.append(SelfPlay(**self_play))
    callbacks += [Curriculum(curriculum)] if curriculum else []
    callbacks += [TasksReturns()] if settings.ranks_changed_returns else []
    callbacks += [*more_callbacks, *(part() for part in settings.runner.callback)]
    return Trainee(build_model(settings, venvs[0], seed, *venvs[1:], env_factory=own), venvs, callbacks)


def _training_env(curriculum: CurriculumSettings | None, task: Task) -> Env:
    if curriculum is None:
        return task.make_training()
    return Phased([*(phase_task(task, phase.options) for phase in curriculum.phases), task])


def build_model(
    settings: Settings,
    venv: VecEnv,
    seed: int | None,
    source: VecEnv | None = None,
    *,
    env_factory: Callable[[], VecEnv] | None = None,
) -> BaseAlgorithm:
    algorithm_seed = None if seed is None else derive_seed(seed, Role.ALGORITHM)
    if algorithm_seed is not None:
        set_random_seed(algorithm_seed)  # a user's constructor may draw before SB3 seeds, or take no seed
    arguments = copy.deepcopy(settings.arguments)  # SB3 adds to policy_kwargs
    accepted = inspect.signature(settings.algorithm_class).parameters
    if "seed" in accepted or settings.signature.takes_anything:
        arguments["seed"] = algorithm_seed
    if "device" in settings.signature.parameters and not has_images(venv.observation_space):
        arguments.setdefault("device", "cpu")  # a GPU only slows an MLP down
    if settings.runner.noise_type is not None:
        arguments["action_noise"] = action_noise(settings.runner, venv.action_space.shape or ())
    if "env_factory" in Signature(settings.algorithm_class).parameters:
        arguments["env_factory"] = env_factory
    if source is not None:
        arguments["source_env"] = source
        if "source_ratio" in settings.signature.parameters:
            arguments["source_ratio"] = settings.source_ratio
    if odd := why_not_plain(venv.observation_space, venv.action_space):
        raise OddSpacesError(odd)
    model = settings.algorithm_class(settings.policy_for(venv.observation_space), venv, **arguments)
    store_rollouts_as_floats(model)
    require_real_bounds(model)
    if seed is None:
        return model
    # Every algorithm meets the same environments under the same seed, so their scores can be paired.
    venv.seed(seed)
    if source is not None:
        source.seed(derive_seed(seed, Role.SOURCE_ENV))
    model.action_space.seed(algorithm_seed)
    return model


def backend_of(model: BaseAlgorithm) -> str:
    return model.backend if isinstance(model, CompiledAlgorithm) else "torch"
