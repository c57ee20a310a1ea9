"""Rewrites the manual's generated tables from the code, and copies the pages to the folder that the site is built from.

A page asks for a table with a comment such as `<!-- arguments rlathlon.algorithms.ompo:OMPO -->`, which names one of
the functions in `TABLES` and its arguments. The table goes between that comment and the next `<!-- end -->`.
"""

import inspect
import json
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_args

import griffe
import typer
from pydantic import BaseModel

from rlathlon.cli import app
from rlathlon.suites.files.schema import RunKeys
from rlathlon.tuning.strategies import Strategy

_COMMANDS = typer.main.get_command(app).commands
_SHARED_FROM = 4  # an option that so many commands have is described once


def keys(path: str) -> str:
    """The keys of a file, with those of its sections."""
    return _table(["Key", "Meaning"], _key_rows(resolve_name(path)))


def own_keys(path: str) -> str:
    """The keys that a file has beyond a suite's, or in another sense."""
    shared = {(name, field.description) for name, field in RunKeys.model_fields.items()}
    fields = resolve_name(path).model_fields.items()
    rows = ([f"`{name}`", field.description] for name, field in fields if (name, field.description) not in shared)
    return _table(["Key", "Meaning"], rows)


def strategies(path: str) -> str:
    """The samplers or the pruners, with their settings."""
    base: type[Strategy] = resolve_name(path)
    rows = []
    for kind in sorted(base.__subclasses__(), key=lambda each: each.__module__):
        summary = inspect.getdoc(inspect.getmodule(kind)) or ""
        own = {name: field for name, field in kind.model_fields.items() if name not in base.model_fields}
        settings = " ".join(f"`{name}`: {field.description}" for name, field in own.items())
        rows.append([f"`{kind.model_fields['name'].default}`", summary.partition("\n")[0], settings])
    return _table(["Name", "What it does", "Settings"], rows)


def arguments(path: str, *left_out: str) -> str:
    """The arguments that a class's docstring describes, with their defaults."""
    kind = resolve_name(path)
    parameters = inspect.signature(kind).parameters
    sections = griffe.Docstring(kind.__doc__).parse("sphinx", warnings=False)
    described = [each for section in sections if section.kind == "parameters" for each in section.value]
    shown = (each for each in described if each.name not in left_out)
    rows = ([f"`{each.name}`", each.description, _default(parameters[each.name].default)] for each in shown)
    return _table(["Name", "Meaning", "Default"], rows)


def commands() -> str:
    return _table(["Command", "What it does"], ([f"`{name}`", command.help] for name, command in _COMMANDS.items()))


def options() -> str:
    """The options that many commands share, and then each command with its own. Only the site has these."""
    uses = Counter(_parameter_row(each) for command in _COMMANDS.values() for each in command.params)
    shared = [row for row, count in uses.items() if count >= _SHARED_FROM and row[0].startswith("`--")]
    parts = ["## Options", _table(["Option", "Meaning"], shared)]
    for name, command in _COMMANDS.items():
        rows = [_parameter_row(each) for each in command.params]
        others = ", ".join(f"`{row[0].strip('`').split()[0]}`" for row in rows if row in shared)
        parts += [f"### {name}", command.help + (f" It takes {others}." if others else "")]
        if own := [row for row in rows if row not in shared]:
            parts.append(_table(["Argument", "Meaning"], own))
    return "\n\n".join(parts)


def _key_rows(model: type[BaseModel], prefix: str = "") -> Iterator[list[Any]]:
    for name, field in model.model_fields.items():
        yield [f"`{prefix}{name}`", field.description]
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from _key_rows(kind, f"{prefix}{name}.")


def _parameter_row(parameter: Any) -> tuple[str, str]:
    if parameter.param_type_name == "argument":
        return f"`{parameter.name.upper().removesuffix('_ARGUMENT')}`", parameter.help
    names = "/".join([parameter.opts[0], *parameter.secondary_opts])
    default = "" if parameter.is_flag or parameter.default is None else f" Default: {parameter.default}."
    return f"`{names} {parameter.metavar}`" if parameter.metavar else f"`{names}`", parameter.help + default


def _default(value: object) -> str:
    """As a suite file would spell it."""
    if value in (None, "", ()):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ("| " + " | ".join(" ".join(cell.split()) for cell in row) + " |" for row in (header, *rows))
    return "\n".join([next(lines), "|" + "---|" * len(header), *lines])


TABLES: dict[str, Any] = {each.__name__: each for each in (keys, own_keys, strategies, arguments, commands)}


def refreshed(page: str) -> str:
    def fill(request: re.Match[str]) -> str:
        name, *given = request[1].split()
        return f"<!-- {request[1]} -->\n\n{TABLES[name](*given)}\n\n<!-- end -->"

    return re.sub(r"^<!-- (\w[^\n]*) -->$.*?^<!-- end -->$", fill, page, flags=re.MULTILINE | re.DOTALL)


if __name__ == "__main__":
    pages, copy = Path(__file__).parent, Path(sys.argv[1])
    for file in pages.rglob("*.md"):
        file.write_text(refreshed(file.read_text("utf-8")), "utf-8")
    shutil.copytree(pages, copy, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    with (copy / "reference/commands.md").open("a", encoding="utf-8") as page:
        page.write(f"\n{options()}\n")
