"""Writes the wide archive of a release: `python -m tests.stores.write_wide_store EMPTY_FOLDER`.

It has a suite for everything that is checkpointed in a way of its own. The store `finished` has each at its end, and
the store `interrupted` has each half-way, and a half-finished study for each sampler. It needs TORCS.
"""

import json
import os
import shutil
import sys
import tarfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import rlathlon
from rlathlon.common.inputs.imports import searching
from rlathlon.tracking.store import FORMAT, Store
from rlathlon.tuning.search import Search
from tests.helpers import advance_here, plan_here

TINY = {"policy_kwargs": {"net_arch": [4]}}
ROLLOUT = TINY | {"n_steps": 32, "batch_size": 32}
PPO = ROLLOUT | {"n_epochs": 2}
REPLAY = TINY | {"batch_size": 8, "train_freq": 8, "buffer_size": 200, "learning_starts": 40}
ROOMY = REPLAY | {"buffer_size": 600}
NOISE = {"noise_type": "ornstein-uhlenbeck", "noise_std": 0.3}
RAINBOW = {"double_q": True, "dueling": True, "prioritized_replay": True, "n_steps": 3}
PIXELS = {"policy_kwargs": {"features_extractor_class": "lab:Glance", "net_arch": [4]}}
DISCRIMINATOR = {"local_buffer_size": 70, "discriminator_rounds": 2, "discriminator_steps": 2, "source_ratio": 2}
ACTORS = {"param_noise_prob": 0.5, "rebuild_every": 3, "test_episodes": 1, "test_every": 100, "mirror": True}
WRAPPERS = {
    "env_wrapper": [
        {"rl_zoo3.wrappers.FrameSkip": {"skip": 2}},
        "gymnasium.wrappers.NormalizeReward",
        "rl_zoo3.wrappers.HistoryWrapper",
        "sb3_contrib.common.wrappers.TimeFeatureWrapper",
    ],
    "vec_env_wrapper": {"stable_baselines3.common.vec_env.VecFrameStack": {"n_stack": 2}},
}
FRUGAL = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
ADVICE = {"budget": 30, "ask": "advice_novelty", "check": "rnd"}
PHASES = {"phases": [{"options": {"max_episode_steps": 10}, "steps": 160}], "reset_replay": True}


def short(task, steps=30, **options):
    return {"id": task, "options": {"max_episode_steps": steps, **options}}


