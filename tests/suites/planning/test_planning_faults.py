"""What goes wrong in a user's environment, or on another system, while a plan is made or shown."""

import ntpath
import os
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import rlathlon
from rlathlon.common.resources import available_cores
from rlathlon.common.settings.documents import parse_document
from tests.helpers import QUICK_PPO, advance_here, one_spec, plan_here, run_here
from tests.helpers import rlathlon as command
from tests.wages import Wages

FOR_EVER = "__import__('time').sleep(600)"


@pytest.mark.long
@pytest.mark.parametrize("parts", [{"start": FOR_EVER}, {"top": FOR_EVER}], ids=["as it starts", "as it is imported"])
def test_a_plan_that_hangs_ends_with_the_place(parts):
    wages, began = Wages(**parts), time.monotonic()
    with pytest.raises(rlathlon.InputError, match=rf"(?s)tasks\.0: it hung for 20 s.*{wages.name}\.py"):
        rlathlon.run(wages.suite(timeout="2s"), dry_run=True)
    assert time.monotonic() - began < 90


@pytest.mark.parametrize("part", ["start", "top"])
def test_an_error_keeps_the_users_part_of_its_traceback(part):
    wages = Wages(**{part: "number('no such file')"})
    with pytest.raises(rlathlon.InputError) as refusal:
        plan_here(wages.suite())
    assert f'{wages.name}.py", line 8, in number' in str(refusal.value)
    assert "    number('no such file')" in str(refusal.value)
    assert "adapters" not in str(refusal.value)


def test_a_tag_that_is_written_out_is_honoured():
    text = "[!!str 007, !!str yes, !!str 1e3, !!str null, !!int '7', 007]"
    assert parse_document(text, "file").data == ["007", "yes", "1e3", "null", 7, 7]


def test_a_containers_cpu_quota_limits_the_jobs():
    with mock.patch("joblib.externals.loky.backend.context._cpu_count_cgroup", return_value=1):
        assert available_cores() == 1


def test_mujoco_leaves_no_log_in_the_folder(capfd):
    import mujoco

    mujoco.set_mju_user_warning(None)
    with rlathlon.make("mujoco/Hopper") as env:
        env.reset(seed=0)
        env.step(np.full(3, np.nan))
    assert (list(Path().iterdir()), "Nan, Inf or huge value" in capfd.readouterr().err) == ([], True)


def test_box2d_may_come_from_its_other_package():
    from rlathlon.adapters import task

    def version(package):
        if package == "box2d":
            raise task.metadata.PackageNotFoundError(package)
        return package

    with mock.patch.object(task.metadata, "version", version):
        assert task.package_version.__wrapped__("box2d") == "box2d-py"


def test_a_store_may_lie_on_another_drive_than_its_suite(store):
    spec = one_spec()
    with mock.patch("os.path.relpath", side_effect=lambda *_: ntpath.relpath("C:/suite", "D:/store")):
        assert advance_here(spec, store)[-1].kind == "done"


def test_a_dataset_goes_into_an_empty_folder_without_a_rename_onto_it(store):
    def as_on_windows(move):
        def refusing(source, target):
            if Path(target).is_dir():
                raise FileExistsError(target)
            move(source, target)

        return refusing

    [row] = run_here({"tasks": "classic/CartPole", "algorithms": QUICK_PPO, "steps": 64}, store)
    Path("data-v0").mkdir()
    with mock.patch("os.replace", as_on_windows(os.replace)), mock.patch("os.rename", as_on_windows(os.rename)):
        assert rlathlon.record(row.id, "data-v0", store=store.path, episodes=1)["episodes"] == 1


def test_a_label_that_the_outputs_encoding_lacks():
    Path("suite.yaml").write_text("{tasks: classic/CartPole, algorithms: [{id: a2c, label: Zoë}], steps: 40}", "utf-8")
    ascii_only = os.environ | {"PYTHONIOENCODING": "", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert "Zo\\xeb" in command("run", "suite.yaml", "--dry-run", env=ascii_only).stdout
