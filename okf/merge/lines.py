"""Merge three versions of a text by its lines."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from difflib import SequenceMatcher
from string import punctuation
from typing import NamedTuple

from okf.format import markdown
from okf.format.diff import diff_hunks
from okf.format.markers import Piece, Region

# Joining what two sides added at one place, so that each line stays with the text that it continues

_STATEMENT = re.compile(rf"(?![ \t]*+{markdown.FENCE_SIGNS})\W*+\w")
_NEARLY_SAME = 0.75  # the share of their words that two lines have in common
_MAX_LINES = 20  # A word in more lines than this tells none of them apart, and would make the comparison quadratic.


def is_statement(line: str) -> bool:
    """Tell whether a line says something.

    Blank lines, fences and rules do not, and any two texts may both need them.
    """
    return _STATEMENT.match(line) is not None


def join_additions(ours: list[str], theirs: list[str], levels: Mapping[str, int]) -> list[str] | None:
    """Join the lines that two sides added at one place, or return None if one may be a correction of the other.

    `levels` has the level of each line that is a heading.
    """
    shorter, longer = sorted((ours, theirs), key=len)
    if longer[: len(shorter)] == shorter and any(map(is_statement, shorter)):
        return longer
    if additions_overlap(ours, theirs):
        return None
    our_lead, our_sections = _split_at_first_heading(ours, levels)
    their_lead, their_sections = _split_at_first_heading(theirs, levels)
    leads = sorted((our_lead, their_lead), key=_order_of_addition)
    # A subsection has to come before the heading that would close its parent.
    sections = sorted((our_sections, their_sections), key=lambda lines: -_first_level(lines, levels))
    return [line for lines in (*leads, *sections) for line in lines]


def additions_overlap(ours: list[str], theirs: list[str]) -> bool:
    """Tell whether a line of one side is nearly a line of the other.

    After a squash or a cherry-pick the base is older than what both sides have, so a line and its correction both look
    new.
    """
    their_words = _words_by_line(theirs)
    lines_with = defaultdict(list)
    for number, words in enumerate(their_words):
        for word in words:
            lines_with[word].append(number)
    for words in _words_by_line(ours):
        rare = [word for word in words if len(lines_with[word]) <= _MAX_LINES]
        shared = Counter(number for word in rare for number in lines_with[word])
        for number, count in shared.items():
            mean_length = (len(words) + len(their_words[number])) / 2
            if count >= _NEARLY_SAME * mean_length:
                return True
    return False


def _words_by_line(lines: list[str]) -> list[set[str]]:
    return [_words(line) for line in set(lines) if is_statement(line)]


def _words(line: str) -> set[str]:
    return {word.strip(punctuation) for word in line.casefold().split()} - {""}


def _split_at_first_heading(lines: list[str], levels: Mapping[str, int]) -> tuple[list[str], list[str]]:
    """Split added lines into those that continue the section, and the new sections with the blank lines before them."""
    cut = next((number for number, line in enumerate(lines) if line in levels), None)
    if cut is None:
        return lines, []
    while cut and not lines[cut - 1].strip():
        cut -= 1
    return lines[:cut], lines[cut:]


def _first_level(lines: list[str], levels: Mapping[str, int]) -> int:
    """Return the level of the first heading among the lines, or 0."""
    return next((levels[line] for line in lines if line in levels), 0)


def _order_of_addition(lines: list[str]) -> tuple[bool, int, bool]:
    """Return a sort key that puts first what continues the text above, such as a nested item, and last what opens a
    paragraph or a list.
    """
    first = lines[0] if lines else ""
    indent = len(first) - len(first.lstrip(" \t"))
    opens_more = any(not line.strip() or line.rstrip("*_ \n").endswith(":") for line in lines)
    return not first.strip(), -indent, opens_more


# The three-way merge. Unlike git's, it joins changes to neighbouring lines, and additions at one place.
#
# The joined text is then checked against the three versions. If a line would be doubled, lost, brought back or put
# under another heading, every change is left as a conflict.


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
    """Split a text into lines that each end in a line feed."""
    return [line + "\n" for line in text.removesuffix("\n").split("\n")] if text else []


def merge(base: str | None, ours: str, theirs: str, undone: Undone) -> list[Piece]:
    """Merge two texts with their base into clean lines and conflicts.

    Without a base, every difference is a conflict.
    """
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
    pieces = [_merge_region(region, levels) for region in regions]
    versions, merged = _without_conflicts(regions, pieces)
    if not _has_right_counts(versions, merged, count=_count_statements) or repeats_undone_change(versions, undone):
        return _all_as_conflicts(regions)
    if reshaped and not _has_right_counts(versions, merged, count=_count_statements_by_place):
        return _all_as_conflicts(regions)
    return pieces


def compare(base: str | None, ours: str, theirs: str) -> list[Piece]:
    """Return every difference between the sides as a conflict. The base only serves to be shown in it."""
    mine, other = map(split, (ours, theirs))
    if base is not None:
        old = split(base)
        return _all_as_conflicts(list(_regions(old, _changes(old, mine, other))))
    pieces: list[Piece] = []
    position = 0
    for hunk in diff_hunks(mine, other):
        pieces += [mine[position : hunk.start], Region([], mine[hunk.start : hunk.end], hunk.lines)]
        position = hunk.end
    return [*pieces, mine[position:]]


def prefer_ours(base: str, ours: str, theirs: str) -> str:
    """Return our text, with their changes wherever we made none."""
    old = split(base)
    regions = _regions(old, _changes(old, split(ours), split(theirs)))
    lines = []
    for region in regions:
        lines += region.theirs if region.ours == region.base else region.ours
    return "".join(lines)


def repeats_undone_change(versions: Region, undone: Undone) -> bool:
    """Tell whether one side makes a change that the other side made too, and then took back."""
    if not undone.ours and not undone.theirs:
        return False
    old, mine, other = (Counter(map(str.rstrip, filter(is_statement, lines))) for lines in versions)
    by_them = any(other[line] not in (old[line], mine[line]) for line in undone.ours)
    by_us = any(mine[line] not in (old[line], other[line]) for line in undone.theirs)
    return by_them or by_us


def _changes(old: list[str], mine: list[str], other: list[str]) -> list[_Change]:
    """List both sides' changes to the base, in order of position."""
    changes = []
    for side, new in ((_OURS, mine), (_THEIRS, other)):
        for start, end, lines in diff_hunks(old, new):
            size = end - start
            if end == len(old) and 0 < size < len(lines) and _resemble(old[-1], lines[size - 1]):
                # The last lines were changed, and more were added.
                changes += [_Change(start, end, side, lines[:size]), _Change(end, end, side, lines[size:])]
            else:
                changes.append(_Change(start, end, side, lines))
    return sorted(changes)


