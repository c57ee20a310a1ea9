"""An earlier commit of rlathlon, for a benchmark to race against."""

import io
import subprocess
import tarfile
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def checked_out(commit: str) -> Iterator[str]:
    """A folder for PYTHONPATH, with that commit in its installed layout."""
    archive = subprocess.run(["git", "archive", commit], capture_output=True, check=True).stdout
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(source := Path(folder, "source"), filter="data")
        layout = tomllib.loads((source / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
        for package, place in sorted(layout.items()):
            (source / place).rename(Path(folder, *package.split(".")))
        yield folder
