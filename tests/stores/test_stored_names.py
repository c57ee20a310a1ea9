"""Files keep opening when our classes move."""

import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3 as sb3

import rlathlon
from rlathlon.algorithms import DQN
from rlathlon.common import stored_names
from rlathlon.training.persistence import checkpoint_files
from tests.helpers import advance_here, one_spec, our_modules_in


@pytest.mark.parametrize("name", stored_names._MODULES)
def test_each_class_of_the_table_is_found_wherever_it_once_lay(name):
    kind = stored_names.loads(f"crlathlon.long.gone\n{name}\n.".encode())
    assert kind.__name__ == name
    assert our_modules_in(stored_names.dumps(kind)) == set()
    assert stored_names.loads(stored_names.dumps(kind)) is kind


def test_a_class_of_the_users_with_the_same_name_stays_theirs(monkeypatch):
    monkeypatch.setitem(globals(), "Noise", theirs := type("Noise", (), {}))
    assert stored_names.loads(stored_names.dumps(theirs)) is theirs


def test_a_released_model_and_its_replay_go_on():
    with tarfile.open(Path(__file__).with_name("format-1-drop-in.tar.xz")) as archive:
        archive.extractall(filter="data")
    model = DQN.load("model", rlathlon.make("ple/Catcher", observation="pixels", frame_size=16))
    model.load_replay_buffer("replay")
    seen = model.replay_buffer.observations[np.arange(16), np.zeros(16, int)]
    np.testing.assert_array_equal(seen, np.load("observations.npy"))
    by_stock = sb3.DQN.load("model").predict(seen, deterministic=True)[0]
    np.testing.assert_array_equal(model.predict(seen, deterministic=True)[0], by_stock)

    model.learn(8, reset_num_timesteps=False).save_replay_buffer("again")
    assert our_modules_in(again := Path("again.pkl").read_bytes()) == {"rlathlon.algorithms"}
    assert pickle.loads(again).full


def test_a_checkpoint_of_a_later_release_is_refused_and_kept(store, monkeypatch):
    spec = one_spec()
    with monkeypatch.context() as later:
        later.setattr(checkpoint_files, "VERSION", checkpoint_files.VERSION + 1)
        advance_here(spec, store, until=128)
    assert "Upgrade rlathlon" in advance_here(spec, store)[-1].message
    assert store.run(spec.id).checkpoint_steps() == [128]
