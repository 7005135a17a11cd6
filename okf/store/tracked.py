"""The vault's files as git has them: in commits and in the index. Paths are relative to the vault."""

import os
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from okf.debug import suppress
from okf.errors import StorageError
from okf.format.text import nfc
from okf.store import git

_CONVERSIONS = ("filter", "working-tree-encoding")
_REGULAR_FILE = "100"  # how git's mode starts for one, as against a symlink or a submodule
_RAW_DIFF = ("--raw", "-z", "--no-renames", "--no-abbrev", "--relative")


class Commit(NamedTuple):
    name: str
    time: datetime
    author: str
    subject: str


class Blob(NamedTuple):
    """One version of a file."""

    path: str
    name: str


class Beginning(NamedTuple):
    """What git's reflog knows of a branch."""

    former_names: list[str]
    start: str | None = None  # the commit from which it was made
    time: int | None = None  # of that, in seconds since the epoch
    source: str = ""  # what that commit was called, such as `HEAD` or `main`


class Past(NamedTuple):
    """What some commits have done to the vault, by path."""

    blobs: dict[str, list[str]]  # every version, newest first
    deletions: dict[str, float]  # the time of the last one


class Tracked:
    """Asks the repository that holds the vault, which may be a submodule of the project's."""

    def __init__(self, project: Path, folder: Path) -> None:
        self._project = project
        self._folder = folder

    @property
    def place(self) -> Path:
        """Where to run git."""
        return self._folder if os.path.exists(self._folder / ".git") else self._project

    @property
    def prefix(self) -> str:
        """What turns a path in the vault into one from `place`."""
        return "".join(f"{part}/" for part in self._folder.relative_to(self.place).parts)

    def branch(self) -> str | None:
        found = git.checkout_around(self.place)
        return found.branch() if found else None

    def default_branches(self) -> tuple[str, ...]:
        found = git.checkout_around(self.place)
        return found.default_branches() if found else ()

    def is_on_default_branch(self) -> bool:
        return self.branch() in self.default_branches()

    def tree(self, commit: str | None, under: str = "") -> list[Blob]:
        """The files of a commit."""
        if commit is None:
            return []
        blobs = []
        for row in git.split(git.run(self.place, "ls-tree", "-rz", commit, "--", self._spec(under))):
            head, _, path = row.partition("\t")
            mode, _, name = head.split()
            if mode.startswith(_REGULAR_FILE):
                blobs.append(Blob(self._inside(path), name))
        return blobs

    def staged(self, index: str | None = None) -> list[Blob]:
        """The files that a commit would now hold."""
        return [blob for stage, blob in self._index_entries("--stage", index) if stage == 0]

    def unmerged(self) -> dict[str, dict[int, bytes]]:
        """For each file in conflict: the base (1), ours (2) and theirs (3), as far as they exist."""
        found: dict[str, dict[int, bytes]] = {}
        with suppress(git.NoRepository):
            git.require(self.place)
            entries = self._index_entries("--unmerged")
            contents = self.read([blob for _, blob in entries])
            for (stage, blob), data in zip(entries, contents, strict=True):
                found.setdefault(blob.path, {})[stage] = data
        return found

    def differing(self, commit: str | None) -> dict[str, Blob | None]:
        """The files that may differ from a commit's, each with the version that the commit has.

        Git does the comparing, since it knows which files are untouched, and which a sparse checkout omits.
        """
        spec = self._spec("")
        untracked = git.run(self.place, "ls-files", "-z", "--others", "--exclude-standard", "--", spec)
        found: dict[str, Blob | None] = dict.fromkeys(map(self._inside, git.split(untracked)))
        if commit is None:
            return found | dict.fromkeys(blob.path for blob in self.staged())
        rows = git.split(git.run(self.place, "diff-index", *_RAW_DIFF, commit, "--", spec))
        for head, name in zip(rows[::2], rows[1::2], strict=True):
            mode, _, blob, *_ = head.split()
            path = self._inside(name)
            found[path] = Blob(path, blob) if mode.startswith(":" + _REGULAR_FILE) else None
        return found

    def read(self, blobs: Sequence[Blob]) -> list[bytes]:
        """As a checkout would write them, line ends aside: through any filter, such as git-crypt's."""
        converted = self._converted({blob.path for blob in blobs})
        plain = self._batch([blob.name for blob in blobs if blob.path not in converted])
        return [self._filtered(blob) if blob.path in converted else next(plain) for blob in blobs]

    def at_head(self, path: str) -> bytes | None:
        """Read a file as the last commit has it. None if that lacks it, or git cannot tell."""
        with suppress(git.Failed, git.NoRepository):
            blobs = [blob for blob in self.tree("HEAD", path) if blob.path == path]
            return self.read(blobs)[0] if blobs else None
        return None

    def log(self, path: str) -> list[Commit]:
        """The last 100 commits that touched a file."""
        git.require(self.place)
        form = "--format=%h%x1f%at%x1f%an%x1f%s"
        rows = git.names(self.place, "log", "-z", "-100", "--abbrev=12", form, "--", self._spec(path))
        commits = []
        for row in rows:
            name, seconds, author, subject = row.split("\x1f", 3)
            commits.append(Commit(name, datetime.fromtimestamp(int(seconds), UTC), author, subject))
        return commits

    def every_version(self) -> list[tuple[str, Blob]]:
        """Each version that was ever committed, with its commit: on any branch, in a stash, or in the reflog."""
        everywhere = ("--all", "--reflog", "--date-order", "--full-history", "-m")
        output = git.run(self.place, "log", *everywhere, *_RAW_DIFF, "--format=%H", "--", self._spec(""))
        # A commit's hash is followed by two rows for each file: its modes and blobs, and its path.
        rows = iter(git.split(output))
        commit = ""
        found = []
        for row in rows:
            if not row.lstrip().startswith(":"):
                commit = row.strip()[:12]
                continue
            _, mode, _, blob, _ = row.split()
            path = self._inside(next(rows))
            if mode.startswith(_REGULAR_FILE):
                found.append((commit, Blob(path, blob)))
        return found

    def tips(self, *, unmerged: bool = False) -> dict[str, str]:
        """The commit of each local branch, the newest first."""
        listing = ["for-each-ref", "--sort=-committerdate", "--format=%(refname:lstrip=2) %(objectname)"]
        if unmerged and git.current_head(self.place).commit:
            listing.append("--no-merged=HEAD")
        rows = (git.ask(self.place, *listing, "refs/heads") or "").split("\n")
        return {name: tip for name, _, tip in (row.rpartition(" ") for row in rows if row)}

    def added_by(self, tip: str) -> list[Blob]:
        """The files that a branch has added or changed since it parted from HEAD."""
        try:
            output = git.run(
                self.place, "diff-tree", "-r", "--merge-base", *_RAW_DIFF, "HEAD", tip, "--", self._spec("")
            )
        except git.Failed:  # They have no commit in common, or several nearest ones.
            return self.tree(tip)
        rows = git.split(output)
        changes = ((head.split(), name) for head, name in zip(rows[::2], rows[1::2], strict=True))
        return [Blob(self._inside(name), head[3]) for head, name in changes if head[1].startswith(_REGULAR_FILE)]

    def past(self, *revisions: str, under: str = "") -> Past:
        log = (
            "log",
            "--full-history",
            "--date-order",
            "--root",
            *_RAW_DIFF,
            "--format=%ct",
            "--ignore-missing",
            *revisions,
        )
        rows = iter(git.names(self.place, *log, "--", self._spec(under)))
        past = Past({}, {})
        time = 0.0
        for row in rows:
            if not row.lstrip().startswith(":"):
                time = float(row)
                continue
            *_, blob, status = row.split()
            path = nfc(self._inside(next(rows)))
            if status == "D":
                past.deletions.setdefault(path, time)
            else:
                past.blobs.setdefault(path, []).append(blob)
        return past

    def ignored(self) -> list[str]:
        """The Markdown files that `git add` would leave out."""
        options = ("-z", "--others", "--ignored", "--exclude-standard")
        paths = map(self._inside, git.names(self.place, "ls-files", *options, "--", self._spec("")))
        return [path for path in paths if path.endswith(".md") and "/." not in f"/{path}"]

    def omitted(self, paths: Sequence[str]) -> list[str]:
        """Those of the paths that are committed, and that a sparse checkout leaves out."""
        found = git.checkout_around(self.place) if paths else None
        if not (found and found.may_be_sparse()):
            return []
        under = paths[0] if len(paths) == 1 else ""  # Many paths might not fit on a command line.
        rows = git.names(self.place, "ls-files", "-tz", "--", self._spec(under))
        skipped = {self._inside(row[2:]) for row in rows if row.startswith("S ")}
        return [path for path in paths if path in skipped]

    def is_on_some_branch(self, path: str) -> bool:
        if not git.checkout_around(self.place):
            return False
        tips = git.ask(self.place, "for-each-ref", "--format=%(objectname)", "refs/heads", "refs/remotes") or ""
        names = "".join(f"{tip}:./{self.prefix}{path}\n" for tip in set(tips.split()))
        if not names:
            return False
        with suppress(git.Failed, git.NoRepository):
            return b" blob " in git.run(self.place, "cat-file", "--batch-check", given=names.encode())
        return False

    def branches_with_memories(self) -> list[str]:
        """The one that was last committed to comes first."""
        if not git.checkout_around(self.place):
            return []
        listing = ("for-each-ref", "--sort=-committerdate", "--count=50", "--format=%(objectname) %(refname:short)")
        rows = [row.split() for row in (git.ask(self.place, *listing, "refs/heads", "refs/remotes") or "").splitlines()]
        trees = "".join(f"{tip}:./{self.prefix}default\n" for tip, _ in rows)
        with suppress(git.Failed, git.NoRepository):
            answers = git.run(self.place, "cat-file", "--batch-check", given=trees.encode()).splitlines()
            return [name for (_, name), answer in zip(rows, answers, strict=True) if b" tree " in answer]
        return []

    def beginning(self, branch: str) -> Beginning:
        walk = ("log", "--walk-reflogs", "--date=unix", "--format=%H %gd %gs", f"refs/heads/{branch}", "--")
        log = git.ask(self.place, *walk) or ""
        former = re.findall(r"(?im)^\w+ \S+ branch: renamed refs/heads/(\S+) to ", log)
        created = re.search(r"(?m)^(\w+) \S+@\{(\d+)\} branch: Created from (.*)\Z", log)
        if created is None or created[3].endswith(f"/{branch}"):  # a copy of a remote's
            return Beginning(former)
        return Beginning(former, start=created[1], time=int(created[2]), source=created[3])

    def parent(self, branch: str) -> str | None:
        """Name the branch that this checkout had when it began another from it, as `git switch -c` does."""
        beginning = self.beginning(branch)
        if beginning.time is None:
            return None
        log = git.ask(self.place, "log", "--walk-reflogs", "--date=unix", "--format=%gd %gs", "HEAD", "--") or ""
        switches = re.findall(r"(?m)^HEAD@\{(\d+)\} checkout: moving from (\S+) to (\S+)$", log)
        names = (branch, *beginning.former_names)
        arrivals = [old for time, old, new in switches if new in names and int(time) >= beginning.time]
        first = arrivals[-1] if arrivals else None
        if first is None or not (beginning.source == "HEAD" or f"/{beginning.source}".endswith(f"/{first}")):
            return None
        return "(detached)" if re.fullmatch("[0-9a-f]{40,64}", first) else first

    def with_text(self, commit: str, text: str) -> list[bytes]:
        """The files of a commit that hold some text."""
        names = git.names(self.place, "grep", "-lzF", "-e", text, commit, "--", self._spec(""))
        found = git.blobs(self.place, [name.replace(":", ":./", 1) for name in names]) if names else []
        return list(filter(None, found))

    def is_staged(self, path: str) -> bool:
        return bool(git.names(self.place, "ls-files", "-z", "--", self._spec(path)))

    def _spec(self, path: str) -> str:
        return self.prefix + path or "."

    def _inside(self, name: str) -> str:
        return name.removeprefix(self.prefix)

    def _index_entries(self, kind: str, index: str | None = None) -> list[tuple[int, Blob]]:
        entries = []
        for row in git.split(git.run(self.place, "ls-files", "-z", kind, "--", self._spec(""), index=index)):
            head, _, path = row.partition("\t")
            mode, blob, stage = head.split()
            if mode.startswith(_REGULAR_FILE):
                entries.append((int(stage), Blob(self._inside(path), blob)))
        return entries

    def _converted(self, paths: set[str]) -> set[str]:
        if not paths:
            return set()
        given = git.join([self.prefix + path for path in paths])
        output = git.run(self.place, "check-attr", "-z", "--stdin", *_CONVERSIONS, given=given)
        # Path, attribute and value in turn. Not `git.split`, which would drop an empty value.
        rows = output.decode(errors="surrogateescape").split("\0")
        values = zip(rows[::3], rows[2::3], strict=False)
        return {self._inside(path) for path, value in values if value not in ("unspecified", "unset")}

    def _filtered(self, blob: Blob) -> bytes:
        """One at a time, because `--batch --filters` announces the size from before the filter."""
        from_top = (git.ask(self.place, "rev-parse", "--show-prefix") or "") + self.prefix + blob.path
        return git.run(git.top(self.place) or self.place, "cat-file", "--filters", f"--path={from_top}", blob.name)

    def _batch(self, names: Sequence[str]) -> Iterator[bytes]:
        for name, data in zip(names, git.blobs(self.place, names), strict=True):
            if data is None:
                raise StorageError(f"Git cannot read the object {name}. Fetch the repository's history, and try again.")
            yield data
