"""The core, with no extra, installed as a user would and then made read-only: `tox -e installs`. Linux only."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
READ_ONLY = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && ! touch "$0/x" 2>/dev/null && exec "$@"'


def run(*command, **keywords):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **keywords)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    """From a source distribution of the last commit, so that no stray file can help."""
    run("git", "clone", "--quiet", ROOT, folder / "clone")
    run(sys.executable, "-m", "build", "--outdir", folder, folder / "clone")
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize(("python", "source"), [("python3.11", "wheel"), ("python3.12", "git")])
def test_the_quickstart(python, source, tmp_path):
    run(python, "-m", "venv", venv := tmp_path / "venv")
    wanted = wheel(tmp_path) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(venv / "bin/pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt", wanted)
    assert next(venv.glob("lib/*/site-packages/rlathlon")).joinpath("py.typed").exists()

    def rlathlon(*arguments):
        home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home/cache")}
        confined = ["unshare", "--map-root-user", "--mount", "sh", "-c", READ_ONLY, venv]
        return json.loads(run(*confined, venv / "bin/rlathlon", *arguments, "--json", env=os.environ | home))

    rows = rlathlon("run", "quickstart")
    assert {(row["state"], row["backend"]) for row in rows} == {("done", "compiled")}
    assert min(row["score"] for row in rows if (row["task"], row["algorithm"]) == ("classic/CartPole", "ppo")) > 200
    assert list(tmp_path.glob("runs/reports/quickstart-*/figures/*.pdf"))
    assert {row["state"] for row in rlathlon("run", "smoke")} == {"done"}
