"""Compare two texts word by word, for the page's changes and contradictions."""

import re
from typing import Literal, NamedTuple

from okf.format.diff import diff_hunks

# A word, a run of spaces, or any other character. In scripts without spaces, each character is a word.
_TOKEN = re.compile(r"[0-9A-Za-z_\u00c0-\u0dff\u1e00-\u1fff]+|\s+|.")
_CONTEXT = 200  # characters on each side of a change
_LONGEST = 20_000  # characters of one piece
_LEAST_KEPT = 0.3  # Where less of some lines stays, marking single words would hide that they are rewritten.


class Piece(NamedTuple):
    """A stretch of text that both versions have, or only one. A `gap` stands for text that is left out."""

    kind: Literal["same", "removed", "added", "gap"]
    text: str


def compare(old: str, new: str) -> list[Piece]:
    """Return both texts as pieces. The old text is all but the `added` ones, and the new all but the `removed`."""
    old_lines = f"{old}\n".splitlines(keepends=True) if old else []
    new_lines = f"{new}\n".splitlines(keepends=True) if new else []
    pieces = []
    done = 0
    for start, end, lines in diff_hunks(old_lines, new_lines):
        pieces.append(Piece("same", "".join(old_lines[done:start])))
        pieces += _compare_words("".join(old_lines[start:end]), "".join(lines))
        done = end
    pieces.append(Piece("same", "".join(old_lines[done:])))
    return _joined(pieces)


def _compare_words(old: str, new: str) -> list[Piece]:
    """Compare some lines with those that took their place."""
    whole = [Piece("removed", old), Piece("added", new)]
    if not old or not new or len(old) + len(new) > _LONGEST:
        return whole
    words = _TOKEN.findall(old)
    pieces: list[Piece] = []
    done = 0
    for start, end, replacement in diff_hunks(words, _TOKEN.findall(new)):
        between = "".join(words[done:start])
        removed = "".join(words[start:end])
        added = "".join(replacement)
        if pieces and not between.strip():  # Two changes with only a space between them read better as one.
            added = pieces.pop().text + between + added
            removed = pieces.pop().text + between + removed
        else:
            pieces.append(Piece("same", between))
        pieces += [Piece("removed", removed), Piece("added", added)]
        done = end
    pieces.append(Piece("same", "".join(words[done:])))
    kept = sum(len(piece.text) for piece in pieces if piece.kind == "same")
    return pieces if kept >= _LEAST_KEPT * min(len(old), len(new)) else whole


def _joined(pieces: list[Piece]) -> list[Piece]:
    """Drop the empty pieces, and join neighbours of one kind."""
    joined: list[Piece] = []
    for kind, text in pieces:
        if joined and joined[-1].kind == kind:
            joined[-1] = Piece(kind, joined[-1].text + text)
        elif text:
            joined.append(Piece(kind, text))
    return joined


def abridged(pieces: list[Piece]) -> list[Piece]:
    """Leave out the text that is far from any change, and the end of a very long change."""
    kept = []
    for number, (kind, text) in enumerate(pieces):
        head = 0 if number == 0 else _CONTEXT
        tail = 0 if number == len(pieces) - 1 else _CONTEXT
        if kind != "same":
            head, tail = _LONGEST, 0
        if len(text) <= head + tail + _CONTEXT:
            kept.append(Piece(kind, text))
            continue
        start = text[:head].rpartition(" ")[0] or text[:head]
        end = text[len(text) - tail :].partition(" ")[2] or text[len(text) - tail :]
        kept += [Piece(kind, start), Piece("gap", "…"), Piece(kind, end)]
    return [piece for piece in kept if piece.text]
