"""Counts what a model does for each step of its budget, and times a simulator, without training anything."""

import time
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from rlathlon.adapters import Task
from rlathlon.adapters.abilities import servers_of
from rlathlon.algorithms.base.stock import rhythm_of
from rlathlon.training.spec import Workload

# An update's work on one sample, in forward passes through all of the policy's networks. Off-policy, about half of
# those are targets, which have no backward pass.
_ON_POLICY_PASSES, _OFF_POLICY_PASSES, _PASSES_OF_A_FISHER_PRODUCT = 3.0, 2.5, 2.0
_SECONDS_OF_TIMING, _MATRIX_SIDE = 0.1, 256


def workload_of(model: BaseAlgorithm, rollout: int | None) -> Workload:
    """`rollout` is the steps between updates, where that is fixed."""
    rhythm, rollout = rhythm_of(model), rollout or 1
    batch = rhythm.batch or rollout
    on_replay = 1.0 if rhythm.gradient_steps < 0 else rhythm.gradient_steps / rollout
    updates = rhythm.epochs / batch + on_replay
    passes = rhythm.epochs * _ON_POLICY_PASSES + rhythm.fisher_products * _PASSES_OF_A_FISHER_PRODUCT
    passes += on_replay * batch * _OFF_POLICY_PASSES
    weights = sum(parameter.numel() for parameter in model.policy.parameters())
    operations = 2 * weights + _more_for_convolutions(model.policy)
    return Workload(weights, operations, updates, passes, 1 / (model.n_envs or 1))


def _more_for_convolutions(policy: nn.Module) -> int:
    """They use each weight many times."""
    total = 0
    for part in policy.modules():
        if isinstance(part, BaseFeaturesExtractor) and any(isinstance(each, nn.Conv2d) for each in part.modules()):
            space = part._observation_space
            if space.shape is not None:  # else its parts are extractors themselves
                blank = torch.zeros(2, *space.shape, device=next(part.parameters()).device)
                # An estimate is no reason to refuse a user's extractor.
                with torch.no_grad(), FlopCounterMode(display=False) as counter, suppress(Exception):
                    part(preprocess_obs(blank, space))
                total += counter.get_flop_counts().get("Global", {}).get(torch.ops.aten.convolution, 0) // 2
    return total


def seconds_per_step(task: Task) -> float:
    """Of the simulator, with random actions and its resets. A server is never called on."""
    if servers_of(task):
        return 0.0
    with task.make() as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        actions: list[Any] = [env.action_space.sample() for _ in range(64)]
        began, deadline, steps = time.process_time(), time.monotonic() + _SECONDS_OF_TIMING, 0
        while not steps or time.monotonic() < deadline:
            if any(env.step(actions[steps % len(actions)])[2:4]):
                env.reset()
            steps += 1
        seconds = time.process_time() - began
    return seconds / steps


def operations_per_second() -> float:
    matrix, products, began = np.ones((_MATRIX_SIDE, _MATRIX_SIDE), np.float32), 0, time.process_time()
    while (seconds := time.process_time() - began) < _SECONDS_OF_TIMING:
        np.matmul(matrix, matrix)
        products += 1
    return 2 * _MATRIX_SIDE**3 * products / seconds
