"""Puts a report's files into a folder that may hold the user's own."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlathlon.common.errors import InputError
from rlathlon.common.files import read_json, write_bytes
from rlathlon.tracking.mlflow.summaries import INDEX

_REPORTS_FILE = re.compile(r"(figures|tables)/[\w-]+\.\w+|index\.html|results\.csv")


def write_files(out: Path, files: Mapping[str, bytes], index: Mapping[str, Any], *, is_ours: bool) -> None:
    """Unless the folder `is_ours`, only what an earlier report wrote, and as it wrote it, is replaced or removed."""
    digests = {name: [_digest(content)] for name, content in files.items()}
    try:
        earlier = _earlier_files(out)
        present = [name for name in (*files, INDEX) if (out / name).exists()]
        foreign = [name for name in present if name not in earlier and (out / name).read_bytes() != files.get(name)]
        if foreign and not is_ours:
            more = f" (and {len(foreign) - 1} more there)" if foreign[1:] else ""
            raise InputError(
                f"{out / foreign[0]}{more}: is your own or has been edited, and would be replaced. "
                "Move it, or give another --out."
            )
        # First, so that a report which is cut short leaves nothing that the next takes for the user's.
        either = {name: [*digests.get(name, ()), *earlier.get(name, ())] for name in {*digests, *earlier} - {INDEX}}
        out.mkdir(parents=True, exist_ok=True)
        write_bytes(out / INDEX, json.dumps({"files": sorted(either), "digests": either, "scores": None}).encode())
        for name in earlier.keys() - files.keys() - {INDEX}:
            (out / name).unlink()
        for name, content in files.items():
            (out / name).parent.mkdir(exist_ok=True)
            write_bytes(out / name, content)
        write_bytes(out / INDEX, json.dumps({"files": sorted(files), "digests": digests, **index}).encode())
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}). Give another --out.") from error


def is_intact(out: Path, stamp: str) -> bool:
    """Whether the folder has a whole report, untouched, that was made from sources with this stamp."""
    with suppress(InputError, OSError, AttributeError, KeyError, TypeError):
        index = read_json(out / INDEX)
        return bool(index["stamp"] == stamp and _earlier_files(out).keys() >= set(index["files"]))
    return False


def _earlier_files(out: Path) -> dict[str, list[str]]:
    """Those that are still as they were written, with their digests."""
    with suppress(InputError, AttributeError, KeyError, TypeError):
        index = read_json(out / INDEX)
        names = [name for name in index["files"] if _REPORTS_FILE.fullmatch(name) and (out / name).is_file()]
        present = {name: [_digest((out / name).read_bytes())] for name in names}
        written = index.get("digests", present)  # release 0.1 kept only the names
        if "scores" in index:
            return {INDEX: []} | {name: digests for name, digests in present.items() if digests[0] in written[name]}
    return {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