POLE, SWING = short("classic/CartPole"), short("classic/Pendulum")
SELF_PLAY = {"id": "board/TicTacToe", "options": {"opponent": "self", "snapshot_every": 60, "snapshots": 2}}
RANDOMISED = short("transfer/Hopper", source={"foot_len": [0.1, 0.3]})
CASES = {
    "ppo": ("ppo", POLE, PPO | {"learning_rate": "lin_1e-3", "n_envs": 2}),
    "ppo-sde": ("ppo", SWING, PPO | {"use_sde": True}),
    "a2c": ("a2c", short("box2d/LunarLander"), TINY | {"n_steps": 8, "normalize": True, "frame_stack": 2}),
    "trpo": ("trpo", SWING, ROLLOUT | {"cg_max_steps": 2}),
    "dqn": ("dqn", POLE, REPLAY | {"target_update_interval": 70}),
    "dqn-options": ("dqn", POLE, REPLAY | RAINBOW | {"n_envs": 2, "normalize": True}),
    "ddpg": ("ddpg", short("mujoco/Hopper"), REPLAY | NOISE | {"layer_norm": True, "normalize_inputs": True}),
    "td3": ("td3", SWING, REPLAY | NOISE | {"n_envs": 2}),
    "sac": ("sac", SWING, REPLAY | {"normalize": True, "n_steps": 3}),
    "sac-her": ("sac", "lab:Reach-v0", REPLAY | {"replay_buffer_class": "HerReplayBuffer"}),
    "sac-both": ("sac", short("transfer/HopperDrift"), REPLAY | {"train_on": "both", "source_ratio": 2}),
    "ompo": (
        "ompo",
        RANDOMISED,
        REPLAY | DISCRIMINATOR | {"policy_kwargs": {"net_arch": [4], "discriminator_arch": [4]}},
    ),
    "darc": (
        "darc",
        RANDOMISED,
        REPLAY | {"source_ratio": 2, "policy_kwargs": {"net_arch": [4], "classifier_arch": [4]}},
    ),
    "parallel-ddpg": ("parallel-ddpg", short("muscle/Walk"), REPLAY | ACTORS),
    "sb3-a2c": ("sb3:A2C", POLE, TINY | {"n_steps": 8}),
    "sb3-ars": ("sb3:ARS", short("classic/Pendulum", 1), TINY | {"n_delta": 1}),
    "sb3-crossq": ("sb3:CrossQ", SWING, REPLAY),
    "sb3-ddpg": ("sb3:DDPG", SWING, REPLAY | NOISE),
    "sb3-dqn": ("sb3:DQN", POLE, REPLAY | FRUGAL),
    "sb3-maskable": ("sb3:MaskablePPO", "board/TicTacToe", PPO),
    "sb3-ppo": ("sb3:PPO", POLE, PPO),
    "sb3-qrdqn": ("sb3:QRDQN", POLE, REPLAY | {"policy_kwargs": {"net_arch": [4], "n_quantiles": 3}}),
    "sb3-recurrent": ("sb3:RecurrentPPO", POLE, PPO | {"policy_kwargs": {"net_arch": [4], "lstm_hidden_size": 4}}),
    "sb3-sac": ("sb3:SAC", SWING, REPLAY | {"use_sde": True}),
    "sb3-td3": ("sb3:TD3", SWING, REPLAY | {"noise_type": "normal", "noise_std": 0.1}),
    "sb3-tqc": ("sb3:TQC", SWING, REPLAY),
    "sb3-trpo": ("sb3:TRPO", POLE, ROLLOUT | {"cg_max_steps": 2}),
    "own-algorithm": ("lab:Counting", POLE, PPO | {"fade": 0.25}),
    "own-parts": ("ppo", POLE, PPO | {"env_wrapper": "lab.Tiring", "callback": "lab.Slowing"}),
    "own-task": ("ppo", {"id": "lab:Wage-v0", "options": {"factor": "factor.txt"}}, PPO),
    "wrappers": ("ppo", SWING, PPO | WRAPPERS),
    "atari": ("ppo", short("atari/Breakout", life_loss=True), PPO | PIXELS | {"n_epochs": 1}),
    "atari-replay": ("dqn", short("atari/Pong"), REPLAY | PIXELS | {"random_shift": 2}),
    "ple": ("ppo", short("ple/FlappyBird"), PPO),
    "minatar": ("dqn", short("minatar/Breakout"), REPLAY | {"policy": "MlpPolicy"}),
    "malmo": ("dqn", short("malmo/HillDescent"), REPLAY),
    "torcs": ("ddpg", short("torcs/g-track-1", start="anywhere"), REPLAY),
    "self-play": ("ppo", SELF_PLAY, PPO),
    "self-play-replay": ("dqn", SELF_PLAY, REPLAY),
    "parallel": ("ppo", "parallel/lab:Echo", PPO),
    "planner": ("dqn", short("grid/LavaWorld"), REPLAY | {"advising": {"teacher": "planner", "check": "counts"}}),
    "advising": ("dqn", POLE, REPLAY | {"advising": ADVICE | {"teacher": "expert"}}),
    "coach": ("ppo", POLE, PPO | {"coach": {"expert": "expert", "episodes": 4, "updates": 5}}),
    "shaping": ("dqn", POLE, REPLAY | {"shaping": {"terminal_penalty": 3}}),
    "curriculum": ("dqn", POLE, REPLAY | {"curriculum": PHASES}),
    "start-from": ("dqn", POLE, REPLAY | {"start_from": "expert"}),
    "data": ("dqn", POLE, ROOMY | {"data": {"source": "expert", "episodes": 3}}),
    "offline": ("dqn", POLE, ROOMY | {"data": {"source": "expert", "replay": True, "offline": True}}),
    "overshooting": ("ppo", POLE, PPO | {"n_steps": 96}),
}
SHARED = {"steps": 256, "evaluation": {"every": 128, "episodes": 1}, "report": False}
STUDY = {"tasks": [POLE], "steps": 128, "evaluation": {"every": 32, "episodes": 1}, "seeds": 1, "test_seeds": []}
STUDY |= {"algorithm": {"id": "ppo", "preset": False, "params": PPO}, "trials": 4}
STUDY |= {"space": {"gamma": {"low": 0.9, "high": 0.99, "step": 0.03}, "clip_range": {"low": 0.1, "high": 0.3}}}
STUDIES = {
    "tpe": STUDY | {"sampler": {"name": "tpe", "startup_trials": 1}, "pruner": {"name": "median", "startup_trials": 1}},
    "random": STUDY | {"sampler": "random", "pruner": {"name": "hyperband", "rungs": 4}},
    "grid": STUDY | {"sampler": "grid", "space": {"gamma": [0.9, 0.93, 0.96, 0.99]}},
    "cmaes": STUDY | {"sampler": "cmaes", "pruner": "hyperband"},
    "own-code": STUDY | {"tasks": "lab:Wage-v0", "algorithm": STUDY["algorithm"] | {"id": "lab:Counting"}},
    "overshooting": STUDY | {"steps": 140},
}