def _resemble(one: str, other: str) -> bool:
    """Tell whether two lines are more alike than not."""
    return SequenceMatcher(None, one[:200].lower(), other[:200].lower()).ratio() > 0.5


def _regions(old: list[str], changes: list[_Change]) -> Iterator[Region]:
    """Cut the whole text into regions, so that changes which bear on each other share one."""
    position = 0
    for group in _group_changes(changes):
        start = group[0].start
        end = max(change.end for change in group)
        unchanged = old[position:start]
        yield Region(unchanged, unchanged, unchanged)
        ours = _apply_side(old, start, end, group, _OURS)
        theirs = _apply_side(old, start, end, group, _THEIRS)
        yield Region(old[start:end], ours, theirs)
        position = end
    unchanged = old[position:]
    yield Region(unchanged, unchanged, unchanged)


def _group_changes(changes: list[_Change]) -> list[list[_Change]]:
    """Group the changes that overlap or bear on each other."""
    groups: list[list[_Change]] = []
    end = 0
    for change in changes:
        if groups and (change.start < end or _are_entangled(groups[-1][-1], change)):
            groups[-1].append(change)
        else:
            groups.append([change])
        end = max(end, change.end)
    return groups


def _are_entangled(first: _Change, second: _Change) -> bool:
    """Tell whether two adjacent changes bear on each other, though they replace no line in common."""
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
    return orphaned or additions_overlap(first.lines, second.lines)


def _apply_side(old: list[str], start: int, end: int, changes: list[_Change], side: int) -> list[str]:
    """Return the base's lines from `start` to `end` with one side's changes applied."""
    lines = []
    for change in changes:
        if change.side == side:
            lines += old[start : change.start] + change.lines
            start = change.end
    return lines + old[start:end]


def _merge_region(region: Region, levels: Mapping[str, int]) -> Piece:
    """Return the merged lines of a region, or the region itself if it is a conflict."""
    if region.theirs in (region.base, region.ours):
        return region.ours
    if region.ours == region.base:
        return region.theirs
    if region.base:
        return region
    return join_additions(region.ours, region.theirs, levels) or region


def _all_as_conflicts(regions: list[Region]) -> list[Piece]:
    """Return every region in which the sides differ as a conflict."""
    return [region.ours if region.ours == region.theirs else region for region in regions]


def _without_conflicts(regions: list[Region], pieces: list[Piece]) -> tuple[Region, list[str]]:
    """Return the three versions and the merged lines, as if nobody had changed what is in conflict."""
    versions = Region([], [], [])
    merged: list[str] = []
    for region, piece in zip(regions, pieces, strict=True):
        for version, lines in zip(versions, region, strict=True):
            version.extend(region.base if isinstance(piece, Region) else lines)
        merged += region.base if isinstance(piece, Region) else piece
    return versions, merged


def _count_statements(lines: list[str]) -> Counter[Hashable]:
    return Counter({line: count for line, count in Counter(lines).items() if is_statement(line)})


def _count_statements_by_place(lines: list[str]) -> Counter[Hashable]:
    """Count each statement together with the headings and the fence that it stands under."""
    placed = zip(markdown.read_outline(lines).places, lines, strict=True)
    return Counter((place, line) for place, line in placed if is_statement(line))


def _has_right_counts(versions: Region, merged: list[str], *, count: Callable[[list[str]], Counter[Hashable]]) -> bool:
    """Tell whether the merged text has each statement as often as the side that changed its number."""
    old, mine, other = map(count, versions)
    result = count(merged)
    for statement in {*old, *mine, *other, *result}:
        changed_to = {mine[statement], other[statement]} - {old[statement]}
        wanted = changed_to or {old[statement]}
        if wanted != {result[statement]}:
            return False
    return True
