"""Independent random streams from one seed.

SB3 gives environment `i` the seed `seed + i`, so runs with neighbouring seeds share most of their environments.
Here every stream comes from `SeedSequence(seed, role, index)` instead.
"""

from enum import IntEnum

import numpy as np


class Role(IntEnum):
    """What a stream is for. The numbers decide users' results and must never change."""

    ALGORITHM = 1
    TRAINING_ENV = 2
    PERIODIC_EVALUATION = 3
    FINAL_EVALUATION = 4
    KERNELS = 5
    RESTARTED_ENV = 6
    RANDOM_PLAY = 7
    SAMPLER = 8
    SOURCE_ENV = 9
    ACTOR = 10
    ACTOR_NOISE = 11
    CANDIDATE_TEST = 12
    RECORDING = 13
    ADVISING = 14
    COACH = 15


def derive_seed(seed: int, role: Role, index: int = 0) -> int:
    """A 32-bit seed, the widest that NumPy's global generator accepts."""
    return int(np.random.SeedSequence(seed, spawn_key=(int(role), index)).generate_state(1)[0])


def legacy_generator(seed: int | None, otherwise: np.random.Generator) -> np.random.RandomState:
    """`RandomState(seed)`, for simulators that draw from one. With no such seed, `otherwise` provides it."""
    return np.random.RandomState(seed if seed is not None and seed < 2**32 else otherwise.integers(2**32, size=4))
