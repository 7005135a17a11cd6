"""BM25 over whole notes and over passages, in numpy."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from okf.search.analysis import term_of
from okf.search.index import Index, Postings
from okf.search.query import Query
from okf.search.table import Array

K1, B = 1.2, 0.75
ZONE_WEIGHTS = np.array([2.0, 1.0, 1.0], np.float32)  # names, details, body
MAX_EXPANSIONS = 500


@dataclass
class Scores:
    notes: Array
    passages: Array
    terms: dict[str, float]  # for snippets


def score(index: Index, query: Query, passing: Array) -> Scores:
    table = index.table
    notes, passages = np.zeros(len(table), np.float32), np.zeros(len(table["passage_note"]), np.float32)
    found = [({term}, index.postings(term)) for term in query.terms]
    for prefix in query.prefixes:
        terms = {term_of(word) for word in sorted(index.words(prefix), key=len)[:MAX_EXPANSIONS]} | {term_of(prefix)}
        found.append((terms, index.group(np.unique(np.concatenate([index.positions(term) for term in terms])))))
    for words in query.phrases:
        found.append((set(words), postings := phrase(index, words)))
        passing = passing & np.isin(np.arange(len(table)), postings.notes)
    mean = float(table["length"][index.live].mean())
    passage_mean = float(table["passage_length"][index.live[table["passage_note"]]].mean())
    weights: Counter[str] = Counter()
    for terms, postings in found:
        frequency = int(index.live[postings.notes].sum())
        idf = math.log(1 + (len(index.rows) - frequency + 0.5) / (frequency + 0.5))
        weights.update(dict.fromkeys(terms, idf))
        counts = postings.counts @ ZONE_WEIGHTS
        notes[postings.notes] += idf * _saturate(counts, table["length"][postings.notes] / mean)
        lengths = table["passage_length"][postings.passages] / passage_mean
        passages[postings.passages] += idf * _saturate(postings.passage_counts, lengths)
    notes += np.maximum.reduceat(passages, table["first_passage"])
    return Scores(notes * passing, passages, dict(weights))


def phrase(index: Index, terms: tuple[str, ...]) -> Postings:
    starts = index.postings(terms[0]).positions
    for offset, term in enumerate(terms[1:], 1):
        starts = np.intersect1d(starts, index.postings(term).positions - offset)
    return index.group(starts)


def _saturate(counts: Array, lengths: Array) -> Array:
    return counts * (K1 + 1) / (counts + K1 * (1 - B + B * lengths))
