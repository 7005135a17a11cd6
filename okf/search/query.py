"""Parse a query, which may be a question or a pasted log."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from okf.errors import InvalidInput
from okf.format.text import fold_word, lazy_pattern
from okf.search import languages
from okf.search.analysis import (
    COLOUR,
    DOTTED_NAME,
    Chunk,
    analyse,
    is_emoji,
    is_stop_word,
    is_symbol,
    is_unspaced,
    term_of,
)
from okf.search.entries import facet
from okf.search.index import Index
from okf.search.languages import LANGUAGES

# Statistics over several indexes


class Corpus:
    """The counts that weigh a term, taken over every index of a search so that their scores compare."""

    def __init__(self, indexes: Sequence[Index], of_lessons: Collection[Index] = ()) -> None:
        self.indexes = indexes
        self._of_lessons = of_lessons
        self.notes = sum(len(index.rows) for index in indexes)
        self._frequencies: dict[tuple[str, ...], int] = {}

    def frequency(self, *terms: str) -> int:
        """Count the notes that have any of the terms."""
        if terms not in self._frequencies:
            self._frequencies[terms] = sum(index.frequency(*terms) for index in self.indexes)
        return self._frequencies[terms]

    @cached_property
    def codes(self) -> tuple[str, ...]:
        """Return the codes of the languages that were detected in any note."""
        found = {
            code for index in self.indexes for code in index.derived("languages", partial(_detected_languages, index))
        }
        return tuple(sorted(found))

    def mean_lengths(self, index: Index) -> tuple[float, float]:
        """Return the mean length of a note, and that of a passage, against which an index's own are measured.

        Adopted lessons are measured against each other, since they would lose to every short section of a manual.
        """
        alike = [other for other in self.indexes if (other in self._of_lessons) == (index in self._of_lessons)]
        totals = [other.derived("totals", partial(_totals, other)) for other in alike]
        note_length = sum(total.note_length for total in totals)
        body_length = sum(total.body_length for total in totals)
        passages = sum(total.passages for total in totals)
        return note_length / sum(len(other.rows) for other in alike), body_length / passages


def _detected_languages(index: Index) -> list[str]:
    """List the codes of the languages that were detected in one index's notes."""
    if not index.table["foreign"].any():  # as in most vaults
        return []
    return [code for code in LANGUAGES if index.select(facet("@language", code))]


class _Totals(NamedTuple):
    note_length: float
    body_length: float
    passages: float


def _totals(index: Index) -> _Totals:
    """Sum the lengths and the passages of an index's live notes."""
    table = index.table
    body_lengths = table["length"] - (table["body_start"] - table["start"])
    return _Totals(
        note_length=float(table["length"].sum(where=index.live, dtype=float)),
        body_length=float(body_lengths.sum(where=index.live)),
        passages=float(table["passages"].sum(where=index.live)),
    )


# Parsing. Any text is a valid query: plain words, "quoted phrases", prefixes*, or a whole pasted report.

MAX_LENGTH = 10_000  # characters; a longer query is cut down to its best terms
SHORT = 12  # words on one line, up to which quotation marks, stars and identifiers are taken as meant
PASTED = 20  # terms, from which a query is compared with each note as one text with another
_BESIDE_A_PHRASE = 3  # words; among more, quotation marks are punctuation, as in: relation "users" does not exist
_LINES_OF_A_LOG = 20
_LINES_OF_A_KIND = 3
_ERRORS_OF_A_KIND = 20
_LINE_START = 500  # characters, in which a line shows that it is an error
_MOST_SCANNED = 4_000_000  # characters
_MOST_READ = 100_000  # characters, after the repeats are gone

