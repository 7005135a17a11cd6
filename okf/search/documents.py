"""The documents that the project has adopted, read where they are. To the index, each section is a note."""

import json
import os
import posixpath
import re
import stat
import threading
import time
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from okf import call
from okf.anchors import code
from okf.debug import suppress
from okf.errors import InvalidInput, StorageError, printable
from okf.format import anchors, project_documents, secrets
from okf.format.note import Note, revision_of
from okf.format.project_documents import SUFFIXES, Outline, Section
from okf.format.text import decode, nfc, unix_lines
from okf.search.sources import Kind, RawNote, is_racy
from okf.store import files, git
from okf.store.files import Scan, signature
from okf.store.keys import ADOPTED, DOCUMENTS
from okf.store.store import Store

MAX_SIZE = 2 * 2**20  # of one document
MAX_GLOBS = 200
_OUTLINES = "outlines-2.json"
_LISTING_SECONDS = 10
_SETTLED_SECONDS = 0.05
_TIMELESS = "2000-01-01"  # A checkout gives every file the present time, which says nothing of its age.


class Adopted(NamedTuple):
    signature: int
    outline: Outline


class _Listing(NamedTuple):
    globs: list[str]
    folder_times: list[int]
    expiry: float
    paths: list[str]


def globs(store: Store) -> list[str]:
    """The lines of the list. One that starts with `!` takes files out again."""
    data = files.read_inside(store.folder, ADOPTED)
    text, _, problem = decode(data or b"")
    if problem:
        raise StorageError(f"{ADOPTED}:{problem.line}: {problem.message}.")
    found = [glob for glob in map(as_glob, text.splitlines()) if glob and not glob.startswith("#")]
    if len(found) > MAX_GLOBS:
        raise StorageError(f"{ADOPTED} has more than {MAX_GLOBS} lines. Use fewer and wider globs.")
    return found


def as_glob(line: str) -> str:
    return nfc(line).strip().replace("\\", "/").removeprefix("./")


def leaves_project(glob: str) -> bool:
    return bool(re.search(r"^!?(?:[/~]|[A-Za-z]:)|(?:^|[/{,!])\.\.(?:[/},]|$)|\0", glob))


def matching(patterns: list[str], paths: list[str]) -> list[str]:
    """As in `.gitignore`, the last line that matches decides."""

    def is_taken(path: str) -> bool:
        deciding = (one for one in reversed(patterns) if anchors.covers(one.removeprefix("!"), nfc(path)))
        return not next(deciding, "!").startswith("!")

    return [path for path in paths if path.lower().endswith(SUFFIXES) and is_taken(path)]


def section_path(document: str, number: int) -> str:
    return f"{DOCUMENTS}/{document}/{number}.md"


def document_of(path: str) -> tuple[str, int]:
    """The reverse of `section_path`."""
    document, _, name = path.partition("/")[2].rpartition("/")
    return document, int(name.removesuffix(".md"))


