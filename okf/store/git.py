"""Run git, and ask where a folder stands in it. okf never commits or pushes."""

import io
import os
import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from okf import call
from okf.debug import suppress
from okf.errors import InvalidInput, StorageError
from okf.format import dates
from okf.store import files

# Running git, and questions about a repository as a whole. okf never commits or pushes.

# A clone can hold a bare repository whose config names programs to run.
_GUARDS = ["-c", "safe.bareRepository=explicit", "-c", "core.fsmonitor=false", "-c", "log.showSignature=false"]
# Git sets these for its hooks. They are relative to the hook's own folder, and mislead a git that runs in another.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX")
_LOG_FORMAT = "--format=%x01%at %h %s"
_TIMEOUT = 60  # seconds
SHALLOW = "This clone's history is cut (it is shallow). Fetch the rest with `git fetch --unshallow`."


class Failed(StorageError):
    """Git is missing, or it refused."""


class NoRepository(InvalidInput):
    """The folder is in no git repository."""


class Head(NamedTuple):
    branch: str | None
    commit: str | None


class Commit(NamedTuple):
    line: str  # its hash and subject
    written: int  # seconds since the epoch
    paths: list[str]  # those that it changed, from the project's folder


def run(folder: Path, *arguments: str, given: bytes = b"", index: str | None = None) -> bytes:
    """Git's output. `index` names an index file other than the usual one."""
    import subprocess  # Most reads never start git.

    command = ["git", "--literal-pathspecs", "--no-optional-locks", *_GUARDS, "-C", str(folder), *arguments]
    environment = _environment(folder)
    if index:
        environment["GIT_INDEX_FILE"] = index
    try:
        done = subprocess.run(command, input=given, capture_output=True, timeout=_TIMEOUT, env=environment)
    except FileNotFoundError:
        raise Failed("Git is not installed, or is not on the PATH. Install it, and try again.") from None
    except subprocess.TimeoutExpired:
        raise Failed(f"`git {arguments[0]}` gave no answer in {_TIMEOUT} s. Try again.") from None
    except (OSError, ValueError) as error:
        raise Failed(f"Git could not be started ({error}). Check that `git --version` works.") from None
    if done.returncode:
        raise _failure(folder, arguments[0], _readable(done.stderr))
    return done.stdout


def _readable(output: bytes) -> str:
    """Git passes on names and subjects in whatever encoding they have, and this text is shown or stored."""
    return output.decode(errors="replace")


def _environment(folder: Path) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    environment["LC_ALL"] = "C"  # Its messages are read below.
    git_folder = os.environ.get("GIT_DIR")
    work_tree = os.environ.get("GIT_WORK_TREE")
    # Both together may be deliberate: a repository that is kept apart from its files.
    if git_folder and work_tree and _belongs_to(folder, Path(os.path.realpath(work_tree))):
        environment["GIT_DIR"] = os.path.abspath(git_folder)
        environment["GIT_WORK_TREE"] = os.path.abspath(work_tree)
    return environment


def _belongs_to(folder: Path, work_tree: Path) -> bool:
    """Whether the folder is in this work tree, and in no other repository inside it."""
    inside = [above for above in (folder, *folder.parents) if above.is_relative_to(work_tree)]
    return bool(inside) and not any(os.path.exists(above / ".git") for above in inside)


def _failure(folder: Path, command: str, message: str) -> Exception:
    if "dubious ownership" in message or "unsafe repository" in message:
        remedy = re.search(r"git config .*", message)
        return Failed(
            f"Git refuses {folder}, because another user owns it (dubious ownership). "
            f"If you trust it, run: {remedy[0] if remedy else 'git config --global --add safe.directory FOLDER'}"
        )
    if "not a git repository (or any" in message:
        return NoRepository(f"{folder} is not in a git repository. Run `git init` first.")
    lines = [line for line in message.splitlines() if line.startswith(("fatal:", "error:"))]
    cause = lines[0].partition(": ")[2] if lines else "it gave no reason"
    return Failed(f"`git {command}` failed in {folder}: {cause.rstrip('.')}.")


def ask(folder: Path, *arguments: str) -> str | None:
    """Git's answer, or None where git is absent or fails. For what is only good to know."""
    with suppress(Failed, NoRepository):
        return _readable(run(folder, *arguments)).strip()
    return None


def names(folder: Path, *arguments: str) -> list[str]:
    """Like `ask`, for a command that was given `-z`."""
    with suppress(Failed, NoRepository):
        return split(run(folder, *arguments))
    return []


def split(output: bytes) -> list[str]:
    """Paths keep their bytes, so that `join` can give them back to git."""
    return [name for name in output.decode(errors="surrogateescape").split("\0") if name]


def require(folder: Path) -> None:
    """Raise with the real cause unless git works here."""
    try:
        run(folder, "rev-parse", "--git-dir")
    except Failed:
        if not any(os.path.exists(above / ".git") for above in (folder, *folder.parents)):
            raise NoRepository(f"{folder} is not in a git repository. Install git, and run `git init`.") from None
        raise


def is_repository(folder: Path) -> bool:
    return ask(folder, "rev-parse", "--git-dir") is not None


def is_shallow(folder: Path) -> bool:
    return ask(folder, "rev-parse", "--is-shallow-repository") == "true"


def top(folder: Path) -> Path | None:
    """The root of the checkout."""
    found = ask(folder, "rev-parse", "--show-toplevel")
    return Path(os.path.realpath(found)) if found else None


