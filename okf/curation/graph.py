"""Typed links and entities, and questions about how memories connect."""

import re
from dataclasses import replace
from typing import NamedTuple, TypeVar

from okf import call
from okf.core import documents, edges, results
from okf.core.change import Change, write
from okf.core.context import Context
from okf.core.routing import Router
from okf.debug import suppress
from okf.errors import InvalidInput, NotFound
from okf.format import links, meta, schema
from okf.format.text import fold_name, nfc
from okf.reports import Entity, Node, Page
from okf.search.snapshot import Snapshot
from okf.search.values import EVERYTHING, Selection, Traits
from okf.store.keys import DEFAULT_NAMESPACE, Ref, check_namespace, portable_ref
from okf.types import DIRECTIONS, VIEWS, Neighbour, Relation, Results, Stored

# Finding the ends of a link by the names that people give. An entity with no memory gets an empty one for its links.

_SHORTEST_TYPO = 3  # characters
_TWO_TYPOS = 8  # characters, from which a name may be two edits from its key


class _End(NamedTuple):
    """One end of a link that is to be added."""

    ref: Ref
    new_entity: str | None = None  # its name, if its memory is still to be made


def find_entity(context: Context, name: str, namespace: str | None) -> Ref | None:
    """Return the memory with this key in any case, or the one that has the name as its title and as an entity."""
    with suppress(InvalidInput):
        ref = Ref.parse(name, namespace)
        if _exists(context, ref):
            return ref
    if not isinstance(name, str):
        return None
    with context.search.snapshot() as snapshot:
        return _find_by_name(snapshot, name, check_namespace(namespace))


def _exists(context: Context, ref: Ref) -> bool:
    """Tell whether a memory exists in exactly this spelling.

    macOS and Windows would open `Alice` for `ALICE`, which a link must not name.
    """
    context.store.settle()
    return context.store.read_exact(ref.path) is not None


def _find_by_name(snapshot: Snapshot, name: str, namespace: str) -> Ref | None:
    """Look a name up in the index, as a key in any case or as an entity's title."""
    wanted = fold_name(name.strip())
    for ref in map(Ref.of, snapshot.paths(EVERYTHING)):
        if ref.namespace == namespace and fold_name(ref.key) == wanted:
            return ref
    for note in snapshot.find(Selection({"entity": [name]})):
        if Ref.of(note.path).namespace == namespace and fold_name(meta.text(note.fields.get("title"))) == wanted:
            return Ref.of(note.path)
    return None


def link_target(context: Context, name: str, namespace: str) -> Ref:
    """Return the memory that a key, `namespace:key` or an entity's name stands for."""
    with suppress(InvalidInput):
        ref = Ref.named(name, namespace)
        if _exists(context, ref):
            return ref
    return find_entity(context, name, namespace) or Ref.named(name, namespace)


def _source_end(context: Context, name: str, namespace: str | None) -> _End:
    """Return the start of a link: a memory, or a new entity."""
    known = find_entity(context, name, namespace)
    if known:
        return _End(known)
    return _new_entity_end(context, name, check_namespace(namespace)) or _End(Ref.parse(name, namespace))


def _target_end(context: Context, name: str, namespace: str) -> _End:
    """Return the end of a link: a memory, or a new entity."""
    with suppress(InvalidInput):
        ref = link_target(context, name, namespace)
        if _exists(context, ref):
            return _End(ref)
    return _new_entity_end(context, name, namespace) or _End(Ref.named(name, namespace))


