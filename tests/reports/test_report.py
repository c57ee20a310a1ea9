"""Reports on made-up runs whose numbers can be worked out by hand."""

import dataclasses
import html
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import gymnasium
import pandas as pd
import pytest
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.envs.registration import EnvSpec
from markdown_it import MarkdownIt
from scipy import stats

import rlathlon
from benchmarks.made_up import made_up_run, made_up_suite
from rlathlon.adapters import find_task
from rlathlon.adapters.families.atari_scores import ATARI5_WEIGHTS, RANDOM_AND_HUMAN
from rlathlon.common.files import read_json, write_json
from rlathlon.reports.analysis import Analysis
from rlathlon.reports.report import write_report
from rlathlon.reports.statistics.curves import mean_curve
from rlathlon.reports.statistics.scales import fallback_scale
from rlathlon.reports.variants import grid_table
from rlathlon.tracking.mlflow.database import open_client
from rlathlon.tracking.mlflow.mirror import Mirror
from rlathlon.tracking.mlflow.target import Target

CART, SWING = "classic/CartPole", "classic/Pendulum"


def page_text(folder):
    return html.unescape(re.sub(r"<[^>]*>", " ", (folder / "index.html").read_text("utf-8")))


def test_a_whole_report(store):
    members = [made_up_run(store, CART, "good", seed, [20, 480, end]) for seed, end in enumerate([500, 490, 470])]
    members += [made_up_run(store, CART, "poor", seed, [20, end]) for seed, end in enumerate([100, 110, 480, 90])]
    members += [made_up_run(store, SWING, "good", seed, [-1200, end]) for seed, end in enumerate([-200, -210, -190])]
    members += [made_up_run(store, SWING, "poor", seed, [-1200, end]) for seed, end in enumerate([-900, -950])]
    members.append(made_up_run(store, SWING, "poor", 2, [-1200, -100], state="failed", share=0.5))
    members.append(made_up_run(store, SWING, "poor", 3, [-1200, -100], state="running", share=0.3))
    members.append(made_up_run(store, SWING, "poor", 4, [], state="pending"))
    made_up_suite(store, "s", members)
    out = rlathlon.report("s", "out", store.path, thresholds={SWING.lower(): -205}).parent

    runs = pd.read_csv(out / "results.csv")
    assert runs["state"].tolist() == ["done"] * 12 + ["failed", "interrupted", "pending"]
    assert runs["score"].isna().tolist() == [False] * 12 + [True] * 3
    assert runs.loc[0, ["normalised_score", "auc", "steps_to_threshold"]].tolist() == pytest.approx(
        [(500 - 23.7) / (475 - 23.7), (250 + 490) / 2, 500]
    )
    assert runs.loc[7, "normalised_score"] == pytest.approx((1207.6 - 200) / (1207.6 - 190))
    scores = pd.read_csv(out / "tables/scores.csv").fillna("")
    assert scores[["n", "reached_threshold", "steps_to_threshold"]].values.tolist() == [
        [3, 3, 500], [4, 1, ""], [3, 2, 1000], [2, 0, ""]
    ]  # fmt: skip
    interval = stats.ttest_1samp([500, 490, 470], 0).confidence_interval()
    assert scores.loc[0, ["final_score_low", "final_score_high"]].tolist() == pytest.approx([interval.low, 500])
    assert interval.high > 500  # which no episode of CartPole can score
    assert scores.loc[3, ["final_score", "not_counted"]].tolist() == [-925, "1 failed, 1 interrupted, 1 pending"]
    good = runs[runs["algorithm"] == "good"].pivot(index="seed", columns="task", values="normalised_score")
    found = pd.read_csv(out / "tables/aggregates.csv").loc[0, ["iqm", "iqm_low", "iqm_high"]]
    assert found.tolist() == pytest.approx(rlathlon.aggregate(good).loc["iqm"][:3].tolist())

    text = page_text(out)
    for words in (
        "Fallback: random play and the best run",
        "there is no verdict",
        "different evaluation settings",
        "made up",
        "No verdict: runs are missing",
    ):
        assert words in text
    assert not re.search(r"""(src|href)=["'](?!data:|#)|url\(|@import""", (out / "index.html").read_text())
    assert str(store.path) not in text + (out / "results.csv").read_text()
    figures = ["aggregates", "curves-1-classic-CartPole", "curves-2-classic-Pendulum", "improvement", "profiles"]
    figures += ["cpu-time", "curves-column", "curves-page"]
    for kind, magic in (("png", b"\x89PNG"), ("pdf", b"%PDF")):
        assert {path.stem: path.read_bytes()[:4] for path in out.glob(f"figures/*.{kind}")} == dict.fromkeys(
            figures, magic
        )

    (out / "tables" / "mine.csv").touch()
    made_up_suite(store, "s", members[:1])
    rlathlon.report(["s"], out, store.path)
    assert {path.stem for path in out.glob("tables/*")} == {
        "aggregates",
        "main",
        "mine",
        "normalisation",
        "scores",
        "settings",
    }
    assert pd.read_csv(out / "tables/aggregates.csv").filter(like="_low").isna().all(axis=None)


