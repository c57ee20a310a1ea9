"""How OpenSim's gait models reach the cache, or come from a folder of the user's."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import rlathlon
from rlathlon.adapters import find_task
from rlathlon.envs_custom.muscle import model_files
from rlathlon.envs_custom.muscle.model_files import HASHES, RUN_MODEL


@pytest.fixture
def models(tmp_path, monkeypatch):
    """A copy of the published files. The cache is empty, and pip has no index."""
    folder = shutil.copytree(model_files.download(), tmp_path / "my models" / "osim" / "models")
    monkeypatch.setattr(model_files, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    return folder


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_they_come_from_a_folder_or_an_archive_with_their_credit(packing, models):
    path = models / RUN_MODEL
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\r\n", b"\n"))
    cache = rlathlon.download("muscle", shutil.make_archive("osim", packing, "my models") if packing else "my models")
    assert {path.name for path in cache.iterdir()} == {*HASHES, "CREDIT.txt"}
    assert rlathlon.make("muscle/Run").action_space.shape == (18,)


def test_a_changed_file_never_enters_the_cache_or_stays_in_use(models):
    cache = model_files.download(models)
    for folder in (models, cache):
        (folder / RUN_MODEL).write_bytes((folder / RUN_MODEL).read_bytes()[:-100])
    with pytest.raises(rlathlon.InputError, match=f"{RUN_MODEL} differs from the published"):
        model_files.download(models)
    with pytest.raises(rlathlon.InputError, match="rlathlon download muscle --from FILE"):
        rlathlon.make("muscle/Run")


def test_a_damaged_archive(models):
    Path("osim.whl").write_text("<html>")
    with pytest.raises(rlathlon.InputError, match=r"osim\.whl: cannot be read"):
        rlathlon.download("muscle", "osim.whl")


def test_a_users_model_is_used_and_makes_another_task(models):
    def task():
        return find_task("muscle/Run", {"model_folder": str(models), "difficulty": 0})

    def fall():
        (env := task().make()).reset()
        return env.step(np.zeros(18))[0]

    assert (task().identity(), task().notes) == (find_task("muscle/Run", {"difficulty": 0}).identity(), ())
    before, same, path = fall(), task().identity(), models / RUN_MODEL
    path.write_text(path.read_text().replace("-9.8066", "-1.6200"))
    assert (task().identity() != same, "not the challenge's" in task().notes[0]) == (True, True)
    assert abs(fall() - before).max() > 0.01
    path.write_text("<OpenSimDocument")
    with pytest.raises(rlathlon.InputError, match="is not a model for this task"):
        task().make()
    path.unlink()
    with pytest.raises(rlathlon.InputError, match="Name the folder that holds"):
        task()
