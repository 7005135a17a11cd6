"""Collect a memory's cues: all that can bring it to an agent without a search."""

from typing import NamedTuple

from okf.format import anchors, guards, lessons, mentions, meta, ownership, schema
from okf.format.anchors import Anchor
from okf.format.meta import Fields
from okf.format.note import Note


class Cues(NamedTuple):
    """The places and the texts that a memory or an adopted document is about."""

    path: str  # of the memory, or of the document
    importance: int
    updated: float
    # Its anchors and checks
    places: dict[str, int]  # each file, folder or glob, with how specific its anchor is
    parts: list[str]  # the anchors that are symbols or lines
    excluded: list[str]  # globs that are taken out of `places` again
    checked: list[str]  # files, folders and globs
    # What its text names. Nobody has checked these against the project.
    named_paths: list[str]
    named_symbols: list[str]
    # Texts, in lower case
    triggers: list[str]
    errors: list[str]
    # A long lesson names many things in passing. So its names, and anchors inferred from them, are weak evidence.
    is_weak: bool
    is_inferred: bool  # Nobody gave its anchors.


def may_arrive(fields: Fields) -> bool:
    """Tell whether a memory may be shown unasked. Drafts, deprecated memories and records of sessions may not."""
    return meta.is_claim(fields) and meta.status(fields) != "draft"


def of_note(note: Note) -> Cues | None:
    """Return a memory's cues, or None if it has none or may not be shown unasked."""
    fields = note.fields
    if not may_arrive(fields):
        return None
    # It is better to hear of an edit's guard on reading the code than on being stopped.
    edits = [guard.target for guard in guards.of(fields) if guard.kind == "edit"]
    guarded = [anchors.parse(target)._replace(is_inferred=True) for target in edits]
    return collect(note.path, fields, note.body if _is_about_project(note) else "", [*anchors.of(fields), *guarded])


def _is_about_project(note: Note) -> bool:
    """Tell whether a memory's text may name the project's code. JSON, work state and preferences do not."""
    return note.fields.get(schema.CONTENT) != "json" and not ownership.is_personal(note.path, note.fields)


def naming_text(note: Note) -> str:
    """Return a memory's title and text if it is about whatever they name, and otherwise nothing."""
    if not (_is_about_project(note) and meta.is_claim(note.fields) and anchors.follow_text(note.fields)):
        return ""
    return f"{meta.text(note.fields.get('title'))}\n{note.body[: mentions.MAX_TEXT]}"


def names_anything(note: Note) -> bool:
    """Tell whether `names_in` would find anything."""
    return mentions.has_any(naming_text(note))


def names_in(note: Note) -> set[str]:
    """Return the words of `naming_text` that may be names in the code, and the names of the files that it mentions."""
    text = naming_text(note)
    return mentions.code_words(text) | {path.rpartition("/")[2] for path in mentions.find(text).paths}


def collect(path: str, fields: Fields, body: str, given: list[Anchor]) -> Cues | None:
    """Return the cues of a text with these fields and anchors, or None if it has none."""
    text = "\n".join([meta.text(fields.get("title")), *lessons.situations(fields), body[: mentions.MAX_TEXT]])
    is_inferred = anchors.follow_text(fields) and all(anchor.is_inferred for anchor in given)
    named = mentions.find(text if is_inferred and body else "")
    is_long = len(body) > lessons.LONG
    included = sorted((anchor for anchor in given if not anchor.path.startswith("!")), key=_specificity)
    updated = meta.updated(fields)
    found = Cues(
        path=path,
        importance=meta.importance(fields),
        updated=updated.timestamp() if updated else 0.0,
        places={anchor.path: _specificity(anchor) for anchor in included},
        parts=[str(anchor) for anchor in included if anchor.kind in ("symbol", "lines")],
        excluded=[anchor.path[1:] for anchor in given if anchor.path.startswith("!")],
        checked=[meta.text(check.get("path")) for check in meta.mappings(fields.get(schema.CHECKS))],
        named_paths=named.paths,
        named_symbols=list(filter(mentions.is_distinctive, named.symbols)) if is_long else named.symbols,
        triggers=[fold_trigger(text) for text in meta.texts(fields.get(schema.WHEN)) if text.strip()],
        errors=mentions.quoted_errors(text),
        is_weak=is_long and is_inferred,
        is_inferred=is_inferred,
    )
    has_any = found.places or found.checked or found.triggers or found.errors or named.paths or found.named_symbols
    return found if has_any else None


def fold_trigger(text: str) -> str:
    """Normalise a `when` text, so that it matches in any case and however its words are spaced."""
    return " ".join(text.casefold().split())


def _specificity(anchor: Anchor) -> int:
    """Rank an anchor by how narrow it is: symbols and lines above files, and files above folders and globs."""
    if anchor.kind == "area":  # The more of the path is spelt out, the higher it ranks.
        return min(len(anchor.path.replace("*", "")), 999)
    return 1_000 if anchor.kind == "file" else 2_000
