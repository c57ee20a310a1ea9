"""OMPO's and DARC's updates on the tape beside their torch path, per CPU second: `python -m benchmarks.paths`.

No library has them, so the peer is our own torch code, on the same model and data, on one thread.
"""

import logging
import time
from statistics import median

from benchmarks.measure import in_new_process

ROUNDS = 5


def updates_per_second(algorithm: str, width: int) -> list[float]:
    """On the tape, and in torch. OMPO's discriminator learns only now and then, and is left out."""
    import rlathlon
    from rlathlon import algorithms

    logging.disable()
    models = [
        getattr(algorithms, algorithm)(
            "MlpPolicy", rlathlon.make("transfer/Hopper"), source_env=rlathlon.make("transfer/Hopper", domain="source"),
            source_ratio=1, policy_kwargs={"net_arch": [width, width]}, seed=0,
        ).learn(1000)
        for _ in range(2)
    ]  # fmt: skip
    models[1].eager = True
    assert [model.backend for model in models] == ["compiled", "torch"]

    def timed(index: int, updates: int = 60) -> float:
        start = time.process_time()
        models[index].train(updates, 256)
        return updates / (time.process_time() - start)

    rounds = [(timed(0), timed(1)) for _ in range(ROUNDS + 1)][1:]
    return [median(speeds) for speeds in zip(*rounds, strict=True)]


def main() -> None:
    for algorithm in ("OMPO", "DARC"):
        for width in (64, 256):
            tape, torch = in_new_process("benchmarks.paths:updates_per_second", algorithm, width)
            print(f"{algorithm} {width}x{width}: tape {tape:,.0f}, torch {torch:,.0f}, {tape / torch:.1f}x")


if __name__ == "__main__":
    main()
