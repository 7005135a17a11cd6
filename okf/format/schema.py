"""Define the frontmatter fields in one table: their names, and how each is read, merged, searched and linked."""

from collections.abc import Mapping
from typing import Any, NamedTuple

ABOUT = "x-okf-about"
ALLOW_SECRETS = "x-okf-allow-secrets"
ATTACHMENTS = "x-okf-attachments"
BRANCH = "x-okf-branch"
CHECKS = "x-okf-checks"
CLOSED_LOOPS = "x-okf-closed-loops"
COMMIT = "x-okf-commit"
CONTENT = "x-okf-content"
DISMISSED = "x-okf-dismissed"
DISPUTES = "x-okf-disputes"
ENTITIES = "x-okf-entities"
WHEN = "x-okf-when"
GAPS = "x-okf-gaps"
GUARDS = "x-okf-guards"
HANDOFF = "x-okf-handoff"
IMPORTANCE = "x-okf-importance"
LINKS = "x-okf-links"
NEXT_FOCUS = "x-okf-next-focus"
OPEN_LOOPS = "x-okf-open-loops"
ORDER = "x-okf-order"
ORIENTATION = "x-okf-orientation"
PERSON = "x-okf-person"
PREVIOUS = "x-okf-previous"
REASON = "x-okf-reason"
RETIRED = "x-okf-retired"
UNSEEN = "x-okf-unseen"

# Keys inside the entries of those fields.
HASH = "x-okf-hash"  # of what a review saw, or of an attachment's file
TITLE_HASH = "x-okf-title-hash"  # apart from HASH, so that the hashes of release 0.1.0 still hold
FILES_HASH = "x-okf-files-hash"  # of the attachments that a review saw
RELAYED_BY = "x-okf-relayed-by"
IMPLIED = "x-okf-implied"  # The entry only weighs an edge that the text or a path field asserts.
MACHINE_MADE = "x-okf-machine-made"  # how a model made this attachment of another: ocr, vision or transcription
MADE_BY = "x-okf-made-by"  # the library or the model
MADE_FROM = "x-okf-made-from"  # the HASH of the file that it was given

ITSELF = ""  # As a `path_key`: the value is the path.


class Field(NamedTuple):
    """How okf treats one field. By default it is searched, typed as YAML types it, and merged as one value."""

    option: str | None = None  # its name in `put` and `edit`, where that differs
    is_text: bool = False  # Its scalars stay as written, so that the tag `1.10` is not the number 1.1.
    has_entries: bool = False  # It holds mappings, in which `TEXT_KEYS` stay as written.
    text_keys: tuple[str, ...] = ()  # more such keys, for this field alone
    is_searched: bool = True  # False where it says nothing of the subject, or is searched as a name.
    unsearched_keys: tuple[str, ...] = ()
    identity: tuple[str, ...] | None = None  # If set, it merges as a set, with entries compared by these keys.
    later_wins: bool = False  # in a merge where both sides changed it
    is_gathered: bool = False  # `okf merge` gives the target the entries of all its sources.
    path_key: str | None = None  # where it, or each of its entries, names a file
    edge: tuple[str, float] | None = None  # the type and the strength of the link that this path makes


