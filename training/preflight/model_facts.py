"""Builds a model that is good only to be looked at, and notes what a plan needs to know of it."""

import dataclasses
import importlib.util
import inspect
import tempfile
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
from sb3_contrib import TRPO
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import FloatSchedule

from rlathlon.adapters import Task
from rlathlon.adapters.abilities import self_play_of, servers_of, situation_of
from rlathlon.adapters.generic.parallel_env import Team
from rlathlon.adapters.task import FALLBACK_TIME_LIMIT, TIME_LIMIT
from rlathlon.adapters.wrappers.plain_spaces import PlainSpaces
from rlathlon.algorithms.base.constraints import Constraint
from rlathlon.algorithms.base.fitting_spaces import SpacesError
from rlathlon.algorithms.base.masked_on_policy import MaskedOnPolicy
from rlathlon.algorithms.base.off_policy import CompiledOffPolicy
from rlathlon.algorithms.base.q_learning import QLearning
from rlathlon.algorithms.base.state import replay_buffers
from rlathlon.algorithms.base.stock import actors_of, helpers_of, network_of, rhythm_of, use_of_budget
from rlathlon.algorithms.catalogue import catalogue_entry
from rlathlon.algorithms.darc import DARC
from rlathlon.algorithms.masking.masks import will_use_masks
from rlathlon.common import stored_names
from rlathlon.common.errors import InputError, SettingsError, one_line
from rlathlon.common.inputs.sources import is_library, users_frames
from rlathlon.common.jit import without_compiling
from rlathlon.training.build import OddSpacesError, build_trainee
from rlathlon.training.domains import Domains, choose_domains
from rlathlon.training.guidance.compatibility import compatibility_of_model
from rlathlon.training.params.named_values import to_data
from rlathlon.training.params.settings import Settings
from rlathlon.training.persistence.checkpoint import model_state
from rlathlon.training.persistence.saved_models import SavedModel
from rlathlon.training.preflight.backends import foreseen_backend
from rlathlon.training.preflight.guidance_checks import guidance_problems
from rlathlon.training.preflight.precision import precision_advice
from rlathlon.training.preflight.replay_size import SMALL_REPLAY, replay_size, transition_bytes
from rlathlon.training.preflight.workload import workload_of
from rlathlon.training.spec import WRAPPER_KEYS, ModelFacts


class CannotActError(InputError):
    pass


class Inspected(NamedTuple):
    facts: ModelFacts
    observation_space: gym.Space[Any]
    notes: tuple[str, ...]
    problems: dict[str, str]  # by key of `params`
    corrections: dict[str, Any]  # for its identity, where release 0.1 learnt something else from the same settings


class _Spaces(gym.Env[Any, Any]):
    """Stands in for each of many costly environments."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.observation_space, self.action_space = env.observation_space, env.action_space


def inspect_model(task: Task, algorithm: str, settings: Settings, env: gym.Env[Any, Any]) -> Inspected:
    """`env` is one of the task's. Raises InputError."""
    if all(part.kind is PlainSpaces for part in settings.runner.env_wrapper):  # others may change the actions
        check_actions(algorithm, task, env)
    model, notes = _build(task, algorithm, settings, env)
    if catalogue_entry(algorithm) is None:
        _check_round_trip(algorithm, model)
    backend, reason = foreseen_backend(model, settings)
    if reason:
        notes.append(f"it is not compiled, and trains in torch: {reason}.")
    domains = choose_domains(task, settings)
    rhythm, sizes = rhythm_of(model), [buffer.buffer_size for buffer in replay_buffers(model).values()]
    large_buffers = sizes.count(sizes[0]) if sizes else 0
    notes += _mask_notes(task, model, env) + _domain_notes(domains) + _helper_notes(model)
    rollout = rhythm.steps and rhythm.steps * domains.n_envs // domains.slots
    workload = workload_of(model, rollout)
    would_gain, losing = precision_advice(model, settings.device, workload)
    notes += losing
    facts = ModelFacts(
        policy_defaults=to_data("", network_of(model)),
        inherited=_inherited(model, settings),
        rollout=rollout,
        learning_starts=0 if settings.runner.data and settings.runner.data.offline else rhythm.learning_starts,
        replay_size=replay_size(model, settings) * large_buffers,
        transition_bytes=transition_bytes(model, settings, task),
        intake=1 + settings.source_ratio if domains.source_apart else domains.slots // domains.n_envs,
        backend=backend,
        helpers=helpers_of(model),
        compatibility=compatibility_of_model(model, settings),
        workload=workload,
        bfloat16_would_help=would_gain and backend == "compiled",
        use_of_budget=use_of_budget(model) or _unrepeatable_end(settings),
        wants_scaled_inputs=_wants_scaled_inputs(model, settings),
        longest_rollout=rhythm.episodes and rhythm.episodes * _longest_episode(task),
    )
    problems = _model_problems(model, settings) | _wrapper_problems(task, settings, env)
    problems |= _domain_problems(model, domains) | _helper_problems(task, model, env) | _server_problems(task, settings)
    problems |= guidance_problems(task, settings, model, env)
    corrections = _corrections(model, settings, env)
    return Inspected(facts, model.observation_space, tuple(dict.fromkeys(notes)), problems, corrections)


