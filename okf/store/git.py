"""Run git and read its answers, and find the checkout that a folder is in. okf never commits or pushes."""

import io
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from okf import call
from okf.debug import suppress
from okf.errors import InvalidInput, StorageError
from okf.format import dates
from okf.store import files

# A clone can hold a bare repository whose config names programs to run.
_SAFETY_OPTIONS = ["-c", "safe.bareRepository=explicit", "-c", "core.fsmonitor=false", "-c", "log.showSignature=false"]
# Git sets these for its hooks. They are relative to the hook's own folder, and mislead a git that runs in another.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX")
_COMMIT_FORMAT = "--format=%x01%at%x1f%h%x1f%an%x1f%s"
# The options for output that `parse_changes` reads. Paths are relative to the folder that git runs in.
RAW = ("--raw", "-z", "--no-renames", "--no-abbrev", "--relative")
# `git log`, with options that keep the user's settings from changing what it prints.
LOG = ("log", "--ignore-missing", "--root", "--relative", "--no-follow", "--no-color", "--no-ext-diff", "--no-textconv")
SUBMODULE_MODE = "160000"
_TIMEOUT = 60  # seconds
_FEW_WORDS = 8
SHALLOW = "This clone's history is cut (it is shallow). Fetch the rest with `git fetch --unshallow`."


class Failed(StorageError):
    """Git is missing, or it refused."""


class NoRepository(InvalidInput):
    """The folder is in no git repository."""


class Head(NamedTuple):
    branch: str | None
    commit: str | None


class Commit(NamedTuple):
    name: str  # its abbreviated hash
    time: datetime  # when its author wrote it
    author: str
    subject: str
    paths: list[str]  # those that it changed, if they were asked for

    @property
    def line(self) -> str:
        """The hash and the subject, cut to one line."""
        return f"{self.name} {self.subject}"[:120]


class FileChange(NamedTuple):
    """What a commit or a diff did to one file. A blob is None on the side that lacks the file."""

    header: str  # what the log printed for the commit; empty in a diff
    path: str
    old_path: str  # differs from `path` only for a rename or a copy
    old_blob: str | None
    new_blob: str | None
    was_regular: bool  # False for a symlink or a submodule
    is_regular: bool
    is_submodule: bool  # on either side. Its "blob" is then a commit of the submodule.


class TreeEntry(NamedTuple):
    path: str
    blob: str
    is_regular: bool  # False for a symlink, a submodule or a folder


# Running git


def run(folder: Path, *arguments: str, given: bytes = b"", index: str | None = None, seconds: float = 0) -> bytes:
    """Run git and return its output.

    `given` is its input, `index` names an index file other than the usual one, and `seconds` is a shorter time limit.
    """
    import subprocess  # Most reads never start git.

    command = ["git", "--literal-pathspecs", "--no-optional-locks", *_SAFETY_OPTIONS, "-C", str(folder), *arguments]
    environment = _environment(folder)
    if index:
        environment["GIT_INDEX_FILE"] = index
    timeout = seconds or _TIMEOUT
    try:
        done = subprocess.run(command, input=given, capture_output=True, timeout=timeout, env=environment)
    except FileNotFoundError:
        raise Failed("Git is not installed, or is not on the PATH. Install it, and try again.") from None
    except subprocess.TimeoutExpired:
        raise Failed(f"`git {arguments[0]}` gave no answer in {timeout:g} s. Try again.") from None
    except (OSError, ValueError) as error:
        raise Failed(f"Git could not be started ({error}). Check that `git --version` works.") from None
    has_no_match = done.returncode == 1 and "grep" in arguments[:2]
    if done.returncode and not has_no_match:
        raise _failure(folder, arguments[0], _decode(done.stderr))
    return done.stdout


def _decode(output: bytes) -> str:
    """Decode git's output for showing or storing. Git passes on names and subjects in whatever encoding they have."""
    return output.decode(errors="replace")


def _environment(folder: Path) -> dict[str, str]:
    """Return the environment for git, without the variables that git sets for its own hooks."""
    environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    environment["LC_ALL"] = "C"  # Its messages are read below.
    git_folder = os.environ.get("GIT_DIR")
    work_tree = os.environ.get("GIT_WORK_TREE")
    # Both together may be deliberate: a repository that is kept apart from its files.
    if git_folder and work_tree and _is_in_work_tree(folder, Path(os.path.realpath(work_tree))):
        environment["GIT_DIR"] = os.path.abspath(git_folder)
        environment["GIT_WORK_TREE"] = os.path.abspath(work_tree)
    return environment


