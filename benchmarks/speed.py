"""rlathlon beside stock SB3, in steps per CPU second: `python -m benchmarks.speed [CASE...]`.

All get the same settings, steps, updates and seeds, on Gymnasium's own environments. Only learning is timed.
The return is the mean of the last 10 training episodes. The `ceiling` is the ratio that a learner which cost nothing
would reach. Some cases also race a loss of a user's own. `tox -e peers` adds SBX and RLtools.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from benchmarks.cases import CASES, PEER_CASES, SBX_CASES, VARIANTS
from benchmarks.measure import in_new_process

_ONE_JAX_THREAD = {"XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"}


def racers(name: str, peers_python: str | None) -> dict[str, Callable[[int], Any]]:
    race = partial(in_new_process, "benchmarks.sb3_like:race")
    found = {"rlathlon": partial(race, "rlathlon.algorithms", name), "SB3": partial(race, "stable_baselines3", name)}
    if variant := CASES[name].variant:
        found[variant] = partial(race, VARIANTS, name)
    if peers_python and name in SBX_CASES:
        found["SBX"] = partial(in_new_process, "benchmarks.peers:sbx", name, python=peers_python, **_ONE_JAX_THREAD)
    if peers_python and name in PEER_CASES:
        found["RLtools"] = partial(in_new_process, "benchmarks.peers:rltools", name, python=peers_python)
    return dict(found)


def report_case(name: str, seeds: range, peers_python: str | None) -> None:
    case, entrants = CASES[name], racers(name, peers_python)
    # Seed by seed, so that a slow spell of the machine hits all alike.
    rounds = [{library: race(seed) for library, race in entrants.items()} for seed in seeds]
    stock = median(results["SB3"]["speed"] for results in rounds)
    for library in entrants:
        speed = median(results[library]["speed"] for results in rounds)
        returns = [results[library]["return"] for results in rounds]
        reached = "-" if None in returns else f"{median(returns):.0f}"
        line = f"{name:15}{library:12}{speed:9,.0f}{speed / stock:7.1f}x{reached:>8}"
        if library == "rlathlon" and case.policy != "CnnPolicy":
            alone = in_new_process("benchmarks.sb3_like:simulator_speed", name, seeds[0])
            line += f"  ceiling {alone / stock:.1f}x"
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
    arguments = parser.parse_args()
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