def check_actions(algorithm: str, task: Task, env: gym.Env[Any, Any]) -> None:
    """Raises CannotActError."""
    entry = catalogue_entry(algorithm)
    space = env.unwrapped.agent_action_space if isinstance(env.unwrapped, Team) else env.action_space
    if entry and "masks" in entry.actions and not env.has_wrapper_attr("action_masks"):
        raise CannotActError(f"{algorithm} needs action masks, and {task.id} has none. Use ppo, or a board task.")
    needed = entry and {"continuous": gym.spaces.Box, "discrete": gym.spaces.Discrete}.get(entry.actions)
    if entry and needed and not isinstance(space, needed):
        raise CannotActError(
            f"{algorithm} needs {entry.actions} actions, and {task.id} takes {space}. "
            "Use an algorithm such as ppo, or let a suite skip such pairs with `skip_unfit: true`."
        )


def _build(task: Task, algorithm: str, settings: Settings, env: gym.Env[Any, Any]) -> tuple[BaseAlgorithm, list[str]]:
    """The model, and the warnings that building it gave."""
    first = [env]

    def make(chosen: Task) -> gym.Env[Any, Any]:
        return first.pop() if first else chosen.make_training() if settings.training_wrapping().env else _Spaces(env)

    if "device" in settings.signature.parameters:  # the machine that plans need not be one that trains
        settings = dataclasses.replace(settings, arguments=settings.arguments | {"device": "cpu"})
    if "buffer_size" in settings.signature.parameters:
        small = {"buffer_size": SMALL_REPLAY * settings.runner.n_envs}
        settings = dataclasses.replace(settings, arguments=settings.arguments | small)
    if _starts_orthogonal(settings):  # that would take most of the time
        network = (settings.arguments.get("policy_kwargs") or {}) | {"ortho_init": False}
        settings = dataclasses.replace(settings, arguments=settings.arguments | {"policy_kwargs": network})
    seed = None if is_library(settings.algorithm_class) else 0  # a user's constructor may count on one
    try:
        with warnings.catch_warnings(record=True) as caught, without_compiling():
            warnings.simplefilter("always", UserWarning)
            model = build_trainee(task, settings, seed, ExitStack(), make).model  # `env` is the caller's to close
    except (SettingsError, OddSpacesError):
        raise
    except SpacesError as error:
        raise CannotActError(f"on {task.id}, {error}") from None
    except Exception as error:
        problem = f"{algorithm} cannot be built for {task.id} ({one_line(error)}). Change one of them."
        raise InputError(problem + users_frames(error)) from error
    return model, [" ".join(str(warning.message).split()) for warning in caught if warning.category is UserWarning]


def _starts_orthogonal(settings: Settings) -> bool:
    kind = settings.algorithm_class
    is_stock = is_library(kind) and not isinstance(settings.policy, type)
    return is_stock and all(issubclass(policy, ActorCriticPolicy) for policy in kind.policy_aliases.values())


def _unrepeatable_end(settings: Settings) -> str | None:
    return "it counts its steps anew whenever it goes on" if settings.abilities.counts_anew else None


def _longest_episode(task: Task) -> int:
    return int(task.rules().get("time_limit") or task.protocol()["options"].get(TIME_LIMIT) or FALLBACK_TIME_LIMIT)


