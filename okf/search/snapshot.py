"""Answer questions about an index. Memories are named by their paths, and every answer is a plain value."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np

from okf.format import content, cues, meta, ownership
from okf.format.cues import Cues
from okf.format.note import Note
from okf.search import boosts, filters, graph
from okf.search.entries import facet, searchable_body
from okf.search.graph import LinkGraph
from okf.search.similarity import AT_ODDS, BY_WORDS, SAME, WITH_VECTORS, Comparison, Similarity
from okf.search.sync import Catalogue
from okf.search.table import Array
from okf.search.values import EVERYTHING, Edge, Health, Rival, Selection, Traits, namespace_warnings
from okf.store.keys import Ref
from okf.store.store import Store
from okf.types import Neighbour, Similar

if TYPE_CHECKING:
    from okf.search.embeddings import Embeddings

__all__ = ["AT_ODDS", "SAME", "Comparison", "Snapshot"]

_IMPORTANT = 8
_SIMILAR_SHOWN = 3
_EXCERPT_LENGTH = 120


class Snapshot:
    """A locked index, valid only inside the block of `Search.snapshot()`. `warnings` says what the index lacks."""

    def __init__(
        self, catalogue: Catalogue, store: Store, *, cache_fault: str | None = None, watcher_state: str | None = None
    ) -> None:
        self.warnings = catalogue.warnings()
        self.incomplete = catalogue.incomplete()  # the warning among them that a first indexing causes
        self.is_partial = catalogue.pending.has_deferred()

        # These are for the search package alone. The engine sets the last three only if vectors can be used.
        self.store = store
        self.source = catalogue.source
        self.index = catalogue.index
        self.embeddings: Embeddings | None = None
        self.query_embedding: Array | None = None
        self.embedded = ""  # the text of `query_embedding`

        self._catalogue = catalogue
        self._cache_fault = cache_fault
        self._watcher_state = watcher_state

    # Memories

    def find(self, selection: Selection, *, limit: int | None = None, offset: int = 0) -> list[Note]:
        """List the selected memories, sorted by namespace and key."""
        return [self.index.stored(row).note for row in self._rows_by_name(selection)[offset:][:limit]]

    def newest(self, selection: Selection, *, limit: int, also: Sequence[str] = ()) -> list[Note]:
        """List the selected memories, the important ones first and then the newest.

        `also` adds paths to the selection.
        """
        passing = self._mask(selection)
        passing[[row for row in map(self.index.row, also) if row is not None]] = True
        table = self.index.table
        rows = np.flatnonzero(passing)
        is_ordinary = table["importance"][rows] < _IMPORTANT
        order = np.lexsort((-table["modified"][rows], -table["arrived"][rows], is_ordinary))  # The last key leads.
        return [self.index.stored(row).note for row in rows[order[:limit]].tolist()]

    def paths(self, selection: Selection) -> list[str]:
        """List the paths of the selected memories, sorted. This is far cheaper than `find`."""
        return sorted(self._path(row) for row in self._rows(selection))

    def note(self, path: str) -> Note | None:
        """Return the memory at a path, or None."""
        row = self.index.row(path)
        return None if row is None else self.index.stored(row).note

    def count(self, selection: Selection) -> int:
        return int(np.count_nonzero(self._mask(selection)))

    def count_by_type(self, selection: Selection) -> Counter[str]:
        rows = np.flatnonzero(self._mask(selection))
        _, firsts, sizes = np.unique(self.index.table["type"][rows], return_index=True, return_counts=True)
        # The column holds only a hash of the type, so one note of each type is read for its name.
        names = (meta.concept_type(self.index.stored(int(rows[first])).note.fields) for first in firsts)
        return Counter(dict(zip(names, sizes.tolist(), strict=True)))

    def count_by_namespace(self, selection: Selection) -> Counter[str]:
        return Counter(self._path(row).partition("/")[0] for row in self._rows(selection))

    def last_arrival(self, selection: Selection) -> datetime | None:
        """Return when the newest of the selected memories was stored, or None if none is selected."""
        times = self.index.table["arrived"][self._mask(selection)]
        return datetime.fromtimestamp(int(times.max()), UTC) if len(times) else None

    def with_text(self, namespace: str, text: str) -> list[Ref]:
        """Find the memories that repeat a text, whatever the case of its letters. Exact ones come first."""
        rows = self.index.having([facet("@text", content.wording(text))]) & self._mask(EVERYTHING)
        notes = (self.index.stored(row).note for row in np.flatnonzero(rows).tolist())
        found = sorted((content.statement(note.body) != content.statement(text), Ref.of(note.path)) for note in notes)
        return [ref for _, ref in found if ref.namespace == namespace]

    def cues(self) -> list[Cues]:
        """Return the cues of every memory that has any. Only the memories that have changed are read again."""

        def collect() -> list[Cues]:
            earlier = self._catalogue.cues
            signatures = self.index.table["signature"].tolist()
            current = {}
            for file, row in self.index.rows.items():
                key = file, signatures[row]
                current[key] = earlier[key] if key in earlier else cues.of_note(self.index.stored(row).note)
            racy = self._catalogue.pending.racy
            self._catalogue.cues = {key: found for key, found in current.items() if key[0] not in racy}
            return list(filter(None, current.values()))

        return self.index.derived("cues", collect)

    def unindexed(self) -> list[str]:
        """List the large memories that a watcher has yet to index. No other answer includes them."""
        return [source.note.path for source in self._catalogue.pending.large.values()]

    # Links

    def edges(self, path: str | None = None) -> list[Edge]:
        """List the links to and from one memory, the strongest first. With no path, list all links."""
        return list(self._graph.edges) if path is None else [edge for _, edge in self._graph.around(path)]

    def count_edges(self, path: str) -> int:
        return len(self._graph.touching.get(path, ()))

    def neighbours(self, path: str, *, depth: int, min_strength: float = 0) -> list[Neighbour]:
        """List the memories within `depth` links of one, the nearest first."""
        reached = self._graph.walk(path, depth, min_strength)
        return [self._graph.neighbour(other, distance, edge) for other, (distance, edge) in reached.items()]

    def component(self, path: str) -> set[str]:
        """Return the memories that any chain of links joins to one, and that one too."""
        return {path, *self._graph.walk(path, len(self._graph.edges))}

    def broken_links(self) -> list[tuple[str, str]]:
        """List the links that lead to no memory: each one's source, and its target as written."""
        return list(self._graph.broken)

    def asset_links(self) -> list[tuple[str, str]]:
        """List the links to files that are not memories: each one's source, and a path that it may name."""
        return list(self._graph.assets)

    def locate(self, source: str, target: str, kind: str) -> str | None:
        """Return the memory that a link in `source` names, or None. `kind` is `link`, `wiki` or `field`."""
        return graph.locate(self.index, source, target, kind)

    def has_links(self) -> bool:
        """Tell whether any memory may have a link."""
        return self.index.has(facet("@links", True))

    def redirected_links(self, changed: graph.Changed) -> list[tuple[str, str, str, str]]:
        """Find the wikilinks that a change leads to another memory: each one's source, text, old and new target."""
        return list(graph.redirected(self.index, changed))

    # Similarity

    def similar(self, path: str) -> list[Similar]:
        """List the current memories in the same namespace that may duplicate or contradict one."""
        least = (WITH_VECTORS if self.embeddings else BY_WORDS).duplicate
        return [self._to_similar(other, value) for value, other in self._closest(path) if value >= least]

    def _closest(self, path: str) -> list[tuple[float, int]]:
        """Return the similarity and the row of the memories that are most like one, best first."""
        row = self.index.row(path)
        if row is None:
            return []
        among = Selection({"namespace": Ref.of(path).namespace}).without(Traits(types=meta.RECORD_TYPES))
        owner = ownership.owner_of(path, self.index.stored(row).note.fields)
        among = among.having(Traits(owners=("", owner)))  # Two people may each say the same, or the opposite.
        return Similarity(self.index, self.embeddings).closest(row, self._mask(among))[:_SIMILAR_SHOWN]

    def rivals(self, path: str) -> list[Rival]:
        """List the current decisions that may contradict or repeat a decision. Any other memory has none."""
        row = self.index.row(path)
        found = [] if row is None else boosts.rivals(self.index, row)
        return [Rival(self._to_similar(one.row, one.similarity), one.is_later) for one in found]

    def compare_later(self, selection: Selection) -> Callable[[], Comparison]:
        """Return a function that compares the selected memories with each other.

        Comparing takes long, so call the function after the snapshot's block, when searches can go on.
        """
        index = self.index
        embeddings = self.embeddings
        lock = self._catalogue.lock
        rows = np.flatnonzero(self._mask(selection))
        vectors = embeddings.of_notes(index, rows) if embeddings and len(rows) else None

        def notes() -> Iterator[Note]:
            for row in rows.tolist():
                with lock:  # A row never changes, so it can be read after the snapshot.
                    note = index.stored(row).note
                yield note

        return lambda: Comparison(list(notes()), vectors, embeddings)

    def health(self) -> Health:
        """Return the counts and faults of the index."""
        catalogue = self._catalogue
        in_memory = len(self.index.live_rows(self.index.overlay))
        return Health(
            saved=len(self.index.rows) - in_memory,
            in_memory=in_memory,
            waiting=len(catalogue.pending.unread),
            skipped=dict(catalogue.skipped),
            has_faulty_files=bool(catalogue.faults()),
            cache_fault=self._cache_fault,
            watcher=self._watcher_state,
        )

    @property
    def _graph(self) -> LinkGraph:
        return LinkGraph.of(self.index)

    def _path(self, row: int) -> str:
        return self.index.table.paths[row]

    def _rows(self, selection: Selection) -> list[int]:
        rows: list[int] = np.flatnonzero(self._mask(selection)).tolist()
        return rows

    def _rows_by_name(self, selection: Selection) -> list[int]:
        """List the selected rows, sorted by namespace and key."""
        return sorted(self._rows(selection), key=lambda row: self._path(row).removesuffix(".md").split("/"))

    def _mask(self, selection: Selection) -> Array:
        """Return a mask of the selected rows, and add a warning for each namespace that does not exist."""
        passing = filters.mask(self.index, selection.filters, self.store)
        warnings = namespace_warnings(selection.filters, self.index.namespaces)
        self.warnings += [warning for warning in warnings if warning not in self.warnings]
        for traits in selection.required:
            passing &= self._having(traits)
        for traits in selection.excluded:
            passing &= ~self._having(traits)
        return passing

    def _having(self, traits: Traits) -> Array:
        """Return a mask of the rows that have any of the traits."""
        named = {"@type": traits.types, "@tag": traits.tags, "@folder": traits.folders, "@status": traits.statuses}
        named["@owner"] = traits.owners
        facets = [facet(name, value) for name, values in named.items() for value in values]
        if traits.is_about_code:
            facets += [facet("@about", "."), facet("@checks", True)]  # Every path is under the project's root.
        if traits.is_disputed:
            facets.append(facet("@disputed", True))
        if traits.is_superseded:
            facets.append(facet("@superseded", True))
        if traits.is_bare_entity:
            facets.append(facet("@bare_entity", True))
        return self.index.having(facets)

    def _to_similar(self, row: int, value: float) -> Similar:
        """Describe a row as a `Similar` with this similarity."""
        note = self.index.stored(row).note
        text = " ".join(searchable_body(note)[: _EXCERPT_LENGTH * 4].split())
        excerpt = text if len(text) <= _EXCERPT_LENGTH else text[:_EXCERPT_LENGTH] + "…"
        namespace, key = Ref.of(note.path)
        return Similar(key, namespace, value, excerpt)
