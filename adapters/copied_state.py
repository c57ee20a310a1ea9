"""Saves the state of an environment that is plain Python as a copy of it, and none for one that runs elsewhere."""

import pickle
from typing import Any

import gymnasium as gym


class CopiedState(gym.Wrapper[Any, Any, Any, Any]):
    def state(self) -> bytes:
        return pickle.dumps(self.env)

    def restore(self, state: bytes) -> bool:
        self.env = pickle.loads(state)
        return True


class NoState(gym.Wrapper[Any, Any, Any, Any]):
    def state(self) -> None:
        return None

    def restore(self, state: None) -> bool:
        return False
