"""What a file's outline is made of, and the outlines of Markdown, TOML, JSON and YAML."""

import hashlib
import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from okf.format import jsonc, markdown

# What every kind of outline consists of.

PREVIEW = 80  # characters


class Unreadable(Exception):
    """The symbols of a file cannot be known."""


class Symbol(NamedTuple):
    syntax: str  # a hash of what it says, apart from layout and comments
    spans: list[list[int]]  # the first and the last line, from 1, of each definition that has this name
    preview: str = ""  # all of it, if it is one short line
    is_heading: bool = False


class Outline(NamedTuple):
    symbols: dict[str, Symbol]  # by full name, such as `Client.send`
    unparsed: str = ""  # the text that the parser could make nothing of


def digest(text: str) -> str:
    """A stored format: see docs/format.md before changing what goes into it."""
    return "sha256:" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


# The sections of a Markdown file, and the keys of a TOML, JSON or YAML file.

_MOST_VALUES = 500_000  # YAML's aliases can make a small file stand for a huge one.
_NOT_TEXT = re.compile(r"(?s)<!--.{0,10000}?-->")
_BULLET = re.compile(r"(?m)^[ \t]*[*+](?= )")
_RULE = re.compile(r"(?<![^|: ])-+(?=[|:]| +\|)")  # under a table's header


def markdown_outline(text: str) -> Outline:
    """A section runs to the next heading of its level or above. A title that repeats is named with its parent's."""
    lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")]
    headings = markdown.outline_headings(lines)
    repeats = Counter(heading.title for heading in headings)
    spans: dict[str, list[list[int]]] = {}
    open_sections: list[tuple[markdown.Heading, list[int]]] = []
    for heading in headings:
        while open_sections and open_sections[-1][0].level >= heading.level:
            open_sections.pop()[1][1] = heading.line
        name = heading.title
        if repeats[name] > 1 and open_sections:
            name = f"{open_sections[-1][0].title}.{name}"
        span = [heading.line + 1, len(lines)]
        spans.setdefault(name, []).append(span)
        open_sections.append((heading, span))
    symbols = {}
    for name, own in spans.items():
        words = _words("".join(line for first, last in own for line in lines[first:last]))
        symbols[name] = Symbol(digest(" ".join(words)), own, is_heading=True)
    return Outline(symbols)


def _words(markdown: str) -> list[str]:
    """With one kind of bullet and of emphasis, and without the padding of tables, which formatters choose."""
    text = _BULLET.sub("-", _NOT_TEXT.sub("", markdown))
    return _RULE.sub("-", text).replace("*", "_").replace("|", " | ").split()


def data_outline(text: str, syntax: str) -> Outline:
    """Each key by its dotted path, in which a list's items are numbered from 0."""
    reader = _KeyReader(text)
    for document in _load(text, syntax):
        reader.read(document, "", 0)
    return Outline(reader.symbols)


class _YamlLoader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    def tagged(self, tag: str, node: yaml.Node) -> Any:
        """A tag is part of the value: CloudFormation's `!Ref a` is not `!Sub a`."""
        if isinstance(node, yaml.MappingNode):
            return {**self.construct_mapping(node, deep=True), "!": tag}
        if isinstance(node, yaml.SequenceNode):
            return [*self.construct_sequence(node, deep=True), f"!{tag}"]
        return f"!{tag} {node.value}"


_YamlLoader.add_multi_constructor("!", _YamlLoader.tagged)


def _load(text: str, syntax: str) -> list[Any]:
    try:
        if syntax == "toml":
            return [tomllib.loads(text)]
        if syntax == "json":
            return [jsonc.load(jsonc.or_empty_object(text))]
        # Every scalar stays text, so that `on` is a key and an application's own tags are no error.
        return list(yaml.load_all(text, _YamlLoader))
    except (ValueError, yaml.YAMLError) as error:
        raise Unreadable(f"it is not valid {syntax.upper()} ({' '.join(str(error).split())[:100]})") from None


class _KeyReader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._values = 0
        self._line = 1
        self._counted = 0  # the offset up to which `_line` has counted
        self.symbols: dict[str, Symbol] = {}

    def read(self, value: Any, name: str, offset: int) -> str:
        """Returns its hash. The parsers keep no places, so a key's line is where its text next occurs."""
        self._values += 1
        if self._values > _MOST_VALUES:
            raise Unreadable(f"it has over {_MOST_VALUES:,} values")
        first = self._line_of(offset)
        if isinstance(value, dict | list):
            parts = [f"{key} {self.read(item, f'{name}{key}.', at)}" for key, item, at in self._members(value)]
            syntax = digest(json.dumps(sorted(parts)))
        else:
            syntax = digest(json.dumps(value, default=str))
        is_flat = not isinstance(value, dict | list)
        preview = json.dumps(value, default=str, ensure_ascii=False) if is_flat else ""
        symbol = Symbol(syntax, [[first, max(first, self._line)]], preview if len(preview) <= PREVIEW else "")
        earlier = self.symbols.get(name[:-1])
        if earlier:  # in another document of the same YAML file
            symbol = Symbol(digest(earlier.syntax + syntax), earlier.spans + symbol.spans)
        if name:
            self.symbols[name[:-1]] = symbol
        return syntax

    def _members(self, value: dict[Any, Any] | list[Any]) -> Iterator[tuple[str, Any, int]]:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            sought = str(key) if isinstance(value, dict) else item if isinstance(item, str) else ""
            found = self._text.find(sought, self._counted, self._counted + 20_000)
            yield str(key), item, max(found, self._counted)

    def _line_of(self, offset: int) -> int:
        self._line += self._text.count("\n", self._counted, offset)
        self._counted = max(offset, self._counted)
        return self._line
