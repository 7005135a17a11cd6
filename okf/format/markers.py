"""Write and find git's conflict markers, of any size, and read the versions between them."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from okf.format.text import lazy_pattern

DEFAULT_SIZE = 7

# The names that okf writes after the markers.
OURS = "ours"
BASE = "base"
THEIRS = "theirs"

_MARKER = lazy_pattern(r"^(?:(?P<signs><++|\|++|>++)(?: (?P<label>[^\r\n]*+))?|(?P<separator>=++))\r?$", re.MULTILINE)


class Region(NamedTuple):
    """The lines that each version has at one place."""

    base: list[str]
    ours: list[str]
    theirs: list[str]


Piece = list[str] | Region  # merged lines, or a conflict


class Style(NamedTuple):
    """Git's `conflict-marker-size`, and whether its `merge.conflictStyle` shows the base."""

    size: int = DEFAULT_SIZE
    with_base: bool = False


class Block(NamedTuple):
    """A conflict in a text: its span with the markers, their size, and the label of the first."""

    start: int
    end: int
    size: int
    label: str


def is_clean(pieces: list[Piece]) -> bool:
    """Tell whether a merge's result has no conflict."""
    return not any(isinstance(piece, Region) for piece in pieces)


def write(pieces: list[Piece], style: Style) -> str:
    """Join a merge's result into a text, with markers around each conflict."""
    lines: list[str] = []
    for piece in pieces:
        if not isinstance(piece, Region):
            lines += piece
            continue
        lines += [f"{'<' * style.size} {OURS}\n", *piece.ours]
        if style.with_base:
            lines += [f"{'|' * style.size} {BASE}\n", *piece.base]
        lines += [f"{'=' * style.size}\n", *piece.theirs, f"{'>' * style.size} {THEIRS}\n"]
    return "".join(lines)


def is_marker(line: str) -> bool:
    return _MARKER.match(line) is not None


def find(text: str) -> Iterator[Block]:
    """Yield each conflict in a text: an opening marker that is followed by a closing one of the same size."""
    if not text.startswith("<") and "\n<" not in text:
        return
    opened: dict[int, re.Match[str]] = {}
    separated: set[int] = set()
    for marker in _MARKER.finditer(text):
        signs = marker["signs"] or marker["separator"]
        size = len(signs)
        if signs[0] == "<":
            opened[size] = marker
            separated.discard(size)
        elif signs[0] == "=":
            separated.add(size)
        elif signs[0] == ">" and size in opened:
            opening = opened.pop(size)
            # Short runs of these signs are also quotations and prompts, so they need all that git writes.
            if size >= DEFAULT_SIZE or (size in separated and opening["label"] and marker["label"]):
                yield Block(opening.start(), marker.end() + 1, size, opening["label"] or "")


def read(text: str) -> tuple[str | None, str, str] | None:
    """Split a text with conflicts into the base, ours and theirs. The base is None unless every conflict shows it.

    Return None if the markers can be read in several ways.
    """
    base = []
    ours = []
    theirs = []
    has_base = True
    position = 0
    for block in find(text):
        inside = text[block.start : block.end]
        found = [marker for marker in _MARKER.finditer(inside) if _size(marker) == block.size]
        signs = "".join(marker[0][0] for marker in found)
        if block.start < position or signs not in ("<=>", "<|=>"):
            return None
        parts = [inside[above.end() + 1 : below.start()] for above, below in pairwise(found)]
        before = text[position : block.start]
        ours += [before, parts[0]]
        base += [before, parts[1]]
        theirs += [before, parts[-1]]
        has_base = has_base and "|" in signs
        position = block.end
    after = text[position:]
    base_text = "".join(base) + after if has_base else None
    return base_text, "".join(ours) + after, "".join(theirs) + after


def _size(marker: re.Match[str]) -> int:
    """Count the signs of a marker."""
    return len(marker["signs"] or marker["separator"])
