"""The values that reads and writes return."""

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from okf.errors import printable
from okf.format import content, trust
from okf.format import fields as read
from okf.format.content import Content
from okf.format.document import Document
from okf.store import files
from okf.store.keys import DEFAULT_NAMESPACE, Ref

T = TypeVar("T")


class Note(NamedTuple):
    """A parsed file, as both the store and the index can give it."""

    path: str
    fields: dict[str, Any]
    body: str
    revision: str
    problems: list[str]
    unparsed: str = ""  # damaged frontmatter

    @classmethod
    def parse(cls, path: str, data: bytes) -> Self:
        return cls.of(path, Document.parse(data), data)

    @classmethod
    def of(cls, path: str, document: Document, data: bytes) -> Self:
        problems = [f"{printable(path)}:{line}: {text}" for line, text, error in document.problems if error]
        if not problems and content.is_broken(document.fields, document.body):
            problems = [f"{printable(path)}:{document.line_at(0)}: the JSON block does not parse; mend it"]
        unparsed = document.header if document.damage else ""
        return cls(path, document.fields, document.body, files.revision(data), problems, unparsed)


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What is shown of a memory wherever it appears."""

    key: str
    namespace: str
    title: str
    description: str | None
    type: str
    tags: list[str]
    status: str
    trust: str
    changed_since_review: bool
    relayed: bool
    stale: bool
    updated: datetime | None
    revision: str

    @staticmethod
    def values(note: Note, now: datetime) -> dict[str, Any]:
        namespace, key = Ref.of(note.path)
        tier, changed, relayed = trust.assess(note.path, note.fields, note.body)
        return {
            "key": key,
            "namespace": namespace,
            "title": read.title(note.fields, key),
            "description": read.text(note.fields.get("description")) or None,
            "type": read.concept_type(note.fields),
            "tags": read.texts(note.fields.get("tags")),
            "status": read.status(note.fields),
            "trust": tier,
            "changed_since_review": changed,
            "relayed": relayed,
            "stale": read.stale_at(note.fields) <= now.timestamp(),
            "updated": read.updated(note.fields),
            "revision": note.revision,
        }


@dataclass(frozen=True, kw_only=True)
class Memory(Summary):
    """One memory in full. `warnings` names faults in its file."""

    content: Content
    frontmatter: dict[str, Any]
    path: Path
    warnings: list[str]

    @classmethod
    def of(cls, note: Note, folder: Path, now: datetime, warnings: Iterable[str] = (), **more: Any) -> Self:
        return cls(
            **cls.values(note, now),
            content=content.from_body(note.fields, note.body),
            frontmatter=note.fields,
            path=folder / note.path,
            warnings=[*note.problems, *warnings],
            **more,
        )


@dataclass(frozen=True, kw_only=True)
class Stored(Memory):
    """A memory just after a write. `warnings` also says what the write changed unasked."""

    outcome: str


@dataclass(frozen=True, kw_only=True)
class Hit(Summary):
    """A search result. Scores compare only within one search."""

    snippet: str
    heading: str | None
    score: float
    explanation: dict[str, float] | None  # the parts that sum to the score, on request


@dataclass(frozen=True)
class Indexed:
    """How many memories the index holds."""

    count: int
    warnings: list[str]


class Results(list[T]):
    """A list, with `warnings` about whatever it may be missing, and the `total` before the limit."""

    def __init__(self, items: Iterable[T] = (), warnings: Iterable[str] = (), total: int | None = None) -> None:
        super().__init__(items)
        self.warnings = list(warnings)
        self.total = len(self) if total is None else total


class Hits(Results[Hit]):
    """`mode` is how they were really ranked: `keyword`, `semantic` or `hybrid`."""

    def __init__(self, hits: Iterable[Hit], warnings: Iterable[str], total: int | None = None, *, mode: str) -> None:
        super().__init__(hits, warnings, total)
        self.mode = mode


def to_json(value: Any) -> Any:
    """A result as JSON values, under its Python field names."""
    if isinstance(value, str | int | float | None):
        return value
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.repr]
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
    }
    return [mark for mark, present in marks.items() if present]


def label(memory: Summary | Ref) -> str:
    """A memory's name in a line of text."""
    return memory.key if memory.namespace == DEFAULT_NAMESPACE else f"{memory.key} (in {memory.namespace})"


def as_text(value: Content) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def explained(hit: Hit) -> str:
    parts = [f"{name} {value:+.4f}" for name, value in (hit.explanation or {}).items() if value]
    return f"score {hit.score:.4f} = {' '.join(parts) or 0}"
