"""Read a folder or an archive, and say what an importer provides."""

import os
import posixpath
import re
import stat
import tarfile
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from okf.errors import InvalidInput, printable
from okf.format.document import MAX_FILE, Document
from okf.format.meta import Fields
from okf.store import files, git
from okf.store.keys import RESERVED

# Read a folder or an archive into memory. No name from it ever becomes a path on disk here.

NOTE_SUFFIXES = (".md", ".markdown", ".mdx", ".mdc")
MAX_TOTAL = 512 * 2**20
MAX_ENTRIES = 200_000


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[Any] | None] | None  # None unless it is a regular file


@dataclass
class Tree:
    """Files by relative path, and the reason for each that was left out."""

    files: dict[str, bytes] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    changed: dict[str, list[str]] = field(default_factory=dict)  # what was done to a file on its way in
    is_vault: bool = False  # Its top folders are namespaces.


def read_tree(source: Path, *, may_be_project: bool) -> Tree:
    """A project stands for its vault, if that has any memories."""
    try:
        if source.is_dir():
            if may_be_project and any((source / ".memory").glob("*/**/*.md")):
                source = source / ".memory"
            if source.name == ".memory":
                return replace(_gather(_folder(source, ignored=set()), source), is_vault=True)
            ignored = _ignored(source)
            tree = _gather(_folder(source, ignored), source)
            shown = (name for name in sorted(ignored) if not any(map(_is_hidden, name.split("/"))))
            tree.skipped |= {
                printable(name): "git ignores it" for name in shown if name.endswith(("/", *NOTE_SUFFIXES))
            }
            return tree
        if source.name.lower().endswith((*NOTE_SUFFIXES, ".txt")):
            name = source.name.lstrip(".")
            return Tree({name if name.lower().endswith(NOTE_SUFFIXES) else f"{name[:-4]}.md": files.read(source)[0]})
        if zipfile.is_zipfile(source) and not source.name.endswith(".tar"):
            with zipfile.ZipFile(source) as zipped:
                return _unwrapped(_gather(_zip(zipped), source))
        with tarfile.open(source, "r|*") as tarred:
            return _unwrapped(_gather(_tar(tarred), source))
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError) as error:
        raise InvalidInput(
            f"Cannot read {source} ({error}). Give a folder, a Markdown file, a zip, a tar or a .jsonl file."
        ) from None


