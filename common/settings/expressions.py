"""Reads the `dict(...)` strings of RL Zoo's files. They are parsed, and never run."""

import ast
from typing import Any

MAX_CHARACTERS = 10_000
_MEND = "Only numbers, text, lists, dict(key=value) and the names of classes are read; nothing is run."


def parse_expression(text: str) -> Any:
    """Plain data, in which a class is its dotted name. Raises ValueError."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"is longer than {MAX_CHARACTERS:,} characters. Write it as YAML.")
    try:
        return _value(ast.parse(text.strip(), mode="eval").body, "")
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"{text!r} cannot be read. Check its brackets and commas. {_MEND}") from None


def _value(node: ast.expr, key: str) -> Any:
    match node:
        case ast.Constant(value=None | bool() | int() | float() | str() as value):
            return value
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=ast.Constant(value=int() | float() as number)):
            return -number if isinstance(sign, ast.USub) else number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item, key) for item in items]
        case ast.Dict(keys=keys, values=values) if all(map(_is_text, keys)):
            return _mapping([(_value(name, ""), item) for name, item in zip(keys, values, strict=True) if name])
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(word.arg for word in keywords):
            return _mapping([(str(word.arg), word.value) for word in keywords])
        case ast.Name() | ast.Attribute() if key.endswith(("_class", "_fn")) and _is_dotted_name(node):
            return ast.unparse(node)
    raise ValueError(f"`{ast.unparse(node)[:80]}` is code. {_MEND}")


def _mapping(items: list[tuple[str, ast.expr]]) -> dict[str, Any]:
    mapping = {}
    for key, item in items:
        if key in mapping:
            raise ValueError(f"'{key}' is given twice. Keep one.")
        mapping[key] = _value(item, key)
    return mapping


def _is_text(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _is_dotted_name(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and _is_dotted_name(node.value))
