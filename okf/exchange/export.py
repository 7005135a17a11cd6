"""Write a vault as a bundle, and keep the listings in its folders current."""

import io
import os
import posixpath
import re
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from okf.core.change import Change, apply
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import Conflict, InvalidInput, NotFound
from okf.exchange import jsonl
from okf.format import escape, links, markdown, media, meta, ownership, validation
from okf.format.document import Document, differs
from okf.format.meta import Fields
from okf.reports import Exported
from okf.store import files, git, private
from okf.store.files import Scan, scan
from okf.store.keys import ADOPTED, Ref, check_namespace, is_memory
from okf.store.store import Store
from okf.store.tracked import Blob
from okf.types import Results

# The reserved files of a bundle. In an `index.md`, okf changes only its own entries and the headings over them.

_HEADINGS = ("# Folders", "# Memories", "# Deprecated")
_FOLDERS, _MEMORIES, _DEPRECATED = _HEADINGS
_ESCAPED = r"(?:\\.|[^\\\[\]<>`*])++"  # as `escape.markdown` leaves a text
_ENTRY = re.compile(rf"\* \[{_ESCAPED}\]\((?P<target>[^\s()]+)\)(?: - {_ESCAPED})?")


class _Entry(NamedTuple):
    heading: str
    line: str


class _Item(NamedTuple):
    """A line of an index. One of okf's entries has the path that it lists, and the lines indented below it."""

    line: str
    path: str | None = None
    below: tuple[str, ...] = ()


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
        """Each that is present or needed, brought up to date. None for one in which nothing is left."""
        made: dict[str, bytes | None] = {}
        remaining = set()
        for index in sorted({*present, *self._entries}, key=lambda path: -path.count("/")):
            document = present.get(index, Document(""))
            if why_left_alone(document):
                remaining.add(index)
                continue
            body = self._body(index, document.body, remaining)
            if index == f"{self._namespace}/index.md" and self._notes and not document.fields.get("okf_version"):
                document = document.with_fields({"okf_version": "0.2"})
            is_left = body or document.fields.keys() - {"okf_version"}
            made[index] = document.with_body(body).to_bytes() if is_left else None
            if is_left:
                remaining.add(index)
        return made

    def _body(self, index: str, body: str, remaining: Collection[str]) -> str:
        entries = self._entries.get(index, {})
        sections = list(self._sections(index, body, remaining))
        below = {item.path: item.below for _, items in sections for item in items if item.below}
        written = {(heading, item.line) for heading, items in sections for item in items if item.path}
        missing = {path: entry for path, entry in entries.items() if entry not in written}
        for number, heading in enumerate(_HEADINGS):
            new = [_Item(entry.line, path) for path, entry in missing.items() if entry.heading == heading]
            names = [name for name, _ in sections]
            if new and heading not in names:
                later = (at for at, name in enumerate(names) if name in _HEADINGS[number:])
                sections.insert(next(later, len(names)), (heading, []))
            if new:
                _insert(next(items for name, items in sections if name == heading), new)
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

    def _sections(self, index: str, body: str, remaining: Collection[str]) -> Iterator[tuple[str, list[_Item]]]:
        """Each of okf's headings with what follows it. From any other heading on, the heading is empty."""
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
                items.append(_Item(line, self._listed_by_okf(index, line.rstrip(), written, remaining)))
            else:
                items.append(_Item(line))
        yield heading, items

    def _listed_by_okf(self, index: str, line: str, written: Collection[str], remaining: Collection[str]) -> str | None:
        """The path that a line lists, if okf wrote that line. `written` has all the lines of the index."""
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
        if (current and line == current.line) or self._followed_a_move(folder, line, path):
            return path
        if posixpath.dirname(path) != folder:
            return None
        if not current:
            return path
        known = self._known_lines(path)
        if line in known:
            return path
        is_the_persons = current.line in known or current.line in written or line.startswith(current.line)
        # Where nothing says what a memory was called before, another wording is taken for an outdated entry.
        return None if is_the_persons else path

    def _followed_a_move(self, folder: str, line: str, path: str) -> bool:
        """Whether a line is okf's entry for a memory under a former key, with the link that a move has changed."""
        index = f"{folder}/index.md"
        for old in (
            move.source for move in self._store.history.moves(path) if posixpath.dirname(move.source) == folder
        ):
            before = line.replace(f"]({links.relative(index, path)})", f"]({links.relative(index, old)})")
            if before in self._known_lines(old):
                return True
        return False

    def _known_lines(self, path: str) -> set[str]:
        return {_memory_line(path, Document.parse(data).fields) for data in self._versions(path)}

    def _versions(self, path: str) -> list[bytes]:
        """Those of a memory that this machine or git has."""
        history = self._store.history
        kept = [history.read(path, version.revision) for version in history.kept(path)]
        blobs = [blob for blob in self._committed if blob.path == path]
        return [*filter(None, kept), *(self._store.tracked.read(blobs) if blobs else ())]

    @cached_property
    def _committed(self) -> set[Blob]:
        with suppress(git.Failed, git.NoRepository):
            return {blob for _, blob in self._store.tracked.every_version()}
        return set()


