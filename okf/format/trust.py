"""Reviews and disputes, and whether each still covers a memory's content."""

import hashlib
import json
from datetime import datetime
from typing import Any

from okf.format import links, meta, schema
from okf.format.meta import Fields
from okf.format.yaml12 import splice

# Trust tiers, and whether a review still covers the content.


def content_hash(path: str, fields: Fields, body: str) -> str:
    """Hash what a reviewer reads. This is a stored format: see docs/format.md before changing it."""
    inside = [link for link in links.in_body(body) if not link.wiki and links.resolve(path, link.target)]
    text = splice(body, [(link.start, link.end, "") for link in inside]).strip("\n")
    computation = {name: fields[name] for name in meta.COMPUTATION_FIELDS if fields.get(name)}
    return _hash([text, computation])


def title_hash(fields: Fields) -> str:
    return _hash([meta.text(fields.get("title")), meta.text(fields.get("description"))])


def files_hash(fields: Fields) -> str:
    """Hash the attachments, but for those that a model made of the others."""
    entries = meta.mappings(fields.get(schema.ATTACHMENTS))
    return _hash(sorted(meta.text(entry.get(schema.HASH)) for entry in entries if not entry.get(schema.MACHINE_MADE)))


def hashes(path: str, fields: Fields, body: str) -> dict[str, str]:
    """What a review records of the memory as it stands."""
    found = {schema.HASH: content_hash(path, fields, body), schema.TITLE_HASH: title_hash(fields)}
    return found | {schema.FILES_HASH: files_hash(fields)} if fields.get(schema.ATTACHMENTS) else found


def _hash(value: list[Any]) -> str:
    return "sha256:" + hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def is_human(event: Fields) -> bool:
    return meta.text(event.get("by")).startswith("human:")


def _events(fields: Fields) -> list[dict[str, Any]]:
    """An entry that lacks its author or its time is no review."""
    entries = meta.mappings(fields.get("verified"))
    return [event for event in entries if meta.text(event.get("by")) and meta.parse_time(event.get("at"))]


def current(path: str, fields: Fields, body: str) -> list[dict[str, Any]]:
    """The reviews that cover the memory as it stands."""
    events = _events(fields)
    if not events:
        return []
    present = hashes(path, fields, body)
    return [event for event in events if _covers(event, fields, present)]


def _covers(event: dict[str, Any], fields: Fields, present: dict[str, str]) -> bool:
    if not _covers_title(event, present) or event.get(schema.FILES_HASH) not in (None, files_hash(fields)):
        return False
    return event.get(schema.HASH) == present[schema.HASH] or covers_by_date(event, fields)


def _covers_title(event: dict[str, Any], present: dict[str, str]) -> bool:
    """Release 0.1.0 recorded no hash of the title."""
    return event.get(schema.TITLE_HASH) in (None, present[schema.TITLE_HASH])


def _tier(events: list[dict[str, Any]]) -> str:
    if any(map(is_human, events)):
        return "human-reviewed"
    return "machine-confirmed" if events else "unverified"


def assess(path: str, fields: Fields, body: str) -> tuple[str, bool, bool]:
    """The tier, whether an earlier review would give a higher one, and whether agents merely relayed it."""
    has_relayed_author = bool(meta.mapping(fields.get("generated")).get(schema.RELAYED_BY))
    if "verified" not in fields:
        return _tier([]), False, has_relayed_author
    events = current(path, fields, body)
    tier = _tier(events)
    earning = [event for event in events if is_human(event)] or events
    has_relayed_review = bool(earning) and all(event.get(schema.RELAYED_BY) for event in earning)
    relayed = has_relayed_review or (has_relayed_author and tier != "human-reviewed")
    changed_since_review = tier != _tier(_events(fields))
    return tier, changed_since_review, relayed


def pinned(event: dict[str, Any], path: str, fields: Fields, body: str) -> dict[str, Any]:
    """Before a memory changes: the event with the hashes that it lacks, so that it does not cover the change."""
    return event | {name: value for name, value in hashes(path, fields, body).items() if not event.get(name)}


def covers_by_date(event: dict[str, Any], fields: Fields) -> bool:
    """Whether an event with no hash is at least as new as the content."""
    if event.get(schema.HASH):
        return False
    written = meta.updated(fields)
    if written is None:
        return True
    reviewed = meta.parse_time(event.get("at"))
    return reviewed is not None and reviewed >= written


def recorded(
    event: dict[str, Any], known: list[Any], present: dict[str, str], now: datetime, relay: str | None
) -> dict[str, Any]:
    """The form in which a given event is stored: as it is known already, else with what we can vouch for."""
    for old in meta.mappings(known):
        if old == event or _repeats(event, old, present):
            return old
    at = meta.parse_time(event.get("at"))
    # A review from an earlier day may have seen another text, so it gets no hashes.
    if at is None or (at.date() == now.date() and not event.get(schema.HASH)):
        event = event | {"at": event.get("at") or meta.format_time(now)} | present
    if relay and is_human(event):
        event = event | {schema.RELAYED_BY: relay}
    return event


def _repeats(event: dict[str, Any], old: dict[str, Any], present: dict[str, str]) -> bool:
    """An event with no time repeats its author's review of the present content."""
    if old.get("by") != event["by"] or event.get(schema.HASH) not in (None, old.get(schema.HASH)):
        return False
    at = meta.parse_time(event.get("at"))
    if at:
        return meta.parse_time(old.get("at")) == at
    has_same_files = old.get(schema.FILES_HASH) in (None, present.get(schema.FILES_HASH, files_hash({})))
    return old.get(schema.HASH) == present[schema.HASH] and _covers_title(old, present) and has_same_files


def credit(path: str, fields: Fields, body: str) -> float:
    """What reviews earn in ranking: 1 for a person's, half for a machine's, nothing if outdated or relayed."""
    direct = [event for event in current(path, fields, body) if not event.get(schema.RELAYED_BY)]
    return max((1.0 if is_human(event) else 0.5 for event in direct), default=0.0)


# Reports that a memory is wrong or stale, kept in its file so that every reader gets them.

DISPUTE_OUTCOMES = ("wrong", "stale")


def new_dispute(
    path: str, fields: Fields, body: str, *, by: str, at: datetime, outcome: str, note: str
) -> dict[str, str]:
    content = content_hash(path, fields, body)
    return {"by": by, "at": meta.format_time(at), "outcome": outcome, "note": note, schema.HASH: content}


def open_disputes(path: str, fields: Fields, body: str) -> list[dict[str, str]]:
    """Those about the text as it now is. So a correction in an editor settles one too."""
    entries = [one for one in meta.mappings(fields.get(schema.DISPUTES)) if meta.text(one.get("note"))]
    content = content_hash(path, fields, body) if entries else None
    return [one for one in entries if one.get(schema.HASH) in (None, content)]


def describe_dispute(dispute: dict[str, str]) -> str:
    outcome = meta.text(dispute.get("outcome")) or "wrong"
    author = meta.text(dispute.get("by")) or "someone"
    relayed = " (relayed)" if dispute.get(schema.RELAYED_BY) else ""
    return f"{outcome}, says {author}{relayed}: {meta.text(dispute.get('note'))}"
