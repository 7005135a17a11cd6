"""The last version of a file in which an anchor was as recorded.

It is found by the anchor's hash and not by a commit's, so a rebase or a squash does no harm.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from okf.anchors import code, outlines, states, symbols
from okf.anchors.outline import Unreadable
from okf.format.anchors import Anchor
from okf.store import git

_MOST_COMMITS = 5_000
_MOST_VERSIONS = 200  # of one file
_READ_TOGETHER = 16
_PATHS_TOGETHER = 200  # on one command line
UNCOMMITTED = "not yet committed"


class Version(NamedTuple):
    blob: str
    ended_by: str  # the commit that replaced it, as one line


class Earlier(NamedTuple):
    text: str
    spans: list[list[int]]  # of the anchor in that text
    ended_by: str


class History:
    def __init__(self, project: Path, paths: Iterable[str]) -> None:
        self._project = project
        self._versions: dict[str, list[Version]] = {}
        self._data: dict[str, bytes | None] = {}
        inside = sorted(path for path in set(paths) if not path.startswith(("/", "..")))
        for first in range(0, len(inside), _PATHS_TOGETHER):
            self._read_log(inside[first : first + _PATHS_TOGETHER])

    def _read_log(self, paths: list[str]) -> None:
        for row in git.names(self._project, "ls-tree", "-z", "HEAD", "--", *paths):
            head, _, path = row.partition("\t")
            self._versions[path] = [Version(head.split()[2], UNCOMMITTED)]
        raw = ("--raw", "-z", "--no-renames", "--no-abbrev", "--relative", f"--max-count={_MOST_COMMITS}")
        # A commit's line is followed by two rows for each file: its modes and blobs, and its path.
        rows = iter(git.names(self._project, "log", *raw, "--format=%H %s (%an, %as)", "--", *paths))
        commit = ""
        for row in rows:
            if not row.lstrip().startswith(":"):
                name, _, rest = row.strip().partition(" ")
                commit = f"{name[:12]} {rest.encode(errors='replace').decode()}"
                continue
            before = row.split()[2]
            path = next(rows)
            if before.strip("0"):
                self._versions.setdefault(path, []).append(Version(before, commit))

    def earlier(self, anchor: Anchor, now: Anchor | None) -> Earlier | None:
        """`now` has the file's present path, if it was renamed."""
        unlike = None  # the symbol's text in a version that did not match, which saves parsing the next
        for path in dict.fromkeys([now.path if now else anchor.path, anchor.path]):
            for data, version in self._each_version(path):
                text = code.text_of(data) or ""
                if unlike and unlike in text:
                    continue
                spans, matches = locate(anchor, data)
                if matches:
                    return Earlier(text, spans, version.ended_by)
                if len(spans) == 1:
                    unlike = _with_neighbours(text, *spans[0])
        return None

    def _each_version(self, path: str) -> Iterator[tuple[bytes, Version]]:
        versions = self._versions.get(path, [])[:_MOST_VERSIONS]
        for number, version in enumerate(versions):
            if version.blob not in self._data:
                blobs = [one.blob for one in versions[number : number + _READ_TOGETHER]]
                self._data.update(zip(blobs, git.blobs(self._project, blobs), strict=True))
            data = self._data[version.blob]
            if data is not None:
                yield data, version


def _with_neighbours(text: str, first: int, last: int) -> str | None:
    """Some lines, and those around them that show where they end. None if nothing follows them closely."""
    lines = text.split("\n")
    return "\n".join(lines[max(first - 2, 0) : last + 3]) if "".join(lines[last : last + 3]).strip() else None


def locate(anchor: Anchor, data: bytes) -> tuple[list[list[int]], bool]:
    """The anchor's lines in one version of its file, and whether it is as recorded there."""
    if anchor.kind == "file":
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
