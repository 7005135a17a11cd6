"""Record reviews and disputes, and tell whether each still applies to a memory's content."""

import hashlib
import json
from datetime import datetime
from typing import Any

from okf.format import links, meta, schema
from okf.format.meta import Fields
from okf.format.text import splice

# Reviews


def content_hash(path: str, fields: Fields, body: str) -> str:
    """Hash what a reviewer reads. This is a stored format: see docs/internals.md before changing it."""
    inside = [link for link in links.in_body(body) if not link.wiki and links.resolve(path, link.target)]
    text = splice(body, [(link.start, link.end, "") for link in inside]).strip("\n")
    computation = {name: fields[name] for name in meta.COMPUTATION_FIELDS if fields.get(name)}
    return _hash([text, computation])


def title_hash(fields: Fields) -> str:
    """Hash a memory's title and description. This is a stored format."""
    return _hash([meta.text(fields.get("title")), meta.text(fields.get("description"))])


def files_hash(fields: Fields) -> str:
    """Hash the attachments, but for those that a model made of the others."""
    entries = meta.mappings(fields.get(schema.ATTACHMENTS))
    return _hash(sorted(meta.text(entry.get(schema.HASH)) for entry in entries if not entry.get(schema.MACHINE_MADE)))


def hashes(path: str, fields: Fields, body: str) -> dict[str, str]:
    """Return the hashes that a review of the memory as it now is records, by their keys in the review."""
    found = {schema.HASH: content_hash(path, fields, body), schema.TITLE_HASH: title_hash(fields)}
    if fields.get(schema.ATTACHMENTS):
        found[schema.FILES_HASH] = files_hash(fields)
    return found


def _hash(value: list[Any]) -> str:
    """Hash a JSON value, in the form that is stored."""
    return "sha256:" + hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def signer(actor: str, agent: str | None) -> str:
    """Return the name under which a caller signs. An agent that acts under a person's name cannot sign as them."""
    return agent if agent and actor.startswith("human:") else actor


def is_human(review: Fields) -> bool:
    """Tell whether a review, a dispute or `generated` names a person as its author."""
    return meta.text(review.get("by")).startswith("human:")


def _valid_reviews(fields: Fields) -> list[dict[str, Any]]:
    """List a memory's reviews. An entry of `verified` that lacks its author or its time is none."""
    entries = meta.mappings(fields.get("verified"))
    return [review for review in entries if meta.text(review.get("by")) and meta.parse_time(review.get("at"))]


def current(path: str, fields: Fields, body: str) -> list[dict[str, Any]]:
    """List the reviews that cover the memory as it now is."""
    reviews = _valid_reviews(fields)
    if not reviews:
        return []
    present = hashes(path, fields, body)
    return [review for review in reviews if _covers(review, fields, present)]


def _covers(review: dict[str, Any], fields: Fields, present: dict[str, str]) -> bool:
    """Tell whether a review saw the present content, title and attachments. `present` has the memory's hashes."""
    if not _covers_title(review, present) or review.get(schema.FILES_HASH) not in (None, files_hash(fields)):
        return False
    return review.get(schema.HASH) == present[schema.HASH] or covers_by_date(review, fields)


def _covers_title(review: dict[str, Any], present: dict[str, str]) -> bool:
    """Tell whether a review saw the present title. One from release 0.1.0 has no hash of the title, and passes."""
    return review.get(schema.TITLE_HASH) in (None, present[schema.TITLE_HASH])


def _tier(reviews: list[dict[str, Any]]) -> str:
    """Return the trust tier that some reviews give."""
    if any(map(is_human, reviews)):
        return "human-reviewed"
    return "machine-confirmed" if reviews else "unverified"


def assess(path: str, fields: Fields, body: str) -> tuple[str, bool, bool]:
    """Return a memory's trust tier, whether an outdated review gave a higher one, and whether it was only relayed."""
    has_relayed_author = bool(meta.mapping(fields.get("generated")).get(schema.RELAYED_BY))
    if "verified" not in fields:
        return _tier([]), False, has_relayed_author
    reviews = current(path, fields, body)
    tier = _tier(reviews)
    deciding = [review for review in reviews if is_human(review)] or reviews
    has_relayed_review = bool(deciding) and all(review.get(schema.RELAYED_BY) for review in deciding)
    relayed = has_relayed_review or (has_relayed_author and tier != "human-reviewed")
    changed_since_review = tier != _tier(_valid_reviews(fields))
    return tier, changed_since_review, relayed


