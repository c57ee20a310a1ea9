"""The quick checks of the manual. `tox -e manual` runs its code."""

import re
import shlex

import jsonschema
import pytest
import typer

import rlathlon
from rlathlon.cli import app
from rlathlon.common.settings.documents import read_document
from rlathlon.execution.calls import WorkerCalls
from rlathlon.tuning.files.loading import load_study
from rlathlon.tuning.files.searches import Part, split
from rlathlon.tuning.plan import StudyPlan
from tests.helpers import plan_here
from tests.manual_pages import PAGES, blocks_of


def blocks(*languages):
    return [pytest.param(block, id=page.name) for page in PAGES for block in blocks_of(page, *languages)]


@pytest.mark.parametrize("block", blocks("yaml"))
def test_suites(block, tmp_path):
    for module in (code for page in PAGES if block in blocks_of(page, "yaml") for code in blocks_of(page, "python")):
        if name := re.match(r"# (\w+\.py)\n", module):
            (tmp_path / name[1]).write_text(module)
    (tmp_path / "suite.yaml").write_text(block)
    if "trials:" in block:
        parts = split(study) if (study := load_study("suite.yaml")).settings.has_several_searches else [Part("", study)]
        *_, plan = (StudyPlan(part.study, WorkerCalls()).example for part in parts)
    else:
        plan = plan_here("suite.yaml")
    assert len(plan.specs) > 1
    schema = rlathlon.schema("study" if "trials:" in block else "suite")
    jsonschema.validate(read_document(tmp_path / "suite.yaml").data, schema)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
        return ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)]

    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_every_command_has_options_that_exist():
    code = "".join(block for page in PAGES for block in blocks_of(page, "sh", "bash")).replace("\\\n", "")
    lines = re.findall(r"^(?:\.venv/bin/)?rlathlon ([^>\n]*)", code, re.MULTILINE)
    assert len(lines) > 20
    for verb, *words in (shlex.split(line, comments=True) for line in lines):
        typer.main.get_command(app).commands[verb].make_context(verb, words)


def test_the_readme_has_every_page():
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in PAGES[0].read_text("utf-8")] == []
