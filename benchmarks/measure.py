"""Runs a measurement in a new process on one thread, so that no library warms or crowds another."""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Callable
from typing import Any

RLATHLON = [sys.executable, "-P", "-m", "rlathlon"]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Holds numba and torch to the vector instructions of a usual laptop. The caches and the clock stay this machine's.
ONLY_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


def in_new_process(function: str, *arguments: Any, python: str = sys.executable, **environment: str) -> Any:
    """Call `module:function`. Its arguments and its result travel as JSON."""
    module, name = function.split(":")
    code = f"import json, sys, {module} as m; print('\\n' + json.dumps(m.{name}(*json.loads(sys.argv[1]))))"
    command = [python, "-c", code, json.dumps(arguments)]
    result = subprocess.run(command, env=os.environ | ONE_THREAD | environment, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{function}{arguments} failed:\n{result.stderr[-3000:]}")
    return json.loads(result.stdout.splitlines()[-1])


def with_cpu_seconds(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Its result, and the time of the processes that it has started and waited for."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = used()
    return function(*arguments), used() - start
