"""Writes a bundle: a project folder of its own, with a store in runs/, as one zip."""

import base64
import io
import json
import re
import shlex
import tempfile
import uuid
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import jinja2

from rlathlon.common.errors import InputError
from rlathlon.common.files import atomic_file, read_json
from rlathlon.common.masking import MASK, masked
from rlathlon.common.settings.paths import map_leaves
from rlathlon.common.settings.writing import as_yaml
from rlathlon.suites.bundling.anonymity import PROJECT, Anonymiser
from rlathlon.suites.bundling.sources import Sources, find_sources, imported_packages
from rlathlon.tracking.manifest import IMPORTED, Manifest, final_test_name
from rlathlon.tracking.mlflow.files import secrets_of
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.tracking.store import FORMAT, RUN_ID, Store
from rlathlon.tracking.upkeep.names import by_name, find_whole
from rlathlon.tracking.upkeep.removal import with_sources

_OWN_NAMES = ("README.md", "suite.yaml", "requirements.txt", "runs", "report")
_PICKLED = ":serialized:"  # SB3's key for a pickle, in Base64


def write_bundle(
    store: Store, name: str, out: Path, allowed: Collection[str], *, models: bool, dry_run: bool
) -> dict[str, Any]:
    if out.suffix.lower() != ".zip":
        raise InputError(f"{out}: is not the name of a zip file. End it with .zip.")
    parts = find_whole(store, name, by_name(store))
    is_ours = parts[0].study is None and parts[0].kind != IMPORTED
    sources = find_sources(store, parts[0]) if is_ours else Sources(Path.cwd())
    with tempfile.TemporaryDirectory() as folder:
        bundle = _Bundle(store, parts, sources, Path(folder), allowed)
        bundle.add_store(with_models=models)
        bundle.add_project(name, has_models=models)
        bundle.anonymiser.require_nothing_found()
        if not dry_run:
            from rlathlon.reports.report import write_report  # Matplotlib is slow to import

            write_report(bundle.store, [parts[0].name], Path(folder, "report"))
            _write_zip(Path(folder), out)
    return {"path": str(out), "files": sorted(sources.files), "runs": len(bundle.runs), "warnings": bundle.warnings}


