"""Find in git the last version of a file in which an anchor was as recorded, and the commits that changed it since.

The search goes by the anchor's hash and not by a commit, so a rebase or a squash does no harm.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from okf.anchors import code, outlines, states, symbols
from okf.anchors.evidence import Version
from okf.anchors.outline import Unreadable
from okf.anchors.states import State
from okf.debug import suppress
from okf.format.anchors import Anchor
from okf.store import git

_MOST_COMMITS = 5_000
_MOST_VERSIONS = 200  # of one file
_READ_TOGETHER = 16
_PATHS_TOGETHER = 200  # on one command line
UNCOMMITTED = "not yet committed"


class _Commit(NamedTuple):
    """What one commit did to a file that existed before it."""

    line: str  # that describes the commit
    old_blob: str
    new_blob: str | None


class Step(NamedTuple):
    """One change of an anchor's code."""

    commit: str  # as one line, or UNCOMMITTED
    old: Version
    new: Version | None  # None if the code is gone after it


class FileHistory:
    """The committed versions of a project's files, read from git as they are needed."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._at_head: dict[str, str | None] = {}
        self._commits: dict[str, list[_Commit]] = {}
        self._data: dict[str, bytes | None] = {}

    def expect(self, paths: Iterable[str]) -> None:
        """Read the logs of many files together, which is much quicker than one at a time."""
        new = sorted(set(paths) - self._commits.keys())
        for first in range(0, len(new), _PATHS_TOGETHER):
            self._read_head(new[first : first + _PATHS_TOGETHER])
            self._read_log(new[first : first + _PATHS_TOGETHER])

    def recorded(self, state: State) -> Version | None:
        """Return the last committed version in which the anchor was as recorded."""
        mismatch = None  # the symbol's text in a version that did not match, which saves parsing the next
        for _, data, _ in self._changes(state):
            text = code.text_of(data) or ""
            if mismatch and mismatch in text:
                continue
            spans, matches = locate_anchor(_sought(state), data)
            if matches:
                return Version(text, spans)
            if len(spans) == 1:
                mismatch = _with_neighbours(text, *spans[0])
        return None

    def steps(self, state: State) -> list[Step]:
        """List the changes of an anchor's code since it was as recorded, newest first."""
        anchor = _sought(state)
        steps = []
        for commit, old_data, new_data in self._changes(state):
            old = version_of(anchor, old_data)
            new = version_of(anchor, new_data)
            if old and (not new or _identity(anchor, old) != _identity(anchor, new)):
                steps.append(Step(commit, old, new))
            if locate_anchor(anchor, old_data)[1]:
                break
        return steps

    def _changes(self, state: State) -> Iterator[tuple[str, bytes, bytes | None]]:
        """Yield each commit of the anchor's file, newest first, with the file's contents before and after it.

        What is not committed comes first. A file that was renamed goes on under its recorded path.
        """
        later = None  # the oldest version under the present path, which a rename seems to create from nothing
        for path in dict.fromkeys([state.now.path if state.now else state.anchor.path, state.anchor.path]):
            self._read_head([path])
            at_head = self._read(self._at_head[path])
            if at_head is not None:
                file = code.readable(self._project, state.now.path if state.now else path)
                yield UNCOMMITTED, at_head, Path(file.full).read_bytes() if file else None
                later = at_head
            self._read_log([path])
            commits = self._commits[path][:_MOST_VERSIONS]
            for number, commit in enumerate(commits):
                old = self._read(commit.old_blob, *(one.old_blob for one in commits[number : number + _READ_TOGETHER]))
                if old is not None:
                    is_renamed = state.now and state.now.path != path and not commit.new_blob
                    yield commit.line, old, later if is_renamed else self._read(commit.new_blob)
                    later = old

    def _read_head(self, paths: list[str]) -> None:
        """Look up the blobs of these files in the last commit, unless they are known."""
        new = [path for path in paths if path not in self._at_head]
        self._at_head |= dict.fromkeys(new)
        with suppress(git.Failed, git.NoRepository):
            entries = git.tree(self._project, "HEAD", *_inside(new)) if _inside(new) else ()
            self._at_head |= {entry.path: entry.blob for entry in entries}

    def _read_log(self, paths: list[str]) -> None:
        """List the commits of these files, newest first, unless they are known."""
        new = [path for path in paths if path not in self._commits]
        self._commits |= {path: [] for path in new}
        selection = (f"--max-count={_MOST_COMMITS}", "--", *_inside(new))
        for change in git.file_changes(self._project, *selection, header="%H %s (%an, %as)") if _inside(new) else ():
            name, _, rest = change.header.partition(" ")
            line = f"{name[:12]} {rest.encode(errors='replace').decode()}"
            if change.old_blob and change.path in new:
                self._commits[change.path].append(_Commit(line, change.old_blob, change.new_blob))

    def _read(self, blob: str | None, *coming: str) -> bytes | None:
        """Return a blob's contents. If git must be asked, those of the coming ones are read too."""
        if blob and blob not in self._data:
            blobs = [one for one in dict.fromkeys([blob, *coming]) if one not in self._data]
            self._data.update(zip(blobs, git.blobs(self._project, blobs), strict=True))
        return self._data[blob] if blob else None


def _inside(paths: list[str]) -> list[str]:
    return [path for path in paths if not path.startswith(("/", ".."))]


def _sought(state: State) -> Anchor:
    """Return the anchor to look for in old versions. Of a file that is gone, the last version will do."""
    anchor = state.anchor
    return anchor._replace(hash="") if anchor.kind == "file" and state.outcome == "gone" else anchor


def _with_neighbours(text: str, first: int, last: int) -> str | None:
    """Return some lines with those around them, which show where they end.

    It is None if no text follows them closely.
    """
    lines = text.split("\n")
    return "\n".join(lines[max(first - 2, 0) : last + 3]) if "".join(lines[last : last + 3]).strip() else None


def version_of(anchor: Anchor, data: bytes | None) -> Version | None:
    """Return the anchor's code in one version of its file, or None if that version lacks it."""
    spans = [] if data is None else locate_anchor(anchor, data)[0]
    is_there = spans or not (anchor.symbol or anchor.lines)
    return Version(code.text_of(data) or "", spans) if data is not None and is_there else None


def _identity(anchor: Anchor, version: Version) -> str:
    """Return a value that differs between two versions only if the anchor's code does."""
    if anchor.symbol:
        known = outlines.of_text(anchor.path, version.text, only=anchor.symbol).symbols
        return known[anchor.symbol].syntax if anchor.symbol in known else ""
    return "" if anchor.lines else version.text


def locate_anchor(anchor: Anchor, data: bytes) -> tuple[list[list[int]], bool]:
    """Return the anchor's lines in one version of its file, and whether it is as recorded there."""
    if not (anchor.symbol or anchor.lines):
        return [], anchor.hash in ("", code.fingerprint_of(data))
    text = code.text_of(data) or ""
    if anchor.kind == "lines":
        span = states.find_lines(text, anchor)
        return ([list(span)], True) if span else ([], False)
    with suppress(Unreadable):
        known = outlines.of_text(anchor.path, text, only=anchor.symbol).symbols
        names = [anchor.symbol] if anchor.hash else symbols.lookup(known, anchor.symbol)
        if names and names[0] in known:
            return known[names[0]].spans, anchor.hash in ("", known[names[0]].syntax)
    return [], False
