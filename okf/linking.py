"""Writing typed links and supersessions."""

from collections.abc import Mapping
from typing import Any

from okf.errors import InvalidInput
from okf.format import edges, links
from okf.format import fields as read
from okf.store.keys import Ref
from okf.writing import Change


def other(change: Change, ref: Ref, name: str) -> Ref:
    """An existing memory that `ref` is to point at."""
    target = Ref.named(name, ref.namespace)
    if target == ref:
        raise InvalidInput(f"{ref} cannot point at itself. Name another memory.")
    if change.files.read(target.path) is None and (holder := change.writer.at(target).store) is not change.store:
        raise InvalidInput(
            f"{target} is in the vault {holder.name!r}, and {ref} in {change.store.name!r}. Links stay within a vault."
        )
    change.require(target)
    return target


def points_at(source: Ref, entry: Mapping[str, Any], target: Ref) -> bool:
    return target.path in links.candidates(source.path, read.text(entry.get("to")))


def link(
    change: Change, source: Ref, target: Ref, kind: str | None, strength: float | None, *, implied: bool = False
) -> None:
    """Add a typed link, or set the strength of the one that is there."""
    from okf.format.models import normalise

    new = {"to": links.relative(source.path, target.path), "type": kind or edges.DEFAULT_TYPE}
    weight = {"strength": edges.DEFAULT_STRENGTH if strength is None else strength, edges.IMPLIED: implied or None}
    (checked,) = normalise({edges.LINKS: [new | weight]})[edges.LINKS]
    with change.draft(source) as draft:
        entries = read.listed(draft.fields.get(edges.LINKS))
        alike = [entry for entry in read.mappings(entries) if points_at(source, entry, target)]
        alike = [e for e in alike if (edges.link_type(e), bool(e.get(edges.IMPLIED))) == (checked["type"], implied)]
        if not alike:
            draft.keep(edges.LINKS, [*entries, checked])
        elif strength is not None:
            draft.keep(edges.LINKS, [e | {"strength": checked["strength"]} if e in alike else e for e in entries])


def link_as_given(change: Change, source: Ref, given: str | Mapping[str, Any]) -> None:
    item: Mapping[str, Any] = {"to": given} if isinstance(given, str) else given
    if not isinstance(item, Mapping) or "to" not in item or item.keys() - {"to", "type", "strength"}:
        raise InvalidInput("A link is a key, or {to, type, strength}.")
    link(change, source, other(change, source, item["to"]), item.get("type"), item.get("strength"))


def supersede(change: Change, old: Ref, new: Ref) -> None:
    """The replacement is made current, so that no chain can run in a circle."""
    with change.draft(new) as draft:
        draft.revive()
    with change.draft(old) as draft:
        draft.set_fields({"status": "deprecated", "superseded_by": links.relative(old.path, new.path)})
