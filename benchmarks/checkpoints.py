"""What checkpoints cost, beside pickling the model and its replay as SB3 does: `python -m benchmarks.checkpoints`.

Replay is first filled with random play. Then the model trains for some seconds before each of five checkpoints, the
first of which writes everything. The share is of the default interval.
"""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.measure import in_new_process

# Algorithm, task, settings, and the transitions in replay.
CASES: list[tuple[str, str, dict[str, Any], int]] = [
    ("ppo", "box2d/LunarLander", {"n_envs": 8, "n_steps": 256, "normalize": True}, 0),
    ("ppo", "atari/Pong", {"n_envs": 8, "n_steps": 16}, 0),
    ("sac", "mujoco/Ant", {}, 100_000),
    ("dqn", "atari/Pong", {"buffer_size": 100_000}, 50_000),
]
TRAINING_SECONDS = 3


def measure(algorithm: str, task: str, params: dict[str, Any], transitions: int) -> list[float]:
    from rlathlon.adapters import find_task
    from rlathlon.tracking.run_folder import RunFolder
    from rlathlon.training.build import build_trainee
    from rlathlon.training.params.reading import resolve_settings
    from rlathlon.training.persistence.checkpoint import Checkpoint
    from rlathlon.training.persistence.checkpoint_files import CheckpointFiles

    settings = resolve_settings(algorithm, params | ({"learning_starts": transitions} if transitions else {}))
    trainee = build_trainee(find_task(task), settings, 0, ExitStack())
    model: Any = trainee.model.learn(transitions)
    with tempfile.TemporaryDirectory() as path:
        folder, seconds = RunFolder(Path(path)), []
        files = CheckpointFiles(folder)
        for _ in range(5):
            deadline = time.monotonic() + TRAINING_SECONDS
            while time.monotonic() < deadline:
                model.learn(20, reset_num_timesteps=False)
            start = time.perf_counter()
            Checkpoint.take(trainee, folder, {}).write(files, model.num_timesteps)
            seconds.append(time.perf_counter() - start)
        start = time.perf_counter()
        model.save(Path(path) / "model")
        if transitions:
            model.save_replay_buffer(Path(path) / "replay")
        return [seconds[0], median(seconds[1:]), time.perf_counter() - start]


def main() -> None:
    from rlathlon.training.spec import Checkpointing

    for algorithm, task, params, transitions in CASES:
        first, later, whole = in_new_process("benchmarks.checkpoints:measure", algorithm, task, params, transitions)
        print(
            f"{algorithm} on {task}, {transitions:,} transitions: first {first:.2f} s, then {later:.3f} s, "
            f"{later / Checkpointing.seconds:.2%} of the time (target: under 3%); SB3's save {whole:.2f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
