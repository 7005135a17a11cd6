"""Find the documents that the project has adopted, and read them in place. Two indexes take them as notes."""

import contextlib
import json
import os
import posixpath
import re
import stat
import threading
import time
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from okf import call
from okf.anchors import code
from okf.debug import suppress
from okf.errors import InvalidInput, StorageError, printable
from okf.format import anchors, lessons, mentions, meta, project_documents, schema, secrets
from okf.format.cues import Cues
from okf.format.note import Note, revision_of
from okf.format.project_documents import SUFFIXES, Outline, Parsed, Section
from okf.format.text import decode, nfc, unix_lines
from okf.search.sources import Kind, RawNote, is_racy
from okf.store import files, git
from okf.store.files import Scan, signature
from okf.store.keys import ADOPTED, DOCUMENTS
from okf.store.store import Store

MAX_SIZE = 2 * 2**20  # of one document
MAX_GLOBS = 200
_OUTLINES_FILE = "outlines-3.json"
_LISTING_SECONDS = 10
_RACY_SECONDS = 0.05  # A file that changed so lately may change again and keep its signature.
_MOST_DETAILS = 100  # values of a lesson's frontmatter
_FIXED_DATE = "2000-01-01"  # A checkout gives every file the present time, which says nothing of its age.


class Adopted(NamedTuple):
    """An adopted document's outline, and the signature of the file from which it was read."""

    signature: int
    outline: Outline


class _Listing(NamedTuple):
    """The paths that the globs matched, and what shows whether they are still valid."""

    globs: list[str]
    folder_times: list[int]
    expiry: float
    paths: list[str]


def globs(store: Store) -> list[str]:
    """Read the vault's list of adopted globs. One that starts with `!` takes files out again."""
    data = files.read_inside(store.folder, ADOPTED)
    text, _, problem = decode(data or b"")
    if problem:
        raise StorageError(f"{ADOPTED}:{problem.line}: {problem.message}.")
    found = [glob for glob in map(as_glob, text.splitlines()) if glob and not glob.startswith("#")]
    if len(found) > MAX_GLOBS:
        raise StorageError(f"{ADOPTED} has more than {MAX_GLOBS} lines. Use fewer and wider globs.")
    return found


def as_glob(line: str) -> str:
    """Normalise a line of the list: NFC, forward slashes, and no `./` at the start."""
    return nfc(line).strip().replace("\\", "/").removeprefix("./")


def leaves_project(glob: str) -> bool:
    """Tell whether a glob could match a file outside the project."""
    return bool(re.search(r"^!?(?:[/~]|[A-Za-z]:)|(?:^|[/{,!])\.\.(?:[/},]|$)|\0", glob))


def matching(patterns: list[str], paths: list[str]) -> list[str]:
    """Return the documents among `paths` that the globs adopt.

    As in `.gitignore`, the last glob that matches decides.
    """

    def is_taken(path: str) -> bool:
        deciding = (one for one in reversed(patterns) if anchors.covers(one.removeprefix("!"), nfc(path)))
        return not next(deciding, "!").startswith("!")

    return [path for path in paths if path.lower().endswith(SUFFIXES) and is_taken(path)]


def section_path(document: str, number: int) -> str:
    """Return the path under which the index holds a section of a document."""
    return f"{DOCUMENTS}/{document}/{number}.md"


def document_of(path: str) -> tuple[str, int]:
    """Return the document and the number of the section that a `section_path` names."""
    document, _, name = path.partition("/")[2].rpartition("/")
    return document, int(name.removesuffix(".md"))