def _ignored(top: Path) -> set[str]:
    """Files, and folders with a slash. Empty if the user has named a folder that is itself ignored."""
    names = set(git.names(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"))
    return set() if "./" in names else names


def _folder(top: Path, ignored: set[str]) -> Iterator[_Member]:
    for folder, folders, names in os.walk(top, onerror=_raise):
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(top).parts)
        folders[:] = [name for name in folders if f"{prefix}{name}/" not in ignored]
        names = [name for name in names if prefix + name not in ignored]
        linked = [name for name in folders if os.path.islink(Path(folder, name))]
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        for name in sorted(names + linked):
            path = Path(folder, name)
            info = path.lstat()
            opener = partial(open, path, "rb") if stat.S_ISREG(info.st_mode) else None
            yield _Member(path.relative_to(top).as_posix(), info.st_size, opener)


def _raise(error: OSError) -> None:
    raise error


def _zip(archive: zipfile.ZipFile) -> Iterator[_Member]:
    _check_size(archive.filename, total=sum(item.file_size for item in archive.infolist()))
    for item in archive.infolist():
        if not item.is_dir():
            is_link = stat.S_ISLNK(item.external_attr >> 16)  # The upper half holds the Unix mode.
            yield _Member(item.filename, item.file_size, None if is_link else partial(archive.open, item))


def _tar(archive: tarfile.TarFile) -> Iterator[_Member]:
    for item in archive:
        name = "." if item.isdir() else item.name  # A folder counts towards the limits, and is then passed over.
        opener = partial(archive.extractfile, item) if item.isfile() else None
        yield _Member(name, item.size, opener)


def _check_size(source: object, *, total: int, count: int = 0) -> None:
    if total > MAX_TOTAL or count > MAX_ENTRIES:
        raise InvalidInput(
            f"{source} holds more than {MAX_TOTAL >> 20} MB or {MAX_ENTRIES:,} files. Import it in parts."
        )


def _gather(members: Iterator[_Member], source: Path) -> Tree:
    tree = Tree()
    total = 0
    for count, (name, size, opener) in enumerate(members):
        parts = [part for part in name.replace("\\", "/").split("/") if part != "."]
        too_large = size > MAX_FILE
        if not (too_large and source.is_dir()):  # In an archive, even a file that is skipped may be unpacked.
            total += size
        _check_size(source, total=total, count=count)
        if ".." in parts or "" in parts or re.match(r"[A-Za-z]:[/\\]", name):
            tree.skipped[printable(name)] = "its path leaves the archive"
        elif not parts or any(map(_is_hidden, parts)):
            continue
        elif not opener:
            tree.skipped[printable(name)] = "a link, or not a regular file"
        elif too_large:
            tree.skipped[printable(name)] = f"larger than {MAX_FILE >> 20} MB"
        else:
            try:
                stream = opener()
                if stream:
                    with stream:
                        tree.files["/".join(parts)] = stream.read(size)
            except OSError as error:
                tree.skipped[printable(name)] = files.cause(error)
    return tree


def _is_hidden(name: str) -> bool:
    return name == "__MACOSX" or (name.startswith(".") and name != ".memory")


def _unwrapped(tree: Tree) -> Tree:
    """An archive usually holds one folder, which is no part of the keys."""
    vault = {path.partition(".memory/")[2]: data for path, data in tree.files.items() if ".memory/" in path}
    if vault:
        return Tree(vault, tree.skipped, is_vault=True)
    tops = {path.partition("/")[0] for path in tree.files}
    if len(tops) == 1 and all("/" in path for path in tree.files):
        tree.files = {path.partition("/")[2]: data for path, data in tree.files.items()}
    return tree


# What an importer provides. Secrets, invalid names and clashes with the vault are dealt with afterwards.


class Step(NamedTuple):
    description: str  # for the report, if it changes the note
    apply: Callable[[Document], Document]


class FolderImporter(ABC):
    """By default, each file is taken as it is and keeps its path. Links follow the files that do not."""

    def __init__(self, documents: Mapping[str, Document], namespace: str | None) -> None:
        self.documents = documents  # the Markdown files, by their paths in the folder
        self.namespace = namespace  # if the user named one

    @staticmethod
    @abstractmethod
    def detect(documents: Mapping[str, Document]) -> bool: ...

    def reason_to_skip(self, path: str) -> str | None:
        """`path` is that of any file in the folder."""
        return None

    def path_of(self, path: str, document: Document) -> str:
        """Where a note goes in the vault. `path` is the usual place, with its namespace."""
        return path

    def is_listing(self, path: str, document: Document) -> bool:
        """Whether a file with a reserved name may keep it. Otherwise it is a note, and is renamed."""
        return False

    def steps(self, path: str) -> list[Step]:
        """What is done to a note, in order. `path` is its place in the folder."""
        return []


class LineImporter(ABC):
    def __init__(self, namespace: str | None) -> None:
        self.namespace = namespace  # if the user named one

    @staticmethod
    @abstractmethod
    def detect(record: Mapping[str, Any]) -> bool: ...

    @abstractmethod
    def add(self, where: str, record: dict[str, Any]) -> None:
        """Take one line. Raises `Skipped`, or for a damaged record whatever reading it raises."""

    @abstractmethod
    def convert(self) -> Tree:
        """The lines that were taken, as files under their paths in the vault."""


class Skipped(Exception):
    """A line is left out, for the reason given."""


def is_reserved(path: str) -> bool:
    name = posixpath.basename(path).lower()
    return name.endswith(".md") and name.removesuffix(".md") in RESERVED


def note_fields(documents: Mapping[str, Document]) -> list[Fields]:
    """The frontmatter of each file that is not a listing."""
    return [document.fields for path, document in documents.items() if not is_reserved(path)]
