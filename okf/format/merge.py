"""Three-way merge of a memory: frontmatter by key, the body by line, and checkpoints by keeping both."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from okf.errors import InvalidInput
from okf.format import content, lines, trust
from okf.format import fields as read
from okf.format.document import Document, unix_lines
from okf.format.editor import canonical, same

# Lists that merge as sets, with the keys that say when two items are one.
_SETS = {
    "tags": (),
    "x-okf-entities": (),
    "verified": ("by", "at"),
    "sources": ("resource", "id"),
    "x-okf-links": ("to", "type", "x-okf-implied"),
    "x-okf-about": ("path",),
    "x-okf-attachments": ("path",),
    "x-okf-unseen": ("text",),
}
_OF_THE_LATER = ("generated", "timestamp", "updated_at", "x-okf-branch", "x-okf-commit")
_SECTION = re.compile(r"^(?=## Checkpoint of \S+, by )", re.MULTILINE)
_ABSENT = "\0absent"


def merge(path: str, base: bytes | None, ours: bytes, theirs: bytes) -> tuple[bytes, bool]:
    """The merged file, and whether it is free of conflicts. Those that remain get git's markers."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if base == ours else ours, True
    old, mine, other = None if base is None else Document.parse(base), Document.parse(ours), Document.parse(theirs)
    if mine.lossy or other.lossy or (old and old.lossy):
        texts = [data and data.decode("latin-1") for data in (base, ours, theirs)]
        pieces = lines.merge(texts[0] or None, texts[1] or "", texts[2] or "")
        return lines.marked(pieces).encode("latin-1"), lines.is_clean(pieces)
    pieces = _pieces(path, old, mine, other)
    text = lines.marked(pieces).replace("\n", mine.newline)
    return Document(text, bom=mine.bom).to_bytes(), lines.is_clean(pieces)


def _pieces(path: str, old: Document | None, mine: Document, other: Document) -> list[lines.Piece]:
    """By parts where both sides have sound frontmatter; else the whole text by line."""
    if mine.damage or other.damage:
        return _lines("text", old, mine, other)
    if mine.opening and other.opening:
        try:
            return _by_parts(path, old, mine, other)
        except InvalidInput:
            return _lines("text", old, mine, other)
    pieces = _lines("text", old, mine, other)
    spoilt = lines.is_clean(pieces) and Document.parse(lines.marked(pieces).encode()).damage
    return _lines("text", None, mine, other) if spoilt else pieces


def _by_parts(path: str, old: Document | None, mine: Document, other: Document) -> list[lines.Piece]:
    later, earlier = sorted((mine, other), key=_recency, reverse=True)
    rewritten = mine.body != other.body and not (old and old.body in (mine.body, other.body))
    checkpoints = rewritten and path.endswith(f"{read.CHECKPOINT_KEY}.md")
    if checkpoints:
        body: list[lines.Piece] = [lines.split(f"\n{_both_checkpoints(old, later, earlier)}\n")]
    else:
        body = _body(old, mine, other)
    versions = [dict(old.fields) if old else {}, dict(mine.fields), dict(other.fields)]
    taken = (*_OF_THE_LATER, *(("description", "title") if checkpoints else ()))
    for name in taken:
        values = [fields.get(name, _ABSENT) for fields in versions]
        disputed = not any(same(values[one], values[two]) for one, two in ((0, 1), (0, 2), (1, 2)))
        if disputed or (checkpoints and name in _OF_THE_LATER):  # An author and a branch belong together.
            for fields in versions[1:]:
                fields[name] = later.fields.get(name, _ABSENT)
    merged_body = Document(lines.marked(body), opening="---\n").body
    header = _lines("header", old, mine, other)
    headers = []
    for side in (0, 1):
        wanted = _value(versions, side, top=True)
        wanted = {name: value for name, value in wanted.items() if not (checkpoints and name == content.MARKER)}
        _pin_reviews(path, wanted, merged_body, (mine, other))
        headers.append(_header(wanted, lines.one_side(header, 0), unix_lines(mine.header)))
    return [["---\n"], *lines.merge(None, *headers), ["---\n"], *body]


def _lines(part: str, old: Document | None, mine: Document, other: Document) -> list[lines.Piece]:
    ours, theirs = (unix_lines(getattr(document, part)) for document in (mine, other))
    return lines.merge(unix_lines(getattr(old, part)) if old else None, ours, theirs)


def _recency(document: Document) -> tuple[datetime, str]:
    return read.updated(document.fields) or datetime.min.replace(tzinfo=UTC), document.text


