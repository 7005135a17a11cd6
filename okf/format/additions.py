"""Join what two sides added at one place, so that each line stays with the text that it continues."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from string import punctuation

from okf.format import markdown

_STATEMENT = re.compile(rf"(?![ \t]*+{markdown.FENCE_SIGNS})\W*+\w")
_NEARLY_SAME = 0.75  # the share of their words that two lines have in common
_MAX_LINES = 20  # A word in more lines than this tells none of them apart, and would make the comparison quadratic.


def is_statement(line: str) -> bool:
    """False for blank lines, fences and rules, which any two texts may both need."""
    return _STATEMENT.match(line) is not None


def join(ours: list[str], theirs: list[str], levels: Mapping[str, int]) -> list[str] | None:
    """None if one may be a correction of the other. `levels` has the level of each line that is a heading."""
    shorter, longer = sorted((ours, theirs), key=len)
    if longer[: len(shorter)] == shorter and any(map(is_statement, shorter)):
        return longer
    if overlap(ours, theirs):
        return None
    our_lead, our_sections = _split_at_first_heading(ours, levels)
    their_lead, their_sections = _split_at_first_heading(theirs, levels)
    leads = sorted((our_lead, their_lead), key=_distance)
    # A subsection has to come before the heading that would close its parent.
    sections = sorted((our_sections, their_sections), key=lambda lines: -_first_level(lines, levels))
    return [line for lines in (*leads, *sections) for line in lines]


def overlap(ours: list[str], theirs: list[str]) -> bool:
    """Whether a line of one is nearly a line of the other.

    After a squash or a cherry-pick the base is older than what both sides have, so a line and its correction both
    look new.
    """
    their_words = _words_by_line(theirs)
    lines_with = defaultdict(list)
    for number, words in enumerate(their_words):
        for word in words:
            lines_with[word].append(number)
    for words in _words_by_line(ours):
        telling = [word for word in words if len(lines_with[word]) <= _MAX_LINES]
        shared = Counter(number for word in telling for number in lines_with[word])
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
    """The lines that continue the section, and the new sections with the blank lines before them."""
    cut = next((number for number, line in enumerate(lines) if line in levels), None)
    if cut is None:
        return lines, []
    while cut and not lines[cut - 1].strip():
        cut -= 1
    return lines[:cut], lines[cut:]


def _first_level(lines: list[str], levels: Mapping[str, int]) -> int:
    return next((levels[line] for line in lines if line in levels), 0)


def _distance(lines: list[str]) -> tuple[bool, int, bool]:
    """Sorts first what continues the text above, such as a nested item, and last what opens a paragraph or a list."""
    first = lines[0] if lines else ""
    indent = len(first) - len(first.lstrip(" \t"))
    opens_more = any(not line.strip() or line.rstrip("*_ \n").endswith(":") for line in lines)
    return not first.strip(), -indent, opens_more
