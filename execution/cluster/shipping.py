"""What a run needs on a machine that has none of the user's files."""

import copy
import dataclasses
import pickletools
import re
import threading
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import cloudpickle

from rlathlon.adapters import Task
from rlathlon.common.inputs.footprint import MODULE, Inputs
from rlathlon.common.inputs.imports import searching
from rlathlon.common.inputs.sources import users_modules
from rlathlon.common.settings.paths import named_paths, with_paths_replaced
from rlathlon.execution.cluster.copying import run_files
from rlathlon.execution.cluster.messages import FILES, MODULES
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.spec import RunSpec

Files = dict[str, Path]  # by their names in an agent's folder
_DOTTED_NAME = re.compile(r"[^\W\d][\w.]*")


def name_there(path: Path) -> str:
    return f"{FILES}{path.as_posix()}"


class Packer:
    def __init__(self, search_folder: Path | None) -> None:
        self._search_folder, self._search_lock = search_folder, threading.Lock()
        self._modules_of = lru_cache(4096)(self._find_modules)

    def shared_files(self, spec: RunSpec, runs: Path | None) -> Files:
        """Those that stay for later runs. With `runs`, the store's folder of them, also those that it learns from."""
        # Every import path that it names, and every module that its pickle refers to, is a text in that pickle.
        pickled = cloudpickle.dumps((spec.task, spec.setup.algorithm, spec.setup.params))
        texts = [argument for _, argument, _ in pickletools.genops(pickled) if isinstance(argument, str)]
        places = named_paths([spec.task.options, spec.setup.params])
        for source in [runs / place for place in spec.sources.values()] if runs else ():
            places.append(source)
            texts += [described.read_text("utf-8")] if (described := RunFolder(source).spec).exists() else []
        files = {name_there(path): path for place in places for path in _files_at(place)}
        inputs = spec.inputs  # what lies beside the user's modules goes with them
        for key in filter(lambda key: key.startswith(MODULE), inputs.known.read):
            if (path := inputs.places.path(key)) and path.is_file():
                files[f"{MODULES}/{key.partition(':')[2]}"] = path
        for word in {word for text in texts for word in _DOTTED_NAME.findall(text)}:
            files |= self._modules_of(word)
        return files

    def _find_modules(self, word: str) -> Files:
        with self._search_lock, searching(self._search_folder):
            modules = users_modules(word)
        return {
            "/".join([MODULES, *name.split(".")[: None if path.stem == "__init__" else -1], path.name]): path
            for name, path in modules.items()
        }


def own_files(folder: RunFolder, place: str) -> Files:
    paths = {folder.path / name for name in run_files(folder.path)} - {folder.log, *folder.videos()}
    return {f"{place}/{path.relative_to(folder.path).as_posix()}": path for path in paths}


def task_there(task: Task, root: Path) -> Task:
    moved = copy.copy(task)
    moved.options = with_paths_replaced(task.options, _places_there(named_paths(task.options), root))
    return moved


def spec_there(spec: RunSpec, root: Path) -> RunSpec:
    """Its id stays the same, and the agent takes `root` out of what the run writes."""
    folders = (Path(place) for place in (*spec.sources.values(), spec.origin.get("folder") or ""))
    places = _places_there([*named_paths(spec.setup.params), *filter(Path.is_absolute, folders)], root)
    return dataclasses.replace(
        spec,
        task=task_there(spec.task, root),
        setup=dataclasses.replace(spec.setup, params=with_paths_replaced(spec.setup.params, places)),
        sources=with_paths_replaced(spec.sources, places),
        origin=with_paths_replaced(spec.origin, places),
        inputs=_inputs_there(spec.inputs, root),
    )


def _inputs_there(inputs: Inputs, root: Path) -> Inputs:
    def there(name: str, place: str) -> str:
        return str(root / (MODULES if name.startswith(MODULE) else name_there(Path(place))))

    paths = {name: there(name, place) for name, place in inputs.places.paths.items()}
    return dataclasses.replace(inputs, places=dataclasses.replace(inputs.places, paths=paths))


def _places_there(paths: Iterable[Path], root: Path) -> dict[str, str]:
    return {str(path): str(root / name_there(path)) for path in paths}


def _files_at(place: Path) -> list[Path]:
    return [path for path in (place, *place.rglob("*")) if path.is_file() and path.suffix not in (".lock", ".partial")]
