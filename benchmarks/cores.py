"""What a second core gives one run on Pong: `python -m benchmarks.cores`. The machine must have two that are idle.

Each figure is the median of 3 rounds, in steps per second on the clock. Only learning is timed.
"""

import time
from contextlib import ExitStack
from statistics import median
from typing import Any

from benchmarks.measure import in_new_process

# The suite's entry, and the steps that are timed.
ENTRIES: dict[str, tuple[dict[str, Any], int]] = {
    "PPO": ({"id": "ppo"}, 4096),
    "PPO for laptops": ({"id": "ppo", "preset": "laptop"}, 8192),
    "DQN": ({"id": "dqn", "params": {"learning_starts": 0, "buffer_size": 10_000}}, 1200),
}


def speed(name: str, cores: int) -> float:
    import torch

    from rlathlon.execution.calls import WorkerCalls
    from rlathlon.suites.files.loading import load_suite
    from rlathlon.suites.planning.plan import make_plan
    from rlathlon.training.build import build_trainee
    from rlathlon.training.params.reading import resolve_settings

    entry, steps = ENTRIES[name]
    suite = load_suite({"tasks": "atari/Pong", "algorithms": entry, "steps": steps})
    [spec] = make_plan(suite, WorkerCalls()).specs.values()
    torch.set_num_threads(cores)
    with ExitStack() as cleanup:
        settings = resolve_settings(spec.setup.algorithm, spec.setup.params)
        model = build_trainee(spec.task, settings, 0, cleanup, cores=cores).model
        model.learn(steps // 4)  # the first update is repeated in torch
        start, before = time.perf_counter(), model.num_timesteps
        model.learn(steps, reset_num_timesteps=False)
        return (model.num_timesteps - before) / (time.perf_counter() - start)


def main() -> None:
    for name in ENTRIES:
        rounds = [[in_new_process("benchmarks.cores:speed", name, cores) for cores in (1, 2)] for _ in range(3)]
        one, two = map(median, zip(*rounds, strict=True))
        print(f"{name}: {one:,.0f} on one core, {two:,.0f} on two, {two / one:.2f} times as many", flush=True)


if __name__ == "__main__":
    main()
