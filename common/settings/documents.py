"""Reads a YAML or JSON file into plain data, and remembers the line of each key for error messages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from rlathlon.common.errors import InputError
from rlathlon.common.files import as_text
from rlathlon.common.settings.quantities import TRUTH_WORDS

KeyPath = tuple[str | int, ...]

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 2_000_000, 50, 200_000
_CONSTANTS: dict[str, bool | None] = {"": None, "~": None, "null": None, **TRUTH_WORDS}
_SPECIAL_FLOATS = {".inf": "inf", "+.inf": "inf", "-.inf": "-inf", ".nan": "nan"}
_INTEGER = re.compile(r"[+-]?[0-9]+(_[0-9]+)*")
_FLOAT = re.compile(r"[+-]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
# Text from a web page has no-break spaces where YAML needs plain ones.
_PASTED_SPACES = re.compile(r"(?:^|(?<=[:,-]))[ \xa0]+", re.MULTILINE)
_TEXT_TAG = "tag:yaml.org,2002:str"
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:([a-z]+|python/tuple)")
# RL Zoo saves a run's settings under this tag, as a list that holds the list of pairs.
_ORDERED_DICT_TAG = "tag:yaml.org,2002:python/object/apply:collections.OrderedDict"


@dataclass
class Document:
    source: str
    data: Any = None
    places: dict[KeyPath, str] = field(default_factory=dict)
    duplicates: list[str] = field(default_factory=list)  # problems that were left to be reported with others

    def problem(self, path: Sequence[str | int], text: str) -> str:
        """A message that names the file, the line and the key."""
        known = (tuple(path[:length]) for length in range(len(path), 0, -1))
        place = next((self.places[prefix] for prefix in known if prefix in self.places), self.source)
        return ": ".join(part for part in (place, ".".join(map(str, path)), text) if part)

    def error(self, path: Sequence[str | int], text: str) -> InputError:
        return InputError(self.problem(path, text))


def read_document(path: Path, *, tolerant: bool = False) -> Document:
    """With `tolerant`, keys that are given twice are left in `duplicates` for the caller to refuse."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path}: is larger than {MAX_BYTES:,} bytes. Is it the right file?")
    return parse_document(as_text(raw), str(path), tolerant=tolerant)


def parse_document(text: str, source: str, *, tolerant: bool = False) -> Document:
    reader = _Reader(Document(source))
    try:
        root = _compose(_PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), text))
    except MarkedYAMLError as error:
        place = source if error.problem_mark is None else f"{source}:{error.problem_mark.line + 1}"
        cause = " ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{place}: not valid YAML: {cause}. Check the brackets, and indent with spaces.") from error
    except (YAMLError, RecursionError) as error:
        raise InputError(f"{source}: cannot be read as YAML. Is it the right file?") from error
    reader.document.data = None if root is None else reader.value(root, ())
    if reader.document.duplicates and not tolerant:
        raise InputError(*reader.document.duplicates)
    return reader.document


def _compose(text: str) -> Node | None:
    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False
    root: Node | None = yaml.compose(text)
    return root


def _scalar(node: ScalarNode) -> Any:
    if node.ctag.handle:  # a tag that is written out, as in `!!str 007`
        return node.value if node.tag == _TEXT_TAG else plain_scalar(node.value)
    if node.style:  # quoted, or a block
        # JSON writes an emoji as two escapes, which the YAML reader leaves apart.
        return node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return plain_scalar(node.value)


def plain_scalar(text: str) -> Any:
    """Numbers as Python reads them (YAML 1.1 takes 3e-4 for text), and yes and no as truth values (1.2 does not)."""
    word = text.lower()
    if word in _CONSTANTS:
        return _CONSTANTS[word]
    if _INTEGER.fullmatch(text) and len(text) < 100:
        return int(text)
    if _FLOAT.fullmatch(text) or word in _SPECIAL_FLOATS:
        return float(_SPECIAL_FLOATS.get(word, text))
    return text


def _pairs(node: Node) -> list[tuple[Node, Node]] | None:
    match node:
        case SequenceNode(value=[SequenceNode(value=pairs)]):
            if all(isinstance(pair, SequenceNode) and len(pair.value) == 2 for pair in pairs):
                return [tuple(pair.value) for pair in pairs]
    return None


class _Reader:
    def __init__(self, document: Document) -> None:
        self.document = document
        self._values = 0

    def value(self, node: Node, path: KeyPath, depth: int = 0) -> Any:
        self._values += 1
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            limits = f"{MAX_DEPTH} levels or {MAX_VALUES:,} values"
            raise self.document.error(path[:1], f"expands to more than {limits}. Check the anchors.")
        if node.tag == _ORDERED_DICT_TAG and (pairs := _pairs(node)) is not None:
            return self._mapping(pairs, path, depth + 1)
        if not _STANDARD_TAG.fullmatch(str(node.tag)):
            raise self.document.error(path, f"the tag {node.tag} is not supported. Write plain data.")
        if isinstance(node, ScalarNode):
            return _scalar(node)
        if isinstance(node, MappingNode):
            return self._mapping(node.value, path, depth + 1)
        return [self._child(item, item, (*path, index), depth + 1) for index, item in enumerate(node.value)]

    def _child(self, key: Node, node: Node, path: KeyPath, depth: int) -> Any:
        self.document.places[path] = f"{self.document.source}:{key.start_mark.line + 1}"
        return self.value(node, path, depth)

    def _mapping(self, pairs: list[tuple[Node, Node]], path: KeyPath, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, item in pairs:
            if not isinstance(key, ScalarNode):
                raise self.document.error(path, "a key must be a word.")
            if key.value == "<<":
                sources = self.value(item, path, depth)
                for source in sources if isinstance(sources, list) else [sources]:
                    if not isinstance(source, dict):
                        raise self.document.error(path, "<< takes a mapping.")
                    merged = source | merged
                continue
            value = self._child(key, item, (*path, key.value), depth)
            if key.value in own:
                self.document.duplicates.append(self.document.problem((*path, key.value), "is given twice. Keep one."))
            own[key.value] = value
        return merged | own
