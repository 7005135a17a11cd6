"""Score the notes for a query, and choose the hits that are clear enough for recall."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from okf.format.text import nfc
from okf.search.clauses import Lookup
from okf.search.index import Index
from okf.search.query import Query
from okf.search.table import Array, runs

# Scoring. docs/internals.md gives the formula, and the reasons for its constants.

# BM25's saturation of counts, and how far it evens out the lengths of notes and of passages.
K1 = 1.2
NOTE_B = 0.6
PASSAGE_B = 0.4
IDF_POWER = 0.8
COSINE_WEIGHT = 1.4
# For a pasted text: the power of IDF, how far lengths are evened out, and what a single passage can count for.
PASTED_IDF_POWER = 1.8
PASTED_NORM_POWER = 0.9
PASTED_PASSAGE = 0.7
PASTED_FIELDS = 0.5  # the weight of the cosine with a note's key and frontmatter alone
FIELDS_IDF_POWER = 1.0
_FIELDS_NORM = 4.0
PASTED_SCALE = 2  # It brings these cosines to about the size of a share of BM25.
PASTED_COSINE_WEIGHT = 0.16  # A long text has enough words to match by, and a model reads little of it.
EXACT_KEY = 3  # times the best score, for the note whose key is the query
# With vectors, a query is answered if some note reaches this in cosine + keyword share / 2 ...
ANSWERED = 0.3
# ... and a note that shares no word with it is a hit from this cosine.
SIMILAR = 0.2

# The share of a text that is foreign: up to the first an English model still reads it, and from the second not at all.
_READABLE = 0.1
_UNREADABLE = 0.5
_CLEAR_HIT = 0.3  # the share of the query from which a hit shows the query's language
_PASSAGE_NORM = 6.0  # that of a full passage. A shorter one, such as a heading, gains nothing by it.


class Similarities(NamedTuple):
    """What the embedding model says of a query."""

    cosines: Array  # of the query and each passage
    multilingual: float  # from 0 to 1: how well the model reads languages other than English


@dataclass
class Ranking:
    """The scored rows of one index. For each of `rows`, `scores` is the sum of the named `parts`."""

    rows: Array
    scores: Array
    parts: dict[str, Array]
    passages: Array  # the score of every passage in the table
    terms: dict[str, float]  # what to look for in a snippet

    def add(self, name: str, values: Array) -> None:
        """Add a named part to every row's score."""
        self.parts[name] = values
        self.scores = self.scores + values

    def keep(self, which: Array) -> None:
        """Keep only the rows where the mask `which` is true."""
        which = which.nonzero()[0]  # once, and not for each array
        self.rows = self.rows[which]
        self.scores = self.scores[which]
        self.parts = {name: values[which] for name, values in self.parts.items()}

    def raise_to(self, name: str, wanted: dict[int, float]) -> None:
        """Give these rows at least these scores, whether they were hits or not."""
        if not wanted:
            return
        new = np.setdiff1d(list(wanted), self.rows)
        self.rows = np.concatenate([self.rows, new])
        self.scores = np.pad(self.scores, (0, len(new)))
        self.parts = {part: np.pad(values, (0, len(new))) for part, values in self.parts.items()}
        floors = np.array([wanted.get(row, 0) for row in self.rows.tolist()])
        self.add(name, (floors - self.scores).clip(0))


def idf(frequency: int, notes: int, power: float = IDF_POWER) -> float:
    """Return the inverse document frequency of a term. One that no note has counts as if a single note had it."""
    frequency = max(frequency, 1)
    return float(math.log(1 + (max(notes, 1) - frequency + 0.5) / (frequency + 0.5)) ** power)


