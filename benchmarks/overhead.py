"""What rlathlon costs around the learner: `python -m benchmarks.overhead [PART...]`."""

import argparse
import contextlib
import importlib
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil

from benchmarks.measure import RLATHLON, in_new_process, with_cpu_seconds


def vec_env() -> None:
    import gymnasium as gym
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    import rlathlon

    def microseconds(step: Callable[[Any], Any], actions: np.ndarray) -> float:
        start = time.process_time()
        for action in actions:
            step(action)
        return (time.process_time() - start) / actions.size * 1e6

    def step_alone(action: Any) -> None:
        _, _, terminated, truncated, _ = alone.step(action)
        if terminated or truncated:
            alone.reset()

    print("Microseconds per env step on top of gym.make('CartPole-v1'), with random actions (target: under 5)")
    alone = gym.make("CartPole-v1")
    alone.reset(seed=0)
    for n_envs, normalize in ((1, False), (1, True), (16, False), (16, True)):
        ours = rlathlon.make_vec("classic/CartPole", n_envs, 0, normalize=normalize)
        stock: Any = make_vec_env(lambda: gym.make("CartPole-v1"), n_envs, 0)
        stock = VecNormalize(stock) if normalize else stock
        actions = np.random.default_rng(0).integers(2, size=(4_000 // n_envs, n_envs))
        ours.reset(), stock.reset()
        rounds = [
            (
                microseconds(step_alone, actions.ravel()),
                microseconds(ours.step, actions),
                microseconds(stock.step, actions),
            )
            for _ in range(40)
        ]
        # The quickest round of each is the one least disturbed by other work on the machine.
        simulator, *wrapped = np.min(rounds, axis=0)
        extra_ours, extra_stock = np.subtract(wrapped, simulator)
        print(f"  {n_envs:2} envs, normalize={normalize!s:5}: rlathlon {extra_ours:.1f}, SB3 {extra_stock:.1f}")


def bare_class(task: str, steps: int) -> None:
    """The very run that `rlathlon train` makes, with nothing around it."""
    import rlathlon
    from rlathlon.suites.presets import find_preset
    from rlathlon.training.build import build_model
    from rlathlon.training.params.reading import resolve_settings

    settings = resolve_settings("ppo", find_preset("ppo", [task])[1])
    normalize = asdict(settings.normalization) if settings.normalization else False
    venv = rlathlon.make_vec(task, settings.runner.n_envs, normalize=normalize)
    build_model(settings, venv, 0).learn(steps)


def runner(steps: int = 1_000_000, repeats: int = 3) -> None:
    def timed(function: Callable[..., Any], *arguments: Any) -> np.ndarray:
        def now() -> np.ndarray:
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])

        start = now()
        function(*arguments)
        return np.subtract(now(), start)

    def train(task: str, budget: int) -> None:
        with tempfile.TemporaryDirectory() as store:
            command = [*RLATHLON, "train", "ppo", task, "--steps", str(budget), "--store", store]
            subprocess.run(command, check=True, capture_output=True)

    print(f"`rlathlon train` in a new store, beside the bare class: whole processes, {steps:,} steps (target: 20%)")
    for task in ("classic/CartPole", "box2d/LunarLander"):
        train(task, 1)  # compiles
        pairs = [
            (timed(train, task, steps), timed(in_new_process, "benchmarks.overhead:bare_class", task, steps))
            for _ in range(repeats)
        ]
        ours, bare = np.median(pairs, axis=0)
        for clock, index in (("wall", 0), ("CPU", 1)):
            extra = ours[index] / bare[index] - 1
            print(f"  {task} {clock}: {ours[index]:.1f} s beside {bare[index]:.1f} s, {extra:+.0%}")


