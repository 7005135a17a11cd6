"""`vault.graph`"""

from okf import call
from okf.core import documents
from okf.core.context import Context
from okf.core.routing import Router
from okf.errors import InvalidInput
from okf.features.graph import editing, entities, questions
from okf.store.keys import Ref, portable_ref
from okf.types import VIEWS, Entity, Neighbour, Page, Relation, Results, Stored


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
        return editing.link(context, source, target, type=type, strength=strength, namespace=namespace)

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
        context, ref = self._named(source, namespace)
        return editing.reweight(context, ref, entities.target(context, target, ref.namespace), strength)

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
        context, ref = self._named(source, namespace)
        return editing.unlink(context, ref, entities.target(context, target, ref.namespace), type)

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
        context, ref = (self._router.default(), None) if key is None else self._named(key, namespace)
        return questions.relations(context, ref, type=type, direction=direction, namespace=namespace)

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
        context, ref = self._named(key, namespace)
        return questions.neighbours(context, ref, depth=depth, min_strength=min_strength)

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
        return questions.entity(self._router.default(), name, namespace)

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
        return questions.page(self._router.default(), offset=offset, limit=limit, namespace=namespace)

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
        questions.check_page(offset, limit)
        view = view or questions.default_view(key, depth=depth, type=type, direction=direction)
        if view == "graph":
            return self.page(offset=offset, limit=limit, namespace=namespace)
        if view == "relations":
            return questions.part_of(
                self.relations(key, type=type, direction=direction, namespace=namespace), offset, limit
            )
        if not key:
            raise InvalidInput(f"The {view} view needs a key.")
        if view == "entity":
            return questions.part_of_entity(self.entity(key, namespace=namespace), offset, limit)
        if view == "neighbours":
            return questions.part_of(self.neighbours(key, depth=depth, namespace=namespace), offset, limit)
        if view == "backlinks":
            return questions.part_of(self.relations(key, type=type, direction="in", namespace=namespace), offset, limit)
        raise InvalidInput(f"Invalid view {view!r}. Use one of {', '.join(VIEWS)}.")

    def _named(self, name: str, namespace: str | None) -> tuple[Context, Ref]:
        """By its key, or as an entity."""
        context = self._context_of(name, namespace)
        return context, entities.find(context, name, namespace) or Ref.parse(name, namespace)

    def _context_of(self, name: str, namespace: str | None) -> Context:
        documents.refuse_write(self._router.default().vault, name, namespace)
        try:
            ref = Ref.parse(name, namespace)
        except InvalidInput:
            if not isinstance(name, str):
                raise
            ref = portable_ref(name, namespace)
        return self._router.to_existing(ref)
