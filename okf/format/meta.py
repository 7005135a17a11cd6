"""Read the values of frontmatter tolerantly. People edit these files, so nothing here raises on an odd value."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from okf.format import dates, schema

Fields = Mapping[str, Any]

DEFAULT_TYPE = "Agent Memory"
# Records of sessions, which resemble each other and every fact that they mention.
RECORD_TYPES = ("Checkpoint", "Handoff")
RULE_TYPES = ("Constraint", "Warning")
RULE_IMPORTANCE = 9  # and above: such a memory opens every briefing
SHORT_TEXT = 300  # characters, which is a sentence or two
ENTITY_TYPE = "Entity"
CHECKPOINT_KEY = "system/last_memory"
STATUSES = ("draft", "stable", "deprecated")
TRUST_TIERS = ("unverified", "machine-confirmed", "human-reviewed")
COMPUTATION_FIELDS = ("runtime", "parameters", "computation", "executor", "attester")


def is_absent(value: Any) -> bool:
    """Tell whether a value is None, blank or empty."""
    return value is None or value in ([], {}) or (isinstance(value, str) and not value.strip())


def text(value: Any) -> str:
    """Return a scalar as stripped text, and "" for anything else."""
    return "" if value is None or isinstance(value, dict | list) else str(value).strip()


def listed(value: Any) -> list[Any]:
    """Return a list as it is, a lone value as a list of one, and an absent value as an empty list."""
    if is_absent(value):
        return []
    return value if isinstance(value, list) else [value]


def texts(value: Any) -> list[str]:
    """Return the scalars of a list, or a lone scalar, as a list of texts that are not empty."""
    return [name for name in map(text, listed(value)) if name]


def mappings(value: Any) -> list[dict[str, Any]]:
    """Return the mappings of a list, or a lone mapping, as a list."""
    return [item for item in listed(value) if isinstance(item, dict)]


def mapping(value: Any) -> dict[str, Any]:
    """Return a mapping as it is, and an empty one for anything else."""
    return value if isinstance(value, dict) else {}


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every scalar in a value, with its dotted name. The items of a list share the list's name."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, name)
    elif value is not None:
        yield name, value


def parse_time(value: Any) -> datetime | None:
    """Parse a date or a date-time into UTC. Return None unless the value can mean exactly one moment."""
    moments = dates.readings(value)
    return moments[0] if len(moments) == 1 else None


def format_time(moment: datetime) -> str:
    """Write a moment as it is stored, such as `2026-06-30T14:00:00Z`."""
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def title(fields: Fields, key: str) -> str:
    """Return a memory's title, or else the last part of its key."""
    return text(fields.get("title")) or key.rpartition("/")[2]


def tags(fields: Fields) -> list[str]:
    return list(dict.fromkeys(map(bare_tag, texts(fields.get("tags")))))


def bare_tag(tag: str) -> str:
    """Remove the `#` from a tag, since people write `#redis` for the tag `redis`."""
    return tag.removeprefix("#") or tag


def concept_type(fields: Fields) -> str:
    return text(fields.get("type")) or DEFAULT_TYPE


def status(fields: Fields) -> str:
    """Return a memory's status, by default `stable`. One that OKF does not know is returned as it is written."""
    value = fields.get("status")
    if is_absent(value):
        return "stable"
    written = text(value) or str(value)
    return written.lower() if written.lower() in STATUSES else written


def is_claim(fields: Fields) -> bool:
    """Tell whether a memory states something that is meant to hold, unlike a session's record or a deprecated one."""
    return status(fields) != "deprecated" and concept_type(fields) not in RECORD_TYPES


def is_bare_entity(fields: Fields, body: str) -> bool:
    """Tell whether a memory has no text, and only stands for a name in the graph."""
    return concept_type(fields) == ENTITY_TYPE and not body.strip() and is_absent(fields.get("description"))


def updated(fields: Fields) -> datetime | None:
    """Return when a memory's meaning last changed, if it says so."""
    return parse_time(mapping(fields.get("generated")).get("at") or fields.get("timestamp"))


def arrived(fields: Fields) -> datetime | None:
    """Return the time by which memories are ordered. It is `updated`, or later if the clock had been set back."""
    moments = (updated(fields), parse_time(fields.get(schema.ORDER)))
    return max(filter(None, moments), default=None)


def author(fields: Fields) -> str:
    return text(mapping(fields.get("generated")).get("by"))


def importance(fields: Fields) -> int:
    """Return a memory's importance from 1 to 10, or 5 if it has no valid one."""
    value = fields.get(schema.IMPORTANCE)
    return value if type(value) is int and 1 <= value <= 10 else 5


def stale_at(fields: Fields) -> float:
    """Return when a memory goes stale, in seconds since the epoch.

    Of two possible days the earlier counts. A `stale_after` that is no date makes the memory stale at once.
    """
    value = fields.get("stale_after")
    if is_absent(value):
        return float("inf")
    moments = dates.readings(value)
    return moments[0].timestamp() if moments else float("-inf")


def has_expired(fields: Fields, now: datetime) -> bool:
    """Tell whether `stale_after` is a real date, and has passed."""
    moment = parse_time(fields.get("stale_after"))
    return moment is not None and moment.timestamp() <= now.timestamp()


def several(value: Any) -> list[Any]:
    """Return a caller's list, tuple or set as a list, and a lone value as a list of one."""
    if isinstance(value, list | tuple | set):
        return list(value)
    return [value] if value else []
