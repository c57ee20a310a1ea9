"""Whatever a loss depends on, and whenever that changes, the updates are those of eager torch."""

import dataclasses
import math
import random
import sys
import types
from collections import deque
from unittest import mock

import numpy as np
import pytest
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from torch import nn

from rlathlon.algorithms import A2C, DQN, PPO, SAC
from rlathlon.tape.errors import StaleTapeError
from tests.helpers import flat_parameters, relative_error

GLOBAL, LISTED, NESTED, ARRAY = 0.1, [0.1], {"a": types.SimpleNamespace(b=(0.1,))}, np.array([0.1])
THIS = sys.modules[__name__]
MODULE = sys.modules["settings_of_a_user"] = types.ModuleType("settings_of_a_user")
# The last minibatch of PPO is short.
SETTINGS = {
    PPO: {"env": "Pendulum-v1", "n_steps": 32, "batch_size": 12, "n_epochs": 2},
    A2C: {"env": "CartPole-v1", "n_steps": 8},
    DQN: {"env": "CartPole-v1", "learning_starts": 16, "batch_size": 8, "learning_rate": 1e-3},
    SAC: {"env": "Pendulum-v1", "learning_starts": 16, "batch_size": 8, "train_freq": 4},
}
pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch")


class Changing(BaseCallback):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def _on_step(self):
        if self.num_timesteps in (50, 90):
            self.change(self.model, self.num_timesteps / 10)
        return True


def trained(base, weight, change, *, eager):
    """`weight(model, outputs)` scales a term that pulls the outputs of a network towards 3."""
    THIS.GLOBAL = LISTED[0] = ARRAY[0] = 0.1
    NESTED["a"].b, MODULE.WEIGHT = (0.1,), 0.1

    def with_term(self, batch):
        if base is SAC:
            terms, outputs = SAC.critic_loss(self, batch), self.q_values(batch)[0]
        else:
            terms = base.loss(self, batch)
            outputs = self.q_values(batch) if base is DQN else self.forward_pass(batch).actor_latent
        return terms | {"own": (weight(self, outputs) * (outputs - 3).square()).mean()}

    def own_networks(self):
        self.shrink, self.count, self.mean, self.history, self.mode = 0.1, 0, torch.zeros(()), deque([0.1]), "low"
        self.draws, self.weights = np.random.default_rng(0), Weights()
        self.demonstrations = ReplayBuffer(5, self.observation_space, self.action_space)
        self.demonstrations.rewards[:, 0], self.demonstrations.full = np.linspace(0, 1, 5), True
        self.observation_space.seed(0)
        return {"dropout": nn.Dropout(0.5), "norm": nn.BatchNorm1d(1)}

    members = {"critic_loss" if base is SAC else "loss": with_term, "own_networks": own_networks}
    kind = type("Own", (base,), members | {"eager": eager, "of_the_class": 0.1, "__module__": __name__})
    model = kind("MlpPolicy", seed=0, policy_kwargs={"net_arch": [8], "activation_fn": nn.Tanh}, **SETTINGS[base])
    before = flat_parameters(model.policy)
    return model.learn(128, Changing(change)), flat_parameters(model.policy) - before


def nothing(model, value):
    pass


def set_shrink(model, value):
    model.shrink = value


def counting(model, _):
    model.count += 1
    return model.count / 10


def counting_in_a_list(model, _):
    LISTED[0] += 0.1
    return LISTED[0]


def rebinding_a_mean(model, outputs):
    model.mean = 0.7 * model.mean + outputs.detach().abs().mean()
    return model.mean


def appending(model, outputs):
    model.history.append(1.0)
    return len(model.history) / 10


def by_a_closure():
    value = 0.1

    def change(_, new):
        nonlocal value
        value = new

    def weight(model, _):
        return 0.1 if model.num_timesteps < 50 else value

    return weight, change


def normalised(model, outputs):
    return model.norm(outputs.detach()[:, :1]).abs() + 5 * model.norm.running_mean.abs()


def in_evaluation_mode(model, outputs):
    scale = 5 * model.dropout.eval()(torch.ones_like(outputs))
    model.dropout.train()
    return scale


def freeze_mode(model, _):
    model.dropout.train = lambda mode=True: nn.Dropout.train(model.dropout, False)


