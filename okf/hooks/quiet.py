"""Tell at next to no cost that a hook has nothing to do.

A hook that has found nothing to do saves a stamp: the folders on which that depends, and a fingerprint of their files.
While the fingerprint holds, later hooks end at once. Importing `json`, `re` or `pathlib` would take longer than that.
"""

import os
import sys
import zlib

from okf.version import __version__

# With other values, the same project has another state folder and other settings.
SETTINGS = ("HOME", "OKF_STATE_DIR", "OKF_CONFIG", "XDG_STATE_HOME", "XDG_CONFIG_HOME")


def identity(project: str) -> bytes:
    """Return what two processes must agree on to answer a hook alike: okf's version, the project and the settings."""
    return os.fsencode("\t".join([__version__, project, *(os.environ.get(name, "") for name in SETTINGS)]))


def holds(project: str, event: str) -> bool:
    """Tell whether the event's stamp is saved, and no file has been added, changed or removed since it was taken."""
    try:
        with open(_stamp_file(project, event), "rb") as file:
            saved = file.read()
        return saved == stamp(project, [os.fsdecode(folder) for folder in saved.split(b"\0")[2:]])
    except OSError:
        return False


def stamp(project: str, folders: list[str]) -> bytes:
    """Take a stamp of the files in these folders. Take it before reading them, so that no change falls in between."""
    fingerprint = hash(tuple(map(_fingerprint, folders)))
    return b"\0".join([identity(project), str(fingerprint).encode(), *map(os.fsencode, folders)])


def save(project: str, event: str, taken: bytes) -> None:
    """Save a stamp for later hooks of the event. A half-written one does no harm, since it never holds."""
    path = _stamp_file(project, event)
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    with open(path, "wb") as file:
        file.write(taken)


def _fingerprint(top: str) -> int:
    """Return a number that changes whenever a file below a folder does, apart from hidden files."""
    facts = []
    pending = [top]
    while pending:
        try:
            entries = list(os.scandir(pending.pop()))
        except FileNotFoundError:
            continue
        for entry in entries:
            if entry.name[0] == ".":
                continue
            info = entry.stat(follow_symlinks=False)
            facts.append((info.st_mtime_ns, info.st_ctime_ns, info.st_size, info.st_ino))
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
    return hash(tuple(facts))


def _stamp_file(project: str, event: str) -> str:
    return os.path.join(_cache_folder(), "stamps", f"{event}-{zlib.crc32(identity(project)):08x}")


def _cache_folder() -> str:
    """Return okf's cache folder, as platformdirs would. Importing that takes longer than a whole hook."""
    if os.environ.get("OKF_CACHE_DIR"):
        folder = os.environ["OKF_CACHE_DIR"]
    elif sys.platform == "win32":
        folder = os.path.join(os.environ.get("LOCALAPPDATA", "~/AppData/Local"), "okf", "Cache")
    else:
        default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
        folder = os.path.join(os.environ.get("XDG_CACHE_HOME") or default, "okf")
    return os.path.expanduser(folder)