ERROR_LINE = lazy_pattern(r"(?:Error|Exception)\b(?!\.)|\b(?:ERROR|FATAL|CRITICAL|Caused by|(?:error|fatal|panic):)")
_WORD_CHARACTER = lazy_pattern(r"\w")
_DIGIT = lazy_pattern(r"\d")
_JSON_KEY = lazy_pattern(r'"\s?:\s?["\d\[{]')
_JSON_BREAK = lazy_pattern(r"(?<!\\)\\[nrt]")
_QUOTED = lazy_pattern(r'["“„]([^"“”„]*)["”“]')
_IDENTIFIER = lazy_pattern(r"\w\w[_./:]+\w|\w_\w|\d\.\d|[a-z][A-Z][a-z]|[A-Za-z]-?\d\d")
_PREFIX = lazy_pattern(r"(?<![*\w])\W*?(\w[\w./-]*)\*\W*")
_JOINING = lazy_pattern("[\u2190-\u21ff\u2500-\u25ff\u2800-\u28ff]")  # arrows, box lines, bullets and spinners
_NUMBERED_NAME = lazy_pattern(r"\W*[A-Za-z]+\d+\W*")


@dataclass
class Query:
    """A parsed query. Any one term or prefix makes a hit, unless phrases are required."""

    text: str
    is_short: bool = False
    only_phrases: bool = False
    requires_phrases: bool = False
    foreign: float = 0.0  # the share of it that is not in English
    terms: dict[str, str] = field(default_factory=dict)  # in order, each with the word that it stems from, if plain
    forms: dict[str, tuple[str, ...]] = field(default_factory=dict)  # a term's stems in other languages
    lines: dict[str, list[str]] = field(default_factory=dict)  # each distinct one, with its terms
    phrases: list[tuple[str, ...]] = field(default_factory=list)
    prefixes: list[str] = field(default_factory=list)
    identifiers: dict[str, set[str]] = field(default_factory=dict)  # each whole, with all its terms

    @property
    def is_pasted(self) -> bool:
        """Tell whether the query is a long text, such as a log, that is compared with each note as a whole."""
        # A question in an unspaced script has a term for each of its characters.
        size = sum(0.4 if is_unspaced(term) else 1 for term in self.terms)
        return not self.is_short and not self.only_phrases and size >= PASTED

    def matching(self, term: str) -> tuple[str, ...]:
        """Return a term and its stems in other languages. Any one of them matches it."""
        return term, *self.forms.get(term, ())


def clean(text: str) -> str:
    """Remove terminal colours and JSON's escapes from a query, drop a log's repeats, and limit its length."""
    if not isinstance(text, str):
        raise InvalidInput(f"A query is text, not {type(text).__name__}.")
    # A command line or JSON may deliver a lone surrogate, which a tokenizer refuses.
    text = COLOUR.sub("", _keep_both_ends(text, _MOST_SCANNED).encode(errors="replace").decode()).strip()
    if _JSON_KEY.search(text):
        text = _JSON_BREAK.sub("\n", text)
    lines = text.splitlines()
    if len(lines) < _LINES_OF_A_LOG:
        return _keep_both_ends(text, _MOST_READ)
    lines = list(_drop_repeated_lines(lines))
    text = "\n".join(lines)
    if len(text) <= _MOST_READ:
        return text
    errors = "\n".join(line for line in lines if ERROR_LINE.search(line[:_LINE_START]))
    return f"{errors[: _MOST_READ // 5]}\n{_keep_both_ends(text, _MOST_READ)}"


def _keep_both_ends(text: str, length: int) -> str:
    """Cut the middle out of a text that is over `length`. A log has its cause near its start or its end."""
    return text if len(text) <= length else f"{text[: length // 2]}\n{text[-length // 2 :]}"


def _drop_repeated_lines(lines: list[str]) -> Iterator[str]:
    """Yield only the first few of the lines that differ just in their numbers. Lines with errors get more room."""
    kinds: Counter[str] = Counter()
    for line in dict.fromkeys(lines):
        kind = " ".join("0" if _DIGIT.search(word) else word for word in line.split())
        kinds[kind] += 1
        if kinds[kind] <= _LINES_OF_A_KIND or (kinds[kind] <= _ERRORS_OF_A_KIND and ERROR_LINE.search(line)):
            yield line