def why_left_alone(index: Document) -> str | None:
    """The reason, and the remedy, if entries cannot be written into this file."""
    if index.damage or index.conflict:
        return "it is damaged or has a conflict. Mend it, or delete it"
    has_heading = not set(index.body.split("\n")).isdisjoint(_HEADINGS)
    if validation.has_prose(index) and "](" not in index.body and not has_heading:
        return "it looks like a note. Rename it"
    return None


def _insert(items: list[_Item], new: list[_Item]) -> None:
    """Put each new entry before the first that sorts after it. With no entry there, they follow the text."""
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
    description = escape.markdown(meta.text(fields.get("description")))
    return f"* {_link(posixpath.dirname(path), path, fields)}" + (f" - {description}" if description else "")


def _folder_line(index: str) -> str:
    folder = posixpath.dirname(index)
    return f"* [{escape.markdown(posixpath.basename(folder))}]({links.relative(folder, index)})"


def log_file(namespace: str, notes: Mapping[str, Fields]) -> bytes:
    """When each memory last changed and was verified, newest first."""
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
    title = escape.markdown(meta.title(fields, Ref.of(path).key))
    target = links.relative(f"{folder}/.", path)
    return f"[{title}]({target})"


# Write the vault out: a namespace as a bundle, everything as JSON Lines, or its listings in place.


def _scan(store: Store, namespace: str | None) -> Scan:
    store.settle()
    return scan(store.folder, namespace or "", everything=True)


def _left_out(found: Scan) -> list[str]:
    warnings = [f"{path!r} was left out: {why}" for path, why in found.skipped.items()]
    warnings += [
        f"{path!r} was left out: it is in no namespace"
        for path in sorted(found.files)
        if "/" not in path and path != ADOPTED
    ]
    return warnings


def _contents(store: Store, found: Scan) -> Iterator[tuple[str, bytes]]:
    for path in sorted(found.files):
        data = store.read_exact(path) if "/" in path else None
        if data is not None:
            yield path, data


def as_lines(store: Store, namespace: str | None, warnings: list[str]) -> Iterator[str]:
    """For `vault.exchange.lines`. A bad namespace is refused at once; the vault is read as the lines are."""
    namespace = namespace and check_namespace(namespace)

    def lines() -> Iterator[str]:
        found = _scan(store, namespace)
        warnings.extend(_left_out(found))
        for path, data in _contents(store, found):
            yield jsonl.dump(path, data)

    return lines()


def export(store: Store, target: Path, namespace: str | None) -> Exported:
    """The suffix decides: `.jsonl`, `.zip`, or else a folder. Nothing that exists is overwritten."""
    if target.is_relative_to(store.folder):
        raise InvalidInput(f"{target} is inside the vault. Export to another place.")
    if target.suffix in (".tar", ".gz", ".tgz", ".bz2", ".xz", ".json"):
        raise InvalidInput(f"Cannot export as {target.suffix}. Name a folder, a .zip or a .jsonl file.")
    with files.explained("write", target):
        is_empty_folder = target.is_dir() and not os.listdir(target)
        if os.path.lexists(target) and not is_empty_folder:
            raise Conflict(f"{target} exists already. Name a new file, or an empty folder.")
        if target.suffix == ".jsonl":
            return _export_lines(store, target, namespace and check_namespace(namespace))
        return _export_bundle(store, target, check_namespace(namespace))


def _export_lines(store: Store, target: Path, namespace: str | None) -> Exported:
    found = _scan(store, namespace)
    lines = {path: jsonl.dump(path, data) for path, data in _contents(store, found)}
    files.write(target, "".join(lines.values()).encode())
    return Exported(target, sum(map(is_memory, lines)), _left_out(found))