def test_other_protocols_budgets_and_settings_are_named_and_not_pooled(store):
    def seeds(score, **keys):
        return [made_up_run(store, SWING, "ppo", seed, [0, score + seed], **keys) for seed in range(2)]

    made_up_suite(store, "a", seeds(10))
    made_up_suite(store, "same", seeds(10)[:1])
    made_up_suite(store, "longer", seeds(20, budget=2000))
    made_up_suite(store, "moon", seeds(30, options={"g": 2.0}))
    made_up_suite(store, "tuned", seeds(40, settings="other"))

    def cells(*names):
        analysis = Analysis(store, names)
        return [(c.condition.name, c.algorithm, c.score.value, c.score.seeds) for c in analysis.cells], analysis

    assert cells("a", "same")[0] == [(SWING, "ppo", 10.5, 2)]
    found, analysis = cells("a", "longer")
    assert found == [(f"{SWING} (budget 1,000)", "ppo", 10.5, 2), (f"{SWING} (budget 2,000)", "ppo", 20.5, 2)]
    assert ("differ in budget: 1,000 and 2,000" in analysis.notes[0], len(analysis.common)) == (True, 1)
    assert [cell[0] for cell in cells("a", "moon")[0]] == [f"{SWING} (g 10.0)", f"{SWING} (g 2.0)"]
    assert cells("a", "tuned")[0] == [(SWING, "ppo (a)", 10.5, 2), (SWING, "ppo (tuned)", 40.5, 2)]


def test_a_task_counts_once_and_a_suite_that_has_not_begun_changes_nothing(store):
    def run(**keys):
        return made_up_run(store, CART, keys.pop("name", "a"), 0, [0, 9], **keys)

    made_up_suite(store, "s", [run(label="short"), run(label="long", budget=2000)])
    made_up_suite(store, "later", [run(label="short", name="b", state="pending")])
    analysis = Analysis(store, ["s", "later"])
    assert [[c.name for c in each] for each in (analysis.conditions, analysis.common)] == [["short", "long"], ["short"]]


def test_an_edited_environment_is_another_protocol(monkeypatch):
    protocols = []
    for g in (10, 2, 2):
        monkeypatch.setitem(
            gymnasium.registry, "Mine-v0", EnvSpec("Mine-v0", partial(PendulumEnv, g=g), max_episode_steps=9)
        )
        protocols.append(find_task("Mine-v0").rules())
    assert protocols[0] != protocols[1] == protocols[2]


def test_the_fallback_does_not_divide_by_a_chance_gain():
    scale = fallback_scale(None, [-1250], [-1249, -1400, -1500])
    assert [scale(score) for score in (-1249.0, -1500.0)] == [1, 0]


