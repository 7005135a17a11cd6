"""Divide what waits to be learnt from into batches, and record which have been read."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from okf.continuity import captures, commits, models
from okf.continuity.commits import Commit
from okf.continuity.extraction import Source
from okf.debug import suppress
from okf.errors import NotFound
from okf.reports import Batch, Capture
from okf.store import files
from okf.store.store import Store

_COMMITS_IN_BATCH = 12
_BETWEEN_COMMITS = "\n\n=====\n\n"


class Pending(NamedTuple):
    """A batch, with what it was made from: a capture, or else some commits."""

    batch: Batch
    sources: list[Source]
    capture: Capture | None = None
    commits: tuple[Commit, ...] = ()


def waiting(store: Store, past: list[Capture], size: int) -> list[Pending]:
    """List all batches that wait, newest first. Conversations and commits take turns, so that a run has some of each.

    `past` are captures that are not saved yet, and `size` is the most characters of either in one request.
    """
    unread = sorted([*captures.undistilled(store), *past], key=lambda capture: capture.time, reverse=True)
    conversations = [of_capture(capture, size) for capture in unread]
    history = [_of_commits(group) for group in _groups(_unread_commits(store), size)]
    return [one for one in chain.from_iterable(zip_longest(conversations, history)) if one]


def named(store: Store, past: list[Capture], name: str, size: int) -> Pending:
    """Find the waiting batch of this name, or raise NotFound."""
    for capture in [*captures.undistilled(store), *past]:
        if capture.id == name:
            return of_capture(capture, size)
    newest, _, oldest = name.partition("..")
    unread = _unread_commits(store)
    places = {commit.name: place for place, commit in enumerate(unread)}
    if newest in places and oldest in places and 0 <= places[oldest] - places[newest] < _COMMITS_IN_BATCH:
        return _of_commits(unread[places[newest] : places[oldest] + 1])
    raise NotFound(f"No batch {name!r:.80} waits. `okf learn --dry-run` lists those that do.")


def mark_read(store: Store, pending: Pending) -> None:
    """Record that a batch has been read, so that no later run sends it again."""
    if pending.capture:
        captures.mark_distilled(store, pending.capture)
        return
    with files.explained("write", _read_commits_file(store)), open(_read_commits_file(store), "a") as log:
        log.write("".join(f"{commit.hash}\n" for commit in pending.commits))
    store.identity.register()


# Conversations


def of_capture(capture: Capture, size: int) -> Pending:
    """Make the batch of one capture, with a request for each `size` characters."""
    source = Source.of_capture(capture)
    requests = [models.request_for(part, "conversation") for part in _split_text(source.text, size)]
    batch = Batch(capture.id, f"a conversation of {capture.time:%Y-%m-%d}", [], sum(map(len, requests)), requests)
    return Pending(batch, [source], capture=capture)


def _split_text(text: str, size: int) -> Iterator[str]:
    """Split a text into parts of at most `size` characters, before a user's message where possible."""
    start = 0
    while text[start:].strip():
        end = start + size
        if end < len(text):
            gap = text.rfind("\n\nuser: ", start + size // 2, end)
            end = gap if gap > 0 else max(text.rfind(" ", start + size // 2, end), start + size // 2)
        yield text[start:end].strip()
        start = end


# Commits


def _read_commits_file(store: Store) -> Path:
    return store.identity.shared / "learnt-commits"


def _unread_commits(store: Store) -> list[Commit]:
    """List the commits that may teach something and that no run has read, newest first."""
    read: set[str] = set()
    with suppress(OSError):
        read = set(_read_commits_file(store).read_text(errors="replace").split())
    return commits.worth_reading(store.project, read)


def _groups(unread: list[Commit], size: int) -> Iterator[list[Commit]]:
    """Divide commits into groups of at most `size` characters. A longer commit stands alone."""
    group: list[Commit] = []
    length = 0
    for commit in unread:
        own = len(commit.as_source().text) + len(_BETWEEN_COMMITS)
        if group and (length + own > size or len(group) == _COMMITS_IN_BATCH):
            yield group
            group, length = [], 0
        group.append(commit)
        length += own
    if group:
        yield group


def _of_commits(group: list[Commit]) -> Pending:
    """Make the batch of some commits, which is one request."""
    sources = [commit.as_source() for commit in group]
    request = models.request_for(_BETWEEN_COMMITS.join(source.text for source in sources), "commits")
    newest, oldest = group[0], group[-1]
    title = f"{len(group)} commits up to {newest.date}" if len(group) > 1 else f"a commit of {newest.date}"
    batch = Batch(f"{newest.name}..{oldest.name}", title, [commit.name for commit in group], len(request), [request])
    return Pending(batch, sources, commits=tuple(group))
