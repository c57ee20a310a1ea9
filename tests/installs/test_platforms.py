"""What `make demo` and `make test` install exists for each supported system: `tox -e platforms`."""

import os
import subprocess
from pathlib import Path

import pytest

SYSTEMS = [
    ("x86_64-manylinux_2_28", ""),
    ("aarch64-manylinux_2_28", ""),
    ("x86_64-pc-windows-msvc", ""),
    *(("aarch64-apple-darwin", release) for release in ("13.0", "14.0", "15.0")),
]
# These come as source. Only the first needs a compiler.
SOURCES = ("box2d-py", "moviepy", "rliable")


@pytest.mark.parametrize("extra", [[], ["--extra", "dev"]], ids=["demo", "dev"])
@pytest.mark.parametrize("python", ["3.11", "3.13", "3.14"])
@pytest.mark.parametrize(("system", "macos"), SYSTEMS)
def test_every_package_has_a_wheel(system, macos, python, extra):
    command = ["uv", "pip", "compile", "--quiet", "pyproject.toml", "--constraint", "constraints.txt", *extra]
    command += ["--python-version", python, "--python-platform", system, "--only-binary", ":all:"]
    command += [word for package in SOURCES for word in ("--no-binary", package)]
    environment = os.environ | ({"MACOSX_DEPLOYMENT_TARGET": macos} if macos else {})
    resolved = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert resolved.returncode == 0, resolved.stderr
    assert ("box2d-py==" in resolved.stdout) == (python == "3.14" or system.startswith("aarch64-manylinux"))
