"""Run one search: open the indexes, parse the query, rank the notes, and cut the snippets."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import NamedTuple

import numpy as np

from okf import call
from okf.errors import OkfError
from okf.format import meta, ownership
from okf.format.note import Note
from okf.format.text import lazy_pattern
from okf.search import boosts, clauses, filters, query, relevance, scoring
from okf.search.analysis import analyse, is_stop_word
from okf.search.engine import Vectors
from okf.search.entries import Entry, facet
from okf.search.graph import LinkGraph
from okf.search.index import Index
from okf.search.query import Corpus, Query
from okf.search.scoring import Ranking
from okf.search.snapshot import Snapshot
from okf.search.snippets import Finder, snippet
from okf.search.sources import VaultFiles
from okf.search.sync import Catalogue
from okf.search.table import Array
from okf.search.values import Answer, Match, Request
from okf.store import git
from okf.store.store import Store
from okf.types import Neighbour

STRONG_LINK = 0.7
_MOST_SECTIONS_OF_A_DOCUMENT = 2
_EMBEDDED_LENGTH = 2_000  # characters of a query
_HAS_WORD = lazy_pattern(r"\w(?![\w./-]{0,200}\*)")  # other than a prefix
_LEAST_WORD_WEIGHT = 0.3  # the least that a word counts in the query's vector


class Target(NamedTuple):
    """One of the indexes that a request is put to."""

    store: Store
    open_snapshot: Callable[..., AbstractContextManager[Snapshot]]  # `Search.snapshot`
    is_vault: bool  # It is of the store's own memories.


class _Scored(NamedTuple):
    """The ranking of one index, before the limit is applied."""

    ranking: Ranking
    total: int  # of hits, with those that were pruned from the ranking
    replaced: dict[int, int]  # superseded rows, by the rows that took their scores
    notices: list[str]
    judge: relevance.Judge | None = None  # for recall


def rank_together(targets: Sequence[Target], request: Request) -> tuple[list[Answer], dict[str, Exception]]:
    """Answer a request from each index, weighing terms by their counts in all of them so that scores compare.

    Return the answers, and the errors by the name of the vault. If there is only one target, its error is raised.
    """
    text = query.clean(request.text)
    vectors: Vectors | None = "all" if request.mode else "soon"
    if request.mode == "keyword" or not _HAS_WORD.search(text):
        vectors = None
    failures: dict[str, Exception] = {}
    with ExitStack() as stack:
        snapshots: list[Snapshot] = []
        for target in sorted(targets, key=lambda target: target.store.project):  # Locks are taken in one order.
            try:
                current = target.open_snapshot(
                    vectors=vectors,
                    to_embed=partial(_text_to_embed, text),
                    freshness=request.freshness,
                )
                snapshots.append(stack.enter_context(current))
            except (OkfError, OSError) as error:
                if len(targets) == 1:
                    raise
                if target.is_vault:
                    failures[target.store.name] = error
                else:
                    call.warn(f"The adopted documents or other branches were left out: {error}")
        # Scores compare only if every vault is searched the same way.
        if any(snapshot.query_embedding is None and snapshot.index.rows for snapshot in snapshots):
            for snapshot in snapshots:
                snapshot.query_embedding = None
        of_lessons = [snapshot.index for snapshot in snapshots if snapshot.source.kind == "lessons"]
        corpus = Corpus([snapshot.index for snapshot in snapshots], of_lessons)
        parsed = query.parse(text, corpus.codes)
        answers: list[Answer] = []
        floor = 0.0  # Once the first index has filled the limit, lower hits of the others need no snippet.
        for snapshot in snapshots:
            answer = _IndexSearch(snapshot, corpus, request).answer(parsed, floor)
            if not answers and len(answer.matches) == request.limit:
                floor = answer.matches[-1].score
            answers.append(answer)
        return answers, failures


def _text_to_embed(text: str, index: Index) -> str:
    """Return the part of a query to embed: its start, or for a pasted text the lines that state its subject."""
    if "\n" not in text:
        return text[:_EMBEDDED_LENGTH]
    corpus = Corpus([index])
    parsed = query.parse(text, corpus.codes)
    return query.pasted_subject(corpus, parsed, _EMBEDDED_LENGTH) if parsed.is_pasted else text[:_EMBEDDED_LENGTH]


def rank_notes(store: Store, notes: list[Note], request: Request) -> Answer:
    """Answer a request by keyword from a temporary index of these notes."""
    catalogue = Catalogue(VaultFiles(store), None)  # It is never reconciled, so it holds only these notes.
    catalogue.index.add([Entry(note, signature=0, modified=0) for note in notes])
    snapshot = Snapshot(catalogue, store)
    corpus = Corpus([snapshot.index])
    return _IndexSearch(snapshot, corpus, request).answer(query.parse(query.clean(request.text), corpus.codes))


class _IndexSearch:
    """The search of one index for one request."""

    def __init__(self, snapshot: Snapshot, corpus: Corpus, request: Request) -> None:
        self._store = snapshot.store
        self._snapshot = snapshot
        self._index = snapshot.index
        self._corpus = corpus
        self._request = request
        self._mode = "keyword" if snapshot.query_embedding is None else (request.mode or "hybrid")
        self._passing = filters.mask(snapshot.index, request.filters, self._store)
        is_shared = facet("@folder", ownership.SHARED_FOLDER)
        if snapshot.index.has(is_shared):  # Shared work is only for its branch's briefing.
            self._passing &= ~(snapshot.index.having([is_shared]) & snapshot.index.having([facet("@type", "Handoff")]))
        if request.is_unasked:
            records = (facet("@type", name) for name in meta.RECORD_TYPES)
            self._passing &= ~snapshot.index.having([*records, facet("@status", "draft")])

    def answer(self, parsed: Query, floor: float = 0) -> Answer:
        """Rank the notes and build the answer.

        Hits that score below `floor` count in the total, but are not returned.
        """
        index = self._index
        request = self._request
        is_listing = parsed.text in ("", "*")
        if is_listing and request.is_unasked:
            self._passing[:] = False
        scored = self._unranked() if is_listing or not self._passing.any() else self._rank(parsed)
        if floor:
            scored.ranking.keep(scored.ranking.scores.round(4) >= floor - 1e-6)
        matches = _to_matches(index, scored, request, self._corpus.codes)
        return Answer(
            store=self._store,
            source=self._snapshot.source,
            matches=matches,
            total=scored.total,
            mode=self._mode,
            related=_related(index, matches, request.limit) if request.related else [],
            warnings=[*self._snapshot.warnings, *scored.notices],
            namespaces=frozenset(index.namespaces),
            is_partial=self._snapshot.is_partial,
        )

    def _unranked(self) -> _Scored:
        """Return every row that passes the filters, with a score of 0."""
        rows = np.flatnonzero(self._passing)
        passages = np.zeros(len(self._index.table["passage_note"]))
        ranked = Ranking(rows=rows, scores=np.zeros(len(rows)), parts={}, passages=passages, terms={})
        return _Scored(ranked, total=len(rows), replaced={}, notices=[])

    def _rank(self, parsed: Query) -> _Scored:
        """Score the rows by words and by meaning, and then apply the boosts."""
        index = self._index
        by_words = self._mode != "semantic"
        found = clauses.look_up(index, self._corpus, parsed)
        # A superseded memory is scored too, so that its replacement can take the score.
        has_superseded = index.has(facet("@superseded", True))
        eligible = self._passing | self._superseded_but_passing() if has_superseded else self._passing
        similar = self._similarities(parsed)
        ranked = scoring.rank(index, parsed, found, passing=eligible, similar=similar, by_words=by_words)
        notices = []
        if by_words and not self._request.is_unasked:  # They are advice for whoever wrote a query.
            notices = [*(found.notices if len(ranked.rows) else []), *found.omissions]
        if len(self._request.text) > query.MAX_LENGTH and not self._request.is_unasked:
            notices.append(f"The query is over {query.MAX_LENGTH:,} characters, so it was cut down to its best terms.")
        judge = None
        if self._request.is_unasked:
            judge = relevance.Judge(index, parsed, found, ranked, similar)
            if not judge.has_subject:
                ranked.keep(np.zeros(len(ranked.rows), bool))
        if parsed.is_pasted:
            boosts.lift_cited(index, ranked)
        boosts.lower_records(index, ranked)
        if self._snapshot.source.kind == "manuals":
            boosts.lower_manuals(index, ranked)
        if self._snapshot.source.kind != "memories":
            _keep_best_sections(index, ranked)
        pruned = self._prune(ranked)
        replaced = boosts.replace_superseded(index, ranked, self._passing) if has_superseded else {}
        if self._request.signals:
            boosts.adjust(index, ranked, self._store.usage.judged(), self._store.clock())
        boosts.lift_conventions(index, ranked, self._passing)
        boosts.lift_reversals(index, ranked, self._passing)
        if not self._request.is_unasked:
            boosts.lift_open_loops(index, ranked, self._passing, parsed.text, lambda: git.user(self._store.project))
        return _Scored(ranked, total=len(ranked.rows) + pruned, replaced=replaced, notices=notices, judge=judge)

    def _superseded_but_passing(self) -> Array:
        """Return a mask of the superseded rows that pass every filter but the one on status."""
        any_status = self._request.filters | {"include_deprecated": True, "status": None}
        rows: Array = boosts.superseded_rows(self._index) & filters.mask(self._index, any_status, self._store)
        return rows

    def _similarities(self, parsed: Query) -> scoring.Similarities | None:
        """Return the cosine of the query and each passage, or None if the search is by keyword only."""
        snapshot = self._snapshot
        if snapshot.query_embedding is None or snapshot.embeddings is None:
            return None
        cosines = snapshot.embeddings.cosines(
            _query_vector(self._corpus, parsed, snapshot.embedded, snapshot.query_embedding)
        )
        return scoring.Similarities(cosines, snapshot.embeddings.multilingual)

    def _prune(self, ranked: Ranking) -> int:
        """Drop the rows that no signal could lift into the answer. Return how many of them were hits."""
        hit_scores = ranked.scores.compress(self._passing.take(ranked.rows))
        kept = self._request.limit * 2
        if len(hit_scores) <= kept:
            return 0
        last_kept = np.partition(hit_scores, -kept)[-kept]
        # Signals may lower that hit by the bound, and raise another by as much.
        floor = last_kept * (1 - boosts.BOUND) / (1 + boosts.BOUND)
        ranked.keep(ranked.scores >= floor)
        return int(np.count_nonzero(hit_scores < floor))


def _keep_best_sections(index: Index, ranked: Ranking) -> None:
    """Keep only the best few sections of each document, so that one long document cannot fill the answer."""
    counts: Counter[str] = Counter()
    kept = np.zeros(len(ranked.rows), bool)
    for place in np.argsort(-ranked.scores, kind="stable").tolist():
        document = index.table.paths[ranked.rows[place]].rpartition("/")[0]
        counts[document] += 1
        kept[place] = counts[document] <= _MOST_SECTIONS_OF_A_DOCUMENT
    ranked.keep(kept)


def _query_vector(corpus: Corpus, parsed: Query, text: str, parts: Array) -> Array:
    """Sum the vectors of a query's words into one. Words that are common in the vault count for less."""
    if len(parts) == 1:
        return parts[0]  # type: ignore[no-any-return]

    def weight(word: str) -> float:
        terms = [term for term in analyse(word).terms if not is_stop_word(term)]
        rarity = max((scoring.idf(corpus.frequency(*parsed.matching(term)), corpus.notes) for term in terms), default=0)
        return max(rarity / scoring.idf(1, corpus.notes), _LEAST_WORD_WEIGHT)

    # There is a part for each word that the model read, and a last one for the tokens that the model adds.
    weights = [*map(weight, text.split()[: len(parts) - 1]), _LEAST_WORD_WEIGHT]
    return np.array(weights, np.float32) @ parts