FIELDS = {
    # OKF's own
    "type": Field(is_text=True),
    "title": Field(is_text=True, is_searched=False),
    "description": Field(is_text=True, is_searched=False),
    "resource": Field(is_text=True, path_key=ITSELF, edge=("describes", 0.7)),
    "tags": Field(is_text=True, is_searched=False, identity=(), is_gathered=True),
    "status": Field(is_text=True, is_searched=False),
    "stale_after": Field(is_text=True, is_searched=False),
    "generated": Field(has_entries=True, is_searched=False, later_wins=True),
    "verified": Field(has_entries=True, is_searched=False, identity=("by", "at")),
    "usage_window": Field(has_entries=True, is_searched=False),
    "runtime": Field(is_text=True),
    "parameters": Field(has_entries=True),
    "computation": Field(is_text=True, path_key=ITSELF, edge=("computed_by", 0.7)),
    "superseded_by": Field(is_text=True, is_searched=False, path_key=ITSELF, edge=("superseded_by", 1.0)),
    "executor": Field(has_entries=True, path_key="resource", edge=("executed_by", 0.7)),
    "attester": Field(has_entries=True, path_key="resource", edge=("attested_by", 0.7)),
    "timestamp": Field(is_text=True, is_searched=False, later_wins=True),  # version 0.1
    # okf's extensions
    ENTITIES: Field(option="entities", is_text=True, identity=(), is_gathered=True),
    WHEN: Field(option="when", is_text=True, identity=(), is_gathered=True),
    ABOUT: Field(
        has_entries=True,
        text_keys=("symbol", "lines", "syntax", "text"),
        unsearched_keys=("hash", "syntax", "text", "lines"),
        identity=("path", "symbol", "lines"),
        is_gathered=True,
    ),
    CHECKS: Field(
        has_entries=True, text_keys=("contains", "lacks"), identity=("path", "contains", "lacks"), is_gathered=True
    ),
    GUARDS: Field(has_entries=True, text_keys=("command", "edit"), identity=("command", "edit"), is_gathered=True),
    DISMISSED: Field(is_text=True, is_searched=False, identity=()),
    DISPUTES: Field(
        has_entries=True,
        text_keys=("note",),
        unsearched_keys=("by", "at", "outcome", HASH),
        identity=("by", "at", "note"),
    ),
    PREVIOUS: Field(
        has_entries=True, is_searched=False, path_key="superseded_by", edge=("formerly_superseded_by", 0.5)
    ),
    "sources": Field(
        has_entries=True,
        unsearched_keys=("last_modified", "usage_count", "usage_window"),
        identity=("resource", "id"),
        is_gathered=True,
        path_key="resource",
        edge=("derived_from", 0.7),
    ),
    LINKS: Field(has_entries=True, is_searched=False, identity=("to", "type", IMPLIED), path_key="to"),
    ATTACHMENTS: Field(
        has_entries=True,
        text_keys=(MACHINE_MADE, MADE_BY, MADE_FROM),
        unsearched_keys=("media_type", HASH, MACHINE_MADE, MADE_BY, MADE_FROM),
        identity=("path",),
        path_key="path",
    ),
    IMPORTANCE: Field(option="importance", is_searched=False),
    CONTENT: Field(is_searched=False),
    REASON: Field(is_text=True),
    RETIRED: Field(has_entries=True, is_searched=False, later_wins=True),
    BRANCH: Field(is_text=True, is_searched=False, later_wins=True),
    PERSON: Field(is_text=True, is_searched=False, later_wins=True),
    COMMIT: Field(is_text=True, is_searched=False, later_wins=True),
    ORDER: Field(is_text=True, is_searched=False, later_wins=True),
    UNSEEN: Field(is_searched=False, identity=("text",)),
    ORIENTATION: Field(is_searched=False),
    GAPS: Field(is_searched=False),
    HANDOFF: Field(is_text=True, is_searched=False),
    NEXT_FOCUS: Field(is_text=True, is_searched=False, later_wins=True),
    OPEN_LOOPS: Field(is_text=True, is_searched=False, identity=()),
    CLOSED_LOOPS: Field(is_text=True, is_searched=False, identity=()),
    # What other memory servers leave in their files
    "namespace": Field(is_searched=False),
    "content_type": Field(is_searched=False),
    "created_at": Field(is_searched=False),
    "updated_at": Field(is_searched=False, later_wins=True),
}
TEXT_KEYS = frozenset(
    {"by", "at", "id", "author", "last_modified", "from", "to", "name", "receipt", "path", "hash", "caption"}
    | {HASH, TITLE_HASH, FILES_HASH}
    | {name for name, field in FIELDS.items() if field.is_text}
)
STORED_AS = {field.option: name for name, field in FIELDS.items() if field.option}

_UNKNOWN = Field()


def of(name: str) -> Field:
    """Return the rules for a field, or the defaults if it is not in the table."""
    return FIELDS.get(name, _UNKNOWN)


def identity(name: str, entry: Any) -> Any:
    """Return the value by which two entries of a list field count as the same one.

    That is the values of the field's `identity` keys, or the whole entry if it has none of them.
    """
    keys = of(name).identity or ()
    if isinstance(entry, Mapping) and any(entry.get(key) for key in keys):
        return [entry.get(key) for key in keys]
    return entry
