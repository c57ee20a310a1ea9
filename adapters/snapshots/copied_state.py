"""Saves the state of an environment that is plain Python as a copy of it, and none for one that runs elsewhere."""

from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rlathlon.common import stored_names
from rlathlon.common.simulators import SeeThrough


class CopiedState(SeeThrough, gym.Wrapper[Any, Any, Any, Any]):
    def state(self) -> bytes:
        return stored_names.dumps(self.env, leaving_out=(EnvSpec,))  # a registration names modules

    def restore(self, state: bytes) -> bool:
        registration, self.env = self.unwrapped.spec, stored_names.loads(state)
        self.unwrapped.spec = registration
        return True


class NoState(gym.Wrapper[Any, Any, Any, Any]):
    def state(self) -> None:
        return None

    def restore(self, state: None) -> bool:
        return False
