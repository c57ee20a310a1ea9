"""The state of any SB3 learner between two updates, including what SB3's `save` leaves out."""

import copy
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.distributions import StateDependentNoiseDistribution
from stable_baselines3.common.save_util import recursive_getattr

from rlathlon.algorithms.buffers.replay_state import replay_state, restore_replay

_DATA_TYPES = (bool, int, float, str, np.ndarray, np.generic, np.random.Generator, type(None))
_LAST_SEEN = ("_last_obs", "_last_original_obs", "_last_lstm_states")
_PROGRESS = ("ep_info_buffer", "ep_success_buffer", "_probe_states", *_LAST_SEEN)
# These belong to the process that trains, not to the learner.
BINDING = ("_binding", "_workspace", "_own_networks", "eager")
_OUTPUT = ("tensorboard_log", "verbose", "start_time", "_custom_logger")
_LOCAL = {*BINDING, *_OUTPUT, "_read_masks", "_advise", "source_env", "env_factory", "_explorer", "actor_timeout"}


def learner_state(model: BaseAlgorithm, *, copy_replay: bool = True) -> dict[str, Any]:
    """A copy of the weights, optimisers, counters, replay and generators."""
    _, variable_names = model._get_torch_save_params()
    state = {
        "parameters": model.get_parameters(),
        "variables": {name: _detached(recursive_getattr(model, name)) for name in variable_names},
        "attributes": {
            name: value
            for name, value in vars(model).items()
            if name not in _LOCAL and name not in variable_names and (name in _PROGRESS or _is_data(value))
        },
    }
    replays = {name: replay_state(buffer) for name, buffer in replay_buffers(model).items()}
    replays = copy.deepcopy(replays) if copy_replay else replays
    return copy.deepcopy(state) | {"replays": replays, "randomness": randomness_state(model)}


def replay_buffers(model: BaseAlgorithm) -> dict[str, Any]:
    """By attribute: SB3's `replay_buffer`, and any others."""
    found = {name: value for name, value in vars(model).items() if value is not None}
    return {name: value for name, value in found.items() if name == "replay_buffer" or isinstance(value, ReplayBuffer)}


def restore_learner(model: BaseAlgorithm, state: dict[str, Any]) -> None:
    model.set_parameters(copy.deepcopy(state["parameters"]), exact_match=True)
    for name, value in state["variables"].items():
        if value is not None:
            recursive_getattr(model, name).data.copy_(value)
    vars(model).update(_on_device(copy.deepcopy(state["attributes"]), model.device))
    for name, replay in state["replays"].items():
        restore_replay(getattr(model, name), replay)
    restore_randomness(model, state["randomness"])


def randomness_state(model: BaseAlgorithm) -> dict[str, Any]:
    """The generators and exploration noise that SB3's torch code draws from."""
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state(),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state(model.device) if model.device.type == "cuda" else None,
        "action_space": model.action_space.np_random.bit_generator.state,
        "action_noise": copy.deepcopy(model.action_noise),
        "sde": [(_copied(each.exploration_mat), _copied(each.exploration_matrices)) for each in _sde_noises(model)],
    }


def restore_randomness(model: BaseAlgorithm, state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if state["cuda"] is not None and model.device.type == "cuda":
        torch.cuda.set_rng_state(state["cuda"], model.device)
    model.action_space.np_random.bit_generator.state = state["action_space"]
    saved_noise = copy.deepcopy(state["action_noise"])
    if saved_noise is not None and type(saved_noise) is type(model.action_noise):
        vars(model.action_noise).update(vars(saved_noise))  # in place: a running rollout holds this object
    else:
        model.action_noise = saved_noise
    for noise, matrices in zip(_sde_noises(model), state["sde"], strict=True):
        noise.exploration_mat, noise.exploration_matrices = _on_device(matrices, model.device)


@contextmanager
def separate_randomness(model: BaseAlgorithm, seed: int) -> Iterator[None]:
    """Draw from generators seeded with `seed`, then give training its own back untouched."""
    before = randomness_state(model)
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)  # torch.manual_seed takes longer than a short episode
    if model.device.type == "cuda":
        torch.cuda.manual_seed_all(seed)
    model.action_space.seed(seed)
    try:
        yield
    finally:
        restore_randomness(model, before)


def _sde_noises(model: BaseAlgorithm) -> list[StateDependentNoiseDistribution]:
    distributions = (getattr(module, "action_dist", None) for module in model.policy.modules())
    return [noise for noise in distributions if isinstance(noise, StateDependentNoiseDistribution)]


def _on_device(value: Any, device: torch.device) -> Any:
    """The state may have been taken on another."""
    if isinstance(value, torch.Tensor):
        return value.to(device)
    if type(value) is dict:
        return {key: _on_device(item, device) for key, item in value.items()}
    if isinstance(value, tuple):
        items = [_on_device(item, device) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return value


def _copied(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone()


def _detached(tensor: torch.Tensor | None) -> torch.Tensor | None:
    return None if tensor is None else tensor.detach()


def _is_data(value: object) -> bool:
    """Plain values, safe to replace with a copy. Lists of tensors are not: they alias the policy's buffers."""
    if type(value) in (list, tuple, dict):
        items = value.values() if isinstance(value, dict) else value
        return all(isinstance(item, _DATA_TYPES) for item in items)  # type: ignore[attr-defined]
    return isinstance(value, _DATA_TYPES) or (type(value) is torch.Tensor and not value.requires_grad)
