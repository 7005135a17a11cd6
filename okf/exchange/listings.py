"""Keep the `index.md` of each folder current, and write a bundle's `log.md`.

People edit an index too, so okf changes only its own entries and the headings over them.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from okf.core.change import Change, apply
from okf.core.context import Context
from okf.debug import suppress
from okf.format import escape, links, markdown, meta, ownership, validation
from okf.format.document import Document, differs
from okf.format.meta import Fields
from okf.store import git
from okf.store.keys import Ref, check_namespace, is_memory
from okf.store.store import Store
from okf.store.tracked import Blob
from okf.types import Results

_HEADINGS = ("# Folders", "# Memories", "# Deprecated")
_FOLDERS, _MEMORIES, _DEPRECATED = _HEADINGS
_ESCAPED = r"(?:\\.|[^\\\[\]<>`*])++"  # as `escape.markdown` leaves a text
_ENTRY = re.compile(rf"\* \[{_ESCAPED}\]\((?P<target>[^\s()]+)\)(?: - {_ESCAPED})?")


def toc(context: Context, namespace: str | None, *, check: bool) -> Results[str]:
    """Bring every `index.md` up to date, and return the paths of those that were not. With `check`, write nothing."""
    store = context.store
    found = store.scan(check_namespace(namespace) if namespace else "")
    paths = [path for path in found.files if "/" in path]
    by_namespace: dict[str, dict[str, Fields]] = {path.partition("/")[0]: {} for path in paths}
    for path in filter(is_memory, paths):
        fields = Document.parse(store.read_exact(path) or b"").fields
        if not ownership.is_local(path, fields):  # A listing is committed.
            by_namespace[path.partition("/")[0]][path] = fields

    def plan(change: Change) -> list[str]:
        wanted: dict[str, bytes | None] = {}
        for name, notes in by_namespace.items():
            indexes = (path for path in paths if path.startswith(f"{name}/") and path.endswith("/index.md"))
            present = {path: Document.parse(change.files.read(path) or b"") for path in indexes}
            reasons = {path: _reason_to_leave_alone(index) for path, index in present.items()}
            change.notices += [f"{path} was left alone, since {why}." for path, why in reasons.items() if why]
            wanted |= Indexes(store, name, notes).updated(present)
        outdated = [path for path, data in sorted(wanted.items()) if differs(change.files.read(path), data)]
        for path in () if check else outdated:
            change.files.write(path, wanted[path])
        return outdated

    _, outdated = apply(context, plan)
    return Results(outdated)


class _Entry(NamedTuple):
    """The line that an index should have for a memory or a folder, and the heading that it belongs under."""

    heading: str
    line: str


class _Item(NamedTuple):
    """A line of an index. One of okf's own entries also has the path that it lists, and the lines indented below it."""

    line: str
    path: str | None = None
    below: tuple[str, ...] = ()


_Section = tuple[str, list[_Item]]  # one of okf's headings, or "" for any other text, and the lines under it