def parse(text: str, codes: tuple[str, ...] = ()) -> Query:
    """Parse a text that `clean` has returned. `codes` are the languages that were detected in the vault."""
    detected = languages.detect(text[:1_000], codes)
    is_json = _JSON_KEY.search(text) is not None
    is_short = "\n" not in text and not is_json and _word_count(text) <= SHORT
    query = Query(text, is_short=is_short, foreign=detected.foreign)
    quotations = _QUOTED.findall(text)
    unquoted = _word_count(_QUOTED.sub(" ", text)) if quotations else 0
    query.requires_phrases = (
        bool(quotations) and not is_json and unquoted <= _BESIDE_A_PHRASE and len(text) <= MAX_LENGTH
    )
    if query.is_short or query.requires_phrases:
        query.only_phrases = bool(quotations) and not unquoted
        phrases = (tuple(term for piece in quoted.split() for term in analyse(piece).terms) for quoted in quotations)
        query.phrases = [phrase for phrase in phrases if phrase]
    for line in dict.fromkeys(map(str.strip, text.splitlines())):
        query.lines[line] = [term for piece in line.split() for term in _add_piece(query, piece, codes)]
    _drop_punctuation(query)
    _drop_stop_words(query, detected.codes)
    return query


def _word_count(text: str) -> float:
    """Estimate the words in a text. A word of an unspaced script has about two characters."""
    count = 0.0
    for piece in filter(_WORD_CHARACTER.search, text[:MAX_LENGTH].split()):
        unspaced = 0 if piece.isascii() else sum(map(is_unspaced, piece))
        count += max(unspaced / 2, len(piece) // 100 + 1)
    return count


def _add_piece(query: Query, piece: str, codes: tuple[str, ...]) -> list[str]:
    """Add a run of characters without white space to a query, as a prefix or as terms. Return the terms."""
    prefix = _prefix(piece) if query.is_short else None
    if prefix is not None:
        query.prefixes.append(prefix)
        return []
    chunk = analyse(piece, codes)
    terms = _query_terms(piece, chunk)
    is_plain_word = len(terms) == 1 and len(chunk.words) == 1
    query.terms |= dict.fromkeys(terms, chunk.words[0] if is_plain_word else "")
    for at, form in chunk.forms:
        known = query.forms.get(chunk.terms[at], ())
        query.forms[chunk.terms[at]] = known if form in known else (*known, form)
    if query.is_short and chunk.words and (_IDENTIFIER.search(piece) or DOTTED_NAME.search(piece)):
        whole = max(chunk.words, key=len)
        query.identifiers[whole if whole in terms else term_of(whole)] = set(terms)
    return terms


def _drop_punctuation(query: Query) -> None:
    """Drop the symbols that only join a query's words, such as arrows. A long query keeps only its emoji."""
    if any(not is_symbol(term) and not is_stop_word(term) for term in query.terms):
        for term in [term for term in query.terms if is_symbol(term) and not is_emoji(term)]:
            if not query.is_short or unicodedata.category(term) == "Sm" or _JOINING.match(term):
                del query.terms[term]


def _drop_stop_words(query: Query, codes: list[str]) -> None:
    """Drop a query's stop words, unless it has nothing else.

    Another language's stop word is kept if it is in capitals, since it may be an acronym, as MIT is.
    """
    words = re.findall(r"\w+", query.text) if codes else []
    in_lower_case = {fold_word(word) for word in words if not word.isupper()}
    present = (languages.stop_words(code) & in_lower_case for code in codes)
    others = [stop_words for stop_words in present if len(stop_words) > 1]
    kept = {
        term: word
        for term, word in query.terms.items()
        if not is_stop_word(term) and not any(word in stop_words for stop_words in others)
    }
    if kept or query.prefixes:
        query.terms = kept
    query.lines = {line: [term for term in terms if term in query.terms] for line, terms in query.lines.items()}


def _prefix(piece: str) -> str | None:
    """Return `deploy` for `deploy*`, or None if the piece is no prefix. Markdown's `*emphasis*` is none."""
    match = _PREFIX.fullmatch(piece) if "*" in piece and len(piece) <= 200 else None
    if not match or piece.startswith("*") or is_unspaced(match[1]):
        return None
    return fold_word(match[1])


def _query_terms(piece: str, chunk: Chunk) -> list[str]:
    """Choose the terms to search for among those of an analysed piece."""
    if _NUMBERED_NAME.fullmatch(piece):  # node12 is not asking for node13.
        return list(chunk.terms)
    # In an unspaced script, the pairs of characters stand in for the single ones.
    paired = {at + step for at, term in chunk.extras if is_unspaced(term) for step in (0, 1)}
    unpaired_terms = [term for at, term in enumerate(chunk.terms) if at not in paired]
    return unpaired_terms + [term for _, term in chunk.extras]


# Weighing the terms of a pasted text. docs/internals.md gives the reasons for the constants.

TEMPLATE = 3  # notes that have all the terms of a line, from which it counts for less
OPENING = 20  # terms; a text states its subject early, so weights fall off from here ...
LATE = 0.3  # ... down to this, since a log may end with its cause
LATE_ERROR = 0.8  # the least weight of a line that states an error
ROUTINE = 0.15  # the weight of a line that `_ROUTINE_LINE` matches
SMALL_NUMBER = 0.3  # a count, a time or a line's number
REPEATS = 2  # as BM25's k1, for a term's count in the query
BEST_TERMS = 200  # of a query that is too long
_TEMPLATE_SHARE = 0.2
_MOST_LINES = 200
_TITLE_TERMS = 12
_MOST_TERMS = 6_000
# A stack frame, or a log's line on what went well.
_ROUTINE_LINE = lazy_pattern(r'at \S+ ?\(|at \S+:\d|File ".*", line \d|#\d+ |.{0,50}\b(?:INFO|DEBUG|TRACE)\b')


def pasted_weights(corpus: Corpus, query: Query) -> dict[str, float]:
    """Weigh each term of a pasted text by how much it says about the subject. Its rarity is weighed elsewhere."""
    tried = _terms_to_look_up(query)
    counts: Counter[str] = Counter()
    best: dict[str, float] = {}
    position = 0.0
    for text, terms in query.lines.items():
        line = [term for term in terms if term in tried]
        is_routine = _ROUTINE_LINE.match(text) is not None
        is_error = not is_routine and ERROR_LINE.search(text) is not None
        is_title = not counts and not is_routine and len(line) <= _TITLE_TERMS  # A title is never a template.
        own = 1.0 if is_title else _template_discount(corpus, query, line)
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


def _terms_to_look_up(query: Query) -> set[str]:
    """Limit the number of a query's terms. Those with digits are dropped first, since most of them are ids."""
    digits_last = sorted(query.terms, key=lambda term: any(map(str.isdigit, term)))
    return set(digits_last[:_MOST_TERMS])


def pasted_subject(corpus: Corpus, query: Query, length: int) -> str:
    """Return a pasted text's first lines that are not boilerplate, for a model that reads only `length` characters."""
    kept: list[str] = []
    for line, terms in islice(query.lines.items(), _MOST_LINES):
        if (
            terms
            and not _ROUTINE_LINE.match(line)
            and _template_discount(corpus, query, terms[:_MOST_TERMS]) >= _TEMPLATE_SHARE
        ):
            kept.append(line)
            if sum(map(len, kept)) >= length:
                break
    return ("\n".join(kept) or query.text)[:length]


def _template_discount(corpus: Corpus, query: Query, line: list[str]) -> float:
    """Return a line's weight: 1, or less if many notes have it too, as they do a framework's stack frame."""
    # A term that no note has, such as a time or an id, is a value that was filled into the template.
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
