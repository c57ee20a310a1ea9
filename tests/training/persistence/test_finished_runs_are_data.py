"""Only a resume unpickles. The code in these files only makes a folder, to show that it ran."""

import base64
import json
import pickle
import zipfile
from pathlib import Path

import pytest
import xxhash

import rlathlon
from rlathlon.common import stored_names
from rlathlon.training.scoring.video import film_run
from tests.helpers import run_here
from tests.training.persistence.test_untrusted_files import Marks

DQN = {"id": "dqn", "label": "expert", "preset": False, "params": {"learning_starts": 16, "buffer_size": 500}}
SUITE = {"tasks": "classic/CartPole", "algorithms": [DQN], "steps": 32, "evaluation": {"episodes": 1}}
HELP = [
    {"advising": "expert"},
    {"coach": {"expert": "expert", "episodes": 2, "updates": 1}},
    {"start_from": "expert"},
    {"data": {"source": "expert", "episodes": 1}},
    {"data": {"source": "expert", "replay": True}},
]


@pytest.fixture
def tampered(store):
    [row] = run_here(SUITE | {"checkpoint": {"keep": True}}, store)
    folder, code = store.run(row.id), {":serialized:": base64.b64encode(pickle.dumps(Marks())).decode()}
    with zipfile.ZipFile(folder.final.model) as clean:
        files = {name: clean.read(name) for name in clean.namelist()}
    files["data"] = json.dumps(json.loads(files["data"]) | {"anything": code, "lr_schedule": code})
    with zipfile.ZipFile(folder.final.model, "w") as changed:
        for name, content in files.items():
            changed.writestr(name, content)
    head = stored_names.dumps(stored_names.loads(folder.checkpoint(32).read_bytes()) | {"anything": Marks()})
    folder.checkpoint(32).write_bytes(head + xxhash.xxh3_128_digest(head))
    return row


def test_scoring_and_filming(tampered, store):
    [again] = run_here(SUITE | {"evaluation": {"episodes": 3}}, store)
    assert (again.id, again.episodes) == (tampered.id, 3)
    film_run(store.run(again.id), again.score_key, "mp4", 0.1)
    assert (store.run(again.id).video("mp4").exists(), Path("ran").exists()) == (True, False)


@pytest.mark.parametrize("params", HELP, ids=lambda params: next(iter(params)))
def test_teaching(params, tampered, store):
    student = DQN | {"label": "student", "params": DQN["params"] | params}
    assert [row.state for row in run_here(SUITE | {"algorithms": [DQN, student]}, store)] == ["done", "done"]
    assert not Path("ran").exists()


@pytest.mark.parametrize("acts_by", ["tally", "generator"])
def test_a_users_attribute_is_read_as_data_or_refused_and_never_guessed(acts_by, store):
    algorithm = {"id": "tests.user_code:Keeps", "params": {"acts_by": acts_by}}
    suite = {"tasks": "tests.user_code:Pays-v0", "algorithms": [algorithm], "steps": 16}
    [first], [again] = run_here(suite, store), run_here(suite | {"evaluation": {"episodes": 3}}, store)
    assert first.state == "done"
    if acts_by == "tally":
        assert first.score == again.score == rlathlon.evaluate(first.id, store=store.path)["score"] == 4
    else:
        assert (again.state, "generator holds" in again.error) == ("failed", True)
