"""Read YAML 1.2 with the place of each value, and edit it without touching the other bytes.

PyYAML parses and emits the text. The types of scalars are decided here, since PyYAML's are those of YAML 1.1.
"""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import schema
from okf.format.text import Splice, lazy_pattern, splice

# Reading and writing

MAX_DEPTH = 32
MAX_EXPANDED = 2_000_000  # characters, once aliases are expanded

_TIME_FIELDS = frozenset({"at", "stale_after", "last_modified", "from", "to"})
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_INTEGER = lazy_pattern(r"[-+]?[0-9]{1,100}|0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100}")
_FLOAT = lazy_pattern(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
# As numbers, 0054, 1.10 and 12e45 would lose their spelling.
_NUMBER_LIKE_ID = lazy_pattern(r"0\d+|\d+\.\d+0|\d+[eE]\d+")
_TIMESTAMP = lazy_pattern(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
_TAG = "tag:yaml.org,2002:"
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class YamlError(Exception):
    """YAML that cannot be read, with the offset of the fault."""

    def __init__(self, offset: int, message: str) -> None:
        super().__init__(message)
        self.offset = offset


@dataclass(slots=True)
class Node:
    """A value and its span. `pairs` maps each key of a mapping to the nodes of the key and its value."""

    value: Any
    start: int
    end: int
    size: int = 1  # about its characters, with aliases expanded
    height: int = 0  # the levels below it
    flow: bool = False  # It is written in brackets.
    items: list["Node"] = field(default_factory=list)
    pairs: dict[str, tuple["Node", "Node"]] = field(default_factory=dict)


def parse(text: str) -> Node:
    """Parse one document. Keys are always text, and so are dates."""
    try:
        events = yaml.parse(text, _Loader)
        next(events)  # the start of the stream
        if isinstance(next(events), yaml.StreamEndEvent):
            return Node({}, 0, 0)
        root = _Reader(text, events).node(next(events), ())
        next(events)  # the end of the document
        if not isinstance(next(events), yaml.StreamEndEvent):
            raise YamlError(root.end, "more than one YAML document")
    except yaml.MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed only further on; its start is the place to mend.
        unclosed = any(word in (error.context or "") for word in ("quoted", "flow", "simple key"))
        mark = error.context_mark if unclosed else error.problem_mark
        raise YamlError(mark.index if mark else 0, error.problem or "unreadable") from None
    except yaml.reader.ReaderError as error:
        # The error's own position counts bytes, not characters.
        offset = text.find(chr(max(error.character, 0)))
        raise YamlError(max(offset, 0), "a control character") from None
    return root


def parse_value(name: str, text: str) -> Any:
    """Parse a field's value as typed in a shell. Only a list, a mapping, a quotation or one word is YAML."""
    if not re.fullmatch(r"\s*([\[{'\"].*|[\w.+~-]*)\s*", text, re.DOTALL):
        return text
    try:
        return parse(f"{dump(name)}: {text}").value[name]
    except (YamlError, UnicodeError) as error:
        raise InvalidInput(f"The value of {name} is not valid YAML ({error}). Quote it.") from None


class _Reader:
    """Builds nodes from PyYAML's events, within the limits on depth and size."""

    def __init__(self, text: str, events: Iterator[Any]) -> None:
        self.text = text
        self.events = events
        self.anchors: dict[str, Node] = {}

    def node(self, event: Any, path: tuple[str, ...], depth: int = 0) -> Node:
        """Build the node that starts with `event`. `path` lists the keys above it."""
        node = Node(None, event.start_mark.index, event.end_mark.index)
        if isinstance(event, yaml.AliasEvent):
            target = self.anchors.get(event.anchor or "")
            if target is None:
                raise YamlError(node.start, f"*{event.anchor} names no anchor")
            node.value = target.value
            node.size = target.size
            node.height = target.height
        elif isinstance(event, yaml.ScalarEvent):
            node.value = _scalar_value(event, path)
            node.size = len(event.value) + 4
            if event.style in ("|", ">"):  # The parser's span takes in the blank lines after it.
                node.end = node.start + len(self.text[node.start : node.end].rstrip())
        elif depth < MAX_DEPTH:
            self._read_members(node, event, path, depth)
        else:
            node.height = 1
        if depth + node.height > MAX_DEPTH:
            raise YamlError(node.start, f"nested more than {MAX_DEPTH} deep")
        if node.size > MAX_EXPANDED:
            raise YamlError(node.start, f"expands to more than {MAX_EXPANDED:,} characters")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = node
        return node

    def _read_members(self, node: Node, opening: Any, path: tuple[str, ...], depth: int) -> None:
        """Read the members of a mapping or a list into its node, up to the closing event."""
        mapping = isinstance(opening, yaml.MappingStartEvent)
        node.flow = bool(opening.flow_style)
        event = next(self.events)
        while not isinstance(event, yaml.CollectionEndEvent):
            if mapping:
                key = Node(getattr(event, "value", None), event.start_mark.index, event.end_mark.index)
                if key.value is None:
                    raise YamlError(key.start, "a key that is not text")
                if key.value in node.pairs:
                    raise YamlError(key.start, f"duplicate key {key.value!r}")
                child = self.node(next(self.events), (*path, key.value), depth + 1)
                node.pairs[key.value] = key, child
                node.size += len(key.value)
            else:
                child = self.node(event, path, depth + 1)
                node.items.append(child)
            node.end = child.end
            node.size += child.size
            node.height = max(node.height, child.height + 1)
            event = next(self.events)
        if node.flow and event.end_mark:
            node.end = event.end_mark.index
        if mapping:
            node.value = {name: value.value for name, (_, value) in node.pairs.items()}
        else:
            node.value = [item.value for item in node.items]


def _scalar_value(event: yaml.ScalarEvent, path: tuple[str, ...]) -> Any:
    """Convert a scalar to its YAML 1.2 value.

    It stays text if it is quoted, or if the schema says so for its `path`.
    """
    text: str = event.value
    if event.style or event.tag == _TAG + "str":
        return text
    if text in _NULLS:
        return None
    if path and path[-1] in schema.TEXT_KEYS and (len(path) == 1 or schema.of(path[0]).has_entries):
        return text
    if path and path[-1] in schema.of(path[0]).text_keys:
        return text
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if _NUMBER_LIKE_ID.fullmatch(text) and path[-1:] != ("strength",):
        return text
    if _INTEGER.fullmatch(text):
        return int(text, 0 if text[:2] in ("0o", "0x") else 10)
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    return text


def dump(value: Any, *, flow: bool = False, key: str = "") -> str:
    """Write a JSON-like value so that YAML 1.1 and 1.2 read it alike. No line end follows."""
    # Only inside brackets does the emitter quote what needs quotes there. They are cut off below.
    node = _represent([value] if flow else value, flow=flow, key=key)
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper) if _suits_fast_emitter(value) else yaml.SafeDumper
    text: str = yaml.serialize(node, Dumper=dumper, allow_unicode=True, width=2**30)
    text = text.removesuffix("\n...\n").removesuffix("\n")
    return text[1:-1] if flow else text


def _suits_fast_emitter(value: Any) -> bool:
    """Tell whether a value has no character above U+FFFF. The fast emitter would escape those, such as emoji."""
    return max(str(value), default=" ") <= "\uffff"


def _represent(value: Any, *, flow: bool, key: str = "") -> yaml.Node:
    """Convert a value to PyYAML's nodes. A list of scalars goes in brackets, and `key` is the value's own key."""
    if isinstance(value, dict):
        pairs = [(_represent(name, flow=flow), _represent(item, flow=flow, key=name)) for name, item in value.items()]
        return yaml.MappingNode(_TAG + "map", pairs, flow_style=flow)
    if isinstance(value, list):
        flow = flow or not any(isinstance(item, dict | list) for item in value)
        items = [_represent(item, flow=flow, key=key) for item in value]
        return yaml.SequenceNode(_TAG + "seq", items, flow_style=flow)
    if not isinstance(value, str):
        return yaml.representer.SafeRepresenter().represent_data(value)
    if key in _TIME_FIELDS and not flow and _TIMESTAMP.fullmatch(value):
        return yaml.ScalarNode(_TAG + "timestamp", value)
    return yaml.ScalarNode(_TAG + "str", value, style=_quoting_style(value, flow=flow))


def _quoting_style(text: str, *, flow: bool) -> str | None:
    """Choose how a string is quoted. None leaves the choice to the emitter."""
    if "\n" in text and not flow and text == text.strip() and text.replace("\n", "").isprintable():
        return "|"
    if not text.isprintable():
        return '"'
    # The emitter would leave these bare, and some readers take them for numbers or booleans.
    if _FLOAT.fullmatch(text) or _INTEGER.fullmatch(text) or text in ("y", "n", "Y", "N"):
        return "'"
    return None


# Editing in place

_LINE_END = lazy_pattern(r"\r\n|\r|\n")
_COMMA = lazy_pattern(r"\s*,[ \t]*")


def same(left: Any, right: Any) -> bool:
    """Tell whether two values are equal, where `1`, `true` and `1.0` all differ."""
    return canonical(left) == canonical(right)


def canonical(value: Any) -> str:
    """Return a text that is equal for two values exactly if they are the `same`."""
    return json.dumps(value, sort_keys=True)


def rewrite(text: str, wanted: dict[str, Any], newline: str) -> str:
    """Edit the mapping in `text` so that it equals `wanted`. Raise `YamlError` unless the result reads back as that."""
    root = parse(text)
    with suppress(YamlError):
        return _try_rewrite(text, root, wanted, newline, by_item=True)
    return _try_rewrite(text, root, wanted, newline, by_item=False)


def _try_rewrite(text: str, root: Node, wanted: dict[str, Any], newline: str, *, by_item: bool) -> str:
    """Make one attempt at `rewrite`, and check that the result reads back as `wanted`."""
    if root.pairs or root.flow:
        splices = list(_Editor(text, by_item=by_item).change(root, wanted, None, flow=root.flow))
    else:
        splices = [(len(text), len(text), dump(wanted) + "\n")]
    result = splice(text, [(start, end, new.replace("\n", newline)) for start, end, new in splices])
    if not same(parse(result).value, wanted):
        raise YamlError(0, "the edit would change other values too (through an anchor, for example)")
    return result


class _Editor:
    """Works out the splices that change values in a YAML text.

    With `by_item`, lists and mappings are edited member by member. Without it, a changed value that has no comments is
    written anew, which suits any layout.
    """

    def __init__(self, text: str, *, by_item: bool) -> None:
        self.by_item = by_item
        self.text = text

    def change(self, node: Node, new: Any, key: Node | None, *, flow: bool) -> Iterator[Splice]:
        """Yield the splices that give a node the value `new`.

        `key` is None for the root and for an item of a list. `flow` says that the node is inside brackets.
        """
        if same(node.value, new):
            return
        name = key.value if key else ""
        in_place = key is None or self.by_item or self._has_comment(node)
        # An empty value has to be written out as `{}` or `[]`, or it would read back as null.
        if in_place and node.pairs and isinstance(new, dict) and (new or key is None):
            yield from self._edit_mapping(node, new)
        elif in_place and node.items and isinstance(new, list) and new:
            yield from self._edit_sequence(node, new, name)
        elif isinstance(new, str) and new.isprintable() and self.text.startswith('"', node.start, node.end):
            yield node.start, node.end, json.dumps(new, ensure_ascii=False)  # The quoting stays.
        elif key is None or flow:
            yield node.start, node.end, dump(new, flow=True, key=name)
        else:
            yield from self._replace_value(node, new, key)

    def _has_comment(self, node: Node) -> bool:
        return re.search(r"\s#", self.text[node.start : node.end]) is not None

    def _replace_value(self, node: Node, new: Any, key: Node) -> Iterator[Splice]:
        """Yield the splices that write a key's whole value anew, and keep a comment on the key's line."""
        after_colon = self.text.index(":", key.end) + 1
        after_value = self._line_end(node.end)
        written = dump({key.value: new}).removeprefix(dump(key.value) + ":")
        inline, _, block = written.partition("\n")
        if node.start < self._line_end(after_colon):
            gap = self.text[after_colon : node.start]
            if gap and inline and node.end > node.start:  # Values may be aligned in a column.
                inline = gap + inline.lstrip()
            yield after_colon, node.end, inline
        else:  # The old value is on lines of its own, and a comment may follow the key.
            yield after_colon, after_colon, inline
            yield self._line_start(node.start), after_value, ""
        if block:
            yield after_value, after_value, self._indented(block, self._column(key.start))

    def _edit_mapping(self, node: Node, new: dict[str, Any]) -> Iterator[Splice]:
        """Yield the splices that change, remove and add the keys of a mapping."""
        pairs = list(node.pairs.values())
        gone = [key for key, _ in pairs if key.value not in new]
        added = {name: value for name, value in new.items() if name not in node.pairs}
        # A key goes with its line, which cannot be done if it shares that with a bracket or a list's dash.
        if gone and (node.flow or not self._starts_line(gone[0])):
            yield node.start, node.end, dump(new, flow=True)
            return
        for key, value in pairs:
            if key.value in new:
                yield from self.change(value, new[key.value], key, flow=node.flow)
            else:
                yield self._line_start(key.start), self._line_end(value.end), ""
        if added and node.flow:
            _, last_value = pairs[-1]
            yield last_value.end, last_value.end, ", " + dump(added, flow=True)[1:-1]
        elif added:
            first_key, _ = pairs[0]
            end = self._line_end(node.end)
            yield end, end, self._indented(dump(added), self._column(first_key.start))

    def _edit_sequence(self, node: Node, new: list[Any], name: str) -> Iterator[Splice]:
        """Yield the splices that change, remove, add and move the items of a list."""
        from difflib import SequenceMatcher  # A read never needs it.

        old = node.items
        matcher = SequenceMatcher(None, [canonical(item.value) for item in old], list(map(canonical, new)))
        written = {canonical(item.value): item for item in old}
        for action, first, last, new_first, new_last in matcher.get_opcodes():
            values = new[new_first:new_last]
            if action == "equal":
                continue
            if last - first == len(values) and not any(canonical(value) in written for value in values):
                for item, value in zip(old[first:last], values, strict=True):
                    yield from self.change(item, value, None, flow=node.flow)
            elif node.flow:
                yield self._splice_flow_items(old, first, last, dump(values, flow=True, key=name)[1:-1])
            else:
                for item in old[first:last]:
                    yield *self._item_lines(item), ""
                first_dash = self._dash_offset(old[0])
                at = self._line_end(old[last - 1].end) if last else self._line_start(first_dash)
                for value in values:
                    yield at, at, self._block_item(value, written.get(canonical(value)), self._column(first_dash))

    def _block_item(self, value: Any, moved: Node | None, column: int) -> str:
        """Return the lines of a list's item, with its dash at `column`. A `moved` item keeps its text and comments."""
        if moved:  # It takes its comments along.
            start, end = self._item_lines(moved)
            return _LINE_END.sub("\n", self.text[start:end])
        lines = dump([value]) if isinstance(value, dict) else "- " + dump(value, flow=True)
        return self._indented(lines, column)

    def _splice_flow_items(self, old: list[Node], first: int, last: int, values: str) -> Splice:
        """Return the splice that puts `values` in the place of `old[first:last]`, with the commas that this needs."""
        if first == last == 0:
            return old[0].start, old[0].start, values + ", "
        end = old[last - 1].end
        if first == last:
            return end, end, ", " + values
        start = old[first].start
        if values:
            return start, end, values
        # A removal takes the comma before it, unless a comment would go with that.
        if first and "#" not in self.text[old[first - 1].end : start]:
            return old[first - 1].end, end, ""
        comma = _COMMA.match(self.text, end)
        return start, comma.end() if comma else end, ""

    def _item_lines(self, item: Node) -> tuple[int, int]:
        """Return the start and the end of the whole lines that a list's item takes."""
        return self._line_start(self._dash_offset(item)), self._line_end(item.end)

    def _starts_line(self, node: Node) -> bool:
        return not self.text[self._line_start(node.start) : node.start].strip()

    def _dash_offset(self, item: Node) -> int:
        """Return the offset of the dash before a list's item."""
        return self.text.rfind("-", 0, item.start)

    def _line_start(self, offset: int) -> int:
        return max(self.text.rfind("\n", 0, offset), self.text.rfind("\r", 0, offset)) + 1

    def _line_end(self, offset: int) -> int:
        """Return the offset after the line end that follows `offset`."""
        found = _LINE_END.search(self.text, offset)
        return found.end() if found else len(self.text)

    def _column(self, offset: int) -> int:
        return offset - self._line_start(offset)

    @staticmethod
    def _indented(lines: str, column: int) -> str:
        """Indent each line to `column`, and end it with a line feed."""
        return "".join(" " * column + line + "\n" for line in lines.split("\n"))
