"""MiniGrid's tasks and their reference scores. Listing them here spares `rlathlon list` the import."""

from typing import NamedTuple


class Level(NamedTuple):
    time_limit: int
    random_score: float  # the mean of 100 episodes, as `python -m benchmarks.baselines --random-only` gives it
    version: int = 0  # the newest


LEVELS = {
    "BlockedUnlockPickup": Level(576, 0.004),
    "DistShift1": Level(252, 0.014),
    "DistShift2": Level(252, 0.01),
    "DoorKey-16x16": Level(2560, 0.004),
    "DoorKey-5x5": Level(250, 0.041),
    "DoorKey-6x6": Level(360, 0.023),
    "DoorKey-8x8": Level(640, 0.012),
    "Dynamic-Obstacles-16x16": Level(1024, -1.0),
    "Dynamic-Obstacles-5x5": Level(100, -0.981),
    "Dynamic-Obstacles-6x6": Level(144, -1.0),
    "Dynamic-Obstacles-8x8": Level(256, -1.0),
    "Dynamic-Obstacles-Random-5x5": Level(100, -0.783),
    "Dynamic-Obstacles-Random-6x6": Level(144, -0.843),
    "Empty-16x16": Level(1024, 0.057),
    "Empty-5x5": Level(100, 0.203),
    "Empty-6x6": Level(144, 0.16),
    "Empty-8x8": Level(256, 0.075),
    "Empty-Random-5x5": Level(100, 0.34),
    "Empty-Random-6x6": Level(144, 0.308),
    "Fetch-5x5-N2": Level(125, 0.283),
    "Fetch-6x6-N2": Level(180, 0.251),
    "Fetch-8x8-N3": Level(320, 0.174),
    "FourRooms": Level(100, 0.021),
    "GoToDoor-5x5": Level(100, 0.069),
    "GoToDoor-6x6": Level(144, 0.079),
    "GoToDoor-8x8": Level(256, 0.03),
    "GoToObject-6x6-N2": Level(180, 0.118),
    "GoToObject-8x8-N2": Level(320, 0.06),
    "KeyCorridorS3R1": Level(270, 0.034),
    "KeyCorridorS3R2": Level(270, 0.001),
    "KeyCorridorS3R3": Level(270, 0.0),
    "KeyCorridorS4R3": Level(480, 0.0),
    "KeyCorridorS5R3": Level(750, 0.0),
    "KeyCorridorS6R3": Level(1080, 0.0),
    "LavaCrossingS11N5": Level(484, 0.0),
    "LavaCrossingS9N1": Level(324, 0.0),
    "LavaCrossingS9N2": Level(324, 0.0),
    "LavaCrossingS9N3": Level(324, 0.0),
    "LavaGapS5": Level(100, 0.021),
    "LavaGapS6": Level(144, 0.021),
    "LavaGapS7": Level(196, 0.016),
    "LockedRoom": Level(190, 0.0),
    "MemoryS11": Level(605, 0.248),
    "MemoryS13": Level(845, 0.166),
    "MemoryS13Random": Level(845, 0.276),
    "MemoryS17Random": Level(1445, 0.294),
    "MemoryS7": Level(245, 0.256),
    "MemoryS9": Level(405, 0.203),
    "MultiRoom-N2-S4": Level(40, 0.017),
    "MultiRoom-N4-S5": Level(80, 0.0, version=1),
    "MultiRoom-N6": Level(120, 0.0),
    "ObstructedMaze-1Dl": Level(288, 0.0),
    "ObstructedMaze-1Dlh": Level(288, 0.0),
    "ObstructedMaze-1Dlhb": Level(288, 0.0),
    "ObstructedMaze-1Q": Level(720, 0.0, version=1),
    "ObstructedMaze-2Dl": Level(576, 0.018),
    "ObstructedMaze-2Dlh": Level(576, 0.007),
    "ObstructedMaze-2Dlhb": Level(576, 0.004, version=1),
    "ObstructedMaze-2Q": Level(1584, 0.011, version=1),
    "ObstructedMaze-Full": Level(3600, 0.011, version=1),
    "PutNear-6x6-N2": Level(30, 0.003),
    "PutNear-8x8-N3": Level(40, 0.0),
    "RedBlueDoors-6x6": Level(720, 0.025),
    "RedBlueDoors-8x8": Level(1280, 0.029),
    "SimpleCrossingS11N5": Level(484, 0.011),
    "SimpleCrossingS9N1": Level(324, 0.018),
    "SimpleCrossingS9N2": Level(324, 0.01),
    "SimpleCrossingS9N3": Level(324, 0.006),
    "Unlock": Level(288, 0.025),
    "UnlockPickup": Level(288, 0.0),
}
# From benchmark.md of DLR-RM/rl-baselines3-zoo at 22e3ff2, where that run has learnt anything.
EXPERT_SOURCE = "expert: one run of PPO in RL Zoo's benchmark"
EXPERT_SCORES = {
    "DoorKey-5x5": 0.964,
    "Empty-Random-5x5": 0.968,
    "FourRooms": 0.573,
    "GoToDoor-5x5": 0.525,
    "KeyCorridorS3R1": 0.949,
    "PutNear-6x6-N2": 0.612,
    "RedBlueDoors-6x6": 0.86,
    "Unlock": 0.963,
}


def gymnasium_id(name: str) -> str:
    return f"MiniGrid-{name}-v{LEVELS[name].version}"