class _Bundle:
    def __init__(
        self, store: Store, parts: Sequence[Manifest], sources: Sources, root: Path, allowed: Collection[str]
    ) -> None:
        self._from, self._parts, self._sources, self._root = store, parts, sources, root
        self.store, self._needed = Store(root / "runs"), {key for part in parts for key in part.needs}
        listed = with_sources(store, {key for part in parts for key in part.run_ids})
        self.runs = [store.run(key) for key in sorted(listed) if RUN_ID.fullmatch(key) and store.run(key).spec.exists()]
        one_each = {member.setup: store.run(member.id) for part in parts for member in part.members}.values()
        specs = [spec for folder in one_each if (spec := read_json(folder.spec))]
        self._variables = sorted(
            {name for spec in specs for text in spec.get("variables", ()) for name in re.findall(r"\$\{(\w+)", text)}
        )
        moves = {
            spec["folder"]: PROJECT for spec in specs if spec.get("folder") and len(Path(spec["folder"]).parts) > 1
        }
        moves |= {old: f"{PROJECT}/{new}" for old, new in sources.moves.items()}
        moves |= {str(store.path): f"{PROJECT}/runs"} | ({str(sources.folder): PROJECT} if sources.folder.name else {})
        self._secrets = {secret for folder in one_each for secret in secrets_of(folder) if "${" not in secret}
        self.anonymiser = Anonymiser(moves, self._secrets, allowed)
        self.warnings = [self.anonymiser.text(text, is_free=True) for text in sources.warnings]
        if unfinished := sum(not row.is_settled for row in store.rows(parts[0]) if parts[0].study is None):
            self.warnings.append(f"{unfinished:,} of the runs are unfinished, or have failed.")
        if parts[0].study is not None:
            self.warnings.append("this study has no final test, so the bundle has NO suite.yaml and NO CODE.")
        if foreign := sorted(key for key in self._needed if not store.run(key).spec.exists()):
            problem = f"the run {foreign[0]}, which these runs learn from, is left out because another store has it."
            self.warnings.append(f"{problem} Merge that store first.")
        self._versions: dict[str, dict[str, None]] = {}

    def add_store(self, *, with_models: bool) -> None:
        self._write_json(self.store.path / "store.json", {"format": FORMAT, "id": uuid.uuid4().hex})
        for part in self._parts:
            self._write_json(self.store.manifest_path(part.name), part.to_json(), f"the suite '{part.name}'")
        for name in {name for part in self._parts for name in (part.name, *_studies_of(part))}:
            for path in self._from.study_folder(name).glob("*"):
                if path.suffix in (".md", ".png", ".pdf"):
                    content = (
                        self.anonymiser.text(path.read_text("utf-8")).encode()
                        if path.suffix == ".md"
                        else path.read_bytes()
                    )
                    self._write(self.store.study_folder(name) / path.name, content)
        for part in (part for part in self._parts if part.study):
            self._write_json(self.store.study_folder(part.name) / ".storage.json", {"storage": None})
        ids = {folder.path.name for folder in self.runs}
        for path in (self._from.path / "variants" / f"{family}.json" for family in self._sources.families):
            if own := [each | {"runs": sorted(ids & {*each["runs"]})} for each in read_json(path) or ()]:
                self._write_json(self.store.path / "variants" / path.name, [each for each in own if each["runs"]])
        keys: dict[str, set[str]] = {}
        for member in (member for part in self._parts for member in part.members):
            keys.setdefault(member.id, set()).add(member.score_key)
        for folder in self.runs:
            self._add_run(
                folder, keys.get(folder.path.name, ()), with_model=with_models or folder.path.name in self._needed
            )

    def _add_run(self, run: RunFolder, score_keys: Collection[str], *, with_model: bool) -> None:
        """The scores are read first. If one is there, all else is final, although the suite may still be running."""
        copy, scores = self.store.run(run.path.name), {key: read_json(run.score(key)) for key in score_keys}
        spec, provenance, status = read_json(run.spec), read_json(run.provenance), run.status()
        spec |= {"folder": PROJECT, "folder_from_here": "../../.."} if spec.get("folder") else {}
        if withheld := [key for key, x in masked(spec.get("options", {})).items() if self._is_withheld(key, x)]:
            spec["withheld"] = withheld  # or else it would be scored on a task that it never had
        status.keeps_state, status.state = False, "pruned" if status.state == "interrupted" else status.state
        files = {copy.spec: spec, copy.status_file: vars(status), copy.inputs: read_json(run.inputs)}
        files |= {copy.provenance: provenance and provenance | {"git": None}}  # a commit can be searched for
        for path, value in (files | {copy.score(key): scored for key, scored in scores.items()}).items():
            if value is not None:
                self._write_json(path, value, str(run.path / path.name))
        if run.journal.path.exists():
            self._write(copy.journal.path, run.journal.path.read_bytes())
        for name, version in ((provenance or {}).get("versions", {}) | spec["protocol"].get("versions", {})).items():
            self._versions.setdefault(name, {})[version] = None
        if with_model and run.final.model.exists():
            self._write(copy.final.model, self._anonymous_model(run.final.model))
            if run.final.normalizer.exists():
                self._write(copy.final.normalizer, run.final.normalizer.read_bytes(), str(run.final.normalizer))

    def _is_withheld(self, key: str, value: Any) -> bool:
        """Whether a setting loses its meaning. A path to one of the bundle's own files keeps it."""
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else ((key, item) for item in value)
            return any(self._is_withheld(*item) for item in items)
        shown = self.anonymiser.data({key: value})[key]
        return isinstance(value, str) and shown != value and (MASK in shown or not shown.startswith(PROJECT))

    def _anonymous_model(self, path: Path) -> bytes:
        with zipfile.ZipFile(path) as model, zipfile.ZipFile(content := io.BytesIO(), "w") as copy:
            for name in (name for name in model.namelist() if name != "system_info.txt"):
                part = model.read(name)
                if name == "data":
                    fields = {key: self._anonymous_field(path, key, value) for key, value in json.loads(part).items()}
                    part = json.dumps(fields).encode()
                copy.writestr(zipfile.ZipInfo(name), part)
        return content.getvalue()

    def _anonymous_field(self, path: Path, key: str, value: Any) -> Any:
        if isinstance(value, dict) and _PICKLED in value:  # the rest is only there to be read by people
            self.anonymiser.inspect(f"{path}, {key}", b"\0" + base64.b64decode(value[_PICKLED]))
            return {_PICKLED: value[_PICKLED]}
        self.anonymiser.inspect(f"{path}, {key}", json.dumps(plain := self.anonymiser.data({key: value})[key]).encode())
        return plain

    def add_project(self, name: str, *, has_models: bool) -> None:
        for place, path in self._sources.files.items():
            if Path(place).parts[0] in _OWN_NAMES:
                self.warnings.append(f"the runs read {place}, which is left out because the bundle needs that name.")
            else:
                self.anonymiser.inspect(f"the name of {path}", place.encode())
                self._write(self._root / place, path.read_bytes(), str(path))
        if self._sources.suite is not None:
            self._write(self._root / "suite.yaml", self._suite_text(self._sources.suite).encode(), "its suite.yaml")
        python, ours = (", ".join(self._versions.pop(key, ["of any version"])) for key in ("python", "rlathlon"))
        for package, version in imported_packages(self._sources).items():
            self._versions.setdefault(package, {version: None})
        self._write(
            self._root / "requirements.txt", "".join(map(_requirement, sorted(self._versions.items()))).encode()
        )
        template = jinja2.Template(Path(__file__).with_name("readme.md").read_text("utf-8"), keep_trailing_newline=True)
        readme = template.render(
            name=name, quoted=shlex.quote(self._parts[0].name), version=ours, python=python, warnings=self.warnings,
            has_models=has_models, has_suite=self._sources.suite is not None, files=sorted(self._sources.files)[:30],
            variables=self._variables, is_study=self._parts[0].is_final_test,
        )  # fmt: skip
        self._write(self._root / "README.md", readme.encode(), "its README.md")

    def _suite_text(self, suite: dict[str, Any]) -> str:
        """Each secret, host and outside path becomes a variable, which whoever repeats it sets to their own."""
        names: dict[tuple[str, str], str] = {}

        def with_variables(value: Any, hidden: Any, key: str) -> Any:
            if isinstance(value, dict) and isinstance(hidden, dict):
                return {
                    name: with_variables(x, y, name)
                    for (name, y), x in zip(hidden.items(), value.values(), strict=True)
                }
            if isinstance(value, list) and isinstance(hidden, list):
                return [with_variables(x, y, key) for x, y in zip(value, hidden, strict=True)]
            if not isinstance(hidden, str) or hidden == value or (MASK not in hidden and hidden.startswith(PROJECT)):
                return hidden
            if isinstance(value, str) and re.fullmatch(r"\$\{\w+\}", value):
                return value
            stem = re.sub(r"\W", "_", key).upper()
            if (stem, str(value)) not in names:
                earlier = sum(own == stem for own, _ in names)
                names[stem, str(value)] = f"{stem}_{earlier + 1}" if earlier else stem
                self._variables.append(names[stem, str(value)])
            return f"${{{names[stem, str(value)]}}}"

        def relative(leaf: Any) -> Any:
            return leaf.replace(f"{PROJECT}/", "").replace(PROJECT, ".") if isinstance(leaf, str) else leaf

        return as_yaml(map_leaves(with_variables(suite, self.anonymiser.data(suite), ""), relative))

    def _write_json(self, path: Path, value: Any, origin: str | None = None) -> None:
        self._write(path, json.dumps(self.anonymiser.data(value), ensure_ascii=False).encode(), origin)

    def _write(self, path: Path, content: bytes, origin: str | None = None) -> None:
        """`origin` is where the user can change it. Without one, it holds nothing of theirs."""
        if origin is not None:
            self.anonymiser.inspect(origin, content)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _studies_of(part: Manifest) -> list[str]:
    return [part.name.removesuffix(final_test_name(""))] if part.is_final_test else []


def _requirement(item: tuple[str, Collection[str]]) -> str:
    """A build's own mark, such as +cpu, is on no package index."""
    name, (first, *others) = item[0], [version.partition("+")[0] for version in item[1]]
    return f"{name}=={first}" + (f"  # some runs had {', '.join(others)}" if others else "") + "\n"


def _write_zip(root: Path, out: Path) -> None:
    """With no dates, which would show a time zone."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(out) as file, zipfile.ZipFile(file, "w") as archive:
            for path in sorted(filter(Path.is_file, root.rglob("*"))):
                entry = zipfile.ZipInfo(path.relative_to(root).as_posix())
                entry.external_attr = 0o644 << 16
                if path.suffix != ".lock":
                    archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED, 3)
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}). Give another --out.") from error
