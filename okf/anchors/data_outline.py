"""Build the outline of a TOML, JSON or YAML file."""

import json
import tomllib
from collections.abc import Iterator
from typing import Any

import yaml

from okf.anchors.outline import PREVIEW, Outline, Symbol, Unreadable, digest
from okf.format import jsonc

_MOST_VALUES = 500_000  # YAML's aliases can make a small file stand for a huge one.


def data_outline(text: str, syntax: str) -> Outline:
    """Build the outline of TOML, JSON or YAML. Each key is named by its dotted path, and a list's items from 0."""
    reader = _KeyReader(text)
    for document in _parse_data(text, syntax):
        reader.read(document, "", 0)
    return Outline(reader.symbols)


class _YamlLoader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    def tagged(self, tag: str, node: yaml.Node) -> Any:
        """Build a value that includes its YAML tag, since CloudFormation's `!Ref a` is not `!Sub a`."""
        if isinstance(node, yaml.MappingNode):
            return {**self.construct_mapping(node, deep=True), "!": tag}
        if isinstance(node, yaml.SequenceNode):
            return [*self.construct_sequence(node, deep=True), f"!{tag}"]
        return f"!{tag} {node.value}"


_YamlLoader.add_multi_constructor("!", _YamlLoader.tagged)


def _parse_data(text: str, syntax: str) -> list[Any]:
    """Parse TOML, JSON or YAML into a list of documents. Raise `Unreadable` if the text is invalid."""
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
    """Collects a symbol for each key of a parsed data file."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._values = 0
        self._line = 1
        self._counted = 0  # the offset up to which `_line` has counted
        self.symbols: dict[str, Symbol] = {}

    def read(self, value: Any, name: str, offset: int) -> str:
        """Record the symbols of a value and of all that is in it, and return the value's hash.

        `name` is the value's dotted path with a dot at its end, and `offset` is its place in the text.
        """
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
        """Yield the key, the value and the offset of each member.

        The parsers keep no places, so a key's offset is where its text next occurs.
        """
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            sought = str(key) if isinstance(value, dict) else item if isinstance(item, str) else ""
            found = self._text.find(sought, self._counted, self._counted + 20_000)
            yield str(key), item, max(found, self._counted)

    def _line_of(self, offset: int) -> int:
        """Return the line of an offset, counting on from the last offset that was asked for."""
        self._line += self._text.count("\n", self._counted, offset)
        self._counted = max(offset, self._counted)
        return self._line