def _new_entity_end(context: Context, name: str, namespace: str) -> _End | None:
    """Return a new entity of this name, or None if the name is more likely the key of a missing memory."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        return None
    name = name.strip()
    ref = Ref(namespace, portable_ref(name, None).key)
    with context.search.snapshot() as snapshot:
        if snapshot.count(Selection({"entity": [name]})):
            return _End(ref, name)
        others = snapshot.paths(EVERYTHING.without(Traits(types=(meta.ENTITY_TYPE,))))
    if _has_the_form_of_a_key(name) or _is_known_key(context, ref, others):
        return None
    meant = _key_with_typo(name, [Ref.of(path).key for path in others if Ref.of(path).namespace == namespace])
    if meant:
        raise NotFound(f"No memory {ref}. Did you mean {meant!r}? If not, store {name!r} first.")
    return _End(ref, name)


def _has_the_form_of_a_key(name: str) -> bool:
    """Tell whether a name looks like `db/engine` or `team:Rota`, and not like `CI/CD` or `std::map`."""
    return name.endswith(".md") or bool(re.match(r"[^\sA-Z/:]*(/|:[^\s:])", name))


def _is_known_key(context: Context, ref: Ref, paths: list[str]) -> bool:
    """Tell whether a memory has this key in another namespace or vault, or once had it here."""
    store = context.store
    if any(Ref.of(path).key == ref.key for path in paths) or store.other_holders(ref):
        return True
    return bool(store.tracked.omitted([ref.path]) or store.history.previous(ref.path, None, store.tracked.branch()))


def _key_with_typo(name: str, keys: list[str]) -> str | None:
    """Return a key of which the name may be a mistyping."""
    from rapidfuzz.distance import OSA

    if len(name) < _SHORTEST_TYPO:
        return None
    edits = 2 if len(name) >= _TWO_TYPOS else 1
    close = (key for key in keys if key[0] == name[0] and OSA.distance(name, key, score_cutoff=edits) <= edits)
    return next(close, None)


def is_entity(change: Change, end: _End) -> bool:
    """Tell whether the end of a link is an entity, stored or new."""
    document = change.peek(end.ref)
    return meta.concept_type(document.fields) == meta.ENTITY_TYPE if document else end.new_entity is not None


def _make_entity(change: Change, end: _End) -> None:
    """Store an empty memory for a new entity, and warn of it."""
    if end.new_entity is None or change.peek(end.ref):
        return
    with change.draft(end.ref) as draft:
        draft.set_content("")
        title = None if end.new_entity == end.ref.key.rpartition("/")[2] else end.new_entity
        draft.set_fields({"type": meta.ENTITY_TYPE, "title": title, schema.ENTITIES: [end.new_entity]})
    change.notices.append(f"{end.ref} had no memory, and is now stored as an entity. Delete it if that was not meant.")


# Adding, weighing and removing typed links


def link(
    context: Context, source: str, target: str, *, type: str | None, strength: float | None, namespace: str | None
) -> Stored:
    """Add a typed link, and first any entity that it needs."""
    start = _source_end(context, source, namespace)
    end = _target_end(context, target, start.ref.namespace)
    if start.new_entity and end.new_entity and fold_name(start.ref.path) == fold_name(end.ref.path):
        end = start

    def plan(change: Change) -> None:
        # A plain link between a memory and an unknown name is more likely a wrong key than a relation.
        if type or (is_entity(change, start) and is_entity(change, end)):
            _make_entity(change, start)
            _make_entity(change, end)
        for one in (start, end):
            if one.new_entity and not change.peek(one.ref):
                raise NotFound(f"{change.store.not_found(one.ref)} To relate it as an entity, give the link a type.")
        change.require(start.ref)
        other = edges.require_target(change, start.ref, f"{end.ref.namespace}:{end.ref.key}")
        edges.link(change, start.ref, [edges.NewLink(other, type, strength)])

    return write(context, start.ref, plan)


def reweight(context: Context, source: Ref, target: Ref, strength: float) -> Stored:
    """Set the strength of every edge between two memories."""
    context.store.require(source)
    with context.search.snapshot() as snapshot:
        between = [edge for edge in snapshot.edges(source.path) if edge.other_end(source.path) == target.path]
    if not between:
        raise NotFound(f"No edge joins {source} and {target}. Add a link first.")

    def plan(change: Change) -> None:
        for edge in between:
            change.require(Ref.of(edge.source))
            wanted = edges.NewLink(Ref.of(edge.target), edge.type, strength, implied=not edge.explicit)
            edges.link(change, Ref.of(edge.source), [wanted])

    return write(context, source, plan)


def unlink(context: Context, source: Ref, target: Ref, type: str | None) -> Stored:
    """Remove the typed links from one memory to another."""

    def is_unwanted(entry: object) -> bool:
        if not isinstance(entry, dict):
            return False
        return edges.points_at(source, entry, target) and type in (None, links.link_type(entry))

    def plan(change: Change) -> None:
        entries = meta.listed(change.require(source).fields.get(schema.LINKS))
        if not any(map(is_unwanted, entries)):
            raise NotFound(f"{source} has no {type or 'typed'} link to {target}. Edit out a link in its text.")
        with change.draft(source) as draft:
            draft.keep(schema.LINKS, [entry for entry in entries if not is_unwanted(entry)])

    return write(context, source, plan)


# Questions about how memories connect

T = TypeVar("T")


def relations(
    context: Context, ref: Ref | None, *, type: str | None, direction: str, namespace: str | None
) -> Results[Relation]:
    """Return the edges of one memory. Without one, return all edges, or all that start in `namespace`."""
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
    """Gather a name's own memory, the memories that mention it, and their edges."""
    own_path = nfc(f"{namespace or DEFAULT_NAMESPACE}/{name.removesuffix('.md')}.md")
    with context.search.snapshot() as snapshot:
        named = None if snapshot.note(own_path) else _find_by_name(snapshot, name, namespace or DEFAULT_NAMESPACE)
        own_path = named.path if named else own_path
        note = snapshot.note(own_path)
        paths = snapshot.paths(Selection({"entity": [name], "namespace": namespace}))
        is_entity = note is not None and meta.concept_type(note.fields) == meta.ENTITY_TYPE
        mentions = [_node(snapshot, path) for path in paths if path != own_path or not is_entity]
        found = dict.fromkeys(edge for path in (own_path, *paths) for edge in snapshot.edges(path))
    memory = results.memory(note, context.store) if note else None
    return Entity(name, memory, mentions, [edge.relation() for edge in found], snapshot.warnings)


