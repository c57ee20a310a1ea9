"""Compiles the robot on first use. It is cached only once it has read known values out of TORCS."""

import hashlib
import math
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import platformdirs

from rlathlon.common.errors import InputError, ServerError
from rlathlon.envs_custom.torcs.installation import NO_COMPILER, OTHER_WAY, Installation, compiler

_SOURCE = Path(__file__).with_name("robot.c")
_LAYOUT_SETTERS = ("torcs-bin", "lib/libraceengine.so", "modules/simu/simuv2.so", "modules/track/track.so")
_PROBED_TRACK, _STEER_LOCK, _PROBE_SECONDS = "g-track-1", math.radians(21), 60.0


def robot_obstacle(installation: Installation) -> str | None:
    return installation.obstacle() or (None if compiler() or _cached(installation).exists() else NO_COMPILER)


def robot_library(installation: Installation) -> Path:
    """Raises InputError."""
    if obstacle := robot_obstacle(installation):
        raise InputError(obstacle)
    if not (library := _cached(installation)).exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            _compile(built := Path(folder) / library.name)
            _probe(installation, built)
            built.replace(library)
    return library


def _cached(installation: Installation) -> Path:
    return platformdirs.user_cache_path("rlathlon") / "torcs" / f"robot-{_digest(installation)}.so"


def _digest(installation: Installation) -> str:
    files = [_SOURCE, *(installation.programs / name for name in _LAYOUT_SETTERS)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files if path.exists())).hexdigest()[:16]


def _compile(library: Path) -> None:
    # Without fused multiply-adds, every compiler gives the same readings.
    flags = ["-O2", "-shared", "-fPIC", "-fno-strict-aliasing", "-ffp-contract=off"]
    command = [str(compiler()), *flags, "-o", str(library), str(_SOURCE), "-lm"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        cause = next((line for line in result.stderr.splitlines() if "error" in line), result.stderr.strip()[-200:])
        raise InputError(f"{_SOURCE}: does not compile ({cause}). Run `sudo apt install gcc libc6-dev`.")


def _probe(installation: Installation, library: Path) -> None:
    from rlathlon.envs_custom.torcs.connection import Connection, Grid
    from rlathlon.envs_custom.torcs.sensors import RANGES, TRACK_POSITION

    try:
        with closing(Connection(installation, library, _PROBED_TRACK, 0, _PROBE_SECONDS)) as connection:
            report, track = connection.start(Grid(25.0, rows=2), [-90.0, *[0.0] * 17, 90.0]), connection.track
    except ServerError as error:
        raise InputError(f"{installation.binary}: {error} {OTHER_WAY}") from error
    left, *_, right = report.sensors[RANGES]
    for name, found, known in (
        ("steer lock", report.steer_lock, _STEER_LOCK),
        ("place on the grid", report.from_line, track.length - 25),
        ("place across the track", report.sensors[TRACK_POSITION], 1 / 3),
        ("track width by the range finders", left + right, track.width),
    ):
        if not math.isclose(found, known, rel_tol=0.01):
            problem = f"is not laid out as our robot expects: the {name} reads {found:.4g}, not {known:.4g}."
            raise InputError(f"{installation.binary}: {problem} {OTHER_WAY}")
