"""Tell which memories are one person's and not the team's, and read and join checkpoints."""

import re
from datetime import datetime
from typing import Any, NamedTuple

from okf.format import meta, schema
from okf.format.document import Document
from okf.format.meta import Fields

# Personal memories: work state, preferences and remarks about people

LOOP = "Open Loop"
FOCUS = "Next Focus"
PREFERENCE = "Preference"
RELATIONSHIP = "Relationship Change"
PREFERENCE_NAMES = ("preference", "preferences")  # as a type, a tag or a folder
FOLDERS = {LOOP: "open-loops", FOCUS: "next-focus", PREFERENCE: "preferences", "Handoff": "handoffs"}
SHARED_FOLDER = "shared-work"
RECORDED_IN = "recorded_in"  # The link to a handoff's record, which may have stayed on its author's machine.
# The lines of a namespace's `.gitignore` that cover work state. A team may have notes of its own in `handoffs/`.
WORK_RULES = frozenset(
    {
        f"/{meta.CHECKPOINT_KEY}.md",
        f"/{meta.CHECKPOINT_KEY}.files/",
        f"/{meta.CHECKPOINT_KEY}/",
        "/handoffs/????????-??????-*",
        "/next-focus/",
        "/open-loops/",
    }
)
_IN_WORK_FOLDER = re.compile(r"[^/]+/(?:handoffs/[^/]{8}-[^/]{6}-|next-focus/|open-loops/)")


def is_personal(path: str, fields: Fields) -> bool:
    """Tell whether a memory is of a kind that records its person and branch."""
    is_work = meta.concept_type(fields) in (LOOP, FOCUS, *meta.RECORD_TYPES) or is_checkpoint(path)
    return is_work or is_about_a_person(path, fields)


def is_private(path: str, fields: Fields) -> bool:
    """Tell whether a memory is for its person alone, so that git must not have it."""
    return bool(person_of(fields)) and (is_about_a_person(path, fields) or _is_checkpoint_of_account(path))


def is_about_a_person(path: str, fields: Fields) -> bool:
    """Tell whether a memory is a preference, by its type, a tag or its folder, or is about a relationship."""
    kind = meta.concept_type(fields)
    if kind in ("Decision", "Constraint", "Warning", LOOP, FOCUS, *meta.RECORD_TYPES):
        return False
    names = (kind, *meta.tags(fields), *path.split("/")[1:-1])
    return kind == RELATIONSHIP or any(name.lower() in PREFERENCE_NAMES for name in names)


def is_checkpoint(path: str) -> bool:
    """Tell whether a path is that of a namespace's checkpoint, or of an account's."""
    return path.partition("/")[2] == f"{meta.CHECKPOINT_KEY}.md" or _is_checkpoint_of_account(path)


def _is_checkpoint_of_account(path: str) -> bool:
    """Tell whether a path is that of one account's checkpoint. A server with accounts keeps one for each person."""
    return path.partition("/")[2].rpartition("/")[0] == meta.CHECKPOINT_KEY


def is_work_path(path: str) -> bool:
    """Tell whether a path is one at which okf keeps work state, and that `WORK_RULES` therefore cover."""
    return is_checkpoint(path) or bool(_IN_WORK_FOLDER.match(path))


def is_local(path: str, fields: Fields) -> bool:
    """Tell whether a memory stays out of git, because it is private or is someone's work state."""
    is_own_work = bool(person_of(fields)) and meta.concept_type(fields) in (LOOP, FOCUS)
    return is_work_path(path) or is_own_work or is_private(path, fields)


def is_shared_work(path: str, fields: Fields) -> bool:
    """Tell whether a memory is the file in which someone has shared the work in hand on a branch."""
    return path.partition("/")[2].startswith(f"{SHARED_FOLDER}/") and meta.concept_type(fields) == "Handoff"


def person_of(fields: Fields) -> str:
    """Return the person that a memory records, or "" if it is the team's, as all from release 0.1.0 are."""
    return meta.text(fields.get(schema.PERSON))


def owner_of(path: str, fields: Fields) -> str:
    """Return the person that a memory belongs to. That is "" if it has since become the team's, such as a decision."""
    name = person_of(fields)
    return name if name and is_personal(path, fields) else ""


def branch_of(fields: Fields) -> str:
    return meta.text(fields.get(schema.BRANCH))


