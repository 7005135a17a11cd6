"""Three-way merge of a memory: frontmatter by key, the body by line, and checkpoints by keeping both."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from okf.errors import InvalidInput
from okf.format import additions, comments, content, lines, links, markers, meta, ownership, schema, trust, values
from okf.format.document import Document
from okf.format.lines import Undone
from okf.format.markers import Piece, Region, Style
from okf.format.text import unix_lines
from okf.format.values import ABSENT, OURS, THEIRS, VERSIONS
from okf.format.yaml12 import same, splice

_LATER_WINS = tuple(name for name, field in schema.FIELDS.items() if field.later_wins)
_LIFECYCLE = ("status", "superseded_by", schema.REASON)
_NAMING = ("title", "description")
_NOTHING_UNDONE = Undone()
_GIT_STYLE = Style()


class _Versions(NamedTuple):
    base: Document | None
    ours: Document
    theirs: Document

    def texts(self, part: str) -> tuple[str | None, str, str]:
        """The `text`, the `header` or the `rest` of each, with LF line ends."""
        base = unix_lines(getattr(self.base, part)) if self.base else None
        return base, unix_lines(getattr(self.ours, part)), unix_lines(getattr(self.theirs, part))

    def fields(self) -> list[dict[str, Any]]:
        """Copies, which the caller may change."""
        return [dict(document.fields) if document else {} for document in self]


def merge(
    path: str,
    base: bytes | None,
    ours: bytes,
    theirs: bytes,
    *,
    undone: Undone = _NOTHING_UNDONE,
    style: Style = _GIT_STYLE,
) -> tuple[bytes, bool]:
    """The merged file, and whether it is free of conflicts. Those that remain get git's markers."""
    if ours == base:
        return theirs, True
    if theirs in (base, ours):
        return ours, True
    base_document = None if base is None else Document.parse(base)
    versions = _Versions(base_document, Document.parse(ours), Document.parse(theirs))
    if not all(is_text(document) for document in versions if document):
        return keep_apart(base, ours, theirs, style), False
    pieces = _pieces(path, versions, undone)
    return _written(pieces, versions.ours, style), markers.is_clean(pieces)


def is_text(document: Document) -> bool:
    return not document.lossy and "\0" not in document.text


def keep_apart(base: bytes | None, ours: bytes, theirs: bytes, style: Style) -> bytes:
    """One conflict between the whole files. Binary data stays ours, as in git, since markers would spoil it."""
    versions = (base or b"", ours, theirs)
    documents = [Document.parse(data) for data in versions]
    if all(map(is_text, documents)):
        whole = Region(*(lines.split(unix_lines(document.text)) for document in documents))
        return _written([whole], documents[OURS], style)
    if any(b"\0" in data for data in versions):
        return ours
    # Latin-1 maps each byte to itself, whatever the encoding is.
    whole = Region(*(lines.split(data.decode("latin-1")) for data in versions))
    return markers.write([whole], style).encode("latin-1")


def continues(base: bytes, version: bytes) -> bool:
    """Whether a version is evidently the same memory as the base: it has its title and all that it says.

    Less is no evidence, since two memories from one template may differ in a single line.
    """
    old = Document.parse(base)
    new = Document.parse(version)
    if any(name in old.fields and not same(old.fields[name], new.fields.get(name)) for name in _NAMING):
        return False
    said = _statements(old)
    return any(not line.startswith("#") for line in said) and said <= _statements(new)


def _statements(document: Document) -> set[str]:
    """Without the targets of links, which a move rewrites."""
    body = document.body
    text = splice(body, [(link.start, link.end, "") for link in links.in_body(body)])
    return set(filter(additions.is_statement, set(lines.split(text))))


def _written(pieces: list[Piece], like: Document, style: Style) -> bytes:
    text = markers.write(pieces, style).replace("\n", like.newline)
    return Document(text, bom=like.bom).to_bytes()


def _pieces(path: str, versions: _Versions, undone: Undone) -> list[Piece]:
    """By parts where both sides have sound frontmatter; else the whole text by line."""
    damaged = versions.ours.damage or versions.theirs.damage
    if versions.ours.opening and versions.theirs.opening and not damaged:
        with suppress(InvalidInput):
            return _by_parts(path, versions, undone)
    texts = versions.texts("text")
    pieces = lines.merge(*texts, undone)
    # Two sound files must not merge cleanly into a damaged one.
    if not damaged and markers.is_clean(pieces) and Document.parse(_joined(pieces).encode()).damage:
        return lines.compare(*texts)
    return pieces


def _joined(pieces: list[Piece]) -> str:
    return markers.write(pieces, _GIT_STYLE)


