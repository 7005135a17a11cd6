"""Read the project's own files for anchors and checks, and follow their renames.

Nothing outside the project is ever opened.
"""

import hashlib
import os
import posixpath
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

_SETTLED_SECONDS = 2  # The coarsest file systems keep times to this.
# The folders to skip in a project that git does not manage.
NOT_SOURCE = frozenset({".git", places.VAULT_FOLDER, "node_modules", ".venv", "venv", "__pycache__"})
_MAX_CACHED_TEXT = 2**20  # bytes
_last_match: dict[tuple[Path, str], str] = {}  # for a folder or a glob, the file that was last found in it


class File(NamedTuple):
    """One state of a regular file. It serves as the cache key for whatever is computed from the file's content."""

    full: str  # its absolute path
    version: int  # changes whenever the file does
    size: int


def relative(project: Path, path: str | os.PathLike[str]) -> str:
    """Convert a path, absolute or from the project's root, to the form that is stored. Refuse one that is outside."""
    name = os.fspath(path).replace("\\", "/")
    full = None if "\0" in name else Path(os.path.realpath(project / name))
    if full is None or not full.is_relative_to(project):
        raise InvalidInput(f"{name!r} is outside the project. Name a file under {project}.")
    return full.relative_to(project).as_posix()


def find(project: Path, path: str) -> File | None:
    """Return a regular file of the project, or None if it has no such file."""
    return call.remembered(("file", project, path), lambda: _find(project, path))


def _find(project: Path, path: str) -> File | None:
    """Look a file up on disk. A link must lead to a file inside the project, and nothing in `.git` counts."""
    try:
        inside, info = _locate(project, path)
    except (OSError, ValueError):
        return None
    if info is None or not stat.S_ISREG(info.st_mode) or ".git" in inside.lower().split("/"):
        return None
    # A file that has just changed may change again with the same signature, so it must miss every cache.
    is_settled = time.time() - info.st_ctime > _SETTLED_SECONDS
    return File(f"{project}/{inside}", signature(info) if is_settled else time.time_ns(), info.st_size)


def _locate(project: Path, path: str) -> tuple[str, os.stat_result | None]:
    """Return a path with its links resolved, and its status, which is None if nothing is there."""
    is_plain = posixpath.normpath(path) == path and not (path.startswith(("/", "..")) or "\\" in path or ":" in path)
    if is_plain:
        with suppress(OSError):  # It is raised for a link on the way. Most paths have none, and resolving is slow.
            return path, files.stat_inside(project, path)
    inside = relative(project, path)
    return inside, files.stat_inside(project, inside)


def file_fingerprint(project: Path, path: str) -> str | None:
    """Return a file's hash, which ignores line ends. Return None if there is no such file, or git ignores it."""
    file = readable(project, path)
    return _cached_fingerprint(file) if file else None


@lru_cache(maxsize=20_000)
def _cached_fingerprint(file: File) -> str | None:
    """Hash a file as `fingerprint_of` does, a block at a time. Return None if it cannot be read."""
    digest = hashlib.sha256()
    try:
        with open(file.full, "rb") as stream:
            while block := stream.read(2**20):
                digest.update(block.replace(b"\r", b""))
    except OSError:
        return None
    return "sha256:" + digest.hexdigest()[:16]


def fingerprint_of(data: bytes) -> str:
    """Return the hash of a file's bytes, without their carriage returns."""
    return "sha256:" + hashlib.sha256(data.replace(b"\r", b"")).hexdigest()[:16]


def text(file: File) -> str | None:
    """Return a file's text with LF line ends, or None if it is binary, too large or unreadable."""
    return _read_small_text(file) if file.size <= _MAX_CACHED_TEXT else _read_text(file)


def _read_text(file: File) -> str | None:
    """Read and decode a file, without the cache that `text` has for small ones."""
    try:
        return text_of(files.read(file.full)[0])
    except OSError:
        return None


_read_small_text = lru_cache(maxsize=16)(_read_text)


def text_of(data: bytes) -> str | None:
    """Decode a file's bytes to text with LF line ends. Return None for binary data."""
    decoded = unix_lines(decode(data).text)
    return None if "\0" in decoded else decoded


