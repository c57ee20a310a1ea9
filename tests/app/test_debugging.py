import json
from pathlib import Path

import pytest

import rlathlon
from tests import helpers

FAULTY = """
import torch
from rlathlon.algorithms import PPO


class Talks(PPO):
    def loss(self, batch):
        if self.num_timesteps == 256 and self._n_updates == 0:
            print("rows:", len(batch.returns))
            breakpoint()
        return super().loss(batch)


class Fails(PPO):
    def loss(self, batch):
        if self.num_timesteps > 256:
            return batch.no_such_field
        return super().loss(batch)


class Overreaches(PPO):
    def loss(self, batch):
        index = (batch.returns > -1e9).long() * (self.num_timesteps // 256 * 9)
        return super().loss(batch) | {"own": torch.zeros(10)[index].sum()}


class SetsItLate(PPO):
    def train(self):
        self.bonus = 0.5
        super().train()

    def loss(self, batch):
        return super().loss(batch) | {"own": self.bonus * self.forward_pass(batch).entropy.mean()}
"""
SHORT = ["classic/CartPole", "--steps", 512, "--set", "params.n_epochs=1"]


@pytest.fixture
def faulty():
    (path := Path("faulty.py").absolute()).write_text(FAULTY)
    return path


def test_print_and_breakpoint_work_and_nothing_is_kept(faulty, tmp_path):
    result = helpers.rlathlon("train", "faulty:Talks", *SHORT, "--debug", "--json", input="p 6 * 7\nc\n")
    assert all(part in result.stderr for part in ("rows: 256", "(Pdb) 42", f"{faulty}(11)", "final score"))
    assert [(row["state"], row["backend"]) for row in json.loads(result.stdout)] == [("done", "torch")]
    assert {path.name for path in tmp_path.iterdir()} <= {"faulty.py", "__pycache__"}


def test_debugging_shows_the_traceback(faulty, capfd):
    [error] = rlathlon.train("faulty:Fails", "classic/CartPole", steps=512, params={"n_epochs": 1}, debug=True).error
    assert f'File "{faulty}", line 17, in loss' in capfd.readouterr().err
    assert error.endswith(f"({faulty}:17)")


def test_options_that_debugging_would_ignore_are_refused():
    with pytest.raises(rlathlon.InputError, match="cannot be combined with --jobs"):
        rlathlon.train("ppo", "classic/CartPole", jobs=2, debug=True)


@pytest.mark.parametrize(("name", "line"), [("Fails", 17), ("Overreaches", 24)])
def test_a_failure_names_the_users_line(name, line, faulty, store):
    suite = {"tasks": ["classic/CartPole"], "algorithms": [f"faulty:{name}"], "seeds": 1, "steps": 512}
    [row] = helpers.run_here(suite, store)
    assert (row.backend, row.error.endswith(f"({faulty}:{line})")) == ("compiled", True), row.error


def test_a_loss_may_read_what_only_train_sets(faulty, store):
    suite = {"tasks": ["classic/CartPole"], "algorithms": ["faulty:SetsItLate"], "seeds": 1, "steps": 256}
    assert [(row.state, row.backend) for row in helpers.run_here(suite, store)] == [("done", "compiled")]
