"""The project's own files, as anchors and checks read them, and where each has been renamed to."""

import hashlib
import os
import stat
import time
from collections import Counter
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from okf import call
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import anchors
from okf.format.anchors import Anchor
from okf.format.text import decode, nfc, unix_lines
from okf.store import files, git, places
from okf.store.files import signature

# The project's own files, as anchors and checks read them. Nothing outside the project is ever opened.

_SETTLED_SECONDS = 2  # The coarsest file systems keep times to this.
_NOT_SOURCE = frozenset({".git", places.VAULT_FOLDER, "node_modules", ".venv", "venv", "__pycache__"})  # without git
_CACHED_TEXT = 2**20  # bytes
_witnesses: dict[tuple[Path, str], str] = {}  # for a folder or a glob, the file that was last found in it


class File(NamedTuple):
    """One state of a regular file. What is worked out from it may be remembered under it."""

    full: str
    version: int
    size: int


def relative(project: Path, path: str | os.PathLike[str]) -> str:
    """A path, absolute or from the project's root, in the form that is stored."""
    name = os.fspath(path).replace("\\", "/")
    full = None if "\0" in name else Path(os.path.realpath(project / name))
    if full is None or not full.is_relative_to(project):
        raise InvalidInput(f"{name!r} is outside the project. Name a file under {project}.")
    return full.relative_to(project).as_posix()


def find(project: Path, path: str) -> File | None:
    """None if the project has no such file."""
    return call.remembered(("file", project, path), lambda: _find(project, path))


def _find(project: Path, path: str) -> File | None:
    info = None
    inside = path
    if not (os.path.isabs(path) or ".." in path or "\\" in path or ":" in path):
        with suppress(OSError, ValueError):  # Most paths have no link on the way, and resolving links is slow.
            info = files.stat_inside(project, path)
    if info is None:
        with suppress(OSError, ValueError):
            inside = relative(project, path)
            info = files.stat_inside(project, inside)
    if info is None or not stat.S_ISREG(info.st_mode) or ".git" in inside.lower().split("/"):
        return None
    # A file that has just changed may change again with the same signature, so what is remembered must miss.
    is_settled = time.time() - info.st_ctime > _SETTLED_SECONDS
    return File(f"{project}/{inside}", signature(info) if is_settled else time.time_ns(), info.st_size)


def file_fingerprint(project: Path, path: str) -> str | None:
    """A hash that line ends do not change. None if the project has no such file, or it is not to be read."""
    file = readable(project, path)
    return _hash(file) if file else None


@lru_cache(maxsize=20_000)
def _hash(file: File) -> str | None:
    digest = hashlib.sha256()
    try:
        with open(file.full, "rb") as stream:
            while block := stream.read(2**20):
                digest.update(block.replace(b"\r", b""))
    except OSError:
        return None
    return "sha256:" + digest.hexdigest()[:16]


def fingerprint_of(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data.replace(b"\r", b"")).hexdigest()[:16]


def text(file: File) -> str | None:
    """With LF line ends. None if it is binary, too large or unreadable."""
    return _small_text(file) if file.size <= _CACHED_TEXT else _text(file)


def _text(file: File) -> str | None:
    try:
        return text_of(files.read(file.full)[0])
    except OSError:
        return None


_small_text = lru_cache(maxsize=16)(_text)


def text_of(data: bytes) -> str | None:
    decoded = unix_lines(decode(data).text)
    return None if "\0" in decoded else decoded


def listing(project: Path) -> list[str]:
    """The files that git has or would add, outside any vault. Some may have been deleted since."""
    return call.remembered(("listing", project), lambda: _listing(project))


def has_files(project: Path, pattern: str) -> bool:
    """Tell whether a folder or a glob covers any file."""
    witness = _witnesses.get((project, pattern))
    if witness and find(project, witness):
        return True
    witness = next((path for path in listing(project) if anchors.covers(pattern, path) and find(project, path)), None)
    if witness:
        _witnesses[project, pattern] = witness
    return witness is not None


def _listing(project: Path) -> list[str]:
    paths = git.names(project, "ls-files", "-z", "--cached", "--others", "--exclude-standard") or _walk(project)
    return sorted({path for path in paths if f"/{places.VAULT_FOLDER}/" not in f"/{path}"})


def _walk(project: Path) -> list[str]:
    paths = []
    for folder, folders, names in os.walk(project):
        folders[:] = [name for name in folders if name not in _NOT_SOURCE]
        paths += [Path(folder, name).relative_to(project).as_posix() for name in names]
    return paths


def readable(project: Path, path: str) -> File | None:
    """Find a file that okf may read on a memory's behalf. None if there is none, or git ignores it."""
    file = find(project, path)
    return file if file and not is_ignored(project, file.full) else None


def listed(project: Path, path: str) -> File | None:
    """Like `readable`, for a path from `listing`. That has no ignored file, so only a link needs the test."""
    file = find(project, path)
    return file if file is None or file.full == f"{project}/{path}" else readable(project, path)


def is_ignored(project: Path, full_path: str) -> bool:
    """Tell whether git leaves a file out. Such files often hold secrets, and a cloned memory may name one.

    The path has no link in it. A file in a repository of its own, such as a submodule, must pass in each repository.
    """
    path = Path(full_path)
    while repository := git.checkout_around(path.parent):
        top = repository.top
        folder = project if project.is_relative_to(top) and path.is_relative_to(project) else top
        if not _is_listed(folder, repository, path.relative_to(folder).as_posix()):
            return True
        if project not in top.parents:
            return False
        path = top
    return False