class Documents:
    """The adopted documents, as they are now.

    Files that git ignores, and links, are never read, because a cloned repository chooses the globs.
    """

    def __init__(self, home: Store) -> None:
        self.home = home
        self.project = home.project
        self.cache = home.cache / "documents"
        self.adopted: dict[str, Adopted] = {}  # by path in the project
        self._refresh_lock = threading.Lock()
        self._skipped: dict[str, str] = {}
        self.notes: dict[Kind, dict[str, int]] = {"lessons": {}, "manuals": {}}  # signatures, by the note's path
        self._lessons_by_name: dict[str, str] = {}
        self._listed = _Listing([], [], 0, [])
        self._folders: list[str] = []

    def note(self, file: str) -> Note:
        """Read a section, or a whole lesson, with its secrets redacted. Its title is the trail of headings above it."""
        document, number = document_of(file)
        parsed = self.parsed(document)
        if number >= len(parsed.sections):
            raise FileNotFoundError(file)
        section = parsed.sections[number]
        fields: dict[str, Any] = {"title": secrets.redact(section.trail), "timestamp": _FIXED_DATE}
        fields["type"] = "Plan" if parsed.outline.kind == "plan" else "Document"
        if parsed.outline.kind == "lesson":
            fields |= self._lesson_fields(parsed)
        body = unix_lines(secrets.redact(section.text))
        path = nfc(file)
        revision = revision_of(ascii([fields, body]).encode())
        return Note(path, fields, body, revision, problems=[], spelling="" if path == file else file)

    def _lesson_fields(self, parsed: Parsed) -> dict[str, Any]:
        """Return a lesson's frontmatter as the index takes it, with a link to each lesson whose file it names.

        Values go under okf's choice of keys, so that none is mistaken for a field that means something to okf.
        """
        own = parsed.fields
        others = {name: value for name, value in own.items() if name not in ("title", "tags", "description")}
        values = [str(value) for _, value in islice(meta.leaves(others), _MOST_DETAILS)]
        situations = lessons.situations(own)
        named = mentions.find("\n".join([*values, parsed.sections[0].text[-mentions.MAX_TEXT // 2 :]])).paths
        named += mentions.find(parsed.sections[0].text).paths
        cited = filter(None, (self._lessons_by_name.get(posixpath.basename(path)) for path in named))
        return {
            "tags": list(map(secrets.redact, meta.tags(own))),
            "description": secrets.redact(meta.text(own.get("description"))),
            lessons.SITUATION_FIELDS[0]: list(map(secrets.redact, situations)),
            "details": [secrets.redact(value) for value in values if value not in situations],
            schema.LINKS: [{"to": f"/{path}/0.md"} for path in dict.fromkeys(cited)],
        }

    def sections(self, document: str) -> list[Section]:
        """Return a document's sections as they are now."""
        return self.parsed(document).sections

    def cues(self) -> Iterator[tuple[str, Cues]]:
        """Yield the cues of the lessons and rules that are in force, each with the name of its section, if any."""
        for path, (_, outline) in self.adopted.items():
            if self.status(path) == "stable":
                yield from outline.cues.items()

    def data(self, document: str) -> bytes:
        """Read a document's bytes."""
        return files.read(self.project / document, MAX_SIZE)[0]

    def successor(self, document: str) -> str | None:
        """Follow a chain of decision records that replace each other to its end. Return None for a current document."""
        seen = [document]
        while True:
            following = self._successors().get(seen[-1])
            if following is None or following in seen:
                return seen[-1] if len(seen) > 1 and following is None else None
            seen.append(following)

    def status(self, document: str) -> str:
        """Return a document's status, which is `deprecated` if another record supersedes it."""
        return "deprecated" if document in self._successors() else self.adopted[document].outline.status

    def warnings(self) -> list[str]:
        """Return a warning for each of the first few files or globs that were skipped."""
        return [f"{printable(name)} is not adopted: {why}." for name, why in sorted(self._skipped.items())[:3]]

    def refresh(self) -> None:
        """Bring `adopted` up to date, once in a call."""
        call.remembered(("documents", self.project), self._refresh_now)

    def _refresh_now(self) -> None:
        """Match the globs, read the outlines of new and changed documents, and save the outlines if any has changed."""
        with self._refresh_lock:
            known = self.adopted or self._load_outlines()
            patterns = globs(self.home)
            skipped = {glob: "it leaves the project" for glob in patterns if leaves_project(glob)}
            adopted = {}
            for path in self._matching_paths([glob for glob in patterns if glob not in skipped]):
                try:
                    found = self._read_outline(path, known.get(path))
                except OSError as error:
                    skipped[path] = files.cause(error)
                    continue
                if found and found.outline.sections:
                    adopted[path] = found
            self._skipped = skipped
            if adopted != self.adopted:
                self._list_notes(adopted)
                self.adopted = adopted
            if adopted != known:
                self._save_outlines()

    def _list_notes(self, adopted: dict[str, Adopted]) -> None:
        """Work out which notes each of the two indexes has."""
        notes: dict[Kind, dict[str, int]] = {"lessons": {}, "manuals": {}}
        for path, (version, outline) in adopted.items():
            kind: Kind = "lessons" if outline.kind in ("lesson", "journal") else "manuals"
            notes[kind] |= {section_path(path, number): version for number in range(outline.sections)}
        self.notes = notes
        whole = (path for path, one in adopted.items() if one.outline.kind == "lesson")
        self._lessons_by_name = {posixpath.basename(path): path for path in whole}

    def _read_outline(self, path: str, known: Adopted | None) -> Adopted | None:
        """Return a document's outline, which is `known` if the file is unchanged.

        Return None if it is not a regular file. Raise OSError, with the reason, if it cannot be adopted.
        """
        info = files.stat_inside(self.project, path)
        if info is None or not stat.S_ISREG(info.st_mode):
            return None
        if info.st_size > MAX_SIZE:
            raise OSError(f"it is larger than {MAX_SIZE >> 20} MB")
        if not path.isprintable():
            raise OSError("its name is not UTF-8, or has a control character")
        if known and known.signature == signature(info) and time.time() - info.st_ctime > _RACY_SECONDS:
            return known
        problem = decode(self.data(path)).problem
        if problem:
            raise OSError(problem.message)
        return Adopted(signature(info), self.parsed(path).outline)

    def parsed(self, document: str) -> Parsed:
        """Parse a document. The result comes from a cache unless the file has changed or is racy."""
        info = os.lstat(self.project / document)
        is_stable = time.time() - info.st_ctime > _RACY_SECONDS
        return _parse(self.project, document, signature(info) if is_stable else time.time_ns())

    def _matching_paths(self, patterns: list[str]) -> list[str]:
        """List the project's files that the globs adopt.

        Git is asked again only after a folder's change or some seconds.
        """
        last = self._listed
        if last.globs == patterns and last.folder_times == self._folder_times() and time.monotonic() < last.expiry:
            return last.paths
        tops = sorted({_fixed_prefix(glob) for glob in patterns if not glob.startswith("!")})
        started = time.time_ns()
        try:
            listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *tops)
            every = git.split(git.run(self.project, *listing)) if tops else []
        except (git.Failed, InvalidInput):
            every = code.listing(self.project)
        every = sorted({path for path in every if "/.memory/" not in f"/{path}"})
        folders = {"", *tops}
        for folder in {posixpath.dirname(path) for path in (*every, *tops)}:
            while folder not in folders:
                folders.add(folder)
                folder = posixpath.dirname(folder)
        self._folders = sorted(folders)
        times = self._folder_times()
        is_stable = max(times, default=0) < started - _RACY_SECONDS * 1e9
        expiry = time.monotonic() + _LISTING_SECONDS if is_stable else 0
        self._listed = _Listing(patterns, times, expiry, matching(patterns, every))
        return self._listed.paths

    def _folder_times(self) -> list[int]:
        """Return the time of the last change of each folder that may hold adopted files, and of its `.gitignore`."""
        times = []
        for folder in self._folders:
            with contextlib.suppress(OSError, ValueError):  # Most folders have no such file, which is no fault.
                times.append(os.stat(f"{self.project}/{folder}").st_ctime_ns)
                times.append(os.stat(f"{self.project}/{folder}/.gitignore").st_ctime_ns)
        return times

    def _successors(self) -> dict[str, str]:
        """Map each superseded decision record to its replacement, once in a call."""
        return call.remembered(("successors", self.project), self._find_successors)

    def _find_successors(self) -> dict[str, str]:
        """Map each superseded decision record to its replacement, by what either of them says.

        If several records have the number that a reference gives, it means only those whose own text agrees.
        """
        found: dict[str, str] = {}
        for path, (_, outline) in self.adopted.items():
            for reference in outline.supersedes:
                named = self._records_named(reference, beside=path)
                for old, other in named.items():
                    is_meant = (
                        len(named) == 1 or _any_names(other.superseded_by, path) or _is_retired_without_successor(other)
                    )
                    if is_meant and not _any_names(other.partly_superseded_by, path):
                        found[old] = path
        for path, (_, outline) in self.adopted.items():
            for reference in outline.superseded_by:
                named = self._records_named(reference, beside=path)
                meant = (new for new, other in named.items() if len(named) == 1 or _any_names(other.supersedes, path))
                found.update((path, new) for new in meant)
        return found

    def _records_named(self, reference: str, *, beside: str) -> dict[str, Outline]:
        """Return the other records in the folder of `beside` that a reference may mean."""
        folder = posixpath.dirname(beside)
        others = (path for path in self.adopted if posixpath.dirname(path) == folder and path != beside)
        return {path: self.adopted[path].outline for path in others if project_documents.is_named(path, reference)}

    def _load_outlines(self) -> dict[str, Adopted]:
        """Read the outlines that an earlier process saved, or none if they cannot be read."""
        with suppress(OSError, ValueError, TypeError, AttributeError):
            saved = json.loads((self.cache / _OUTLINES_FILE).read_bytes())
            return {path: Adopted(number, _outline_from_json(outline)) for path, (number, outline) in saved.items()}
        return {}

    def _save_outlines(self) -> None:
        """Save the outlines for the next process, if the cache can be written."""
        with suppress(OSError):
            files.make_private_folder(self.cache)
            files.write(self.cache / _OUTLINES_FILE, json.dumps(self.adopted).encode(), durable=False)


class DocumentNotes:
    """The lessons among the adopted documents, or else all the others, as a source of notes.

    Lessons have an index of their own, so that recall need not load the manuals, and is not swayed by their words.
    """

    vault = None

    def __init__(self, documents: Documents, kind: Kind) -> None:
        self.documents = documents
        self.kind = kind
        self.cache = documents.cache / kind

    def scan(self, under: str = "") -> Scan:
        """List the notes, each with its document's signature. A full scan refreshes the documents first."""
        if not under:
            self.documents.refresh()
        notes = self.documents.notes[self.kind]
        return Scan({under: notes[under]} if under in notes else {} if under else notes)

    def read(self, file: str) -> RawNote:
        now = time.time()
        info = os.lstat(self.documents.project / document_of(file)[0])
        note = self.documents.note(file)
        data = ascii([note.fields, note.body]).encode()
        return RawNote(data, signature(info), info.st_mtime, is_racy(info, now), lambda: note)


def _outline_from_json(values: list[Any]) -> Outline:
    outline = Outline(*values)
    return outline._replace(cues={name: Cues(*one) for name, one in outline.cues.items()})


def _any_names(references: list[str], path: str) -> bool:
    """Tell whether any of the references names the record at a path."""
    return any(project_documents.is_named(path, reference) for reference in references)


def _is_retired_without_successor(outline: Outline) -> bool:
    """Tell whether a record says that it is retired, but not which record replaces it."""
    return outline.status == "deprecated" and not outline.superseded_by


@lru_cache(maxsize=8)
def _parse(project: Path, document: str, version: int) -> Parsed:
    """Read and parse a document. `version` is only there to be part of the cache's key."""
    return project_documents.read(document, files.read(project / document, MAX_SIZE)[0])


def _fixed_prefix(glob: str) -> str:
    """Return the file or folder under which all of a glob's matches are."""
    if not anchors.is_glob(glob):
        return glob.rstrip("/") or "."
    return re.split(r"[*?\[{]", glob)[0].rpartition("/")[0] or "."
