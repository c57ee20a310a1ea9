"""Puts our environments into Gymnasium's registry, without importing them, or Gymnasium before it is needed."""

from typing import Any

import wrapt

PLE_GAMES = ("Catcher", "FlappyBird", "Pixelcopter", "Pong", "Snake")
TRANSFER_ROBOTS = tuple(robot + kind for kind in ("", "Drift") for robot in ("Hopper", "Walker2d", "Ant", "Humanoid"))
MUSCLE_TASKS = ("Elbow", "Prosthetics", "Run", "Walk")
MALMO_TASKS = ("CliffWalking", "HillDescent", "Maze", "Mission")
GRID_TASKS = ("LavaWorld",)
TORCS_FRAMES = 6000  # two minutes: a lap of g-track-1 at 60 km/h
_PLE_TIME_LIMIT = 10_000  # five and a half minutes of play
_GRID_TIME_LIMIT = 100
_ICY_ROAD_TIME_LIMIT = 20
_ROBOT_TIME_LIMIT = 1000  # as Gymnasium's


def gymnasium_id(name: str) -> str:
    return f"rlathlon/{name}-v0"


def register() -> None:
    import gymnasium as gym

    def add(name: str, path: str, time_limit: int | None, **arguments: Any) -> None:
        if gymnasium_id(name) not in gym.registry:
            gym.register(gymnasium_id(name), f"{__package__}.{path}", max_episode_steps=time_limit, kwargs=arguments)

    for name in PLE_GAMES:
        add(name, f"ple:{name}", _PLE_TIME_LIMIT)
    for name in TRANSFER_ROBOTS:
        robot = name.removesuffix("Drift")
        add(name, f"transfer.robots:{robot}", _ROBOT_TIME_LIMIT, drifts=name != robot)
    add("IcyRoad", "transfer.icy_road:IcyRoad", _ICY_ROAD_TIME_LIMIT)
    for name in MUSCLE_TASKS:
        add(name, f"muscle:{name}", None)  # they count frames by themselves, whatever the frame skip
    for name in GRID_TASKS:
        add(name, f"grid.lava_world:{name}", _GRID_TIME_LIMIT)
    for name in MALMO_TASKS:
        add(name, f"malmo.{'hill_descent' if name == 'HillDescent' else 'env'}:{name}", None)
    add("Torcs", "torcs.env:Torcs", TORCS_FRAMES)


def register_with_gymnasium() -> None:
    """Now, or as soon as it is imported. That takes twice as long as all of `rlathlon --help`."""
    wrapt.register_post_import_hook(lambda _: register(), "gymnasium")
