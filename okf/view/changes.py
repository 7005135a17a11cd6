"""Describe the timeline's events for the page, and remember which of them the reader has seen."""

import hashlib
import json
import threading
from typing import Any

from okf.core import results
from okf.debug import suppress
from okf.format import anchors, meta, schema, secrets, trust
from okf.format.note import Note, revision_of
from okf.merge.timeline import Event
from okf.store import files
from okf.store.store import Store
from okf.view import data, diffs

# These say who wrote or reviewed a memory, which a change shows in its own place.
_BOOKKEEPING = frozenset({"generated", "verified", schema.RETIRED, schema.DISMISSED, schema.PREVIOUS, schema.CONTENT})
_FIELD_NAMES = {
    schema.ABOUT: "anchors",
    schema.WHEN: "triggers",
    "stale_after": "holds until",
    "superseded_by": "replaced by",
}
_MOST_SEEN = 4_000  # marks, two for each change


def describe(store: Store, events: list[Event], *, hides_secrets: bool = False) -> list[dict[str, Any]]:
    """Describe events that come newest first. A page that is passed on `hides_secrets`, which old texts may hold."""
    described = []
    later: set[str] = set()  # the paths that a later change has touched
    for event in events:
        one = _describe(event, hides_secrets=hides_secrets)
        is_last = event.is_here and event.path not in later
        found = store.find(event.path) if is_last else None
        present = found[1] if found else None
        one["isCurrent"] = is_last and event.stands(present)
        note = Note.parse(*found) if found and one["isCurrent"] else None
        one["isKept"] = bool(note and _is_kept(event, note) and not results.is_unmerged(note, store))
        one["isDraft"] = bool(note and meta.status(note.fields) == "draft")
        one["revert"] = _revert(event, present) if one["isCurrent"] else None
        if event.is_here and event.is_news:
            later.update([event.path, event.detail or ""] if event.kind == "moved" else [event.path])
        described.append(one)
    return described


def _describe(event: Event, *, hides_secrets: bool) -> dict[str, Any]:
    def shown(text: str) -> str:
        return secrets.redact(text) if hides_secrets else text

    old = Note.parse(event.path, event.was or b"")
    new = Note.parse(event.path, event.now or b"")
    texts = [shown(data.text_of(note).strip()) for note in (old, new)]
    is_told = event.kind == "moved" or texts[0] == texts[1]
    commit = event.commit
    return {
        "id": _digest(event.path, old.revision, new.revision, event.author.at, event.is_here),
        "memory": data.id_of(event.path),
        "names": {name: shown(text) for name, text in data.names(old if event.now is None else new).items()},
        "kind": event.kind,
        "detail": data.id_of(event.detail or "") if event.kind == "moved" else shown(event.detail or ""),
        "by": event.author.by,
        "at": meta.format_time(event.author.at) if event.author.at else None,
        "branch": event.branch,
        "commit": commit and {"name": commit.commit[:7], "author": commit.author, "subject": commit.subject},
        "isHere": event.is_here,
        "earlier": event.earlier,
        "pieces": [] if is_told else diffs.abridged(diffs.compare(*texts)),
        "fields": [list(map(shown, field)) for field in _changed_fields(event, old, new)],
    }


def _changed_fields(event: Event, old: Note, new: Note) -> list[tuple[str, str, str]]:
    """List each field that an event changes, with its name on the page, what it loses and what it gains."""
    if event.kind in ("deleted", "moved"):
        return []
    before = _readable_fields(old)
    after = _readable_fields(new)
    found = []
    for name in before | after:
        lost = [entry for entry in before.get(name, []) if entry not in after.get(name, [])]
        gained = [entry for entry in after.get(name, []) if entry not in before.get(name, [])]
        found.append((name, ", ".join(lost), ", ".join(gained)))
    if event.kind != "verified":  # Anyone can write a review in anyone's name.
        known = meta.mappings(old.fields.get("verified"))
        reviews = [review for review in trust.current(new.path, new.fields, new.body) if review not in known]
        found.append(("verified by", "", ", ".join(dict.fromkeys(meta.text(one.get("by")) for one in reviews))))
    if event.kind == "changed" and event.detail:  # The detail is the new dispute, in words.
        found = [(name, lost, "" if name == "disputes" else gained) for name, lost, gained in found]
    told = {"added": ("title", "type"), "deprecated": ("status", "reason"), "superseded": ("status", "replaced by")}
    return [field for field in found if field[1] != field[2] and field[0] not in told.get(event.kind, ())]


