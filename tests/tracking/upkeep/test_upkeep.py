"""Deleting, cleaning, renaming and merging, on made-up runs and on the released store."""

import dataclasses
import itertools
import json
import os
import shutil
import signal
import sys
import tarfile
from pathlib import Path

import optuna
import pytest

import rlathlon
from benchmarks.made_up import made_up_run, made_up_suite
from rlathlon.common.files import read_json, write_json
from rlathlon.common.inputs.footprint import Footprint
from rlathlon.suites.planning.identities import enrol
from rlathlon.tracking.commands import working_on
from rlathlon.tracking.manifest import Manifest, StudyRecord, TrialRecord
from rlathlon.tracking.mlflow.database import open_client
from rlathlon.tracking.store import Store
from rlathlon.tracking.upkeep.removal import with_sources
from rlathlon.tracking.variants import Variant, Variants
from tests.helpers import QUICK_PPO, in_a_fork, plan_here, run_here
from tests.helpers import rlathlon as command

CART = "classic/CartPole"


def runs(store, name, seeds=(0, 1), score=100, **keys):
    return [made_up_run(store, CART, name, seed, [9, score + seed], **keys) for seed in seeds]


def ids(members):
    return tuple(sorted(member.id for member in members))


def stored(store):
    return tuple(sorted(path.name for path in store.path.glob("runs/[!.]*")))


def scores(store):
    return {(row.suite, row.algorithm, row.seed): (row.score, row.steps) for row in store.rows_of(None)}


def in_mlflow(store):
    client = open_client(store)
    found = {each.name: client.search_runs([each.experiment_id]) for each in client.search_experiments()}
    return {
        name: tuple(sorted(r.data.tags["run_id"] for r in own if "run_id" in r.data.tags))
        for name, own in found.items()
        if name != "Default"
    }


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def unpack_released_store():
    with tarfile.open(Path(__file__).parents[2] / "stores" / "format-1.tar.xz") as archive:
        archive.extractall(filter="data")
    return Store()


def test_delete_spares_what_is_shared_or_needed(store):
    own, shared, teacher, idol, pupil = (
        runs(store, name, [0]) for name in ("own", "shared", "teacher", "idol", "pupil")
    )
    write_json(
        spec := store.run(pupil[0].id).spec,
        read_json(spec) | {"sources": {"run:x": str(store.run(teacher[0].id).path)}},
    )
    made_up_suite(store, "old", own + shared + teacher + idol)
    store.save_manifest(Manifest("new", (*shared, *pupil), needs=ids(idol)))  # a run that has not begun needs the idol
    store.report_folder("old").mkdir(parents=True)
    rlathlon.sync(store=store.path)
    before = contents(store.path / "runs")
    assert not rlathlon.delete("old", store.path, dry_run=True).is_done
    assert not rlathlon.delete("old", store.path, confirm=lambda _: False).is_done
    assert contents(store.path / "runs") == before
    removal = rlathlon.delete("old", store.path)
    assert (removal.runs, removal.spared) == (ids(own), ids(shared + teacher + idol))
    assert (stored(store), in_mlflow(store)) == (ids(shared + teacher + idol + pupil), {"new": ids(shared + pupil)})
    assert (store.report_folder("old").exists(), len(list(store.path.glob("mlflow-artifacts/*")))) == (False, 2)
    assert rlathlon.clean(store.path).runs == ()
    made_up_suite(store, "old", shared)
    rlathlon.sync("old", store.path)
    assert in_mlflow(store)["old"] == ids(shared)


