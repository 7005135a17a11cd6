"""Work state in a ranking: records of handoffs give way, and a question about what is left finds the open loops."""

import re
from collections.abc import Callable

import numpy as np

from okf.format import meta, ownership
from okf.format.text import lazy_pattern
from okf.search.index.entries import facet
from okf.search.index.index import Index
from okf.search.index.table import Array
from okf.search.rank.ranking import Ranking

_RECORD_SHARE = 0.25  # of its score that a record keeps
_MARGIN = 1.02
_LONGEST_QUESTION = 120  # characters
_ASKS_WHAT_IS_LEFT = lazy_pattern(
    r"\b(?:left|remain(?:s|ing)?|still|need|have) to (?:do|be done|finish)\b|\bopen (?:loops|tasks|work|items)\b"
    r"|\bwhat(?:['’]s| is| work is| else is)? (?:still )?(?:left|remains|remaining|next|open|pending|outstanding)\b"
    r"(?: (?:on|for|in|of|with|here)\b|\W*$)|\b(?:unfinished|remaining|outstanding|pending) (?:work|tasks)\b"
    r"|\bwhat(?:['’]s| is) unfinished\b|^\W*(?:next steps|to-?dos?|unfinished|loose ends)\W*$",
    re.IGNORECASE,
)


def lower_records(index: Index, ranked: Ranking) -> None:
    """A record repeats the words of what it records. One that is asked for by its key stays first."""
    facets = [facet("@type", name) for name in meta.RECORD_TYPES]
    if not any(map(index.has, facets)):
        return
    records = index.derived("records", lambda: index.having(facets))
    is_record = records[ranked.rows]
    if is_record.any():
        by_text = ranked.scores - ranked.parts.get("exact", 0)
        ranked.add("record", (_RECORD_SHARE - 1) * by_text * is_record)


def lift_open_loops(index: Index, ranked: Ranking, passing: Array, text: str, person: Callable[[], str]) -> None:
    """The caller's own come first, and among them those that have the question's other words."""
    if len(text) > _LONGEST_QUESTION or not _ASKS_WHAT_IS_LEFT.search(text):
        return
    loops = np.flatnonzero(index.having([facet("@type", ownership.LOOP)]) & passing).tolist()
    is_own = index.having([facet("@owner", person()), facet("@owner", "")])
    best = float(ranked.scores.max(initial=0.1)) * _MARGIN
    scores = dict(zip(ranked.rows.tolist(), ranked.scores.tolist(), strict=True))
    ranked.raise_to("open loop", {row: best * (2 if is_own[row] else 1) + scores.get(row, 0) for row in loops})
