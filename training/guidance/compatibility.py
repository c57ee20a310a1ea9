"""What must agree before one model can learn from another, or from a dataset."""

from typing import Any

from gymnasium import spaces
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first

from rlathlon.algorithms.base.state import replay_buffers
from rlathlon.algorithms.base.stock import network_of
from rlathlon.common.inputs.fingerprints import digest
from rlathlon.training.params.settings import Settings
from rlathlon.training.spec import Compatibility


def compatibility_of_spaces(observations: spaces.Space[Any], actions: spaces.Space[Any]) -> Compatibility:
    bounds = ""
    if isinstance(actions, spaces.Box):
        bounds = f"{actions.shape} from {actions.low.min():g} to {actions.high.max():g}"
    return Compatibility(_shape(observations), bounds or str(actions))


def compatibility_of_model(model: BaseAlgorithm, settings: Settings) -> Compatibility:
    layers = [[name, list(part.shape)] for name, part in model.policy.state_dict().items()]
    is_scaled = settings.normalization is not None and settings.normalization.norm_obs
    return compatibility_of_spaces(model.observation_space, model.action_space)._replace(
        weights=digest([layers, network_of(model)["activation_fn"], is_scaled]),
        is_recurrent=isinstance(model.policy, RecurrentActorCriticPolicy),
        has_replay="replay_buffer" in replay_buffers(model),
    )


def _shape(space: spaces.Space[Any]) -> str:
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(f"{key}: {_shape(space[key])}" for key in sorted(space.keys())) + "}"
    if isinstance(space, spaces.Box) and is_image_space(space) and not is_image_space_channels_first(space):
        return str((*space.shape[2:], *space.shape[:2]))
    return str(space.shape if isinstance(space, spaces.Box) else space)
