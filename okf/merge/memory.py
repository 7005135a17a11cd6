"""Merge three versions of a memory: the frontmatter by key, the body by line, and checkpoints by keeping both."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import content, links, markdown, markers, meta, ownership, schema, trust, yaml12
from okf.format.document import Document
from okf.format.markers import Piece, Region, Style
from okf.format.text import splice, unix_lines
from okf.format.yaml12 import canonical, same
from okf.merge import lines
from okf.merge.lines import Undone, split

# Merging JSON-like values. Each function takes the base's, ours and theirs, in this order.
# Where the sides conflict, the version `winner` wins. So the results for the three winners differ just there.

VERSIONS = range(3)
BASE, OURS, THEIRS = VERSIONS

ABSENT = "\0absent"  # for a missing key, since None is a value; it is text so that `same` can compare it


def merge_values(versions: Sequence[Any], winner: int) -> Any:
    """Merge three values, and mappings key by key."""
    base, ours, theirs = versions
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return without_absent({name: merge_values(values, winner) for name, values in _by_key(versions).items()})
    if same(base, ours) or same(ours, theirs):
        return theirs
    if same(base, theirs):
        return ours
    return versions[winner]


def merge_fields(versions: Sequence[Mapping[str, Any]], winner: int) -> dict[str, Any]:
    """Merge three versions of frontmatter. It differs from `merge_values` in that some lists merge as sets."""
    merged = {}
    for name, values in _by_key(versions).items():
        if schema.of(name).identity is not None and all_differ(values):
            merged[name] = _merge_set(name, values, winner)
        else:
            merged[name] = merge_values(values, winner)
    return without_absent(merged)


def all_differ(versions: Sequence[Any]) -> bool:
    return len(set(map(canonical, versions))) == len(versions)


def without_absent(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if value is not ABSENT}


def _by_key(versions: Sequence[Any]) -> dict[str, list[Any]]:
    """Return the three values of each key that either side has."""
    base, ours, theirs = map(meta.mapping, versions)
    return {name: [mapping.get(name, ABSENT) for mapping in (base, ours, theirs)] for name in ours | theirs}


def _merge_set(field: str, versions: list[Any], winner: int) -> Any:
    """Merge a list field as a set, in which the field's schema says what makes two items the same."""
    if any(isinstance(value, str) and "," in value for value in versions):  # One tag, or several? A person decides.
        return versions[winner]
    lists = [[] if value is ABSENT else meta.listed(value) for value in versions]

    def identity(item: Any) -> str:
        return canonical(schema.identity(field, item))

    ambiguous: set[str] = set()
    for items in lists:
        counts = Counter(map(identity, items))
        ambiguous.update(name for name, count in counts.items() if count > 1)

    def by_identity(items: list[Any]) -> dict[str, Any]:
        """Where the keys do not tell two items apart, their whole values do."""
        return {canonical(item) if identity(item) in ambiguous else identity(item): item for item in items}

    merged = merge_values([by_identity(items) for items in lists], winner)
    return list(merged.values()) or ABSENT


# Merging the comments in frontmatter, apart from its values

_COMMENT = re.compile(r"(?<!\S)#")


class _Line(NamedTuple):
    key: str  # the top-level key that it belongs to, or stands before
    opens_key: bool
    code: str  # with the space before the comment
    comment: str


def carry_comments(merged: str, base: str, ours: str, theirs: str) -> str:
    """Return the YAML `merged` with every comment that a side added, and none that a side removed."""
    if "#" not in ours and "#" not in theirs:
        return merged
    our_lines = _parse_lines(ours)
    their_lines = _parse_lines(theirs)
    result = _parse_lines(merged)
    in_base = _comments(_parse_lines(base))
    removed = in_base - (_comments(our_lines) & _comments(their_lines))
    texts = [_without_comment(line) if line.comment in removed else line.code + line.comment + "\n" for line in result]
    by_code = {(line.key, line.code.strip()): number for number, line in enumerate(result) if line.code.strip()}
    by_key = {line.key: number for number, line in enumerate(result) if line.opens_key}
    above = [""] * (len(result) + 1)  # the comment lines to put before each line, and at the end
    known = in_base | _comments(result)
    for line in our_lines + their_lines:
        if not line.comment or line.comment in known:
            continue
        known.add(line.comment)
        number = by_key.get(line.key) if line.opens_key else by_code.get((line.key, line.code.strip()))
        if number is None:
            above[by_key.get(line.key, len(result))] += line.comment + "\n"
        else:
            gap = line.code[len(line.code.rstrip()) :]
            texts[number] = texts[number].rstrip() + gap + line.comment + "\n"
    return "".join(comments + text for comments, text in zip(above, [*texts, ""], strict=True))


def _comments(lines: list[_Line]) -> set[str]:
    return {line.comment for line in lines if line.comment}


def _without_comment(line: _Line) -> str:
    return line.code.rstrip() + "\n" if line.code.strip() else ""


