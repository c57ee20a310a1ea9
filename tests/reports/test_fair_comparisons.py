"""Nothing that is left out of a comparison flatters anyone."""

import json
import re
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import rlathlon
from benchmarks.made_up import made_up_run, made_up_suite
from rlathlon.common.files import read_json, write_json
from rlathlon.display.tables import results_table
from rlathlon.reports.analysis import Analysis
from rlathlon.reports.figures.scores import aggregates
from rlathlon.reports.figures.styles import styles_of
from tests.helpers import advance_here, plan_here, run_here
from tests.wages import PPO, Wages

CART, SWING = "classic/CartPole", "classic/Pendulum"
BUSY_SIMULATOR = """
import sys, time
for _ in sys.stdin:
    end = time.process_time() + 0.01
    while time.process_time() < end:
        pass
    print()
"""


def table(store, name, suites="suite"):
    rlathlon.report(suites, store=store.path)
    return pd.read_csv(f"report/tables/{name}.csv")


def printed(store):
    return [" ".join(line.split()) for line in results_table(store, store.rows_of("suite")).splitlines()]


def diverged(store, task, algorithm, seed):
    member = made_up_run(store, task, algorithm, seed, [20, 480], state="failed", share=0.5)
    (status := store.run(member.id).written_status()).diverged = True
    store.run(member.id).write_status(status)
    return member


@pytest.mark.parametrize(("worst", "floor"), [(300, 23.7), (9, 9)])
def test_a_divergence_counts_as_random_play_or_as_the_worst_run(worst, floor, store):
    members = [
        made_up_run(store, CART, "wild", 0, [20, 500]),
        *(diverged(store, CART, "wild", seed) for seed in range(1, 5)),
    ]
    members += [made_up_run(store, CART, "calm", seed, [20, 300 + seed if seed else worst]) for seed in range(5)]
    made_up_suite(store, "suite", members)
    wild = table(store, "scores").iloc[0]
    assert (wild["n"], wild["final_score"]) == (5, pytest.approx((500 + 4 * floor) / 5))
    assert wild["diverged"] == 4
    assert wild["auc"] == pytest.approx((260 + 4 * (250 + floor) / 2) / 5, abs=0.2)
    assert wild["reached_threshold"] == 1
    assert table(store, "differences")["a_minus_b"][0] < 0
    assert read_json(Path("report/report.json"))["summaries"][0]["curves"]["mean/score"][-1] == pytest.approx(
        wild["final_score"]
    )
    assert printed(store)[1].startswith(f"{CART} wild 5 4 {wild['final_score']:.0f}")


def test_random_play_is_measured_where_none_is_on_record_and_a_divergence_is_not_tried_again(store):
    algorithms = [
        {"id": "tests.user_code:Scripted", "label": temper, "params": {"temper": temper}}
        for temper in ("wild", "steady")
    ]
    suite = {
        "tasks": {"id": "tests.user_code:Pays-v0", "options": {"rate": 0.01}},
        "algorithms": algorithms,
        "steps": 16,
    }
    wild, steady = run_here(suite, store)
    assert (wild.state, wild.diverged, steady.score) == ("failed", True, pytest.approx(0.6))
    assert abs(wild.random_score) < 4  # three standard errors of 20 uniform draws
    assert table(store, "scores")["final_score"][0] == pytest.approx(min(wild.random_score, 0.6))
    advance_here(plan_here(suite).specs[wild.id], store)
    assert store.run(wild.id).written_status().attempts == 1


@pytest.mark.parametrize("state", ["failed", "interrupted", "pending"])
def test_a_cell_that_lacks_runs_says_so_and_gets_no_verdict(state, store):
    members = [
        made_up_run(
            store,
            task,
            name,
            seed,
            [0, level + seed],
            state=state if (task, name) == (CART, "a") and seed > 2 else "done",
        )
        for task in (CART, "box2d/LunarLander")
        for name, level in (("a", 400), ("b", 100), ("c", 200))
        for seed in range(5)
    ]
    made_up_suite(store, "suite", members)
    for name, withheld in (("differences", [True, True] + [False] * 4), ("improvement", [True, True, False])):
        verdicts = table(store, name)
        assert (
            verdicts["verdict"].str.startswith("No verdict").tolist()
            == withheld
            == verdicts["adjusted_p"].isna().tolist()
        )
    assert "3 of 5" in Path("report/tables/scores.tex").read_text()
    analysis = Analysis(store, ["suite"])
    labels = aggregates(analysis, styles_of(analysis)).figure.axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == ["a (8 of 10 runs)", "b", "c"]
    assert printed(store)[1].startswith(f"{CART} a 3 of 5 ")


def test_no_interval_passes_the_possible_scores(store):
    scores = {CART: [500, 500, 337], SWING: [-10, -20, -400]}
    members = [
        made_up_run(store, task, "a", seed, [own[seed]] * 2) for task, own in scores.items() for seed in range(3)
    ]
    made_up_suite(
        store, "suite", members + [made_up_run(store, CART, "b", seed, [9, 9 + 200 * seed]) for seed in range(2)]
    )
    cart, _, swing = table(store, "scores").itertuples()
    assert (round(cart.final_score_low), cart.final_score_high, cart.auc_high, swing.final_score_high) == (
        212,
        500,
        500,
        0,
    )
    assert table(store, "differences")["a_minus_b_high"].max() == 499
    assert table(store, "aggregates")["mean_high"].max() == pytest.approx((500 - 23.7) / (475 - 23.7))
    assert max(read_json(Path("report/report.json"))["summaries"][0]["curves"]["mean/score_high"]) == 500
    assert " 211.9 to 500.0 " in printed(store)[1]


