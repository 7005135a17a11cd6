"""Resolve the links between the live notes of an index, and walk the graph that they form."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping

from okf import call
from okf.format import links, meta, ownership
from okf.format.links import StatedLink
from okf.format.text import fold_name, nfc
from okf.search import filters
from okf.search.entries import facet
from okf.search.index import Index
from okf.search.values import Edge
from okf.store.keys import Ref
from okf.types import Neighbour

Changed = Mapping[str, frozenset[str] | None]  # by path, the titles of a note; None if it is gone
_NO_CHANGES: Changed = {}


def locate(index: Index, source: str, target: str, kind: str, changed: Changed = _NO_CHANGES) -> str | None:
    """Find the memory that a link names, if there is one. The `changed` notes take the place of the index's."""

    def exact(path: str) -> str | None:
        path = nfc(path)  # A link is text from a note, which may be in any Unicode form.
        exists = changed[path] is not None if path in changed else index.row(path) is not None
        return path if exists else None

    def loose(name: str) -> list[str]:
        by_name = index.derived("names", lambda: _by_name(index))
        same_name = [*by_name.get(fold_name(posixpath.basename(name)), ()), *changed]
        ending = "/" + fold_name(name)
        found = [path for path in same_name if fold_name(path).endswith(ending) and exact(path)]
        return found or _by_title(index, target, changed)

    if kind == "wiki":
        return links.resolve_wikilink(source, links.wikilink_file_name(target), exact=exact, loose=loose)
    paths = [links.locate(source, target)] if kind == "link" else links.candidates(source, target)
    return next(filter(None, map(exact, paths)), None)


def _by_title(index: Index, name: str, changed: Changed) -> list[str]:
    """List the paths of the notes that have a name as their title or alias, with the `changed` notes applied."""
    is_named = index.having(facet(key, name) for key in links.NAMING_FIELDS)
    (rows,) = (is_named & index.live).nonzero()
    paths = [path for path in (nfc(index.table.paths[row]) for row in rows) if path not in changed]
    return paths + [path for path, titles in changed.items() if titles and fold_name(name.strip()) in titles]


def redirected(index: Index, changed: Changed) -> Iterator[tuple[str, str, str, str]]:
    """Find the wikilinks that a change leads to another memory: each one's source, text, old and new target."""
    by_name: dict[str, dict[str, frozenset[str] | None]] = defaultdict(dict)
    for path, titles in changed.items():
        old_titles = () if index.row(path) is None else links.note_titles(index.note(path).fields)
        for name in (path, *old_titles, *(titles or ())):
            by_name[fold_name(links.last_name(name))][path] = titles
    is_linking = index.having(facet("@wikilink", name) for name in by_name) & index.live
    for row in is_linking.nonzero()[0].tolist():
        source = index.table.paths[row]
        for target in dict.fromkeys(link.target for link in index.links(row) if link.kind == "wiki"):
            namesakes = by_name.get(fold_name(links.last_name(target)))
            old = locate(index, source, target, "wiki") if namesakes else None
            new = locate(index, source, target, "wiki", namesakes) if namesakes else None
            if old and new and old != new:
                yield source, target, old, new


def _by_name(index: Index) -> dict[str, list[str]]:
    """Group the paths of all notes by their folded file name."""
    found = defaultdict(list)
    for path in index.rows:
        found[fold_name(posixpath.basename(path))].append(nfc(path))
    return found


def outgoing(index: Index, row: int) -> Iterator[tuple[StatedLink, str | None]]:
    """Yield each of a note's links with the path of the memory that it names, or with None."""
    source = index.table.paths[row]
    for link in index.links(row):
        yield link, locate(index, source, link.target, link.kind)


class LinkGraph:
    """The links between notes that the caller may see. Get one with `LinkGraph.of`."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self.broken: list[tuple[str, str]] = []
        self.assets: list[tuple[str, str]] = []  # links to other files
        self.edges: list[Edge] = []
        hidden = filters.hidden_from_caller(index)
        self._hidden = set() if hidden is None else {index.table.paths[row] for row in hidden.nonzero()[0]}
        for row in index.select(facet("@links", True)):
            if index.table.paths[row] not in self._hidden:
                self._add_links_of(row)
        # Two files whose names differ only in Unicode form have one path, and may state the same edge.
        self.edges = sorted({(edge.source, edge.target, edge.type): edge for edge in self.edges}.values())
        self.touching: dict[str, list[Edge]] = {}
        for edge in self.edges:
            self.touching.setdefault(edge.source, []).append(edge)
            self.touching.setdefault(edge.target, []).append(edge)

    def _add_links_of(self, row: int) -> None:
        """Add a note's links to the edges, or to the broken links and the links to other files."""
        source = self._index.table.paths[row]
        stated: dict[tuple[str, str], StatedLink] = {}  # by target and type; the last one counts
        weights: dict[tuple[str | None, str], float] = {}
        for link, target in outgoing(self._index, row):
            if link.kind == "weight":
                weights[target, link.type] = link.strength
            elif not target:
                if link.type != ownership.RECORDED_IN:
                    self._add_unresolved(source, link)
            elif target != source and target not in self._hidden:
                stated[target, link.type] = link
        for (target, link_type), link in stated.items():
            strength = weights.get((target, link_type), link.strength)
            self.edges.append(Edge(source, target, link_type, strength, explicit=link.kind == "typed"))

    def _add_unresolved(self, source: str, link: StatedLink) -> None:
        """Record a link that leads to no memory, as broken or as a link to another kind of file."""
        if link.kind == "wiki" or links.names_memory(source, link.target):
            self.broken.append((source, link.target))
        else:  # The target is as its author typed it, in any Unicode form.
            self.assets += [(source, nfc(path)) for path in links.candidates(source, link.target)]

    @staticmethod
    def of(index: Index) -> "LinkGraph":
        """Return the graph of an index. It is built once for each caller and each state of the index."""
        return index.derived(("graph", call.person()), lambda: LinkGraph(index))

    def around(self, path: str) -> Iterator[tuple[str, Edge]]:
        """Yield each neighbour of a memory with the edge to it, the strongest first."""
        for edge in sorted(self.touching.get(path, ()), key=lambda edge: -edge.strength):
            yield edge.other_end(path), edge

    def neighbour(self, path: str, depth: int, edge: Edge) -> Neighbour:
        """Describe a memory that an edge has reached as a `Neighbour`."""
        namespace, key = Ref.of(path)
        title = meta.title(self._index.note(path).fields, key)
        return Neighbour(key, namespace, title, depth, edge.relation())

    def walk(self, start: str, depth: int, min_strength: float = 0) -> dict[str, tuple[int, Edge]]:
        """Find the memories within `depth` edges either way, each with its distance and the edge that reached it."""
        reached: dict[str, tuple[int, Edge]] = {}
        frontier = [start]
        distance = 1
        while frontier and distance <= depth:
            next_frontier = []
            for path in frontier:
                for other, edge in self.around(path):
                    if other != start and other not in reached and edge.strength >= min_strength:
                        reached[other] = distance, edge
                        next_frontier.append(other)
            frontier = next_frontier
            distance += 1
        return reached
