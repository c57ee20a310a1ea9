"""rlathlon beside stock SB3, in steps per CPU second: `python -m benchmarks.speed [CASE...]`.

All get the same settings, steps, updates, seeds and environments. Only learning is timed. The return is the mean of the
last 10 training episodes. The `ceiling` is the ratio that would be reached if a step cost only its simulator, and its
matrix products at this processor's peak. Some cases also race a loss of a user's own.
`tox -e peers` adds SBX and RLtools.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from functools import cache, partial
from statistics import median
from typing import Any

from benchmarks.cases import CASES, PEER_CASES, SBX_CASES, VARIANTS
from benchmarks.measure import ONLY_AVX2, in_new_process

_ONE_JAX_THREAD = {"XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"}


def racers(name: str, peers_python: str | None) -> dict[str, Callable[[int], Any]]:
    race = partial(in_new_process, "benchmarks.sb3_like:race")
    found = {"rlathlon": partial(race, "rlathlon.algorithms", name), "SB3": partial(race, "stable_baselines3", name)}
    if variant := CASES[name].variant:
        found[variant] = partial(race, VARIANTS, name)
    if CASES[name].has_bfloat16:
        found["bfloat16"] = lambda seed: race("rlathlon.algorithms", name, seed, "bfloat16")
    if peers_python and name in SBX_CASES:
        found["SBX"] = partial(in_new_process, "benchmarks.peers:sbx", name, python=peers_python, **_ONE_JAX_THREAD)
    if peers_python and name in PEER_CASES:
        found["RLtools"] = partial(in_new_process, "benchmarks.peers:rltools", name, python=peers_python)
    return dict(found)


@cache
def peak() -> float:
    return float(in_new_process("benchmarks.ceiling:peak_flops"))


def ceiling(name: str, seed: int, stock_seconds: float) -> str:
    simulator = in_new_process("benchmarks.alone:seconds_per_step", name, seed)
    products = in_new_process("benchmarks.ceiling:arithmetic", name) / peak()
    parts = f"simulator {simulator * 1e6:.2f} µs + products {products * 1e6:.2f} µs"
    return f"ceiling {stock_seconds / (simulator + products):.1f}x ({parts})"


def report_case(name: str, seeds: range, peers_python: str | None) -> None:
    entrants = racers(name, peers_python)
    # Seed by seed, so that a slow spell of the machine hits all alike.
    rounds = [{library: race(seed) for library, race in entrants.items()} for seed in seeds]
    stock = median(results["SB3"]["speed"] for results in rounds)
    for library in entrants:
        speed = median(results[library]["speed"] for results in rounds)
        returns = [results[library]["return"] for results in rounds]
        reached = "-" if None in returns else f"{median(returns):.0f}"
        line = f"{name:15}{library:12}{speed:9,.0f}{speed / stock:7.1f}x{reached:>8}"
        if library == "rlathlon":
            line += "  " + ceiling(name, seeds[0], 1 / stock)
        print(line, flush=True)


def report_compiling(names: list[str], library: str, **environment: str) -> None:
    """One algorithm after another, as on a new machine."""
    with tempfile.TemporaryDirectory() as cache:
        build = partial(in_new_process, "benchmarks.sb3_like:building_seconds", NUMBA_CACHE_DIR=cache, **environment)
        for algorithm, name in reversed({CASES[name].algorithm: name for name in reversed(names)}.items()):
            print(f"{library}'s {algorithm}: {build(name):.1f} s at first, then {build(name):.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all")
    parser.add_argument("--seeds", type=int, default=3, help="each figure is the median over these")
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter that has sbx-rl and rltools")
    parser.add_argument("--skip-compile-times", action="store_true")
    parser.add_argument("--avx2", action="store_true", help="hold rlathlon and SB3 to a laptop's vector instructions")
    arguments = parser.parse_args()
    if arguments.avx2 and arguments.peers:
        parser.error("--avx2 cannot hold the peers")
    os.environ.update(ONLY_AVX2 if arguments.avx2 else {})
    names = arguments.cases or list(CASES)
    if unknown := set(names) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")

    print(f"{'case':15}{'library':12}{'steps/s':>9}{'x SB3':>8}{'return':>8}", flush=True)
    for name in names:
        report_case(name, range(arguments.seeds), arguments.peers)
    if not arguments.skip_compile_times:
        report_compiling(names, "rlathlon")


if __name__ == "__main__":
    main()
