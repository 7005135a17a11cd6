"""Questions about how memories connect."""

from dataclasses import replace
from typing import TypeVar

from okf.core import results
from okf.core.context import Context
from okf.errors import InvalidInput
from okf.features.graph import entities
from okf.format import meta
from okf.format.text import nfc
from okf.search.snapshot import Snapshot
from okf.search.values import EVERYTHING, Selection
from okf.store.keys import DEFAULT_NAMESPACE, Ref
from okf.types import DIRECTIONS, Entity, Neighbour, Node, Page, Relation, Results

T = TypeVar("T")


def relations(
    context: Context, ref: Ref | None, *, type: str | None, direction: str, namespace: str | None
) -> Results[Relation]:
    """The edges of one memory; without one, all edges, or all that start in `namespace`."""
    if direction not in DIRECTIONS:
        raise InvalidInput(f"Invalid direction {direction!r}. Use one of {', '.join(DIRECTIONS)}.")
    if ref:
        context.store.require(ref)
    with context.search.snapshot() as snapshot:
        found = snapshot.edges(ref.path if ref else None)
    if ref is None:
        found = [edge for edge in found if namespace in (None, Ref.of(edge.source).namespace)]
    elif direction == "out":
        found = [edge for edge in found if edge.source == ref.path]
    elif direction == "in":
        found = [edge for edge in found if edge.target == ref.path]
    if type:
        found = [edge for edge in found if edge.type.casefold() == type.casefold()]
    return Results((edge.relation() for edge in found), snapshot.warnings)


def neighbours(context: Context, ref: Ref, *, depth: int, min_strength: float) -> Results[Neighbour]:
    if not isinstance(depth, int) or depth < 1:
        raise InvalidInput(f"Invalid depth {depth!r}. Use a whole number from 1.")
    context.store.require(ref)
    with context.search.snapshot() as snapshot:
        return Results(snapshot.neighbours(ref.path, depth=depth, min_strength=min_strength), snapshot.warnings)


def entity(context: Context, name: str, namespace: str | None) -> Entity:
    own_path = nfc(f"{namespace or DEFAULT_NAMESPACE}/{name.removesuffix('.md')}.md")
    with context.search.snapshot() as snapshot:
        named = None if snapshot.note(own_path) else entities.find_in(snapshot, name, namespace or DEFAULT_NAMESPACE)
        own_path = named.path if named else own_path
        note = snapshot.note(own_path)
        paths = snapshot.paths(Selection({"entity": [name], "namespace": namespace}))
        is_entity = note is not None and meta.concept_type(note.fields) == meta.ENTITY_TYPE
        mentions = [_node(snapshot, path) for path in paths if path != own_path or not is_entity]
        found = dict.fromkeys(edge for path in (own_path, *paths) for edge in snapshot.edges(path))
    memory = results.memory(note, context.store) if note else None
    return Entity(name, memory, mentions, [edge.relation() for edge in found], snapshot.warnings)


def page(context: Context, *, offset: int, limit: int, namespace: str | None) -> Page:
    check_page(offset, limit)
    with context.search.snapshot() as snapshot:
        paths = {path for path in snapshot.paths(EVERYTHING) if namespace in (None, Ref.of(path).namespace)}
        ordered = sorted(paths, key=lambda path: (-snapshot.count_edges(path), path))
        shown = ordered[offset : offset + limit]
        leaving = [edge for path in shown for edge in snapshot.edges(path) if edge.source == path]
        sizes = _component_sizes(snapshot, paths)
        return Page(
            nodes=[_node(snapshot, path) for path in shown],
            relations=[edge.relation() for edge in leaving],
            next_offset=offset + limit if offset + limit < len(paths) else None,
            total_nodes=len(paths),
            total_relations=sum(edge.source in paths for edge in snapshot.edges()),
            orphans=sum(snapshot.count_edges(path) == 0 for path in paths),
            components=len(sizes),
            largest_component=max(sizes, default=0),
            warnings=snapshot.warnings,
        )


def check_page(offset: int, limit: int) -> None:
    if offset < 0 or limit < 1:
        raise InvalidInput("The offset is 0 or more, and the limit 1 or more.")


def default_view(key: str | None, *, depth: int, type: str | None, direction: str) -> str:
    """The view that a query's other arguments suggest."""
    if type or direction != "both":
        return "relations"
    if depth > 1:
        return "neighbours"
    return "entity" if key else "graph"


def part_of(whole: Results[T], offset: int, limit: int) -> Results[T]:
    return Results(whole[offset : offset + limit], whole.warnings, whole.total)


def part_of_entity(whole: Entity, offset: int, limit: int) -> Entity:
    end = offset + limit
    warnings = list(whole.warnings)
    if max(len(whole.mentions), len(whole.relations)) > end:
        warnings.append(f"There is more from offset {end}.")
    return replace(whole, mentions=whole.mentions[offset:end], relations=whole.relations[offset:end], warnings=warnings)


def _node(snapshot: Snapshot, path: str) -> Node:
    namespace, key = Ref.of(path)
    note = snapshot.note(path)
    fields = note.fields if note else {}
    title = meta.title(fields, key)
    return Node(key, namespace, title, meta.concept_type(fields), meta.status(fields), snapshot.count_edges(path))


def _component_sizes(snapshot: Snapshot, paths: set[str]) -> list[int]:
    unseen = set(paths)
    sizes = []
    while unseen:
        members = snapshot.component(unseen.pop()) & paths
        unseen -= members
        sizes.append(len(members))
    return sizes