class Documents:
    """The adopted documents as a source of notes, with one note for each section.

    Files that git ignores, and links, are never read, because a cloned repository chooses the globs.
    """

    kind: Kind = "documents"
    vault = None

    def __init__(self, home: Store) -> None:
        self.home = home
        self.project = home.project
        self.cache = home.cache / "documents"
        self.adopted: dict[str, Adopted] = {}  # by path in the project
        self._looking = threading.Lock()
        self._skipped: dict[str, str] = {}
        self._sections: dict[str, int] = {}
        self._listed = _Listing([], [], 0, [])
        self._folders: list[str] = []

    def scan(self, under: str = "") -> Scan:
        if under:
            return Scan({under: self._sections[under]} if under in self._sections else {})
        self.refresh()
        return Scan(self._sections)

    def read(self, file: str) -> RawNote:
        """Read one section, with its secrets redacted. Its title is the trail of headings above it."""
        now = time.time()
        document, number = document_of(file)
        info = os.lstat(self.project / document)
        sections = self.sections(document)
        if number >= len(sections):
            raise FileNotFoundError(file)
        title = secrets.redact(sections[number].trail)
        body = unix_lines(secrets.redact(sections[number].text))
        data = f"{title}\n{body}".encode(errors="replace")
        fields = {"type": "Document", "title": title, "timestamp": _TIMELESS}
        path = nfc(file)
        note = Note(path, fields, body, revision_of(data), problems=[], spelling="" if path == file else file)
        return RawNote(data, signature(info), info.st_mtime, is_racy(info, now), lambda: note)

    def sections(self, document: str) -> list[Section]:
        return self._parsed(document)[1]

    def data(self, document: str) -> bytes:
        return files.read(self.project / document, MAX_SIZE)[0]

    def successor(self, document: str) -> str | None:
        """The end of a chain of decision records that replace each other; None for a current document."""
        seen = [document]
        while True:
            following = self._successors().get(seen[-1])
            if following is None or following in seen:
                return seen[-1] if len(seen) > 1 and following is None else None
            seen.append(following)

    def status(self, document: str) -> str:
        return "deprecated" if document in self._successors() else self.adopted[document].outline.status

    def warnings(self) -> list[str]:
        return [f"{printable(name)} is not adopted: {why}." for name, why in sorted(self._skipped.items())[:3]]

    def refresh(self) -> None:
        """Bring `adopted` up to date, once in a call."""
        call.remembered(("documents", self.project), self._look)

    def _look(self) -> None:
        with self._looking:
            known = self.adopted or self._saved()
            patterns = globs(self.home)
            skipped = {glob: "it leaves the project" for glob in patterns if leaves_project(glob)}
            adopted = {}
            for path in self._listing([glob for glob in patterns if glob not in skipped]):
                try:
                    found = self._adopt(path, known.get(path))
                except OSError as error:
                    skipped[path] = files.cause(error)
                    continue
                if found and found.outline.sections:
                    adopted[path] = found
            self._skipped = skipped
            if adopted != self.adopted:
                self._sections = {
                    section_path(path, number): one.signature
                    for path, one in adopted.items()
                    for number in range(one.outline.sections)
                }
                self.adopted = adopted
            if adopted != known:
                self._save()

    def _adopt(self, path: str, known: Adopted | None) -> Adopted | None:
        info = files.stat_inside(self.project, path)
        if info is None or not stat.S_ISREG(info.st_mode):
            return None
        if info.st_size > MAX_SIZE:
            raise OSError(f"it is larger than {MAX_SIZE >> 20} MB")
        if not path.isprintable():
            raise OSError("its name is not UTF-8, or has a control character")
        if known and known.signature == signature(info) and time.time() - info.st_ctime > _SETTLED_SECONDS:
            return known
        problem = decode(self.data(path)).problem
        if problem:
            raise OSError(problem.message)
        return Adopted(signature(info), self._parsed(path)[0])

    def _parsed(self, document: str) -> tuple[Outline, list[Section]]:
        info = os.lstat(self.project / document)
        # A file that has just changed may change again with the same signature.
        is_settled = time.time() - info.st_ctime > _SETTLED_SECONDS
        return _parse(self.project, document, signature(info) if is_settled else time.time_ns())

    def _listing(self, patterns: list[str]) -> list[str]:
        """Git is asked again only if a folder has changed, or some seconds have passed."""
        last = self._listed
        if last.globs == patterns and last.folder_times == self._folder_times() and time.monotonic() < last.expiry:
            return last.paths
        tops = sorted({_top(glob) for glob in patterns if not glob.startswith("!")})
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
        is_settled = max(times, default=0) < started - _SETTLED_SECONDS * 1e9
        expiry = time.monotonic() + _LISTING_SECONDS if is_settled else 0
        self._listed = _Listing(patterns, times, expiry, matching(patterns, every))
        return self._listed.paths

    def _folder_times(self) -> list[int]:
        times = []
        for folder in self._folders:
            with suppress(OSError, ValueError):
                times.append(os.stat(f"{self.project}/{folder}").st_ctime_ns)
        return times

    def _successors(self) -> dict[str, str]:
        return call.remembered(("successors", self.project), self._find_successors)

    def _find_successors(self) -> dict[str, str]:
        """Where several records have a number, it names only those whose own text agrees."""
        found: dict[str, str] = {}
        for path, (_, outline) in self.adopted.items():
            for reference in outline.supersedes:
                named = self._named(reference, beside=path)
                for old, other in named.items():
                    is_meant = len(named) == 1 or _names(other.superseded_by, path) or _is_plainly_retired(other)
                    if is_meant and not _names(other.partly_superseded_by, path):
                        found[old] = path
        for path, (_, outline) in self.adopted.items():
            for reference in outline.superseded_by:
                named = self._named(reference, beside=path)
                meant = (new for new, other in named.items() if len(named) == 1 or _names(other.supersedes, path))
                found.update((path, new) for new in meant)
        return found

    def _named(self, reference: str, *, beside: str) -> dict[str, Outline]:
        """The other records in a document's folder that a reference may mean."""
        folder = posixpath.dirname(beside)
        others = (path for path in self.adopted if posixpath.dirname(path) == folder and path != beside)
        return {path: self.adopted[path].outline for path in others if project_documents.is_named(path, reference)}

    def _saved(self) -> dict[str, Adopted]:
        with suppress(OSError, ValueError, TypeError, AttributeError):
            saved = json.loads((self.cache / _OUTLINES).read_bytes())
            return {path: Adopted(number, Outline(*outline)) for path, (number, outline) in saved.items()}
        return {}

    def _save(self) -> None:
        with suppress(OSError):
            files.make_private_folder(self.cache)
            files.write(self.cache / _OUTLINES, json.dumps(self.adopted).encode(), durable=False)


def _names(references: list[str], path: str) -> bool:
    return any(project_documents.is_named(path, reference) for reference in references)


def _is_plainly_retired(outline: Outline) -> bool:
    """Whether a record says that it is retired, but not by which."""
    return outline.status == "deprecated" and not outline.superseded_by


@lru_cache(maxsize=8)
def _parse(project: Path, document: str, version: int) -> tuple[Outline, list[Section]]:
    return project_documents.read(document, files.read(project / document, MAX_SIZE)[0])


def _top(glob: str) -> str:
    """The file or folder under which all its matches are."""
    if not anchors.is_glob(glob):
        return glob.rstrip("/") or "."
    return re.split(r"[*?\[{]", glob)[0].rpartition("/")[0] or "."
