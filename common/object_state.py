"""The state of an object that was not written to be saved, such as a user's wrapper or callback."""

import copy
import io
import pickle
from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.vec_env import VecEnv

# What links to one of these would come back as a link to a copy.
_LIVE = (gym.Env, VecEnv, BaseAlgorithm, BaseModel, BaseCallback, Logger)
# SB3 fills the first two in for a callback as training starts, and Gymnasium the last for a wrapper when asked.
_REFILLED = ("locals", "globals", "_cached_spec")


def object_state(thing: Any) -> Any:
    """Its own `state()` if it has `restore()` too. Else each attribute that pickles, and links to nothing live."""
    if _saves_itself(thing):
        return thing.state()
    fields = {name: value for name, value in vars(thing).items() if name not in _REFILLED}
    return copy.deepcopy({name: value for name, value in fields.items() if _is_data(value)})


def restore_object(thing: Any, state: Any) -> None:
    if _saves_itself(thing):
        thing.restore(state)
    else:
        vars(thing).update(copy.deepcopy(state))


def _saves_itself(thing: object) -> bool:
    # Asked of the class, because wrappers pass unknown attributes on to what they wrap.
    return all(callable(getattr(type(thing), name, None)) for name in ("state", "restore"))


class _DataPickler(pickle.Pickler):
    def reducer_override(self, part: object) -> Any:
        if isinstance(part, _LIVE):
            raise pickle.PicklingError
        return NotImplemented


def _is_data(value: object) -> bool:
    try:
        _DataPickler(io.BytesIO()).dump(value)
    except Exception:
        return False
    return True
