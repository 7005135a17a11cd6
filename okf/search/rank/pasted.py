"""How much each term of a pasted text says about its subject."""

import math
from collections import Counter
from functools import reduce
from itertools import islice

import numpy as np

from okf.format.text import lazy_pattern
from okf.search.rank.corpus import Corpus
from okf.search.rank.query import ERROR_LINE, MAX_LENGTH, Query

TEMPLATE = 3  # notes that have all the terms of a line, from which it counts for less
OPENING = 20  # terms; a text states its subject early, so weights fall off from here ...
LATE = 0.3  # ... down to this, since a log may end with its cause
LATE_ERROR = 0.8
ROUTINE = 0.15
SMALL_NUMBER = 0.3  # a count, a time or a line's number
REPEATS = 2  # as BM25's k1, for a term's count in the query
BEST_TERMS = 200  # of a query that is too long
_TEMPLATE_SHARE = 0.2
_MOST_LINES = 200
_TITLE_TERMS = 12
_MOST_TERMS = 6_000
# A stack frame, or a log's line on what went well.
_ROUTINE_LINE = lazy_pattern(r'at \S+ ?\(|at \S+:\d|File ".*", line \d|#\d+ |.{0,50}\b(?:INFO|DEBUG|TRACE)\b')


def weights(corpus: Corpus, query: Query) -> dict[str, float]:
    """The weight of each term that is searched, apart from its rarity."""
    tried = _tried(query)
    counts: Counter[str] = Counter()
    best: dict[str, float] = {}
    position = 0.0
    for text, terms in query.lines.items():
        line = [term for term in terms if term in tried]
        is_routine = _ROUTINE_LINE.match(text) is not None
        is_error = not is_routine and ERROR_LINE.search(text) is not None
        is_title = not counts and not is_routine and len(line) <= _TITLE_TERMS  # Common words make no template of it.
        own = 1.0 if is_title else _own_share(corpus, query, line)
        if is_routine:
            own *= ROUTINE
        for term in line:
            earliness = max(1 / math.sqrt(1 + position / OPENING), LATE_ERROR if is_error else LATE)
            best[term] = max(best.get(term, 0.0), own * earliness)
            position += own**2  # A template before the subject does not push it back.
        counts.update(line)
    found = {}
    for term, weight in best.items():
        repeated = counts[term] * (REPEATS + 1) / (counts[term] + REPEATS)
        is_small_number = term.isdecimal() and len(term) <= 3
        found[term] = weight * repeated * (SMALL_NUMBER if is_small_number else 1)
    if len(found) <= BEST_TERMS or len(query.text) <= MAX_LENGTH:
        return found
    frequencies = {term: corpus.frequency(*query.matching(term)) for term in found}
    known = [term for term in found if frequencies[term]]
    kept = sorted(known, key=lambda term: -found[term] * math.log(1 + corpus.notes / frequencies[term]))[:BEST_TERMS]
    return {term: found[term] for term in kept}


def _tried(query: Query) -> set[str]:
    """Each term costs a lookup. Where there are too many, those with digits go first: most of them are ids."""
    by_promise = sorted(query.terms, key=lambda term: any(map(str.isdigit, term)))
    return set(by_promise[:_MOST_TERMS])


def subject(corpus: Corpus, query: Query, length: int) -> str:
    """Its first lines that are not of a template, for a model that reads only so many characters."""
    kept: list[str] = []
    for line, terms in islice(query.lines.items(), _MOST_LINES):
        if (
            terms
            and not _ROUTINE_LINE.match(line)
            and _own_share(corpus, query, terms[:_MOST_TERMS]) >= _TEMPLATE_SHARE
        ):
            kept.append(line)
            if sum(map(len, kept)) >= length:
                break
    return ("\n".join(kept) or query.text)[:length]


def _own_share(corpus: Corpus, query: Query, line: list[str]) -> float:
    """Less than 1 for a line that many notes have too: part of a form, or a framework's stack frame."""
    # What no note has, such as a time or an id, is the blank that was filled in.
    known = sorted((corpus.frequency(*query.matching(term)), term) for term in set(line))
    known = [(frequency, term) for frequency, term in known if frequency]
    if len(known) < 2 or known[0][0] < TEMPLATE:
        return 1.0
    sharing = 0
    for index in corpus.indexes:
        notes = (index.postings(*query.matching(term)).notes for _, term in known)
        common = reduce(lambda one, other: np.intersect1d(one, other, assume_unique=True), notes)
        sharing += int(index.live[common].sum())
    if sharing < TEMPLATE:
        return 1.0
    return 0.5 * TEMPLATE / sharing  # Half for the fewest notes that make a template, and less for more.
