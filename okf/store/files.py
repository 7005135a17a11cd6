"""Read, write and list a vault's files: never through a symlink, and never half-written."""

import errno
import json
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from okf.debug import suppress
from okf.errors import StorageError, printable
from okf.format.document import MAX_FILE
from okf.store.keys import is_inside

T = TypeVar("T")

_READ_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
_RETRY_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_INVALID_NAME = 123  # Windows, for a name with such characters as *
_JUNCTION = 0xA0000003  # Windows' IO_REPARSE_TAG_MOUNT_POINT
_REMEDIES = {
    errno.ENOSPC: "Free some space and try again",
    errno.EDQUOT: "Free some space and try again",
    errno.EACCES: "Check its permissions, and that no other program holds it open",
    errno.EPERM: "Check its permissions, and that no other program holds it open",
    errno.EROFS: "Work in a writable copy",
    errno.ELOOP: "Replace the link with a real file or folder",
    errno.EFBIG: "Make it smaller",
    errno.EADDRINUSE: "Choose another port",
    errno.EADDRNOTAVAIL: "Choose an address of this machine",
}


def cause(error: OSError) -> str:
    """Return an OSError's description in a form that can follow a colon."""
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:]


@contextmanager
def explained(action: str, path: str | Path) -> Iterator[None]:
    """Turn an OSError in the block into a `StorageError` that names the action, the path and a remedy."""
    try:
        yield
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "Check the path and try again")
        raise StorageError(f"Cannot {action} {printable(str(path))}: {cause(error)}. {remedy}.") from error


def is_link(info: os.stat_result) -> bool:
    """Tell whether a status is that of a symlink or a Windows junction."""
    return stat.S_ISLNK(info.st_mode) or getattr(info, "st_reparse_tag", 0) == _JUNCTION


def stat_inside(folder: Path, path: str) -> os.stat_result | None:
    """Return the status of `path` under `folder`, or None if it is absent. Raise OSError if any part is a link."""
    current = str(folder)
    info = None
    for part in path.split("/"):
        current = f"{current}/{part}"
        try:
            info = os.lstat(current)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            if getattr(error, "winerror", None) == _INVALID_NAME:
                return None
            raise
        if sys.platform == "win32" and stat.S_ISCHR(info.st_mode):  # `nul.md` names a device, in every folder.
            return None
        if is_link(info):
            raise OSError(errno.ELOOP, f"{printable(part)} is a symlink, and okf follows none in a vault")
    return info


def is_folder(folder: Path, path: str) -> bool:
    """Tell whether `path` under `folder` is a folder. Raise OSError if any part is a link."""
    info = stat_inside(folder, path)
    return info is not None and stat.S_ISDIR(info.st_mode)


