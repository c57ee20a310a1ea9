"""The manual's Python and its `sh` blocks work as printed: `tox -e manual`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import rlathlon
from tests.manual_pages import PAGES, blocks_of

SOME_RUN = "3fa2"


def run(*command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert (result.returncode, "FAILED" in result.stderr) == (0, False), result.stderr


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks_of(page, "sh", "python")], ids=lambda page: page.name
)
def test_page(page):
    for block in blocks_of(page, "yaml", "python"):
        if named := re.match(r"# (\w+\.(yaml|py))\n", block):
            Path(named[1]).write_text(block)
    script = "".join(blocks_of(page, "sh"))
    if SOME_RUN in script:
        [run_id] = rlathlon.train("ppo", "classic/Pendulum", steps=4096, progress=False)["id"]
        script = script.replace(SOME_RUN, run_id[:4])
    run("bash", "-e", "-c", script)
    for block in blocks_of(page, "python"):
        run(sys.executable, "-c", block)