def _best_places(index: Index, ranked: Ranking, limit: int) -> list[int]:
    """Return the places of the best rows in a ranking, best first. A tie goes to the newer note, and then by path."""
    scores = ranked.scores
    updated = index.table["updated"][ranked.rows]
    # Sorting by path is slow, so numpy first narrows the places down: by score, and then by score and time.
    places = np.arange(len(scores))
    if len(places) > limit:
        places = np.flatnonzero(scores >= np.partition(scores, -limit)[-limit])
    if len(places) > limit:
        order = np.lexsort((-updated[places], -scores[places]))
        last = places[order[limit - 1]]
        places = places[(scores[places] > scores[last]) | (updated[places] >= updated[last])]
    paths = [index.table.paths[row] for row in ranked.rows[places].tolist()]
    keys = zip((-scores[places]).tolist(), (-updated[places]).tolist(), paths, places.tolist(), strict=True)
    return [place for *_, place in sorted(keys)[:limit]]


def _to_matches(index: Index, scored: _Scored, request: Request, codes: tuple[str, ...]) -> list[Match]:
    """Turn the best rows into matches with snippets."""
    ranked = scored.ranking
    replaced = scored.replaced
    places = _best_places(index, ranked, request.limit)
    rows = ranked.rows[places]
    first_passages = index.table["first_passage"][rows].tolist()
    scores = ranked.scores[places].tolist()
    finder = Finder(ranked.terms, codes)
    matches = []
    for place, row, first, score in zip(places, rows.tolist(), first_passages, scores, strict=True):
        stored = index.stored(row)
        count = len(stored.passages)
        best_passage = int(ranked.passages[first : first + count].argmax()) if count > 1 else 0
        text, heading = snippet(stored, best_passage, finder)
        explanation = None
        if request.explain:
            explanation = {name: round(float(part[place]), 4) for name, part in ranked.parts.items()}
        match = Match(
            note=stored.note,
            snippet=text,
            heading=heading,
            score=round(score, 4),
            explanation=explanation,
            replaces=index.table.paths[replaced[row]] if row in replaced else None,
            offset=stored.passages[best_passage].start,
            # A replacement has the evidence of the superseded memory that matched.
            evidence=scored.judge.evidence(replaced.get(row, row)) if scored.judge else None,
        )
        matches.append(match)
    return matches


def _related(index: Index, matches: list[Match], limit: int) -> list[Neighbour]:
    """List the current memories that are strongly linked to a hit, and are not hits themselves."""
    paths = [match.note.path for match in matches]
    seen = set(paths)
    related = []
    for path in paths:
        graph = LinkGraph.of(index)  # Not built at all if there are no hits.
        for other, edge in graph.around(path):
            if other in seen or edge.strength < STRONG_LINK:
                continue
            seen.add(other)
            if meta.status(index.note(other).fields) != "deprecated":
                related.append(graph.neighbour(other, depth=1, edge=edge))
    return related[:limit]