def read(path: str | Path, limit: int = MAX_FILE) -> tuple[bytes, os.stat_result]:
    """Return the bytes of a regular file, and its status from just before they were read."""
    descriptor = os.open(path, os.O_RDONLY | _READ_FLAGS)
    try:
        info = os.fstat(descriptor)
        if not stat.S_ISREG(info.st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        if info.st_size > limit:
            raise OSError(errno.EFBIG, f"it is larger than the limit of {limit >> 20} MB")
        with open(descriptor, "rb", buffering=0, closefd=False) as file:
            return file.readall(), info
    finally:
        os.close(descriptor)


def read_inside(folder: Path, path: str) -> bytes | None:
    """Return the bytes of `path` under `folder`, or None if it is absent."""
    with explained("read", f"{folder}/{path}"), suppress(FileNotFoundError):
        if stat_inside(folder, path):
            return read(f"{folder}/{path}")[0]
    return None


def stage(target: Path, data: bytes, name: int | str = 0, *, durable: bool = True, private: bool = False) -> Path:
    """Write a temporary file beside `target`, and return its path. Writers that share no lock need different names."""
    temporary = staging_path(target, name)
    make_folder(target.parent)
    with suppress(FileNotFoundError):
        os.unlink(temporary)
    mode = 0o600 if private else 0o666
    try:
        with open(temporary, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            file.write(data)
            file.flush()
            if not private:
                with suppress(OSError):
                    os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
            if durable:
                sync(file.fileno())
    except BaseException:
        discard(temporary)
        raise
    return temporary


def staging_path(target: Path, name: int | str) -> Path:
    """Return the path of the temporary file that `stage` writes for `target`."""
    return target.with_name(f".okf-{name}.tmp")


def replace(source: Path, target: Path) -> None:
    """Rename a file over another, and retry while that is refused."""
    _with_retries(lambda: os.replace(source, target))


def delete(path: Path) -> None:
    """Delete a file if it exists, and retry while that is refused."""
    _with_retries(lambda: path.unlink(missing_ok=True))


def _with_retries(action: Callable[[], None]) -> None:
    """Run `action`, and retry it after a PermissionError.

    Windows refuses to rename or delete a file while a reader, an indexer or a virus scanner has it open.
    """
    for pause in _RETRY_PAUSES:
        with suppress(PermissionError):
            action()
            return
        time.sleep(pause)
    action()


def write(target: Path, data: bytes, *, durable: bool = True, private: bool = False) -> None:
    """Replace a file atomically, which needs no lock. A write that is not `durable` may be lost in a power cut."""
    temporary = stage(target, data, f"{os.getpid()}-{threading.get_native_id()}", durable=durable, private=private)
    try:
        replace(temporary, target)
    except BaseException:
        discard(temporary)
        raise
    if durable:
        sync_folder(target.parent)


def discard(path: Path) -> None:
    """Delete a file, and ignore any failure."""
    with suppress(OSError):
        os.unlink(path)


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """Make a folder and any missing parents, and wait until each is on disk."""
    if not os.path.isdir(folder):
        make_folder(folder.parent, mode)
        folder.mkdir(mode, exist_ok=True)
        sync_folder(folder.parent)


def make_private_folder(folder: Path) -> None:
    """Make a folder that only its owner can read, since the state and the cache hold memories' text."""
    make_folder(folder, 0o700)


def prune(folder: Path, top: Path) -> None:
    """Remove `folder` and its parents below `top` while they are empty, as git does."""
    while folder != top:
        try:
            folder.rmdir()
        except FileNotFoundError:
            pass
        except OSError:
            return
        folder = folder.parent


def sync(descriptor: int) -> None:
    """Wait until an open file's data is on disk."""
    if sys.platform == "darwin":  # There, fsync leaves the data in the drive's own cache.
        import fcntl

        with suppress(OSError):  # Some file systems offer only fsync.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_file(path: Path) -> None:
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def sync_folder(folder: Path) -> None:
    """Wait until a folder's entries are on disk, where the system can do that."""
    with suppress(OSError):  # Windows and some network file systems cannot do this.
        sync_file(folder)


# Caches. Each is a JSON file that can be rebuilt, so no fault in reading or writing one is an error.


def load_cache(path: Path, build: Callable[[Any], T]) -> T | None:
    """Read a cache file, and return what `build` makes of its JSON. Return None if it is absent or damaged."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        return build(json.loads(path.read_bytes()))
    return None


def save_cache(path: Path, value: Any) -> None:
    """Write a cache file if that is possible. The file is replaced atomically, so no lock is needed."""
    with suppress(OSError):
        make_private_folder(path.parent)
        write(path, json.dumps(value).encode(), durable=False)


# Listing a vault's files

_MISSPELT_SUFFIXES = (".MD", ".Md")
_MARKDOWN_SUFFIXES = (".md", *_MISSPELT_SUFFIXES)


@dataclass
class Scan:
    """The result of `scan`: each file's signature by its path, and the reason for each path that was skipped."""

    files: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def signature(info: os.stat_result) -> int:
    """Return a number that changes whenever the file does."""
    return hash((info.st_mtime_ns, info.st_ctime_ns, info.st_size, info.st_ino))


def attachments_signature(folder: str | Path, path: str) -> int:
    """Return a signature of a memory's attachments. It is part of the memory's, since they are searched together."""
    place = f"{folder}/{path[:-3]}.files"
    try:
        if not stat.S_ISDIR(os.lstat(place).st_mode):
            return 0
        names = sorted(name for name in os.listdir(place) if name[0] != ".")
        return hash(tuple(signature(os.lstat(f"{place}/{name}")) for name in names))
    except OSError:
        return 0


def scan(folder: Path, under: str = "", *, everything: bool = False) -> Scan:
    """List the vault's Markdown files, or those at or below `under`. With `everything`, list other files too."""
    if not under:
        return _walk(str(folder), None, everything=everything)
    try:
        if not is_inside(under) or not stat_inside(folder, under.rpartition("/")[0] or "."):
            return Scan()
    except OSError:
        return Scan()  # A folder above it is a link or unreadable, which a scan of that folder reports.
    found = _walk(str(folder), [under], everything=everything)
    if under in found.files:
        found.files[under] ^= attachments_signature(folder, under)
    return found


def _walk(top: str, start: list[str] | None, *, everything: bool) -> Scan:
    """List the files at or below the `start` paths, or all of `top`. Names that start with a dot are passed over."""
    found = Scan()
    pending = [("", start)]
    with_attachments = set()
    while pending:
        prefix, names = pending.pop()
        try:
            names = names or os.listdir(f"{top}/{prefix}")
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                found.skipped[prefix.rstrip("/")] = cause(error)
            continue
        for name in names:
            if name[0] == ".":
                continue
            path = prefix + name
            try:
                info = os.lstat(f"{top}/{path}")
            except OSError as error:
                if not isinstance(error, FileNotFoundError | NotADirectoryError):
                    found.skipped[path] = cause(error)
                continue
            if stat.S_ISREG(info.st_mode):
                if name.endswith(".md") and name.isprintable() and "\\" not in name:  # the usual case
                    found.files[path] = signature(info)
                    continue
                if not (everything or name.endswith(_MARKDOWN_SUFFIXES)):
                    continue
            reason = _reason_to_skip(name, info)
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


def _reason_to_skip(name: str, info: os.stat_result) -> str | None:
    """Return why a scan must skip this file or folder, or None if it need not."""
    if not name.isprintable() and any(c < " " or "\ud800" <= c <= "\udfff" for c in name):
        return "its name is not UTF-8, or has a control character; rename it"
    if "\\" in name:
        return "its name has a backslash; rename it"
    if stat.S_ISREG(info.st_mode):
        return "rename it to end in .md" if name.endswith(_MISSPELT_SUFFIXES) else None
    if is_link(info):
        return "it is a symlink, and okf follows none in a vault"
    return None if stat.S_ISDIR(info.st_mode) else "it is not a regular file"
