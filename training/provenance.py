"""Where a run came from. This is recorded, not hashed."""

import platform
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

_PACKAGES = ("rlathlon", "stable-baselines3", "sb3-contrib", "gymnasium", "torch", "numba", "numpy", "mlflow")


def git_state(folder: Path) -> dict[str, Any] | None:
    """The commit of the repository that holds `folder`, and whether its tracked files have changed since."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", *arguments]
        ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True, timeout=20)
        return ended.stdout.strip()

    try:
        return {"commit": git("rev-parse", "HEAD"), "dirty": bool(git("status", "--porcelain", "--untracked-files=no"))}
    except (OSError, subprocess.SubprocessError, UnicodeDecodeError):
        return None


@cache
def machine() -> dict[str, Any]:
    versions = {"python": platform.python_version()} | {package: metadata.version(package) for package in _PACKAGES}
    return {"versions": versions, "platform": platform.platform(), "processor": _processor()}


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
