"""Attaches files to MLflow's runs, without their secrets, and after all else: an artifact store may fail by itself."""

import json
import tempfile
import zipfile
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rlathlon.common.errors import InputError, TrackingError, one_line
from rlathlon.common.files import read_json
from rlathlon.common.settings.secrets import masked, masked_text, secrets_in
from rlathlon.common.settings.variables import expanded
from rlathlon.tracking.run_folder import RunFolder

if TYPE_CHECKING:
    from mlflow import MlflowClient

FILES_OWED = "mirror.files_owed"  # a tag that is set until they are all there
_TEXTS = (".md", ".txt", ".yaml")


def secrets_of(folder: RunFolder) -> set[str]:
    spec = read_json(folder.spec) or {}
    found = secrets_in([spec.get("options"), spec.get("params"), spec.get("protocol")])
    for text in spec.get("variables", ()):
        with suppress(InputError):
            found |= {expanded(text), *secrets_in(expanded(text))}
    return found - {"", "***"}


class Attachments:
    def __init__(self, client: "MlflowClient", on_progress: Callable[[], None]) -> None:
        self._client, self._on_progress = client, on_progress
        self._owed: dict[str, tuple[list[Path], Collection[str]]] = {}  # by MLflow's id of the run

    def owe(self, mlflow_id: str, paths: Iterable[Path], secrets: Collection[str] = ()) -> None:
        """A folder stands for all that it holds, as it is."""
        self._client.set_tag(mlflow_id, FILES_OWED, "true")
        self._owed[mlflow_id] = [path for path in paths if path.exists()], secrets

    def deliver(self) -> None:
        """Raises TrackingError. What is left stays marked in MLflow, for a later copy."""
        owed, self._owed = self._owed, {}
        try:
            for mlflow_id, (paths, secrets) in owed.items():
                for path in paths:
                    self._attach(mlflow_id, path, secrets)
                self._client.delete_tag(mlflow_id, FILES_OWED)
                self._on_progress()
        except Exception as error:
            raise TrackingError(f"it has the metrics, but takes no files: {one_line(error)}") from error

    def _attach(self, mlflow_id: str, path: Path, secrets: Collection[str]) -> None:
        if path.is_dir():
            self._client.log_artifacts(mlflow_id, str(path))
            return
        with tempfile.TemporaryDirectory() as folder:
            self._client.log_artifact(mlflow_id, str(_fit_to_send(path, Path(folder, path.name), secrets)))


def _fit_to_send(path: Path, copy: Path, secrets: Collection[str]) -> Path:
    """The file itself, or else `copy`, without the secrets."""
    if path.suffix == ".json" and (shown := masked(value := read_json(path), secrets)) != value:
        copy.write_text(json.dumps(shown, indent=1))
    elif path.suffix in _TEXTS and (shown := masked_text(text := path.read_text("utf-8", "replace"), secrets)) != text:
        copy.write_text(shown, "utf-8")
    elif path.suffix == ".zip" and secrets:  # SB3 saves an algorithm's attributes in `data`
        with zipfile.ZipFile(path) as model, zipfile.ZipFile(copy, "w") as sent:
            for name in model.namelist():
                content = model.read(name)
                sent.writestr(name, json.dumps(masked(json.loads(content), secrets)) if name == "data" else content)
    return copy if copy.exists() else path
