"""Three-way merge of lines. Unlike git's, it joins changes to neighbouring lines, and additions at one place."""

from difflib import SequenceMatcher
from typing import NamedTuple


class _Hunk(NamedTuple):
    start: int
    end: int
    side: int
    lines: list[str]


Piece = list[str] | tuple[list[str], list[str]]  # agreed lines, or ours and theirs


def split(text: str) -> list[str]:
    return [line + "\n" for line in text.removesuffix("\n").split("\n")] if text else []


def merge(base: str | None, ours: str, theirs: str) -> list[Piece]:
    """Without a base, every difference is a conflict."""
    sides = split(ours), split(theirs)
    if base is None:
        blocks = SequenceMatcher(None, *sides).get_opcodes()
        return [sides[0][a:b] if kind == "equal" else (sides[0][a:b], sides[1][c:d]) for kind, a, b, c, d in blocks]
    old = split(base)
    hunks = sorted(hunk for side, new in enumerate(sides) for hunk in _hunks(old, new, side))
    pieces: list[Piece] = []
    position = 0
    while hunks:
        group = [hunks.pop(0)]
        start, end = group[0][:2]
        while hunks and (hunks[0].start < end or hunks[0].end == start == end or _touch(old, group[-1], hunks[0])):
            end = max(end, hunks[0].end)
            group.append(hunks.pop(0))
        mine, other = (_applied(old, start, end, [hunk for hunk in group if hunk.side == side]) for side in (0, 1))
        pieces += [old[position:start], _joined(old[start:end], mine, other)]
        position = end
    return [*pieces, old[position:]]


def _hunks(old: list[str], new: list[str], side: int) -> list[_Hunk]:
    hunks = []
    for kind, a, b, c, d in SequenceMatcher(None, old, new, autojunk=len(old) > 2_000).get_opcodes():
        grown = kind == "replace" and b == len(old) and d - c > b - a
        if grown and SequenceMatcher(None, old[-1][:200].lower(), new[c + b - a - 1][:200].lower()).ratio() > 0.5:
            # The last lines were changed, and more were added.
            hunks += [_Hunk(a, b, side, new[c : c + b - a]), _Hunk(b, b, side, new[c + b - a : d])]
        elif kind == "replace" and d - c == b - a:
            hunks += [_Hunk(a + step, a + step + 1, side, [new[c + step]]) for step in range(b - a)]
        elif kind != "equal":
            hunks.append(_Hunk(a, b, side, new[c:d]))
    return hunks


def _touch(old: list[str], one: _Hunk, two: _Hunk) -> bool:
    """Whether two sides' neighbouring hunks bear on each other: one repeats the other, or lost its heading."""
    if one.end != two.start or one.side == two.side or (one.start < one.end and two.start < two.end):
        return False
    repeated = one.lines[-1:] == two.lines[-1:] or one.lines[:1] == two.lines[:1]
    headless = not one.lines and any(line.startswith("#") for line in old[one.start : one.end])
    return headless or (repeated and all("".join(hunk.lines).strip() for hunk in (one, two)))


def _applied(old: list[str], start: int, end: int, hunks: list[_Hunk]) -> list[str]:
    lines = []
    for hunk in hunks:
        lines += old[start : hunk.start] + hunk.lines
        start = hunk.end
    return lines + old[start:end]


def _joined(old: list[str], ours: list[str], theirs: list[str]) -> Piece:
    if theirs in (old, ours):
        return ours
    if ours == old:
        return theirs
    if old:
        return ours, theirs
    shared = 0
    while shared < min(len(ours), len(theirs)) and ours[shared] == theirs[shared]:
        shared += 1
    # What both added is kept once; a blank line or a fence that each needs is no such thing.
    whole = shared == min(len(ours), len(theirs)) and any(line.strip() for line in ours[:shared])
    return ours + theirs[shared if whole else 0 :]


def is_clean(pieces: list[Piece]) -> bool:
    return all(isinstance(piece, list) for piece in pieces)


def marked(pieces: list[Piece]) -> str:
    lines: list[str] = []
    for piece in pieces:
        lines += (
            piece
            if isinstance(piece, list)
            else ["<<<<<<< ours\n", *piece[0], "=======\n", *piece[1], ">>>>>>> theirs\n"]
        )
    return "".join(lines)


def one_side(pieces: list[Piece], side: int) -> str:
    return "".join(line for piece in pieces for line in (piece if isinstance(piece, list) else piece[side]))


def unmark(text: str) -> tuple[str | None, str, str]:
    """The base (if the markers hold it), ours and theirs, from a file with conflict markers."""
    versions: dict[str, list[str]] = {"|": [], "<": [], "=": []}
    state, conflicts, bases = "", 0, 0
    for line in split(text):
        mark = line[0] if line[:7] == line[0] * 7 and line[7] in " \n" else None
        if (state, mark) in (("", "<"), ("<", "|"), ("<", "="), ("|", "="), ("=", ">")):
            conflicts, bases = conflicts + (mark == "<"), bases + (mark == "|")
            state = "" if mark == ">" else mark or ""
            continue
        for name in state or versions:
            versions[name].append(line)
    return "".join(versions["|"]) if bases == conflicts else None, "".join(versions["<"]), "".join(versions["="])