def test_clean_takes_superseded_runs_and_pruned_checkpoints_and_keeps_every_number(store):
    made_up_suite(store, "s", old := runs(store, "a"))
    rlathlon.sync(store=store.path)
    made_up_suite(store, "s", new := runs(store, "a", settings="other"))
    pruned, wanted = (
        made_up_run(store, CART, f"trial {n}", 0, [9, 20], state="interrupted", share=0.5) for n in (0, 1)
    )
    for folder in (store.run(pruned.id), store.run(wanted.id)):
        folder.checkpoints.mkdir()
        folder.checkpoint(500).write_bytes(b"state")
    trials = tuple(TrialRecord(n, "pruned", {"x": n}, None, None, [], None, 0.0, 1.0) for n in (0, 1))
    store.save_manifest(
        Manifest("study", (pruned, wanted), StudyRecord({"algorithm": "a", "tasks": [CART]}, trials, {}, True))
    )
    made_up_suite(store, "goes on", [wanted])
    rlathlon.sync(store=store.path)
    before = scores(store)
    removal = rlathlon.clean(store.path)
    assert (removal.runs, removal.checkpoints, scores(store)) == (ids(old), (pruned.id,), before)
    assert (stored(store), in_mlflow(store)["s"]) == (ids([*new, pruned, wanted]), ids(new))
    assert [store.run(each.id).checkpoint_steps() for each in (pruned, wanted)] == [[], [500]]
    assert rlathlon.results("study", store.path)[["state", "steps"]].values.tolist() == [["pruned", 500]] * 2


def test_the_work_of_another_command_is_left_alone(store):
    made_up_suite(store, "s", runs(store, "a"))
    [idle], [leased] = runs(store, "idle", [0]), runs(store, "leased", [0], state="running")
    for path in store.path.glob("runs/*"):
        while store.path.stat().st_ctime <= path.stat().st_ctime:  # the file system's clock is coarse
            store.path.touch()
    with working_on(store, "s"), store.run(leased.id).lease():
        runs(store, "not listed yet", [0])
        assert rlathlon.clean(store.path).runs == (idle.id,)
        for change in (lambda: rlathlon.delete("s", store.path), lambda: rlathlon.rename("s", "t", store.path)):
            with pytest.raises(rlathlon.InputError, match="'s' is running"):
                change()
    assert len(rlathlon.clean(store.path).runs) == 2


def test_a_run_that_a_suite_takes_up_during_the_question_stays(store):
    made_up_suite(store, "s", members := runs(store, "a"))
    removal = rlathlon.delete("s", store.path, confirm=lambda _: made_up_suite(store, "t", members[:1]) or True)
    assert (removal.runs, stored(store)) == (ids(members[1:]), ids(members[:1]))


def test_rename_keeps_mlflows_own_runs(store):
    made_up_suite(store, "s", members := runs(store, "a"))
    made_up_suite(store, "taken", runs(store, "b"))
    rlathlon.sync(store=store.path)
    number = open_client(store).get_experiment_by_name("s").experiment_id
    with pytest.raises(rlathlon.InputError, match="'taken' is taken"):
        rlathlon.rename("s", "taken", store.path)
    assert rlathlon.rename("s", "../new: 'one'", store.path) == {"s": "../new: 'one'"}
    assert open_client(store).get_experiment(number).name == "../new: 'one'"
    assert (store.has("s"), in_mlflow(store)["../new: 'one'"]) == (False, ids(members))


def test_on_a_shared_server_only_the_own_runs_move(store):
    other, uri = Store("other"), f"sqlite:///{Store('server').create().path / 'mlflow.db'}"
    open_client(Store("server"))
    made_up_suite(store, "s", ours := runs(store, "a"))
    made_up_suite(other, "s", theirs := runs(other, "b"))
    for each in (store, other):
        rlathlon.sync(store=each.path, tracking_uri=uri)
    rlathlon.rename("s", "t", store.path, tracking_uri=uri)
    assert in_mlflow(Store("server")) == {"s": ids(theirs), "t": ids(ours)}
    rlathlon.delete("t", store.path, tracking_uri=uri)
    assert in_mlflow(Store("server")) == {"s": ids(theirs)}


