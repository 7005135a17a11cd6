"""List a vault's files, each with a signature that changes whenever the file does."""

import os
import stat
from dataclasses import dataclass, field
from pathlib import Path

from okf.store import files
from okf.store.keys import is_inside


@dataclass
class Scan:
    """Markdown files by path, and the reason for each path that could not be taken."""

    files: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    everything: bool = False  # other files too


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
    """Scan everything, or one file or folder. Dot-paths are not part of a vault."""
    found = Scan(everything=everything)
    if not under:
        _walk(str(folder), "", found)
    elif is_inside(under):
        try:
            if files.stat_inside(folder, under.rpartition("/")[0] or "."):
                _walk(str(folder), "", found, [under])
            if under in found.files:
                found.files[under] ^= attachments_signature(folder, under)
        except OSError:
            pass  # A folder above it is a link or unreadable, which a scan of that folder reports.
    return found


def _walk(top: str, prefix: str, found: Scan, names: list[str] | None = None) -> None:
    pending, owners = [(prefix, names)], []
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
            if stat.S_ISREG(info.st_mode) and not (found.everything or name.endswith((".md", ".MD", ".Md"))):
                continue
            if reason := _unusable(name, info):
                found.skipped[path] = reason
            elif stat.S_ISDIR(info.st_mode):
                pending.append((path + "/", None))
                if name.endswith(".files"):
                    owners.append(path.removesuffix(".files") + ".md")
            else:
                found.files[path] = signature(info)
    for owner in found.files.keys() & owners if owners else ():
        found.files[owner] ^= attachments_signature(top, owner)


def _unusable(name: str, info: os.stat_result) -> str | None:
    if not name.isprintable() and any(c < " " or "\ud800" <= c <= "\udfff" for c in name):
        return "its name is not UTF-8, or has a control character; rename it"
    if "\\" in name:
        return "its name has a backslash; rename it"
    if stat.S_ISREG(info.st_mode):
        return "rename it to end in .md" if name.endswith((".MD", ".Md")) else None
    if files.is_link(info):
        return "it is a symlink, and okf follows none in a vault"
    return None if stat.S_ISDIR(info.st_mode) else "it is not a regular file"
