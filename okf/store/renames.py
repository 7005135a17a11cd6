"""Where a file or a folder of the project has gone."""

import os
from collections import Counter
from pathlib import Path, PurePosixPath

from okf import call
from okf.format import anchors
from okf.format.anchors import Anchor
from okf.store import code, git

_MOST_RENAMES = 10
_MOST_CANDIDATES = 2_000
_known: dict[tuple[Path, str], str] = {}  # Each is checked before it is used.


def follow(project: Path, path: str, fingerprint: str = "") -> str | None:
    """The present path of a file that is no longer at `path`: by git's renames, or else by its content."""
    known = _known.get((project, path))
    if known and code.find(project, known):
        return known
    found = call.remembered(("renamed", project, path), lambda: _by_git(project, path))
    found = found or _by_content(project, path, fingerprint)
    if found:
        _known[project, path] = found
    return found


def followed(project: Path, anchor: Anchor) -> Anchor:
    """Return an anchor with the path that its file or folder has been renamed to, if it has been."""
    if code.find(project, anchor.path):
        return anchor
    renamed = None
    if anchor.kind != "area":
        renamed = follow(project, anchor.path, anchor.hash if anchor.kind == "file" else "")
    folder = anchors.before_glob(anchor.path)
    if not renamed and not code.has_files(project, anchor.path):
        new_folder = _follow_folder(project, folder.rstrip("/") + "/") if folder else None
        inside = anchor.path.removeprefix(folder)
        renamed = new_folder + inside if new_folder and code.has_files(project, new_folder + inside) else None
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
        if not renamed or (os.path.isdir(project / renamed) if path.endswith("/") else code.find(project, renamed)):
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
    is_uncommitted = path in code.listing(project)  # Git still has it, so its successor is a file that git lacks.
    candidates = untracked if is_uncommitted else code.listing(project)
    alike = [other for other in candidates if other.endswith(name.suffix)][:_MOST_CANDIDATES]
    same = [other for other in alike if fingerprint and code.fingerprint(project, other) == fingerprint]
    if not same and is_uncommitted:
        same = [other for other in alike if PurePosixPath(other).name == name.name]
    return same[0] if len(same) == 1 else None