def short_runs(seeds: int = 25) -> None:
    algorithms = ["ppo", "a2c", "dqn", {"id": "ppo", "label": "ppo with entropy", "params": {"ent_coef": 0.01}}]
    suite = {"tasks": ["classic/CartPole", "classic/Acrobot"], "algorithms": algorithms, "steps": 2560}
    with tempfile.TemporaryDirectory() as folder:

        def run(store: str, seeds: int) -> Any:
            (file := Path(folder, "short.json")).write_text(json.dumps(suite | {"seeds": seeds}))
            command = [*RLATHLON, "run", str(file), f"--store={folder}/{store}", "--tracking-uri=store", "--json"]
            return json.loads(subprocess.run([*command, "--jobs=1"], check=True, capture_output=True).stdout)

        run("compiling", 1)
        rows, seconds = with_cpu_seconds(run, "timed", seeds)
        began = time.perf_counter()
        _, repeating = with_cpu_seconds(run, "timed", seeds)
        waited = time.perf_counter() - began
    learning = sum(row["cpu_seconds"] for row in rows) / len(rows)
    print(f"A suite of {len(rows)} runs of 2,560 steps on CartPole and Acrobot, with MLflow and its report")
    print(f"  {seconds / len(rows):.2f} CPU s a run, of which {learning:.2f} learning and simulating")
    print(f"  repeating it when it is finished: {waited:.1f} s, or {repeating:.1f} CPU s")


def start_up() -> None:
    def seconds(command: list[str]) -> float:
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start

    print("Seconds to answer (target: under 0.5)")
    commands = {"python, importing SB3": [sys.executable, "-c", "import stable_baselines3"]}
    commands |= {
        words: [*RLATHLON, *words.split()] for words in ("--help", "list tasks", "list algorithms", "list suites")
    }
    for name, command in commands.items():
        print(f"  {name}: {median(seconds(command) for _ in range(5)):.2f}")


def memory() -> None:
    def peak_megabytes(algorithm: str, task: str, cache: str) -> float:
        peak = 0
        with tempfile.TemporaryDirectory() as store:
            command = [*RLATHLON, "train", algorithm, task, "--steps", "10.5k", "--store", store]
            environment = psutil.Process().environ() | {"NUMBA_CACHE_DIR": cache}
            process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            while process.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    peak = max([peak, *(child.memory_info().rss for child in process.children(recursive=True))])
                time.sleep(0.01)
        assert process.returncode == 0
        return peak / 1e6

    print("A worker's peak resident memory in MB (target: under 600)")
    for name, task in (("ppo", "classic/CartPole"), ("ppo", "mujoco/Humanoid"), ("sac", "mujoco/Hopper")):
        with tempfile.TemporaryDirectory() as cache:
            first, later, stock = (peak_megabytes(algorithm, task, cache) for algorithm in (name, name, f"sb3:{name}"))
        print(f"  {name} on {task}: {later:.0f}; {first:.0f} with nothing compiled yet; stock SB3 {stock:.0f}")


def replay_megabytes(library: str, transitions: int) -> float:
    import rlathlon

    venv = rlathlon.make_vec("atari/Breakout", seed=0)
    model = importlib.import_module(library).DQN("CnnPolicy", venv, buffer_size=transitions, learning_starts=10**9)
    before = psutil.Process().memory_info().rss
    model.learn(transitions)
    return float(psutil.Process().memory_info().rss - before) / 1e6


def replay() -> None:
    ours = in_new_process("benchmarks.overhead:replay_megabytes", "rlathlon.algorithms", 100_000)
    stock = in_new_process("benchmarks.overhead:replay_megabytes", "stable_baselines3", 10_000)
    print(f"Resident MB for Breakout replay: {ours:.0f} for 100,000 transitions (target: under 900)")
    print(f"  SB3: {stock:.0f} for 10,000, which is {10 * stock / ours:.1f} times as much a transition")


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        "vec-env": vec_env,
        "runner": runner,
        "short-runs": short_runs,
        "start-up": start_up,
        "memory": memory,
        "replay": replay,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}; default: all")
    for name in parser.parse_args().parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
