import json

import pytest

from rlathlon import InputError
from rlathlon.tracking.journal import Journal, Record
from rlathlon.tracking.manifest import Manifest, Member
from rlathlon.tracking.run_folder import Status


def test_the_store_is_stamped_and_a_later_format_is_refused(store):
    assert json.loads((store.create().path / "store.json").read_text()) == {"format": 1, "id": store.create().id}
    (store.path / "store.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="Upgrade"):
        store.require()


def test_suite_names_stay_text(store):
    names = ["../up", "a/b", "A/b", "a b", "é" * 200, "."]
    for name in names:
        store.create().save_manifest(Manifest(name, ()))
    assert sorted(manifest.name for manifest in store.manifests()) == sorted(names)
    assert [path.name for path in store.path.parent.iterdir()] == ["store"]


def test_a_run_is_running_only_while_its_lease_is_held(store):
    folder = store.run("abc")
    with folder.lease():
        folder.write_status(Status("running"))
        assert folder.status().state == "running"
    assert folder.status().state == "interrupted"


def test_a_half_written_line_is_not_read(tmp_path):
    journal, record = Journal(tmp_path / "metrics.jsonl"), Record("eval", 1, 2.0, 3.0, {"a": 4.0})
    journal.append(record)
    with journal.path.open("ab") as file:
        file.write(b'{"kind": "ev')
    assert journal.records() == [record]


def test_a_growing_manifest_keeps_other_seeds_and_drops_outdated_settings():
    def member(run_id, algorithm, setup):
        return Member(run_id, "task", algorithm, 0, 100, setup, "key", None)

    earlier = Manifest("train", (member("1", "a", "old"), member("2", "b", "same"), member("3", "b", "same")))
    later = Manifest("train", (member("4", "a", "new"), member("3", "b", "same")))
    assert [kept.id for kept in later.after(earlier).members] == ["2", "4", "3"]


def test_a_damaged_file_is_named(store):
    with store.run("abc").lease():
        (store.run("abc").path / "status.json").write_text("{")
    with pytest.raises(InputError, match=r"abc/status\.json: is damaged"):
        store.run("abc").status()
