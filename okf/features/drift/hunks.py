"""What changed in an anchor, as the lines of a diff."""

import re
from pathlib import Path
from typing import NamedTuple

from okf.anchors import code, outlines, states
from okf.anchors.states import State
from okf.features.drift.history import Earlier
from okf.format import diff, secrets

_CONTEXT = 2  # lines
_MOST_LINES = 30
_LONGEST_LINE = 200
# A number, or a word that is long enough to be about something. Names are taken apart at underscores and humps.
_WORD = re.compile(r"\d+(?:\.\d+)*|[A-Z]?[a-z]{4,}|[A-Z]{4,}(?![a-z])|[^\W\d_a-zA-Z]{4,}")
_COMMON = frozenset(
    """
    self this that with from return import none true false null else then when must never always only each have does
    will into than them they were been what which while function class const
    """.split()  # noqa: SIM905
)


class Shown(NamedTuple):
    text: str
    touches_words: bool  # whether a changed line has a word of the memory


def words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(text) if word.lower() not in _COMMON}


def show(project: Path, state: State, earlier: Earlier, memory_words: set[str]) -> Shown:
    """The hunks that have words of the memory come first, since a whole file may have too many to show."""
    old = _within(earlier.text, earlier.spans)
    new = _present(project, state, earlier)
    first_line = earlier.spans[0][0] if earlier.spans else 1
    telling: list[str] = []
    others: list[str] = []
    for start, end, added in diff.hunks(old, new):
        removed = old[start:end]
        lines = [f"@@ line {first_line + start} @@", *(f" {line}" for line in old[max(start - _CONTEXT, 0) : start])]
        lines += [*(f"-{line}" for line in removed), *(f"+{line}" for line in added)]
        lines += [f" {line}" for line in old[end : end + _CONTEXT]]
        (telling if memory_words & words("\n".join([*removed, *added])) else others).extend(lines)
    return Shown(clipped(telling + others), bool(telling))


def clipped(lines: list[str]) -> str:
    """Redacted too, since a report may go to a model or a pull request."""
    shown = secrets.redact("\n".join(line[: _LONGEST_LINE * 5] for line in lines[:_MOST_LINES])).split("\n")
    more = [f"… {len(lines) - _MOST_LINES} more lines"] if len(lines) > _MOST_LINES else []
    return "\n".join([*(line[:_LONGEST_LINE] for line in shown), *more])


def _present(project: Path, state: State, earlier: Earlier) -> list[str]:
    file = code.find(project, state.now.path) if state.now else None
    if not file:
        return []
    text = code.text(file) or ""
    if state.anchor.symbol:
        return _within(text, outlines.of_file(file).symbols[state.anchor.symbol].spans)
    if state.anchor.lines:
        span = moved_span(earlier, text)
        return _within(text, [list(span)]) if span else []
    return _within(text, [])


def _within(text: str, spans: list[list[int]]) -> list[str]:
    """All of it, without spans."""
    lines = text.removesuffix("\n").split("\n")
    return [line for first, last in spans for line in lines[first - 1 : last]] if spans else lines


def moved_span(earlier: Earlier, text: str) -> tuple[int, int] | None:
    """The lines that stand where a range once was. None if it was deleted, or is lost in a larger rewrite."""
    ((first, last),) = earlier.spans
    start, end = first - 1, last  # as a slice
    shift_of_start = shift_of_end = 0
    for hunk_start, hunk_end, added in diff.hunks(earlier.text.split("\n"), text.split("\n")):
        growth = len(added) - (hunk_end - hunk_start)
        if hunk_end <= start:
            shift_of_start += growth
            shift_of_end += growth
        elif hunk_start < end:
            shift_of_start -= max(start - hunk_start, 0)
            shift_of_end += growth + max(hunk_end - end, 0)
    size = end + shift_of_end - start - shift_of_start
    return (first + shift_of_start, last + shift_of_end) if 0 < size <= states.MAX_LINES else None
