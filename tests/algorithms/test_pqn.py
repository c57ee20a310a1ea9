"""PQN against a plain torch version of the paper's algorithm."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from torch import nn

from rlathlon.algorithms import PQN
from tests.helpers import Noise, box, flat_parameters, in_sb3s_loops, relative_error


class Steps(BaseCallback):
    def __init__(self):
        super().__init__()
        self.steps = []

    def _on_step(self):
        now = self.locals
        reached = [
            info.get("terminal_observation", seen) for info, seen in zip(now["infos"], now["new_obs"], strict=True)
        ]
        is_cut = [info["TimeLimit.truncated"] for info in now["infos"]]
        parts = self.model._last_obs, now["actions"], now["rewards"], reached, now["dones"], is_cut
        self.steps.append([torch.tensor(np.array(part)) for part in parts])
        return True

    def _on_rollout_end(self):
        self.generator = copy.deepcopy(self.model._generator)


def by_the_paper(network, steps, orders, gamma, q_lambda):
    returns, later = [], None
    for _, _, rewards, reached, dones, is_cut in reversed(steps):
        best = network(reached).max(dim=1).values.detach()
        going_on = best if later is None else q_lambda * later + (1 - q_lambda) * best
        returns.insert(0, later := rewards + gamma * torch.where(dones, best * is_cut, going_on))
    states, actions, returns = (
        torch.stack(column, dim=1).flatten(0, 1) for column in ([x[0] for x in steps], [x[1] for x in steps], returns)
    )
    optimizer = torch.optim.RAdam(network.parameters(), lr=1e-3)
    for rows in (rows for order in orders for rows in torch.as_tensor(order).split(16)):
        optimizer.zero_grad()
        (network(states[rows])[range(len(rows)), actions[rows]] - returns[rows]).square().mean().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.5)
        optimizer.step()


@settings(max_examples=10)
@given(st.lists(st.integers(3, 40), max_size=2), st.sampled_from([0, 0.65, 1]), st.booleans())
def test_a_rollout_and_its_updates(widths, q_lambda, is_compiled):
    arguments = {"n_steps": 30, "batch_size": 16, "n_epochs": 6, "gamma": 0.9, "max_grad_norm": 1.5, "seed": 0}
    venv, network = (
        make_vec_env(lambda: Noise(box(4), spaces.Discrete(3)), 3),
        {"net_arch": widths, "activation_fn": nn.ELU},
    )
    model = PQN("MlpPolicy", venv, 1e-3, q_lambda=q_lambda, policy_kwargs=network, **arguments)
    plain, before = copy.deepcopy(model.policy.q_net.q_net), flat_parameters(model.policy)
    assert (model.backend, list(map(type, plain))) == (
        "compiled",
        [nn.Linear, nn.LayerNorm, nn.ELU] * len(widths) + [nn.Linear],
    )
    np.random.seed(1)
    (model if is_compiled else in_sb3s_loops(model)).learn(90, seen := Steps())
    generator = seen.generator if is_compiled else np.random.RandomState(1)
    by_the_paper(plain, seen.steps, [generator.permutation(90) for _ in range(6)], 0.9, q_lambda)
    assert any(step[-1].any() for step in seen.steps)
    assert relative_error(flat_parameters(model.policy) - before, flat_parameters(plain) - before) < 1e-3


def test_it_explores_by_its_schedule():
    env, arguments = Noise(box(1, low=1, high=1.001), spaces.Discrete(4)), {"n_steps": 4000, "batch_size": 4000}
    model = PQN("MlpPolicy", env, 0, exploration_fraction=1, exploration_final_eps=0.2, seed=0, **arguments).learn(8000)
    best = np.arange(4) == model.predict(np.ones(1), deterministic=True)[0]
    assert model.exploration_rate == pytest.approx(0.6)
    for actions in (model.rollout_buffer.actions.ravel().astype(int), model.predict(np.ones((4000, 1)))[0]):
        np.testing.assert_allclose(np.bincount(actions) / 4000, 0.15 + 0.4 * best, atol=0.025)


@pytest.mark.parametrize(
    ("policy", "space"),
    [("CnnPolicy", box(1, 36, 36, dtype=np.uint8, low=0, high=255)), ("MultiInputPolicy", spaces.Dict(a=box(2)))],
)
def test_other_observations_and_its_files(policy, space):
    model = PQN(policy, Noise(space, spaces.Discrete(3)), n_steps=16, batch_size=8, n_epochs=1).learn(32)
    layers = [type(layer) for layer in model.policy.modules()]
    assert layers.count(nn.ReLU) == layers.count(nn.LayerNorm) + layers.count(nn.GroupNorm) > 0
    model.save("model"), model.policy.save("policy")
    for loaded in (PQN.load("model").policy, type(model.policy).load("policy")):
        np.testing.assert_array_equal(flat_parameters(loaded), flat_parameters(model.policy))
