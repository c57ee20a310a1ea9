"""Plans the rebuilt suite. That shows whether it gives the stored runs, and which of the user's files those read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any

from rlathlon.common.errors import InputError
from rlathlon.common.inputs.footprint import MODULE, OPTION, WORKING_FOLDER
from rlathlon.common.masking import is_secret_name
from rlathlon.execution.executor import Executor
from rlathlon.suites.bundling.rebuilding import Rebuilt
from rlathlon.suites.files.loading import load_suite
from rlathlon.suites.planning.plan import Plan, make_plan
from rlathlon.tracking.manifest import Manifest, Member
from rlathlon.tracking.store import Store
from rlathlon.training.spec import DATASET, RunSpec

_KEY_FILES = (".pem", ".key", ".p12")


@dataclass
class Sources:
    folder: Path  # the suite's
    suite: dict[str, Any] | None = None
    files: dict[str, Path] = field(default_factory=dict)  # by their names in the bundle
    moves: dict[str, str] = field(default_factory=dict)  # for paths in settings that lie outside `folder`
    families: set[str] = field(default_factory=set)  # see `variants`
    warnings: list[str] = field(default_factory=list)


def find_sources(store: Store, manifest: Manifest) -> Sources:
    manifest, count = _longest_runs(manifest), len(manifest.members)
    rebuilt = Rebuilt(store, manifest)
    attempts: list[tuple[int, dict[str, Any], Plan | None, str]] = []
    with Executor(store, 1, rebuilt.folder) as executor:
        for with_design in (True, False):
            suite = rebuilt.suite(with_design=with_design)
            if all(suite != earlier for _, earlier, _, _ in attempts) and all(count for count, *_ in attempts):
                attempts.append(_attempt(suite, rebuilt.folder, manifest, executor, store))
    _, suite, plan, problem = min(attempts, key=lambda attempt: (attempt[0], attempt[2] is None))
    sources = Sources(rebuilt.folder, suite, warnings=[problem] if problem else [])
    if shorter := count - len(manifest.members):
        sources.warnings.append(f"suite.yaml repeats each algorithm's longest runs, and not the {shorter:,} shorter.")
    for spec in {spec.setup_digest: spec for spec in plan.specs.values()}.values() if plan else ():
        sources.families.add(spec.inputs.family)
        for path, name in _files_of(spec, sources):
            _add(sources, path, name)
    return sources


def imported_packages(sources: Sources) -> dict[str, str]:
    """The versions that are installed now of what the user's modules import."""
    code = [path.read_bytes() for name, path in sources.files.items() if name.endswith(".py")]
    modules = {found.decode() for each in code for found in re.findall(rb"(?m)^\s*(?:from|import) +(\w+)", each)}
    owners = metadata.packages_distributions() if modules else {}
    names = {name for module in modules - {"rlathlon"} for name in owners.get(module, ())}
    return {name.lower().replace("_", "-"): metadata.version(name) for name in names}


def _longest_runs(manifest: Manifest) -> Manifest:
    """`train` collects several budgets under one label, which no suite file can."""
    by_budget = sorted(manifest.members, key=lambda member: member.budget)
    longest = {(member.task, member.algorithm): member.budget for member in by_budget}
    members = (member for member in manifest.members if member.budget == longest[member.task, member.algorithm])
    return replace(manifest, members=tuple(members))


def _attempt(
    suite: dict[str, Any], folder: Path, manifest: Manifest, executor: Executor, store: Store
) -> tuple[int, dict[str, Any], Plan | None, str]:
    """How many of the manifest's runs it would not give, the suite, its plan, and a warning."""

    def identity(member: Member) -> tuple[object, ...]:
        return member.task, member.algorithm, member.seed, member.setup, member.score_key

    try:
        plan = make_plan(load_suite(suite | {"folder": str(folder)}), executor.in_worker(), store)
    except InputError as error:
        cause = error.problems[0].splitlines()[0]
        return len(manifest.members), suite, None, f"suite.yaml could not be checked, so NO CODE is included ({cause})"
    planned = set(map(identity, plan.manifest.members))
    if not (others := [member for member in manifest.members if identity(member) not in planned]):
        return 0, suite, plan, ""
    problem = (
        f"suite.yaml does NOT give {len(others):,} of these runs, such as {others[0].algorithm} on {others[0].task}. "
        "The code, a file that it reads, or rlathlon itself has changed since they were trained."
    )
    return len(others), suite, plan, problem


def _files_of(spec: RunSpec, sources: Sources) -> Iterator[tuple[Path, str | None]]:
    """Each with its name in the bundle, or with None if the code would not find it there."""
    places = spec.inputs.places
    for key in spec.inputs.expected:
        if (path := places.path(key)) is None or not path.is_file():
            continue
        place, _, rest = key.partition(":")
        if place.startswith(MODULE) or place == WORKING_FOLDER:
            yield path, None if rest.startswith("..") else rest
        elif path.is_relative_to(sources.folder):
            yield path, path.relative_to(sources.folder).as_posix()
        elif place.startswith((OPTION, "file ")):
            yield path, (_moved(sources, Path(places.paths[place])) / rest).as_posix()
        else:
            yield path, None
    for folder in (Path(place) for key, place in spec.sources.items() if key.startswith(DATASET)):
        home = _moved(sources, folder)
        for path in filter(Path.is_file, (folder / "data").rglob("*")):
            yield path, (home / path.relative_to(folder)).as_posix()


def _moved(sources: Sources, path: Path) -> Path:
    """Where the bundle has a file or a folder that a setting names."""
    if path.is_relative_to(sources.folder):
        return path.relative_to(sources.folder)
    return Path(sources.moves.setdefault(str(path), f"files/{len(sources.moves) + 1}/{path.name}"))


def _add(sources: Sources, path: Path, name: str | None) -> None:
    may_be_secret = path.suffix != ".py" and (
        is_secret_name(path.stem) or path.suffix in _KEY_FILES or path.name[0] == "."
    )
    if name is None or may_be_secret or sources.files.setdefault(name, path) != path:
        cause = "it may hold a secret" if may_be_secret else "it lies outside the suite's folder"
        if (warning := f"the runs read {path.name}, which is left out because {cause}.") not in sources.warnings:
            sources.warnings.append(warning)
