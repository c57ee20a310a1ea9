"""The report's answer, its choices, and what it gives a paper."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlathlon
from benchmarks.made_up import made_up_run, made_up_suite
from rlathlon.reports.analysis import Analysis
from rlathlon.reports.answer import answer
from rlathlon.reports.figures.styles import styles_of
from rlathlon.reports.settings import settings_table
from rlathlon.tracking.design import Design, Presentation, Variation
from rlathlon.tracking.manifest import Manifest
from tests.helpers import plan_here

CART, SWING = "classic/CartPole", "classic/Pendulum"
NOISE = np.random.default_rng(0).normal(0, 5, (12, 5)).round()
SCORES = {CART: {"a": 400, "b": 300, "c": 100}, SWING: {"a": -500, "b": -201, "c": -200}}


def suite(store, shown=None, scores=SCORES):
    members = [
        made_up_run(store, task, name, seed, [score - 90, score - 30, score + NOISE[index, seed]])
        for task, own in scores.items()
        for index, (name, score) in enumerate(own.items())
        for seed in range(5)
    ]
    made_up_suite(store, "s", members, Design(presentation=shown or Presentation()))
    return Analysis(store, ["s"])


def test_the_answer_has_the_numbers_of_the_tables(store):
    analysis = suite(store)
    across, cart, swing = answer(analysis)
    lead = next(each.effect for each in analysis.comparisons if (each.task, each.second) == (CART, "b"))
    assert lead.value == pytest.approx(100 + NOISE[0].mean() - NOISE[1].mean())
    assert cart.startswith(
        f"On {CART}, a is ahead of b by {lead.value:.1f} (95% interval {lead.low:.1f} to {lead.high:.1f}, p < 0.001)"
    )
    assert cart.endswith("It is shown to be ahead of c.")
    assert "is undecided at 5 seeds" in swing
    assert across.startswith("Across the 2 tasks")


def test_many_tasks_are_counted(store):
    games = ["Alien", "Amidar", "Assault", "Asterix", "Atlantis", "BankHeist", "BeamRider", "Berzerk", "Centipede"]
    scores = {f"atari/{game}": {"a": 900 if index < 6 else 500, "b": 500} for index, game in enumerate(games)}
    assert answer(suite(store, scores=scores))[1].endswith("all others: a on 6. On the other 3, that is undecided.")


def test_choices_order_rename_and_hide_but_keep_the_colours(store):
    usual = styles_of(suite(store))
    analysis = suite(store, Presentation({SWING: "Swing-up", CART: CART}, {"c": "Ours", "a": "a"}, baseline="c"))
    assert [(cell.condition.name, cell.algorithm) for cell in analysis.cells] == [
        ("Swing-up", "Ours"), ("Swing-up", "a"), (CART, "Ours"), (CART, "a")
    ]  # fmt: skip
    assert styles_of(analysis) == {"Ours": usual["c"], "a": usual["a"]}
    assert {(each.first, each.second) for each in analysis.comparisons} == {("a", "Ours")}
    assert "These algorithms were run too, and are not shown: b." in analysis.notes


def test_a_sweep_is_renamed_as_a_whole(store):
    cells = {f"a x={x}": Variation("a", {"x": x}) for x in (1, 2)}
    members = [made_up_run(store, CART, name, seed, [9, 50 + seed]) for name in (*cells, "b") for seed in range(4)]
    made_up_suite(store, "s", members, Design(cells, presentation=Presentation({}, {"b": "b", "a": "Ours"}, "a")))
    analysis = Analysis(store, ["s"])
    assert (analysis.algorithms, analysis.baseline) == (["b", "Ours, best of 2"], "Ours, best of 2")


def test_choices_are_checked_in_the_plan_and_change_no_run():
    plain = {"tasks": CART, "algorithms": ["ppo", {"id": "a2c", "sweep": {"gamma": [0.9, 0.99]}}], "steps": 64}
    shown = {"algorithms": [{"a2c": "A2C"}, "ppo"], "baseline": "ppo", "metrics": "train/value_loss", "smooth": 3}
    plan = plan_here(plain | {"report": shown})
    assert plan.specs.keys() == plan_here(plain).specs.keys()
    assert plan.manifest.design.presentation == Presentation(
        {}, {"a2c": "A2C", "ppo": "ppo"}, "ppo", ["train/value_loss"], 3
    )
    for wrong, words in (
        ({"baseline": "pop"}, "report.baseline: nothing here is labelled 'pop'"),
        ({"smoth": 3}, "Did you mean 'smooth'"),
        ({"algorithms": {"ppo": "X", "a2c": "X"}}, "would call two of them 'X'"),
        ({"colours": {"ppo": None}}, "needs a colour"),
        ("maybe", "Give true or false"),
    ):
        with pytest.raises(rlathlon.InputError, match=words):
            plan_here(plain | {"report": wrong})


def test_python_gives_the_figures_with_any_metric(store):
    suite(store)
    figures = rlathlon.figures(
        "s", store.path, tasks=[CART], metrics=["train/metric_3"], smooth=3, colours={"a": "#123456"}
    )
    [line, *_] = figures["curves-page"].axes[0].lines
    assert (line.get_color(), figures["curves-page"].get_figwidth()) == ("#123456", 6.75)
    assert np.interp(500, *line.get_data()) == pytest.approx((310 + 370 + 400 + NOISE[0].mean()) / 3)
    assert figures["metric-1-train-metric-3"].axes[0].lines[0].get_ydata() == pytest.approx(0.123456789)
    with pytest.raises(rlathlon.InputError, match="nothing here is labelled 'z'"):
        rlathlon.figures("s", store.path, baseline="z")


def test_a_paper_gets_its_table_and_each_figures_data(store):
    suite(store, Presentation(metrics=["train/metric3"], smooth=3))
    page = rlathlon.report("s", "out", store.path).read_text()
    main = Path("out/tables/main.tex").read_text()
    [bold] = [line for line in main.splitlines() if "textbf" in line]
    assert (bold.startswith(CART), bold.count("textbf"), "\\label{tab:main}" in main) == (True, 1, True)
    assert f"boldmath {400 + NOISE[0].mean():.1f}" in bold
    assert {path.stem for path in Path("out/figures").glob("*.pdf")} == {
        p.stem for p in Path("out/figures").glob("*.csv")
    }
    ends = pd.read_csv("out/figures/curves-page.csv").query("steps == 1000")
    assert ends["mean"].tolist() == pytest.approx(pd.read_csv("out/tables/scores.csv")["final_score"].tolist())
    assert "centred mean of 3 points" in Path("out/figures/curves-page.tex").read_text()
    assert "No run has logged &#39;train/metric3&#39;" in page
    assert "no difference" not in page


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("count", [2, 12])
def test_everything_fits_a_page_of_two_columns(store, count):
    names = [f"algorithm-number-{index}" for index in range(count)]
    suite(
        store, scores={task: dict.fromkeys(names, score) for task, score in ((SWING, -1200), ("mujoco/Hopper", 3000))}
    )
    out = rlathlon.report("s", "out", store.path).parent
    inputs = "".join(rf"\input{{{path.relative_to(out)}}}\clearpage" for path in sorted(out.glob("*/*.tex")))
    preamble = r"\documentclass[twocolumn]{article}\usepackage[T1]{fontenc}\usepackage{lmodern,booktabs,graphicx}"
    size = r"\textwidth=6.75in\columnsep=0.25in\textheight=9in"
    (out / "paper.tex").write_text(preamble + size + rf"\begin{{document}}{inputs}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    log = subprocess.run(command, cwd=out, check=True, stdin=subprocess.DEVNULL, capture_output=True).stdout
    assert (b"Overfull" in log, b"too large" in log) == (False, False)


def test_beside_each_other_two_studies_name_their_algorithms(store):
    for name in ("ppo", "sac"):
        members = [made_up_run(store, SWING, label, 0, [-900, -200], settings=name) for label in ("tuned", "defaults")]
        for member in members:
            spec = store.run(member.id).spec
            spec.write_text(spec.read_text().replace("{", f'{{"algorithm": "{name}", "params": {{"gamma": 0.9}}, ', 1))
        design = Design(searches={"tuned": [name]})
        store.create().save_manifest(Manifest(f"{name}-test", tuple(members), is_final_test=True, design=design))
    rows = settings_table(Analysis(store, ["ppo-test", "sac-test"])).rows
    assert [row["Algorithm"] for row in rows] == ["ppo tuned", "ppo defaults", "sac tuned", "sac defaults"]
    assert (rows[0]["Settings"], rows[0]["Values"]) == (
        "tuned by the study ppo, starting from the library's defaults",
        "gamma 0.9",
    )
