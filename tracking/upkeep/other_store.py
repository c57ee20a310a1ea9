"""Opens the store or the bundle that is to be merged, which anybody may have written."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rlathlon.common.errors import InputError, one_line
from rlathlon.tracking.manifest import Manifest
from rlathlon.tracking.store import RUN_ID, Store
from rlathlon.tracking.upkeep.names import by_name

_KEY = re.compile(r"\w{1,64}")


class Other(NamedTuple):
    store: Store
    is_unpacked: bool  # from a zip, so that its folder will be gone


@contextmanager
def opened_store(path: Path) -> Iterator[Other]:
    """A store's folder, a folder that has one in runs/, or a zip of either."""
    if path.is_dir():
        yield Other(_store_in(path, path), is_unpacked=False)
        return
    with tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                wanted = [each for each in archive.infolist() if "checkpoints" not in Path(each.filename).parts[-3:-1]]
                if sum(each.file_size for each in wanted) > shutil.disk_usage(folder).free:
                    raise InputError(f"{path}: is too large to unpack in {Path(folder).parent}. Unpack it elsewhere.")
                archive.extractall(folder, wanted)
        except (OSError, zipfile.BadZipFile, RuntimeError) as error:
            raise InputError(f"{path}: is neither a store nor a bundle ({one_line(error)}). Check the path.") from error
        yield Other(_store_in(Path(folder), path), is_unpacked=True)


def _store_in(folder: Path, given: Path) -> Store:
    for pattern in ("store.json", "runs/store.json", "*/store.json", "*/runs/store.json"):
        if len(found := list(folder.glob(pattern))) == 1:
            return Store(found[0].parent).require()
    raise InputError(f"{given}: has no store in it, or several. Name the folder that has store.json.")


def sound_manifests(other: Store) -> dict[str, Manifest]:
    """Its ids become paths."""
    try:
        manifests = by_name(other)
        for manifest in manifests.values():
            ids = manifest.run_ids
            if not (all(map(RUN_ID.fullmatch, ids)) and all(_KEY.fullmatch(m.score_key) for m in manifest.members)):
                raise ValueError(f"'{manifest.name}' has an invalid id")
    except (TypeError, KeyError, ValueError, AttributeError) as error:
        mend = "If a newer rlathlon has written it, upgrade this one."
        raise InputError(f"{other.path / 'suites'}: cannot be read ({one_line(error)}). {mend}") from error
    return manifests
