"""The quick checks of the manual. `tox -e manual` runs its code."""

import inspect
import re
import shlex

import jsonschema
import pytest
import typer

import rlathlon
import rlathlon.algorithms
import rlathlon.simulators
import rlathlon.wrappers
from docs.generate import refreshed
from rlathlon.cli import app
from rlathlon.common.settings.documents import read_document
from rlathlon.execution.calls import WorkerCalls
from rlathlon.tuning.files.loading import load_study
from rlathlon.tuning.files.searches import Part, split
from rlathlon.tuning.plan import StudyPlan
from tests.helpers import plan_here
from tests.manual_pages import PAGES, ROOT, blocks_of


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_generated_tables_are_up_to_date(page):
    text = page.read_text("utf-8")
    assert refreshed(text) == text, "run `make docs`"


@pytest.mark.parametrize("module", [rlathlon, rlathlon.algorithms, rlathlon.simulators, rlathlon.wrappers])
def test_every_public_name_has_a_docstring_and_is_in_the_reference(module):
    reference = (ROOT / "docs/reference/python.md").read_text("utf-8")
    for name in module.__all__:
        assert f"::: {module.__name__}.{name}\n" in reference
        public = getattr(module, name)
        assert public.__doc__, name
        ours = [base for base in getattr(public, "__mro__", ()) if base.__module__.startswith("rlathlon")]
        methods = {key for base in ours for key, each in vars(base).items() if inspect.isfunction(each)}
        assert [key for key in methods if key[0] != "_" and not inspect.getdoc(getattr(public, key))] == [], name


def test_the_citation_and_the_changelog_have_this_version():
    assert read_document(ROOT / "CITATION.cff").data["version"] == rlathlon.__version__
    assert f"\n## {rlathlon.__version__}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")
