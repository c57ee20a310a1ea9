"""The report and MLflow's comparison in Chromium: `tox -e browser`. With SCREENSHOTS=DIR it leaves pictures there."""

import json
import os
import shutil
import subprocess
import urllib.request
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

RLATHLON = Path(__file__).parents[2] / ".venv" / "bin" / "rlathlon"
LABEL = "<b>a2c</b> & co"
SUITE = {
    "name": "pages",
    "tasks": ["classic/CartPole", "classic/Acrobot"],
    "algorithms": ["ppo", {"id": "a2c", "label": LABEL}],
    "seeds": 3,
    "steps": 20_480,
}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    (folder / "suite.json").write_text(json.dumps(SUITE))
    subprocess.run([RLATHLON, "run", "suite.json", "--jobs", "1", "--tracking-uri", "store"], cwd=folder, check=True)
    return folder / "runs"


@pytest.fixture
def page(request):
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert chromium, "install Chromium, and put it on PATH"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.set_viewport_size({"width": 1500, "height": 1000})
        page.route(lambda url: not url.startswith(("file:", "http://127.0.0.1:")), lambda route: route.abort())
        yield page
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{request.node.name}.png"), full_page=True)


@pytest.fixture(scope="module")
def link(store):
    with subprocess.Popen([RLATHLON, "ui", "--store", store], stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().split()[-1]
        server.terminate()


def runs_at(link, level):
    body = json.dumps({"experiment_ids": ["1"], "filter": f"tags.level = '{level}'"}).encode()
    address = f"{link.partition('/#')[0]}/api/2.0/mlflow/runs/search"
    request = urllib.request.Request(address, body, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return [run["info"] for run in json.load(response)["runs"]]


def test_the_page_stands_alone(store, page, tmp_path):
    alone, asked_for = Path(shutil.copy(*store.glob("reports/*/index.html"), tmp_path)), []
    page.on("request", lambda request: asked_for.append(request.url))
    page.goto(alone.as_uri())
    expect(page.get_by_role("heading", name="Across tasks")).to_be_visible()
    expect(page.get_by_role("cell", name=LABEL, exact=True).first).to_be_visible()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [1080] * 5
    assert (page.locator("b").count(), [url for url in asked_for if not url.startswith("data:")]) == (
        0,
        [alone.as_uri()],
    )


def test_mlflow_lists_the_summaries_with_their_seeds_under_them(link, page):
    page.goto(link)
    row = page.get_by_role("row").filter(has_text="ppo classic/CartPole").first
    expect(row).to_be_visible()
    expect(page.get_by_text("ppo classic/CartPole seed 0")).to_have_count(0)
    row.get_by_role("button").first.click()
    expect(page.get_by_text("ppo classic/CartPole seed 0")).to_be_visible()


def test_mlflow_compares_the_mean_curves_with_their_bounds(link, page):
    ids = [run["run_id"] for run in runs_at(link, "summary") if "CartPole" in run["run_name"]]
    keys = ["mean/score", "mean/score_low", "mean/score_high"]
    query = {"runs": ids, "metric": keys[0], "experiments": ["1"], "plot_metric_keys": keys, "x_axis": "step"}
    parts = (f"{key}={quote(value if key == 'x_axis' else json.dumps(value))}" for key, value in query.items())
    page.goto(f"{link.partition('#')[0]}#/metric?{'&'.join(parts)}")
    expect(page.locator(".scatterlayer .js-line").first).to_be_visible()
    for algorithm in ("ppo", LABEL):
        for key in keys:
            expect(page.get_by_text(f"{algorithm} classic/CartPole ({key})")).to_be_attached()


def test_mlflow_shows_the_attached_report(link, page):
    [run] = runs_at(link, "report")
    page.goto(f"{link.partition('?')[0]}/{run['run_id']}/artifacts/index.html")
    expect(page.frame_locator("iframe").get_by_role("heading", name="Across tasks")).to_be_visible()
