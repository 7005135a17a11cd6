"""The checkpoints that one file holds. Two never conflict: a merge keeps both."""

import re
from datetime import datetime
from typing import Any, NamedTuple

from okf.format import meta, ownership, schema
from okf.format.document import Document
from okf.format.meta import Fields

_SECTION = re.compile(r"^(?=## Checkpoint of \S+, by )", re.MULTILINE)
_HEADING = re.compile(r"## Checkpoint of (\S+), by (.+?)(?: on (\S+|\(detached[^)]*\)))?(?:, for (.+))?")


class Entry(NamedTuple):
    """Where one person's work stopped on one branch."""

    text: str
    author: str
    time: datetime | None
    branch: str
    person: str
    summary: str = ""
    commit: str = ""

    @staticmethod
    def of(fields: Fields, text: str) -> "Entry":
        return Entry(
            text=text.strip(),
            author=meta.author(fields),
            time=meta.updated(fields),
            branch=ownership.branch(fields),
            person=ownership.person(fields),
            summary=meta.text(fields.get("description")),
            commit=meta.text(fields.get(schema.COMMIT)),
        )

    def fields(self) -> dict[str, Any]:
        """Return the frontmatter that it would have as a file of its own."""
        generated = {"by": self.author, "at": meta.format_time(self.time)} if self.time else {"by": self.author}
        return {"type": "Checkpoint", "generated": generated, schema.BRANCH: self.branch, schema.PERSON: self.person}


def entries(fields: Fields, body: str) -> list[Entry]:
    """The file's own checkpoint, or those that merges have joined in it."""
    latest = Entry.of(fields, body)
    own, *joined = _SECTION.split(body)
    found = [latest._replace(text=own.strip())] if own.strip() or not joined else []
    for section in joined:
        heading, _, text = section.partition("\n")
        parts = _HEADING.fullmatch(heading.strip())
        time, author, branch, person = parts.groups("") if parts else ("", "", "", "")
        entry = Entry(text.strip(), author, meta.parse_time(time), branch, person)
        is_latest = (entry.time, entry.branch, entry.person) == (latest.time, latest.branch, latest.person)
        found.append(latest._replace(text=entry.text) if is_latest else entry)
    return found


def unseen(fields: Fields) -> list[Entry]:
    """Those that it replaced before anyone had read them."""
    return [
        Entry(
            text=meta.text(other.get("text")),
            author=meta.text(other.get("by")),
            time=meta.parse_time(other.get("at")),
            branch=meta.text(other.get("branch")),
            person=meta.text(other.get("person")),
        )
        for other in meta.mappings(fields.get(schema.UNSEEN))
    ]


def join(base: Document | None, later: Document, earlier: Document) -> str:
    """Each under a heading, newest first. What an earlier merge joined is taken apart again, not nested."""
    newer = _sections(later)
    older = _sections(earlier)
    in_base = set(_sections(base)) if base else set()
    replaced = in_base - (set(newer) & set(older))
    kept = [section for section in dict.fromkeys(newer + older) if section not in replaced]
    return "\n\n".join(sorted(kept, key=_time_order, reverse=True))


def _sections(document: Document) -> list[str]:
    own, *joined = (part.strip("\n") for part in _SECTION.split(document.body))
    if not own.strip():
        return joined
    return [f"{_heading(document)}\n\n{own}", *joined]


def _heading(document: Document) -> str:
    updated = meta.updated(document.fields)
    time = meta.format_time(updated) if updated else "undated"
    author = meta.author(document.fields) or "unknown"
    branch = ownership.branch(document.fields)
    person = " ".join(ownership.person(document.fields).split())
    heading = f"## Checkpoint of {time}, by {author}"
    if branch:
        heading += f" on {branch}"
    return f"{heading}, for {person}" if person else heading


def _time_order(section: str) -> str:
    """Times in this form sort as text. An undated section counts as the oldest."""
    return section.partition(",")[0].replace("undated", "")
