"""What frontmatter means, read tolerantly: nothing here raises on an odd value."""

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
    return value is None or value in ([], {}) or (isinstance(value, str) and not value.strip())


def text(value: Any) -> str:
    return "" if value is None or isinstance(value, dict | list) else str(value).strip()


def listed(value: Any) -> list[Any]:
    """A list as it is, and a lone value as a list of one."""
    if is_absent(value):
        return []
    return value if isinstance(value, list) else [value]


def texts(value: Any) -> list[str]:
    return [name for name in map(text, listed(value)) if name]


def mappings(value: Any) -> list[dict[str, Any]]:
    return [item for item in listed(value) if isinstance(item, dict)]


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Every scalar, under its dotted name. The items of a list share the list's name."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, name)
    elif value is not None:
        yield name, value


def parse_time(value: Any) -> datetime | None:
    """A date or date-time in UTC, if the value can mean only one."""
    moments = dates.readings(value)
    return moments[0] if len(moments) == 1 else None


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def title(fields: Fields, key: str) -> str:
    return text(fields.get("title")) or key.rpartition("/")[2]


def tags(fields: Fields) -> list[str]:
    return list(dict.fromkeys(map(bare_tag, texts(fields.get("tags")))))


def bare_tag(tag: str) -> str:
    """People write `#redis` for the tag `redis`."""
    return tag.removeprefix("#") or tag


def concept_type(fields: Fields) -> str:
    return text(fields.get("type")) or DEFAULT_TYPE


def status(fields: Fields) -> str:
    value = fields.get("status")
    if is_absent(value):
        return "stable"
    written = text(value) or str(value)
    return written.lower() if written.lower() in STATUSES else written


def is_claim(fields: Fields) -> bool:
    """Whether it states something that is meant to hold, unlike a record or a deprecated memory."""
    return status(fields) != "deprecated" and concept_type(fields) not in RECORD_TYPES


def is_bare_entity(fields: Fields, body: str) -> bool:
    """Whether it only stands for a name in the graph."""
    return concept_type(fields) == ENTITY_TYPE and not body.strip() and is_absent(fields.get("description"))


def updated(fields: Fields) -> datetime | None:
    return parse_time(mapping(fields.get("generated")).get("at") or fields.get("timestamp"))


def arrived(fields: Fields) -> datetime | None:
    """Like `updated`, but in order even where the clock went back."""
    moments = (updated(fields), parse_time(fields.get(schema.ORDER)))
    return max(filter(None, moments), default=None)


def author(fields: Fields) -> str:
    return text(mapping(fields.get("generated")).get("by"))


def importance(fields: Fields) -> int:
    value = fields.get(schema.IMPORTANCE)
    return value if type(value) is int and 1 <= value <= 10 else 5


def stale_at(fields: Fields) -> float:
    """Seconds since the epoch. Of two possible days the earlier counts, and what is no date is never fresh."""
    value = fields.get("stale_after")
    if is_absent(value):
        return float("inf")
    moments = dates.readings(value)
    return moments[0].timestamp() if moments else float("-inf")


def has_expired(fields: Fields, now: datetime) -> bool:
    """Whether `stale_after` is a real date, and has passed."""
    moment = parse_time(fields.get("stale_after"))
    return moment is not None and moment.timestamp() <= now.timestamp()


def several(value: Any) -> list[Any]:
    """A sequence as a list, and a lone value as a list of one."""
    if isinstance(value, list | tuple | set):
        return list(value)
    return [value] if value else []
