"""Reports on sweeps, ablations and batches of seeds, from made-up runs."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rlathlon
from benchmarks.made_up import made_up_run, made_up_suite
from rlathlon.reports.analysis import Analysis
from rlathlon.tracking.design import Design, Variation
from tests.reports.test_report import page_text

SWING = "classic/Pendulum"


def runs(store, algorithm, scores, **keywords):
    return [made_up_run(store, SWING, algorithm, seed, [-900, score], **keywords) for seed, score in enumerate(scores)]


def test_a_sweep_is_chosen_on_some_seeds_and_scored_on_the_others(store, tmp_path):
    cells = {
        (1, "a"): [-100, -100, -500, -400, -300],  # lucky where it is chosen
        (1, "b"): [-200, -200, -10, -20, -30],  # the best on all seeds
        (2, "a"): [-600] * 5,
        (2, "b"): [-700] * 5,
    }
    variations = {f"x {key}": Variation("x", {"rate": key[0], "net.size": key[1]}) for key in cells}
    members = [run for key, scores in cells.items() for run in runs(store, f"x {key}", scores)]
    made_up_suite(store, "s", members + runs(store, "y", [-800, -810, -820, -830, -840]), Design(variations))
    analysis = Analysis(store, ["s"])
    assert [(cell.algorithm, cell.score.value) for cell in analysis.cells] == [("x, best of 4", -400), ("y", -820)]
    [comparison] = analysis.comparisons
    assert comparison.p == pytest.approx(stats.ttest_ind([500, 400, 300], range(800, 841, 10), equal_var=False).pvalue)

    rlathlon.report("s", tmp_path, store.path)
    assert "the first 2 seeds chose rate 1, net.size a. On the other 3 it scores -400" in page_text(tmp_path)
    assert len(list(tmp_path.glob("figures/sweep-*.pdf"))) == 2  # the curves and the heat map
    table = pd.read_csv(tmp_path / "results.csv")
    assert table.groupby(["params_rate", "params_net_size"])["score"].mean().tolist() == [-280, -92, -600, -700]
    assert pd.read_csv(tmp_path / "tables/sweeps.csv")["chosen"].notna().tolist() == [True, False, False, False]


def test_a_sweep_on_one_seed_has_no_headline(store, tmp_path):
    variations = {f"x {rate}": Variation("x", {"rate": rate}) for rate in (1, 2)}
    made_up_suite(store, "s", runs(store, "x 1", [-1]) + runs(store, "x 2", [-2]), Design(variations))
    rlathlon.report("s", tmp_path, store.path)
    assert "may just be lucky" in page_text(tmp_path)


def test_ablations_meet_only_their_whole_and_a_tasks_sweep_is_drawn(store, tmp_path):
    names = {"x": None, "x a=0": "x", "x b=0": "x", "y": None}
    tasks = {f"swing {g}": Variation("swing", {"g": g}) for g in (2, 5)}
    members = [
        run
        for label, task in tasks.items()
        for index, name in enumerate(names)
        for run in runs(store, name, -100 * index - np.arange(3.0), label=label, options=task.swept)
    ]
    made_up_suite(
        store, "s", members, Design({name: Variation(name, whole=whole) for name, whole in names.items()}, tasks)
    )
    compared = [(c.first, c.second, c.effect.value) for c in Analysis(store, ["s"]).comparisons if c.task == "swing 2"]
    assert compared == [("x", "y", 300), ("x a=0", "x", -100), ("x b=0", "x", -200)]
    rlathlon.report("s", tmp_path, store.path)
    assert [len(list(tmp_path.glob(f"figures/{kind}-*.png"))) for kind in ("ablations", "options")] == [2, 1]


def test_every_interval_allows_for_the_stopping(store, tmp_path):
    scores = {"x": -100 - np.arange(10.0), "y": -101 - np.arange(10.0), "z": -500 - np.arange(5.0)}
    members = [run for name, own in scores.items() for run in runs(store, name, own)]
    made_up_suite(store, "s", members, Design(looks=(5, 10)))
    analysis = Analysis(store, ["s"])
    assert [(c.outcome, c.effect.seeds) for c in analysis.comparisons] == [
        ("undecided at 10 seeds", 10),
        *[("better", 5)] * 2,
    ]
    expected = stats.ttest_ind(scores["x"][:5], scores["z"], equal_var=False)
    decided, cell = analysis.comparisons[1], analysis.cells[0]
    assert (decided.effect.low, decided.effect.high) == pytest.approx(expected.confidence_interval(1 - 0.05 / 6))
    assert decided.adjusted_p == pytest.approx(6 * expected.pvalue)
    assert (cell.score.low, cell.score.high) == pytest.approx(
        stats.ttest_1samp(scores["x"], 0).confidence_interval(0.975)
    )
    assert {len(tasks[0]) for tasks in analysis.normalised.values()} == {5}
    rlathlon.report("s", tmp_path, store.path)
    assert "Its lead over y is undecided at 10 seeds" in page_text(tmp_path)

    made_up_suite(store, "other", runs(store, "w", [-300, -310, -330]))
    joint = next(c for c in Analysis(store, ["s", "other"]).comparisons if (c.first, c.second) == ("z", "w"))
    alone = stats.ttest_ind(scores["z"], [-300, -310, -330], equal_var=False).pvalue
    assert joint.adjusted_p == pytest.approx(6 * 2**2 * alone)  # 6 pairs, and 2 looks on each side


def test_a_batch_that_lacks_a_run_gets_no_verdict_and_no_more_seeds(store):
    members = runs(store, "x", [-1, -2, -3, -4, -5]) + runs(store, "y", [-501, -502, -503, -504])
    members.append(made_up_run(store, SWING, "y", 4, [-900, -900], state="failed"))
    made_up_suite(store, "s", members, Design(looks=(5, 10)))
    [comparison] = Analysis(store, ["s"]).comparisons
    assert (comparison.outcome, comparison.wants_seeds) == ("unfinished", False)


def swept(store, name, cells, more=()):
    members = [run for rate, scores in cells.items() for run in runs(store, f"x {rate}", scores)]
    made_up_suite(
        store, name, [*members, *more], Design({f"x {rate}": Variation("x", {"rate": rate}) for rate in cells})
    )


def test_a_choice_that_lacks_runs_gets_no_verdict(store):
    failed = [made_up_run(store, SWING, "x 2", seed, [-900, -900], state="failed") for seed in range(2)]
    members = [*runs(store, "x 1", [-800, -801, -802, -803]), *failed, *runs(store, "x 2", [0, 0, -100, -101])[2:]]
    for member in failed:
        store.run(member.id).score("key").unlink()
    design = Design({f"x {rate}": Variation("x", {"rate": rate}) for rate in (1, 2)})
    made_up_suite(store, "s", members + runs(store, "y", [-500, -501, -502, -503]), design)
    analysis = Analysis(store, ["s"])
    assert ([each.outcome for each in analysis.comparisons], "provisional" in analysis.sweeps[0].sentence) == (
        ["unfinished"],
        True,
    )


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_cell_that_two_suites_share_is_in_both_sweeps(store, order):
    swept(store, "a", {1: [-700, -701], 3: [-100, -101]})
    swept(store, "b", {3: [-100, -101], 4: [-600, -601]})
    found = {cell.algorithm: cell.score.value for cell in Analysis(store, list(order)).cells}
    assert found == {"x (a), best of 2": -101, "x (b), best of 2": -101}


def test_an_ablation_that_changes_nothing_is_no_finding(store):
    whole = runs(store, "x", [-100, -200, -300])
    same = [dataclasses.replace(member, algorithm="x a=0") for member in whole]
    made_up_suite(store, "s", whole + same, Design({"x a=0": Variation("x a=0", whole="x")}))
    [comparison] = Analysis(store, ["s"]).comparisons
    assert (comparison.outcome, comparison.effect.low, comparison.detectable) == ("the same runs", None, None)


@pytest.mark.parametrize("looks", [(), (6,)])
def test_every_verdict_is_about_the_area_where_that_is_the_objective(store, looks):
    curves = {"fast": [-900, -200, -200, -200, -300], "slow": [-900, -900, -900, -900, -100]}
    members = [
        made_up_run(store, SWING, name, seed, np.add(curve, seed).tolist(), label=f"g {g}", options={"g": g})
        for g in (2, 5)
        for name, curve in curves.items()
        for seed in range(6)
    ]
    for member in members[:6]:  # these diverge just before their end
        (folder := store.run(member.id)).score("key").unlink()
        folder.write_status(dataclasses.replace(folder.written_status(), state="failed", diverged=True, steps=990))
    made_up_suite(store, "s", members, Design(looks=looks, metric="auc"))
    analysis = Analysis(store, ["s"])
    assert [each.outcome for each in analysis.comparisons] == ["better"] * 3
    assert analysis.comparisons[1].effect.value == pytest.approx(
        analysis.cells[0].area.value - analysis.cells[1].area.value
    )