def _is_in_work_tree(folder: Path, work_tree: Path) -> bool:
    """Tell whether the folder is in this work tree, and in no other repository inside it."""
    inside = [above for above in (folder, *folder.parents) if above.is_relative_to(work_tree)]
    return bool(inside) and not any(os.path.exists(above / ".git") for above in inside)


def _failure(folder: Path, command: str, message: str) -> Exception:
    """Turn git's error output into an error that names the cause and the remedy."""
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
    """Run git and return its answer, or None if git is absent or fails. Use it for what is only good to know."""
    with suppress(Failed, NoRepository):
        return _decode(run(folder, *arguments)).strip()
    return None


def names(folder: Path, *arguments: str) -> list[str]:
    """Run a command that was given `-z`, and return its rows. There are none if git is absent or fails."""
    with suppress(Failed, NoRepository):
        return split(run(folder, *arguments))
    return []


def split(output: bytes) -> list[str]:
    """Split output at its NUL bytes. Paths keep their bytes, so that `join` can give them back to git."""
    return [name for name in output.decode(errors="surrogateescape").split("\0") if name]


def join(paths: Sequence[str]) -> bytes:
    """Join paths as input for a command that was given `-z`."""
    return "".join(f"{path}\0" for path in paths).encode(errors="surrogateescape")


def is_regular_mode(mode: str) -> bool:
    """Tell whether git's file mode is that of a regular file, and not of a symlink or a submodule."""
    return mode.startswith("100")


