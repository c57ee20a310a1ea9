"""What arithmetic alone allows: this processor's peak, and the operations that a case cannot do without."""

import time
from dataclasses import replace
from functools import cache
from typing import Any

import numba
import torch
from gymnasium.spaces import Box
from numba.core import cgutils, types
from numba.extending import intrinsic
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.cases import CASES
from benchmarks.sb3_like import build
from rlathlon.tape.engine.lanes import INT32, LANES, Lanes, broadcast

_CHAINS = 12  # enough to hide the latency of two units, and few enough for 16 registers
_COUNTED_STEPS = 48  # a whole number of every case's cycles of updates
_COUNTED_ROLLOUT = 128


@intrinsic  # type: ignore[untyped-decorator]
def _multiply_and_add(context: Any, rounds: Any, factor: Any) -> Any:
    """Independent chains of multiply-adds that never leave the registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factors = Lanes(builder, broadcast(builder, arguments[1]))
        chains = [cgutils.alloca_once_value(builder, (factors + float(index)).value) for index in range(_CHAINS)]
        with cgutils.for_range(builder, arguments[0]):
            for chain in chains:
                builder.store(Lanes(builder, builder.load(chain)).through("fmuladd", factors, factors).value, chain)
        total = sum((Lanes(builder, builder.load(chain)) for chain in chains), factors)
        return builder.extract_element(total.value, INT32(0))

    return types.float32(types.int64, types.float32), generate


@cache
def peak_flops() -> float:
    """float32 operations per second on one core, with the widest vectors that numba may use."""
    spin = numba.njit(lambda rounds, factor: _multiply_and_add(rounds, factor))
    rounds, seconds = 100_000, []
    for _ in range(1000):  # many short tries, so that some are not disturbed
        start = time.perf_counter()
        spin(rounds, numba.float32(0.5))
        seconds.append(time.perf_counter() - start)
    return 2 * LANES * _CHAINS * rounds / min(seconds)


def arithmetic(case_name: str) -> float:
    """The floating-point operations in a case's matrix products and convolutions, for each step of an environment.

    torch counts them while stock SB3 acts and updates for a short while.
    """
    case = CASES[case_name]
    if case.algorithm == "PPO":  # its work for each step does not depend on the rollout's length
        case = replace(case, settings=case.settings | {"n_steps": _COUNTED_ROLLOUT})
    model = build("stable_baselines3", case, 0)
    if isinstance(model, OnPolicyAlgorithm):
        return _counted(model, model.n_steps * model.n_envs)
    model.learn(model.learning_starts)
    if isinstance(model.action_space, Box):
        # SB3 also finds the gradient of the actor's loss by the critics' weights, which nothing needs. So they are
        # frozen from their own step until the next batch is drawn.
        critic, sample = model.critic, model.replay_buffer.sample

        def thaw_and_sample(*args: Any, **kwargs: Any) -> Any:
            critic.requires_grad_(True)
            return sample(*args, **kwargs)

        critic.optimizer.register_step_post_hook(lambda *_: critic.requires_grad_(False))
        model.replay_buffer.sample = thaw_and_sample
    return _counted(model, _COUNTED_STEPS) * (1 - model.learning_starts / case.steps)


def _counted(model: Any, steps: int) -> float:
    before = model.num_timesteps
    # oneDNN would run an LSTM as one operator, for which the counter has no formula.
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None), FlopCounterMode(display=False) as counter:
        model.learn(steps, reset_num_timesteps=False)
    return float(counter.get_total_flops() / (model.num_timesteps - before))
