"""Read the vault's files as git has them, in commits and in the index. Paths are relative to the vault."""

import os
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from okf import call
from okf.debug import suppress
from okf.errors import StorageError
from okf.format.text import nfc
from okf.store import git

_CONVERSIONS = ("filter", "working-tree-encoding")


class Blob(NamedTuple):
    """One version of a file."""

    path: str
    name: str


class Committed(NamedTuple):
    """What one commit did to one file. A blob is None on the side that lacks the file."""

    path: str
    old: Blob | None
    new: Blob | None
    commit: str
    parent: str  # empty for a repository's first commit
    time: datetime  # when its author wrote it
    made: datetime  # when the commit was made, which is later after an amendment or a rebase
    author: str
    subject: str


class Lifetime(NamedTuple):
    """The first and the last commit that changed a file."""

    first: str
    last: str


class BranchOrigin(NamedTuple):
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
    """The vault in its repository, which may be a submodule of the project's."""

    def __init__(self, project: Path, folder: Path) -> None:
        self._project = project
        self._folder = folder

    @property
    def place(self) -> Path:
        """The folder in which to run git. Each hit of a search asks, so a call looks only once."""
        is_repository = call.remembered(("own repository", self._folder), lambda: os.path.exists(self._folder / ".git"))
        return self._folder if is_repository else self._project

    def is_in_git(self) -> bool:
        """Tell whether the vault is in a repository."""
        return call.remembered(("in git", self._folder), lambda: git.checkout_around(self.place) is not None)

    @property
    def prefix(self) -> str:
        """The prefix that turns a path in the vault into a path from `place`."""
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
        """Return the vault's files in a commit."""
        if commit is None:
            return []
        entries = git.tree(self.place, commit, self._pathspec(under))
        return [Blob(self._vault_path(entry.path), entry.blob) for entry in entries if entry.is_regular]

    def staged(self, index: str | None = None) -> list[Blob]:
        """Return the files that a commit would now hold."""
        return [blob for stage, blob in self._index_entries("--stage", index) if stage == 0]

    def unmerged(self) -> dict[str, dict[int, bytes]]:
        """Return, for each file in conflict, the base (1), ours (2) and theirs (3), as far as they exist."""
        found: dict[str, dict[int, bytes]] = {}
        with suppress(git.NoRepository):
            git.require(self.place)
            entries = self._index_entries("--unmerged")
            contents = self.read([blob for _, blob in entries])
            for (stage, blob), data in zip(entries, contents, strict=True):
                found.setdefault(blob.path, {})[stage] = data
        return found

    def differing(self, commit: str | None) -> dict[str, Blob | None]:
        """Return the files that may differ from a commit's, each with the version that the commit has.

        Git does the comparing, since it knows which files are untouched, and which a sparse checkout omits.
        """
        found: dict[str, Blob | None] = dict.fromkeys(
            map(self._vault_path, git.untracked_files(self.place, self._pathspec("")))
        )
        if commit is None:
            return found | dict.fromkeys(blob.path for blob in self.staged())
        for change in self._changes("diff-index", *git.RAW, commit):
            found[change.path] = Blob(change.path, change.old_blob) if change.old_blob and change.was_regular else None
        return found

    def read(self, blobs: Sequence[Blob]) -> list[bytes]:
        """Read versions as a checkout would write them, line ends aside: through any filter, such as git-crypt's."""
        converted = self._paths_with_filters({blob.path for blob in blobs})
        plain = self._read_plain([blob.name for blob in blobs if blob.path not in converted])
        return [self._read_filtered(blob) if blob.path in converted else next(plain) for blob in blobs]

    def at_head(self, path: str) -> bytes | None:
        """Read a file as the last commit has it. None if that lacks it, or git cannot tell."""
        with suppress(git.Failed, git.NoRepository):
            blobs = [blob for blob in self.tree("HEAD", path) if blob.path == path]
            return self.read(blobs)[0] if blobs else None
        return None

    def log(self, path: str) -> list[git.Commit]:
        """Return the last 100 commits that changed a file."""
        git.require(self.place)
        return git.commits_of(self.place, self._pathspec(path))

    def lifetimes(self, *, since: str | None) -> dict[str, Lifetime]:
        """Map each file to its first and last commit, of all that HEAD has or of those after `since`.

        A merge counts where it made a version that neither side had.
        """
        found: dict[str, Lifetime] = {}
        with suppress(git.Failed, git.NoRepository):
            commits = f"{since}..HEAD" if since else "HEAD"
            for change in self._changes(*git.LOG, *git.RAW, "-c", "--date-order", "--format=%H", commits):
                last = found[change.path].last if change.path in found else change.header
                found[change.path] = Lifetime(change.header, last)
        return found

    def committed(self, *selection: str, paths: Sequence[str] = ("",)) -> list[Committed]:
        """List what the selected commits did to the vault's files, the newest first. There is nothing without git."""
        header = "--format=%H%x1f%P%x1f%at%x1f%ct%x1f%an%x1f%s."  # The full stop keeps an empty subject in place.
        command = (*git.LOG, *git.RAW, "--date-order", header, *selection, "--", *map(self._pathspec, paths))
        found = []
        for change in git.parse_changes(git.names(self.place, *command)):
            commit, parents, *times, author, subject = (
                os.fsencode(change.header).decode(errors="replace").split("\x1f", 5)
            )
            path = self._vault_path(change.path)
            old = Blob(path, change.old_blob) if change.old_blob and change.was_regular else None
            new = Blob(path, change.new_blob) if change.new_blob and change.is_regular else None
            time, made = (datetime.fromtimestamp(int(seconds or 0), UTC) for seconds in times)
            parent = parents.partition(" ")[0]
            found.append(Committed(path, old, new, commit, parent, time, made, author, subject[:-1]))
        return found

    def every_version(self) -> list[tuple[str, Blob]]:
        """Return each version that was ever committed, with its commit: on any branch, in a stash, or in the reflog."""
        everywhere = ("--all", "--reflog", "--date-order", "--full-history", "-m")
        changes = self._changes("log", *everywhere, *git.RAW, "--format=%H")
        return [(one.header[:12], Blob(one.path, one.new_blob)) for one in changes if one.new_blob and one.is_regular]

    def tips(self, *, unmerged: bool = False) -> dict[str, str]:
        """Map each local branch to its commit, the newest first."""
        listing = ["for-each-ref", "--sort=-committerdate", "--format=%(refname:lstrip=2) %(objectname)"]
        if unmerged and git.current_head(self.place).commit:
            listing.append("--no-merged=HEAD")
        rows = (git.ask(self.place, *listing, "refs/heads") or "").split("\n")
        return {name: tip for name, _, tip in (row.rpartition(" ") for row in rows if row)}

    def added_by(self, tip: str) -> list[Blob]:
        """Return the files that a branch has added or changed since it parted from HEAD."""
        try:
            changes = self._changes("diff-tree", "-r", "--merge-base", *git.RAW, "HEAD", tip)
        except git.Failed:  # They have no commit in common, or several nearest ones.
            return self.tree(tip)
        return [Blob(one.path, one.new_blob) for one in changes if one.new_blob and one.is_regular]

    def past(self, *revisions: str, under: str = "") -> Past:
        """Return the versions and the deletions that these commits and their ancestors hold."""
        selection = ("--full-history", "--date-order", "--root", "--ignore-missing", *revisions)
        past = Past({}, {})
        for change in git.file_changes(self.place, *selection, "--", self._pathspec(under), header="%ct"):
            path = nfc(self._vault_path(change.path))
            if change.new_blob:
                past.blobs.setdefault(path, []).append(change.new_blob)
            else:
                past.deletions.setdefault(path, float(change.header))
        return past

    def ignored(self) -> list[str]:
        """Return the Markdown files that `git add` would leave out."""
        options = ("-z", "--others", "--ignored", "--exclude-standard")
        paths = map(self._vault_path, git.names(self.place, "ls-files", *options, "--", self._pathspec("")))
        return [path for path in paths if path.endswith(".md") and "/." not in f"/{path}"]

    def omitted(self, paths: Sequence[str]) -> list[str]:
        """Return those of the paths that are committed, and that a sparse checkout leaves out."""
        if not paths:
            return []
        skipped = self.all_omitted(paths[0] if len(paths) == 1 else "")  # Many paths might not fit on a command line.
        return [path for path in paths if path in skipped]

    def all_omitted(self, under: str = "") -> set[str]:
        """Return the committed files that a sparse checkout leaves out."""
        found = git.checkout_around(self.place)
        if not (found and found.may_be_sparse()):
            return set()
        rows = git.names(self.place, "ls-files", "-tz", "--", self._pathspec(under))
        return {self._vault_path(row[2:]) for row in rows if row.startswith("S ")}

    def is_on_some_branch(self, path: str) -> bool:
        """Tell whether the last commit of any local or remote branch has this file."""
        if not self.is_in_git():
            return False
        tips = git.ask(self.place, "for-each-ref", "--format=%(objectname)", "refs/heads", "refs/remotes") or ""
        return self._is_in_any(set(tips.split()), path)

    def default_branch_has(self, path: str) -> bool:
        """Tell whether the default branch has this file, in this clone or on `origin` or `upstream`."""
        kinds = ("heads", "remotes/origin", "remotes/upstream")
        return self._is_in_any({f"refs/{kind}/{name}" for kind in kinds for name in self.default_branches()}, path)

    def _is_in_any(self, revisions: set[str], path: str) -> bool:
        """Tell whether any of the revisions has this file."""
        names = "".join(f"{revision}:./{self.prefix}{path}\n" for revision in revisions)
        if not names:
            return False
        with suppress(git.Failed, git.NoRepository):
            given = names.encode(errors="surrogateescape")
            return b" blob " in git.run(self.place, "cat-file", "--batch-check", given=given)
        return False

    def names_of_checkout(self) -> set[str]:
        """Return the names that others may know this branch by: its own, its former ones, and its upstream's.

        For a detached HEAD, they are those of the local and remote branches that are at its commit.
        """
        here = self.branch()
        if here is None:
            return set()
        if here in self.default_branches():
            return {here}
        if here.startswith("(detached"):
            listing = ("for-each-ref", "--points-at=HEAD", "--format=%(refname)", "refs/heads", "refs/remotes")
            references = (git.ask(self.place, *listing) or "").split()
            return {re.sub(r"^refs/(?:heads|remotes/[^/]+)/", "", reference) for reference in references}
        upstream = (git.ask(self.place, "config", f"branch.{here}.merge") or "").removeprefix("refs/heads/")
        # A branch that was made from `origin/main` has that as its upstream.
        return {here, upstream, *self.beginning(here).former_names} - {"", *self.default_branches()}

    def branches_with_memories(self) -> list[str]:
        """Return the branches that have memories, starting with the one that was last committed to."""
        if not self.is_in_git():
            return []
        columns = "--format=%(objectname) %(refname:short) %(symref)"
        listing = ("for-each-ref", "--sort=-committerdate", "--count=50", columns, "refs/heads", "refs/remotes")
        rows = [row.split() for row in (git.ask(self.place, *listing) or "").splitlines()]
        rows = [row for row in rows if len(row) == 2]  # `origin/HEAD` only points to a branch.
        trees = "".join(f"{tip}:./{self.prefix}default\n" for tip, _ in rows)
        with suppress(git.Failed, git.NoRepository):
            answers = git.run(self.place, "cat-file", "--batch-check", given=trees.encode()).splitlines()
            return [name for (_, name), answer in zip(rows, answers, strict=True) if b" tree " in answer]
        return []

    def beginning(self, branch: str) -> BranchOrigin:
        """Read from the reflog where and when a branch was made, and what it was called before."""
        walk = ("log", "--walk-reflogs", "--date=unix", "--format=%H %gd %gs", f"refs/heads/{branch}", "--")
        log = git.ask(self.place, *walk) or ""
        former = re.findall(r"(?im)^\w+ \S+ branch: renamed refs/heads/(\S+) to ", log)
        created = re.search(r"(?m)^(\w+) \S+@\{(\d+)\} branch: Created from (.*)\Z", log)
        if created is None or created[3].endswith(f"/{branch}"):  # a copy of a remote's
            return BranchOrigin(former)
        return BranchOrigin(former, start=created[1], time=int(created[2]), source=created[3])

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
        """Return the contents of a commit's files that hold some text."""
        names = git.names(self.place, "grep", "-lzF", "-e", text, commit, "--", self._pathspec(""))
        found = git.blobs(self.place, [name.replace(":", ":./", 1) for name in names]) if names else []
        return list(filter(None, found))

    def is_staged(self, path: str) -> bool:
        return bool(git.names(self.place, "ls-files", "-z", "--", self._pathspec(path)))

    def _pathspec(self, path: str) -> str:
        """Turn a path in the vault into a pathspec for git. An empty path is the whole vault."""
        return self.prefix + path or "."

    def _vault_path(self, name: str) -> str:
        """Turn a path that git printed into a path in the vault."""
        return name.removeprefix(self.prefix)

    def _changes(self, *command: str) -> list[git.FileChange]:
        """Run a log or a diff over the whole vault, and return its changes with paths relative to the vault."""
        output = git.run(self.place, *command, "--", self._pathspec(""))
        return [change._replace(path=self._vault_path(change.path)) for change in git.parse_changes(git.split(output))]

    def _index_entries(self, kind: str, index: str | None = None) -> list[tuple[int, Blob]]:
        """Return the regular files of git's index, each with its merge stage. `kind` is an option of `git ls-files`."""
        entries = []
        for row in git.split(git.run(self.place, "ls-files", "-z", kind, "--", self._pathspec(""), index=index)):
            head, _, path = row.partition("\t")
            mode, blob, stage = head.split()
            if git.is_regular_mode(mode):
                entries.append((int(stage), Blob(self._vault_path(path), blob)))
        return entries

    def _paths_with_filters(self, paths: set[str]) -> set[str]:
        """Return those of the paths that git converts on checkout, by a filter or an encoding."""
        if not paths:
            return set()
        given = git.join([self.prefix + path for path in paths])
        output = git.run(self.place, "check-attr", "-z", "--stdin", *_CONVERSIONS, given=given)
        # Path, attribute and value in turn. Not `git.split`, which would drop an empty value.
        rows = output.decode(errors="surrogateescape").split("\0")
        values = zip(rows[::3], rows[2::3], strict=False)
        return {self._vault_path(path) for path, value in values if value not in ("unspecified", "unset")}

    def _read_filtered(self, blob: Blob) -> bytes:
        """Read one version through its filter.

        A batch will not do, since `--batch --filters` announces the size from before the filter.
        """
        from_top = (git.ask(self.place, "rev-parse", "--show-prefix") or "") + self.prefix + blob.path
        return git.run(git.top(self.place) or self.place, "cat-file", "--filters", f"--path={from_top}", blob.name)

    def _read_plain(self, names: Sequence[str]) -> Iterator[bytes]:
        """Read these blobs with one git process."""
        for name, data in zip(names, git.blobs(self.place, names), strict=True):
            if data is None:
                raise StorageError(f"Git cannot read the object {name}. Fetch the repository's history, and try again.")
            yield data
