"""Change values in YAML text, and leave every other character where it is."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from okf.format.patterns import lazy_pattern
from okf.format.yaml12 import Node, YamlError, dump, parse

Splice = tuple[int, int, str]  # start, end and replacement

_LINE_END = lazy_pattern(r"\r\n|\r|\n")
_COMMA = lazy_pattern(r"\s*,[ \t]*")


def same(left: Any, right: Any) -> bool:
    """Equality that tells `1` from `true` and `1.0`."""
    return canonical(left) == canonical(right)


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def splice(text: str, splices: list[Splice]) -> str:
    """Apply (start, end, replacement) spans that do not overlap."""
    pieces = []
    position = 0
    for start, end, replacement in sorted(splices, key=lambda span: span[:2]):
        pieces += [text[position:start], replacement]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def rewrite(text: str, wanted: dict[str, Any], newline: str) -> str:
    """Make the mapping in `text` equal `wanted`. Raises YamlError unless the result reads back as that."""
    root = parse(text)
    with suppress(YamlError):
        return _rewritten(text, root, wanted, newline, by_item=True)
    return _rewritten(text, root, wanted, newline, by_item=False)


def _rewritten(text: str, root: Node, wanted: dict[str, Any], newline: str, *, by_item: bool) -> str:
    if root.pairs or root.flow:
        splices = list(_Editor(text, by_item=by_item).change(root, wanted, None, flow=root.flow))
    else:
        splices = [(len(text), len(text), dump(wanted) + "\n")]
    result = splice(text, [(start, end, new.replace("\n", newline)) for start, end, new in splices])
    if not same(parse(result).value, wanted):
        raise YamlError(0, "the edit would change other values too (through an anchor, for example)")
    return result


class _Editor:
    """Unless `by_item`, a changed value without comments is written anew, which suits any layout."""

    def __init__(self, text: str, *, by_item: bool) -> None:
        self.by_item = by_item
        self.text = text

    def change(self, node: Node, new: Any, key: Node | None, *, flow: bool) -> Iterator[Splice]:
        """`key` is None for the root and for an item of a list. `flow` says that the node is inside brackets."""
        if same(node.value, new):
            return
        name = key.value if key else ""
        in_place = key is None or self.by_item or self._has_comment(node)
        # An empty value has to be written out as `{}` or `[]`, or it would read back as null.
        if in_place and node.pairs and isinstance(new, dict) and (new or key is None):
            yield from self._mapping(node, new)
        elif in_place and node.items and isinstance(new, list) and new:
            yield from self._sequence(node, new, name)
        elif isinstance(new, str) and new.isprintable() and self.text.startswith('"', node.start, node.end):
            yield node.start, node.end, json.dumps(new, ensure_ascii=False)  # The quoting stays.
        elif key is None or flow:
            yield node.start, node.end, dump(new, flow=True, key=name)
        else:
            yield from self._replace(node, new, key)

    def _has_comment(self, node: Node) -> bool:
        return re.search(r"\s#", self.text[node.start : node.end]) is not None

    def _replace(self, node: Node, new: Any, key: Node) -> Iterator[Splice]:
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

    def _mapping(self, node: Node, new: dict[str, Any]) -> Iterator[Splice]:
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

    def _sequence(self, node: Node, new: list[Any], name: str) -> Iterator[Splice]:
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
                yield self._flow_items(old, first, last, dump(values, flow=True, key=name)[1:-1])
            else:
                for item in old[first:last]:
                    yield *self._item_lines(item), ""
                first_dash = self._dash(old[0])
                at = self._line_end(old[last - 1].end) if last else self._line_start(first_dash)
                for value in values:
                    yield at, at, self._block_item(value, written.get(canonical(value)), self._column(first_dash))

    def _block_item(self, value: Any, moved: Node | None, column: int) -> str:
        if moved:  # It takes its comments along.
            start, end = self._item_lines(moved)
            return _LINE_END.sub("\n", self.text[start:end])
        lines = dump([value]) if isinstance(value, dict) else "- " + dump(value, flow=True)
        return self._indented(lines, column)

    def _flow_items(self, old: list[Node], first: int, last: int, values: str) -> Splice:
        """Put `values` in the place of `old[first:last]`, with the commas that this needs."""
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
        return self._line_start(self._dash(item)), self._line_end(item.end)

    def _starts_line(self, node: Node) -> bool:
        return not self.text[self._line_start(node.start) : node.start].strip()

    def _dash(self, item: Node) -> int:
        return self.text.rfind("-", 0, item.start)

    def _line_start(self, offset: int) -> int:
        return max(self.text.rfind("\n", 0, offset), self.text.rfind("\r", 0, offset)) + 1

    def _line_end(self, offset: int) -> int:
        found = _LINE_END.search(self.text, offset)
        return found.end() if found else len(self.text)

    def _column(self, offset: int) -> int:
        return offset - self._line_start(offset)

    @staticmethod
    def _indented(lines: str, column: int) -> str:
        return "".join(" " * column + line + "\n" for line in lines.split("\n"))
