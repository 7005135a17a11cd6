"""Results as JSON and as plain text, for the command and the server alike."""

import base64
import dataclasses
import json
from datetime import datetime
from functools import singledispatch
from typing import Any

from okf.attachments import Attachment
from okf.curation.report import Item, Review
from okf.format import fields as read
from okf.format.content import Content
from okf.graph import Entity, Node, Page
from okf.memory import Hit, Neighbour, Relation, Results, Similar, Stored, Summary
from okf.store.history import Version
from okf.store.keys import DEFAULT_NAMESPACE, Ref
from okf.store.usage import OUTCOMES


def to_json(value: Any) -> Any:
    """A result as JSON values, under its Python field names."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if dataclasses.is_dataclass(value):
        names = [item.name for item in dataclasses.fields(value) if item.repr]
        names += ["similar"] * isinstance(value, Stored)
        return {name: to_json(getattr(value, name)) for name in names}
    if isinstance(value, Results):
        return {"results": [to_json(item) for item in value], **to_json(vars(value))}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, dict):
        return {name: to_json(item) for name, item in value.items()}
    return read.format_time(value) if isinstance(value, datetime) else str(value)


def flags(memory: Summary) -> list[str]:
    """What a reader should know before relying on a memory. Being unverified is the default, and unsaid."""
    marks = {
        memory.status: memory.status != "stable",
        memory.trust: memory.trust != "unverified",
        "relayed": memory.relayed,
        "changed since review": memory.changed_since_review,
        "stale": memory.stale,
        f"drifted: {' '.join(memory.drifted[:3])}": bool(memory.drifted),
    }
    marks |= {f"{name} x{memory.record.get(name)}": name in memory.record for name in (*OUTCOMES, "reinforced")}
    if isinstance(memory, Hit) and memory.replaces:
        marks[f"replaces {memory.replaces}"] = True
    return [mark for mark, present in marks.items() if present]


def label(memory: Summary | Ref | Similar | Neighbour | Node | Item) -> str:
    """A memory's name in a line of text."""
    return memory.key if memory.namespace == DEFAULT_NAMESPACE else f"{memory.key} (in {memory.namespace})"


def as_text(value: Content) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def explained(hit: Hit) -> str:
    parts = [f"{name} {value:+.4f}" for name, value in (hit.explanation or {}).items() if value]
    return f"score {hit.score:.4f} = {' '.join(parts) or 0}"


@singledispatch
def describe(value: Any) -> str:
    lines = list(map(describe, value))
    more = getattr(value, "total", 0) > len(value)
    return "\n".join([*lines, f"({len(value)} of {value.total})"] if more else lines)


@describe.register
def _summary(memory: Summary) -> str:
    return f"{_titled(memory)} [{', '.join(marks)}]" if (marks := flags(memory)) else _titled(memory)


@describe.register
def _stored(stored: Stored) -> str:
    return "\n".join([f"{stored.outcome} {label(stored)}, revision {stored.revision}", *map(describe, stored.similar)])


@describe.register
def _similar(other: Similar) -> str:
    return f"may duplicate or contradict {label(other)}: {other.excerpt}"


@describe.register
def _version(version: Version) -> str:
    return f"{version.revision}  {version.reason} {read.format_time(version.time)}  {version.size} bytes"


@describe.register
def _attachment(attachment: Attachment) -> str:
    size = "missing" if attachment.size is None else f"{attachment.size} bytes"
    return f"{attachment.name} ({attachment.media_type}, {size}) {attachment.caption or ''}".rstrip()


@describe.register
def _relation(relation: Relation) -> str:
    source, target = Ref(relation.source_namespace, relation.source), Ref(relation.target_namespace, relation.target)
    return f"{label(source)} --{relation.type}--> {label(target)} ({relation.strength:g})"


@describe.register
def _neighbour(neighbour: Neighbour) -> str:
    return f"{'  ' * (neighbour.depth - 1)}{_titled(neighbour)}: {describe(neighbour.via)}"


@describe.register
def _entity(entity: Entity) -> str:
    lines = [describe(entity.memory), as_text(entity.memory.content)[:2_000]] if entity.memory else []
    lines += [f"mentioned in {_titled(node)}" for node in entity.mentions]
    return "\n".join([*lines, *map(describe, entity.relations)]) or f"Nothing is known of {entity.name!r}."


@describe.register
def _page(page: Page) -> str:
    lines = [
        f"Memories: {page.total_nodes}. Edges: {page.total_relations}. Orphans: {page.orphans}. "
        f"Components: {page.components}, the largest of {page.largest_component}.",
        *map(describe, page.relations),
        *(f"{label(node)} has no links" for node in page.nodes if not node.links),
    ]
    return "\n".join(lines + [f"More from offset {page.next_offset}."] * bool(page.next_offset))


@describe.register
def _review(review: Review) -> str:
    lines = [f"Memories reviewed: {review.memories}."]
    for name, items in review.sections.items():
        if items:
            shown = f"{len(items)} of " if len(items) < review.counts[name] else ""
            lines.append(f"{name.replace('_', ' ').capitalize()} ({shown}{review.counts[name]}):")
            lines += [f"  {label(item)}: {item.detail}" for item in items]
    return "\n".join(lines)


def _titled(memory: Summary | Neighbour | Node) -> str:
    plain = memory.title == memory.key.rpartition("/")[2]
    return label(memory) + ("" if plain else f" | {' '.join(memory.title.split())}")