def listing(project: Path) -> list[str]:
    """List the files that git has or would add, outside any vault. Some may have been deleted since."""
    return call.remembered(("listing", project), lambda: _list_files(project))


def listing_for(project: Path, pattern: str) -> list[str]:
    """List the files as `listing` does, and also those of the submodules that a folder or a glob begins with."""
    paths = listing(project)
    for folder in submodules_at(project, pattern):
        if is_checked_out(project, folder):
            inside = listing_for(project / folder, pattern.removeprefix(f"{folder}/"))
            paths = [*paths, *(f"{folder}/{path}" for path in inside)]
    return paths


def submodules_at(project: Path, pattern: str) -> list[str]:
    """List the submodules that hold the folders with which a path or a glob begins, or that lie under them."""
    path = anchors.before_glob(pattern)

    def list_all() -> list[str]:
        checkout = git.checkout_around(project)
        if not checkout or not os.path.exists(checkout.top / ".gitmodules"):
            return []
        rows = git.names(project, "ls-files", "-z", "--stage")
        return [row.partition("\t")[2] for row in rows if row.startswith(git.SUBMODULE_MODE)]

    place = path.rstrip("/") + "/"
    folders = call.remembered(("submodules", project), list_all) if path else []
    return [folder for folder in folders if place.startswith(f"{folder}/") or f"{folder}/".startswith(place)]


def is_checked_out(project: Path, submodule: str) -> bool:
    """Tell whether a submodule's folder has its repository. A link in its place does not count."""
    folder = project / submodule
    return os.path.realpath(folder) == str(folder) and os.path.exists(folder / ".git")


def committed_files(project: Path, commit: str) -> dict[str, str]:
    """Map each regular file of a commit to its blob."""
    return call.remembered(
        ("committed files", project, commit),
        lambda: {entry.path: entry.blob for entry in git.tree(project, commit) if entry.is_regular},
    )


def has_files(project: Path, pattern: str) -> bool:
    """Tell whether a folder or a glob covers any file."""
    match = _last_match.get((project, pattern))
    if match and find(project, match):
        return True
    for path in listing_for(project, pattern):
        if anchors.covers(pattern, path) and find(project, path):
            _last_match[project, pattern] = path
            return True
    return False


def _list_files(project: Path) -> list[str]:
    """Ask git for the project's files, or walk the folder if git lists none."""
    paths = git.names(project, "ls-files", "-z", "--cached", "--others", "--exclude-standard") or _walk(project)
    return sorted({path for path in paths if not is_in_vault(path)})


def is_in_vault(path: str) -> bool:
    return f"/{places.VAULT_FOLDER}/" in f"/{path}"


def _walk(project: Path) -> list[str]:
    """List the files of a project that git does not manage, without the folders of dependencies and caches."""
    paths = []
    for folder, folders, names in os.walk(project):
        folders[:] = [name for name in folders if name not in NOT_SOURCE]
        paths += [Path(folder, name).relative_to(project).as_posix() for name in names]
    return paths


def readable(project: Path, path: str) -> File | None:
    """Find a file that okf may read on a memory's behalf. Return None if there is none, or git ignores it."""
    file = find(project, path)
    return file if file and not is_ignored(project, file.full) else None


def listed(project: Path, path: str) -> File | None:
    """Do as `readable` does, for a path from `listing`. That has no ignored file, so only a link needs the test."""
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
        if not _git_lists(folder, repository, path.relative_to(folder).as_posix()):
            return True
        if project not in top.parents:
            return False
        path = top
    return False


def _git_lists(folder: Path, repository: git.Checkout, name: str) -> bool:
    """Tell whether git has a file, or would add it. Where it lists nothing at all, it does not manage the folder."""
    index = None
    with suppress(OSError):
        index = signature(os.stat(repository.git_folder / "index"))
    try:
        tracked = _tracked_files(folder, index)
        if nfc(name) in tracked:
            return True
        untracked = call.remembered(("addable", folder), lambda: _ls_files(folder, "--others", "--exclude-standard"))
    except (git.Failed, git.NoRepository) as error:
        call.warn(f"Every file counts as ignored, since git cannot say which are. {error}")
        return False
    return nfc(name) in untracked or not (tracked or untracked)


