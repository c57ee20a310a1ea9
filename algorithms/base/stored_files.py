"""Opens SB3's zips and replay files, whichever release wrote them."""

import base64
import json
import zipfile
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from stable_baselines3.common.save_util import open_path

from rlathlon.common import stored_names

PICKLED = ":serialized:"  # SB3's key for a field of a zip that JSON cannot hold


def our_policy_class(path: Any) -> dict[str, Any]:
    """As `custom_objects`, if the zip has one. SB3 would look for it in the module where it once lay."""
    with _opened(path, "zip") as file, suppress(zipfile.BadZipFile, KeyError):  # SB3 explains those
        described = json.loads(zipfile.ZipFile(file).read("data"))["policy_class"]
        if described["__module__"].startswith("rlathlon."):
            return {"policy_class": stored_names.loads(base64.b64decode(described[PICKLED]))}
    return {}


def read_replay(path: Any) -> Any:
    with _opened(path, "pkl") as file:
        return stored_names.Unpickler(file).load()


def _opened(path: Any, suffix: str) -> AbstractContextManager[Any]:
    """A stream that the caller has opened stays open."""
    file = open_path(path, "r", suffix=suffix)
    return nullcontext(file) if file is path else file
