"""Look a query up in the index: its terms, and the other evidence that they suggest."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from okf.search.index.analysis import stem, term_of
from okf.search.index.english import GENERAL_WORDS, STOP_WORDS
from okf.search.index.index import Index
from okf.search.index.postings import Postings
from okf.search.rank import compounds, pasted, spelling
from okf.search.rank.corpus import Corpus
from okf.search.rank.proximity import near
from okf.search.rank.query import MAX_LENGTH, Query

# A term of the query has the weight 1.
CORRECTION_WEIGHT = 0.8
COMPOUND_WEIGHT = 0.6
VARIANT_WEIGHT = 0.5
PROXIMITY_WEIGHT = 0.25
NEAR_WITHIN = 3  # words
MAX_EXPANSIONS = 500
_MAX_REFINED = 24  # terms; in a longer query, the rest get no variants, proximity or spelling
GENERAL = frozenset(map(stem, GENERAL_WORDS)) | STOP_WORDS


class Clause(NamedTuple):
    """One addend of BM25. Those that were `asked` for make up the whole, of which a score is a share."""

    postings: Postings
    frequency: int
    weight: float = 1.0
    asked: bool = True
    terms: tuple[str, ...] = ()


@dataclass
class Lookup:
    corpus: Corpus
    clauses: list[Clause] = field(default_factory=list)
    phrases: list[Postings] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # They explain the hits.
    omissions: list[str] = field(default_factory=list)  # They hold even if there is no hit.
    unrelated: bool = False  # none of the query's specific words is in the vault


def look_up(index: Index, corpus: Corpus, query: Query) -> Lookup:
    found = Lookup(corpus)
    weights = dict.fromkeys(query.terms, 1.0)
    if query.is_pasted or len(query.text) > MAX_LENGTH:
        weights = pasted.weights(corpus, query)
    for term, weight in weights.items():
        matching = query.matching(term)
        found.clauses.append(Clause(index.postings(*matching), corpus.frequency(*matching), weight, terms=matching))
    if query.is_pasted:  # Nobody mistyped it, and it has words enough.
        return found

    specific = [term for term in query.terms if term not in GENERAL]
    of_compounds = {term: _compound_clauses(index, corpus, query, term) for term in specific[:_MAX_REFINED]}
    found.clauses += [clause for clauses in of_compounds.values() for clause in clauses]
    unknown = [term for term in specific if not corpus.frequency(*query.matching(term)) and not of_compounds.get(term)]
    corrections = _corrections(corpus, [query.terms[term] for term in unknown[:_MAX_REFINED]], len(specific))
    found.notices += [f"No memory has {word!r}; also tried {other!r}." for word, other in corrections.items()]
    for term in sorted(set(map(stem, corrections.values())) - query.terms.keys() - STOP_WORDS):
        frequency = corpus.frequency(term)
        found.clauses.append(Clause(index.postings(term), frequency, CORRECTION_WEIGHT, asked=False, terms=(term,)))
    knows_none = len(unknown) == len(specific) and not corrections
    found.unrelated = knows_none and len(specific) >= 2 and not query.prefixes

    for prefix in query.prefixes:
        words = {word for other in corpus.indexes for word in other.words(prefix)}
        found.clauses.append(_prefix_clause(index, corpus, prefix, words))
        if len(words) > MAX_EXPANSIONS:
            found.omissions.append(
                f"Over {MAX_EXPANSIONS} words start with {prefix!r}, and only the shortest were searched. "
                "Give more letters."
            )
    for terms in query.phrases:
        phrase = _phrase_clause(index, corpus, terms)
        if phrase.frequency and not query.requires_phrases:
            found.clauses.append(phrase._replace(asked=False))
        elif phrase.frequency or query.only_phrases:
            found.phrases.append(phrase.postings)
            found.clauses.append(phrase)
        else:
            found.notices.append("No memory has the quoted phrase, so its words were searched one by one.")
    found.clauses += _variant_clauses(index, corpus, query, specific[:_MAX_REFINED])
    found.clauses += _proximity_clauses(index, corpus, query)
    return found


def _prefix_clause(index: Index, corpus: Corpus, prefix: str, words: set[str]) -> Clause:
    shortest = sorted(words, key=lambda word: (len(word), word))[:MAX_EXPANSIONS]
    terms = tuple(sorted({term_of(word) for word in (prefix, *shortest)}))
    frequency = sum(other.count(other.postings(*terms)) for other in corpus.indexes)
    return Clause(index.postings(*terms), frequency, terms=terms)


def _phrase_clause(index: Index, corpus: Corpus, terms: tuple[str, ...]) -> Clause:
    postings = {other: _phrase(other, terms) for other in corpus.indexes}
    frequency = sum(other.count(postings[other]) for other in corpus.indexes)
    return Clause(postings[index], frequency, terms=terms)


def _compound_clauses(index: Index, corpus: Corpus, query: Query, term: str) -> list[Clause]:
    word = query.terms[term]
    if not compounds.applies(corpus, word):
        return []
    own_frequency = corpus.frequency(*query.matching(term))
    clauses = []
    longer = compounds.containing(index, word)
    if longer:
        postings = compounds.in_compounding_notes(index, longer)
        frequency = max(index.count(postings), own_frequency)
        if index.count(postings):
            clauses.append(Clause(postings, frequency, COMPOUND_WEIGHT, asked=False, terms=longer))
    for part in compounds.parts(corpus, word):
        postings = compounds.in_compounding_notes(index, part)
        frequency = max(corpus.frequency(*part), own_frequency)
        if index.count(postings):
            clauses.append(Clause(postings, frequency, COMPOUND_WEIGHT / 2, asked=False, terms=part))
    return clauses


def _variant_clauses(index: Index, corpus: Corpus, query: Query, terms: list[str]) -> list[Clause]:
    clauses = []
    for term in terms:
        variants = tuple(sorted(_variants(index, term) - query.terms.keys()))
        if variants:
            postings = index.postings(*variants)
            frequency = max(index.count(postings), corpus.frequency(*query.matching(term)))  # never the rarer
            clauses.append(Clause(postings, frequency, VARIANT_WEIGHT, asked=False, terms=variants))
    return clauses


def _proximity_clauses(index: Index, corpus: Corpus, query: Query) -> list[Clause]:
    """For each two neighbours in the query, the places where they are close in a note too."""
    known = [terms for terms in map(query.matching, query.terms) if corpus.frequency(*terms)]
    clauses = []
    for left, right in pairwise(known[:_MAX_REFINED]):
        positions = near(index.postings(*left).positions, index.postings(*right).positions, within=NEAR_WITHIN)
        if len(positions):
            frequency = max(corpus.frequency(*left), corpus.frequency(*right))
            clauses.append(Clause(index.group(positions), frequency, PROXIMITY_WEIGHT, asked=False))
    return clauses


def _corrections(corpus: Corpus, unknown: list[str], specific_count: int) -> dict[str, str]:
    """Where most of a query stays unknown, its words are more likely foreign to the vault than misspelt."""
    corrections = {}
    for word in unknown:
        correction = spelling.correct(corpus, word)
        if correction:
            corrections[word] = correction
    still_unknown = len(unknown) - len(corrections)
    return corrections if still_unknown * 2 <= specific_count else {}


def _variants(index: Index, term: str) -> set[str]:
    """Terms that the stemmer leaves apart: `config` and `configur`, `postgr` and `postgresql`."""
    if len(term) < 4 or not term.isalpha():
        return set()
    longer = {stem(word) for word in sorted(index.words(term[:6]))[:50] if word.isalpha()}
    shorter = {term[:size] for size in (4, 5) if size < len(term) and index.has_word(term[:size])}
    return {other for other in longer | shorter if len(other) >= 4} - GENERAL


def _phrase(index: Index, terms: tuple[str, ...]) -> Postings:
    starts = index.postings(terms[0]).positions
    for offset, term in enumerate(terms[1:], 1):
        # Keep the starts that have this term `offset` positions on.
        starts = near(starts + offset, index.postings(term).positions, within=0) - offset
    return index.group(starts)
