"""Find in git the last version of a file in which an anchor was as recorded.

The search goes by the anchor's hash and not by a commit, so a rebase or a squash does no harm.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from okf.anchors import code, outlines, states, symbols
from okf.anchors.outline import Unreadable
from okf.debug import suppress
from okf.format.anchors import Anchor
from okf.store import git

_MOST_COMMITS = 5_000
_MOST_VERSIONS = 200  # of one file
_READ_TOGETHER = 16
_PATHS_TOGETHER = 200  # on one command line
UNCOMMITTED = "not yet committed"


class _FileVersion(NamedTuple):
    blob: str
    ended_by: str  # the commit that replaced it, as one line


class RecordedCode(NamedTuple):
    """The last version of a file in which an anchor was as recorded."""

    text: str
    spans: list[list[int]]  # of the anchor in that text
    ended_by: str


class FileHistory:
    """The committed versions of some files, read from git as they are needed."""

    def __init__(self, project: Path, paths: Iterable[str]) -> None:
        self._project = project
        self._versions: dict[str, list[_FileVersion]] = {}
        self._data: dict[str, bytes | None] = {}
        inside = sorted(path for path in set(paths) if not path.startswith(("/", "..")))
        for first in range(0, len(inside), _PATHS_TOGETHER):
            self._read_log(inside[first : first + _PATHS_TOGETHER])

    def _read_log(self, paths: list[str]) -> None:
        """List the committed versions of these files, newest first."""
        with suppress(git.Failed, git.NoRepository):
            for entry in git.tree(self._project, "HEAD", *paths):
                self._versions[entry.path] = [_FileVersion(entry.blob, UNCOMMITTED)]
        selection = (f"--max-count={_MOST_COMMITS}", "--", *paths)
        for change in git.file_changes(self._project, *selection, header="%H %s (%an, %as)"):
            name, _, rest = change.header.partition(" ")
            commit = f"{name[:12]} {rest.encode(errors='replace').decode()}"
            if change.old_blob:
                self._versions.setdefault(change.path, []).append(_FileVersion(change.old_blob, commit))

    def find_recorded(self, anchor: Anchor, now: Anchor | None) -> RecordedCode | None:
        """Return the last version in which the anchor was as recorded.

        `now` has the file's present path, if it was renamed.
        """
        mismatch = None  # the symbol's text in a version that did not match, which saves parsing the next
        for path in dict.fromkeys([now.path if now else anchor.path, anchor.path]):
            for data, version in self._each_version(path):
                text = code.text_of(data) or ""
                if mismatch and mismatch in text:
                    continue
                spans, matches = locate_anchor(anchor, data)
                if matches:
                    return RecordedCode(text, spans, version.ended_by)
                if len(spans) == 1:
                    mismatch = _with_neighbours(text, *spans[0])
        return None

    def _each_version(self, path: str) -> Iterator[tuple[bytes, _FileVersion]]:
        """Yield the contents of a file's versions, newest first. They are read from git a few at a time."""
        versions = self._versions.get(path, [])[:_MOST_VERSIONS]
        for number, version in enumerate(versions):
            if version.blob not in self._data:
                blobs = [one.blob for one in versions[number : number + _READ_TOGETHER]]
                self._data.update(zip(blobs, git.blobs(self._project, blobs), strict=True))
            data = self._data[version.blob]
            if data is not None:
                yield data, version


def _with_neighbours(text: str, first: int, last: int) -> str | None:
    """Return some lines with those around them, which show where they end.

    It is None if no text follows them closely.
    """
    lines = text.split("\n")
    return "\n".join(lines[max(first - 2, 0) : last + 3]) if "".join(lines[last : last + 3]).strip() else None


def locate_anchor(anchor: Anchor, data: bytes) -> tuple[list[list[int]], bool]:
    """Return the anchor's lines in one version of its file, and whether it is as recorded there."""
    if anchor.kind == "file":
        return [], anchor.is_inferred or anchor.hash in ("", code.fingerprint_of(data))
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
