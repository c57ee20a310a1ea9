"""rlathlon beside stock SB3, in steps per CPU second: `python -m benchmarks.speed [CASE...]`.

Both get the same settings, steps and seeds, on Gymnasium's own environments in SB3's DummyVecEnv and Monitor.
Only `learn()` is timed. The `ceiling` is the ratio that a learner which cost nothing would reach: SB3's time over
the time that the simulator alone needs for the very actions that rlathlon took.
"""

import argparse
import importlib
import tempfile
import time
from statistics import median
from typing import Any

from benchmarks.cases import CASES, Case
from benchmarks.measure import in_new_process

LIBRARIES = {"rlathlon": "rlathlon.algorithms", "SB3": "stable_baselines3"}


def build(library: str, case: Case, seed: int, wrapper: Any = None) -> Any:
    import gymnasium as gym
    from stable_baselines3.common.env_util import make_vec_env

    # By id, make_vec_env would ask for rgb_array, and LunarLander would simulate its exhaust particles too.
    venv = make_vec_env(lambda: gym.make(case.env_id), case.n_envs, wrapper_class=wrapper)
    algorithm = getattr(importlib.import_module(LIBRARIES[library]), case.algorithm)
    return algorithm("MlpPolicy", venv, seed=seed, device="cpu", **case.settings)


def race(library: str, name: str, seed: int) -> dict[str, float]:
    case = CASES[name]
    model = build(library, case, seed)
    start = time.process_time()
    model.learn(case.steps)
    seconds = time.process_time() - start
    returns = [episode["r"] for episode in model.ep_info_buffer][-20:]
    return {"speed": model.num_timesteps / seconds, "return": sum(returns) / len(returns)}


def simulator_speed(name: str, seed: int) -> float:
    import gymnasium as gym

    class Recording(gym.ActionWrapper[Any, Any, Any]):
        def __init__(self, env: gym.Env[Any, Any]) -> None:
            super().__init__(env)
            self.taken: list[Any] = []

        def action(self, action: Any) -> Any:
            self.taken.append(action)
            return action

    case = CASES[name]
    model = build("rlathlon", case, seed, Recording).learn(case.steps)
    seconds = 0.0
    for index, actions in enumerate(model.env.get_attr("taken")):
        env = gym.make(case.env_id)
        env.reset(seed=seed + index)
        start = time.process_time()
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        seconds += time.process_time() - start
    return float(model.num_timesteps / seconds)


def building_seconds(name: str) -> float:
    """What our first model costs beyond SB3's: importing numba, and compiling or loading the kernels."""
    build("SB3", CASES[name], 0)
    start = time.perf_counter()  # not CPU time: compiling happens in another process
    build("rlathlon", CASES[name], 0)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all")
    parser.add_argument("--seeds", type=int, default=3, help="each figure is the median over these")
    arguments = parser.parse_args()
    names, seeds = arguments.cases or list(CASES), range(arguments.seeds)
    if unknown := set(names) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")

    for name in {CASES[name].algorithm: name for name in names}.values():
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (
                in_new_process("benchmarks.speed:building_seconds", name, NUMBA_CACHE_DIR=cache) for _ in range(2)
            )
        print(f"{CASES[name].algorithm}: {cold:.1f} s to compile once, then {warm:.1f} s to load; not counted below")

    print(
        f"{'case':16}{'rlathlon':>10}{'SB3':>8}{'ratio':>8}{'target':>8}{'ceiling':>9}  return: rlathlon, SB3",
        flush=True,
    )
    for name in names:
        runs = [
            {library: in_new_process("benchmarks.speed:race", library, name, seed) for library in LIBRARIES}
            for seed in seeds
        ]
        (ours, stock), returns = (
            [median(run[library][key] for run in runs) for library in LIBRARIES] for key in ("speed", "return")
        )
        ceiling = median(in_new_process("benchmarks.speed:simulator_speed", name, seed) for seed in seeds) / stock
        print(
            f"{name:16}{ours:10,.0f}{stock:8,.0f}{ours / stock:7.1f}x{CASES[name].target:7.1f}x{ceiling:8.1f}x"
            f"  {returns[0]:.0f}, {returns[1]:.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