def late(weight):
    """Only a second trace meets it."""
    return lambda model, outputs: weight(model, outputs) if model.num_timesteps > 60 else 0.1


def importing(*_):
    from settings_of_a_user import WEIGHT

    return WEIGHT


def assigning_data(model, outputs):
    model.mean.data = 0.9 * model.mean.data + outputs.detach().abs().mean()
    return model.mean


def through_an_array(*_):
    return torch.as_tensor(ARRAY).add_(0.5).float()


@dataclasses.dataclass
class Weights:
    first: float = 0.1


COMPILED = {
    "mode, changed and changed back": (in_evaluation_mode, nothing),
    "computed name": (lambda model, _: getattr(model, "".join(reversed("knirhs"))), set_shrink),
    "import": (importing, lambda _, x: setattr(MODULE, "WEIGHT", x)),
    "dataclass": (lambda model, _: dataclasses.astuple(model.weights)[0], lambda m, x: setattr(m.weights, "first", x)),
    "warm-up": (lambda model, _: np.clip(model.num_timesteps / 20 - 2, 0.1, 3), nothing),
    "interpolation": (lambda model, _: np.interp(model.num_timesteps, [40, 100], [0.1, 5]), nothing),
    "attribute": (lambda model, _: model.shrink, set_shrink),
    "attribute, as a plain number": (lambda model, _: math.sqrt(model.shrink), set_shrink),
    "attribute, in a branch": (lambda model, _: 5 if model.shrink > 6 else 0.1, set_shrink),
    "attribute, as an exponent": (lambda model, outputs: (1 + outputs.abs() / 9) ** model.shrink, set_shrink),
    "attribute, in a tensor": (lambda model, _: torch.tensor([model.shrink]), set_shrink),
    "attribute that becomes a tensor": (lambda model, _: model.shrink, lambda m, x: set_shrink(m, torch.tensor(x))),
    "attribute that appears": (lambda model, _: getattr(model, "late", 0.1), lambda m, x: setattr(m, "late", x)),
    "attribute of the class": (lambda model, _: model.of_the_class, lambda m, x: setattr(type(m), "of_the_class", x)),
    "shadowed attribute": (lambda model, _: model.of_the_class, lambda m, x: setattr(m, "of_the_class", x)),
    "text": (lambda model, _: 0.1 if model.mode == "low" else 5, lambda m, _: setattr(m, "mode", "high")),
    "global": (lambda *_: GLOBAL, lambda _, x: setattr(THIS, "GLOBAL", x)),
    "item of a list": (lambda *_: LISTED[0], lambda _, x: LISTED.__setitem__(0, x)),
    "item of an array": (lambda *_: float(ARRAY[0]), lambda _, x: ARRAY.fill(x)),
    "array as a tensor": (lambda *_: torch.as_tensor(ARRAY).float(), lambda _, x: ARRAY.fill(x)),
    "nested": (lambda *_: NESTED["a"].b[0], lambda _, x: setattr(NESTED["a"], "b", (x,))),
    "growing deque": (lambda model, _: np.mean(model.history), lambda m, x: m.history.append(x)),
    "closure": by_a_closure(),
    "tensor, in place": (lambda model, _: model.mean + 0.1, lambda m, x: m.mean.fill_(x)),
    "tensor, replaced": (lambda model, _: model.mean + 0.1, lambda m, x: setattr(m, "mean", torch.tensor(x))),
    "tensor's data": (lambda model, _: model.mean + 0.1, lambda m, x: setattr(m.mean, "data", torch.tensor(x))),
    "branch on the step": (lambda model, _: 5 if model.num_timesteps > 60 else 0.1, nothing),
    "schedule": (lambda model, _: 9 * (1 - model._current_progress_remaining) ** 4, nothing),
    "decay": (lambda model, _: np.exp(model.num_timesteps / 40 - 2), nothing),
    "every other update": (lambda model, _: 3 * (model.num_timesteps // 32 % 2), nothing),
    "torch's normal draws": (lambda _, outputs: 3 * torch.randn_like(outputs), nothing),
    "torch's other draws": (lambda *_: torch.randint(9, ()) * torch.empty(()).exponential_(), nothing),
    "running mean, in place": (lambda model, outputs: model.mean.add_(outputs.detach().abs().mean()).clone(), nothing),
    "batch norm": (normalised, nothing),
    "mode": (lambda model, outputs: 1 + 9 * (model.dropout(torch.ones_like(outputs)) - 1), freeze_mode),
    "size of the batch": (lambda _, outputs: 100 / len(outputs) ** 2, nothing),
}
IN_TORCH = {
    "a buffer's draws": (late(lambda model, _: 9 * model.demonstrations.sample(1).rewards), "random"),
    "a space's draws": (late(lambda model, _: 5 * abs(model.observation_space.sample()[0]) + 1), "space"),
    "data": (late(assigning_data), "data"),
    "an array's memory": (through_an_array, "NumPy array"),
    "numpy's draws": (lambda *_: 3 * np.random.normal(), "numpy.random"),
    "a generator's draws": (lambda model, _: 3 * model.draws.normal(), "draws"),
    "python's draws": (lambda *_: 9 * random.random() ** 4, "random"),
    "counter": (counting, "changes"),
    "counter in a list": (counting_in_a_list, "changes"),
    "running mean": (rebinding_a_mean, "changes"),
    "appending": (appending, "changes"),
    "item": (lambda _, outputs: 5 * outputs.abs().max().item(), "item()"),
    "branch on data": (lambda _, outputs: 5 if outputs[0, 0] > 0 else 0.1, "if tensor:"),
    "mask": (lambda _, outputs: 5 + outputs[outputs > 0].sum(), "mask"),
    "numpy": (lambda _, outputs: 5 * float(np.abs(outputs.detach().numpy()).max()), "Python value"),
    "operator": (lambda _, outputs: 5 * torch.linalg.svdvals(outputs.detach()).max(), "operator"),
}
CASES = [(base, name) for name in (*COMPILED, *IN_TORCH) for base in SETTINGS]
# In `tox -e long`, each case meets each base.
QUICK = CASES[:4] + [CASES[4 * index + index % 2 * 2] for index in range(len(CASES) // 4)]


@pytest.mark.parametrize(
    ("base", "name"), [pytest.param(*case, marks=() if case in QUICK else pytest.mark.long) for case in CASES]
)
def test_the_updates_are_eager_torchs(base, name, caplog, monkeypatch):
    monkeypatch.setattr("rlathlon.tape.taped.agrees_with_torch", run_unchecked)
    weight, change = COMPILED.get(name) or (IN_TORCH[name][0], nothing)
    model, step = trained(base, weight, change, eager=False)
    lines, reason = [record.message for record in caplog.records], model.backend_reason
    expected = trained(base, weight, change, eager=True)[1]
    assert relative_error(step, expected) < 2e-3
    assert relative_error(trained(base, lambda *_: 0.1, nothing, eager=True)[1], expected) > 2e-2
    if name in COMPILED:
        assert (reason, lines) == (None, [])
    else:
        assert [(f"{__file__}:" in line, IN_TORCH[name][1] in line) for line in lines] == [(True, True)]
        assert reason in lines[0]


def run_unchecked(trace, function, draw):
    """So that the guards alone are tested."""
    draw()
    trace.program.run()
    return True


def test_checking_against_torch_changes_nothing(monkeypatch):
    def weight(model, outputs):
        return normalised(model, outputs) * model.dropout(torch.rand_like(outputs))

    checked = trained(SAC, weight, nothing, eager=False)[1]
    monkeypatch.setattr("rlathlon.tape.taped.agrees_with_torch", run_unchecked)
    np.testing.assert_array_equal(trained(SAC, weight, nothing, eager=False)[1], checked)


def test_the_check_catches_what_the_guards_have_missed(monkeypatch):
    monkeypatch.setattr("rlathlon.tape.tracing.guards.Guards.still_hold", lambda _: True)
    with pytest.raises(StaleTapeError, match="eager = True"):
        trained(DQN, *COMPILED["attribute"], eager=False)


def test_a_new_trace_is_checked_at_once():
    steps = []
    with mock.patch("rlathlon.tape.taped.agrees_with_torch", side_effect=run_unchecked) as check:
        trained(DQN, late(lambda *_: 5), lambda *_: steps.append(check.call_count), eager=False)
    assert steps[1] == steps[0] + 1