def rank(
    index: Index, query: Query, found: Lookup, *, passing: Array, similar: Similarities | None, by_words: bool
) -> Ranking:
    """Score the rows in `passing` by words, by meaning, or by both."""
    for phrase in found.phrases:
        has_phrase = np.zeros(len(index.table), bool)
        has_phrase[phrase.notes] = True
        passing = passing & has_phrase

    passage_shares, terms = _text_cosines(index, found) if query.is_pasted else _bm25(index, found)
    if by_words:
        exact = _exact_bonus(index, query, terms) * passing
    else:  # The terms still choose the snippet.
        passage_shares = np.zeros_like(passage_shares)
        exact = np.zeros(len(index.table), np.float32)
    note_shares = best_per_note(index, passage_shares)
    passage_scores = passage_shares * passage_shares
    hits = np.zeros_like(passing) if found.unrelated else passing & (note_shares > 0)

    if similar:
        model_weights = (
            _model_weights(index, query, similar, note_shares * passing)
            if by_words
            else np.ones(len(index.table), np.float32)
        )
        cosines = similar.cosines * _per_passage(index, model_weights)
        note_cosines = best_per_note(index, cosines)
        hits |= passing & (note_cosines >= SIMILAR)
        convincing = note_cosines + note_shares / 2 >= ANSWERED if by_words else note_cosines >= SIMILAR
        convincing |= model_weights < 0.5  # Skip the similarity threshold for languages that the model lacks.
        # Whoever asks for a phrase, or for a known word or two, wants the notes that have them.
        is_literal = bool(found.phrases) or (by_words and not found.unrelated and len(query.terms) <= 2)
        if not is_literal and not (hits & convincing).any():
            hits[:] = False
        passage_scores += (PASTED_COSINE_WEIGHT if query.is_pasted and by_words else COSINE_WEIGHT) * cosines.clip(0)

    (rows,) = (hits | (exact > 0)).nonzero()
    keyword = note_shares.take(rows) ** 2
    ranking = Ranking(rows=rows, scores=keyword, parts={"keyword": keyword}, passages=passage_scores, terms=terms)
    if similar:
        ranking.add("semantic", best_per_note(index, passage_scores).take(rows) - keyword)
    if len(rows):
        ranking.add("exact", exact.take(rows) * max(float(ranking.scores.max()), 0.1))
    return ranking


def _model_weights(index: Index, query: Query, similar: Similarities, keyword_shares: Array) -> Array:
    """Return for each note, from 0 to 1, how well the model knows both its language and the query's."""
    foreign = index.table["foreign"]
    if not query.foreign and not index.derived("has foreign", foreign.any):
        return np.ones(len(foreign), np.float32)
    # A word or two do not show their language, but the note that has them does.
    of_best_hit = float(foreign[keyword_shares.argmax()]) if keyword_shares.max() >= _CLEAR_HIT else 0.0
    foreign = np.maximum(foreign, np.float32(max(query.foreign, of_best_hit)))
    unreadable = ((foreign - _READABLE) / (_UNREADABLE - _READABLE)).clip(0, 1)
    model_weights: Array = 1 - unreadable * np.float32(1 - similar.multilingual)
    return model_weights


def best_per_note(index: Index, values: Array) -> Array:
    """Return for each note the highest of its passages' values."""
    passage_notes = index.table["passage_note"]
    if len(passage_notes) == len(index.table):
        return values
    # Most notes have one passage. So start from each note's first, and take the slow maximum only over the rest.
    later = index.derived("later passages", lambda: np.flatnonzero(np.diff(passage_notes) == 0) + 1)
    best: Array = values[index.table["first_passage"]]
    np.maximum.at(best, passage_notes[later], values[later])
    return best


def _per_passage(index: Index, values: Array) -> Array:
    """Return for each passage its note's value. The result may be `values` itself, so do not change it."""
    passage_notes = index.table["passage_note"]
    return values if len(passage_notes) == len(index.table) else values.take(passage_notes)


def _bm25(index: Index, found: Lookup) -> tuple[Array, dict[str, float]]:
    """Return each passage's score, and each term's share of the query's weight.

    The score is the mean of the passage's BM25 and its note's, as a share of the whole query's weight.
    """
    corpus = found.corpus
    means = corpus.mean_lengths(index)
    note_norms, passage_norms = index.derived(("norms", means), lambda: _length_norms(index, *means))
    rarities = [idf(clause.frequency, corpus.notes) for clause in found.clauses]
    query_weight = sum(rarity for clause, rarity in zip(found.clauses, rarities, strict=True) if clause.asked)
    terms: dict[str, float] = {}
    scales = []
    postings = []
    for clause, rarity in zip(found.clauses, rarities, strict=True):
        share = clause.weight * (rarity / query_weight)
        for term in clause.terms:
            terms.setdefault(term, share)
        if clause.frequency:
            scales.append(share * (K1 + 1) / 2)  # halved, for the mean of the two
            postings.append(clause.postings)
    note_scores = _saturated_sums([(one.notes, one.counts) for one in postings], scales, note_norms)
    passage_scores = _saturated_sums([(one.passages, one.passage_counts) for one in postings], scales, passage_norms)
    return passage_scores + _per_passage(index, note_scores), terms


