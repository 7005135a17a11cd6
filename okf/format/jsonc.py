"""Change values in JSON that may have comments and trailing commas, and leave the rest of the text alone."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from okf.format.text import lazy_pattern

# Spaces and comments, and then the token itself as group 1. At the end of the text, that is empty.
_TOKEN = lazy_pattern(r'(?:\s|//[^\n]*|/\*.*?\*/)*+("(?:[^"\\\n]|\\.)*+"|[\w.+-]+|.|\Z)', re.DOTALL)
_CLOSING = {"{": "}", "[": "]"}


class _Member(NamedTuple):
    """One entry of an object, or one item of an array."""

    key: str | int  # in an array, the index
    start: int  # with its key
    node: "_Node"


@dataclass
class _Node:
    """A parsed value, and its span in the text."""

    value: Any
    start: int
    end: int
    members: list[_Member] = field(default_factory=list)

    def child(self, key: str | int) -> "_Node | None":
        return next((member.node for member in self.members if member.key == key), None)


def load(text: str) -> Any:
    """Parse the text. Raise ValueError, with the line of the fault, if it is invalid."""
    return _parse(text).value


def or_empty_object(text: str) -> str:
    """Return the text, or that of an empty object if the text is blank."""
    return text if text.strip() else "{}\n"


def _parse(text: str) -> _Node:
    """Parse a whole text into a tree of nodes."""
    tokens = _TOKEN.finditer(text)
    root = _parse_value(text, next(tokens), tokens)
    extra = next(tokens)
    if extra[1]:
        raise _unexpected(text, extra)
    return root


def _parse_value(text: str, token: re.Match[str], tokens: Iterator[re.Match[str]]) -> _Node:
    """Parse the value that starts with `token`, and take its other tokens from `tokens`."""
    closing = _CLOSING.get(token[1])
    if closing is None:
        try:
            return _Node(json.loads(token[1]), *token.span(1))
        except ValueError:
            raise _unexpected(text, token) from None
    is_object = closing == "}"
    node = _Node(None, *token.span(1))
    token = next(tokens)
    while token[1] != closing:
        start = token.start(1)
        key: str | int = len(node.members)
        if is_object:
            key = _parse_value(text, token, tokens).value
            colon = next(tokens)
            if not isinstance(key, str) or colon[1] != ":" or node.child(key):
                raise _unexpected(text, token)
            token = next(tokens)
        node.members.append(_Member(key, start, _parse_value(text, token, tokens)))
        token = next(tokens)
        if token[1] == ",":
            token = next(tokens)
        elif token[1] != closing:
            raise _unexpected(text, token)
    values = {member.key: member.node.value for member in node.members}
    node.value = values if is_object else list(values.values())
    node.end = token.end(1)
    return node


def _unexpected(text: str, token: re.Match[str]) -> ValueError:
    """Build the error for a token that does not belong where it is."""
    line = text.count("\n", 0, token.start(1)) + 1
    return ValueError(f"unexpected {token[1][:20] or 'end'} on line {line}")


def put(text: str, path: list[str | int], value: Any) -> str:
    """Set the value at `path`. Missing objects are made, and an index past the end appends."""
    node = _parse(text)
    for depth, step in enumerate(path):
        expected = dict if isinstance(step, str) else list
        if not isinstance(node.value, expected):
            where = ".".join(map(str, path[:depth])) or "the whole"
            raise ValueError(f"{where} is not of the expected kind")
        child = node.child(step)
        if child is None:
            for inner in reversed(path[depth + 1 :]):
                value = {inner: value} if isinstance(inner, str) else [value]
            return _append_member(text, node, step, value)
        node = child
    if node.value == value:
        return text
    return text[: node.start] + _dump(text, value, _indentation(text, node.start)) + text[node.end :]


def remove(text: str, path: list[str | int]) -> str:
    """Remove the value at `path`, and any containers that this leaves empty."""
    trail = [_parse(text)]
    for step in path:
        child = trail[-1].child(step)
        if child is None:
            return text
        trail.append(child)
    node = trail.pop()
    while len(trail) > 1:  # The root stays, even if it is left empty.
        parent = trail[-1]
        if len(parent.members) > 1 or _has_comment(text[parent.start : parent.end]):
            break
        node = trail.pop()
    return _remove_member(text, trail[-1], node)


def _remove_member(text: str, parent: _Node, node: _Node) -> str:
    """Remove a member from the text, with the comma after it or else the one before it."""
    index = next(index for index, member in enumerate(parent.members) if member.node is node)
    before = text[: parent.members[index].start]
    if before.rstrip(" \t").endswith("\n"):
        before = before.rstrip()
    after = text[node.end :]
    comma = _comma_after(text, node)
    if comma is not None:
        return before + text[node.end : comma] + text[comma + 1 :]
    if index:
        comma = _comma_after(text, parent.members[index - 1].node)
    if comma is not None:
        return before[:comma] + before[comma + 1 :] + after
    if _has_comment(before[parent.start :]):  # A line comment would swallow the closing bracket.
        return before + after
    return before + after.lstrip()


def _comma_after(text: str, node: _Node) -> int | None:
    """Return the offset of the comma that follows a value, or None if none does."""
    token = _TOKEN.match(text, node.end)
    return token.start(1) if token and token[1] == "," else None


def _has_comment(text: str) -> bool:
    return any(text[token.start() : token.start(1)].strip() for token in _TOKEN.finditer(text))


def _append_member(text: str, parent: _Node, key: str | int, value: Any) -> str:
    """Add a last member, after any comment at the end of its container."""
    outer = _indentation(text, parent.start)
    inner = outer + _indent_unit(text)
    if parent.members and "\n" in text[parent.start : parent.members[0].start]:
        inner = _indentation(text, parent.members[0].start)
    label = f"{json.dumps(key)}: " if isinstance(key, str) else ""
    member = f"\n{inner}{label}{_dump(text, value, inner)}"
    bracket = parent.end - 1
    at = len(text[:bracket].rstrip())
    if not parent.members:
        return f"{text[:at]}{member}\n{outer}{text[bracket:]}"
    last = parent.members[-1].node
    if _comma_after(text, last) is not None:  # The file's style is trailing commas.
        return f"{text[:at]}{member},{text[at:]}"
    return f"{text[: last.end]},{text[last.end : at]}{member}{text[at:]}"


def _dump(text: str, value: Any, indentation: str) -> str:
    """Write a value as JSON, indented in the style of `text` and starting from `indentation`."""
    return json.dumps(value, indent=_indent_unit(text)).replace("\n", "\n" + indentation)


def _indentation(text: str, at: int) -> str:
    """Return the leading white space of the line that holds the offset `at`."""
    line = text[text.rfind("\n", 0, at) + 1 :]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _indent_unit(text: str) -> str:
    """Return the white space by which a text indents one level, by default two spaces."""
    found = re.search(r'\n([ \t]+)"', text)
    return found[1] if found else "  "