def _parse_lines(header: str) -> list[_Line]:
    """Split each line of frontmatter into its code and its comment, and note the key that it belongs to."""
    root = yaml12.parse(header)
    masked = list(header)
    for scalar in _scalars(root):  # A `#` inside a value starts no comment.
        masked[scalar.start : scalar.end] = "x" * (scalar.end - scalar.start)
    unread = list(reversed(root.pairs.values()))
    lines = []
    start = 0
    for text in split(header):
        end = start + len(text) - 1
        while unread and unread[-1][1].end < start:
            unread.pop()
        key = unread[-1][0] if unread else None
        found = _COMMENT.search("".join(masked[start:end]))
        cut = found.start() if found else len(text) - 1
        opens_key = key is not None and start <= key.start < end
        lines.append(_Line(key.value if key else "", opens_key, text[:cut], text[cut:-1]))
        start = end + 1
    return lines


def _scalars(node: yaml12.Node) -> Iterator[yaml12.Node]:
    """Yield every scalar under a YAML node, keys included."""
    if not isinstance(node.value, dict | list):
        yield node
    for item in node.items:
        yield from _scalars(item)
    for key, value in node.pairs.values():
        yield from _scalars(key)
        yield from _scalars(value)


# Merging a whole memory

_LATER_WINS = tuple(name for name, field in schema.FIELDS.items() if field.later_wins)
_LIFECYCLE = ("status", "superseded_by", schema.REASON)
_TITLE_FIELDS = ("title", "description")
_NOTHING_UNDONE = Undone()
_GIT_STYLE = Style()


class _Versions(NamedTuple):
    base: Document | None
    ours: Document
    theirs: Document

    def texts(self, part: str) -> tuple[str | None, str, str]:
        """Return the `text`, the `header` or the `rest` of each version, with LF line ends."""
        base = unix_lines(getattr(self.base, part)) if self.base else None
        return base, unix_lines(getattr(self.ours, part)), unix_lines(getattr(self.theirs, part))

    def fields(self) -> list[dict[str, Any]]:
        """Return a copy of each version's fields, which the caller may change."""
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
    """Return the merged file, and whether it is free of conflicts. Those that remain get git's markers."""
    if ours == base:
        return theirs, True
    if theirs in (base, ours):
        return ours, True
    base_document = None if base is None else Document.parse(base)
    versions = _Versions(base_document, Document.parse(ours), Document.parse(theirs))
    if not all(is_text(document) for document in versions if document):
        return keep_apart(base, ours, theirs, style), False
    pieces = _merge_pieces(path, versions, undone)
    return _to_bytes(pieces, versions.ours, style), markers.is_clean(pieces)


def is_text(document: Document) -> bool:
    return not document.lossy and "\0" not in document.text


def keep_apart(base: bytes | None, ours: bytes, theirs: bytes, style: Style) -> bytes:
    """Return one conflict between the whole files. Binary data stays ours, as in git, since markers would spoil it."""
    versions = (base or b"", ours, theirs)
    documents = [Document.parse(data) for data in versions]
    if all(map(is_text, documents)):
        whole = Region(*(lines.split(unix_lines(document.text)) for document in documents))
        return _to_bytes([whole], documents[OURS], style)
    if any(b"\0" in data for data in versions):
        return ours
    # Latin-1 maps each byte to itself, whatever the encoding is.
    whole = Region(*(lines.split(data.decode("latin-1")) for data in versions))
    return markers.write([whole], style).encode("latin-1")


def continues(base: bytes, version: bytes) -> bool:
    """Tell whether a version is evidently the same memory as the base: it has its title and all that it says.

    Less is no evidence, since two memories from one template may differ in a single line.
    """
    old = Document.parse(base)
    new = Document.parse(version)
    if any(name in old.fields and not same(old.fields[name], new.fields.get(name)) for name in _TITLE_FIELDS):
        return False
    said = _statements(old)
    has_text = any(markdown.without_markup(line).strip() for line in said)
    return has_text and said <= _statements(new)


def _statements(document: Document) -> set[str]:
    """Return the lines of a body that say something, without the targets of links, which a move rewrites."""
    body = document.body
    text = splice(body, [(link.start, link.end, "") for link in links.in_body(body)])
    return set(filter(lines.is_statement, set(lines.split(text))))


def _to_bytes(pieces: list[Piece], like: Document, style: Style) -> bytes:
    """Write merged pieces as a file with the line ends and the byte order mark of `like`."""
    text = markers.write(pieces, style).replace("\n", like.newline)
    return Document(text, bom=like.bom).to_bytes()


def _merge_pieces(path: str, versions: _Versions, undone: Undone) -> list[Piece]:
    """Merge frontmatter and body apart if both sides have sound frontmatter, and otherwise the whole text by line."""
    damaged = versions.ours.damage or versions.theirs.damage
    if versions.ours.opening and versions.theirs.opening and not damaged:
        with suppress(InvalidInput):
            return _merge_by_parts(path, versions, undone)
    texts = versions.texts("text")
    pieces = lines.merge(*texts, undone)
    # Two sound files must not merge cleanly into a damaged one.
    if not damaged and markers.is_clean(pieces) and Document.parse(_to_text(pieces).encode()).damage:
        return lines.compare(*texts)
    return pieces