def user(project: Path) -> str:
    """A server's account, else git's user. It goes into shared files, so it is never an e-mail address."""

    def look_up() -> str:
        folder = next(above for above in (project, *project.parents) if os.path.isdir(above))  # A write may make it.
        name = os.environ.get("GIT_AUTHOR_NAME") or ask(folder, "config", "user.name")
        name = name or ask(folder, "config", "user.email") or _login()
        without_address = re.sub(r"\s+[<(]?\S+@\S+", "", name).partition("@")[0]
        return " ".join(_readable(os.fsencode(without_address)).split()) or _login()

    return call.person() or call.remembered(("user", project), look_up)


def _login() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        import getpass

        return getpass.getuser()
    return "unknown"


def person(project: Path) -> str:
    """The actor for the person at the keyboard."""
    return f"human:{user(project).replace(' ', '-')}"


def current_head(project: Path) -> Head:
    return Head(
        ask(project, "symbolic-ref", "--short", "--quiet", "HEAD"),
        ask(project, "rev-parse", "--verify", "--quiet", "--short=12", "HEAD"),
    )


def commits_since(project: Path, commit: str, time: datetime | None) -> list[Commit]:
    """Newest first, and without merges: those after `commit`, or after `time` if git does not know it."""
    log = ("log", "-z", "--max-count=200", "--no-merges", "--no-renames", "--relative", "--name-only", _LOG_FORMAT)
    is_name = bool(re.fullmatch(r"[0-9a-f]{7,64}", commit))
    if is_name and ask(project, "merge-base", "--is-ancestor", commit, "HEAD") is not None:
        return _commits(ask(project, *log, f"{commit}..HEAD", "--"))
    # A rebase or a squash makes earlier commits anew. They keep their changes, and the time of their writing.
    output = ask(project, *log, "--cherry-pick", "--right-only", f"{commit}...HEAD", "--") if is_name else None
    if output is None and time:
        output = ask(project, *log, f"--since={time.isoformat()}")
    return [one for one in _commits(output) if not time or one.written >= time.timestamp()]


def _commits(output: str | None) -> list[Commit]:
    commits = []
    for record in (output or "").split("\x01")[1:]:
        header, *paths = record.split("\0")
        written, _, line = header.partition(" ")
        if written.isdigit():  # unless a subject had the separator in it
            commits.append(Commit(line[:120], int(written), [path.strip("\n") for path in paths if path.strip("\n")]))
    return commits


def commit_at(folder: Path, point: str) -> str | None:
    """The commit that a revision names, or the last one before a date. None if there was none by then."""
    require(folder)
    moment = dates.iso(point)
    if not moment:  # A tag may be called 2027.03.04.
        commit = ask(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{point}^{{commit}}")
        if commit or point == "HEAD":
            return commit
        moment = _date(folder, point)
    commit = ask(folder, "rev-list", "-1", "--first-parent", f"--before={moment.isoformat()}", "HEAD", "--")
    if not commit and is_shallow(folder):
        raise InvalidInput(f"No commit here is as old as {point}. {SHALLOW}")
    return commit or None


def _date(folder: Path, point: str) -> datetime:
    """The date that was typed where git knows no such revision."""
    moments = dates.readings(point)
    if len(moments) > 1:
        raise InvalidInput(f"Git knows no revision {point!r}. As a date it {dates.why_refused(point)}.")
    if not moments:
        remedy = SHALLOW if is_shallow(folder) else "Give a commit, a branch, a tag or a date."
        raise InvalidInput(f"Git knows no revision {point!r}. {remedy}")
    return moments[0]


def starting_point(folder: Path, point: str) -> str | None:
    """Where `point` and HEAD parted, so that another branch's own changes do not count."""
    commit = commit_at(folder, point)
    if not commit:
        return None
    base = ask(folder, "merge-base", commit, "HEAD")
    if not base and is_shallow(folder):
        raise InvalidInput(f"Git cannot tell where {point} and HEAD parted. {SHALLOW}")
    return base or commit


def blobs(folder: Path, names: Sequence[str]) -> list[bytes | None]:
    """The contents of these objects; None for one that the repository lacks."""
    stream = io.BytesIO(run(folder, "cat-file", "--batch", given="".join(f"{name}\n" for name in names).encode()))
    found: list[bytes | None] = []
    for _ in names:
        header = stream.readline().split()
        found.append(stream.read(int(header[2]) + 1)[:-1] if len(header) == 3 else None)  # A line end follows each.
    return found


def stage(folder: Path, paths: Sequence[str]) -> bool:
    with suppress(Failed, NoRepository):
        run(folder, "add", "--pathspec-from-file=-", "--pathspec-file-nul", given=join(paths))
        return True
    return False


def join(paths: Sequence[str]) -> bytes:
    return "".join(f"{path}\0" for path in paths).encode(errors="surrogateescape")


# Where a folder stands in git, read from git's own files, since starting git would double the time of a command.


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
            return current_head(self.top).branch or detached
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
            head = ask(self.top, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD") or ""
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
        found = (checkout_around(top) for top in tops if top != self.top and os.path.exists(top / ".git"))
        return [other for other in found if other and other.common_folder == self.common_folder]

    def may_be_sparse(self) -> bool:
        return os.path.exists(self.git_folder / "info" / "sparse-checkout")


def checkout_around(folder: Path) -> Checkout | None:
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
    own = checkout_around(project)
    other = checkout_around(_real(folder))
    if not own or not other or own.common_folder != other.common_folder:
        return None
    return other.top / project.relative_to(own.top)


def has_other_checkouts(project: Path) -> bool:
    own = checkout_around(project)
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
