"""What one policy for all of a PettingZoo game's agents sees and does."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rlathlon.common.errors import InputError
from rlathlon.common.info_keys import ACTION_MASK


def shared_spaces(game: Any) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    """The observations, without their masks, and the actions."""
    found = []
    for agent in game.possible_agents:
        seen = game.observation_space(agent)
        if isinstance(seen, spaces.Dict) and seen.keys() == {"observation", ACTION_MASK}:
            seen = seen["observation"]
        found.append((seen, game.action_space(agent)))
        if found[-1] != found[0]:
            raise InputError(
                f"the agents {game.possible_agents[0]} and {agent} have different spaces, and one policy must play "
                "both. Pad them in a function of your own, as SuperSuit does, and name that."
            )
    return found[0]


def split_mask(observation: Any, info: Mapping[str, Any]) -> tuple[Any, np.ndarray | None]:
    """PettingZoo's games keep the legal actions in either."""
    mask = info.get(ACTION_MASK)
    if isinstance(observation, dict) and ACTION_MASK in observation:
        mask = observation[ACTION_MASK]
        if observation.keys() == {"observation", ACTION_MASK}:
            observation = observation["observation"]
    return observation, None if mask is None else np.array(mask, bool)
