"""SBX and RLtools on the cases that they can run. This runs in the peers' own environment: `tox -e peers`."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.cases import CASES


def sbx(name: str, seed: int) -> dict[str, float | None]:
    from benchmarks.sb3_like import build, result

    case = CASES[name]
    model, marks = build("sbx", case, seed), []
    # JAX compiles during the first updates, so the clock starts after them.
    warm = 3 * case.n_envs * case.settings["n_steps"] if case.algorithm == "PPO" else model.learning_starts + 20

    def mark(*_: Any) -> bool:
        if not marks and model.num_timesteps > warm:
            marks.append(time.process_time())
        return True

    model.learn(case.steps, mark)
    unclocked = 0 if case.algorithm == "PPO" else model.learning_starts  # random steps, nearly free in every library
    share = (model.num_timesteps - warm) / (model.num_timesteps - unclocked)
    return result(model, (time.process_time() - marks[0]) / share)


class UnitTorque(gym.ActionWrapper[Any, Any, Any]):
    """RLtools acts within [-1, 1]. Gymnasium's RescaleAction would cost it as much as Pendulum's own step."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.action_space = gym.spaces.Box(-1, 1, (1,))

    def action(self, action: np.ndarray) -> np.ndarray:
        return 2 * action


def rltools(name: str, seed: int) -> dict[str, float | None]:
    """Its PPO has ReLU where SB3's has tanh, and its SAC shares work between the actor's and the critics' batch."""
    import rltools as library  # it must not share a process with torch

    case, envs = CASES[name], []

    def make() -> gym.Env[Any, Any]:
        envs.append(gym.wrappers.RecordEpisodeStatistics(gym.make(case.env_id)))
        envs[-1].reset(seed=seed + len(envs))
        return UnitTorque(envs[-1])

    width = case.settings.get("policy_kwargs", {}).get("net_arch", [64 if case.algorithm == "PPO" else 256])[0]
    shared = {"ACTOR_HIDDEN_DIM": width, "CRITIC_HIDDEN_DIM": width, "EPISODE_STEP_LIMIT": 200}
    shared |= {"OPTIMIZER_ALPHA": case.settings["learning_rate"], "enable_evaluation": False, "interface_name": name}
    if case.algorithm == "PPO":
        module = library.PPO(
            make, GAMMA=case.settings["gamma"], N_ENVIRONMENTS=case.n_envs, TOTAL_STEP_LIMIT=case.steps,
            ON_POLICY_RUNNER_STEPS_PER_ENV=case.settings["n_steps"], BATCH_SIZE=64, N_EPOCHS=10,
            ACTION_ENTROPY_COEFFICIENT=0.0, **shared,
        )  # fmt: skip
    else:
        batch = case.settings.get("batch_size", 256)
        module = library.SAC(
            make, STEP_LIMIT=case.steps, ACTOR_BATCH_SIZE=batch, CRITIC_BATCH_SIZE=batch, ALPHA=1.0,
            N_WARMUP_STEPS=case.settings.get("learning_starts", 100), **shared,
        )  # fmt: skip
    state, start = module.State(seed), time.process_time()
    while not state.step():
        pass
    seconds = time.process_time() - start
    used = [env for env in envs if env.return_queue]
    returns = [value for env in used for value in list(env.return_queue)[-(10 // len(used)) :]]
    return {"speed": case.steps / seconds, "return": float(np.mean(returns))}
