"""The ends of a relation, named as people name them. An entity with no memory gets an empty one to hold its links."""

import re
from contextlib import suppress
from typing import NamedTuple

from okf.core.change import Change
from okf.core.context import Context
from okf.errors import InvalidInput, NotFound
from okf.format import meta, schema
from okf.format.text import fold_name
from okf.search.snapshot import Snapshot
from okf.search.values import EVERYTHING, Selection, Traits
from okf.store.keys import Ref, check_namespace, portable_ref

_SHORTEST_TYPO = 3  # characters
_TWO_TYPOS = 8  # characters, from which a name may be two edits from its key


class End(NamedTuple):
    ref: Ref
    new_entity: str | None = None  # its name, if its memory is still to be made


def find(context: Context, name: str, namespace: str | None) -> Ref | None:
    """The memory with this key, whatever its case, or the one that has the name as its title and as an entity."""
    with suppress(InvalidInput):
        ref = Ref.parse(name, namespace)
        if _exists(context, ref):
            return ref
    if not isinstance(name, str):
        return None
    with context.search.snapshot() as snapshot:
        return find_in(snapshot, name, check_namespace(namespace))


def _exists(context: Context, ref: Ref) -> bool:
    """As it is spelt. macOS and Windows would open `Alice` for `ALICE`, which a link must not name."""
    context.store.settle()
    return context.store.read_exact(ref.path) is not None


def find_in(snapshot: Snapshot, name: str, namespace: str) -> Ref | None:
    wanted = fold_name(name.strip())
    for ref in map(Ref.of, snapshot.paths(EVERYTHING)):
        if ref.namespace == namespace and fold_name(ref.key) == wanted:
            return ref
    for note in snapshot.find(Selection({"entity": [name]})):
        if Ref.of(note.path).namespace == namespace and fold_name(meta.text(note.fields.get("title"))) == wanted:
            return Ref.of(note.path)
    return None


def target(context: Context, name: str, namespace: str) -> Ref:
    """A key, `namespace:key`, or an entity's name."""
    with suppress(InvalidInput):
        ref = Ref.named(name, namespace)
        if _exists(context, ref):
            return ref
    return find(context, name, namespace) or Ref.named(name, namespace)


def source_end(context: Context, name: str, namespace: str | None) -> End:
    known = find(context, name, namespace)
    if known:
        return End(known)
    return _new_end(context, name, check_namespace(namespace)) or End(Ref.parse(name, namespace))


def target_end(context: Context, name: str, namespace: str) -> End:
    with suppress(InvalidInput):
        ref = target(context, name, namespace)
        if _exists(context, ref):
            return End(ref)
    return _new_end(context, name, namespace) or End(Ref.named(name, namespace))


def _new_end(context: Context, name: str, namespace: str) -> End | None:
    """None if the name is more likely the key of a memory that is missing."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        return None
    name = name.strip()
    ref = Ref(namespace, portable_ref(name, None).key)
    with context.search.snapshot() as snapshot:
        if snapshot.count(Selection({"entity": [name]})):
            return End(ref, name)
        others = snapshot.paths(EVERYTHING.without(Traits(types=(meta.ENTITY_TYPE,))))
    if _has_the_form_of_a_key(name) or _is_elsewhere(context, ref, others):
        return None
    meant = _mistyped(name, [Ref.of(path).key for path in others if Ref.of(path).namespace == namespace])
    if meant:
        raise NotFound(f"No memory {ref}. Did you mean {meant!r}? If not, store {name!r} first.")
    return End(ref, name)


def _has_the_form_of_a_key(name: str) -> bool:
    """Such as `db/engine` and `team:Rota`, unlike `CI/CD` and `std::map`."""
    return name.endswith(".md") or bool(re.match(r"[^\sA-Z/:]*(/|:[^\s:])", name))


def _is_elsewhere(context: Context, ref: Ref, paths: list[str]) -> bool:
    """Whether a memory has this key in another namespace or vault, or had it here."""
    store = context.store
    if any(Ref.of(path).key == ref.key for path in paths) or store.other_holders(ref):
        return True
    return bool(store.tracked.omitted([ref.path]) or store.history.previous(ref.path, None, store.tracked.branch()))


def _mistyped(name: str, keys: list[str]) -> str | None:
    from rapidfuzz.distance import OSA

    if len(name) < _SHORTEST_TYPO:
        return None
    edits = 2 if len(name) >= _TWO_TYPOS else 1
    close = (key for key in keys if key[0] == name[0] and OSA.distance(name, key, score_cutoff=edits) <= edits)
    return next(close, None)


def is_entity(change: Change, end: End) -> bool:
    document = change.peek(end.ref)
    return meta.concept_type(document.fields) == meta.ENTITY_TYPE if document else end.new_entity is not None


def make(change: Change, end: End) -> None:
    if end.new_entity is None or change.peek(end.ref):
        return
    with change.draft(end.ref) as draft:
        draft.set_content("")
        title = None if end.new_entity == end.ref.key.rpartition("/")[2] else end.new_entity
        draft.set_fields({"type": meta.ENTITY_TYPE, "title": title, schema.ENTITIES: [end.new_entity]})
    change.notices.append(f"{end.ref} had no memory, and is now stored as an entity. Delete it if that was not meant.")
