"""Define a file's outline, and build it for Markdown. `treesitter` builds it for code, and `data_outline` for data."""

import hashlib
import re
from collections import Counter
from typing import NamedTuple

from okf.format import markdown

PREVIEW = 80  # the most characters in a symbol's preview


class Unreadable(Exception):
    """The symbols of a file cannot be known."""


class Symbol(NamedTuple):
    """A named part of a file."""

    syntax: str  # a hash of what it says, apart from layout and comments
    spans: list[list[int]]  # the first and the last line, from 1, of each definition that has this name
    preview: str = ""  # all of it, if it is one short line
    is_heading: bool = False


class Outline(NamedTuple):
    """All the symbols of a file."""

    symbols: dict[str, Symbol]  # by full name, such as `Client.send`
    unparsed: str = ""  # the text that the parser could make nothing of


def digest(text: str) -> str:
    """Hash a symbol or some lines. This is a stored format: see docs/internals.md before changing its input."""
    return "sha256:" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


# Markdown

_HTML_COMMENT = re.compile(r"(?s)<!--.{0,10000}?-->")
_BULLET = re.compile(r"(?m)^[ \t]*[*+](?= )")
_TABLE_RULE = re.compile(r"(?<![^|: ])-+(?=[|:]| +\|)")  # under a table's header


def markdown_outline(text: str) -> Outline:
    """Build the outline of a Markdown text, with a symbol for each section.

    A section runs to the next heading of its level or above. A title that repeats is named with its parent's.
    """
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
    for name, section_spans in spans.items():
        words = _normalised_words("".join(line for first, last in section_spans for line in lines[first:last]))
        symbols[name] = Symbol(digest(" ".join(words)), section_spans, is_heading=True)
    return Outline(symbols)


def _normalised_words(section: str) -> list[str]:
    """Split Markdown into words, and even out what formatters choose: bullets, emphasis and the padding of tables."""
    text = _BULLET.sub("-", _HTML_COMMENT.sub("", section))
    return _TABLE_RULE.sub("-", text).replace("*", "_").replace("|", " | ").split()
