"""List a vault's files, each with a signature that changes whenever the file does."""

import os
import stat
from dataclasses import dataclass, field
from pathlib import Path

from okf.store import files
from okf.store.keys import is_inside

_MISSPELT_SUFFIXES = (".MD", ".Md")
_MARKDOWN_SUFFIXES = (".md", *_MISSPELT_SUFFIXES)


@dataclass
class Scan:
    """Markdown files by path, and the reason for each path that could not be taken."""

    files: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def signature(info: os.stat_result) -> int:
    return hash((info.st_mtime_ns, info.st_ctime_ns, info.st_size, info.st_ino))


def attachments_signature(folder: str | Path, path: str) -> int:
    """Part of a memory's signature, since its attachments are searched with it."""
    place = f"{folder}/{path[:-3]}.files"
    try:
        if not stat.S_ISDIR(os.lstat(place).st_mode):
            return 0
        names = sorted(name for name in os.listdir(place) if name[0] != ".")
        return hash(tuple(signature(os.lstat(f"{place}/{name}")) for name in names))
    except OSError:
        return 0


def scan(folder: Path, under: str = "", *, everything: bool = False) -> Scan:
    """Scan the vault, or one file or folder in it. `everything` takes in files other than Markdown."""
    if not under:
        return _walk(str(folder), None, everything=everything)
    try:
        if not is_inside(under) or not files.stat_inside(folder, under.rpartition("/")[0] or "."):
            return Scan()
    except OSError:
        return Scan()  # A folder above it is a link or unreadable, which a scan of that folder reports.
    found = _walk(str(folder), [under], everything=everything)
    if under in found.files:
        found.files[under] ^= attachments_signature(folder, under)
    return found


def _walk(top: str, start: list[str] | None, *, everything: bool) -> Scan:
    """From these paths down, or from the top. Dot-paths are not part of a vault."""
    found = Scan()
    pending = [("", start)]
    with_attachments = set()
    while pending:
        prefix, names = pending.pop()
        try:
            names = names or os.listdir(f"{top}/{prefix}")
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                found.skipped[prefix.rstrip("/")] = files.cause(error)
            continue
        for name in names:
            if name[0] == ".":
                continue
            path = prefix + name
            try:
                info = os.lstat(f"{top}/{path}")
            except OSError as error:
                if not isinstance(error, FileNotFoundError | NotADirectoryError):
                    found.skipped[path] = files.cause(error)
                continue
            if stat.S_ISREG(info.st_mode):
                if name.endswith(".md") and name.isprintable() and "\\" not in name:  # nearly all
                    found.files[path] = signature(info)
                    continue
                if not (everything or name.endswith(_MARKDOWN_SUFFIXES)):
                    continue
            reason = _unusable(name, info)
            if reason:
                found.skipped[path] = reason
            elif stat.S_ISDIR(info.st_mode):
                pending.append((path + "/", None))
                if name.endswith(".files"):
                    with_attachments.add(path.removesuffix(".files") + ".md")
            else:
                found.files[path] = signature(info)
    for path in with_attachments:
        if path in found.files:
            found.files[path] ^= attachments_signature(top, path)
    return found


def _unusable(name: str, info: os.stat_result) -> str | None:
    if not name.isprintable() and any(c < " " or "\ud800" <= c <= "\udfff" for c in name):
        return "its name is not UTF-8, or has a control character; rename it"
    if "\\" in name:
        return "its name has a backslash; rename it"
    if stat.S_ISREG(info.st_mode):
        return "rename it to end in .md" if name.endswith(_MISSPELT_SUFFIXES) else None
    if files.is_link(info):
        return "it is a symlink, and okf follows none in a vault"
    return None if stat.S_ISDIR(info.st_mode) else "it is not a regular file"
