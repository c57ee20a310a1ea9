"""Small differences in speed, on Linux: `python -m benchmarks.duel [--beside COMMIT] [CASE...]`.

Two processes learn at the same time on one core, so a slow spell of the machine hits both alike. A user's own loss
meets its base, and with `--beside`, this commit meets an earlier one. Each figure is a ratio of speeds, for one seed.
"""

import argparse
import os
import subprocess
import sys
import time

from benchmarks.cases import CASES, VARIANTS
from benchmarks.earlier import checked_out
from benchmarks.measure import ONE_THREAD
from benchmarks.speed import report_compiling

OURS, SEEDS = "rlathlon.algorithms", 3


def learn_when_told(library: str, name: str) -> None:
    from benchmarks.sb3_like import build

    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    for seed in range(SEEDS):
        model = build(library, CASES[name], seed)
        input("ready\n")
        start = time.process_time()
        model.learn(CASES[name].steps)
        print(time.process_time() - start)


def started(library: str, name: str, **environment: str) -> subprocess.Popen:
    code = f"import benchmarks.duel as duel; duel.learn_when_told({library!r}, {name!r})"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    return subprocess.Popen([sys.executable, "-u", "-c", code], env=os.environ | ONE_THREAD | environment, **pipes)


def duel(challenger: subprocess.Popen, holder: subprocess.Popen) -> str:
    ratios = []
    with challenger, holder:
        for _ in range(SEEDS):
            assert [side.stdout.readline() for side in (challenger, holder)] == ["ready\n"] * 2
            for side in (challenger, holder):
                side.stdin.write("\n")
            ratios.append(float(holder.stdout.readline()) / float(challenger.stdout.readline()))
    return ", ".join(f"{ratio:.2f}" for ratio in ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: those that have a loss of a user's own")
    parser.add_argument("--beside", metavar="COMMIT", help="it must have the cases' algorithms")
    arguments = parser.parse_args()
    names = arguments.cases or [name for name, case in CASES.items() if case.variant]
    for name in (name for name in names if CASES[name].variant):
        print(f"{CASES[name].variant} over {name}: {duel(started(VARIANTS, name), started(OURS, name))}", flush=True)
    if arguments.beside:
        with checked_out(arguments.beside) as earlier:
            for name in names:
                ratios = duel(started(OURS, name), started(OURS, name, PYTHONPATH=earlier))
                print(f"{name} over {arguments.beside}: {ratios}", flush=True)
            report_compiling(names, arguments.beside, PYTHONPATH=earlier)


if __name__ == "__main__":
    main()
