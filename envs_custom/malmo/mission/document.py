"""XML elements that know their place in the file, and which of their parts have been read."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from rlathlon.common.errors import InputError, suggest

Value = TypeVar("Value")

NAMESPACE = "http://ProjectMalmo.microsoft.com"
MOST_BYTES, FARTHEST = 2**24, 30_000_000  # Minecraft's world ends there
TEXT = ""  # in place of an attribute's name: the element's own text
_DEEPEST = 20
_REQUIRED: Any = object()
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
# Scripts often have a blank line before it, and editors do not keep the encoding that it names.
_DECLARATION = re.compile(r"\s*<\?xml\s[^>]*\?>")


@dataclass(eq=False)
class Node:
    """Whatever is never read is left in `unread`, so nothing in a file is dropped unnoticed."""

    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Node"] = field(default_factory=list)
    text: str = ""
    place: str = ""
    is_read: bool = False
    _read: set[str] = field(default_factory=set)

    def problem(self, words: str, name: str = TEXT) -> InputError:
        return InputError(f"{self.place}: {f'{self.tag} {name}'.strip()}: {words}")

    def every(self, *tags: str) -> list["Node"]:
        found = [child for child in self.children if child.tag in tags]
        for child in found:
            child.is_read = True
        return found

    def optional(self, tag: str) -> "Node | None":
        found = self.every(tag)
        if len(found) > 1:
            raise found[1].problem("stands twice. Remove one.")
        return found[0] if found else None

    def required(self, tag: str) -> "Node":
        if (found := self.optional(tag)) is None:
            raise self.problem(f"has no {tag}. Add one.")
        return found

    def or_empty(self, tag: str) -> "Node":
        return self.optional(tag) or Node(tag, place=self.place)

    def pass_over(self, *names: str) -> None:
        """These attributes, or with none named, all that it holds."""
        self._read.update(names or self.attributes)
        for child in () if names else self.children:
            child.is_read = True
            child.pass_over()

    def unread(self) -> Iterator[tuple["Node", str]]:
        """Each element, or attribute, with its name."""
        yield from ((self, f"{self.tag} {name}") for name in self.attributes if name not in self._read)
        for child in self.children:
            yield from child.unread() if child.is_read else [(child, child.tag)]

    def string(self, name: str, default: str = _REQUIRED) -> str:
        self._read.add(name)
        return self.attributes[name] if name in self.attributes else self._value(name, str, "text", default)

    def words(self, name: str) -> list[str]:
        return self.string(name, "").split()

    def flag(self, name: str, default: bool) -> bool:
        return self._value(name, lambda text: _TRUTHS[text.lower()], "true or false", default)

    def choice(self, name: str, choices: Collection[str], default: str = _REQUIRED) -> str:
        if (text := self.string(name, default).strip()) not in choices and text != default:
            raise self.problem(f"there is no '{text[:40]}'. {suggest(text[:40], choices)}", name)
        return text

    def number(self, name: str, default: float = _REQUIRED, low: float = -1e12, high: float = 1e12) -> float:
        return self._within(name, self._value(name, float, "a number", default), low, high)

    def integer(self, name: str, default: int = _REQUIRED, low: int = -FARTHEST, high: int = FARTHEST) -> int:
        return int(self._within(name, self._value(name, _whole, "a whole number", default), low, high))

    def point(self) -> tuple[float, float, float]:
        x, y, z = (self.number(axis, low=-FARTHEST, high=FARTHEST) for axis in "xyz")
        return x, y, z

    def xml(self, is_root: bool = True) -> str:
        """The same text however the file was laid out."""
        attributes = sorted((self.attributes | ({"xmlns": NAMESPACE} if is_root else {})).items())
        start = self.tag + "".join(f" {name}={quoteattr(value)}" for name, value in attributes)
        inner = escape(self.text) + "".join(child.xml(is_root=False) for child in self.children)
        return f"<{start}>{inner}</{self.tag}>" if inner else f"<{start}/>"

    def _value(self, name: str, convert: Callable[[str], Value], kind: str, default: Value) -> Value:
        self._read.add(name)
        text = (self.text or None) if name == TEXT else self.attributes.get(name)
        if text is None and default is _REQUIRED:
            raise self.problem(f"is {'missing' if name else 'empty'}. Give {kind}.", name)
        try:
            return default if text is None else convert(text.strip())
        except (ValueError, KeyError):
            raise self.problem(f"'{str(text)[:40]}' does not fit. Give {kind}.", name) from None

    def _within(self, name: str, value: float, low: float, high: float) -> float:
        if not low <= value <= high:
            raise self.problem(f"{str(value)[:40]} is out of range. It must be from {low:,g} to {high:,g}.", name)
        return value


def _whole(text: str) -> int:
    if "." not in text:
        return int(text)
    if not (math.isfinite(number := float(text)) and number.is_integer()):
        raise ValueError(text)
    return int(number)


def parse(text: str, source: str) -> Node:
    """Raises InputError. Without a DOCTYPE there are no entities, so nothing is fetched or expanded."""
    if len(text) > MOST_BYTES:
        raise InputError(f"{source}: is over {MOST_BYTES >> 20} MB. Draw with DrawCuboid in place of many DrawBlocks.")
    text = text.removeprefix("\ufeff")
    if declaration := _DECLARATION.match(text):
        text = re.sub(r"\S", " ", declaration[0]) + text[declaration.end() :]
    parser, open_nodes = expat.ParserCreate("utf-8", namespace_separator=" "), [Node("")]

    def place() -> str:
        return f"{source}:{parser.CurrentLineNumber}:{parser.CurrentColumnNumber + 1}"

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(open_nodes) > _DEEPEST:
            raise InputError(f"{place()}: elements are nested over {_DEEPEST} deep. Is this a mission?")
        own = {name: value for name, value in attributes.items() if " " not in name}  # not xsi:schemaLocation
        open_nodes[-1].children.append(node := Node(tag.rpartition(" ")[2], own, place=place()))
        open_nodes.append(node)

    def characters(more: str) -> None:
        if open_nodes[-1].text or more.strip():
            open_nodes[-1].text += more

    def end(_: str) -> None:
        node = open_nodes.pop()
        node.text = node.text.strip()

    def refuse_doctype(*_: object) -> None:
        raise InputError(f"{place()}: a DOCTYPE is not allowed, and its entities are never resolved. Remove it.")

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, characters
    parser.StartDoctypeDeclHandler, parser.buffer_text = refuse_doctype, True
    try:
        parser.Parse(text.encode(errors="replace"), True)
    except expat.ExpatError as error:
        cause, tag = expat.ErrorString(error.code), open_nodes[-1].tag
        mend = f"Close {tag} first." if tag and cause.startswith(("mismatched", "no element")) else "Mend it there."
        raise InputError(f"{source}:{error.lineno}:{error.offset + 1}: is not XML ({cause}). {mend}") from None
    return open_nodes[0].children[0]
