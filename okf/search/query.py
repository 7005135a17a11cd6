"""Read a query. Any text is one: plain words, "quoted phrases" and prefixes*."""

import re
from dataclasses import dataclass, field

from okf.errors import InvalidInput
from okf.search.analysis import analyse, fold, is_unspaced
from okf.search.english import STOP_WORDS

MAX_LENGTH = 10_000

_QUOTED = re.compile(r'["“„]([^"“”„]*)["”“]')
_PREFIX = re.compile(r"(?<![*\w])\W*?(\w[\w./-]*)\*\W*")


@dataclass
class Query:
    """A hit has every phrase. Beyond that, any one term or prefix will do."""

    text: str
    terms: dict[str, float] = field(default_factory=dict)  # with their weights
    phrases: list[tuple[str, ...]] = field(default_factory=list)
    prefixes: list[str] = field(default_factory=list)


def parse(text: str) -> Query:
    if not isinstance(text, str):
        raise InvalidInput(f"A query is text, not {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        raise InvalidInput(f"A query is at most {MAX_LENGTH:,} characters. Ask a shorter question.")
    query = Query(text)
    for quoted in _QUOTED.findall(text):
        if phrase := tuple(term for chunk in quoted.split() for term in analyse(chunk).terms):
            query.phrases.append(phrase)
    for piece in text.split():
        if (prefix := _PREFIX.fullmatch(piece)) and piece[0] != "*" and not is_unspaced(prefix[1]):
            query.prefixes.append(fold(prefix[1]))
            continue
        chunk = analyse(piece)
        paired = {at + step for at, term in chunk.extras if is_unspaced(term) for step in (0, 1)}
        for term in [term for at, term in enumerate(chunk.terms) if at not in paired]:
            query.terms[term] = 1.0
        for _, term in chunk.extras:
            query.terms.setdefault(term, 1.0)
    meaningful = {term: weight for term, weight in query.terms.items() if term not in STOP_WORDS}
    if meaningful or query.prefixes:
        query.terms = meaningful
    return query
