"""List the changes to the memories one by one, newest first: those of commits, and those not committed yet."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

from okf import call
from okf.debug import suppress
from okf.errors import StorageError
from okf.format import ownership, schema, trust
from okf.format.document import Document, differs
from okf.format.note import revision_of
from okf.format.text import nfc
from okf.merge import authors
from okf.merge.authors import Author
from okf.merge.changes import classify
from okf.store import git
from okf.store.keys import is_inside, is_memory
from okf.store.store import Store
from okf.store.tracked import Blob, Committed
from okf.store.usage import Write

_MOST_COMMITS = 5_000  # whose branches are worked out
_MERGED_BRANCH = re.compile(
    r"Merge (?:branch '([^']+)'|remote-tracking branch '[^/']+/([^']+)'|pull request #\d+ from [^/\s]+/(\S+))"
)
_UNDATED = datetime.min.replace(tzinfo=UTC)


class Event(NamedTuple):
    """One change to one memory. A version is None on the side where there is no file."""

    path: str
    kind: str  # as in `MemoryChange`, or `moved`, or `dismissed` for a finding
    detail: str | None  # as in `MemoryChange`; for a move, the earlier path
    was: bytes | None
    now: bytes | None
    author: Author
    branch: str | None
    earlier: str | None  # the revision or the commit by which `was` can be restored
    write: Write | None = None  # if it is one uncommitted write by okf
    commit: Committed | None = None
    is_here: bool = True  # False for a commit that this checkout lacks

    @property
    def is_news(self) -> bool:
        """Whether it changes what the memory says or does, unlike a review of it."""
        return self.kind not in ("verified", "dismissed")

    def stands(self, present: bytes | None) -> bool:
        """Tell whether the file, whose bytes are `present`, is still as this change left it, reviews aside."""
        return (
            not differs(self.now, present) or not _event(self.path, self.now, present, self.author, None, None).is_news
        )


class Timeline:
    """The changes of one vault. It keeps what it has read, so use each for one call.

    With `is_local`, it also draws on what only this machine has: okf's own earlier versions, and the other branches.
    """

    def __init__(self, store: Store, namespace: str | None, *, is_local: bool = True) -> None:
        self._store = store
        self._tracked = store.tracked
        self._namespace = namespace
        self._is_local = is_local
        self._log = store.usage.writes()
        self._has_git = self._tracked.is_in_git()

    def recent(self, limit: int) -> list[Event]:
        """List the latest `limit` changes. Work state is left out, and so are verifications and dismissals."""
        revisions = ["HEAD", "--branches", "--remotes"] if self._is_local else ["HEAD"]
        # Twice as many are read, since a move takes two files and a verification gives no change.
        commits = self._tracked.committed(f"--max-count={2 * limit}", *revisions) if self._has_git else []
        commits = [one for one in commits if self._shows(one.path)]
        events = self._uncommitted(self._edited_paths(), commits, most=2 * limit)
        events += islice((one for one in self._committed(commits, batch=2 * limit) if one.is_news), 2 * limit)
        return [event for event in _newest_first(events) if event.is_news][:limit]

    def of_memory(self, path: str, limit: int) -> list[Event]:
        """List the latest changes to one memory in this checkout, with those under the keys that it had before."""
        earlier = [move.source for move in self._store.history.moves(path)]
        paths = list(filter(self._shows, dict.fromkeys([path, *earlier])))
        if not paths:
            return []
        commits = self._tracked.committed(f"--max-count={limit}", "HEAD", paths=paths) if self._has_git else []
        events = [*self._uncommitted(paths, commits, most=len(paths)), *self._committed(commits, batch=limit)]
        return _newest_first(events)[:limit]

    def _shows(self, path: str) -> bool:
        is_knowledge = is_memory(path) and is_inside(path) and not ownership.is_work_path(path)
        return is_knowledge and self._namespace in (None, path.partition("/")[0])

    # Commits

    def _committed(self, commits: list[Committed], *, batch: int) -> Iterator[Event]:
        """Yield the event of each committed change, and read the files of `batch` changes at a time."""
        here = {(one.old, one.new) for one in commits if one.commit in self._graph.here}
        # A branch that was rebased or squashed repeats the changes of this checkout.
        commits = [one for one in commits if self._graph.is_here(one.commit) or (one.old, one.new) not in here]
        for first in range(0, len(commits), batch):
            part = [one for one in commits[first : first + batch] if not self._is_purged(one)]
            try:
                contents = self._read(blob for one in part for blob in (one.old, one.new))
            except StorageError as error:  # A partial clone may lack the files, and a filter may fail.
                call.warn(f"Some commits are not listed. {error}")
                return
            for one in part:
                was = contents.get(one.old)
                now = contents.get(one.new)
                if differs(was, now):
                    yield self._commit_event(one, was, now)

    def _commit_event(self, commit: Committed, was: bytes | None, now: bytes | None) -> Event:
        writes = self._log.get(nfc(commit.path), [])
        author = authors.of_change(self._store, commit.path, was, now, writes=writes, commit=commit)
        # After a fast-forward or a squash, only the log still knows the branch.
        write = authors.logged(writes, now, commit)
        branch = write.branch if write and write.branch else self._graph.branches.get(commit.commit)
        event = _event(commit.path, was, now, author, branch, commit.parent or None)
        return event._replace(commit=commit, is_here=self._graph.is_here(commit.commit))

    def _is_purged(self, commit: Committed) -> bool:
        """Tell whether a memory was purged after a commit. Git still has its text, but okf must not show that."""
        purged = self._store.history.purged_at(commit.path)
        return purged is not None and purged >= commit.time.timestamp()

    def _read(self, blobs: Iterable[Blob | None]) -> dict[Blob | None, bytes]:
        wanted = list(dict.fromkeys(filter(None, blobs)))
        return dict(zip(wanted, self._tracked.read(wanted), strict=True)) if wanted else {}

    @cached_property
    def _graph(self) -> "_CommitGraph":
        return _CommitGraph(self._store)

    # What is not committed yet

    @cached_property
    def _head(self) -> str | None:
        return git.ask(self._tracked.place, "rev-parse", "--verify", "--quiet", "HEAD") if self._has_git else None

    @cached_property
    def _differing(self) -> dict[str, Blob | None]:
        """The files that may differ from the last commit's, with its version of each. Without git, all files."""
        if self._has_git:
            try:
                return self._tracked.differing(self._head)
            except (git.Failed, git.NoRepository) as error:
                call.warn(f"Commits are not listed. {error}")
        return dict.fromkeys(self._store.scan().files)

    def _edited_paths(self) -> list[str]:
        """List the memories that may have uncommitted changes, the last edited first."""

        def last_edit(path: str) -> float:
            try:
                return os.lstat(f"{self._store.folder}/{path}").st_mtime
            except OSError:  # It is deleted.
                return self._log[path][0].time if path in self._log else float("inf")

        logged = self._log if self._is_local else {}
        spellings = {nfc(path): path for path in (*logged, *self._differing)}
        return sorted(filter(self._shows, spellings.values()), key=last_edit, reverse=True)

    def _uncommitted(self, paths: Sequence[str], commits: list[Committed], *, most: int) -> list[Event]:
        """List the uncommitted changes to the first `most` of the paths that may have any."""
        here = [one for one in commits if self._graph.is_here(one.commit)]
        # A commit that was amended or squashed has writes from after its author's date.
        commit_times = {one.path: max(one.time, one.made).timestamp() for one in reversed(here)}
        in_commits = {one.path for one in commits}
        oldest = min(commit_times.values(), default=0)  # Any other file's last commit is no later than this.

        def may_have_changes(path: str) -> bool:
            """A file that is as git has it may have been changed and changed back, or be one that git ignores."""
            writes = self._log.get(nfc(path))
            return path in self._differing or bool(writes and writes[0].time >= commit_times.get(path, oldest))

        paths = list(islice(filter(may_have_changes, paths), most))
        contents = self._read(map(self._differing.get, paths))
        events: list[Event] = []
        for path in paths:
            with suppress(StorageError):  # The index warns of a file that cannot be read.
                now = self._store.read_exact(path)
                if now is None and self._store.history.purged_at(path) and nfc(path) not in self._log:
                    continue
                is_as_committed = path not in self._differing and path not in self._ignored
                committed = now if is_as_committed else contents.get(self._differing.get(path))
                committed_at = commit_times.get(path, oldest if committed else 0)
                writes = self._writes_since(path, committed, committed_at)
                events += self._steps(path, committed, now, writes, is_new=not committed and path not in in_commits)
        return events

    @cached_property
    def _ignored(self) -> set[str]:
        return set(self._tracked.ignored()) if self._has_git else set()

    def _writes_since(self, path: str, committed: bytes | None, seconds: float) -> list[Write]:
        """List the logged writes of a file since its last commit, which was made at `seconds`."""

        def is_later(write: Write) -> bool:
            return write.time > seconds or (write.time == seconds and write.new != _revision(committed))

        return list(takewhile(is_later, self._log.get(nfc(path), []))) if self._is_local else []

    def _steps(
        self, path: str, committed: bytes | None, now: bytes | None, writes: list[Write], *, is_new: bool
    ) -> Iterator[Event]:
        """Yield the steps from a file's `committed` version to the present one, the newest first.

        Each of okf's `writes` is one step. What lies between them was done by another program. A file `is_new` if
        no recent commit of any branch has it.
        """
        branch = self._tracked.branch()
        for write in writes:
            was = self._version(path, write.old)
            written = self._version(path, write.new)
            if (write.old and was is None) or (write.new and written is None):  # The history has been trimmed.
                break
            # A write may be of another branch or worktree, or git may have discarded it.
            signs = [written == now, write.branch == branch]
            is_lost = now is None and is_new  # Another program has deleted it, and no commit has it.
            if not (any(signs) if differs(committed, now) or is_lost else all(signs)):
                continue
            if differs(written, now):
                author = authors.of_change(self._store, path, written, now, writes=[], commit=None)
                yield _event(path, written, now, author, branch, write.new)
            event = _event(path, was, written, authors.of_write(write, was, written), write.branch, write.old)
            yield event._replace(write=write)
            now = was
        if differs(committed, now):
            author = authors.of_change(self._store, path, committed, now, writes=self._log.get(path, []), commit=None)
            yield _event(path, committed, now, author, branch, self._head)

    def _version(self, path: str, revision: str | None) -> bytes | None:
        return self._store.history.read(path, revision) if revision else None