def test_merge(store):
    other = Store("other")
    made_up_suite(store, "same", runs(store, "a"))
    made_up_suite(store, "s", [*runs(store, "b"), *runs(store, "late", [0], state="interrupted", share=0.5)])
    made_up_suite(other, "same", runs(other, "a"))
    made_up_suite(
        other, "s", theirs := [*runs(other, "b", score=300), *runs(other, "late", [0]), *runs(other, "c", [5])]
    )
    (folder := other.run(theirs[-1].id)).checkpoints.mkdir()
    folder.checkpoint(9).write_bytes(b"a pickle")
    (folder.path / "log.txt").symlink_to(Path("private.txt").absolute())
    Path("private.txt").write_text("private")
    before, ours = contents(other.path), scores(store)
    assert (rlathlon.merge("other", store.path, dry_run=True).names, scores(store)) == (
        {"s": "s-2", "same": "same"},
        ours,
    )
    merger = rlathlon.merge("other", store.path)
    assert merger.runs == {"equal": 2, "kept apart": 2, "finished here": 1, "new": 1}
    expected = ours | {("s-2" if suite == "s" else suite, *rest): x for (suite, *rest), x in scores(other).items()}
    assert scores(store) == expected | {("s", "late", 0): (100, 1000)}
    assert (contents(other.path), list(store.path.rglob("*.pkl")), list(store.path.rglob("log.txt"))) == (
        before,
        [],
        [],
    )
    assert rlathlon.merge("other", store.path) == dataclasses.replace(merger, runs={"equal": 6})


def test_their_unbegun_run_on_other_files_does_not_get_our_score(store):
    other = Store("other")
    for each, content in ((store, "ours"), (other, "theirs")):
        made_up_suite(each, "s", members := runs(each, "a"))
        Variants(each).add("f", Variant("d", Footprint(read={"cwd:bonus.txt": content}), frozenset(ids(members))))
    shutil.rmtree(other.run(members[1].id).path)
    rlathlon.merge("other", store.path)
    assert [scores(store)[suite, "a", 1][0] for suite in ("s", "s-2")] == [101, None]


def test_what_learnt_from_a_run_that_is_kept_apart_still_needs_it(store):
    other = Store("other")
    made_up_suite(store, "ours", runs(store, "teacher", [0]))
    (teacher,), (pupil,) = runs(other, "teacher", [0], score=300), runs(other, "pupil", [0])
    spec = other.run(pupil.id).spec
    write_json(spec, read_json(spec) | {"sources": {"run:x": str(other.run(teacher.id).path)}})
    other.create().save_manifest(Manifest("theirs", (pupil,), needs=(teacher.id,)))
    rlathlon.merge("other", store.path)
    (needed,) = store.manifest("theirs").needs
    assert read_json(store.run(needed).score(teacher.score_key))["score"] == 300
    assert (rlathlon.clean(store.path).runs, with_sources(store, [pupil.id])) == ((), {pupil.id, needed})


def test_a_run_that_came_without_its_model_is_not_trained_over(store):
    suite = {"tasks": CART, "algorithms": QUICK_PPO, "steps": 64, "evaluation": {"episodes": 1, "final_episodes": 1}}
    run_here(suite | {"name": "theirs"}, store)
    (before,) = store.rows_of("theirs")
    store.run(before.id).final.model.unlink()
    journal = store.run(before.id).journal.path.read_bytes()
    again = plan_here(suite | {"name": "ours", "evaluation": {"episodes": 1, "final_episodes": 2}}, store=store)
    enrol(again.specs.values(), store)
    (after,) = store.rows_of("theirs")
    assert (list(again.specs), store.run(before.id).path.exists()) == ([before.id], False)
    assert (after.score, store.run(after.id).journal.path.read_bytes()) == (before.score, journal)


def test_a_store_whose_ids_are_paths_is_refused(store):
    other = Store("other")
    made_up_suite(other, "s", [dataclasses.replace(*runs(other, "a", [0]), id="../../elsewhere")])
    for path, words in (("other", "has an invalid id"), ("nowhere.zip", "neither a store nor a bundle")):
        with pytest.raises(rlathlon.InputError, match=words):
            rlathlon.merge(path, store.path)
    assert not store.path.exists()


