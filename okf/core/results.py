"""Turn a parsed file into the values that calls return. All the I/O that they need is done here, once."""

import copy
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from okf.core import owners
from okf.format import content, cues, guards, meta, schema, trust
from okf.format.note import Note
from okf.format.text import nfc
from okf.store import unmerged
from okf.store.keys import DOCUMENTS, PROJECT, Ref
from okf.store.store import Store
from okf.store.usage import Record
from okf.types import Hit, Memory

if TYPE_CHECKING:
    from okf.search.values import Match


def summary_fields(note: Note, store: Store, record: Record | None) -> dict[str, Any]:
    """Return the fields of a `Summary`, which every kind of result shares."""
    namespace, key = Ref.of(note.path)
    against = caveats(note, store)
    tier, changed, relayed = trust.assess(note.path, {} if against["unmerged"] else note.fields, note.body)
    return {
        "key": key,
        "namespace": namespace,
        "vault": store.name,
        "title": meta.title(note.fields, key),
        "description": meta.text(note.fields.get("description")) or None,
        "type": meta.concept_type(note.fields),
        "tags": meta.tags(note.fields),
        "status": meta.status(note.fields),
        "trust": tier,
        "changed_since_review": changed,
        "relayed": relayed,
        "stale": meta.stale_at(note.fields) <= store.clock().timestamp(),
        "updated": meta.updated(note.fields),
        "revision": note.revision,
        "importance": meta.importance(note.fields),
        "record": dict(record or {}),
        "owner": owners.other_owner(store, note),
        "guards": [guard.entry() for guard in guards.of(note.fields)],
        **against,
    }


def document_summary_fields(store: Store, path: str, *, title: str, status: str) -> dict[str, Any]:
    """Return the fields of a `Summary` for an adopted document, which has no frontmatter, reviews or track record."""
    return {
        "key": nfc(path),
        "namespace": DOCUMENTS,
        "vault": store.name,
        "title": meta.text(title) or nfc(path).rpartition("/")[2],
        "description": None,
        "type": "Document",
        "tags": [],
        "status": status,
        "trust": "unverified",
        "changed_since_review": False,
        "relayed": False,
        "stale": False,
        "updated": None,
        "revision": "",
        "importance": meta.importance({}),
        "record": {},
        "drifted": [],
        "unmerged": unmerged.has_file(store, path),
    }


def caveats(note: Note, store: Store) -> dict[str, Any]:
    """Return the fields that warn a reader off a memory, such as drift, failed checks and disputes.

    A memory that has no anchor or check, and names no code, loads no parser.
    """
    found: dict[str, Any] = {"drifted": [], "unmerged": is_unmerged(note, store), "in_conflict": note.is_in_conflict}
    if note.fields.get(schema.ABOUT) or _may_name_code(note, store):
        from okf.anchors import marks

        drift = marks.of(store, note)
        found |= {"drifted": list(map(str, drift)), "drift_cause": drift[0].state.cause if drift else None}
    if schema.CHECKS in note.fields:
        from okf.anchors import checks

        found["failed_checks"] = [failure.cause for failure in checks.failures(store.project, note.fields)]
    if schema.DISPUTES in note.fields:
        found["disputes"] = list(map(trust.describe_dispute, trust.open_disputes(note.path, note.fields, note.body)))
    return found


def _may_name_code(note: Note, store: Store) -> bool:
    """Tell whether a memory with no anchor names anything that could be compared with its last commit."""
    return store.name == PROJECT and store.tracked.is_in_git() and cues.names_anything(note)


def is_unmerged(note: Note, store: Store) -> bool:
    """Tell whether a memory is from someone else's unmerged branch."""
    return unmerged.has_memory(store, note)


def memory_fields(note: Note, store: Store, warnings: Iterable[str] = ()) -> dict[str, Any]:
    """Return the fields of a `Memory`: those of a summary, with the content and the path."""
    record = store.usage.records([note.path]).get(note.path)
    return summary_fields(note, store, record) | {
        "content": content.from_body(note.fields, note.body),
        "frontmatter": copy.deepcopy(note.fields),  # The index keeps the original.
        "path": store.folder / note.file,
        "warnings": [*note.problems, *warnings],
    }


def memory(note: Note, store: Store, warnings: Iterable[str] = ()) -> Memory:
    return Memory(**memory_fields(note, store, warnings))


def hit(summary: dict[str, Any], match: "Match | None" = None, **details: Any) -> Hit:
    """Build a hit from the fields of its summary and from what a search matched. Every hit is built here.

    `details` set further fields, or replace the match's. With no match, they must include `snippet` and `score`.
    """
    fields: dict[str, Any] = {"heading": None, "explanation": None, "replaces": None}
    if match:
        fields = {
            "snippet": match.snippet,
            "heading": match.heading,
            "score": match.score,
            "explanation": match.explanation,
            "replaces": Ref.of(match.replaces).name_from(summary["namespace"]) if match.replaces else None,
        }
    return Hit(**summary, **(fields | details))
