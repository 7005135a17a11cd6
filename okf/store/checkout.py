"""Where a folder stands in git, read from git's own files, since starting git would double the time of a command."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from okf.store import files, git


class Checkout(NamedTuple):
    top: Path
    git_folder: Path  # this checkout's own
    common_folder: Path  # the one that all worktrees of the repository share

    @property
    def worktree(self) -> str | None:
        """The name of a linked worktree; None for the main one."""
        return None if self.git_folder == self.common_folder else self.git_folder.name

    @property
    def main(self) -> Path:
        """What stands for the whole repository: its main checkout if it has a plain one, else git's folder."""
        is_plain = self.common_folder.name == ".git" and (self.worktree or self.common_folder.parent == self.top)
        return self.common_folder.parent if is_plain else self.common_folder

    def branch(self) -> str:
        """Each detached worktree counts as a branch of its own."""
        head = _line(self.git_folder / "HEAD")
        detached = f"(detached {self.worktree})" if self.worktree else "(detached)"
        if head == "ref: refs/heads/.invalid":  # The references are in a reftable.
            return git.head(self.top).branch or detached
        if head.startswith("ref: "):
            return head.removeprefix("ref: refs/heads/")
        for folder in ("rebase-merge", "rebase-apply"):  # A rebase detaches HEAD until it ends.
            rebased = _line(self.git_folder / folder / "head-name")
            if rebased.startswith("refs/heads/"):
                return rebased.removeprefix("refs/heads/")
        return detached

    def default_branches(self) -> tuple[str, ...]:
        """Return the name of the default branch, as the clone recorded it; failing that, the usual names."""
        if os.path.isdir(f"{self.common_folder}/reftable"):
            head = git.ask(self.top, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD") or ""
        else:
            head = _line(self.common_folder / "refs/remotes/origin/HEAD")
        name = head.partition("refs/remotes/origin/")[2]
        return (name,) if name else ("main", "master")

    def siblings(self) -> list["Checkout"]:
        """The repository's other checkouts that are still there."""
        tops = [self.common_folder.parent] if self.common_folder.name == ".git" else []
        with suppress(OSError):
            for name in sorted(os.listdir(self.common_folder / "worktrees")):
                own_folder = self.common_folder / "worktrees" / name
                tops.append(_real(own_folder / _line(own_folder / "gitdir")).parent)
        found = (around(top) for top in tops if top != self.top and os.path.exists(top / ".git"))
        return [other for other in found if other and other.common_folder == self.common_folder]

    def may_be_sparse(self) -> bool:
        return os.path.exists(self.git_folder / "info" / "sparse-checkout")


def around(folder: Path) -> Checkout | None:
    """Git refuses to check out a path named `.git`, so nothing that a clone brings is read here."""
    top = str(folder)  # Every call asks this, and joining a `Path` takes longer than asking the disk.
    while True:
        marker = os.path.join(top, ".git")
        if os.access(marker, os.F_OK):
            if os.path.exists(f"{marker}/HEAD"):
                return _plain(top, os.lstat(marker).st_ino)
            if os.path.isfile(marker):
                return _linked(Path(marker))
        above = os.path.dirname(top)
        if above == top:
            return None
        top = above


@lru_cache(maxsize=16)
def _plain(top: str, inode: int) -> Checkout:
    """The inode is that of `.git`, which may be a link, and tells when it was replaced."""
    real = _real(Path(top, ".git"))
    return Checkout(Path(top), real, real)


def same_project_in(folder: Path, project: Path) -> Path | None:
    """Where `project` is in the checkout that holds `folder`, if that is a checkout of the same repository."""
    own = around(project)
    other = around(_real(folder))
    if not own or not other or own.common_folder != other.common_folder:
        return None
    return other.top / project.relative_to(own.top)


def has_other_checkouts(project: Path) -> bool:
    own = around(project)
    return own is not None and os.path.isdir(f"{own.common_folder}/worktrees")


def _linked(marker: Path) -> Checkout | None:
    """A worktree or a submodule, whose `.git` is a file that names git's folder."""
    named = re.fullmatch("gitdir: (.+)", _line(marker))
    if not named:
        return None
    git_folder = _real(marker.parent / named[1])
    if not os.path.isdir(git_folder):
        return None
    if git_folder.parent.name != "worktrees" or not os.path.exists(git_folder / "commondir"):
        return Checkout(marker.parent, git_folder, git_folder)
    # A copy of a worktree, or an archive, can name a worktree that it is not. Git's folder says which is the real one.
    registered = _real(git_folder / _line(git_folder / "gitdir"))
    if registered != _real(marker) and os.path.exists(registered):
        return None
    return Checkout(marker.parent, git_folder, git_folder.parent.parent)


def _line(path: Path) -> str:
    try:
        data, _ = files.read(path, limit=2**16)
        return os.fsdecode(data).partition("\n")[0].strip()
    except (OSError, UnicodeError):
        return ""


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
