"""Read a folder or an archive into memory. No name from an archive ever becomes a path on disk here."""

import os
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from okf.errors import InvalidInput, printable
from okf.format.document import MAX_FILE
from okf.store import files, git

NOTE_SUFFIXES = (".md", ".markdown", ".mdx", ".mdc")
MAX_TOTAL = 512 * 2**20  # bytes
MAX_ENTRIES = 200_000


class _Member(NamedTuple):
    """An entry of a folder or an archive."""

    name: str
    size: int
    open: Callable[[], IO[Any] | None] | None  # None unless it is a regular file


@dataclass
class Tree:
    """Files by relative path, and the reason for each that was left out."""

    files: dict[str, bytes] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    changed: dict[str, list[str]] = field(default_factory=dict)  # the changes made to each file, for the report
    is_vault: bool = False  # Its top folders are namespaces.


def read_tree(source: Path, *, may_be_project: bool) -> Tree:
    """Read a folder, an archive or a single note.

    With `may_be_project`, a folder that has memories in `.memory/` is taken for a project, and only its vault is read.
    """
    try:
        if source.is_dir():
            if may_be_project and any((source / ".memory").glob("*/**/*.md")):
                source = source / ".memory"
            if source.name == ".memory":
                return replace(_read_members(_folder_members(source, ignored=set()), source), is_vault=True)
            ignored = _ignored_by_git(source)
            tree = _read_members(_folder_members(source, ignored), source)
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
                return _without_top_folder(_read_members(_zip_members(zipped), source))
        with tarfile.open(source, "r|*") as tarred:
            return _without_top_folder(_read_members(_tar_members(tarred), source))
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError) as error:
        raise InvalidInput(
            f"Cannot read {source} ({error}). Give a folder, a Markdown file, a zip, a tar or a .jsonl file."
        ) from None


def _ignored_by_git(top: Path) -> set[str]:
    """List the files that git ignores under a folder, and the ignored folders with a slash at the end.

    The list is empty if `top` itself is ignored, since the user has asked for it by name.
    """
    names = set(git.names(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"))
    return set() if "./" in names else names


def _folder_members(top: Path, ignored: set[str]) -> Iterator[_Member]:
    """Yield the files and the symlinks under a folder, without entering hidden folders or `node_modules`."""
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


def _zip_members(archive: zipfile.ZipFile) -> Iterator[_Member]:
    _check_size(archive.filename, total=sum(item.file_size for item in archive.infolist()))
    for item in archive.infolist():
        if not item.is_dir():
            is_link = stat.S_ISLNK(item.external_attr >> 16)  # The upper half holds the Unix mode.
            yield _Member(item.filename, item.file_size, None if is_link else partial(archive.open, item))


def _tar_members(archive: tarfile.TarFile) -> Iterator[_Member]:
    for item in archive:
        name = "." if item.isdir() else item.name  # A folder counts towards the limits, and is then passed over.
        opener = partial(archive.extractfile, item) if item.isfile() else None
        yield _Member(name, item.size, opener)


def _check_size(source: object, *, total: int, count: int = 0) -> None:
    """Refuse a source that has too many bytes or too many files."""
    if total > MAX_TOTAL or count > MAX_ENTRIES:
        raise InvalidInput(
            f"{source} holds more than {MAX_TOTAL >> 20} MB or {MAX_ENTRIES:,} files. Import it in parts."
        )


def _read_members(members: Iterator[_Member], source: Path) -> Tree:
    """Read the files that may be imported, and record why each of the others is skipped. Hidden ones are not named."""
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


def _without_top_folder(tree: Tree) -> Tree:
    """Remove the folder that an archive wraps its files in, so that its name does not become part of each key.

    Of an archive that has a `.memory/` folder, only that vault is kept.
    """
    vault = {path.partition(".memory/")[2]: data for path, data in tree.files.items() if ".memory/" in path}
    if vault:
        return Tree(vault, tree.skipped, is_vault=True)
    tops = {path.partition("/")[0] for path in tree.files}
    if len(tops) == 1 and all("/" in path for path in tree.files):
        tree.files = {path.partition("/")[2]: data for path, data in tree.files.items()}
    return tree