def page(context: Context, *, offset: int, limit: int, namespace: str | None) -> Page:
    """Return one page of the whole graph, the best connected memories first."""
    _check_page(offset, limit)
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


def _check_page(offset: int, limit: int) -> None:
    if offset < 0 or limit < 1:
        raise InvalidInput("The offset is 0 or more, and the limit 1 or more.")


def _default_view(key: str | None, *, depth: int, type: str | None, direction: str) -> str:
    """Return the view that a query's other arguments suggest."""
    if type or direction != "both":
        return "relations"
    if depth > 1:
        return "neighbours"
    return "entity" if key else "graph"


def _page_of(whole: Results[T], offset: int, limit: int) -> Results[T]:
    return Results(whole[offset : offset + limit], whole.warnings, whole.total)


def _page_of_entity(whole: Entity, offset: int, limit: int) -> Entity:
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
    """Return the size of each connected group of these memories."""
    unseen = set(paths)
    sizes = []
    while unseen:
        members = snapshot.component(unseen.pop()) & paths
        unseen -= members
        sizes.append(len(members))
    return sizes


# `vault.graph`


@call.public
class Graph:
    """Typed links, and questions about how memories connect. Get one as `vault.graph`."""

    def __init__(self, router: Router) -> None:
        self._router = router

    def link(
        self,
        source: str,
        target: str,
        *,
        type: str | None = None,
        strength: float | None = None,
        namespace: str | None = None,
    ) -> Stored:
        """Add the link `source --type--> target`, or set its strength.

        Either end may be an entity with no memory, such as `Alice`. It gets an empty memory of the type `Entity`.
        To relate a new entity to an ordinary memory, give a `type`.

        Args:
            source: The key of the memory that gets the link, or an entity's name.
            target: A key, `namespace:key`, or an entity's name.
            type: Such as `depends_on`. By default `related_to`.
            strength: From 0 to 1. By default 0.7.
            namespace: The source's.

        Returns:
            The source.

        Raises:
            NotFound: A memory is missing, and its name looks like a key, or like a slip for one.
            InvalidInput: The two are one, or are in different vaults, or the strength is out of range.
        """
        context = self._context_of(source, namespace)
        return link(context, source, target, type=type, strength=strength, namespace=namespace)

    def reweight(self, source: str, target: str, strength: float, *, namespace: str | None = None) -> Stored:
        """Set the strength of every edge between two memories, both ways.

        Args:
            source: A key.
            target: A key, or `namespace:key`.
            strength: From 0 to 1.
            namespace: The source's.

        Returns:
            The source.

        Raises:
            NotFound: The source is missing, or no edge joins the two.
        """
        context, ref = self._route_named(source, namespace)
        return reweight(context, ref, link_target(context, target, ref.namespace), strength)

    def unlink(self, source: str, target: str, *, type: str | None = None, namespace: str | None = None) -> Stored:
        """Remove the typed links from one memory to another. A link in its text stays.

        Args:
            source: The key of the memory that has the links.
            target: A key, or `namespace:key`.
            type: Only links of this type. By default, all.
            namespace: The source's.

        Returns:
            The source.

        Raises:
            NotFound: The source is missing, or has no such link.
        """
        context, ref = self._route_named(source, namespace)
        return unlink(context, ref, link_target(context, target, ref.namespace), type)

    def backlinks(self, key: str, *, namespace: str | None = None) -> Results[Relation]:
        """List the edges that lead to a memory.

        Args:
            key: The memory.
            namespace: By default `default`.

        Returns:
            The edges, the strongest first.

        Raises:
            NotFound: There is no such memory.
        """
        return self.relations(key, direction="in", namespace=namespace)

    def relations(
        self, key: str | None = None, *, type: str | None = None, direction: str = "both", namespace: str | None = None
    ) -> Results[Relation]:
        """List the edges of one memory, or all edges.

        Args:
            key: The memory. Without one, every edge.
            type: Only edges of this type.
            direction: `both`, `out` or `in`, as seen from the memory.
            namespace: The memory's. Without a key, only the edges that start there.

        Returns:
            The edges. Those of one memory come strongest first.

        Raises:
            NotFound: There is no such memory.
            InvalidInput: The direction is unknown.
        """
        context, ref = (self._router.default(), None) if key is None else self._route_named(key, namespace)
        return relations(context, ref, type=type, direction=direction, namespace=namespace)

    def neighbours(
        self, key: str, *, depth: int = 1, min_strength: float = 0, namespace: str | None = None
    ) -> Results[Neighbour]:
        """List the memories within some edges of one, either way.

        Args:
            key: The memory.
            depth: How many edges away, at most.
            min_strength: Follow only edges that are this strong.
            namespace: By default `default`.

        Returns:
            The neighbours, the nearest first.

        Raises:
            NotFound: There is no such memory.
            InvalidInput: The depth is less than 1.
        """
        context, ref = self._route_named(key, namespace)
        return neighbours(context, ref, depth=depth, min_strength=min_strength)

    def entity(self, name: str, *, namespace: str | None = None) -> Entity:
        """Gather all about a memory, or about a name that memories list in `entities`.

        Args:
            name: A key, or an entity's name.
            namespace: Only this one. By default, mentions in all and the key in `default`.

        Returns:
            Its memory, mentions and relations, which are empty for a name that nothing knows.

        Raises:
            StorageError: The index cannot be read.
        """
        return entity(self._router.default(), name, namespace)

    def page(self, *, offset: int = 0, limit: int = 50, namespace: str | None = None) -> Page:
        """Read the whole graph a page at a time, the best connected memories first.

        Args:
            offset: Where the page starts, as in the last page's `next_offset`.
            limit: The most memories on it.
            namespace: Only this one. By default, all.

        Returns:
            Its memories with the edges that leave them, and counts of the whole graph.

        Raises:
            InvalidInput: The offset is negative, or the limit is less than 1.
        """
        return page(self._router.default(), offset=offset, limit=limit, namespace=namespace)

    def query(
        self,
        key: str | None = None,
        *,
        view: str | None = None,
        depth: int = 1,
        type: str | None = None,
        direction: str = "both",
        offset: int = 0,
        limit: int = 50,
        namespace: str | None = None,
    ) -> Entity | Page | Results[Relation] | Results[Neighbour]:
        """Ask any of the questions above, and page the answer, as `okf graph` does.

        Args:
            key: A key, or an entity's name.
            view: `entity`, `neighbours`, `relations`, `backlinks` or `graph`. By default, what the rest suggests.
            depth: For `neighbours`.
            type: For `relations` and `backlinks`.
            direction: For `relations`: `both`, `out` or `in`.
            offset: Where the page starts.
            limit: The most results.
            namespace: The key's. Without a key, only this one.

        Returns:
            What the view's own method returns. For `graph`, that is `page`.

        Raises:
            NotFound: The view needs a memory, and there is none.
            InvalidInput: The view needs a key, or an argument is out of range.
        """
        _check_page(offset, limit)
        view = view or _default_view(key, depth=depth, type=type, direction=direction)
        if view == "graph":
            return self.page(offset=offset, limit=limit, namespace=namespace)
        if view == "relations":
            return _page_of(self.relations(key, type=type, direction=direction, namespace=namespace), offset, limit)
        if not key:
            raise InvalidInput(f"The {view} view needs a key.")
        if view == "entity":
            return _page_of_entity(self.entity(key, namespace=namespace), offset, limit)
        if view == "neighbours":
            return _page_of(self.neighbours(key, depth=depth, namespace=namespace), offset, limit)
        if view == "backlinks":
            return _page_of(self.relations(key, type=type, direction="in", namespace=namespace), offset, limit)
        raise InvalidInput(f"Invalid view {view!r}. Use one of {', '.join(VIEWS)}.")

    def _route_named(self, name: str, namespace: str | None) -> tuple[Context, Ref]:
        """Route a call to the memory that a key or an entity's name stands for."""
        context = self._context_of(name, namespace)
        return context, find_entity(context, name, namespace) or Ref.parse(name, namespace)

    def _context_of(self, name: str, namespace: str | None) -> Context:
        """Route a call by a name, which need not be a valid key."""
        documents.refuse_write(self._router.default().vault, name, namespace)
        try:
            ref = Ref.parse(name, namespace)
        except InvalidInput:
            if not isinstance(name, str):
                raise
            ref = portable_ref(name, namespace)
        return self._router.to_existing(ref)