def test_what_only_the_learner_sees_does_not_set_runs_apart_and_atari5_appears(store):
    members = [
        made_up_run(store, f"atari/{game}", name, seed, RANDOM_AND_HUMAN[game], options=options)
        for game in ATARI5_WEIGHTS
        for name, options in (("a", None), ("b", {"life_loss": True}))
        for seed in range(2)
    ]
    made_up_suite(store, "s", members)
    analysis = Analysis(store, ["s"])
    assert len(analysis.conditions) == 5
    assert (analysis.aggregates["b"]["iqm"].value, analysis.aggregates["b"]["atari5"].value) == pytest.approx(
        (1, 85.05), abs=0.01
    )
    made_up_suite(store, "s", members[:-2])
    analysis = Analysis(store, ["s"])
    assert ("atari5" in analysis.aggregates["a"], "Qbert is left out" in analysis.notes[0]) == (False, True)


def test_a_mean_curve_is_of_the_same_seeds_throughout(store):
    members = [made_up_run(store, CART, "a", 0, [0, 10, 20]), made_up_run(store, CART, "a", 1, [0, 48], share=1.2)]
    made_up_suite(store, "s", members)
    curve = mean_curve(Analysis(store, ["s"]).cells[0].curves)
    assert (curve.x.tolist(), curve.mean.tolist()) == ([0, 500, 1000], [0, 15, 30])
    assert curve.half_width[2] == pytest.approx(stats.ttest_1samp([20, 40], 0).confidence_interval().high - 30)
    frame = rlathlon.curves("s", store.path)
    assert frame[["seed", "step", "value"]].values.tolist() == [
        [0, 0, 0],
        [0, 500, 10],
        [0, 1000, 20],
        [1, 0, 0],
        [1, 1200, 48],
    ]
    assert rlathlon.curves(store=store.path, metric=None)["metric"].nunique() == 13


@pytest.mark.parametrize("state", ["pending", "running", "failed"])
def test_a_suite_with_nothing_done(state, store):
    made_up_suite(store, "s", [made_up_run(store, CART, "a", seed, [9, 20], state=state, share=0.2) for seed in (0, 1)])
    assert "Runs done: 0 of 2" in page_text(write_report(store, ["s"], Path("out")).parent)


LABELS = ["<img src=x>&amp;", '=1+1,"q"', "_a_b_ $x^$ 100% #1 {\\}~", "[é] | -- *b*"]


@pytest.fixture
def awkward(store):
    members = [
        made_up_run(store, CART, name, seed, [0, seed - 9], label=f"../{LABELS[0]}")
        for name in LABELS
        for seed in (0, 1)
    ]
    made_up_suite(store, LABELS[0], members)
    return write_report(store, [LABELS[0]], Path("out")).parent


def test_labels_stay_text(awkward):
    page = (awkward / "index.html").read_text("utf-8")
    assert "<img src=x" not in page
    as_markdown = MarkdownIt().enable("table").render((awkward / "tables/scores.md").read_text("utf-8"))
    for label in LABELS:
        assert label in page_text(awkward)
        assert label in map(html.unescape, re.findall(r"<td>(.*)</td>", as_markdown))
    for file in ("results.csv", "tables/scores.csv"):
        assert pd.read_csv(awkward / file)["algorithm"].unique().tolist() == [LABELS[0], "'" + LABELS[1], *LABELS[2:]]
    assert pd.read_csv(awkward / "results.csv")["score"][0] == -9
    unwrapped = (awkward / "tables/scores.tex").read_text("utf-8").replace(r"\\", " ")
    assert r"\_a\_b\_ \$x\textasciicircum{}\$ 100\% \#1 \{\textbackslash{}\}" in unwrapped


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and Poppler")
def test_latex_sets_the_labels_as_written(awkward):
    inputs = "".join(rf"\input{{{path}}}" for path in sorted(awkward.glob("tables/*.tex")))
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern,booktabs}\pdfpagewidth=90cm"
    Path("paper.tex").write_text(preamble + rf"\begin{{document}}{inputs}\end{{document}}")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"], check=True, stdin=subprocess.DEVNULL
    )
    text = subprocess.run(["pdftotext", "-layout", "paper.pdf", "-"], capture_output=True, text=True).stdout
    assert [label for label in LABELS if label not in text] == []