def parse_changes(output: Iterable[str]) -> Iterator[FileChange]:
    """Parse the `split` output of a log or a diff that was given the options `RAW`.

    A commit's header is followed, for each file, by a row of modes, blobs and status, and by one or two paths.
    """
    rows = iter(output)
    header = ""
    for row in rows:
        if not row.lstrip().startswith(":"):
            header = row.strip()
            continue
        *values, status = row.strip().lstrip(":").split()
        modes = values[: len(values) // 2]  # A merge has one for each parent.
        blobs = [blob if blob.strip("0") else None for blob in values[len(values) // 2 :]]
        old_path = next(rows)
        path = next(rows) if status[0] in "RC" and status[1:].isdigit() else old_path
        was_regular, is_regular = is_regular_mode(modes[0]), is_regular_mode(modes[-1])
        yield FileChange(header, path, old_path, blobs[0], blobs[-1], was_regular, is_regular, SUBMODULE_MODE in modes)


# Questions about the repository and its user


def require(folder: Path) -> None:
    """Raise an error with the real cause unless git works in this folder."""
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
    """Return the root of the checkout."""
    found = ask(folder, "rev-parse", "--show-toplevel")
    return Path(os.path.realpath(found)) if found else None


def setting(folder: Path, name: str) -> str | None:
    """Return a value of git's config."""
    return ask(folder, "config", name)


def attribute(folder: Path, name: str, path: str) -> str:
    """Return a file's value of a git attribute, such as `unspecified`. It is empty if git fails."""
    return (ask(folder, "check-attr", name, "--", path) or "").rpartition(" ")[2]


def is_merging(folder: Path) -> bool:
    return ask(folder, "rev-parse", "--verify", "--quiet", "MERGE_HEAD") is not None


def merge_heads(folder: Path) -> list[str]:
    """Return the commits that are being merged into HEAD."""
    checkout = checkout_around(folder)
    with suppress(OSError):
        if checkout:
            return _decode(files.read(checkout.git_folder / "MERGE_HEAD")[0]).split()
    # Git runs the hook `pre-merge-commit` before it writes that file, but with a variable for each commit.
    named = (re.fullmatch("GITHEAD_([0-9a-f]{40,64})", name, re.IGNORECASE) for name in os.environ)
    return [match[1].lower() for match in named if match]


def user(project: Path) -> str:
    """Return the name of a server's account, or else of git's user.

    The name goes into shared files, so it is never an e-mail address.
    """

    def look_up() -> str:
        folder = next(above for above in (project, *project.parents) if os.path.isdir(above))  # A write may make it.
        name = os.environ.get("GIT_AUTHOR_NAME") or setting(folder, "user.name")
        name = name or setting(folder, "user.email") or _login_name()
        without_address = re.sub(r"\s+[<(]?\S+@\S+", "", name).partition("@")[0]
        return " ".join(_decode(os.fsencode(without_address)).split()) or _login_name()

    return call.person() or call.remembered(("user", project), look_up)


def _login_name() -> str:
    """Return the operating system's name for the user."""
    with suppress(KeyError, OSError):  # A container's user may have no name.
        import getpass

        return getpass.getuser()
    return "unknown"


def person(project: Path) -> str:
    """Return the actor, such as `human:Ada`, for the person at the keyboard."""
    return f"human:{user(project).replace(' ', '-')}"


# Questions about commits


def current_head(project: Path) -> Head:
    return Head(
        ask(project, "symbolic-ref", "--short", "--quiet", "HEAD"),
        ask(project, "rev-parse", "--verify", "--quiet", "--short=12", "HEAD"),
    )


def commits_since(project: Path, commit: str, time: datetime | None) -> list[Commit]:
    """Return the commits after `commit`, or after `time` if git does not know that commit.

    They come newest first, without merges.
    """
    log = ("log", "-z", "--max-count=200", "--no-merges", "--no-renames", "--relative", "--name-only", _COMMIT_FORMAT)
    is_name = bool(re.fullmatch(r"[0-9a-f]{7,64}", commit))
    if is_name and ask(project, "merge-base", "--is-ancestor", commit, "HEAD") is not None:
        return _parse_commits(ask(project, *log, f"{commit}..HEAD", "--"))
    # A rebase or a squash makes earlier commits anew. They keep their changes, and the time of their writing.
    output = ask(project, *log, "--cherry-pick", "--right-only", f"{commit}...HEAD", "--") if is_name else None
    if output is None and time:
        output = ask(project, *log, f"--since={time.isoformat()}")
    return [one for one in _parse_commits(output) if not time or one.time.timestamp() >= time.timestamp()]


def commits_of(folder: Path, path: str) -> list[Commit]:
    """Return the last 100 commits that changed a file, newest first."""
    return _parse_commits(ask(folder, "log", "-z", "-100", "--abbrev=12", _COMMIT_FORMAT, "--", path))


def _parse_commits(output: str | None) -> list[Commit]:
    """Parse a log that was printed with `-z` in `_COMMIT_FORMAT`."""
    commits = []
    for record in (output or "").split("\x01")[1:]:
        header, *rows = record.split("\0")
        seconds, *values = header.split("\x1f", 3)
        if seconds.isdigit() and len(values) == 3:  # Otherwise a subject had the separator in it.
            name, author, subject = values
            paths = [row.strip("\n") for row in rows if row.strip("\n")]
            commits.append(Commit(name, datetime.fromtimestamp(int(seconds), UTC), author, subject, paths))
    return commits


def merge_bases(folder: Path, *commits: str) -> list[str]:
    """Return the commit at which HEAD parted from these ones, in a list that is empty if there is none."""
    return (ask(folder, "merge-base", "HEAD", *commits) or "").split()


def file_changes(folder: Path, *selection: str, header: str = "%H") -> Iterator[FileChange]:
    """List what the selected commits did to each file. `header` is git's format for a commit."""
    return parse_changes(names(folder, "log", *RAW, f"--format={header}", *selection))


def patch_lines(folder: Path, *selection: str) -> tuple[list[str], list[str]]:
    """Return the lines that the selected commits added, and those that they removed."""
    lines = (ask(folder, *LOG, "--full-history", "--unified=0", "--format=", *selection) or "").split("\n")
    added = [line[1:] for line in lines if line.startswith("+")]
    removed = [line[1:] for line in lines if line.startswith("-")]
    return added, removed


def blame(folder: Path, path: str, line: int) -> str | None:
    """Return the commit that last changed a line. None if the line is not committed, or git fails."""
    answer = ask(folder, "blame", "--porcelain", "--no-textconv", f"-L{line},{line}", "--", path) or ""
    name = answer.partition(" ")[0]
    return name if name.strip("0") else None


def commit_at(folder: Path, point: str) -> str | None:
    """Return the commit that a revision names, or the last one before a date. It is None if there was none by then."""
    require(folder)
    moment = dates.iso(point)
    if not moment:  # A tag may be called 2027.03.04.
        commit = ask(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{point}^{{commit}}")
        if commit or point == "HEAD":
            return commit
        moment = _typed_date(folder, point)
    commit = ask(folder, "rev-list", "-1", "--first-parent", f"--before={moment.isoformat()}", "HEAD", "--")
    if not commit and is_shallow(folder):
        raise InvalidInput(f"No commit here is as old as {point}. {SHALLOW}")
    return commit or None


def _typed_date(folder: Path, point: str) -> datetime:
    """Read `point` as a date, now that git knows no such revision, or raise an error that says why it is neither."""
    moments = dates.readings(point)
    if len(moments) > 1:
        raise InvalidInput(f"Git knows no revision {point!r}. As a date it {dates.why_refused(point)}.")
    if not moments:
        remedy = SHALLOW if is_shallow(folder) else "Give a commit, a branch, a tag or a date."
        raise InvalidInput(f"Git knows no revision {point!r}. {remedy}")
    return moments[0]


def starting_point(folder: Path, point: str) -> str | None:
    """Return the commit at which `point` and HEAD parted, so that another branch's own changes do not count."""
    commit = commit_at(folder, point)
    if not commit:
        return None
    base = ask(folder, "merge-base", commit, "HEAD")
    if not base and is_shallow(folder):
        raise InvalidInput(f"Git cannot tell where {point} and HEAD parted. {SHALLOW}")
    return base or commit


# Questions about files


def tracked_files(folder: Path, *, index: str | None = None) -> list[str]:
    return split(run(folder, "ls-files", "-z", index=index))


def untracked_files(folder: Path, *under: str) -> list[str]:
    """Return the files that git neither tracks nor ignores."""
    return split(run(folder, "ls-files", "-z", "--others", "--exclude-standard", "--", *under))


def ignored(folder: Path, paths: Sequence[str]) -> set[str]:
    """Return those of the paths that git ignores, whether or not they exist."""
    with suppress(Failed, NoRepository):  # It also fails if it finds none.
        return set(split(run(folder, "--no-literal-pathspecs", "check-ignore", "-z", "--stdin", given=join(paths))))
    return set()


def unignored_files(folder: Path, *, skipped: Collection[str], seconds: float) -> list[str]:
    """Return the files that git has or would add. Outside a repository, leave out the `skipped` folders."""
    if checkout_around(folder):
        return split(run(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard", seconds=seconds))
    # Only `git grep` lists files there. It is given a text that no file has.
    return split(_grep(folder, ["-F", "--files-without-match"], os.urandom(16).hex(), ["*"], skipped, seconds))


def lines_with_words(
    folder: Path,
    words: Collection[str],
    globs: Sequence[str],
    *,
    skipped: Collection[str],
    seconds: float,
    commit: str | None = None,
) -> Iterator[tuple[str, str]]:
    """Yield the path and the text of each line that has any of the words, in files that match the globs.

    Untracked files count, and ignored ones do not. It works outside a repository too, but for the `skipped` folders.
    Given a commit, it searches that commit's files instead.
    """
    deadline = monotonic() + seconds
    output = None
    if len(words) > _FEW_WORDS:  # Git reads each file once for each pattern, so one pattern for all is much quicker.
        with suppress(Failed):  # Not every git has Perl's expressions.
            output = _grep(folder, ["-I", "-P"], rf"\b{_any_of(sorted(words))}\b", globs, skipped, seconds, commit)
    if output is None:
        output = _grep(folder, ["-I", "-F", "-w"], "\n".join(words), globs, skipped, deadline - monotonic(), commit)
    for row in io.BytesIO(output):
        path, separator, line = row.decode(errors="surrogateescape").partition("\0")
        if separator:
            yield path.removeprefix(f"{commit}:") if commit else path, line


def _any_of(words: list[str]) -> str:
    """Build a regular expression for some sorted words, in which those that begin alike share their beginning."""
    branches = []
    for _, group in groupby(words, key=lambda word: word[:1]):
        alike = list(group)
        start = os.path.commonprefix(alike)  # noqa: RUF071
        rest = _any_of([word.removeprefix(start) for word in alike]) if len(alike) > 1 and start else ""
        branches.append(re.escape(start) + rest)
    return f"(?:{'|'.join(branches)})"


def _grep(
    folder: Path,
    options: list[str],
    patterns: str,
    globs: Sequence[str],
    skipped: Collection[str],
    seconds: float,
    commit: str | None = None,
) -> bytes:
    """Run `git grep` with a pattern on each line of `patterns`. The user's settings do not change what it prints."""
    plain = ("-z", "--no-color", "--no-line-number", "--no-column", "--no-full-name", "--no-recurse-submodules")
    if commit:
        files = [commit, "--", *globs]
    elif checkout_around(folder):
        files = ["--exclude-standard", "--untracked", "--", *globs]
    else:
        files = [
            "--exclude-standard",
            "--no-index",
            "--",
            *globs,
            *(f":(exclude,glob)**/{name}/**" for name in skipped),
        ]
    command = ("--no-literal-pathspecs", "grep", *plain, *options, "-f", "-", *files)
    return run(folder, *command, given=patterns.encode(), seconds=seconds)


def tree(folder: Path, commit: str, *under: str) -> Iterator[TreeEntry]:
    """List the files of a commit, at any depth."""
    for row in split(run(folder, "ls-tree", "-rz", commit, "--", *under)):
        head, _, path = row.partition("\t")
        mode, _, blob = head.split()
        yield TreeEntry(path, blob, is_regular_mode(mode))


def changes_since(folder: Path, commit: str) -> Iterator[FileChange]:
    """List the tracked files that now differ from those of a commit."""
    # `diff-index` would also list a file that was only touched.
    diff = ("-c", "diff.autoRefreshIndex=true", "diff", *RAW, "--no-ext-diff", "--ignore-submodules=none")
    return parse_changes(split(run(folder, *diff, commit, "--")))


def head_has_text(folder: Path, text: str, paths: Sequence[str]) -> bool:
    """Tell whether any of these files holds the text in the last commit."""
    return bool(ask(folder, "grep", "-lF", "-e", text, "HEAD", "--", *paths))


def blobs(folder: Path, names: Sequence[str]) -> list[bytes | None]:
    """Return the contents of these objects, with None for each that the repository lacks."""
    stream = io.BytesIO(run(folder, "cat-file", "--batch", given="".join(f"{name}\n" for name in names).encode()))
    found: list[bytes | None] = []
    for _ in names:
        header = stream.readline().split()
        size = header[-1] if header else b""  # It is a word, such as `missing`, if there is no such object.
        found.append(stream.read(int(size) + 1)[:-1] if size.isdigit() else None)  # A line end follows each.
    return found


def stage(folder: Path, paths: Sequence[str]) -> bool:
    """Run `git add` on these paths, and tell whether it worked."""
    with suppress(Failed, NoRepository):
        run(folder, "add", "--pathspec-from-file=-", "--pathspec-file-nul", given=join(paths))
        return True
    return False


# Checkouts. These answers are read from git's own files, since starting git would double the time of a command.


class Checkout(NamedTuple):
    """One working tree of a repository."""

    top: Path
    git_folder: Path  # this checkout's own
    common_folder: Path  # the one that all worktrees of the repository share

    @property
    def worktree(self) -> str | None:
        """The name of a linked worktree; None for the main one."""
        return None if self.git_folder == self.common_folder else self.git_folder.name

    @property
    def main(self) -> Path:
        """The folder that stands for the repository: its main checkout if it has a plain one, else git's folder."""
        is_plain = self.common_folder.name == ".git" and (self.worktree or self.common_folder.parent == self.top)
        return self.common_folder.parent if is_plain else self.common_folder

    def branch(self) -> str:
        """Return the name of the branch that is checked out. Each detached worktree counts as a branch of its own."""
        head = _first_line(self.git_folder / "HEAD")
        detached = f"(detached {self.worktree})" if self.worktree else "(detached)"
        if head == "ref: refs/heads/.invalid":  # The references are in a reftable.
            return current_head(self.top).branch or detached
        if head.startswith("ref: "):
            return head.removeprefix("ref: refs/heads/")
        for folder in ("rebase-merge", "rebase-apply"):  # A rebase detaches HEAD until it ends.
            rebased = _first_line(self.git_folder / folder / "head-name")
            if rebased.startswith("refs/heads/"):
                return rebased.removeprefix("refs/heads/")
        return detached

    def default_branches(self) -> tuple[str, ...]:
        """Return the name of the default branch, as the clone recorded it; failing that, the usual names."""
        if os.path.isdir(f"{self.common_folder}/reftable"):
            head = ask(self.top, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD") or ""
        else:
            head = _first_line(self.common_folder / "refs/remotes/origin/HEAD")
        name = head.partition("refs/remotes/origin/")[2]
        return (name,) if name else ("main", "master")

    def siblings(self) -> list["Checkout"]:
        """Return the repository's other checkouts that still exist."""
        tops = [self.common_folder.parent] if self.common_folder.name == ".git" else []
        with suppress(OSError):
            for name in sorted(os.listdir(self.common_folder / "worktrees")):
                own_folder = self.common_folder / "worktrees" / name
                tops.append(_real_path(own_folder / _first_line(own_folder / "gitdir")).parent)
        found = (checkout_around(top) for top in tops if top != self.top and os.path.exists(top / ".git"))
        return [other for other in found if other and other.common_folder == self.common_folder]

    def references_signature(self, references: Sequence[str]) -> list[int]:
        """Return a value that changes whenever HEAD or one of these references does."""
        own = [f"{self.git_folder}/{name}" for name in ("HEAD", "MERGE_HEAD", "FETCH_HEAD", "reftable/tables.list")]
        shared = [f"{self.common_folder}/{name}" for name in (*references, "packed-refs", "reftable/tables.list")]
        return [files.signature(os.stat(path)) if os.path.exists(path) else 0 for path in (*own, *shared)]

    def may_be_sparse(self) -> bool:
        return os.path.exists(self.git_folder / "info" / "sparse-checkout")


def checkout_around(folder: Path) -> Checkout | None:
    """Return the checkout that holds a folder.

    Git refuses to check out a path named `.git`, so nothing that a clone brings is read here.
    """
    top = str(folder)  # Every call asks this, and joining a `Path` takes longer than asking the disk.
    while True:
        marker = os.path.join(top, ".git")
        if os.access(marker, os.F_OK):
            if os.path.exists(f"{marker}/HEAD"):
                return _main_checkout(top, os.lstat(marker).st_ino)
            if os.path.isfile(marker):
                return _linked_checkout(Path(marker))
        above = os.path.dirname(top)
        if above == top:
            return None
        top = above


@lru_cache(maxsize=16)
def _main_checkout(top: str, inode: int) -> Checkout:
    """Return the checkout whose `.git` is a folder.

    The inode of `.git` is only part of the cache's key, so that a replaced `.git` is resolved again.
    """
    real = _real_path(Path(top, ".git"))
    return Checkout(Path(top), real, real)


def head_signature(folder: Path) -> list[int]:
    """Return a value that changes whenever the checked-out commit or its history does. It is empty outside git."""
    checkout = checkout_around(folder)
    return checkout.references_signature([f"refs/heads/{checkout.branch()}", "shallow"]) if checkout else []


def shallow_signature(folder: Path) -> int:
    """Return a value that changes when a shallow clone is deepened. It is 0 for a whole history."""
    checkout = checkout_around(folder)
    path = f"{checkout.common_folder}/shallow" if checkout else ""
    return files.signature(os.stat(path)) if os.path.exists(path) else 0


def same_project_in(folder: Path, project: Path) -> Path | None:
    """Return the place of `project` in the checkout that holds `folder`, if both are of one repository."""
    own = checkout_around(project)
    other = checkout_around(_real_path(folder))
    if not own or not other or own.common_folder != other.common_folder:
        return None
    return other.top / project.relative_to(own.top)


def has_other_checkouts(project: Path) -> bool:
    own = checkout_around(project)
    return own is not None and os.path.isdir(f"{own.common_folder}/worktrees")


def _linked_checkout(marker: Path) -> Checkout | None:
    """Return the worktree or submodule whose `.git` is this file, which names git's folder."""
    named = re.fullmatch("gitdir: (.+)", _first_line(marker))
    if not named:
        return None
    git_folder = _real_path(marker.parent / named[1])
    if not os.path.isdir(git_folder):
        return None
    if git_folder.parent.name != "worktrees" or not os.path.exists(git_folder / "commondir"):
        return Checkout(marker.parent, git_folder, git_folder)
    # A copy of a worktree, or an archive, can name a worktree that it is not. Git's folder says which is the real one.
    registered = _real_path(git_folder / _first_line(git_folder / "gitdir"))
    if registered != _real_path(marker) and os.path.exists(registered):
        return None
    return Checkout(marker.parent, git_folder, git_folder.parent.parent)


def _first_line(path: Path) -> str:
    """Return the first line of one of git's small files, or an empty text if it cannot be read."""
    try:
        data, _ = files.read(path, limit=2**16)
        return os.fsdecode(data).partition("\n")[0].strip()
    except (OSError, UnicodeError):
        return ""


def _real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))
