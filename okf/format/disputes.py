"""Reports that a memory is wrong or stale, kept in its file so that every reader gets them."""

from datetime import datetime

from okf.format import meta, schema, trust
from okf.format.meta import Fields

OUTCOMES = ("wrong", "stale")


def entry(path: str, fields: Fields, body: str, *, by: str, at: datetime, outcome: str, note: str) -> dict[str, str]:
    content = trust.content_hash(path, fields, body)
    return {"by": by, "at": meta.format_time(at), "outcome": outcome, "note": note, schema.HASH: content}


def standing(path: str, fields: Fields, body: str) -> list[dict[str, str]]:
    """Those about the text as it now is. So a correction in an editor settles one too."""
    entries = [one for one in meta.mappings(fields.get(schema.DISPUTES)) if meta.text(one.get("note"))]
    content = trust.content_hash(path, fields, body) if entries else None
    return [one for one in entries if one.get(schema.HASH) in (None, content)]


def describe(dispute: dict[str, str]) -> str:
    outcome = meta.text(dispute.get("outcome")) or "wrong"
    author = meta.text(dispute.get("by")) or "someone"
    relayed = " (relayed)" if dispute.get(schema.RELAYED_BY) else ""
    return f"{outcome}, says {author}{relayed}: {meta.text(dispute.get('note'))}"