def _revision(data: bytes | None) -> str | None:
    return None if data is None else revision_of(data)


def _event(
    path: str, was: bytes | None, now: bytes | None, author: Author, branch: str | None, earlier: str | None
) -> Event:
    """Build the event for the change between two versions of a file."""
    kind, detail = classify(path, was, now)
    if kind == "changed" and _without_dismissals(was) == _without_dismissals(now):
        kind = "dismissed"
    return Event(nfc(path), kind, detail, was, now, author, branch, None if was is None else earlier)


def _without_dismissals(data: bytes | None) -> tuple[object, str]:
    document = Document.parse(data or b"")
    return {name: value for name, value in document.fields.items() if name != schema.DISMISSED}, document.body


def _newest_first(events: list[Event]) -> list[Event]:
    """Sort events by time, and join the two halves of each move. Those of one file keep the order of its versions."""
    times: dict[tuple[str, bool], datetime] = {}
    keyed = []
    for event in _with_moves(events):
        time = event.author.at or _UNDATED
        time = times[event.path, event.is_here] = min(time, times.get((event.path, event.is_here), time))
        keyed.append((time, event))
    return [event for _, event in sorted(keyed, key=lambda pair: pair[0], reverse=True)]


def _with_moves(events: list[Event]) -> list[Event]:
    """Replace a deletion and an addition of the same text, with one move.

    The two must be in one commit, or in one write by okf, or both be uncommitted edits by another program.
    """

    def identity(event: Event) -> tuple[object, ...]:
        document = Document.parse(event.now or event.was or b"")
        text = trust.content_hash(event.path, document.fields, document.body)
        return text, event.commit and event.commit.commit, event.write and (event.write.actor, event.write.time)

    deletions = {identity(event): event for event in events if event.kind == "deleted"}
    joined = []
    sources = []
    for event in events:
        source = deletions.pop(identity(event), None) if deletions and event.kind == "added" else None
        if source and source.path != event.path:
            sources.append(source)
            event = event._replace(kind="moved", detail=source.path, was=source.was, author=source.author)
        joined.append(event)
    return [event for event in joined if event not in sources]