class Indexes:
    """The `index.md` files of a namespace."""

    def __init__(self, store: Store, namespace: str, notes: Mapping[str, Fields]) -> None:
        self._store = store
        self._namespace = namespace
        self._notes = notes
        self._entries: dict[str, dict[str, _Entry]] = defaultdict(dict)  # by index, and then by the path listed
        for path, fields in notes.items():
            folder = posixpath.dirname(path)
            heading = _DEPRECATED if meta.status(fields) == "deprecated" else _MEMORIES
            self._entries[f"{folder}/index.md"][path] = _Entry(heading, _memory_line(path, fields))
            while folder != namespace:
                listed = f"{folder}/index.md"
                folder = posixpath.dirname(folder)
                self._entries[f"{folder}/index.md"][listed] = _Entry(_FOLDERS, _folder_line(listed))

    def updated(self, present: Mapping[str, Document]) -> dict[str, bytes | None]:
        """Return the new bytes of each index that is present or needed, or None for one that is left empty."""
        results: dict[str, bytes | None] = {}
        remaining = set()
        # The deepest come first, since a folder is listed only if its own index remains.
        for index in sorted({*present, *self._entries}, key=lambda path: -path.count("/")):
            document = present.get(index, Document(""))
            if _reason_to_leave_alone(document):
                remaining.add(index)
                continue
            body = self._updated_body(index, document.body, remaining)
            if index == f"{self._namespace}/index.md" and self._notes and not document.fields.get("okf_version"):
                document = document.with_fields({"okf_version": "0.2"})
            has_content = body or document.fields.keys() - {"okf_version"}
            results[index] = document.with_body(body).to_bytes() if has_content else None
            if has_content:
                remaining.add(index)
        return results

    def _updated_body(self, index: str, body: str, remaining: Collection[str]) -> str:
        """Return an index's body with current entries. `remaining` has the deeper indexes that will still exist."""
        entries = self._entries.get(index, {})
        sections = list(self._split_sections(index, body, remaining))
        _add_missing_entries(sections, entries)
        return _join_sections(sections, entries)

    def _split_sections(self, index: str, body: str, remaining: Collection[str]) -> Iterator[_Section]:
        """Split an index at okf's headings, and mark okf's own entries. Any other heading ends such a section."""
        lines = body.split("\n")
        found = list(markdown.scan(body))
        starts = {block.lines.start for block in found if block.kind == markdown.HEADING and not block.is_nested}
        code = {number for block in found if block.kind != markdown.HEADING for number in block.lines}
        written = set(lines)
        heading = ""
        items: list[_Item] = []
        for number, line in enumerate(lines):
            if number in starts and (heading or line in _HEADINGS):
                yield heading, items
                heading, items = (line, []) if line in _HEADINGS else ("", [_Item(line)])
            elif items and items[-1].path and line[:1].isspace():
                items[-1] = items[-1]._replace(below=(*items[-1].below, line))
            elif heading and number not in code:
                items.append(_Item(line, self._path_of_own_entry(index, line.rstrip(), written, remaining)))
            else:
                items.append(_Item(line))
        yield heading, items

    def _path_of_own_entry(
        self, index: str, line: str, written: Collection[str], remaining: Collection[str]
    ) -> str | None:
        """Return the path that a line of an index lists if okf wrote the line, or None if a person did.

        `written` has all the lines of the index, and `remaining` the deeper indexes that will still exist.
        """
        match = _ENTRY.fullmatch(line)
        path = links.locate(index, match["target"]) if match else ""
        if not match or links.relative(index, path) != match["target"]:
            return None
        folder = posixpath.dirname(index)
        current = self._entries.get(index, {}).get(path)
        if path.endswith("/index.md") and posixpath.dirname(posixpath.dirname(path)) == folder:
            return path if line == _folder_line(path) and (current or path not in remaining) else None
        if not is_memory(path):
            return None
        if (current and line == current.line) or self._is_entry_from_before_move(folder, line, path):
            return path
        if posixpath.dirname(path) != folder:
            return None
        if not current:
            return path
        known = self._entries_of_all_versions(path)
        if line in known:
            return path
        is_written_by_hand = current.line in known or current.line in written or line.startswith(current.line)
        # Where nothing says what a memory was called before, another wording is taken for an outdated entry.
        return None if is_written_by_hand else path

    def _is_entry_from_before_move(self, folder: str, line: str, path: str) -> bool:
        """Tell whether a line is okf's entry for a memory under a former key, with only its link changed by a move."""
        index = f"{folder}/index.md"
        moves = self._store.history.moves(path)
        former_paths = [move.source for move in moves if posixpath.dirname(move.source) == folder]
        for old in former_paths:
            before = line.replace(f"]({links.relative(index, path)})", f"]({links.relative(index, old)})")
            if before in self._entries_of_all_versions(old):
                return True
        return False

    def _entries_of_all_versions(self, path: str) -> set[str]:
        """Return the lines that okf would have written for each stored version of a memory."""
        return {_memory_line(path, Document.parse(data).fields) for data in self._stored_versions(path)}

    def _stored_versions(self, path: str) -> list[bytes]:
        """Return the versions of a memory that the local history or git has."""
        history = self._store.history
        kept = [history.read(path, version.revision) for version in history.kept(path)]
        blobs = [blob for blob in self._committed_blobs if blob.path == path]
        return [*filter(None, kept), *(self._store.tracked.read(blobs) if blobs else ())]

    @cached_property
    def _committed_blobs(self) -> set[Blob]:
        """List every version of the vault's files that git has."""
        with suppress(git.Failed, git.NoRepository):
            return {blob for _, blob in self._store.tracked.every_version()}
        return set()


