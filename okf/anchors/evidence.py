"""Judge how far a change to some code bears on what a memory says, by the words that the two share."""

import re
from collections import Counter
from enum import IntEnum
from typing import NamedTuple

from okf.anchors import symbols
from okf.anchors.treesitter import GRAMMARS, STATEMENT_END
from okf.format import mentions
from okf.format.anchors import Anchor

_SMALL = 60  # tokens, or about eight lines
_MEDIUM = 250
_EXCLUSIVE = re.compile(r"(?i)\b(?:only|exactly|nothing but)\b")


class Bearing(IntEnum):
    """What a change has to do with a memory's text, from the least to the most."""

    NONE = 0  # It cannot make the text false, as when annotations are added.
    ADDITION = 1  # It only adds, and nothing with the text's words.
    OTHER_WORDS = 2  # It changes or removes lines that have none of the text's words.
    SAME_WORDS = 3  # The changed lines have some.
    WORDS_GONE = 4  # The code has lost a word or a number of the text, or a value beside such a word has changed.


class Version(NamedTuple):
    """A file's text, and the first and last line of each part that an anchor covers. No part means all of it."""

    text: str
    spans: list[list[int]]

    @property
    def lines(self) -> list[str]:
        """The lines that the anchor covers."""
        lines = self.text.removesuffix("\n").split("\n")
        return [line for first, last in self.spans for line in lines[first - 1 : last]] if self.spans else lines


class Claim(NamedTuple):
    """What a memory says, as far as a change of code can be compared with it."""

    words: set[str]
    is_exclusive: bool  # It says "only", so that more code can make it false too.
    paths: list[str]  # that it names, whole or by their ends

    @classmethod
    def of(cls, text: str) -> "Claim":
        return cls(words(text), _EXCLUSIVE.search(text) is not None, mentions.find(text).paths)

    def names_old_path(self, old_path: str, new_path: str) -> bool:
        """Tell whether the text names a file by its old path, in words that do not fit the new one."""
        fits_old, fits_new = (
            any(f"/{path}".endswith(f"/{word}") for word in self.paths) for path in (old_path, new_path)
        )
        return fits_old and not fits_new


class Verdict(NamedTuple):
    """How a change bears on a memory."""

    bearing: Bearing
    is_marked: bool


def judge(anchor: Anchor, old: Version, new: Version, claim: Claim) -> Verdict:
    """Decide how a change of an anchor's code bears on a memory, and whether it marks the memory."""
    is_document = is_prose(anchor.path)
    is_code_symbol = anchor.symbol and symbols.family(anchor.path) in GRAMMARS
    if is_code_symbol:
        before, after = (_tokens(anchor, one, with_annotations=True) for one in (old, new))
    else:
        before, after = ("\n".join(one.lines if is_document else _without_comments(one.lines)) for one in (old, new))
    by_lines = _bearing_of_lines(old.lines, new.lines, claim.words, is_prose=is_document)
    if claim.words & (words(before) - words(after)):
        bearing = Bearing.WORDS_GONE
    elif is_code_symbol:
        bearing = _bearing_of_behaviour(anchor, old, new, claim.words, by_lines=by_lines)
    else:
        bearing = by_lines
    return Verdict(bearing, bearing >= _least_to_mark(anchor, claim, size=len(before.split())))


def has_other_number(present: Version, claim: Claim) -> bool:
    """Tell whether code lacks a number of the memory, and has another beside one of the memory's words.

    That is all the evidence there is, if git never had the code as it was.
    """
    if all(word in words(present.text) for word in claim.words if word[0].isdigit()):
        return False
    lines = map(words, present.lines)
    return any(claim.words & line and any(word[0].isdigit() for word in line - claim.words) for line in lines)


def _least_to_mark(anchor: Anchor, claim: Claim, *, size: int) -> Bearing:
    """Return the least bearing that marks a memory. `size` is that of the old code, in tokens.

    Whoever gave an anchor said that the memory depends on that code. A text only names its inferred anchors, and seldom
    depends on all of a file or of a long symbol.
    """
    if anchor.kind == "file":
        return Bearing.WORDS_GONE if anchor.is_inferred else Bearing.SAME_WORDS
    if not anchor.is_inferred or (claim.is_exclusive and size <= _MEDIUM):
        return Bearing.ADDITION
    return Bearing.OTHER_WORDS if size <= _SMALL else Bearing.WORDS_GONE


