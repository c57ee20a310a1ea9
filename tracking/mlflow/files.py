"""Attaches files to MLflow's runs, without their secrets, and after all else: an artifact store may fail by itself."""

import json
import tempfile
import zipfile
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from rlathlon.common.errors import InputError, TrackingError, one_line
from rlathlon.common.files import read_json
from rlathlon.common.masking import masked, masked_text, secrets_in
from rlathlon.common.settings.variables import expanded
from rlathlon.tracking.mlflow.experiment import Experiment
from rlathlon.tracking.mlflow.tags import OWN
from rlathlon.tracking.run_folder import RunFolder

FILES_OWED = f"{OWN}files_owed"  # a tag that is set until they are all there
_TEXTS = (".md", ".txt", ".yaml")


def secrets_of(folder: RunFolder) -> set[str]:
    spec = read_json(folder.spec) or {}
    found = secrets_in([spec.get("options"), spec.get("params"), spec.get("protocol")])
    for text in spec.get("variables", ()):
        with suppress(InputError):
            found |= {expanded(text), *secrets_in(expanded(text))}
    return found - {"", "***"}


class Attachments:
    def __init__(self, experiment: Experiment, on_progress: Callable[[], None]) -> None:
        self._experiment, self._on_progress = experiment, on_progress
        self._owed: dict[str, tuple[list[Path], Collection[str]]] = {}  # by MLflow's id of the run

    def owe(self, mlflow_id: str, paths: Iterable[Path], secrets: Collection[str] = ()) -> None:
        """A folder stands for all that it holds, as it is."""
        self._experiment.log(mlflow_id, [], {}, {FILES_OWED: "true"})
        self._owed[mlflow_id] = [path for path in paths if path.exists()], secrets

    def deliver(self) -> None:
        """Raises TrackingError. What is left stays marked in MLflow, for a later copy."""
        try:
            while self._owed:
                self._deliver(list(islice(self._owed, self._experiment.runs_per_batch)))
        except Exception as error:
            raise TrackingError(f"it has the metrics, but takes no files: {one_line(error)}") from error
        finally:
            self._owed.clear()

    def _deliver(self, mlflow_ids: list[str]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for mlflow_id in mlflow_ids:
                paths, secrets = self._owed.pop(mlflow_id)
                for path in paths:
                    self._experiment.attach(mlflow_id, _fit_to_send(path, Path(folder, path.name), secrets))
                self._on_progress()
        with self._experiment.batch():  # only now, so that the database is not locked while files are copied
            for mlflow_id in mlflow_ids:
                self._experiment.delete_tag(mlflow_id, FILES_OWED)


def _fit_to_send(path: Path, copy: Path, secrets: Collection[str]) -> Path:
    """The file itself, or else `copy`, without the secrets."""
    if path.is_dir():
        return path
    if path.suffix == ".json" and (shown := masked(value := read_json(path), secrets)) != value:
        copy.write_text(json.dumps(shown, indent=1))
    elif path.suffix in _TEXTS and (shown := masked_text(text := path.read_text("utf-8", "replace"), secrets)) != text:
        copy.write_text(shown, "utf-8")
    elif path.suffix == ".zip" and secrets:  # SB3 saves an algorithm's attributes in `data`
        with zipfile.ZipFile(path) as model, zipfile.ZipFile(copy, "w") as sent:
            for name in model.namelist():
                content = model.read(name)
                sent.writestr(name, json.dumps(masked(json.loads(content), secrets)) if name == "data" else content)
    else:
        return path
    return copy
