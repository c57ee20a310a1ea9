"""Short runs of every algorithm, whose weights are on record: `python -m tests.golden.golden_runs` writes them.

It only adds the runs that are missing. Delete a run's file only when its algorithm's `revision` is raised.
"""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from rlathlon.tracking.store import Store
from rlathlon.training.build import build_trainee
from rlathlon.training.params.reading import resolve_settings
from tests.helpers import advance_here, flat_weights, one_spec

WEIGHTS = Path(__file__).with_name("weights")
TINY = {"policy_kwargs": {"net_arch": [8]}, "learning_rate": 3e-3}
ROLLOUT = TINY | {"n_steps": 64, "batch_size": 32}
PPO = ROLLOUT | {"n_epochs": 2}
TRPO = ROLLOUT | {"cg_max_steps": 2}  # more steps of conjugate gradients magnify rounding
REPLAY = TINY | {"batch_size": 16, "train_freq": 8, "buffer_size": 300, "learning_starts": 64}
DQN = REPLAY | {"target_update_interval": 80, "exploration_fraction": 0.9}
RAINBOW = {"double_q": True, "dueling": True, "prioritized_replay": True, "n_steps": 3}
NOISE = {"noise_type": "ornstein-uhlenbeck", "noise_std": 0.3}
OMPO = {"local_buffer_size": 70, "discriminator_rounds": 2, "discriminator_steps": 2, "source_ratio": 2}
IN_SB3S_LOOPS = {"optimizer_class": "tests.user_code:OtherAdam", "optimizer_kwargs": {"eps": 1e-5}}
POLE, SWING = "classic/CartPole", {"id": "classic/Pendulum", "options": {"max_episode_steps": 20}}
HOPPER = {"id": "transfer/Hopper", "options": {"max_episode_steps": 10}}


def with_networks(**more):
    return {"policy_kwargs": TINY["policy_kwargs"] | more}


RUNS = {
    "a2c": ("a2c", POLE, TINY | {"n_steps": 8, "n_envs": 2}),
    "a2c-continuous": ("a2c", SWING, TINY | {"n_steps": 8, "normalize": True}),
    "ppo": ("ppo", POLE, PPO | {"learning_rate": "lin_3e-3", "ent_coef": 0.01}),
    "ppo-continuous": ("ppo", SWING, PPO | {"normalize": True, "n_envs": 2}),
    "ppo-masked": ("ppo", "board/TicTacToe", PPO),
    "ppo-torch": ("ppo", SWING, PPO | {"use_sde": True} | with_networks(**IN_SB3S_LOOPS)),
    "ppo-sde": ("ppo", SWING, PPO | {"use_sde": True, "sde_sample_freq": 4}),
    "recurrent-ppo": ("recurrent-ppo", POLE, PPO | with_networks(lstm_hidden_size=4)),
    "pqn": ("pqn", POLE, PPO),
    "qrdqn": ("qrdqn", POLE, DQN | with_networks(n_quantiles=3)),
    "tqc": ("tqc", SWING, REPLAY | {"use_sde": True} | with_networks(n_quantiles=5)),
    "crossq": ("crossq", SWING, REPLAY | with_networks(optimizer_kwargs={"eps": 1e-4})),
    "trpo": ("trpo", POLE, TRPO),
    "trpo-continuous": ("trpo", SWING, TRPO),
    "dqn": ("dqn", POLE, DQN),
    "dqn-options": ("dqn", POLE, DQN | RAINBOW),
    "dqn-masked": ("dqn", "board/TicTacToe", DQN),
    "ddpg": ("ddpg", SWING, REPLAY | NOISE | {"layer_norm": True, "normalize_inputs": True}),
    "td3": ("td3", SWING, REPLAY | NOISE),
    "sac": ("sac", SWING, REPLAY),
    "ompo": ("ompo", HOPPER, REPLAY | OMPO | with_networks(discriminator_arch=[8])),
    "darc": ("darc", HOPPER, REPLAY | {"source_ratio": 2} | with_networks(classifier_arch=[8])),
    "parallel-ddpg": ("parallel-ddpg", SWING, REPLAY | {"test_episodes": 1, "test_every": 150}),
    "sb3-a2c": ("sb3:A2C", POLE, TINY | {"n_steps": 8}),
    "sb3-ars": ("sb3:ARS", SWING, TINY | {"n_delta": 2, "zero_policy": False}),
    "sb3-crossq": ("sb3:CrossQ", SWING, REPLAY),
    "sb3-ddpg": ("sb3:DDPG", SWING, REPLAY | NOISE),
    "sb3-dqn": ("sb3:DQN", POLE, DQN),
    "sb3-maskableppo": ("sb3:MaskablePPO", "board/TicTacToe", PPO),
    "sb3-ppo": ("sb3:PPO", POLE, PPO),
    "sb3-qrdqn": ("sb3:QRDQN", POLE, DQN | with_networks(n_quantiles=3)),
    "sb3-recurrentppo": ("sb3:RecurrentPPO", POLE, PPO | with_networks(lstm_hidden_size=4)),
    "sb3-sac": ("sb3:SAC", SWING, REPLAY),
    "sb3-td3": ("sb3:TD3", SWING, REPLAY | NOISE),
    "sb3-tqc": ("sb3:TQC", SWING, REPLAY | with_networks(n_quantiles=5)),
    "sb3-trpo": ("sb3:TRPO", POLE, TRPO),
}


def golden_spec(name):
    algorithm, task, params = RUNS[name]
    entry = {"id": algorithm, "preset": False, "params": params}
    return one_spec(entry, task, steps=640, evaluation={"every": 640, "episodes": 1})


def trained_weights(spec, store):
    assert advance_here(spec, store)[-1].kind == "done"
    return flat_weights(store.run(spec.id).final.model)


def distance_moved(spec, weights):
    with ExitStack() as cleanup, tempfile.TemporaryDirectory() as folder:
        settings = resolve_settings(spec.setup.algorithm, spec.setup.params)
        build_trainee(spec.task, settings, spec.seed, cleanup).model.save(path := Path(folder, "start.zip"))
        return float(np.linalg.norm(weights - flat_weights(path)))


def main():
    for name in RUNS:
        if not (path := WEIGHTS / f"{name}.json").exists():
            with tempfile.TemporaryDirectory() as folder:
                weights = trained_weights(spec := golden_spec(name), Store(folder))
            rounded = [float(f"{weight:.7g}") for weight in weights]
            path.write_text(json.dumps({"moved": distance_moved(spec, weights), "weights": rounded}) + "\n")


if __name__ == "__main__":
    main()