def _export_bundle(store: Store, target: Path, namespace: str) -> Exported:
    found = _scan(store, namespace)
    originals = dict(_contents(store, found))
    hidden = private.among(originals)  # A bundle is for other people, unlike a backup.
    places = hidden | set(map(media.folder, hidden))
    shared = {path: data for path, data in originals.items() if places.isdisjoint([path, path.rpartition("/")[0]])}
    contents, warnings = _conforming(store, namespace, shared)
    if hidden:
        warnings.append(f"Memories about a person were left out ({len(hidden)}). A .jsonl backup has them.")
    bundle = {path.partition("/")[2]: data for path, data in sorted(contents.items())}
    if target.suffix == ".zip":
        _write_zip(target, bundle)
    else:
        _write_folder(target, bundle)
    return Exported(target, sum(map(is_memory, contents)), _left_out(found) + warnings)


def _conforming(store: Store, namespace: str, originals: dict[str, bytes]) -> tuple[dict[str, bytes], list[str]]:
    """The files as OKF wants them, with listings that are up to date; and a warning for each that is left out."""
    contents = {}
    notes: dict[str, Fields] = {}
    indexes = {}
    warnings = []
    for path, data in originals.items():
        if not path.endswith(".md"):
            contents[path] = data
            continue
        document = Document.parse(data)
        if document.damage:
            warnings.append(f"{path} was left out, as it does not conform: {document.damage.message}")
        elif is_memory(path):
            typed = document.typed()
            contents[path] = typed.text.encode()
            notes[path] = typed.fields
            warnings += _links_that_leave(path, typed)
        elif not validation.is_listing(path, document):
            warnings.append(f"{path} was left out, as it does not conform: its name is reserved")
        elif document.conflict and path.endswith("/index.md"):
            warnings.append(f"{path} was made anew, as it has a conflict")
        else:
            contents[path] = document.text.encode()
            if path.endswith("/index.md"):
                indexes[path] = Document.parse(contents[path])  # as UTF-8, with no byte order mark
    if not notes:
        raise NotFound(f"The namespace {namespace!r} has no memory to export. `okf status` lists the namespaces.")
    for path, listing in Indexes(store, namespace, notes).updated(indexes).items():
        if listing is None:
            del contents[path]
        else:
            contents[path] = listing
    contents.setdefault(f"{namespace}/log.md", log_file(namespace, notes))  # One kept by hand says more.
    return contents, warnings


def _links_that_leave(path: str, document: Document) -> list[str]:
    namespace = path.partition("/")[0]
    stated = (link for link in links.stated_links(document.fields, document.body) if link.kind != "wiki")
    targets = dict.fromkeys(filter(None, (links.resolve(path, link.target) for link in stated)))
    outside = [target for target in targets if not target.startswith(f"{namespace}/")]
    return [f"{path} links to {', '.join(outside[:3])} in another namespace, which the bundle lacks"] if outside else []


def _write_zip(target: Path, bundle: dict[str, bytes]) -> None:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in bundle.items():
            archive.writestr(zipfile.ZipInfo(path), data, zipfile.ZIP_DEFLATED)
    files.write(target, buffer.getvalue())


def _write_folder(target: Path, bundle: dict[str, bytes]) -> None:
    draft = target.with_name(f".{target.name}-{os.getpid()}.tmp")
    try:
        for path, data in bundle.items():
            (draft / path).parent.mkdir(parents=True, exist_ok=True)
            (draft / path).write_bytes(data)
        if target.is_dir():
            target.rmdir()
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def toc(context: Context, namespace: str | None, *, check: bool) -> Results[str]:
    """Bring every `index.md` up to date, and return those that were not."""
    store = context.store
    found = store.scan(check_namespace(namespace) if namespace else "")
    paths = [path for path in found.files if "/" in path]
    by_namespace: dict[str, dict[str, Fields]] = {path.partition("/")[0]: {} for path in paths}
    for path in filter(is_memory, paths):
        fields = Document.parse(store.read_exact(path) or b"").fields
        if not ownership.is_private(path, fields):  # A listing is committed.
            by_namespace[path.partition("/")[0]][path] = fields

    def plan(change: Change) -> list[str]:
        wanted: dict[str, bytes | None] = {}
        for name, notes in by_namespace.items():
            indexes = (path for path in paths if path.startswith(f"{name}/") and path.endswith("/index.md"))
            present = {path: Document.parse(change.files.read(path) or b"") for path in indexes}
            reasons = {path: why_left_alone(index) for path, index in present.items()}
            change.notices += [f"{path} was left alone, since {why}." for path, why in reasons.items() if why]
            wanted |= Indexes(store, name, notes).updated(present)
        outdated = [path for path, data in sorted(wanted.items()) if differs(change.files.read(path), data)]
        for path in () if check else outdated:
            change.files.write(path, wanted[path])
        return outdated

    _, outdated = apply(context, plan)
    return Results(outdated)
