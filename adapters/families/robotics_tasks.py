"""Gymnasium-Robotics' goal tasks and their reference scores. Listing them here spares `rlathlon list` the import."""

from typing import NamedTuple

from rlathlon.adapters.families.robotics_options import GoalOptions


class Entry(NamedTuple):
    version: int
    time_limit: int
    random_score: float


# Random play's means are from `python -m benchmarks.baselines --random-only`: of 100 episodes for Fetch, 50 for the
# point, 20 for the hand and 5 for the ant.
TASKS = {
    "FetchReach": Entry(4, 50, -49.4),
    "FetchPush": Entry(4, 50, -47.5),
    "FetchSlide": Entry(4, 50, -50.0),
    "FetchPickAndPlace": Entry(4, 50, -49.0),
    "HandReach": Entry(3, 50, -50.0),
    "HandManipulateBlock": Entry(1, 100, -100.0),
    "HandManipulateBlockRotateZ": Entry(1, 100, -99.3),
    "HandManipulateBlockRotateParallel": Entry(1, 100, -100.0),
    "HandManipulateBlockRotateXYZ": Entry(1, 100, -100.0),
    "HandManipulateEgg": Entry(1, 100, -100.0),
    "HandManipulateEggRotate": Entry(1, 100, -100.0),
    "HandManipulatePen": Entry(1, 100, -100.0),
    "HandManipulatePenRotate": Entry(1, 100, -100.0),
    "PointMaze_UMaze": Entry(3, 300, 17.2),
    "PointMaze_Open": Entry(3, 300, 10.3),
    "PointMaze_Open_Diverse_G": Entry(3, 300, 7.1),
    "PointMaze_Open_Diverse_GR": Entry(3, 300, 10.3),
    "PointMaze_Medium": Entry(3, 600, 14.9),
    "PointMaze_Medium_Diverse_G": Entry(3, 600, 1.9),
    "PointMaze_Medium_Diverse_GR": Entry(3, 600, 0.0),
    "PointMaze_Large": Entry(3, 800, 13.7),
    "PointMaze_Large_Diverse_G": Entry(3, 800, 3.5),
    "PointMaze_Large_Diverse_GR": Entry(3, 800, 5.7),
    "AntMaze_UMaze": Entry(5, 700, 0.0),
    "AntMaze_Open": Entry(5, 700, 0.0),
    "AntMaze_Open_Diverse_G": Entry(5, 700, 0.0),
    "AntMaze_Open_Diverse_GR": Entry(5, 700, 0.0),
    "AntMaze_Medium": Entry(5, 1000, 0.0),
    "AntMaze_Medium_Diverse_G": Entry(5, 1000, 0.0),
    "AntMaze_Medium_Diverse_GR": Entry(5, 1000, 0.0),
    "AntMaze_Large": Entry(5, 1000, 0.0),
    "AntMaze_Large_Diverse_G": Entry(5, 1000, 0.0),
    "AntMaze_Large_Diverse_GR": Entry(5, 1000, 0.0),
}
# From benchmark.md of DLR-RM/rl-baselines3-zoo at 22e3ff2.
EXPERT_SOURCE = "expert: one run of TQC with HER on version 1, in RL Zoo's benchmark"
EXPERT_SCORES = {"FetchReach": -1.659, "FetchPush": -8.799, "FetchSlide": -29.21, "FetchPickAndPlace": -9.331}


def gymnasium_id(name: str, options: GoalOptions) -> str:
    return f"{name}{options.id_suffix()}-v{TASKS[name].version}"