def is_same_person(one: str, other: str) -> bool:
    return one.casefold() == other.casefold()


# Checkpoints. One file can hold several, since a merge keeps both sides' and never conflicts.

_SECTION = re.compile(r"^(?=## Checkpoint of \S+, by )", re.MULTILINE)
_HEADING = re.compile(r"## Checkpoint of (\S+), by (.+?)(?: on (\S+|\(detached[^)]*\)))?(?:, for (.+))?")


class CheckpointEntry(NamedTuple):
    """Where one person's work stopped on one branch."""

    text: str
    author: str
    time: datetime | None
    branch: str
    person: str
    summary: str = ""
    commit: str = ""

    @staticmethod
    def of(fields: Fields, text: str) -> "CheckpointEntry":
        """Build the entry for a checkpoint's text, with the details from its file's frontmatter."""
        return CheckpointEntry(
            text=text.strip(),
            author=meta.author(fields),
            time=meta.updated(fields),
            branch=branch_of(fields),
            person=person_of(fields),
            summary=meta.text(fields.get("description")),
            commit=meta.text(fields.get(schema.COMMIT)),
        )

    def fields(self) -> dict[str, Any]:
        """Return the frontmatter that it would have as a file of its own."""
        generated = {"by": self.author, "at": meta.format_time(self.time)} if self.time else {"by": self.author}
        return {"type": "Checkpoint", "generated": generated, schema.BRANCH: self.branch, schema.PERSON: self.person}


def checkpoint_entries(fields: Fields, body: str) -> list[CheckpointEntry]:
    """List the checkpoints in a file: its own, or those that merges have joined in it."""
    latest = CheckpointEntry.of(fields, body)
    own, *joined = _SECTION.split(body)
    found = [latest._replace(text=own.strip())] if own.strip() or not joined else []
    for section in joined:
        heading, _, text = section.partition("\n")
        parts = _HEADING.fullmatch(heading.strip())
        time, author, branch, person = parts.groups("") if parts else ("", "", "", "")
        entry = CheckpointEntry(text.strip(), author, meta.parse_time(time), branch, person)
        is_latest = (entry.time, entry.branch, entry.person) == (latest.time, latest.branch, latest.person)
        found.append(latest._replace(text=entry.text) if is_latest else entry)
    return found


def unseen_checkpoints(fields: Fields) -> list[CheckpointEntry]:
    """List the checkpoints that this one replaced before anyone had read them."""
    return [
        CheckpointEntry(
            text=meta.text(other.get("text")),
            author=meta.text(other.get("by")),
            time=meta.parse_time(other.get("at")),
            branch=meta.text(other.get("branch")),
            person=meta.text(other.get("person")),
        )
        for other in meta.mappings(fields.get(schema.UNSEEN))
    ]


def join_checkpoints(base: Document | None, later: Document, earlier: Document) -> str:
    """Merge two checkpoint files into one body, with each checkpoint under a heading and the newest first.

    What an earlier merge joined is taken apart again, not nested.
    """
    newer = _checkpoint_sections(later)
    older = _checkpoint_sections(earlier)
    in_base = set(_checkpoint_sections(base)) if base else set()
    replaced = in_base - (set(newer) & set(older))
    kept = [section for section in dict.fromkeys(newer + older) if section not in replaced]
    return "\n\n".join(sorted(kept, key=_time_sort_key, reverse=True))


def _checkpoint_sections(document: Document) -> list[str]:
    """Split a checkpoint file into one text for each checkpoint, each starting with its heading."""
    own, *joined = (part.strip("\n") for part in _SECTION.split(document.body))
    if not own.strip():
        return joined
    return [f"{_checkpoint_heading(document)}\n\n{own}", *joined]


def _checkpoint_heading(document: Document) -> str:
    """Build the heading that records the time, author, branch and person of a file's own checkpoint."""
    updated = meta.updated(document.fields)
    time = meta.format_time(updated) if updated else "undated"
    author = meta.author(document.fields) or "unknown"
    branch = branch_of(document.fields)
    person = " ".join(person_of(document.fields).split())
    heading = f"## Checkpoint of {time}, by {author}"
    if branch:
        heading += f" on {branch}"
    return f"{heading}, for {person}" if person else heading


def _time_sort_key(section: str) -> str:
    """Return the key that sorts a checkpoint's section by time. An undated one counts as the oldest."""
    return section.partition(",")[0].replace("undated", "")