def pinned(review: dict[str, Any], path: str, fields: Fields, body: str) -> dict[str, Any]:
    """Return a review with the hashes that it lacks, taken before a change so that it does not cover the change."""
    return review | {name: value for name, value in hashes(path, fields, body).items() if not review.get(name)}


def covers_by_date(review: dict[str, Any], fields: Fields) -> bool:
    """Tell whether a review has no hash, and is at least as new as the content."""
    if review.get(schema.HASH):
        return False
    written = meta.updated(fields)
    if written is None:
        return True
    reviewed = meta.parse_time(review.get("at"))
    return reviewed is not None and reviewed >= written


def recorded(
    review: dict[str, Any], known: list[Any], present: dict[str, str], now: datetime, relay: str | None
) -> dict[str, Any]:
    """Return a review that a caller gave, in the form in which it is stored.

    One that is `known` already keeps its stored form. A new one from today gets the `present` hashes, and a person's
    review names the agent that is its `relay`.
    """
    for old in meta.mappings(known):
        if old == review or _repeats(review, old, present):
            return old
    at = meta.parse_time(review.get("at"))
    # A review from an earlier day may have seen another text, so it gets no hashes.
    if at is None or (at.date() == now.date() and not review.get(schema.HASH)):
        review = review | {"at": review.get("at") or meta.format_time(now)} | present
    if relay and is_human(review):
        review = review | {schema.RELAYED_BY: relay}
    return review


def _repeats(review: dict[str, Any], old: dict[str, Any], present: dict[str, str]) -> bool:
    """Tell whether a given review repeats a stored one.

    Without a time, it repeats its author's of the present content.
    """
    if old.get("by") != review["by"] or review.get(schema.HASH) not in (None, old.get(schema.HASH)):
        return False
    at = meta.parse_time(review.get("at"))
    if at:
        return meta.parse_time(old.get("at")) == at
    has_same_files = old.get(schema.FILES_HASH) in (None, present.get(schema.FILES_HASH, files_hash({})))
    return old.get(schema.HASH) == present[schema.HASH] and _covers_title(old, present) and has_same_files


def credit(path: str, fields: Fields, body: str) -> float:
    """Return what reviews earn in ranking: 1 for a person's, 0.5 for a machine's, 0 if outdated or relayed."""
    direct = [review for review in current(path, fields, body) if not review.get(schema.RELAYED_BY)]
    return max((1.0 if is_human(review) else 0.5 for review in direct), default=0.0)


# Disputes: reports that a memory is wrong or stale, kept in its file so that every reader gets them

DISPUTE_OUTCOMES = ("wrong", "stale")


def new_dispute(
    path: str, fields: Fields, body: str, *, by: str, at: datetime, outcome: str, note: str
) -> dict[str, str]:
    """Build the frontmatter entry for a dispute, with the hash of the content that it is about."""
    content = content_hash(path, fields, body)
    return {"by": by, "at": meta.format_time(at), "outcome": outcome, "note": note, schema.HASH: content}


def open_disputes(path: str, fields: Fields, body: str) -> list[dict[str, str]]:
    """List the disputes about the text as it now is. So a correction in an editor settles a dispute too."""
    entries = [one for one in meta.mappings(fields.get(schema.DISPUTES)) if meta.text(one.get("note"))]
    content = content_hash(path, fields, body) if entries else None
    return [one for one in entries if one.get(schema.HASH) in (None, content)]


def describe_dispute(dispute: dict[str, str]) -> str:
    """Describe a dispute on one line, with its outcome, its author and its note."""
    outcome = meta.text(dispute.get("outcome")) or "wrong"
    author = meta.text(dispute.get("by")) or "someone"
    relayed = " (relayed)" if dispute.get(schema.RELAYED_BY) else ""
    return f"{outcome}, says {author}{relayed}: {meta.text(dispute.get('note'))}"