def _bearing_of_behaviour(
    anchor: Anchor, old: Version, new: Version, memory_words: set[str], *, by_lines: Bearing
) -> Bearing:
    """Judge a change of a symbol by its tokens. Its lines also differ where only comments or annotations do."""
    before, after = (_tokens(anchor, one, with_annotations=False) for one in (old, new))
    if before == after:
        return Bearing.NONE
    remaining = iter(_statements(after))
    if all(statement in remaining for statement in _statements(before)):  # Each is still there, in its order.
        return Bearing.SAME_WORDS if memory_words & (words(after) - words(before)) else Bearing.ADDITION
    return max(by_lines, Bearing.OTHER_WORDS)


def _tokens(anchor: Anchor, version: Version, *, with_annotations: bool) -> str:
    return symbols.tokens(anchor.path, version.text, anchor.symbol, with_annotations=with_annotations)


def _statements(tokens: str) -> list[str]:
    """Split a symbol's tokens after each statement, and at the braces of each block."""
    return [part.strip() for part in re.split(rf"{STATEMENT_END}|(?<!\S)[{{}}](?!\S)", tokens) if part.strip()]


def _without_comments(lines: list[str]) -> list[str]:
    """Leave out the lines that are only a comment, so that a setting which is commented out counts as gone."""
    return [line for line in lines if not line.lstrip().startswith(("# ", "//", "; "))]


_PROSE = re.compile(r"(?i)(?:\.(?:mdx?|markdown|rst|adoc)|(?:^|/)(?:change(?:s|log)|history|news|readme)(?:\.txt)?)$")
_VALUE = r"""(?:"[^"]*"|'[^']*'|(?<![\w.])-?\d[\w.]*|\b(?:[Tt]rue|[Ff]alse)\b)"""
_VALUES = re.compile(rf"{_VALUE}(?:, ?{_VALUE})*")
_LONGEST_LINE = 1_000  # characters that are compared


def is_prose(path: str) -> bool:
    """Tell whether a file is a document, such as a manual or a changelog, and not code or settings."""
    return _PROSE.search(path) is not None


def _bearing_of_lines(old: list[str], new: list[str], memory_words: set[str], *, is_prose: bool) -> Bearing:
    """Judge a change by the lines that only one side has. Indentation does not count."""
    before, after = (Counter(line.strip()[:_LONGEST_LINE] for line in lines) for lines in (old, new))
    removed = [line for line in before - after if memory_words & words(line)]
    added = list(after - before)
    new_values = {_without_values(line): _values(line) for line in added}
    for line in removed:
        is_replaced = new_values.get(_without_values(line)) not in (None, _values(line))
        if is_replaced and memory_words & words(_VALUES.sub(" ", line)):
            return Bearing.WORDS_GONE
    # A document that grows, as a changelog does, takes back nothing that it said.
    gained = set() if is_prose else memory_words & (words("\n".join(added)) - words("\n".join(old)))
    order_before, order_after = (
        [line for line in lines if line in before and line in after and memory_words & words(line)]
        for lines in (before, after)
    )
    if removed or gained or (order_before != order_after and not is_prose):
        return Bearing.SAME_WORDS
    return Bearing.OTHER_WORDS if before - after else Bearing.ADDITION


def _without_values(line: str) -> str:
    """Return a line without white space, and with a placeholder for each literal or list of literals."""
    return "".join(_VALUES.sub("…", line).split())


def _values(line: str) -> list[str]:
    """Return a line's literals, without the quotation marks and spaces that a formatter may change."""
    return [re.sub("['\" ]", "", value) for value in _VALUES.findall(line)]


# A number, or a word that is long enough to be about something. Names are taken apart at underscores and humps.
_WORD = re.compile(r"(?<![A-Za-z\d])\d+(?:[._]\d+)*|[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])|[^\W\d_a-zA-Z]{4,}")
_ENDING = re.compile(r"(?<=\w{3})(?:ie[sd]|ing|ed|es|e|y|(?<!s)s)$")
_COMMON = frozenset(
    """
    self this that with from return import none true false null else then when must never always only each have does
    will into than them they were been what which while function class const
    the and for not are but its has was can you our all any may one too use def let var new get set out own
    """.split()  # noqa: SIM905
)
_NUMBERS = {
    word: str(number)
    for number, word in enumerate(("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"), 2)
}


def words(text: str) -> set[str]:
    """Return the numbers and the uncommon words of a text, in lower case and without their endings."""
    distinct = {word.lower().replace("_", "") for word in set(_WORD.findall(text))} - _COMMON
    return {_NUMBERS.get(word) or _ENDING.sub("", word) for word in distinct}