def suite_of(name):
    algorithm, task, params = CASES[name]
    entries = [{"id": algorithm, "label": "learner", "preset": False, "params": params}]
    if "expert" in json.dumps(list(params.values())):
        expert = REPLAY | ({"gamma": 0.9} if name == "offline" else {})  # a run of its own, which keeps its replay
        entries.insert(0, {"id": "dqn", "label": "expert", "preset": False, "params": expert})
    return SHARED | {"tasks": [task], "algorithms": entries}


def write_suite(name):
    Path(f"suite-{name}.json").write_text(json.dumps(suite_of(name)))
    plan = plan_here(f"suite-{name}.json")
    for store, until in ((Store("finished"), None), (Store("interrupted"), 128)):
        store.create().save_manifest(plan.manifest)
        for member in plan.manifest.members:
            last = advance_here(plan.specs[member.id], store, until if member.algorithm == "learner" else None)[-1]
            assert last.kind in ("done", "paused"), (name, last)


def write_study(name):
    """It is stopped as its third trial has got to its first decision."""
    Path(f"study-{name}.json").write_text(json.dumps(STUDIES[name]))
    decide = Search._decide

    def decide_or_stop(search, trial, value):
        if trial.number == 2:
            raise KeyboardInterrupt
        decide(search, trial, value)

    with mock.patch.object(Search, "_decide", decide_or_stop), suppress(KeyboardInterrupt):
        rlathlon.tune(f"study-{name}.json", "interrupted", jobs=1)


def main():
    archive = Path(__file__).with_name(f"format-{FORMAT}-wide.tar.xz").absolute()
    shutil.copy(Path(__file__).with_name("lab.py"), sys.argv[1])
    os.chdir(sys.argv[1])
    Path("wage.txt").write_text("2")
    Path("factor.txt").write_text("3")
    with searching(Path.cwd()):
        for name in CASES:
            write_suite(name)
    for name in STUDIES:
        write_study(name)
    for store in ("finished", "interrupted"):
        rows = rlathlon.results(store=store).drop(columns="dir")
        rows.to_json(f"{store}.json", orient="records", double_precision=15)
    with tarfile.open(archive, "x:xz") as packed:
        for path in sorted(Path().rglob("*"), key=lambda path: (path.name, path)):  # like files pack best together
            if path.is_file() and path.suffix not in (".lock", ".png", ".pyc") and "mlflow" not in str(path):
                packed.add(path)


if __name__ == "__main__":
    main()
