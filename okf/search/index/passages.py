"""Split a body into passages at its Markdown structure."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from okf.format import markdown

SIZE = 500  # characters
_MAX_HEADING = 120

_BREAKS = [re.compile(rf"(?s:.*){pattern}") for pattern in (r"\n", r"[.!?;]\s", "[。！？；]", r"\s", r"\W")]


class Passage(NamedTuple):
    start: int
    end: int
    heading: str


def split(body: str) -> list[Passage]:
    """At least one passage. A heading starts a new one, and short paragraphs share one."""
    passages: list[Passage] = []
    heading = ""
    follows_heading = False
    for start, end, title in markdown.paragraphs(body):
        if title is not None:
            heading = title[:_MAX_HEADING]
        fits_in_last = passages and title is None and end - passages[-1].start <= SIZE
        if fits_in_last or follows_heading:
            start = passages.pop().start
        passages += [Passage(*span, heading) for span in _cut(body, start, end)]
        follows_heading = title is not None
    return passages or [Passage(0, 0, "")]


def _cut(body: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Cut a long block at a line, else a sentence, else a word."""
    while end - start > SIZE * 1.5:
        breaks = (pattern.match(body, start + SIZE // 2, start + SIZE) for pattern in _BREAKS)
        cut = next((found.end() for found in breaks if found), start + SIZE)
        yield start, cut
        start = cut
    yield start, end