def _to_text(pieces: list[Piece]) -> str:
    return markers.write(pieces, _GIT_STYLE)


def _merge_by_parts(path: str, versions: _Versions, undone: Undone) -> list[Piece]:
    """Merge the frontmatter by key and the body by line. Two changed checkpoints are both kept."""
    later, earlier = sorted((versions.ours, versions.theirs), key=_recency, reverse=True)
    joins_checkpoints = path.endswith(f"{meta.CHECKPOINT_KEY}.md") and _both_changed_body(versions)
    fields = versions.fields()
    taken_whole = _LATER_WINS + _TITLE_FIELDS if joins_checkpoints else _LATER_WINS
    from_later = {name for name in taken_whole if all_differ([one.get(name, ABSENT) for one in fields])}
    if joins_checkpoints:
        body: list[Piece] = [lines.split(f"\n{ownership.join_checkpoints(versions.base, later, earlier)}\n")]
        from_later.update(_LATER_WINS)  # An author and a branch belong together.
    else:
        body = _merge_body(versions, undone)
    for name in taken_whole:
        if name in from_later:
            fields[OURS][name] = fields[THEIRS][name] = later.fields.get(name, ABSENT)
    conflicting = _fields_to_conflict(versions, undone).difference(taken_whole)
    merged_body = Document(_to_text(body), opening="---\n").body
    # One header for each version as the winner of every conflict. Their differences are then the conflicts.
    headers = []
    for winner in VERSIONS:
        wanted = merge_fields(fields, winner)
        wanted |= {name: fields[winner].get(name, ABSENT) for name in sorted(conflicting)}
        if joins_checkpoints:
            wanted[schema.CONTENT] = ABSENT
        wanted = _with_pinned_reviews(path, without_absent(wanted), merged_body, versions)
        headers.append(_write_header(wanted, versions))
    return [["---\n"], *lines.compare(*headers), ["---\n"], *body]


def _both_changed_body(versions: _Versions) -> bool:
    base, ours, theirs = versions
    if ours.body == theirs.body:
        return False
    return base is None or base.body not in (ours.body, theirs.body)


def _fields_to_conflict(versions: _Versions, undone: Undone) -> set[str]:
    """Return the fields that must conflict, because one side may only lag behind the other though it looks like a
    change.
    """
    base, ours, theirs = versions
    if not base:
        return {name for name in _LIFECYCLE if (name in ours.fields) != (name in theirs.fields)}
    merged = merge_fields(versions.fields(), OURS)
    conflicting = set()
    for side, opposite, taken_back in ((ours, theirs, undone.ours), (theirs, ours, undone.theirs)):
        changed = _header_lines(base) ^ _header_lines(opposite)
        names = {line.partition(":")[0] for line in changed if line.rstrip() in taken_back}
        conflicting |= {name for name in names if not same(merged.get(name), side.fields.get(name))}
    return conflicting


def _header_lines(document: Document) -> set[str]:
    return set(lines.split(unix_lines(document.header)))


def _recency(document: Document) -> tuple[datetime, str]:
    """Return a sort key by the time of writing.

    The text breaks a tie, so that the result is the same whichever side is ours.
    """
    updated = meta.updated(document.fields) or datetime.min.replace(tzinfo=UTC)
    return updated, document.text


def _merge_body(versions: _Versions, undone: Undone) -> list[Piece]:
    """Merge the bodies: dicts by key, and all else by line."""
    contents = [content.from_body(document.fields, document.body) if document else {} for document in versions]
    base, ours, theirs = versions.texts("rest")
    if all(isinstance(value, dict) for value in contents):
        if lines.repeats_undone_change(Region(lines.split(base or ""), lines.split(ours), lines.split(theirs)), undone):
            return lines.compare(base, ours, theirs)
        bodies = [content.to_body(merge_values(contents, winner)) for winner in VERSIONS]
        return lines.compare(*(f"\n{body}\n" for body in bodies))
    pieces = lines.merge(base, ours, theirs, undone)
    was_json = not isinstance(contents[OURS], str)
    if was_json and content.is_broken(versions.ours.fields, _to_text(pieces)):
        return lines.compare(base, ours, theirs)
    return pieces


def _with_pinned_reviews(path: str, fields: dict[str, Any], body: str, versions: _Versions) -> dict[str, Any]:
    """Add hashes to the reviews that lack them, so that none comes to cover a text or a title that the other side
    wrote.
    """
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


def _write_header(wanted: Mapping[str, Any], versions: _Versions) -> str:
    """Return YAML for these fields, with both sides' layout and comments.

    It is edited from the first text that allows it.
    """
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
            header = carry_comments(edited.header, readable_base, ours, theirs)
            if same(_frontmatter(header).fields, edited.fields):
                return header
    raise InvalidInput("The merged frontmatter cannot be written.")


def _frontmatter(header: str) -> Document:
    """Parse YAML as the frontmatter of a document with no body."""
    return Document.parse(f"---\n{header}---\n".encode())
