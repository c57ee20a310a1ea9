"""What the report and MLflow draw in Chromium: `tox -e browser`. With SCREENSHOTS=DIR it leaves pictures there."""

import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
BIN = ROOT / ".venv" / "bin"
CART, HARD, LABEL = "classic/CartPole", 'it\'s "hard"', "<b>a2c</b> & co"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
ENVIRONMENT = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": "", "PYTHONPATH": str(ROOT)}
ENVIRONMENT |= {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
expect.set_options(timeout=40_000)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages") / "runs"
    subprocess.run([BIN / "python", Path(__file__).with_name("make_store.py"), folder], env=ENVIRONMENT, check=True)
    return folder


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert chromium, "install Chromium, and put it on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser, request):
    page = browser.new_page(viewport={"width": 1400, "height": 900})  # with nothing stored, as for a new user
    page.route(lambda url: not url.startswith(("file:", "blob:", "http://127.0.0.1:")), lambda route: route.abort())
    yield page
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, re.sub(r"\W+", "-", request.node.name) + ".png"))
    page.close()


def links_in(lines):
    return dict(line.strip().split(": http") for line in lines if ": http" in line)


@pytest.fixture(scope="module")
def own(store):
    with subprocess.Popen([BIN / "rlathlon", "ui", "--store", store], stdout=subprocess.PIPE, text=True) as server:
        yield {title: f"http{rest}" for title, rest in links_in(server.stdout.readline() for _ in range(7)).items()}
        server.terminate()


@pytest.fixture(scope="module")
def separate(store, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [BIN / "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    with subprocess.Popen(command, cwd=tmp_path_factory.mktemp("server"), env=ENVIRONMENT) as server:
        try:
            for _ in range(240):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.5)
            syncing = [BIN / "rlathlon", "sync", "--store", store, "--tracking-uri", f"http://127.0.0.1:{port}"]
            notes = subprocess.run(syncing, env=ENVIRONMENT, capture_output=True, text=True, check=True).stderr
            yield {title: f"http{rest}" for title, rest in links_in(notes.splitlines()).items()}
        finally:
            server.terminate()


@pytest.fixture(params=["own", "separate"])
def links(request):
    return request.getfixturevalue(request.param)


def drawn(page, index):
    """The traces of the nth chart, once it has any."""
    charts = "[...document.querySelectorAll('.js-plotly-plot')]"
    page.wait_for_function(
        f"{charts}[{index}]?.data?.some(trace => trace.x?.length || trace.dimensions)", timeout=60_000
    )
    page.wait_for_timeout(2000)  # the curves come run by run
    return page.evaluate(
        f"{charts}[{index}].data.map(t => ({{name: t.name || t.uuid, x: t.x, y: t.y, colour: t.marker?.color}}))"
    )


@pytest.mark.parametrize("width", [400, 1400])
@pytest.mark.parametrize("suite", ["two", "twelve"])
def test_the_page_stands_alone_and_fits(suite, width, store, page, tmp_path):
    alone, asked_for = Path(shutil.copy(*store.glob(f"reports/{suite}-*/index.html"), tmp_path)), []
    page.on("request", lambda request: asked_for.append(request.url))
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(alone.as_uri())
    expect(page.get_by_text("Across the 2 tasks")).to_be_in_viewport()
    assert (
        page.evaluate(
            "[...document.querySelectorAll('html, .scroll')].filter(e => e.scrollWidth > e.clientWidth).length"
        )
        == 0
    )
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [750] * 6
    assert (page.locator("b").count(), [url for url in asked_for if not url.startswith("data:")]) == (
        0,
        [alone.as_uri()],
    )


@pytest.mark.parametrize(
    ("title", "count", "sign"), [(f"two, {HARD}", 2, -1), (f"twelve, {CART}", 12, 1)], ids=["two", "twelve"]
)
def test_a_tasks_link_draws_the_mean_curve_of_each_algorithm_on_that_task(title, count, sign, links, page):
    page.goto(links[title])
    curves = [trace for trace in drawn(page, 0) if trace["x"]]
    assert len({trace["name"] for trace in curves}) == len({trace["colour"][:7] for trace in curves}) == count
    assert all(trace["x"][-1] == 200_000 and min(sign * y for y in trace["y"]) > 0 for trace in curves)
    assert len(drawn(page, 1)[0]["x"]) == count


def test_without_a_report_the_seeds_of_one_task_are_averaged(own, page):
    page.goto(own[f"bare, {CART}"])
    curves = [trace for trace in drawn(page, 0) if trace["x"] and trace["name"]]
    assert (len({trace["name"] for trace in curves}), min(min(trace["y"]) for trace in curves) > 0) == (2, True)


def test_a_studys_link_draws_the_winner_first(links, page):
    page.goto(links["study, trials"])
    assert max(drawn(page, 0)[0]["x"]) == 400
    expect(page.get_by_role("row").filter(has_text="trial").first).to_contain_text("WINNER: trial 2")


def test_a_run_opens_in_the_mode_for_training_with_its_params_and_without_our_books(own, page):
    page.goto(own[f"two, {CART}"])
    page.get_by_role("link", name=f"ppo {CART}").first.click()
    expect(page.get_by_text("gamma", exact=True)).to_be_visible()
    expect(page.get_by_role("link", name="Sessions")).to_have_count(0)
    expect(page.get_by_text(re.compile(r"mirror\.|mlflow\.rlathlon"))).to_have_count(0)


def test_the_description_has_the_answer_and_leads_to_the_report_whose_links_work(links, page):
    page.goto(links[f"two, {CART}"].partition("?")[0] + "?workflowType=machine_learning")
    page.get_by_role("link", name="report", exact=True).click()
    expect(page.get_by_text(f"ppo is ahead of {LABEL}").first).to_be_visible()
    page.goto(urljoin(page.url, page.get_by_role("link", name="The report").first.get_attribute("href")))
    frame = page.frame_locator("iframe")
    expect(frame.get_by_text("Across the 2 tasks")).to_be_in_viewport()
    frame.get_by_role("link", name="Methods").click()
    expect(frame.get_by_role("heading", name="Methods")).to_be_in_viewport()