def _is_listed(folder: Path, repository: git.Checkout, name: str) -> bool:
    """Tell whether git has a file, or would add it. Where it lists nothing at all, it does not manage the folder."""
    index = None
    with suppress(OSError):
        index = signature(os.stat(repository.git_folder / "index"))
    try:
        tracked = _tracked(folder, index)
        if nfc(name) in tracked:
            return True
        untracked = call.remembered(("addable", folder), lambda: _names(folder, "--others", "--exclude-standard"))
    except (git.Failed, git.NoRepository) as error:
        call.warn(f"Every file counts as ignored, since git cannot say which are. {error}")
        return False
    return nfc(name) in untracked or not (tracked or untracked)


@lru_cache(maxsize=4)
def _tracked(folder: Path, index_signature: int | None) -> frozenset[str]:
    return _names(folder, "--cached")


def _names(folder: Path, *options: str) -> frozenset[str]:
    return frozenset(nfc(name).removesuffix("/") for name in git.split(git.run(folder, "ls-files", "-z", *options)))


def is_left_out(project: Path, path: str) -> bool:
    """Whether a sparse checkout omits a file or folder, which is then not gone."""
    place = git.checkout_around(project)
    if not place or not place.may_be_sparse():
        return False
    return any(row.startswith("S ") for row in git.names(project, "ls-files", "-tz", "--", path))


# Where a file or a folder of the project has gone.

_MOST_RENAMES = 10
_MOST_CANDIDATES = 2_000
_known: dict[tuple[Path, str], str] = {}  # Each is checked before it is used.


def follow_rename(project: Path, path: str, fingerprint: str = "") -> str | None:
    """The present path of a file that is no longer at `path`: by git's renames, or else by its content."""
    known = _known.get((project, path))
    if known and find(project, known):
        return known
    found = call.remembered(("renamed", project, path), lambda: _by_git(project, path))
    found = found or _by_content(project, path, fingerprint)
    if found:
        _known[project, path] = found
    return found


def after_renames(project: Path, anchor: Anchor) -> Anchor:
    """Return an anchor with the path that its file or folder has been renamed to, if it has been."""
    if find(project, anchor.path):
        return anchor
    renamed = None
    if anchor.kind != "area":
        renamed = follow_rename(project, anchor.path, anchor.hash if anchor.kind == "file" else "")
    folder = anchors.before_glob(anchor.path)
    if not renamed and not has_files(project, anchor.path):
        new_folder = _follow_folder(project, folder.rstrip("/") + "/") if folder else None
        inside = anchor.path.removeprefix(folder)
        renamed = new_folder + inside if new_folder and has_files(project, new_folder + inside) else None
    return anchor._replace(path=renamed or anchor.path)


def _follow_folder(project: Path, folder: str) -> str | None:
    """Find where git has seen most of a folder's files go. Both paths end in a slash."""
    return call.remembered(("renamed", project, folder), lambda: _by_git(project, folder))


def _by_git(project: Path, path: str) -> str | None:
    staged = call.remembered(("staged renames", project), lambda: _renames(project, "diff-index", "HEAD"))
    for _ in range(_MOST_RENAMES):
        renamed = _new_name(path, staged)
        if not renamed:
            commit = git.ask(project, "log", "-1", "--format=%H", "--no-renames", "--diff-filter=D", "--", path)
            renamed = _new_name(path, _renamed_by(project, commit)) if commit else None
        if not renamed or (os.path.isdir(project / renamed) if path.endswith("/") else find(project, renamed)):
            return renamed
        path = renamed
    return None


def _new_name(path: str, renames: dict[str, str]) -> str | None:
    if not path.endswith("/"):
        return renames.get(path)
    moved = {old.removeprefix(path): new for old, new in renames.items() if old.startswith(path)}
    folders = Counter(new.removesuffix(inside) for inside, new in moved.items() if new.endswith(f"/{inside}"))
    return next((folder for folder, count in folders.most_common(1) if 2 * count > len(moved)), None)


def _renamed_by(project: Path, commit: str) -> dict[str, str]:
    return call.remembered(
        ("renames", project, commit), lambda: _renames(project, "diff-tree", "-r", f"{commit}^", commit)
    )


def _renames(project: Path, command: str, *arguments: str) -> dict[str, str]:
    rows = git.names(project, command, "-z", "-M", "--diff-filter=R", "--name-status", "--relative", *arguments)
    return dict(zip(rows[1::3], rows[2::3], strict=True))


def _by_content(project: Path, path: str, fingerprint: str) -> str | None:
    """For a move that git has not been told of, and for a clone without its history."""
    untracked = call.remembered(
        ("untracked", project), lambda: git.names(project, "ls-files", "-z", "--others", "--exclude-standard")
    )
    name = PurePosixPath(path)
    is_uncommitted = path in listing(project)  # Git still has it, so its successor is a file that git lacks.
    candidates = untracked if is_uncommitted else listing(project)
    alike = [other for other in candidates if other.endswith(name.suffix)][:_MOST_CANDIDATES]
    same = [other for other in alike if fingerprint and file_fingerprint(project, other) == fingerprint]
    if not same and is_uncommitted:
        same = [other for other in alike if PurePosixPath(other).name == name.name]
    return same[0] if len(same) == 1 else None