def _corrections(model: BaseAlgorithm, settings: Settings, env: gym.Env[Any, Any]) -> dict[str, Any]:
    found = ["learns from changed rewards"] if settings.ranks_changed_returns else []
    if settings.abilities.adopt_policy and settings.runner.start_from:
        found.append("starts from another run")
    is_masked = isinstance(model, MaskedOnPolicy) and model.use_masking and _has_masks(model, env)
    if is_masked and (isinstance(model, TRPO) or _has_own_update(model)):
        found.append("updates with masks")
    if isinstance(model, DARC) and model.replay_buffer_kwargs:
        found.append("gives both buffers their arguments")
    if _constraint_of(model, settings) == "usual":
        found.append("is held to its data")
    if settings.runner.coach and not settings.runner.coach.judges_endings:
        found.append("is coached by returns")
    return {"corrections": found} if found else {}


def _inherited(model: BaseAlgorithm, settings: Settings) -> dict[str, Any]:
    """They are read from the model, because a constructor may pass other values than the defaults to its base."""
    found = {}
    for name in settings.signature.parameters.keys() - settings.signature.defaults.keys() - settings.arguments.keys():
        value = vars(model).get(name)
        if isinstance(value, FloatSchedule) and value(0) == value(1):  # as SB3 keeps a constant clip_range
            value = value(1)
        if isinstance(value, int | float | str):
            found[name] = replay_size(model, settings) if name == "buffer_size" else value  # this model's is a stand-in
    return found


def _constraint_of(model: BaseAlgorithm, settings: Settings) -> Constraint:
    if (data := settings.runner.data) is not None and isinstance(model, CompiledOffPolicy):
        with suppress(ValueError):  # that is among the problems
            return model.constraint_in_effect(data.constraint, offline=data.offline)
    return "none"


def _wants_scaled_inputs(model: BaseAlgorithm, settings: Settings) -> bool:
    """As in TD3+BC. Without, a learner of Hopper gets less than half as far as the expert that made its data."""
    space, has_chosen = model.observation_space, {"normalize", "start_from"} & settings.runner_keys.keys()
    is_vector = isinstance(space, gym.spaces.Box) and len(space.shape) == 1
    is_free = is_vector and not has_chosen and not settings.arguments.get("normalize_inputs")
    return is_free and isinstance(model.action_space, gym.spaces.Box) and _constraint_of(model, settings) != "none"


def _has_own_update(model: BaseAlgorithm) -> bool:
    """Whether a user's `train` takes the place of ours, and does not just call it."""
    train = inspect.unwrap(type(model).train)  # type: ignore[attr-defined]
    return not is_library(train) and "train" not in train.__code__.co_names


def _model_problems(model: BaseAlgorithm, settings: Settings) -> dict[str, str]:
    problems = {}
    # SB3's on-policy networks pass over a key they do not know, and go without hidden layers for one not given.
    net_arch = (settings.arguments.get("policy_kwargs") or {}).get("net_arch")
    if isinstance(model, OnPolicyAlgorithm) and isinstance(net_arch, dict) and net_arch.keys() != {"pi", "vf"}:
        problems["policy_kwargs.net_arch"] = "needs exactly the parts pi and vf. [] means no hidden layer."
    if model.tensorboard_log is not None and importlib.util.find_spec("tensorboard") is None:
        problems["tensorboard_log"] = "needs TensorBoard. Install it with `pip install tensorboard`."
    if isinstance(model, OffPolicyAlgorithm) and model.get_vec_normalize_env() and settings.runner.frame_stack > 1:
        problems["frame_stack"] = "SB3's replay buffer cannot hold stacked frames under `normalize`. Drop one."
    return problems | (_replay_problems(model, settings) if isinstance(model, OffPolicyAlgorithm) else {})


def _replay_problems(model: OffPolicyAlgorithm, settings: Settings) -> dict[str, str]:
    problems, buffer = {}, model.replay_buffer
    is_ignored = model.n_steps not in (1, getattr(buffer, "n_steps", 1))
    if is_ignored and is_library(type(buffer)) and is_library(type(model)):
        problems["n_steps"] = f"has no effect with {type(buffer).__name__} as the replay_buffer_class. Remove it."
    if isinstance(buffer, HerReplayBuffer):
        for key in settings.keys_in_use("shaping", "coach", "data"):
            problems[key] = (
                "cannot be combined with HER, which takes whole episodes and the task's own rewards. Remove one."
            )
        if buffer.n_sampled_goal < 0:
            problems["replay_buffer_kwargs"] = "n_sampled_goal must be 0 or more."
    return problems


