"""False verdicts from seeds in batches, and the bias of a sweep's headline: `python -m benchmarks.verdicts`.

All scores are simulated, with seeded generators. Seeds come 5 at a time, up to 30.
"""

import itertools
import math
from collections.abc import Callable
from statistics import fmean

import numpy as np

from rlathlon.reports.statistics.sequential import in_turn
from rlathlon.reports.statistics.summary import LEVEL
from rlathlon.reports.sweeps import choose

LOOKS = range(5, 31, 5)
Draw = Callable[[np.random.Generator, int], np.ndarray]
# Each has the mean 0 and the standard deviation 1.
SHAPES: dict[str, Draw] = {
    "Gaussian": lambda dice, count: dice.normal(size=count),
    "skewed": lambda dice, count: dice.exponential(size=count) - 1,
    "two peaks": lambda dice, count: dice.normal(dice.choice([-1, 1], count), 0.1) / math.sqrt(1.01),
}


def experiments(shapes: list[str], shifts: list[float], count: int) -> tuple[float, float, float]:
    """For algorithms with these shapes and true means: the share of experiments with any false verdict, the share
    with any interval that misses, and the mean seeds of a comparison whose two sides differ.
    """
    dice, pairs = np.random.default_rng(len(shifts)), list(itertools.combinations(range(len(shifts)), 2))
    false = missed = 0
    seeds = []
    for _ in range(count):
        scores = [SHAPES[shape](dice, LOOKS[-1]) + shift for shape, shift in zip(shapes, shifts, strict=True)]
        is_false = is_missed = False
        for a, b in pairs:
            effect, p = in_turn(((scores[a][:n], scores[b][:n]) for n in LOOKS), len(pairs) * len(LOOKS))
            truth = shifts[a] - shifts[b]
            is_false |= p < LEVEL and truth * effect.value <= 0
            is_missed |= effect.low is not None and effect.high is not None and not effect.low <= truth <= effect.high
            seeds += [effect.seeds] if truth else []
        false, missed = false + is_false, missed + is_missed
    return false / count, missed / count, fmean(seeds or [math.nan])


def sweep_bias(shape: str, cells: int, seeds: int, count: int) -> tuple[float, float, float]:
    """Where all cells are truly equal: the headline's mean, its standard error, and the best cell's mean."""
    dice, headlines, bests = np.random.default_rng(cells), [], []
    for _ in range(count):
        # Cells share their seeds, and so some of their luck.
        scores = 0.8 * SHAPES[shape](dice, cells * seeds).reshape(cells, seeds) + 0.6 * dice.normal(size=seeds)
        choosing, best = choose([dict(enumerate(row)) for row in scores.tolist()], range(seeds))
        headlines.append(np.delete(scores[best], choosing).mean())
        bests.append(scores.mean(axis=1).max())
    return fmean(headlines), float(np.std(headlines)) / math.sqrt(count), fmean(bests)


def main(count: int = 2000) -> None:
    print(f"{count:,} experiments each; at 5%, a share has a standard error of {math.sqrt(0.05 * 0.95 / count):.1%}")
    for name, algorithms in itertools.product([*SHAPES, "mixed"], (2, 3, 5)):
        shapes = [*itertools.islice(itertools.cycle(SHAPES if name == "mixed" else [name]), algorithms)]
        false, _, _ = experiments(shapes, [0] * algorithms, count)
        _, missed, seeds = experiments(shapes, [2] + [0] * (algorithms - 1), count // 4)
        line = f"{name}, {algorithms} algorithms: false verdicts {false:.1%}. With one ahead by two deviations"
        print(f"{line}, its comparisons take {seeds:.1f} seeds, and some interval misses in {missed:.1%}", flush=True)
    for shape in SHAPES:
        headline, error, best = sweep_bias(shape, 24, 5, 5 * count)
        print(
            f"{shape}, 24 equal cells on 5 seeds: headline {headline:+.3f} (error {error:.3f}), best cell {best:+.2f}"
        )


if __name__ == "__main__":
    main()
