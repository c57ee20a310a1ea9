"""Writes the archive for a new store format: `python -m tests.stores.write_store EMPTY_FOLDER`."""

import json
import os
import sys
import tarfile
from pathlib import Path

import rlathlon
from rlathlon.tracking.store import FORMAT, Store
from tests.helpers import advance_here, plan_here

TINY = {"net_arch": [8]}
PPO = {"id": "ppo", "preset": False, "params": {"n_steps": 64, "n_epochs": 1, "policy_kwargs": TINY}}
REPLAYING = {"buffer_size": 300, "learning_starts": 50, "batch_size": 16, "policy_kwargs": TINY}
NORMALIZED = PPO | {"params": PPO["params"] | {"normalize": True, "learning_rate": "lin_1e-3"}}
SHARED = {"steps": 256, "evaluation": {"every": 128, "episodes": 2}, "skip_unfit": True}
ALGORITHMS = [NORMALIZED, *({"id": name, "preset": False, "params": REPLAYING} for name in ("dqn", "sac"))]
SHORT_CATCHER = {"id": "ple/Catcher", "options": {"max_episode_steps": 50}}
FILES = {
    "finished": SHARED | {"tasks": "classic/Pendulum", "algorithms": ALGORITHMS, "seeds": 2},
    "interrupted": SHARED
    | {"tasks": ["classic/Pendulum", SHORT_CATCHER], "algorithms": ALGORITHMS, "seeds": [7], "report": False},
    "study": {"tasks": "classic/CartPole", "algorithm": PPO, "steps": 128, "trials": 2, "seeds": 1, "test_seeds": []}
    | {"space": {"gamma": {"low": 0.9, "high": 0.99}}},
}


def main():
    archive = Path(__file__).with_name(f"format-{FORMAT}.tar.xz").absolute()
    os.chdir(sys.argv[1])
    for name, content in FILES.items():
        Path(f"{name}.json").write_text(json.dumps(content))
    rlathlon.run("finished.json", jobs=1)
    rlathlon.tune("study.json", jobs=1)
    plan, store = plan_here("interrupted.json"), Store()
    store.save_manifest(plan.manifest)
    for spec in plan.specs.values():
        advance_here(spec, store, until=128)
    rlathlon.sync()
    rlathlon.results().drop(columns="dir").to_json("results.json", orient="records", double_precision=15)
    with tarfile.open(archive, "x:xz") as packed:
        for path in sorted(Path().rglob("*")):
            if path.is_file() and path.suffix not in (".lock", ".png", ".pdf"):
                packed.add(path)


if __name__ == "__main__":
    main()