def _has_masks(model: BaseAlgorithm, env: gym.Env[Any, Any]) -> bool:
    return env.has_wrapper_attr("action_masks") and not isinstance(model.action_space, gym.spaces.Box)


def _mask_notes(task: Task, model: BaseAlgorithm, env: gym.Env[Any, Any]) -> list[str]:
    has_masks = _has_masks(model, env)
    if has_masks and isinstance(model, QLearning) and model.use_masking and _has_own_update(model):
        return [f"it acts within {task.id}'s action masks, but its own `train` values illegal next actions too."]
    if has_masks and not will_use_masks(model):
        mend = "Our ppo, recurrent-ppo, a2c, trpo, dqn and qrdqn use them, as does sb3:MaskablePPO."
        return [f"it does not use {task.id}'s action masks, so it can act illegally. {mend}"]
    return []


def _domain_notes(domains: Domains) -> list[str]:
    if not (ratio := domains.source_envs // domains.n_envs):
        return []
    beside = "beside" if domains.target_envs else "in place of"
    return [f"it takes {ratio} source steps {beside} each step of its budget, in parallel environments."]


def _helper_notes(model: BaseAlgorithm) -> list[str]:
    if not (helpers := helpers_of(model)):
        return []
    cores = f"it starts {helpers} more {'processes' if helpers > 1 else 'process'}, each counted as a core"
    return [f"{cores}. Timing decides what it learns, so neither a repeat nor a resume is bit-exact."]


def _helper_problems(task: Task, model: BaseAlgorithm, env: gym.Env[Any, Any]) -> dict[str, str]:
    actors, has_opponents = actors_of(model), self_play_of(task) is not None
    if actors and actors.helper_processes and (has_opponents or situation_of(task, env)):
        return {"n_actors": f"{task.id} changes as training goes on, which other processes would miss. Use one actor."}
    if actors and actors.rebuild_every and has_opponents:
        return {"rebuild_every": "a new simulator would lose the opponents of self-play. Set it to null."}
    return {}


def _server_problems(task: Task, settings: Settings) -> dict[str, str]:
    servers, n_envs = len(servers_of(task)), settings.runner.n_envs
    mend = f"needs {n_envs} servers, and {task.id} has {servers}. Lower it, or add to the option `address`."
    return {"n_envs": mend} if 0 < servers < n_envs else {}


def _domain_problems(model: BaseAlgorithm, domains: Domains) -> dict[str, str]:
    if not domains.source_envs or isinstance(model, OnPolicyAlgorithm):
        return {}
    if not isinstance(model, OffPolicyAlgorithm):
        return {"train_on": f"{type(model).__name__} counts its steps by itself, so it trains on the target only."}
    if rhythm_of(model).steps is None:
        return {"train_on": "runs several environments at once, so train_freq must be in steps."}
    if model.gradient_steps < 0:
        return {"gradient_steps": "-1 would count the source's steps too. Give the updates for each rollout."}
    return {}


def _wrapper_problems(task: Task, settings: Settings, env: gym.Env[Any, Any]) -> dict[str, str]:
    if self_play_of(task) is not None:
        used = settings.keys_in_use(*WRAPPER_KEYS, "frame_stack")
        return dict.fromkeys(used, "cannot be combined with self-play, whose snapshots see the plain game. Remove it.")
    if isinstance(env.unwrapped, Team) and settings.runner.env_wrapper:
        return {"env_wrapper": "would wrap all agents as one. Wrap the game in a function of your own, and name that."}
    return {}


def _check_round_trip(algorithm: str, model: BaseAlgorithm) -> None:
    """A run is checkpointed, and scored from its saved file. A failure there would come only after much training."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            stored_names.dumps(model_state(model))
            model.save(path := Path(folder) / "model.zip")
            SavedModel(path, trust_pickles=True).load(type(model))
        except Exception as error:
            cause = one_line(error.__cause__ or error)
            raise InputError(f"{algorithm} cannot be saved and loaded again ({cause}). Mend the class.") from error
