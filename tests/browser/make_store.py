"""Writes the store for test_pages.py, whose own environment has no rlathlon: made-up suites and a made-up study."""

import json
import sys

import numpy as np

from benchmarks.made_up import made_up_run, made_up_suite
from rlathlon.reports.report import write_report
from rlathlon.tracking.manifest import Manifest, StudyRecord, TrialRecord
from rlathlon.tracking.store import Store

TASKS = {"classic/CartPole": (None, 20, 500), "classic/Acrobot": ('it\'s "hard"', -500, -80)}
store, dice, shares = Store(sys.argv[1]), np.random.default_rng(0), np.linspace(0, 1, 11)


def run(suite, task, name, rank, seed):
    label, low, high = TASKS[task]
    height = (1 - 0.06 * rank) * (1 - np.exp(-shares * dice.uniform(3, 5))) + dice.normal(0, 0.02, 11) * shares
    curve = np.clip(low + (high - low) * height, low, high).tolist()
    member = made_up_run(store, task, name, seed, curve, budget=200_000, label=label, settings=suite)
    folder = store.run(member.id)
    more = {"algorithm": "ppo", "params": {"gamma": 0.99 - rank / 100}, "defaults": {}, "seed": seed, "steps": 200_000}
    folder.spec.write_text(json.dumps(json.loads(folder.spec.read_text()) | more))
    folder.provenance.write_text(json.dumps({"versions": {}, "git": None, "processor": "none"}))
    scored = json.loads(folder.score("key").read_text())
    folder.score("key").write_text(json.dumps(scored | {"metrics": {"score": scored["score"]}}))
    return member


for suite, names in (
    ("two", ["ppo", "<b>a2c</b> & co"]),
    ("twelve", [f"method {n}" for n in range(12)]),
    ("bare", "xy"),
):
    ranked = [(task, name, rank * 12 // len(names)) for task in TASKS for rank, name in enumerate(names)]
    made_up_suite(store, suite, [run(suite, *each, seed) for each in ranked for seed in range(3)])
    if suite != "bare":
        write_report(store, [suite], store.report_folder(suite))
settings = [{"gamma": 0.9 + n / 400, "n_epochs": n % 5} for n in range(30)]
trials = tuple(
    TrialRecord(n, "complete", each, 400.0 - abs(n - 2), 1.0, [], None, n, n) for n, each in enumerate(settings)
)
store.save_manifest(
    Manifest("study", (), StudyRecord({"algorithm": "ppo", "tasks": ["classic/CartPole"]}, trials, {}, True))
)
