"""logs.tar.xz has what RL Zoo 2.9, SB3 2.9 and CleanRL's ppo.py wrote in short runs on CartPole, without the models."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3.common.monitor import load_results
from stable_baselines3.common.results_plotter import ts2xy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rlathlon
from benchmarks.made_up import made_up_run, made_up_suite
from rlathlon.reports.analysis import Analysis
from rlathlon.tracking.mlflow.database import open_client

CART = "classic/CartPole"
CLEAN = "task,algorithm,seed,step,score\nCartPole-v1,Ünï,3,0,-20.5\nCartPole-v1,Ünï,3,1500000,1234.25\n"


@pytest.fixture
def logs():
    with tarfile.open(Path(__file__).with_name("logs.tar.xz")) as archive:
        archive.extractall(filter="data")


def last_tenth(ends, returns):
    return np.mean([each for end, each in zip(ends, returns, strict=True) if end >= 0.9 * max(ends)])


def test_rl_zoos_evaluations_with_other_settings_apart(logs):
    runs = rlathlon.import_results("zoo", "zoo")
    assert runs[["algorithm", "seed"]].values.tolist() == [["a2c", 1], ["ppo #1", 1], ["ppo #1", 2], ["ppo #2", 1]]
    assert set(zip(runs["task"], runs["imported"], strict=True)) == {(CART, "evaluation returns")}
    saved, curve = np.load("zoo/ppo/CartPole-v1_2/evaluations.npz"), rlathlon.curves("zoo").query("seed == 2")
    assert (curve["step"].tolist(), curve["value"].tolist()) == (
        saved["timesteps"].tolist(),
        saved["results"].mean(1).tolist(),
    )
    assert rlathlon.results("zoo")["score"].tolist() == runs["score"].tolist()


def test_the_monitors_of_parallel_environments_are_one_run_as_sb3_reads_them(logs):
    runs = rlathlon.import_results("zoo/ppo/CartPole-v1_2", "zoo", returns="training")
    ends, returns = ts2xy(load_results("zoo/ppo/CartPole-v1_2"), "timesteps")
    assert runs[["steps", "score", "imported"]].values.tolist() == [
        [ends[-1], last_tenth(ends, returns), "training returns"]
    ]


def test_sb3s_own_folders_and_files(logs):
    for returns in ("evaluation", "training"):
        runs = rlathlon.import_results("sb3", returns, returns=returns)
        assert runs[["task", "algorithm", "seed"]].values.tolist() == [[CART, "a2c", 3], [CART, "a2c", 4]]
    with pytest.raises(rlathlon.InputError, match="does not name its task"):
        rlathlon.import_results("sb3/a2c/seed_3/evaluations.npz", "one")
    assert rlathlon.import_results("sb3/a2c/seed_3/evaluations.npz", "one", task=CART)["algorithm"].tolist() == ["one"]


def test_ataris_monitor_counts_frames():
    Path("monitor.csv").write_text(
        '#{"t_start": 1.0, "env_id": "PongNoFrameskip-v4"}\nr,l,t\n-21,3200,4.0\n-20,4000,9.0\n-1'
    )
    assert rlathlon.import_results("monitor.csv", "x")[["task", "steps"]].values.tolist() == [["atari/Pong", 1800]]


def test_cleanrls_events_as_tensorboard_reads_them(logs):
    runs = rlathlon.import_results("cleanrl", "cleanrl")
    for run, folder in zip(runs.itertuples(), sorted(Path("cleanrl").iterdir()), strict=True):
        events = EventAccumulator(str(folder)).Reload().Scalars("charts/episodic_return")
        assert (run.task, run.algorithm, run.steps) == (CART, "ppo", events[-1].step)
        assert run.score == pytest.approx(last_tenth([e.step for e in events], [e.value for e in events]))
    assert runs["seed"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1500000", "1.500.000").encode("cp1252"),
        ("sep=,\nMy results,,,,\n\n" + CLEAN.replace("1234.25", '"1,234.25"') + ",,,,\n").encode(),
        CLEAN.replace("1500000", "1.5E+06").replace("-20.5", "\u221220.5").replace("Ünï,3,1", "ÜNÏ ,3.0,1").encode(),
        "Return, Steps,, Env ID,Algo,Seed\n1234.25, 1.5M,x,CartPole-v1,Ünï,3\n-20.5,0,,CartPole-v1,Ünï,3".encode(),
    ],
)
def test_a_table_however_it_was_saved(content):
    Path("table.csv").write_bytes(content)
    rlathlon.import_results("table.csv", "x", returns="evaluation")
    points = rlathlon.curves("x")[["task", "algorithm", "seed", "step", "value"]].values.tolist()
    assert points == [[CART, "Ünï", 3, 0, -20.5], [CART, "Ünï", 3, 1_500_000, 1234.25]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("task;step;score\nx;100;1.234\n", "table.csv:2: score: '1.234' could have a decimal mark"),
        (CLEAN + "CartPole-v1,Ünï,3,0,7\n", "table.csv:4: this run has another score for step 0"),
        (CLEAN.replace("-20.5", "nan"), "table.csv:2: score: 'nan' is not a finite number"),
        (CLEAN.replace("-20.5", "-20,5"), "table.csv:2: has more cells than the header"),
        (CLEAN.replace("1500000", "2.5"), "table.csv:3: step"),
        ("a,b\n1,2\n", "has no header with `step` and `score`"),
    ],
)
def test_a_table_that_is_unclear_is_refused_and_nothing_is_written(text, words):
    Path("table.csv").write_text(text, "utf-8")
    with pytest.raises(rlathlon.InputError, match=words):
        rlathlon.import_results("table.csv", "x")
    assert not Path("runs").exists()


def test_a_report_shows_them_beside_ours_and_never_pools_them(logs, store):
    made_up_suite(
        store, "ours", [made_up_run(store, CART, "ppo", seed, [9, 100 + seed], budget=2048) for seed in (1, 2)]
    )
    rlathlon.import_results("cleanrl", "theirs", store.path)
    rlathlon.import_results("sb3", "theirs", store.path)
    analysis = Analysis(store, ["ours", "theirs"])
    assert [(cell.algorithm, cell.score.seeds) for cell in analysis.cells_on(CART)] == [
        ("ppo", 2), ("ppo (imported training returns)", 2), ("a2c (imported evaluation returns, 1,000 steps)", 2)
    ]  # fmt: skip
    assert (analysis.cells[0].score.value, analysis.comparisons, list(analysis.aggregates)) == (101.5, [], ["ppo"])
    assert "imported from CleanRL" in rlathlon.report(["ours", "theirs"], "out", store.path).read_text()
    assert rlathlon.sync("theirs", store.path) == {"theirs": 4}
    client = open_client(store)
    mirrored = client.search_runs([client.get_experiment_by_name("theirs").experiment_id])
    assert {(run.data.tags["imported"][:5], "eval/score" in run.data.metrics) for run in mirrored} == {
        ("train", True),
        ("evalu", True),
    }
    with pytest.raises(rlathlon.InputError, match="has a suite called 'ours' already"):
        rlathlon.import_results("cleanrl", "ours", store.path)


@pytest.mark.parametrize(
    ("folders", "labels"),
    [
        (["ppo_lr_0.001", "ppo_lr_0.0003"], {"ppo_lr_0.001": 1, "ppo_lr_0.0003": 1}),
        (["net_64", "net_256", "width/64", "width/256"], {"net_64": 1, "net_256": 1, "width/64": 1, "width/256": 1}),
        (["gamma_0.9/seed_1", "gamma_0.99/seed_1", "gamma_0.99/seed_2"], {"gamma_0.9": 1, "gamma_0.99": 2}),
        (["PPO_1", "PPO_2", "td3/0", "td3/1", "mine_run1", "mine_run2"], {"PPO": 2, "td3": 2, "mine": 2}),
    ],
)
def test_only_folders_that_count_repeats_are_averaged(folders, labels):
    for score, folder in enumerate(folders):
        Path("all", folder).mkdir(parents=True)
        Path("all", folder, "monitor.csv").write_text(
            f'#{{"t_start": 1, "env_id": "CartPole-v1"}}\nr,l,t\n{score},9,1\n'
        )
    assert rlathlon.import_results("all", "x")["algorithm"].value_counts().to_dict() == labels


def test_runs_without_seeds_are_never_joined():
    rows = [("10", "20", "a"), ("30", "30", "a"), ("15", "40", "b"), ("29", "500", "b")]
    Path("named.csv").write_text("step,score,run\n" + "".join(",".join(row) + "\n" for row in rows))
    assert rlathlon.import_results("named.csv", "x", task=CART)["score"].tolist() == [30, 500]
    Path("bare.csv").write_text("step,score\n" + "".join(",".join(row[:2]) + "\n" for row in rows))
    with pytest.raises(rlathlon.InputError, match="steps start again"):
        rlathlon.import_results("bare.csv", "y", task=CART)
