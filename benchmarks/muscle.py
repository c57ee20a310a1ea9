"""What surrounds OpenSim's integration: `python -m benchmarks.muscle [layer] [actors] [memory]`.

`actors` measures wall time, so it needs two idle cores.
"""

import argparse
import time
from functools import partial
from typing import Any

import numpy as np
import psutil
from stable_baselines3.common.callbacks import BaseCallback

import rlathlon
from benchmarks.measure import in_new_process
from rlathlon.algorithms import ParallelDDPG

FAST = {"integrator": "SemiExplicitEuler2", "accuracy": 1e-2}
PAUSED = {"gradient_steps": 0, "max_updates_per_step": 0, "test_episodes": 0, "learning_starts": 0, "buffer_size": 1000}


def paused_learner(task: str, options: dict[str, Any], **arguments: Any) -> ParallelDDPG:
    make = partial(rlathlon.make, task, **options)
    settings = PAUSED | {"policy_kwargs": {"net_arch": [64, 64]}, "layer_norm": True, "seed": 0} | arguments
    return ParallelDDPG("MlpPolicy", make(), env_factory=make, **settings)


def layer_cost(task: str, options: dict[str, Any], steps: int) -> tuple[float, float]:
    """Frames per CPU second, and all else that collecting costs, as a share of the time in `Manager.integrate`."""
    from rlathlon.envs_custom.muscle.opensim_body import opensim

    spent, integrate = [], opensim().Manager.integrate

    def timed(manager: Any, end: float) -> Any:
        start = time.process_time()
        state = integrate(manager, end)
        spent.append(time.process_time() - start)
        return state

    model = paused_learner(task, options).learn(2)
    opensim().Manager.integrate, start = timed, time.process_time()
    model.learn(steps)
    total = time.process_time() - start
    return len(spent) / total, total / sum(spent) - 1


class Episodes(BaseCallback):
    """At the end of each: the time, the steps so far, and the resident megabytes."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.ends, self._count = list[tuple[float, int, float]](), count

    def _on_step(self) -> bool:
        if self.locals["dones"][0]:
            self.ends.append((time.monotonic(), self.num_timesteps, psutil.Process().memory_info().rss / 1e6))
        return len(self.ends) < self._count


def collection_speed(actors: int) -> float:
    """Steps per second, once every actor has started."""
    paused_learner("muscle/Run", FAST, n_actors=actors, in_process=False).learn(10**6, seen := Episodes(40 * actors))
    (start, first, _), (end, last, _) = seen.ends[5 * actors], seen.ends[-1]
    return (last - first) / (end - start)


def memory(episodes: int) -> list[float]:
    """The mean of each 50 episodes. Each puts up new obstacles, and every 100th gets a new simulator."""
    paused_learner("muscle/Run", FAST).learn(10**6, seen := Episodes(episodes))
    return np.reshape([megabytes for *_, megabytes in seen.ends], (-1, 50)).mean(axis=1).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parts = parser.parse_args().parts or ["layer", "actors", "memory"]
    if "layer" in parts:
        for task, steps in (("muscle/Run", 200), ("muscle/Prosthetics", 300)):
            for options in ({}, FAST):
                speed, share = in_new_process("benchmarks.muscle:layer_cost", task, options, steps)
                print(f"{task} {options}: {speed:.0f} frames per CPU second, our layer +{share:.1%}", flush=True)
    if "actors" in parts:
        one, two = (in_new_process("benchmarks.muscle:collection_speed", actors) for actors in (1, 2))
        print(f"1 actor: {one:.1f} steps per second; 2 actors: {two:.1f}, or {two / one:.2f}x", flush=True)
    if "memory" in parts:
        sizes = in_new_process("benchmarks.muscle:memory", 300)
        print("MB, by 50 episodes:", ", ".join(f"{size:.1f}" for size in sizes))


if __name__ == "__main__":
    main()
