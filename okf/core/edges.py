"""Write typed links, and record that one memory supersedes another."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from okf.core.change import Change
from okf.core.context import Context
from okf.errors import InvalidInput
from okf.format import links, meta, ownership, schema
from okf.format.text import nfc
from okf.search.freshness import Freshness
from okf.search.values import EVERYTHING, Traits
from okf.store.keys import Ref, is_inside, is_memory

_STATUS_FIELDS = ("status", "superseded_by")


def require_target(change: Change, ref: Ref, name: str) -> Ref:
    """Return the memory that `ref` is to point at by this name. It must exist, in the same vault."""
    target = Ref.named(name, ref.namespace)
    if target == ref:
        raise InvalidInput(f"{ref} cannot point at itself. Name another memory.")
    if target in change.coming or change.files.read(target.path) is not None:
        return target
    routes = change.context.routes
    holder = routes.holder(target) if routes else None
    if holder and holder is not change.context.vault:
        here, there = change.store.name, holder.store.name
        raise InvalidInput(f"{target} is in the vault {there!r}, and {ref} in {here!r}. Links stay within a vault.")
    raise change.store.not_found(target)


def points_at(source: Ref, entry: Mapping[str, Any], target: Ref) -> bool:
    """Tell whether a typed link of `source` leads to `target`."""
    return target.path in links.candidates(source.path, meta.text(entry.get("to")))


class NewLink(NamedTuple):
    """A typed link to add. An `implied` one only weighs an edge that the text asserts."""

    target: Ref
    type: str | None = None
    strength: float | None = None
    implied: bool = False


def link(change: Change, source: Ref, wanted: Sequence[NewLink]) -> None:
    """Add typed links, or set the strength of those that are there. The file is written once for all of them."""
    if not wanted:
        return
    from okf.format.models import normalise  # It brings pydantic, which a delete does not need.

    checked = normalise({schema.LINKS: [_entry(source, item) for item in wanted]})[schema.LINKS]
    with change.draft(source) as draft:
        entries = list(meta.listed(draft.fields.get(schema.LINKS)))
        places: dict[tuple[str, str, bool], list[int]] = defaultdict(list)
        for place, entry in enumerate(entries):
            if isinstance(entry, dict):
                for path in links.candidates(source.path, meta.text(entry.get("to"))):
                    places[path, links.link_type(entry), bool(entry.get(schema.IMPLIED))].append(place)
        for item, entry in zip(wanted, checked, strict=True):
            alike = places[item.target.path, entry["type"], item.implied]
            if not alike:
                alike.append(len(entries))
                entries.append(entry)
            elif item.strength is not None:
                for place in alike:
                    entries[place] = entries[place] | {"strength": entry["strength"]}
        draft.keep(schema.LINKS, entries)


def _entry(source: Ref, wanted: NewLink) -> dict[str, Any]:
    """Return a typed link as it is written in frontmatter."""
    return {
        "to": links.relative(source.path, wanted.target.path),
        "type": wanted.type or links.DEFAULT_TYPE,
        "strength": links.DEFAULT_STRENGTH if wanted.strength is None else wanted.strength,
        schema.IMPLIED: wanted.implied or None,
    }


def parse_link(change: Change, source: Ref, given: str | Mapping[str, Any]) -> NewLink:
    """Read a link that a caller gave, as a key or as a mapping."""
    item: Mapping[str, Any] = {"to": given} if isinstance(given, str) else given
    if not isinstance(item, Mapping) or "to" not in item or item.keys() - {"to", "type", "strength"}:
        raise InvalidInput("A link is a key, or {to, type, strength}.")
    return NewLink(require_target(change, source, item["to"]), item.get("type"), item.get("strength"))


def supersede(change: Change, olds: Sequence[Ref], new: Ref) -> None:
    """Deprecate the old memories in favour of the new one.

    The new one is made current, so that no chain can run in a circle.
    """
    if not olds:
        return
    with change.draft(new) as draft:
        draft.revive()
        is_draft = meta.status(draft.fields) == "draft"
    for old in olds:
        target = links.relative(old.path, new.path)
        with change.draft(old) as draft:
            if ownership.is_work_path(new.path) and not is_draft and not ownership.is_local(old.path, draft.fields):
                # A link to work state would be broken in every other clone.
                draft.set_fields({"status": "deprecated", schema.REASON: "Replaced by work in hand."})
                continue
            if draft.fields.get("superseded_by") != target:
                # A draft may be rejected, and then the old memory goes back to what it was.
                previous = {name: draft.fields[name] for name in _STATUS_FIELDS if draft.fields.get(name)}
                if _status_of_replacement(change, old, previous) == "draft":
                    previous[schema.PREVIOUS] = draft.fields.get(schema.PREVIOUS) or {"status": None}
                draft.keep(schema.PREVIOUS, previous if is_draft else None)
            draft.set_fields({"status": "deprecated", "superseded_by": target})


def undo_supersession(change: Change, old: Ref) -> str:
    """Give a memory the status that it had before a draft superseded it, and return that status."""
    with change.draft(old) as draft:
        previous = meta.mapping(draft.fields.get(schema.PREVIOUS))
        if not previous and draft.fields.get(schema.REASON):  # Release 0.1.0 left only this sign of a `forget`.
            previous = {"status": "deprecated"}
        while schema.PREVIOUS in previous and _status_of_replacement(change, old, previous) == "deprecated":
            previous = meta.mapping(previous[schema.PREVIOUS])  # The draft before this one was rejected too.
        for name in (*_STATUS_FIELDS, schema.PREVIOUS):
            draft.keep(name, previous.get(name))
        return meta.status(draft.fields)


def _status_of_replacement(change: Change, old: Ref, fields: Mapping[str, Any]) -> str | None:
    """Return the status of the memory that `superseded_by` names in these fields, if it exists."""
    for path in links.candidates(old.path, meta.text(fields.get("superseded_by"))):
        replacement = change.peek(Ref.of(path)) if is_memory(path) and is_inside(path) else None
        if replacement:
            return meta.status(replacement.fields)
    return None


def superseded_by(context: Context, ref: Ref, *, freshness: Freshness = Freshness.CURRENT) -> list[Ref]:
    """Return the memories that name `ref` as their replacement, whether it exists or not."""
    with context.search.snapshot(freshness=freshness) as snapshot:
        notes = snapshot.find(EVERYTHING.having(Traits(is_superseded=True)))
    return [
        Ref.of(note.path)
        for note in notes
        if ref.path in map(nfc, links.candidates(note.path, meta.text(note.fields["superseded_by"])))
    ]
