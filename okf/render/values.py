"""Any result as JSON, and the pieces of text that every command uses. It imports little, for `okf get`."""

import base64
import dataclasses
import json
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol

from okf.format import escape, meta
from okf.store.keys import DEFAULT_NAMESPACE, DOCUMENTS, PROJECT
from okf.types import Content, Results, Similar, Stored, Summary

if TYPE_CHECKING:
    from okf.types import Hit, Hits, Neighbour, Node

NO_MATCH = "No memories match."


class Named(Protocol):
    @property
    def key(self) -> str: ...
    @property
    def namespace(self) -> str: ...


def to_json(value: Any) -> Any:
    """A result as JSON values, under its Python field names."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if dataclasses.is_dataclass(value):
        names = [item.name for item in dataclasses.fields(value) if item.repr]
        return {name: to_json(getattr(value, name)) for name in names}
    if isinstance(value, Results):
        return {"results": [to_json(item) for item in value], **to_json(vars(value))}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {name: to_json(item) for name, item in value.items()}
    return meta.format_time(value) if isinstance(value, datetime) else str(value)


def search_lead(hits: "Hits") -> str | None:
    """What is said before the hits: that the index is incomplete, or else that there are none."""
    if hits.is_partial:
        found = "these are only the hits so far" if hits else "there may be matches that were not found"
        return f"okf is still indexing, so {found}. Search again in a moment."
    return None if hits else NO_MATCH


def label(memory: Named) -> str:
    """A memory's name in a line of text."""
    key = escape.name(memory.key)
    if memory.namespace == DOCUMENTS:
        line = getattr(memory, "line", None)  # Only a hit has it.
        return f"{key}:{line}" if line else key
    places = []
    if memory.namespace != DEFAULT_NAMESPACE:
        places.append(f"in {escape.name(memory.namespace)}")
    vault = getattr(memory, "vault", PROJECT)  # Only a memory and a finding have it.
    if vault != PROJECT:
        places.append(f"vault {vault}")
    return f"{key} ({', '.join(places)})" if places else key


def has_own_title(memory: "Summary | Neighbour | Node") -> bool:
    """A memory with no title goes by the last part of its key, which is not worth repeating."""
    return memory.title != memory.key.rpartition("/")[2]


def as_text(value: Content) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def explained(hit: "Hit") -> str:
    parts = [f"{name} {value:+.4f}" for name, value in (hit.explanation or {}).items() if value]
    return f"score {hit.score:.4f} = {' '.join(parts) or 0}"


def date_and_reads(memory: Summary) -> str:
    """The reads are those by key, on this machine."""
    updated = f"updated {meta.format_time(memory.updated)}" if memory.updated else "undated"
    return f"{updated}, retrieved x{memory.record.get('retrieved', 0)}"


def describe_stored(stored: Stored) -> str:
    first = f"{stored.outcome} {label(stored)}, revision {stored.revision}"
    return "\n".join([first, *map(describe_similar, stored.similar)])


def describe_similar(other: Similar) -> str:
    return f"may duplicate or contradict {label(other)}: {escape.line(other.excerpt)}"