def _by_parts(path: str, versions: _Versions, undone: Undone) -> list[Piece]:
    later, earlier = sorted((versions.ours, versions.theirs), key=_recency, reverse=True)
    joins_checkpoints = path.endswith(f"{meta.CHECKPOINT_KEY}.md") and _both_changed_body(versions)
    fields = versions.fields()
    settled = _LATER_WINS + _NAMING if joins_checkpoints else _LATER_WINS
    from_later = {name for name in settled if values.all_differ([one.get(name, ABSENT) for one in fields])}
    if joins_checkpoints:
        body: list[Piece] = [lines.split(f"\n{ownership.join_checkpoints(versions.base, later, earlier)}\n")]
        from_later.update(_LATER_WINS)  # An author and a branch belong together.
    else:
        body = _body(versions, undone)
    for name in settled:
        if name in from_later:
            fields[OURS][name] = fields[THEIRS][name] = later.fields.get(name, ABSENT)
    doubtful = _doubtful_fields(versions, undone).difference(settled)
    merged_body = Document(_joined(body), opening="---\n").body
    # One header for each version as the winner of every conflict. Their differences are then the conflicts.
    headers = []
    for winner in VERSIONS:
        wanted = values.merge_fields(fields, winner)
        wanted |= {name: fields[winner].get(name, ABSENT) for name in sorted(doubtful)}
        if joins_checkpoints:
            wanted[schema.CONTENT] = ABSENT
        wanted = _with_pinned_reviews(path, values.present(wanted), merged_body, versions)
        headers.append(_header(wanted, versions))
    return [["---\n"], *lines.compare(*headers), ["---\n"], *body]


def _both_changed_body(versions: _Versions) -> bool:
    base, ours, theirs = versions
    if ours.body == theirs.body:
        return False
    return base is None or base.body not in (ours.body, theirs.body)


def _doubtful_fields(versions: _Versions, undone: Undone) -> set[str]:
    """The fields in which one side may only lag behind the other, though it looks like a change."""
    base, ours, theirs = versions
    if not base:
        return {name for name in _LIFECYCLE if (name in ours.fields) != (name in theirs.fields)}
    merged = values.merge_fields(versions.fields(), OURS)
    doubtful = set()
    for side, opposite, taken_back in ((ours, theirs, undone.ours), (theirs, ours, undone.theirs)):
        changed = _header_lines(base) ^ _header_lines(opposite)
        names = {line.partition(":")[0] for line in changed if line.rstrip() in taken_back}
        doubtful |= {name for name in names if not same(merged.get(name), side.fields.get(name))}
    return doubtful


def _header_lines(document: Document) -> set[str]:
    return set(lines.split(unix_lines(document.header)))


def _recency(document: Document) -> tuple[datetime, str]:
    """The text breaks a tie, so that the result is the same whichever side is ours."""
    updated = meta.updated(document.fields) or datetime.min.replace(tzinfo=UTC)
    return updated, document.text


def _body(versions: _Versions, undone: Undone) -> list[Piece]:
    """Dicts merge by key, and all else by line."""
    contents = [content.from_body(document.fields, document.body) if document else {} for document in versions]
    base, ours, theirs = versions.texts("rest")
    if all(isinstance(value, dict) for value in contents):
        if lines.redoes(Region(lines.split(base or ""), lines.split(ours), lines.split(theirs)), undone):
            return lines.compare(base, ours, theirs)
        bodies = [content.to_body(values.merge(contents, winner)) for winner in VERSIONS]
        return lines.compare(*(f"\n{body}\n" for body in bodies))
    pieces = lines.merge(base, ours, theirs, undone)
    was_json = not isinstance(contents[OURS], str)
    if was_json and content.is_broken(versions.ours.fields, _joined(pieces)):
        return lines.compare(base, ours, theirs)
    return pieces


def _with_pinned_reviews(path: str, fields: dict[str, Any], body: str, versions: _Versions) -> dict[str, Any]:
    """A review that lacks its hashes must not come to cover a text or a title that the other side wrote."""
    events = meta.listed(fields.get("verified"))
    sides = (versions.ours, versions.theirs)
    pinned = []
    for event in events:
        holders = [side for side in sides if event in meta.listed(side.fields.get("verified"))]
        if isinstance(event, dict) and holders:
            reviewed = holders[0]
            new_text = trust.covers_by_date(event, fields) and all(side.body != body for side in holders)
            new_title = all(trust.title_hash(side.fields) != trust.title_hash(fields) for side in holders)
            if new_text or (new_title and event in trust.current(path, reviewed.fields, reviewed.body)):
                event = trust.pinned(event, path, reviewed.fields, reviewed.body)
        pinned.append(event)
    return fields if pinned == events else fields | {"verified": pinned}


def _header(wanted: Mapping[str, Any], versions: _Versions) -> str:
    """YAML for these fields, edited from the first text that allows it, with both sides' layout and comments."""
    base, ours, theirs = versions.texts("header")
    both_layouts = ours if base is None else lines.prefer_ours(base, ours, theirs)
    readable_base = base if base and versions.base and not versions.base.damage else ""
    for start in (both_layouts, ours, ""):
        document = _frontmatter(start)
        if document.damage:
            continue
        with suppress(InvalidInput):
            gone = dict.fromkeys(document.fields.keys() - wanted.keys())
            changed = {name: value for name, value in wanted.items() if not same(value, document.fields.get(name))}
            edited = document.with_fields(gone | changed)
            header = comments.carry(edited.header, readable_base, ours, theirs)
            if same(_frontmatter(header).fields, edited.fields):
                return header
    raise InvalidInput("The merged frontmatter cannot be written.")


def _frontmatter(header: str) -> Document:
    return Document.parse(f"---\n{header}---\n".encode())
