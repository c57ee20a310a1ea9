"""No password or token gets into MLflow, a report or what a command prints."""

import io
import json
import zipfile
from pathlib import Path

import pytest

import rlathlon
from rlathlon.common.errors import one_line
from rlathlon.common.masking import masked_text
from rlathlon.tracking.mlflow.database import open_client
from tests.helpers import plan_here, run_here
from tests.helpers import rlathlon as command

TOKEN, PASSWORD, KEY = "tok-0123456789", "hunter22", "key-abcdefgh"
OPTIONS = {"api_token": TOKEN, "address": f"https://me:{PASSWORD}@example.org/x", "max_tokens": 8192}


def suite(options=OPTIONS, **params):
    algorithm = {"id": "tests.user_code:Talkative", "params": {"wandb_api_key": KEY} | params}
    return {"tasks": [{"id": "tests.user_code:Remote-v0", "options": options}], "algorithms": [algorithm], "steps": 8}


def leaks(*places):
    def content(path):
        if path.suffix != ".zip":
            return path.read_bytes()
        with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:
            return archive.read("data")

    files = [path for place in places for path in (Path(place), *Path(place).rglob("*")) if path.is_file()]
    assert files
    return [path for path in files if any(secret.encode() in content(path) for secret in (TOKEN, PASSWORD, KEY))]


@pytest.mark.parametrize("fails", [False, True])
def test_mlflow_and_the_report_have_none(fails, store):
    [row] = run_here(suite(fails=fails), store)
    store.run(row.id).log.write_text(f"logging in with {KEY} at {OPTIONS['address']}")
    rlathlon.report("suite", store=store.path)
    rlathlon.sync(store=store.path)
    assert leaks("report", store.path / "mlflow.db", store.path / "mlflow-artifacts") == []
    [run] = open_client(store).search_runs(["1"])
    shown = {"api_token": "***", "address": "https://me:***@example.org/x", "max_tokens": "8192"}
    assert {key: run.data.params[f"options.{key}"] for key in shown} == shown
    assert (row.score, row.error and row.error.partition(" (")[0]) == (
        (None, "ConnectionError: *** was turned down") if fails else (5 * len(TOKEN), None)
    )


def test_a_value_from_the_environment_is_never_stored(store, monkeypatch):
    written = suite({"api_token": "${MY_TOKEN}", "address": "https://me:${PW}@example.org", "max_tokens": "${MOST}"})
    written["algorithms"] = ["a2c"]
    with pytest.raises(rlathlon.InputError, match=r"tasks\.0\.options\.api_token: the variable MY_TOKEN is not set"):
        plan_here(written)
    for name, value in (("MY_TOKEN", TOKEN), ("PW", PASSWORD), ("MOST", "12")):
        monkeypatch.setenv(name, value)
    [row] = run_here(written, store)
    assert leaks(store.path) == []
    assert json.loads(store.run(row.id).spec.read_text())["options"]["max_tokens"] == 12
    assert rlathlon.evaluate(row.id, store=store.path)["score"] == row.score == 5 * len(TOKEN)
    monkeypatch.delenv("MY_TOKEN")
    with pytest.raises(rlathlon.InputError, match="MY_TOKEN is not set"):
        rlathlon.evaluate(row.id, store=store.path)
    [spec] = plan_here(suite({"address": "$${PW}"})).specs.values()
    assert spec.task.options == {"address": "${PW}"}


def test_nor_does_a_description_or_a_refusal():
    assert TOKEN not in str(rlathlon.describe("tests.user_code:Remote-v0", api_token=TOKEN))
    with pytest.raises(rlathlon.InputError) as refusal:
        plan_here(suite({"api_token": [TOKEN]}))
    assert TOKEN not in str(refusal.value)


@pytest.mark.parametrize("length", [12, 900])
@pytest.mark.parametrize("sentence", ["no answer from http://me:{}@127.0.0.1/x", "the token {} was turned down"])
def test_an_error_that_is_cut_short_shows_no_part_of_one(sentence, length):
    secret = ("Q9-z" * length)[:length]
    for words_before in range(260):
        error = OSError("a " * words_before + sentence.format(secret))
        shown = masked_text(one_line(error), [secret] if "token" in sentence else [])
        assert ("Q" in shown, shown.startswith("OSError: "), len(shown) <= 500) == (False, True, True)


def test_a_secret_that_holds_a_password_is_masked_whole_in_an_error():
    secret = f"key={KEY};pwd={PASSWORD};sig={TOKEN}"
    assert masked_text(one_line(OSError(f"{secret} was turned down")), [secret]) == "OSError: *** was turned down"


@pytest.mark.long
def test_nor_does_a_study_or_a_label_that_train_makes(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[3]))
    study = suite() | {"trials": 1, "seeds": 1, "test_seeds": 1, "space": {"gamma": [0.9]}}
    study["algorithm"] = study.pop("algorithms")
    Path("study.json").write_text(json.dumps(study))
    results = [command("tune", "study.json"), command("status")]
    results.append(
        command("train", "a2c", "tests.user_code:Remote-v0", "--steps=5", f"--set=options.api_token={TOKEN}")
    )
    Path("said.txt").write_text("".join(result.stdout + result.stderr for result in results))
    methods = next(Path("runs/studies").glob("*/methods.md"))
    assert leaks("said.txt", methods, "runs/mlflow.db", "runs/optuna.db", "runs/mlflow-artifacts", "runs/reports") == []