def _body(old: Document | None, mine: Document, other: Document) -> list[lines.Piece]:
    values = [content.from_body(document.fields, document.body) if document else {} for document in (old, mine, other)]
    if not all(isinstance(value, dict) for value in values):
        pieces = _lines("rest", old, mine, other)
        broken = not isinstance(values[1], str) and content.is_broken(mine.fields, lines.marked(pieces))
        return _lines("rest", None, mine, other) if broken else pieces
    return lines.merge(None, *(f"\n{content.to_body(_value(values, side))}\n" for side in (0, 1)))


def _value(versions: list[Any], side: int, *, top: bool = False) -> Any:
    """Merge a base, ours and theirs. Where they conflict, `side` wins, so the two sides' results differ just there."""
    old, ours, theirs = versions
    if all(isinstance(value, dict) for value in (ours, theirs)):
        old, merged = read.mapping(old), {}
        for name in ours | theirs:
            values = [fields.get(name, _ABSENT) for fields in (old, ours, theirs)]
            as_set = (
                top
                and name in _SETS
                and not same(values[1], values[2])
                and not any(same(values[0], v) for v in values[1:])
            )
            merged[name] = _set(_SETS[name], values, side) if as_set else _value(values, side)
        return {name: value for name, value in merged.items() if value is not _ABSENT}
    if same(old, ours) or same(old, theirs):
        return theirs if same(old, ours) else ours
    return (ours, theirs)[side]


def _set(keys: tuple[str, ...], values: list[Any], side: int) -> Any:
    lists = [[] if value is _ABSENT else read.listed(value) for value in values]

    def identity(item: Any) -> str:
        return canonical([item.get(key) for key in keys] if isinstance(item, dict) and keys else item)

    shared = {name for items in lists for name, count in Counter(map(identity, items)).items() if count > 1}

    def by_identity(items: list[Any]) -> dict[str, Any]:
        """Where the keys do not tell two items apart, their whole values do."""
        named = (identity(item) not in shared and any(map(read.mapping(item).get, keys)) for item in items)
        return {
            identity(item) if by_keys else canonical(item): item for item, by_keys in zip(items, named, strict=True)
        }

    if any(isinstance(value, str) and "," in value for value in values):  # One tag, or several? A person decides.
        return values[1 + side]
    return list(_value(list(map(by_identity, lists)), side).values()) or _ABSENT


def _pin_reviews(path: str, fields: dict[str, Any], body: str, sides: tuple[Document, Document]) -> None:
    """A review that is known only by its date must not come to cover text that the other side wrote."""
    events = read.listed(fields.get("verified"))
    for number, event in enumerate(events):
        if isinstance(event, dict) and trust.covers_by_date(event, fields):
            seen = [side for side in sides if event in read.listed(side.fields.get("verified"))]
            if seen and all(side.body != body for side in seen):
                events = [
                    *events[:number],
                    event | {trust.HASH: trust.content_hash(path, seen[0].fields, seen[0].body)},
                    *events[number + 1 :],
                ]
                fields["verified"] = events


def _header(wanted: Mapping[str, Any], *starts: str) -> str:
    """YAML for these fields, edited from the first text that allows it, so that both sides' comments stay."""
    for start in (*starts, ""):
        document = Document.parse(f"---\n{start}---\n".encode())
        if not document.damage:
            with suppress(InvalidInput):
                gone = dict.fromkeys(document.fields.keys() - wanted.keys())
                changed = {name: value for name, value in wanted.items() if not same(value, document.fields.get(name))}
                return document.with_fields(gone | changed).header
    raise InvalidInput("The merged frontmatter cannot be written.")


def _both_checkpoints(old: Document | None, later: Document, earlier: Document) -> str:
    """Each under a heading, newest first. What an earlier merge joined is taken apart again, not nested."""

    def sections(document: Document) -> list[str]:
        at, branch = read.updated(document.fields), read.text(document.fields.get("x-okf-branch"))
        by = read.author(document.fields) or "unknown"
        heading = f"## Checkpoint of {read.format_time(at) if at else 'undated'}, by {by}{branch and ' on ' + branch}"
        first, *rest = (part.strip("\n") for part in _SECTION.split(document.body))
        return [f"{heading}\n\n{first}", *rest] if first.strip() else rest

    newer, older, shared = sections(later), sections(earlier), sections(old) if old else []
    kept = [part for part in dict.fromkeys(newer + older) if part not in shared or (part in newer and part in older)]
    return "\n\n".join(sorted(kept, key=lambda part: part.split(",")[0].replace("undated", ""), reverse=True))