@lru_cache(maxsize=4)
def _tracked_files(folder: Path, index_signature: int | None) -> frozenset[str]:
    """Return the files that git tracks in a folder.

    `index_signature` only ends the caching when git's index changes.
    """
    return _ls_files(folder, "--cached")


def _ls_files(folder: Path, *options: str) -> frozenset[str]:
    """Run `git ls-files` with these options, and return the paths in Unicode's composed form."""
    return frozenset(nfc(name).removesuffix("/") for name in git.split(git.run(folder, "ls-files", "-z", *options)))


def why_left_out(project: Path, pattern: str) -> str | None:
    """Say why this checkout lacks a file, a folder or a glob's files, if git still has them. They are then not gone."""
    path = anchors.before_glob(pattern)
    for folder in submodules_at(project, pattern):
        if not is_checked_out(project, folder):
            return f"the submodule {folder} is not checked out"
        if pattern.startswith(f"{folder}/"):
            return why_left_out(project / folder, pattern.removeprefix(f"{folder}/"))
    place = git.checkout_around(project)
    rows = git.names(project, "ls-files", "-tz", "--", path or ".") if place and place.may_be_sparse() else []
    return f"this sparse checkout leaves out {pattern}" if any(row.startswith("S ") for row in rows) else None


# Following renames

_MOST_RENAMES = 10
_MOST_CANDIDATES = 2_000
_found_renames: dict[tuple[Path, str], str] = {}  # new paths by old ones; each is checked before it is used


def follow_rename(project: Path, path: str, fingerprint: str = "") -> str | None:
    """Return the present path of a file that has left `path`. Try git's renames, and then the file's content."""
    known = _found_renames.get((project, path))
    if known and find(project, known):
        return known
    found = call.remembered(("renamed", project, path), lambda: _follow_git_renames(project, path))
    found = found or find_by_content(project, path, fingerprint)
    if found:
        _found_renames[project, path] = found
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
    return call.remembered(("renamed", project, folder), lambda: _follow_git_renames(project, folder))


def _follow_git_renames(project: Path, path: str) -> str | None:
    """Follow a file or a folder through staged and committed renames, until it reaches a path that exists."""
    staged = call.remembered(("staged renames", project), lambda: _diff_renames(project, "diff-index", "HEAD"))
    for _ in range(_MOST_RENAMES):
        renamed = apply_renames(path, staged)
        if not renamed:
            commit = git.ask(project, "log", "-1", "--format=%H", "--no-renames", "--diff-filter=D", "--", path)
            renamed = apply_renames(path, _renames_in_commit(project, commit)) if commit else None
        if not renamed:
            return None
        exists = os.path.isdir(project / renamed) if path.endswith("/") else find(project, renamed)
        if exists:
            return renamed
        path = renamed
    return None


def apply_renames(path: str, renames: dict[str, str]) -> str | None:
    """Apply one set of renames to a path. A folder counts as renamed if most of its moved files went to one place."""
    if not path.endswith("/"):
        return renames.get(path)
    moved = {old.removeprefix(path): new for old, new in renames.items() if old.startswith(path)}
    folders = Counter(new.removesuffix(inside) for inside, new in moved.items() if new.endswith(f"/{inside}"))
    if not folders:
        return None
    folder, count = folders.most_common(1)[0]
    return folder if 2 * count > len(moved) else None


def _renames_in_commit(project: Path, commit: str) -> dict[str, str]:
    """Map the old path of each file that a commit renamed to its new path."""
    return call.remembered(
        ("renames", project, commit), lambda: _diff_renames(project, "diff-tree", "-r", f"{commit}^", commit)
    )


def _diff_renames(project: Path, command: str, *arguments: str) -> dict[str, str]:
    """Run one of git's diff commands, and map the old path of each renamed file to its new path."""
    rows = git.names(project, command, "-z", "-M", "--diff-filter=R", "--name-status", "--relative", *arguments)
    return dict(zip(rows[1::3], rows[2::3], strict=True))


def find_by_content(project: Path, path: str, fingerprint: str) -> str | None:
    """Find the one file with a missing file's content. If the move is uncommitted, the same name will do.

    This covers a move that git has not been told of, and a clone without its history.
    """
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