def _reason_to_leave_alone(index: Document) -> str | None:
    """Return the reason and the remedy if entries cannot be written into an index, or None if they can."""
    if index.damage or index.conflict:
        return "it is damaged or has a conflict. Mend it, or delete it"
    if validation.has_prose(index) and "](" not in index.body and not _has_own_heading(index.body):
        return "it looks like a note. Rename it"
    return None


def _has_own_heading(body: str) -> bool:
    """Tell whether an index has one of the headings that okf lists its entries under."""
    lines = body.split("\n")
    return any(
        block.kind == markdown.HEADING and lines[block.lines.start] in _HEADINGS for block in markdown.scan(body)
    )


def _add_missing_entries(sections: list[_Section], entries: Mapping[str, _Entry]) -> None:
    """Insert each entry that an index lacks under its heading, and the heading too if that is missing."""
    written = {(heading, item.line) for heading, items in sections for item in items if item.path}
    missing = {path: entry for path, entry in entries.items() if entry not in written}
    for number, heading in enumerate(_HEADINGS):
        new = [_Item(entry.line, path) for path, entry in missing.items() if entry.heading == heading]
        names = [name for name, _ in sections]
        if new and heading not in names:
            later = (at for at, name in enumerate(names) if name in _HEADINGS[number:])
            sections.insert(next(later, len(names)), (heading, []))
        if new:
            _insert_sorted(next(items for name, items in sections if name == heading), new)


def _join_sections(sections: list[_Section], entries: Mapping[str, _Entry]) -> str:
    """Return the text of an index, without those of okf's entries that are outdated or repeated.

    Lines that a person indented below an entry move with the entry, and stay behind if its memory is gone.
    """
    below = {item.path: item.below for _, items in sections for item in items if item.below}
    parts = []
    unlisted = dict(entries)
    for heading, items in sections:
        lines = []
        for item in items:
            if item.path is None:
                lines.append(item.line)
            elif unlisted.get(item.path) == (heading, item.line):
                del unlisted[item.path]
                lines += [item.line, *below.get(item.path, ())]
            elif item.path not in entries:
                lines += item.below
        text = "\n".join(lines)
        if text.strip():
            parts.append(f"{heading}\n{text}".strip("\n"))
    return "\n\n".join(parts)


def _insert_sorted(items: list[_Item], new: list[_Item]) -> None:
    """Insert each new entry before the first that sorts after it, or after the text if there is no entry yet."""
    waiting = sorted(new, reverse=True)
    end = max((at for at, item in enumerate(items, 1) if item.path), default=0)
    if not end:
        while items and not items[-1].line.strip():
            items.pop()
        if not items or not items[-1].line.startswith("* "):
            items.append(_Item(""))
        end = len(items)
    merged = []
    for item in items[:end]:
        while item.path and waiting and waiting[-1].line < item.line:
            merged.append(waiting.pop())
        merged.append(item)
    items[:end] = [*merged, *reversed(waiting)]


def _memory_line(path: str, fields: Fields) -> str:
    """Return the entry for a memory: a link with its title, and its description."""
    description = escape.markdown(meta.text(fields.get("description")))
    return f"* {_link(posixpath.dirname(path), path, fields)}" + (f" - {description}" if description else "")


def _folder_line(index: str) -> str:
    """Return the entry for a folder: a link to that folder's index."""
    folder = posixpath.dirname(index)
    return f"* [{escape.markdown(posixpath.basename(folder))}]({links.relative(folder, index)})"


def log_file(namespace: str, notes: Mapping[str, Fields]) -> bytes:
    """Build a `log.md` that says when each memory last changed and was verified, newest first."""
    days: dict[str, set[str]] = defaultdict(set)
    for path, fields in notes.items():
        events = [("Update", meta.updated(fields))]
        for check in meta.mappings(fields.get("verified")):
            events.append(("Verification", meta.parse_time(check.get("at"))))
        for what, moment in events:
            if moment:
                days[moment.date().isoformat()].add(f"* **{what}**: {_link(namespace, path, fields)}")
    lines = ["# Log"]
    for day in sorted(days, reverse=True):
        lines += ["", f"## {day}", "", *sorted(days[day])]
    return "\n".join(lines).encode() + b"\n"


def _link(folder: str, path: str, fields: Fields) -> str:
    """Return a Markdown link from a folder to a memory, with the memory's title as its text."""
    title = escape.markdown(meta.title(fields, Ref.of(path).key))
    target = links.relative(f"{folder}/.", path)
    return f"[{title}]({target})"
