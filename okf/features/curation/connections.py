"""The findings of a review that come from how similar memories are, and how they are linked."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from okf import call
from okf.format import meta, ownership
from okf.reports import Item
from okf.search.similarity import AT_ODDS, SAME, Comparison
from okf.search.values import Edge
from okf.store.keys import Ref

_NO_KNOWLEDGE = (*meta.RECORD_TYPES, ownership.FOCUS)
_NEIGHBOURS = 3
_LARGEST_DISPUTE = 3  # More statements that differ only in a word or two are a table, or come from a template.
_MOST_NAMED = 8
_SMALLEST_CLUSTER = 3
_LARGEST_CLUSTER = 12


class _Pair(NamedTuple):
    one: str
    two: str
    similarity: float


class Connections:
    """Memories are named by their paths. Records, such as handoffs, are left out."""

    def __init__(self, edges: list[Edge], comparison: Comparison) -> None:
        self._edges = edges
        self._comparison = comparison
        rows = {note.path: row for row, note in enumerate(comparison.notes)}
        types = {note.path: meta.concept_type(note.fields) for note in comparison.notes}
        self._rows = {path: rows[path] for path in sorted(rows) if types[path] not in _NO_KNOWLEDGE}
        self._owners = {note.path: ownership.owner_of(note.path, note.fields) for note in comparison.notes}
        self._linked = {frozenset((edge.source, edge.target)) for edge in edges}
        self._distilled: set[str] = set()  # conventions, and the memories that they came from
        for edge in edges:
            if edge.type == "derived_from" and types.get(edge.source) == "Convention":
                self._distilled.update((edge.source, edge.target))

    def problems(self) -> Iterator[tuple[str, Item]]:
        """Each finding after the name of its section."""
        first_of = {}  # One memory stands for its duplicates.
        for group in _groups(self._related[SAME]):
            first_of.update(dict.fromkeys(group, group[0]))
            yield "duplicates", self._group_item(group, "may duplicate {}")
        at_odds = [(first_of.get(one, one), first_of.get(two, two)) for one, two in self._related[AT_ODDS]]
        for group in _groups([(one, two) for one, two in at_odds if one != two]):
            if len(group) <= _LARGEST_DISPUTE:
                yield "contradictions", self._group_item(group, "may contradict {}")

    def suggestions(self, *, with_links: bool) -> Iterator[tuple[str, Item]]:
        pairs = [_Pair(one, two, self._similarity(one, two)) for one, two in self._nearest]
        pairs.sort(key=lambda pair: (-pair.similarity, pair.one, pair.two))
        found = {*self._related[SAME], *self._related[AT_ODDS]}
        for one, two, similarity in pairs:
            is_new = frozenset((one, two)) not in self._linked and (one, two) not in found
            if similarity >= self._comparison.related and is_new:
                yield "link_candidates", _item(one, "could link to {}", two, similarity=similarity)
        yield from self._clusters(pairs)
        yield from self._orphans(pairs)
        if with_links:
            yield from self._links()

    def _similarity(self, one: str, two: str) -> float:
        return self._comparison.between(self._rows[one], self._rows[two])

    @cached_property
    def _nearest(self) -> list[tuple[str, str]]:
        """Each memory with its nearest neighbours."""
        paths = {row: path for path, row in self._rows.items()}
        nearest = ((paths[one], paths[two]) for one, two in self._comparison.nearest(list(paths), _NEIGHBOURS))
        return sorted({(min(pair), max(pair)) for pair in nearest})

    @cached_property
    def _related(self) -> dict[str | None, list[tuple[str, str]]]:
        """Two people may each hold their own preference, and a convention repeats what it came from."""
        related = defaultdict(list)
        for one, two in self._nearest:
            call.stop_if_cancelled()
            if self._owners[one] == self._owners[two] and not {one, two} <= self._distilled:
                related[self._comparison.relation(self._rows[one], self._rows[two])].append((one, two))
        return related

    def _group_item(self, group: list[str], detail: str) -> Item:
        return _item(group[0], detail, *group[1:], similarity=min(self._similarity(group[0], two) for two in group[1:]))

    def _clusters(self, pairs: list[_Pair]) -> Iterator[tuple[str, Item]]:
        """A memory with those close to it, the largest groups first. Each memory is in one at most."""
        close: dict[str, list[str]] = defaultdict(list)
        for one, two, similarity in pairs:
            if similarity >= self._comparison.related and self._distilled.isdisjoint((one, two)):
                close[one].append(two)
                close[two].append(one)
        taken: set[str] = set()
        for centre in sorted(close, key=lambda path: (-len(close[path]), path)):
            if centre in taken:
                continue
            members = [path for path in (centre, *close[centre]) if path not in taken][:_LARGEST_CLUSTER]
            if len(members) >= _SMALLEST_CLUSTER:
                taken.update(members)
                yield "clusters", _item(centre, "could be distilled with {}", *members[1:])

    def _orphans(self, pairs: list[_Pair]) -> Iterator[tuple[str, Item]]:
        """Those with the closest neighbour come first, as the easiest to link."""
        nearest: dict[str, _Pair] = {}
        for one, two, similarity in pairs:
            nearest.setdefault(one, _Pair(one, two, similarity))
            nearest.setdefault(two, _Pair(two, one, similarity))
        linked = {path for ends in self._linked for path in ends}
        orphans = [nearest.get(path, _Pair(path, "", 0)) for path in self._rows if path not in linked]
        for path, neighbour, similarity in sorted(orphans, key=lambda pair: (-pair.similarity, pair.one)):
            if similarity:
                yield "orphans", _item(path, "no links; nearest is {}", neighbour, similarity=similarity)
            else:
                yield "orphans", _item(path, "no links")

    def _links(self) -> Iterator[tuple[str, Item]]:
        """The most doubtful first: strong links between memories that have little in common."""
        edges = [edge for edge in self._edges if edge.source in self._rows and edge.target in self._rows]
        similarities = {edge: self._similarity(edge.source, edge.target) for edge in edges}
        for edge in sorted(edges, key=lambda edge: similarities[edge] - edge.strength):
            detail = f"--{edge.type}--> {{}}, strength {edge.strength:g}"
            yield (
                "links",
                _item(edge.source, detail, edge.target, similarity=similarities[edge], strength=edge.strength),
            )


def _groups(pairs: list[tuple[str, str]]) -> list[list[str]]:
    """The memories that any chain of these pairs joins, the largest group first."""
    joined = defaultdict(list)
    for one, two in pairs:
        joined[one].append(two)
        joined[two].append(one)
    groups = []
    for start in list(joined):
        if start not in joined:
            continue
        group = set()
        pending = [start]
        while pending:
            group.add(pending[-1])
            pending += joined.pop(pending.pop(), ())
        groups.append(sorted(group))
    return sorted(groups, key=lambda group: (-len(group), group))


def _item(path: str, detail: str, *others: str, similarity: float | None = None, strength: float | None = None) -> Item:
    """The names of the others take the place of `{}` in the detail."""
    namespace, key = Ref.of(path)
    # A key with a colon, as a file may have, needs its namespace before it.
    names = [Ref.of(other).name_from("" if ":" in other else namespace) for other in others]
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    detail = detail.replace("{}", ", ".join(names[:_MOST_NAMED]) + more, 1)
    if similarity is not None:
        detail += f" (similarity {similarity:.2f})"
    return Item(key=key, namespace=namespace, detail=detail, others=names, similarity=similarity, strength=strength)
