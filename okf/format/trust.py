"""Trust tiers, and whether a review still covers the content."""

import hashlib
import json
from datetime import datetime
from typing import Any

from okf.format import fields as read
from okf.format import links
from okf.format.editor import splice
from okf.format.fields import Fields

HASH = "x-okf-hash"
RELAYED = "x-okf-relayed-by"


def content_hash(path: str, fields: Fields, body: str) -> str:
    """Hash what a reviewer reads. This is a stored format: see docs/format.md before changing it."""
    inside = [link for link in links.in_body(body) if not link.wiki and links.resolve(path, link.target)]
    text = splice(body, [(link.start, link.end, "") for link in inside]).strip("\n")
    computation = {name: fields[name] for name in read.COMPUTATION_FIELDS if fields.get(name)}
    return "sha256:" + hashlib.sha256(json.dumps([text, computation], sort_keys=True).encode()).hexdigest()[:16]


def is_human(event: dict[str, Any]) -> bool:
    return read.text(event.get("by")).startswith("human:")


def _events(fields: Fields) -> list[dict[str, Any]]:
    return [event for event in read.mappings(fields.get("verified")) if read.text(event.get("by"))]


def tier(fields: Fields) -> tuple[str, list[dict[str, Any]]]:
    """The tier, and the events that earn it."""
    events = _events(fields)
    if human := [event for event in events if is_human(event)]:
        return "human-reviewed", human
    return "machine-confirmed" if events else "unverified", events


def assess(path: str, fields: Fields, body: str) -> tuple[str, bool, bool]:
    """The tier, whether the content changed since, and whether agents merely relayed it."""
    name, events = tier(fields)
    if not events:
        return name, False, False
    present = content_hash(path, fields, body) if any(event.get(HASH) for event in events) else None
    covering = [event for event in events if (present and event.get(HASH) == present) or covers_by_date(event, fields)]
    return name, not covering, all(event.get(RELAYED) for event in covering or events)


def covers_by_date(event: dict[str, Any], fields: Fields) -> bool:
    """Whether an event with no hash is at least as new as the content."""
    written, reviewed = read.updated(fields), read.parse_time(event.get("at"))
    return not event.get(HASH) and (not written or bool(reviewed and reviewed >= written))


def recorded(event: dict[str, Any], known: list[Any], digest: str, now: datetime, relay: str | None) -> dict[str, Any]:
    """The form in which a given event is stored: as it is known already, else with what we can vouch for."""
    at = read.parse_time(event.get("at"))
    for old in read.mappings(known):
        repeated = read.parse_time(old.get("at")) == at if at else old.get(HASH) == digest
        if old == event or (repeated and old.get("by") == event["by"] and event.get(HASH) in (None, old.get(HASH))):
            return old
    if not at or (at.date() == now.date() and not event.get(HASH)):
        event = event | {"at": event.get("at") or read.format_time(now), HASH: digest}
    return event | {RELAYED: relay} if relay and is_human(event) else event


def credit(path: str, fields: Fields, body: str) -> float:
    """What reviews earn in ranking: 1 for a person's, half for a machine's, nothing if outdated or relayed."""
    if not (events := [event for event in _events(fields) if not event.get(RELAYED)]):
        return 0.0
    present = content_hash(path, fields, body)
    covering = (event for event in events if event.get(HASH) == present or covers_by_date(event, fields))
    return max((1.0 if is_human(event) else 0.5 for event in covering), default=0.0)