class _CommitGraph:
    """Knows which of the latest commits this checkout has, and on which branch each was made.

    Git records no branch in a commit. So a commit counts for the branch whose first parents lead to it, or else for
    the one that its merge names.
    """

    def __init__(self, store: Store) -> None:
        tracked = store.tracked
        log = (*git.LOG, f"--max-count={_MOST_COMMITS}", "--format=%H %P%x1f%s", "HEAD", "--branches", "--remotes")
        self._parents: dict[str, list[str]] = {}
        self._subjects: dict[str, str] = {}
        for row in (git.ask(tracked.place, *log, "--") or "").split("\n"):
            names, _, subject = row.partition("\x1f")
            if names:
                commit, *parents = names.split()
                self._parents[commit] = parents
                self._subjects[commit] = subject
        self.branches: dict[str, str] = {}
        self.here: set[str] = set()
        listing = git.ask(tracked.place, "show-ref", "--head") or ""
        tips = {name: commit for commit, _, name in (row.partition(" ") for row in listing.split("\n"))}
        self._mark_ancestors(tips.get("HEAD", ""))
        names_of = {name: re.sub(r"^refs/(?:heads|remotes/[^/]+)/", "", name) for name in tips}
        first = [*tracked.default_branches(), tracked.branch()]
        branches = [name for name in tips if names_of[name] not in (name, "HEAD")]
        for name in sorted(branches, key=lambda name: [*first, names_of[name]].index(names_of[name])):
            self._name_line(tips[name], names_of[name])
        for commit, parents in self._parents.items():  # the newest first
            merged = _MERGED_BRANCH.match(self._subjects[commit])
            for parent in parents[1:]:
                self._name_line(parent, "".join(merged.groups("")) if merged else self.branches.get(commit, ""))

    def is_here(self, commit: str) -> bool:
        """Tell whether this checkout has a commit. One that is too old to have been looked at counts as here."""
        return commit in self.here or commit not in self._parents

    def _mark_ancestors(self, head: str) -> None:
        pending = [head]
        while pending:
            commit = pending.pop()
            if commit not in self.here:
                self.here.add(commit)
                pending += self._parents.get(commit, [])

    def _name_line(self, commit: str, branch: str) -> None:
        """Give a branch's name to a commit and its first parents, as far as they have none."""
        while commit in self._parents and commit not in self.branches:
            self.branches[commit] = branch
            commit = next(iter(self._parents[commit]), "")