def test_mlflow_gets_a_summary_over_the_seeds_that_never_goes_stale(store):
    def mirrored():
        mirror = Mirror(Target(store), store.manifest("s"))
        mirror.sync_all()
        runs = client.search_runs([mirror.experiment_id])
        summaries = [run for run in runs if run.data.tags.get("level") == "summary"]
        parents = [run.data.tags.get("mlflow.parentRunId") for run in runs if "run_id" in run.data.tags]
        return summaries, parents

    members = [made_up_run(store, CART, "a", seed, [0, end]) for seed, end in enumerate([10, 20, 60])]
    client = open_client(store.create())
    for count, mean in ((2, 15), (3, 30)):
        made_up_suite(store, "s", members[:count])
        write_report(store, ["s"], store.report_folder("s"))
        [summary], parents = mirrored()
        assert parents == [summary.info.run_id] * count
        history = {
            key: client.get_metric_history(summary.info.run_id, key) for key in ("mean/score", "mean/score_high")
        }
        assert sorted((point.step, point.value) for point in history["mean/score"]) == [(0, 0), (1000, mean)]
        high = stats.ttest_1samp([10, 20, 60][:count], 0).confidence_interval().high
        assert max(point.value for point in history["mean/score_high"]) == pytest.approx(high)
    assert mirrored()[0][0].info.run_id == summary.info.run_id
    made_up_suite(store, "s", [*members, made_up_run(store, CART, "a", 3, [0, 5])])
    assert mirrored() == ([], [None] * 4)


def test_bad_requests(store):
    made_up_suite(store, "lander", [made_up_run(store, CART, "a", 0, [0, 1])])
    with pytest.raises(rlathlon.InputError, match="Did you mean 'lander'"):
        rlathlon.report("landr", store=store.path)
    with pytest.raises(rlathlon.InputError, match="no task here is called 'x'"):
        rlathlon.report("lander", store=store.path, thresholds={"x": 1})
    Path("file").touch()
    with pytest.raises(rlathlon.InputError, match="Give another --out"):
        rlathlon.report("lander", "file", store.path)


def test_algorithms_that_share_no_task_leave_the_others_their_aggregate(store):
    pairs = [(CART, "ppo"), (CART, "dqn"), (SWING, "ppo"), (SWING, "sac")]
    made_up_suite(store, "s", [made_up_run(store, *pair, seed, [0, 10 + seed]) for pair in pairs for seed in (0, 1)])
    analysis = Analysis(store, ["s"])
    assert (list(analysis.aggregates), len(analysis.common)) == (["ppo"], 2)
    assert "not run on every one: dqn, sac." in " ".join(analysis.notes)


def test_a_shared_run_is_shown_at_its_fullest_and_failures_are_named(store):
    member = made_up_run(store, SWING, "ppo", 0, [-1200, -200])
    scored = read_json(store.run(member.id).score("key")) | {"metrics": {"info/simulator_failures": 0.05}}
    points = [{"options": {"g": g}, "score": -1.0, "metrics": {}} for g in (0.9999, 10.25)]
    write_json(store.run(member.id).score("key"), scored)
    write_json(store.run(member.id).score("grid"), scored | {"grid": points})
    made_up_suite(store, "plain", [member])
    made_up_suite(store, "varied", [dataclasses.replace(member, score_key="grid")])
    for names in (["plain", "varied"], ["varied", "plain"]):
        analysis = Analysis(store, names)
        assert [row[3] for row in grid_table(analysis.cells).cells()] == ["0.9999", "10.25"]
        assert "The simulator failed in the scored episodes of 1 of ppo's runs" in " ".join(analysis.notes)
