"""Change values in YAML text, and leave every other character where it is."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

from okf.format.yaml12 import Node, YamlError, dump, parse

Splice = tuple[int, int, str]


def same(left: Any, right: Any) -> bool:
    """Equality that tells `1` from `true` and `1.0`."""
    return canonical(left) == canonical(right)


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def splice(text: str, splices: list[Splice]) -> str:
    """Apply (start, end, replacement) spans that do not overlap."""
    pieces, position = [], 0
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
        splices = list(_Editor(text, by_item).change(root, wanted, None, flow=root.flow))
    else:
        splices = [(len(text), len(text), dump(wanted) + "\n")]
    result = splice(text, [(start, end, new.replace("\n", newline)) for start, end, new in splices])
    if not same(parse(result).value, wanted):
        raise YamlError(0, "the edit would change other values too (through an anchor, for example)")
    return result


class _Editor:
    """Unless `by_item`, a changed value without comments is written anew, which suits any layout."""

    def __init__(self, text: str, by_item: bool) -> None:
        self.by_item = by_item
        self.text = text

    def change(self, node: Node, new: Any, key: Node | None, *, flow: bool) -> Iterator[Splice]:
        if same(node.value, new):
            return
        name = key.value if key else ""
        whole = key and not self.by_item and not re.search(r"\s#", self.text[node.start : node.end])
        if not whole and node.pairs and isinstance(new, dict) and (new or not key):
            yield from self._mapping(node, new)
        elif not whole and node.items and isinstance(new, list) and new:
            yield from self._sequence(node, new, name)
        elif key is None or flow:
            yield node.start, node.end, dump(new, flow=True, key=name)
        else:
            yield from self._replace(node, new, key)

    def _replace(self, node: Node, new: Any, key: Node) -> Iterator[Splice]:
        colon = self.text.index(":", key.end) + 1
        inline, _, block = dump({key.value: new}).removeprefix(dump(key.value) + ":").partition("\n")
        if node.start < self._line_end(colon):
            gap = self.text[colon : node.start] if inline and node.end > node.start else ""
            yield colon, node.end, gap + inline.lstrip() if gap else inline
            after = self._line_end(node.end)
        else:  # The old value is on lines of its own, and a comment may follow the key.
            yield colon, colon, inline
            after = self._line_end(node.end)
            yield self._line_start(node.start), after, ""
        if block:
            yield after, after, self._indented(block, self._column(key.start))

    def _mapping(self, node: Node, new: dict[str, Any]) -> Iterator[Splice]:
        pairs = list(node.pairs.values())
        gone = [(key, value) for key, value in pairs if key.value not in new]
        added = {name: value for name, value in new.items() if name not in node.pairs}
        if gone and (node.flow or self.text[self._line_start(gone[0][0].start) : gone[0][0].start].strip()):
            yield node.start, node.end, dump(new, flow=True)
            return
        for key, value in pairs:
            if key.value in new:
                yield from self.change(value, new[key.value], key, flow=node.flow)
            else:
                yield self._line_start(key.start), self._line_end(value.end), ""
        if added and node.flow:
            yield pairs[-1][1].end, pairs[-1][1].end, ", " + dump(added, flow=True)[1:-1]
        elif added:
            end = self._line_end(node.end)
            yield end, end, self._indented(dump(added), self._column(pairs[0][0].start))

    def _sequence(self, node: Node, new: list[Any], name: str) -> Iterator[Splice]:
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
                    yield self._line_start(self._dash(item)), self._line_end(item.end), ""
                at = self._line_end(old[last - 1].end) if last else self._line_start(self._dash(old[0]))
                for value in values:
                    if moved := written.get(canonical(value)):  # It takes its comments along.
                        span = slice(self._line_start(self._dash(moved)), self._line_end(moved.end))
                        yield at, at, re.sub(r"\r\n?", "\n", self.text[span])
                        continue
                    lines = dump([value]) if isinstance(value, dict) else "- " + dump(value, flow=True)
                    yield at, at, self._indented(lines, self._column(self._dash(old[0])))

    def _flow_items(self, old: list[Node], first: int, last: int, values: str) -> Splice:
        if first == last:
            at = old[first - 1].end if first else old[0].start
            return at, at, ", " + values if first else values + ", "
        if values:
            return old[first].start, old[last - 1].end, values
        if first and "#" not in self.text[old[first - 1].end : old[first].start]:
            return old[first - 1].end, old[last - 1].end, ""
        comma = re.compile(r"\s*,[ \t]*|").match(self.text, old[last - 1].end)
        return old[first].start, comma.end() if comma else old[last - 1].end, ""

    def _dash(self, item: Node) -> int:
        return self.text.rfind("-", 0, item.start)

    def _line_start(self, offset: int) -> int:
        return max(self.text.rfind("\n", 0, offset), self.text.rfind("\r", 0, offset)) + 1

    def _line_end(self, offset: int) -> int:
        found = re.compile(r"\r\n|\r|\n").search(self.text, offset)
        return found.end() if found else len(self.text)

    def _column(self, offset: int) -> int:
        return offset - self._line_start(offset)

    @staticmethod
    def _indented(lines: str, column: int) -> str:
        return "".join(" " * column + line + "\n" for line in lines.split("\n"))
