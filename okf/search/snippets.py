"""Cut the snippet that shows why a note matched."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from itertools import accumulate
from operator import itemgetter

from okf.format import markdown
from okf.format.text import lazy_pattern, single_spaced
from okf.search.analysis import chunks_in, stem
from okf.search.entries import details, searchable_body
from okf.search.languages import IRREGULAR
from okf.search.segments import StoredFields

LENGTH = 200
_REACH = LENGTH - 30  # from the first match that is shown to the start of the last
_MATCHES_TRIED = 40
_MOST_NEEDLES = 30

_ADDRESS = lazy_pattern(r"[^\s/.-]*[/.-]\S*")  # a path, a URL or a slug, which says less than the note's own text
_NOT_ENGLISH = lazy_pattern("[^\\0-\x7f‘’“”–—]")
# Terms that a piece does not spell out: `getuser` of `get_user`, `march` of a date, and `dont` of `don't`.
_MAY_HIDE_TERMS = lazy_pattern(r"[-_\d\\\x1b'’](?:(?<!['’])|(?<=[nN].)|(?=\w+[./:@]+\w))")
_LINK = lazy_pattern(r"!?\[([^\[\]]*)\]\([^()\s]*\)")


def snippet(stored: StoredFields, passage: int, finder: "Finder") -> tuple[str, str | None]:
    """Return the text around the match in a passage, and its heading. If only frontmatter matched, show that value."""
    start, end, heading = stored.passages[passage]
    raw = searchable_body(stored.note)[start:end]
    text = single_spaced(markdown.without_markup(raw).strip() or raw)
    if "](" in text:  # Leave out the targets of links, unless the match is in one.
        bare = _LINK.sub(r"\1", text)
        if finder.matches(bare) or not finder.matches(text):
            text = bare
    matches = finder.matches(text)
    if not matches and not finder.matches(heading):
        for detail in details(stored.note):
            value = single_spaced(detail[:5_000])
            found = [] if _ADDRESS.fullmatch(value) else finder.matches(value)
            if found or not text:
                return _cut_window(value, found, finder.weights), None
    return _cut_window(text, matches, finder.weights), heading or None


class Finder:
    """Finds the terms of one query in the text of each hit."""

    def __init__(self, weights: Mapping[str, float], codes: tuple[str, ...]) -> None:
        self.weights = weights
        self._terms = set(weights)
        self._codes = codes
        self._chunks = chunks_in(codes)
        self._needles = {needle for term in weights for needle in _needles(term)}

    def matches(self, text: str) -> list[tuple[int, str]]:
        """List each offset in a single-spaced text that has one of the terms, with that term."""
        found = []
        for start in self._piece_starts(text):
            end = text.find(" ", start)
            piece = text[start:] if end < 0 else text[start:end]
            chunk = self._chunks[piece]
            terms = self._terms.intersection(chunk.terms)
            if chunk.extras or chunk.forms:
                terms |= self._terms.intersection(term for _, term in chunk.extras + chunk.forms)
            for term in terms:
                found.append((start + _offset(term, piece), term))
        return sorted(found)

    def _piece_starts(self, text: str) -> Iterable[int]:
        """Return the offsets of the words that may have one of the terms.

        Analysing every word would take a quarter of a search. In plain English, a test of a few letters rules most out.
        """
        if self._codes or len(self._needles) > _MOST_NEEDLES or (not text.isascii() and _NOT_ENGLISH.search(text)):
            return accumulate((len(piece) + 1 for piece in text.split(" ")[:-1]), initial=0)
        places = [found.start() for found in _MAY_HIDE_TERMS.finditer(text)]
        lower = text.lower()
        for needle in self._needles:
            at = lower.find(needle)
            while at >= 0:
                places.append(at)
                at = lower.find(needle, at + 1)
        return {text.rfind(" ", 0, at) + 1 for at in places}


@lru_cache(maxsize=1_000)
def _needles(term: str) -> list[str]:
    """Return substrings of which every English word with this term has one. A stem's last letter may be changed."""
    letters = term.lower().removesuffix("'")
    needles = [letters[:-1][:4] if letters.endswith(("e", "i", "l", "y")) else letters[:4]]
    if letters[1:] == "ie":  # `die` of `dying`
        needles.append(f"{letters[0]}ying")
    return [needles[0] or letters, *needles[1:], *_irregular_words().get(term, ())]


@cache
def _irregular_words() -> dict[str, list[str]]:
    """Map each English term to the irregular forms that have it."""
    by_term: dict[str, list[str]] = {}
    for word in IRREGULAR:
        by_term.setdefault(stem(word), []).append(word)
    return by_term


def _offset(term: str, piece: str) -> int:
    """Return where a term is in a piece. That matters only in a long piece, such as a URL or an unspaced sentence."""
    if len(piece) <= 40 and term.isascii():
        return 0
    return max(piece.casefold().find(term), 0)


def _cut_window(text: str, matches: list[tuple[int, str]], terms: Mapping[str, float]) -> str:
    """Cut a text down to a snippet's length around its best matches, with an ellipsis at each cut."""
    if len(text) <= LENGTH:
        return text
    first, last = _best_span(matches, terms)
    start = _window_start(text, first, last)
    end = start + LENGTH
    opening = "…" if start else ""
    if end >= len(text):
        return opening + text[start:]
    space = text.rfind(" ", end - 20, end)
    if space > 0:
        end = space
    return opening + text[start:end] + "…"


def _best_span(matches: list[tuple[int, str]], terms: Mapping[str, float]) -> tuple[int, int]:
    """Return the first and last offset of the best run of matches that fits a snippet.

    The best is the one whose distinct terms weigh most.
    """
    if matches and len(matches) <= _MATCHES_TRIED and matches[-1][0] < matches[0][0] + _REACH:
        return matches[0][0], matches[-1][0]
    best_weight = 0.0
    span = (0, 0)
    for number, (first, _) in enumerate(matches[:_MATCHES_TRIED]):
        run = matches[number : min(bisect_left(matches, (first + _REACH,)), number + _MATCHES_TRIED)]
        weight = sum(map(terms.__getitem__, set(map(itemgetter(1), run))))
        if weight > best_weight + 1e-6:  # The earlier wins a tie, whatever the rounding.
            best_weight = weight
            span = (first, run[-1][0])
    return span


def _window_start(text: str, first: int, last: int) -> int:
    """Return where a snippet starts: at a sentence if one is near, else at a word just before the first match."""
    earliest = max(0, last - _REACH)
    sentence_end = max(text.rfind(mark, earliest, first) for mark in (". ", "? ", "! "))
    if sentence_end >= 0:
        return sentence_end + 2
    if earliest == 0:
        return 0
    start = min(max(earliest, first - 50), len(text) - LENGTH)
    space = text.find(" ", start, first)
    return space + 1 if space >= 0 else start
