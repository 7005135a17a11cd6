"""Git's merge driver for memories. Git starts a process for each file, so this module imports little."""

import os
import sys
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

from okf.errors import printable
from okf.format import markers
from okf.format.document import Document
from okf.merge.lines import Undone
from okf.merge.memory import continues, is_text, keep_apart, merge
from okf.store import git

_ANY_COMMIT = ("--all", "FETCH_HEAD", "MERGE_HEAD")


# What git's history says about the three versions. Git itself tells a driver only the result's path.


@dataclass(frozen=True)
class Lineage:
    """What history says about the sides of a merge.

    A side is renamed if git may have paired it with a file of another name, by likeness alone.
    """

    ours_renamed: bool
    theirs_renamed: bool
    undone: Undone


UNKNOWN = Lineage(ours_renamed=False, theirs_renamed=False, undone=Undone())


class _Origin(NamedTuple):
    commit: str
    path: str


def trace_lineage(folder: Path, vault: str, path: str, *, base: str, ours: str, theirs: str) -> Lineage:
    """Find the lineage of three versions.

    `base`, `ours` and `theirs` name blobs, and `vault` and `path` are relative to `folder`.
    """

    def origin(blob: str, *likely: str) -> _Origin | None:
        # Its own side's commits come first, since after a squash the other side's hold the same blob.
        for commits, under in product((likely, _ANY_COMMIT), (path, vault)):
            found = _find_blob(folder, blob, commits, under)
            if found:
                return found
        return None

    def is_in_place(found: _Origin | None) -> bool:
        # A version that no commit holds, such as a patch's, has the path that the base had.
        return found.path == path if found else _find_blob(folder, base, _ANY_COMMIT, path) is not None

    mine = origin(ours, "HEAD")
    other = origin(theirs, *_ANY_COMMIT, "^HEAD")
    undone = Undone()
    if mine and other:
        undone = _reverted_lines(folder, mine.commit, other.commit, [mine.path, other.path])
    # The side that renamed the file has the result's path, and the other side still has the old one.
    return Lineage(ours_renamed=not is_in_place(other), theirs_renamed=not is_in_place(mine), undone=undone)


def lineage_of_last_merge(folder: Path, path: str) -> Lineage:
    """Find the lineage of a file's last merge, for a conflict that was committed with its markers."""
    parents = (git.ask(folder, *git.LOG, "-1", "--merges", "--format=%P", "HEAD", "--", path) or "").split()
    if len(parents) != 2:
        return UNKNOWN
    return Lineage(
        ours_renamed=False, theirs_renamed=False, undone=_reverted_lines(folder, parents[0], parents[1], [path])
    )


def _reverted_lines(folder: Path, ours: str, theirs: str, paths: list[str]) -> Undone:
    """Return, for each of two commits, the lines that its own history both added to these files and removed."""

    def undone(commits: str) -> frozenset[str]:
        added, removed = git.patch_lines(folder, "-m", "--find-renames", commits, "--", *paths)
        return frozenset(map(str.rstrip, added)).intersection(map(str.rstrip, removed))

    return Undone(ours=undone(f"{theirs}..{ours}"), theirs=undone(f"{ours}..{theirs}"))


def _find_blob(folder: Path, blob: str, commits: tuple[str, ...], under: str) -> _Origin | None:
    """Return the newest of these commits that wrote or replaced a blob, with the blob's path in it."""
    options = ("-1", "-m", "-z", "--no-renames", "--name-only", "--format=%H", f"--find-object={blob}")
    found = git.names(folder, *git.LOG, *options, *commits, "--", under)
    return _Origin(found[0], found[1].removeprefix("\n")) if len(found) > 1 else None


# The driver

# Python exits with 1 when it cannot import okf, so the registered command needs another status for a conflict.
CONFLICT_STATUS = 10

CHOOSE = "the two sides' changes bear on each other; choose between the markers"
NOT_TEXT = "not UTF-8 text, so nothing of the other side was merged; merge it by hand"
TWO_MEMORIES = "git paired it with a memory of another key, and they may be two; put each text under its own key"


class Merged(NamedTuple):
    data: bytes
    problem: str | None  # what a person has to decide


def run(base: str, ours: str, theirs: str, path: str, marker_size: str | int | None = None) -> int:
    """Merge git's three temporary files into `ours`, and give the exit status.

    The command that release 0.1.0 registered gives no marker size, and takes 1 for a conflict.
    """
    size = int(marker_size or markers.DEFAULT_SIZE)
    try:
        clean = _merge_files(base, ours, theirs, path.replace("\\", "/"), size)
    except Exception as error:  # Whatever failed, git would otherwise leave our side alone in the file, unmarked.
        print(printable(f"okf: {path}: {error!r}; git merges it by line instead"), file=sys.stderr)
        # The labels are not okf's own, so that `okf resolve` knows that okf has yet to try.
        labels = ("-L", "current", "-L", "base", "-L", "other")
        clean = git.ask(Path(), "merge-file", f"--marker-size={size}", *labels, "--", ours, base, theirs) is not None
    if clean:
        return 0
    return 1 if marker_size is None else CONFLICT_STATUS


def marker_style(folder: Path, size: int) -> markers.Style:
    """Return the style of conflict markers that git's config asks for."""
    return markers.Style(size, with_base=git.setting(folder, "merge.conflictStyle") in ("diff3", "zdiff3"))


def merge_versions(
    path: str, base: bytes | None, ours: bytes, theirs: bytes, history: Lineage, style: markers.Style
) -> Merged:
    """Merge three versions by the rules that the driver and `okf resolve` share. `path` is relative to the vault."""
    renamed = []
    if history.ours_renamed:
        renamed.append(ours)
    if history.theirs_renamed:
        renamed.append(theirs)
    if base and not all(continues(base, side) for side in renamed):
        data = keep_apart(base, ours, theirs, style)
        problem = TWO_MEMORIES
    else:
        data, clean = merge(path, base, ours, theirs, undone=history.undone, style=style)
        if clean:
            return Merged(data, None)
        problem = CHOOSE
    all_text = all(is_text(Document.parse(version)) for version in (base or b"", ours, theirs))
    return Merged(data, problem if all_text else NOT_TEXT)


def _merge_files(base: str, ours: str, theirs: str, path: str, marker_size: int) -> bool:
    """Merge git's three temporary files into `ours`, and tell whether the merge was clean."""
    top = Path()  # Git runs a driver at the top of the working tree.
    above, vault_name, inside = path.rpartition(".memory/")
    history = UNKNOWN
    blobs = git.ask(top, "hash-object", "--no-filters", "--", base, ours, theirs)
    if blobs and git.is_repository(top):
        old, mine, other = blobs.split()
        history = trace_lineage(top, above + vault_name or ".", path, base=old, ours=mine, theirs=other)
    versions = Path(base).read_bytes() or None, Path(ours).read_bytes(), Path(theirs).read_bytes()
    merged = merge_versions(inside, *versions, history, marker_style(top, marker_size))
    if merged.problem not in (None, CHOOSE):
        print(printable(f"okf: {path}: {merged.problem}"), file=sys.stderr)
    _replace_atomically(Path(ours), merged.data)
    return merged.problem is None


def _replace_atomically(target: Path, data: bytes) -> None:
    """Write a file whole or not at all, since git's own merge needs our side intact if this one fails."""
    temporary = target.with_name(target.name + ".okf")
    try:
        temporary.write_bytes(data)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
