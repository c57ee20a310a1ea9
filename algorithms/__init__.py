"""SB3-compatible learners. Each subclasses an SB3 algorithm and is compiled where it can."""

import importlib
from typing import TYPE_CHECKING, Any

from rlathlon.algorithms.catalogue import ALGORITHMS
from rlathlon.common.stored_names import stored_class

if TYPE_CHECKING:
    from rlathlon.algorithms.a2c import A2C
    from rlathlon.algorithms.advising.callback import Advising
    from rlathlon.algorithms.buffers.experience import Episode
    from rlathlon.algorithms.crossq import CrossQ
    from rlathlon.algorithms.darc import DARC
    from rlathlon.algorithms.dqn import DQN
    from rlathlon.algorithms.layers import LightCNN, SmallCNN
    from rlathlon.algorithms.ompo import OMPO
    from rlathlon.algorithms.parallel_ddpg import ParallelDDPG
    from rlathlon.algorithms.ppo import PPO
    from rlathlon.algorithms.pqn import PQN
    from rlathlon.algorithms.qrdqn import QRDQN
    from rlathlon.algorithms.recurrent_ppo import RecurrentPPO
    from rlathlon.algorithms.sac import SAC
    from rlathlon.algorithms.self_play import SelfPlay
    from rlathlon.algorithms.td3 import DDPG, TD3
    from rlathlon.algorithms.tqc import TQC
    from rlathlon.algorithms.trpo import TRPO

__all__ = [
    "A2C",
    "DARC",
    "DDPG",
    "DQN",
    "OMPO",
    "PPO",
    "PQN",
    "QRDQN",
    "SAC",
    "TD3",
    "TQC",
    "TRPO",
    "Advising",
    "CrossQ",
    "Episode",
    "LightCNN",
    "ParallelDDPG",
    "RecurrentPPO",
    "SelfPlay",
    "SmallCNN",
]

_MODULES = {entry.class_name: entry.module for entry in ALGORITHMS.values()}
_MODULES |= {"Advising": "rlathlon.algorithms.advising.callback", "SelfPlay": "rlathlon.algorithms.self_play"}


def __getattr__(name: str) -> Any:
    # Imported on demand: listing the algorithms must not wait for torch.
    if name in _MODULES:
        return getattr(importlib.import_module(_MODULES[name]), name)
    if found := stored_class(__name__, name):
        return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