def test_a_users_environment_can_state_its_possible_scores(store):
    wages = Wages(start="self.metadata = {'score_range': (0, 10)}", step="self.pay = self.np_random.random() < 0.9")
    run_here(wages.suite(seeds=3), store)
    assert table(store, "scores")["final_score_high"][0] == 10


def test_the_table_pools_as_the_report_does_and_both_name_other_libraries(store):
    members = [made_up_run(store, CART, "a", seed, [9, 100 * seed + 50]) for seed in range(4)]
    made_up_suite(store, "suite", members)
    for member, gymnasium, torch in zip(
        members, ("1.4", "1.4", "1.5", "1.5"), ("2.8", "2.9", "2.9", "2.9"), strict=True
    ):
        spec = read_json((folder := store.run(member.id)).spec)
        write_json(folder.spec, spec | {"protocol": spec["protocol"] | {"versions": {"gymnasium": gymnasium}}})
        write_json(folder.provenance, {"processor": "any", "versions": {"torch": torch, "stable-baselines3": "2.9"}})
    names = [f"{CART} (gymnasium {version})" for version in ("1.4", "1.5")]
    assert table(store, "scores")[["task", "final_score"]].to_numpy().tolist() == [[names[0], 100], [names[1], 300]]
    assert [line.split(" a 2 ")[0] for line in printed(store)[1:3]] == names
    for text in ("\n".join(printed(store)), Path("report/index.html").read_text("utf-8")):
        assert "different libraries: torch 2.8 and 2.9." in text


def test_runs_that_read_a_file_otherwise_are_not_pooled(store):
    wages = Wages(start="self.pay = number('rate.txt')")
    for name, algorithm in (("1", "a"), ("5", "b")):
        Path("rate.txt").write_text(name)
        run_here(wages.suite(name=name, algorithms=[PPO | {"label": algorithm}]), store)
    assert all(re.search(r"\(file rate\.txt \w+\)", task) for task in table(store, "scores", ["1", "5"])["task"])


def test_steps_and_what_is_borrowed_are_shown(store):
    dqn = {"id": "dqn", "preset": False, "params": {"learning_starts": 16, "policy_kwargs": {"net_arch": [4]}}}
    helps = {"expert": {}, "advised": {"advising": "expert"}, "fed": {"data": {"source": "advised", "episodes": 3}}}
    algorithms = [dqn | {"label": label, "params": dqn["params"] | more} for label, more in helps.items()]
    expert, advised, _ = run_here(Wages().suite(algorithms=algorithms), store)
    scores = table(store, "scores")
    assert (scores["steps"].tolist(), scores["borrowed_steps"].tolist()) == ([32] * 3, [0, 32, 32 + 32 + 3 * 10])
    assert scores["borrowed_cpu_s"][1] == pytest.approx(expert.cpu_seconds)
    assert scores["borrowed_cpu_s"][2] > expert.cpu_seconds + advised.cpu_seconds
    assert re.search(r"CPU s & \S*Borrowed( |\\\\)steps", Path("report/tables/scores.tex").read_text())


def test_a_simulators_own_process_is_in_the_cpu_time(store):
    Path("simulator.py").write_text(BUSY_SIMULATOR)
    start = (
        "self.pay, self.other = 1, subprocess.Popen([sys.executable, '-Su', 'simulator.py'], 0, stdin=-1, stdout=-1)"
    )
    [row] = run_here(
        Wages(start=start, step="self.other.stdin.write(b'\\n'); self.other.stdout.readline()").suite(), store
    )
    assert row.cpu_seconds > 0.75 * 32 * 0.01


@pytest.mark.long
@pytest.mark.parametrize("name", ["index.html", "results.csv", "tables/scores.tex", "report.json"])
@pytest.mark.parametrize("after_a_report", [False, True])
def test_a_report_replaces_no_file_of_the_users(name, after_a_report, store):
    made_up_suite(store, "suite", [made_up_run(store, CART, "a", 0, [9, 50])])
    write_report = partial(rlathlon.report, "suite", "paper", store.path)
    Path("paper/tables").mkdir(parents=True)
    if after_a_report:
        write_report()
    Path("paper", name).write_text(mine := json.dumps({"files": ["mine"]}))
    before = {path: path.read_bytes() for path in Path("paper").rglob("*.*")}
    with pytest.raises(rlathlon.InputError, match="is your own or has been edited"):
        write_report()
    assert {path: path.read_bytes() for path in Path("paper").rglob("*.*")} == before
    Path("paper", name).rename("paper/mine.txt")
    if not (after_a_report and name == "report.json"):
        write_report()
        assert write_report().exists()
    assert Path("paper/mine.txt").read_text() == mine


@pytest.mark.parametrize(("algorithms", "pairs"), [(12, 66), (13, 12)])
def test_many_algorithms_are_each_compared_with_the_first(store, algorithms, pairs):
    runs = [made_up_run(store, CART, f"a{n}", seed, [10, 20 + n + seed]) for n in range(algorithms) for seed in (0, 1)]
    made_up_suite(store, "many", runs)
    analysis = Analysis(store, ["many"])
    assert sum(each.task is not None for each in analysis.comparisons) == pairs
    assert any("only with the first" in note for note in analysis.notes) == (algorithms == 13)
