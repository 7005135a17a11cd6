"""Tell who made a change to a memory, and when. `okf changes` and the page both ask here, so they agree."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from okf.debug import suppress
from okf.format import meta, schema
from okf.format.document import Document
from okf.format.note import revision_of
from okf.store.store import Store
from okf.store.tracked import Committed
from okf.store.usage import Write


class Author(NamedTuple):
    """Who made a change, and when. Either is None if nothing records it."""

    by: str | None
    at: datetime | None


def of_change(
    store: Store, path: str, was: bytes | None, now: bytes | None, *, writes: Sequence[Write], commit: Committed | None
) -> Author:
    """Return the author of the change between two versions of a file. None stands for no file.

    The file's own word comes first, since it is the same in every clone. Next is the log of the file's `writes`, and
    then the commit that made the change, whose author is only the person who committed it.
    """
    stated = _stated(was, now)
    if stated:
        return stated
    write = logged(writes, now, commit)
    if write:
        return Author(write.actor, datetime.fromtimestamp(write.time, UTC))
    return Author(commit.author, commit.time) if commit else Author(None, last_edit(store, path))


def of_write(write: Write, was: bytes | None, now: bytes | None) -> Author:
    """Return the author of one logged write. What the file states may be older, as after a restore."""
    at = datetime.fromtimestamp(write.time, UTC)
    stated = _stated(was, now)
    return stated if stated and stated.at == at else Author(write.actor, at)


def logged(writes: Sequence[Write], data: bytes | None, commit: Committed | None) -> Write | None:
    """Return the write that gave a file these bytes: the latest, or with a commit the latest before that.

    An amended commit keeps its author's time. So a later write counts too, if it came before the amendment.
    """
    revision = None if data is None else revision_of(data)
    matching = [write for write in writes if write.new == revision]
    if commit:
        earlier = [write for write in matching if write.time <= commit.time.timestamp()]
        matching = earlier or [write for write in reversed(matching) if write.time <= commit.made.timestamp()]
    return matching[0] if matching else None


def last_edit(store: Store, path: str) -> datetime | None:
    """Return when a file was last saved. For a deleted one, that is when the nearest folder above it last changed."""
    file = store.folder / path
    for place in (file, *file.parents[: path.count("/") + 1]):
        with suppress(OSError, ValueError, OverflowError):
            return datetime.fromtimestamp(int(os.lstat(place).st_mtime), UTC)
    return None


def _stated(was: bytes | None, now: bytes | None) -> Author | None:
    """Return the author that a new version states for its retirement, or else its text, a review or a dispute."""
    if now is None:
        return None
    old = Document.parse(was or b"").fields
    new = Document.parse(now).fields
    is_retirement = was is not None and meta.status(new) == "deprecated" and meta.status(old) != "deprecated"
    for name in [schema.RETIRED] if is_retirement else ["generated", "verified", schema.DISPUTES]:
        earlier = meta.mappings(old.get(name))
        known = max(filter(None, map(_time_of, earlier)), default=None)
        for entry in reversed(meta.mappings(new.get(name))):
            at = _time_of(entry)
            if entry not in earlier and meta.text(entry.get("by")) and at and (known is None or at >= known):
                return Author(meta.text(entry["by"]), at)
    return None


def _time_of(entry: dict[str, Any]) -> datetime | None:
    return meta.parse_time(entry.get("at"))
