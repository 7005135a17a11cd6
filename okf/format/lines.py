"""Three-way merge of lines. Unlike git's, it joins changes to neighbouring lines, and additions at one place.

The joined text is then checked against the three versions. If a line would be doubled, lost, brought back or put
under another heading, every change is left as a conflict.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from difflib import SequenceMatcher
from typing import NamedTuple

from okf.format import additions, diff, markdown
from okf.format.markers import Piece, Region


class Undone(NamedTuple):
    """The lines that each side's own commits both added and removed, without trailing space.

    The three versions do not show these changes. The other side may still hold one, through a squash.
    """

    ours: frozenset[str] = frozenset()
    theirs: frozenset[str] = frozenset()


_OURS = 0
_THEIRS = 1


class _Change(NamedTuple):
    """One side put `lines` in the place of the base's lines from `start` to `end`."""

    start: int
    end: int
    side: int
    lines: list[str]


def split(text: str) -> list[str]:
    return [line + "\n" for line in text.removesuffix("\n").split("\n")] if text else []


def merge(base: str | None, ours: str, theirs: str, undone: Undone) -> list[Piece]:
    """Without a base, every difference is a conflict."""
    if base is None:
        return compare(None, ours, theirs)
    old, mine, other = map(split, (base, ours, theirs))
    changes = _changes(old, mine, other)
    regions = list(_regions(old, changes))
    # The line after a change may be an underline, which makes a heading of it.
    reshaped = any(markdown.may_shape(change.lines + old[change.start : change.end + 1]) for change in changes)
    levels: dict[str, int] = {}
    both_add = any(region.ours and region.theirs and not region.base for region in regions)
    if reshaped and both_add:
        levels = markdown.read_outline(mine).levels | markdown.read_outline(other).levels
    pieces = [_joined(region, levels) for region in regions]
    versions, merged = _apart_from_conflicts(regions, pieces)
    if not _adds_up(versions, merged, count=_statements) or redoes(versions, undone):
        return _differences(regions)
    if reshaped and not _adds_up(versions, merged, count=_placed_statements):
        return _differences(regions)
    return pieces


def compare(base: str | None, ours: str, theirs: str) -> list[Piece]:
    """Every difference between the sides as a conflict. The base only serves to be shown in it."""
    mine, other = map(split, (ours, theirs))
    if base is not None:
        old = split(base)
        return _differences(list(_regions(old, _changes(old, mine, other))))
    pieces: list[Piece] = []
    position = 0
    for hunk in diff.hunks(mine, other):
        pieces += [mine[position : hunk.start], Region([], mine[hunk.start : hunk.end], hunk.lines)]
        position = hunk.end
    return [*pieces, mine[position:]]


def prefer_ours(base: str, ours: str, theirs: str) -> str:
    """Our text, with their changes wherever we made none."""
    old = split(base)
    regions = _regions(old, _changes(old, split(ours), split(theirs)))
    lines = []
    for region in regions:
        lines += region.theirs if region.ours == region.base else region.ours
    return "".join(lines)


def redoes(versions: Region, undone: Undone) -> bool:
    """Whether one side makes a change that the other side made too, and then took back."""
    if not undone.ours and not undone.theirs:
        return False
    old, mine, other = (Counter(map(str.rstrip, filter(additions.is_statement, lines))) for lines in versions)
    by_them = any(other[line] not in (old[line], mine[line]) for line in undone.ours)
    by_us = any(mine[line] not in (old[line], other[line]) for line in undone.theirs)
    return by_them or by_us


def _changes(old: list[str], mine: list[str], other: list[str]) -> list[_Change]:
    changes = []
    for side, new in ((_OURS, mine), (_THEIRS, other)):
        for start, end, lines in diff.hunks(old, new):
            size = end - start
            if end == len(old) and 0 < size < len(lines) and _resemble(old[-1], lines[size - 1]):
                # The last lines were changed, and more were added.
                changes += [_Change(start, end, side, lines[:size]), _Change(end, end, side, lines[size:])]
            else:
                changes.append(_Change(start, end, side, lines))
    return sorted(changes)