def _readable_fields(note: Note) -> dict[str, list[str]]:
    """Return a memory's fields as lists of texts without hashes, by their names on the page."""
    readable = {}
    for name, value in note.fields.items():
        if name == schema.ABOUT:
            entries = list(map(str, anchors.of(note.fields)))
        else:
            entries = [_readable_entry(entry) for entry in meta.listed(value)]
        if name not in _BOOKKEEPING:
            readable[_FIELD_NAMES.get(name, str(name).removeprefix("x-okf-"))] = entries
    return readable


def _readable_entry(entry: Any) -> str:
    leaves = [(name, value) for name, value in meta.leaves(entry) if not str(name).endswith("hash")]
    return " ".join(f"{name}: {value}" if name else str(value) for name, value in leaves)


def _is_kept(event: Event, note: Note) -> bool:
    """Tell whether a person has verified a memory since a change. An earlier review still covers a new importance."""
    reviews = filter(trust.is_human, trust.current(note.path, note.fields, note.body))
    times = filter(None, (meta.parse_time(review.get("at")) for review in reviews if not review.get(schema.RELAYED_BY)))
    return any(event.author.at and time >= event.author.at for time in times)


def _revert(event: Event, present: bytes | None) -> dict[str, str] | None:
    """Return the decision that takes a change back, or None if there is none."""
    target = {"id": data.id_of(event.path), "revision": "" if present is None else revision_of(present)}
    if event.kind == "added":
        return target | {"action": "delete"}
    if event.kind == "moved":
        return target | {"action": "move", "to": data.id_of(event.detail or "")}
    return target | {"action": "restore", "version": event.earlier} if event.earlier and event.is_news else None


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


class Visits:
    """Remembers the changes that the page has listed, to tell at the next visit which are new.

    A time would not do, since a pull brings changes that were made before the last visit. Nor would the browser's
    storage, which is lost when the server gets another port.
    """

    def __init__(self, store: Store, namespace: str | None) -> None:
        self._folder = store.state
        self._file = store.state / f"visit-{_digest(namespace)}.json"
        self._lock = threading.Lock()
        self._at_start: dict[str, dict[str, Any]] = {}  # the record as each visit found it

    def find_new(self, visit: str, events: list[Event], *, is_complete: bool) -> list[bool]:
        """Tell for each event whether the visits before this one missed it. The very first list has none."""
        marks = [_marks(event) for event in events]
        times = [event.author.at.timestamp() if event.author.at else 0 for event in events]
        with self._lock:
            record = self._load()
            seen = list(dict.fromkeys([*(mark for pair in marks for mark in pair), *record.get("seen", [])]))
            # Of what is older than the end of the list, nobody knows whether it was there.
            horizon = 0 if is_complete else min(times, default=0)
            updated = {"seen": seen[:_MOST_SEEN], "horizon": horizon}
            before = self._at_start.setdefault(visit, record or updated)
            self._save(updated, unless=record)
        known = set(before["seen"])
        return [known.isdisjoint(pair) and time > before["horizon"] for pair, time in zip(marks, times, strict=True)]

    def _load(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError, KeyError):
            record = json.loads(self._file.read_bytes())
            return {"seen": list(map(str, record["seen"])), "horizon": float(record["horizon"])}
        return {}

    def _save(self, record: dict[str, Any], *, unless: dict[str, Any]) -> None:
        if record != unless:
            with suppress(OSError):
                files.make_private_folder(self._folder)
                files.write(self._file, json.dumps(record).encode(), durable=False)


def _marks(event: Event) -> tuple[str, str]:
    """Return two hashes by which a change is known again. A commit keeps either its result or its author and time."""
    result = event.was if event.now is None else event.now
    return _digest(event.path, event.kind, revision_of(result or b"")), _digest(event.path, event.kind, event.author)
