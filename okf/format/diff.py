"""Compare two lists of lines, in about linear time."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

_MAX_PAIRS = 250_000  # of lines in one call of difflib, which takes quadratic time


class Hunk(NamedTuple):
    """`lines` take the place of the old lines from `start` to `end`."""

    start: int
    end: int
    lines: list[str]


def diff_hunks(old: list[str], new: list[str]) -> Iterator[Hunk]:
    """Yield the hunks that turn the old lines into the new. A long stretch with no line to align by is one hunk."""
    whole = _trimmed(old, Hunk(0, len(old), new))
    gaps = [whole] if _is_small(whole) else _split_at_unique_lines(old, whole)
    for gap in gaps:
        if not _is_small(gap):
            yield gap
            continue
        matcher = SequenceMatcher(None, old[gap.start : gap.end], gap.lines)
        for kind, start, end, first, last in matcher.get_opcodes():
            if kind != "equal":
                yield Hunk(gap.start + start, gap.start + end, gap.lines[first:last])


def _is_small(hunk: Hunk) -> bool:
    """Tell whether difflib can compare a hunk quickly."""
    return (hunk.end - hunk.start) * len(hunk.lines) <= _MAX_PAIRS


def _trimmed(old: list[str], hunk: Hunk) -> Hunk:
    """Return a hunk without the lines at either end that it leaves as they were."""
    start, end, lines = hunk
    first = 0
    last = len(lines)
    while start < end and first < last and old[start] == lines[first]:
        start += 1
        first += 1
    while start < end and first < last and old[end - 1] == lines[last - 1]:
        end -= 1
        last -= 1
    return Hunk(start, end, lines[first:last])


def _split_at_unique_lines(old: list[str], hunk: Hunk) -> Iterator[Hunk]:
    """Cut a hunk at lines that each version has once, as patience diff does."""
    old_counts = Counter(old[hunk.start : hunk.end])
    new_counts = Counter(hunk.lines)
    old_numbers = {old[number]: number for number in range(hunk.start, hunk.end)}
    unique = [
        (old_numbers[line], new_number)
        for new_number, line in enumerate(hunk.lines)
        if old_counts[line] == new_counts[line] == 1
    ]
    old_start = hunk.start
    new_start = 0
    for old_end, new_end in [*_longest_increasing(unique), (hunk.end, len(hunk.lines))]:
        yield _trimmed(old, Hunk(old_start, old_end, hunk.lines[new_start:new_end]))
        old_start = old_end + 1
        new_start = new_end + 1


def _longest_increasing(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the longest increasing subsequence of the pairs."""
    ends: list[tuple[int, int]] = []  # the lowest last pair of a rising run of each length
    previous = {}
    for pair in pairs:
        length = bisect_left(ends, pair)
        if length:
            previous[pair] = ends[length - 1]
        ends[length : length + 1] = [pair]
    run = ends[-1:]
    while run and run[-1] in previous:
        run.append(previous[run[-1]])
    return run[::-1]