def test_the_commands_ask_first(store):
    made_up_suite(store, "s", runs(store, "a"))
    assert "The store takes" in command("status", "--store", store.path).stdout
    assert "Add --yes" in command("delete", "s", "--store", store.path, input="", expect=2).stderr
    assert "2 runs" in command("delete", "s", "--store", store.path, input="n\n", expect=1).stderr
    assert len(stored(store)) == 2
    assert json.loads(command("delete", "s", "--store", store.path, "--json", input="y\n").stdout)["is_done"]
    assert stored(store) == ()


def studies_in(store):
    return {
        each.study_name: each.n_trials for each in optuna.get_all_study_summaries(f"sqlite:///{store.path}/optuna.db")
    }


@pytest.mark.long
def test_the_released_store_is_merged_renamed_bundled_cleaned_and_deleted(store):
    released = unpack_released_store()
    before, files = scores(released), contents(released.path)
    finished = {key: value for key, value in before.items() if value[0] is not None}
    rlathlon.merge(released.path, store.path)
    assert (contents(released.path) == files, studies_in(store)) == (True, {"study": 2})
    assert finished.items() <= scores(store).items()
    for each in (released, store):
        assert rlathlon.clean(each.path).runs == ()
        rlathlon.rename("study", "search", each.path)
        assert studies_in(each) == {"search": 2}
    result = rlathlon.tune("study.json", store.path, overrides={"trials": 3, "name": "search"}, jobs=1, progress=False)
    assert [trial.score for trial in result.trials[:2]] == [
        x for (suite, *_), (x, _) in before.items() if suite == "study"
    ]
    assert rlathlon.bundle("finished", "finished.zip")["warnings"] == []
    run = rlathlon.results("finished")["id"][0]
    assert rlathlon.export(run)["step"] == 256
    rlathlon.delete("search")
    assert (studies_in(released), in_mlflow(released).keys() & {"study", "search"}) == ({}, set())
    assert scores(released) == {key: value for key, value in before.items() if key[0] != "study"}


def killed_at(number, function):
    """Whether it was killed, just before its nth change to a file or a database."""
    changes = itertools.count()

    def hook(event, arguments):
        is_change = event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "sqlite3.connect", "shutil.copyfile")
        if (is_change or (event == "open" and "w" in str(arguments[1]))) and next(changes) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    code = in_a_fork(lambda: (sys.addaudithook(hook), function()))
    assert code in (0, -signal.SIGKILL)
    return code != 0


CHANGES = {
    "delete": lambda: Store().has("finished") and rlathlon.delete("finished"),
    "delete a study": lambda: Store().has("study") and rlathlon.delete("study"),
    "clean": rlathlon.clean,
    "rename": lambda: Store().has("study") and rlathlon.rename("study", "search"),
    "merge": lambda: rlathlon.merge("other"),
    "import": lambda: rlathlon.import_results("table.csv", "theirs"),
}


@pytest.mark.long
@pytest.mark.parametrize("name", CHANGES)
def test_a_command_that_is_killed_loses_nothing_and_can_be_repeated(name):
    store = unpack_released_store()
    runs(store, "superseded")
    shutil.copytree("runs", "other")
    made_up_suite(Store("other"), "finished", runs(Store("other"), "new"))
    Store("other").save_manifest(
        dataclasses.replace(store.manifest("study"), members=store.manifest("study").members[:1])
    )
    Path("table.csv").write_text("task,seed,step,score\nx,0,10,1\nx,1,10,2\n")
    rlathlon.sync()
    shutil.copytree("runs", "pristine")
    before = scores(store)

    def finished():
        CHANGES[name]()
        rlathlon.clean()
        return scores(store), stored(store), studies_in(store), sorted(path.name for path in store.path.glob("runs/.*"))

    expected, number = finished(), 0
    while True:
        shutil.rmtree("runs")
        shutil.copytree("pristine", "runs")
        was_killed = killed_at(number, CHANGES[name])
        now = scores(store)
        assert all(now.get(key) == value for key, value in before.items() if key in expected[0])
        assert all(value == (before | expected[0])[key] for key, value in now.items())
        assert finished() == expected, number
        if not was_killed:
            break
        number += 1 + number // 10
    assert number > 5