def _saturated_sums(clauses: list[tuple[Array, Array]], scales: list[float], norms: Array) -> Array:
    """Sum BM25's saturated counts for each note or passage. A clause is its places and its counts there.

    The clauses are joined first, since a call of numpy costs more than the work for one of them.
    """
    sums = np.zeros(len(norms), np.float32)
    if clauses:
        places, counts = map(np.concatenate, zip(*clauses, strict=True))
        weights = np.array(scales, np.float32).repeat([len(some) for some, _ in clauses])
        weights *= counts
        counts += norms.take(places)
        weights /= counts
        np.add.at(sums, places, weights)
    return sums


def _text_cosines(index: Index, found: Lookup) -> tuple[Array, dict[str, float]]:
    """Score the passages for a pasted text, and return the same as `_bm25`.

    The score is the cosine of the text's terms and a note's (SMART's lnc.ltc), or those of its best passage. BM25 asks
    only how much of the query a note has, which for a long query favours long notes. A cosine also asks how much of the
    note is about the query.
    """
    table = index.table
    note_sums = np.zeros(len(table), np.float32)
    passage_sums = np.zeros(len(table["passage_note"]), np.float32)
    rarities = [idf(clause.frequency, found.corpus.notes, PASTED_IDF_POWER) for clause in found.clauses]
    weights = [clause.weight * rarity for clause, rarity in zip(found.clauses, rarities, strict=True)]
    length = math.hypot(*weights)
    terms: dict[str, float] = {}
    for clause, weight in zip(found.clauses, weights, strict=True):
        postings = clause.postings
        terms |= dict.fromkeys(clause.terms, weight / length)
        note_sums[postings.notes] += np.float32(weight / length) * np.log1p(postings.counts)
        passage_sums[postings.passages] += np.float32(weight / length) * np.log1p(postings.passage_counts)
    notes = note_sums / np.maximum(table["norm"], 1) ** PASTED_NORM_POWER
    notes += PASTED_FIELDS * _field_cosines(index, found)
    passages = passage_sums / np.maximum(_PASSAGE_NORM, np.sqrt(table["passage_length"] / 2)) ** PASTED_NORM_POWER
    # Each passage carries its note's score, and a little less unless it is the best, which the snippet then shows.
    of_best = passages / _per_passage(index, np.maximum(best_per_note(index, passages), 1e-9))
    whole = _per_passage(index, notes) * (0.9 + 0.1 * of_best)
    return PASTED_SCALE * np.maximum(whole, PASTED_PASSAGE * passages), terms


def _field_cosines(index: Index, found: Lookup) -> Array:
    """Return the cosine of a pasted text and each note's key and frontmatter, which say what the note is about."""
    table = index.table
    sums = np.zeros(len(table), np.float32)
    weights = [clause.weight * idf(clause.frequency, found.corpus.notes, FIELDS_IDF_POWER) for clause in found.clauses]
    for clause, weight in zip(found.clauses, weights, strict=True):
        if len(clause.postings.in_fields):
            notes, counts = runs(clause.postings.in_fields)
            sums[notes] += weight * np.log1p(counts)
    norms = np.maximum(np.sqrt((table["body_start"] - table["start"]) / 2), _FIELDS_NORM)
    cosines: Array = sums / (math.hypot(*weights) * norms**PASTED_NORM_POWER)
    return cosines


def _length_norms(index: Index, note_mean: float, passage_mean: float) -> tuple[Array, Array]:
    """Return BM25's `k1 * (1 - b + b * length / mean)` for each note, and for each passage."""

    def norm(lengths: Array, mean: float, b: float) -> Array:
        return np.float32(K1 * (1 - b)) + np.float32(K1 * b / mean) * lengths

    table = index.table
    return norm(table["length"], note_mean, NOTE_B), norm(table["passage_length"], passage_mean, PASSAGE_B)


def _exact_bonus(index: Index, query: Query, terms: dict[str, float]) -> Array:
    """Return for each note the share of the query that it has as whole identifiers, or more if the query is its key."""
    exact = np.zeros(len(index.table), np.float32)
    for whole, parts in query.identifiers.items():
        exact[index.postings(whole).notes] += sum(terms.get(term, 0) for term in parts & query.terms.keys())
    key = nfc(query.text).removesuffix(".md")  # A query may come in any Unicode form.
    for path in (key, *(f"{namespace}/{key}" for namespace in index.namespaces)):
        row = index.row(path + ".md")
        if row is not None:
            exact[row] = EXACT_KEY
    return exact
