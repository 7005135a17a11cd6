"""Adding, weighing and removing typed links."""

from okf.core import edges
from okf.core.change import Change, write
from okf.core.context import Context
from okf.errors import NotFound
from okf.features.graph import entities
from okf.format import links, meta, schema
from okf.format.text import fold_name
from okf.store.keys import Ref
from okf.types import Stored


def link(
    context: Context, source: str, target: str, *, type: str | None, strength: float | None, namespace: str | None
) -> Stored:
    start = entities.source_end(context, source, namespace)
    end = entities.target_end(context, target, start.ref.namespace)
    if start.new_entity and end.new_entity and fold_name(start.ref.path) == fold_name(end.ref.path):
        end = start

    def plan(change: Change) -> None:
        # A plain link between a memory and an unknown name is more likely a wrong key than a relation.
        if type or (entities.is_entity(change, start) and entities.is_entity(change, end)):
            entities.make(change, start)
            entities.make(change, end)
        for one in (start, end):
            if one.new_entity and not change.peek(one.ref):
                raise NotFound(f"{change.store.not_found(one.ref)} To relate it as an entity, give the link a type.")
        change.require(start.ref)
        other = edges.other(change, start.ref, f"{end.ref.namespace}:{end.ref.key}")
        edges.link(change, start.ref, [edges.Wanted(other, type, strength)])

    return write(context, start.ref, plan)


def reweight(context: Context, source: Ref, target: Ref, strength: float) -> Stored:
    context.store.require(source)
    with context.search.snapshot() as snapshot:
        between = [edge for edge in snapshot.edges(source.path) if edge.other_end(source.path) == target.path]
    if not between:
        raise NotFound(f"No edge joins {source} and {target}. Add a link first.")

    def plan(change: Change) -> None:
        for edge in between:
            change.require(Ref.of(edge.source))
            wanted = edges.Wanted(Ref.of(edge.target), edge.type, strength, implied=not edge.explicit)
            edges.link(change, Ref.of(edge.source), [wanted])

    return write(context, source, plan)


def unlink(context: Context, source: Ref, target: Ref, type: str | None) -> Stored:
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