def _resemble(one: str, other: str) -> bool:
    return SequenceMatcher(None, one[:200].lower(), other[:200].lower()).ratio() > 0.5


def _regions(old: list[str], changes: list[_Change]) -> Iterator[Region]:
    """The whole text, cut so that changes which bear on each other share a region."""
    position = 0
    for group in _groups(changes):
        start = group[0].start
        end = max(change.end for change in group)
        unchanged = old[position:start]
        yield Region(unchanged, unchanged, unchanged)
        ours = _applied(old, start, end, group, _OURS)
        theirs = _applied(old, start, end, group, _THEIRS)
        yield Region(old[start:end], ours, theirs)
        position = end
    unchanged = old[position:]
    yield Region(unchanged, unchanged, unchanged)


def _groups(changes: list[_Change]) -> list[list[_Change]]:
    groups: list[list[_Change]] = []
    end = 0
    for change in changes:
        if groups and (change.start < end or _touch(groups[-1][-1], change)):
            groups[-1].append(change)
        else:
            groups.append([change])
        end = max(end, change.end)
    return groups


def _touch(first: _Change, second: _Change) -> bool:
    """Whether two changes that meet bear on each other, though they replace no line in common."""
    if first.end != second.start or first.side == second.side:
        return False
    first_adds = first.start == first.end
    second_adds = second.start == second.end
    if first_adds and second_adds:
        return True
    if not first_adds and not second_adds:
        return False
    # One side removed the line that the other side's indented lines belong to.
    orphaned = not first.lines and second.lines[0].startswith((" ", "\t"))
    return orphaned or additions.overlap(first.lines, second.lines)


def _applied(old: list[str], start: int, end: int, changes: list[_Change], side: int) -> list[str]:
    lines = []
    for change in changes:
        if change.side == side:
            lines += old[start : change.start] + change.lines
            start = change.end
    return lines + old[start:end]


def _joined(region: Region, levels: Mapping[str, int]) -> Piece:
    if region.theirs in (region.base, region.ours):
        return region.ours
    if region.ours == region.base:
        return region.theirs
    if region.base:
        return region
    return additions.join(region.ours, region.theirs, levels) or region


def _differences(regions: list[Region]) -> list[Piece]:
    return [region.ours if region.ours == region.theirs else region for region in regions]


def _apart_from_conflicts(regions: list[Region], pieces: list[Piece]) -> tuple[Region, list[str]]:
    """The three versions and the merged lines, as if nobody had changed what is in conflict."""
    versions = Region([], [], [])
    merged: list[str] = []
    for region, piece in zip(regions, pieces, strict=True):
        for version, lines in zip(versions, region, strict=True):
            version.extend(region.base if isinstance(piece, Region) else lines)
        merged += region.base if isinstance(piece, Region) else piece
    return versions, merged


def _statements(lines: list[str]) -> Counter[Hashable]:
    return Counter({line: count for line, count in Counter(lines).items() if additions.is_statement(line)})


def _placed_statements(lines: list[str]) -> Counter[Hashable]:
    placed = zip(markdown.read_outline(lines).places, lines, strict=True)
    return Counter((place, line) for place, line in placed if additions.is_statement(line))


def _adds_up(versions: Region, merged: list[str], *, count: Callable[[list[str]], Counter[Hashable]]) -> bool:
    """Whether the merged text has each statement as often as the side that changed its number."""
    old, mine, other = map(count, versions)
    result = count(merged)
    for statement in {*old, *mine, *other, *result}:
        changed_to = {mine[statement], other[statement]} - {old[statement]}
        wanted = changed_to or {old[statement]}
        if wanted != {result[statement]}:
            return False
    return True
