"""The suites, the studies and the Python in the manual work as printed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import plan_here, study_here

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [pytest.param(block, id=page.name) for page in PAGES for block in pattern.findall(page.read_text())]


@pytest.mark.parametrize("block", blocks("yaml"))
def test_suites(block, tmp_path):
    (tmp_path / "suite.yaml").write_text(block)
    plan = study_here("suite.yaml").example if "trials:" in block else plan_here("suite.yaml")
    assert len(plan.specs) > 1


@pytest.mark.parametrize("block", blocks("python"))
def test_python(block):
    result = subprocess.run([sys.executable, "-c", block], capture_output=True, text=True)
    assert (result.returncode, "FAILED" in result.stderr) == (0, False), result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
