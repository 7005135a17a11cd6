"""`okf resolve`: merge the memories that git left in conflict, and repair the links that a move broke."""

import os
import posixpath
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from okf import call
from okf.core.change import Change, apply
from okf.core.context import Context
from okf.errors import InvalidInput
from okf.format import links, markers, media, meta, schema
from okf.format.document import Document, differs
from okf.format.relink import Relinker
from okf.format.text import fold_name, unix_lines
from okf.merge import driver, lines
from okf.merge.memory import continues, is_text
from okf.reports import Resolution
from okf.store import files, git
from okf.store.keys import is_inside, is_memory
from okf.store.store import Store
from okf.types import Results

# Repairing the links and attachments that one branch wrote while another moved a memory.
# Git carries the text to the new path, often without running the driver, and knows nothing of what it points to.

_BOTH_SIDES = ("HEAD", "MERGE_HEAD")


class _Rename(NamedTuple):
    old: str
    new: str
    old_blob: str
    new_blob: str
    commit: str


class _Attachment(NamedTuple):
    written: str  # its path, as the memory lists it
    found: str  # where the file is
    home: str  # where it belongs


class _MoveRepairs:
    """Repairs links after the moves in git's history. Git is asked only once a memory has a link or an attachment."""

    def __init__(self, store: Store, paths: list[str]) -> None:
        self._store = store
        self._file_names = {fold_name(posixpath.basename(path)) for path in paths}
        self._is_move_cache: dict[_Rename, bool] = {}

    def repair(self, change: Change, paths: list[str]) -> list[str]:
        """Repair these memories, and give the paths of all the files that this concerned."""
        repaired = []
        for path in filter(is_memory, paths):
            try:
                repaired += self._repair(change, path)
            except InvalidInput as error:
                change.notices.append(f"The links in {path} were not repaired. {error}")
        return repaired

    def _repair(self, change: Change, path: str) -> list[str]:
        """Repair one memory's links and move its attachments. Return the paths of the files concerned."""
        document = Document.parse(change.files.read(path) or b"")
        if document.damage:
            return []
        targets = dict(self._link_repairs(path, document))
        attachments = list(self._attachment_repairs(path, document))
        for attachment in attachments:
            targets[attachment.written, "field"] = attachment.home
            targets[attachment.written, "link"] = attachment.home
        if not targets:
            return []
        change.files.write(path, _relinked(path, document, targets).to_bytes())
        repaired = [path]
        for _, found, home in attachments:
            if found != home:
                change.files.write(home, change.files.read(found))
                change.files.write(found, None)
            repaired += [found, home]
        return repaired

    def _link_repairs(self, path: str, document: Document) -> Iterator[tuple[tuple[str, str], str]]:
        """Yield each link that no longer leads where it should, with its kind, and the path that its author meant."""
        written = {(link.target, "wiki" if link.wiki else "link") for link in links.in_body(document.rest)}
        in_fields = links.paths_in_fields(document.fields)
        written |= {(target, "field") for place, target in in_fields if place[0] != schema.ATTACHMENTS}
        for target, kind in written:
            meant = (
                self._intended_path_of_wikilink(path, target)
                if kind == "wiki"
                else self._intended_path(path, target, kind)
            )
            if meant:
                yield (target, kind), meant

    def _intended_path_of_wikilink(self, path: str, target: str) -> str | None:
        """Return where a wikilink's target has moved, or None if the link needs no repair."""
        named = f"{path.partition('/')[0]}/{target.removesuffix('.md')}.md"
        # A wikilink also finds a memory of that name in any other folder.
        if fold_name(posixpath.basename(named)) in self._file_names:
            return None
        return self._present_path(named)

    def _intended_path(self, path: str, target: str, kind: str) -> str | None:
        """Return the file that a link in the memory at `path` was meant to name, or None if it needs no repair."""
        named = links.locate(path, target)
        # A path field may also start from the bundle's root or the project's.
        readings = [named, *links.candidates(path, target), f"../{target}"] if kind == "field" else [named]
        works = any(map(self._exists, readings))
        for rename in self._renames_to(path):
            meant = self._present_path(links.locate(rename.old, target))
            if meant and meant not in readings and (not works or self._was_added_without_move(rename, target)):
                return meant
        return None if works else self._present_path(named)

    def _attachment_repairs(self, path: str, document: Document) -> Iterator[_Attachment]:
        """Yield each attachment that is listed under an earlier key of the memory."""
        for name, entry in media.entries(document.fields).items():
            written = meta.text(entry["path"])
            home = f"{media.folder(path)}/{name}"
            listed = links.locate(path, written)
            if listed == home and self._exists(home):
                continue
            for rename in self._renames_to(path):
                left = f"{media.folder(rename.old)}/{name}"
                if links.locate(rename.old, written) == left and not self._exists(rename.old):
                    # Git itself carries a new file along where a whole folder seems to have moved.
                    found = next(filter(self._exists, (home, left, listed)), None)
                    if found:
                        yield _Attachment(written, found, home)
                    break

    def _was_added_without_move(self, rename: _Rename, target: str) -> bool:
        """Tell whether a branch that lacked the move added this link.

        From the new folder, such a link may name another file.
        """
        if self._exists(rename.old) or target not in self._links_added(rename, rename.old):
            return False
        return target not in self._links_added(rename, rename.new)

    def _links_added(self, rename: _Rename, path: str) -> set[str]:
        """Return the link targets that were added to a file by commits after a rename, or on a branch without it."""
        added, _ = git.patch_lines(self._store.folder, *_BOTH_SIDES, f"^{rename.commit}", "--", path)
        return {link.target for link in links.in_body("\n".join(added))}

    def _present_path(self, path: str) -> str | None:
        """Return where a file is now, after any moves."""
        seen = set()
        while not self._exists(path):
            rename = self._by_old_path.get(path)
            if not rename or path in seen or not self._is_move(rename):
                return self._attachment_path(path)
            seen.add(path)
            path = rename.new
        return path

    def _attachment_path(self, path: str) -> str | None:
        """Return where an attachment is now, after any moves of its memory."""
        folder, name = posixpath.split(path)
        if not folder.endswith(".files"):
            return None
        owner = self._present_path(folder.removesuffix(".files") + ".md")
        if not owner:
            return None
        home = f"{media.folder(owner)}/{name}"
        return home if self._exists(home) else None

    def _renames_to(self, path: str) -> Iterator[_Rename]:
        """Yield the moves that led a memory to this path, the latest first."""
        seen = {path}
        rename = self._by_new_path.get(path)
        while rename and rename.old not in seen and self._is_move(rename):
            yield rename
            seen.add(rename.old)
            rename = self._by_new_path.get(rename.old)

    def _is_move(self, rename: _Rename) -> bool:
        """Tell whether a rename moved one memory.

        Git also calls it a rename when a commit deletes a memory and adds a similar one.
        """
        if rename.old_blob == rename.new_blob:
            return True
        if rename not in self._is_move_cache:
            old, new = git.blobs(self._store.folder, [rename.old_blob, rename.new_blob])
            self._is_move_cache[rename] = continues(old or b"", new or b"")
        return self._is_move_cache[rename]

    def _exists(self, path: str) -> bool:
        if path.startswith("../"):  # a file of the project
            return is_inside(path[3:]) and os.path.lexists(self._store.project / path[3:])
        try:
            return is_inside(path) and files.stat_inside(self._store.folder, path) is not None
        except (OSError, ValueError):
            return False

    @cached_property
    def _by_old_path(self) -> dict[str, _Rename]:
        return {rename.old: rename for rename in self._renames}

    @cached_property
    def _by_new_path(self) -> dict[str, _Rename]:
        return {rename.new: rename for rename in self._renames}

    @cached_property
    def _renames(self) -> list[_Rename]:
        """The renames in the history of both sides, oldest first."""
        options = ("-z", "--reverse", "--raw", "--no-abbrev", "--find-renames", "--diff-filter=R", "--format=%H")
        rows = git.names(self._store.folder, *git.LOG, *options, *_BOTH_SIDES, "--", ".")
        return [
            _Rename(change.old_path, change.path, change.old_blob or "", change.new_blob or "", change.header)
            for change in git.parse_changes(rows)
        ]


def _relinked(path: str, document: Document, targets: dict[tuple[str, str], str]) -> Document:
    """Return the document with its links pointed at new paths, given by old target and kind of link."""
    relinker = Relinker(lambda _, target, kind: targets.get((target, kind)), {new: new for new in targets.values()})
    return relinker.document(document, path, path)


# Merging the files that git left in conflict, as the driver would have

_RESOLVED = "resolved"
_BASE, _OURS, _THEIRS = 1, 2, 3  # the stages of git's index

Stages = dict[int, bytes]


def resolve(context: Context) -> Results[Resolution]:
    """Merge every file in conflict, and repair what a move on one side broke on the other.

    During a merge, the files that come out whole are staged, as the driver leaves them.
    """
    store = context.store
    unmerged = {path: stages for path, stages in store.tracked.unmerged().items() if is_inside(path)}
    paths = sorted({*store.scan().files, *unmerged})
    marked = [path for path in paths if path in unmerged or _has_markers(store.read_exact(path) or b"")]
    moves = _MoveRepairs(store, paths)

    def plan(change: Change) -> dict[str, str]:
        outcomes = {}
        for path in marked:
            outcome = (
                _resolve_from_index(change, path, unmerged[path])
                if path in unmerged
                else _resolve_from_markers(change, path)
            )
            if outcome:
                outcomes[path] = outcome
        whole = [path for path in paths if outcomes.get(path, _RESOLVED) == _RESOLVED]
        return outcomes | dict.fromkeys(moves.repair(change, whole), _RESOLVED)

    _, outcomes = apply(context, plan)
    resolved = [path for path, outcome in outcomes.items() if outcome == _RESOLVED]
    merging = unmerged or git.is_merging(store.folder)
    if resolved and merging and not git.stage(store.folder, resolved):
        call.warn("The resolved files could not be staged. Run `git add` on them.")
    return Results([Resolution(path, outcome) for path, outcome in sorted(outcomes.items())])


def _has_markers(data: bytes) -> bool:
    return b"<" in data and Document.parse(data).conflict is not None


def _resolve_from_index(change: Change, path: str, stages: Stages) -> str:
    """Merge a file from the versions in git's index. Return `_RESOLVED`, or what a person has to do."""
    if not path.endswith(".md"):
        return "not a memory; choose a side"
    if len(stages) == 1:
        return "one side moved it or its folder; `git add` it where it belongs, and `git rm` it elsewhere"
    if _OURS not in stages or _THEIRS not in stages:
        return "deleted on one side and changed on the other"
    data = change.files.read(path) or b""
    document = Document.parse(data)
    folder = change.store.folder
    history = driver.trace_lineage(
        folder, ".", path, base=f":{_BASE}:./{path}", ours=f":{_OURS}:./{path}", theirs=f":{_THEIRS}:./{path}"
    )
    style = _marker_style(folder, path)
    merged = driver.merge_versions(path, stages.get(_BASE), stages[_OURS], stages[_THEIRS], history, style)
    if merged.problem == driver.NOT_TEXT:  # The index may hold what a filter made of the file.
        return merged.problem
    # A driver that could not start leaves our side as it was, with no markers.
    if not differs(data, stages[_OURS]) or (document.conflict and _is_untouched(document, stages)):
        change.files.write(path, _with_line_ends_of(document, merged.data))
        return merged.problem or _RESOLVED
    if not document.conflict:
        return "has no markers; `git add` it if it is done"
    # Someone has worked on the file. That work stays, and what the driver would refuse is theirs to finish.
    versions = _versions_in_markers(document)
    if merged.problem or not versions or any(map(_has_markers, stages.values())):
        return merged.problem or driver.CHOOSE
    _, ours, theirs = versions
    merged = driver.merge_versions(path, stages.get(_BASE), ours, theirs, history, style)
    change.files.write(path, merged.data)
    return merged.problem or _RESOLVED


def _resolve_from_markers(change: Change, path: str) -> str | None:
    """Merge a file from its markers, when git no longer knows of the conflict.

    Return `_RESOLVED`, what a person has to do, or None if it has no conflict.
    """
    document = Document.parse(change.files.read(path) or b"")
    if not document.conflict or not document.conflict.error:
        return None
    if not is_text(document):
        return driver.NOT_TEXT
    labels = {block.label for block in markers.find(document.text)}
    if any(label.endswith(".md") for label in labels):  # Git adds the paths to its labels after a rename.
        return driver.TWO_MEMORIES
    versions = _versions_in_markers(document)
    if markers.OURS in labels or not versions:  # okf refused it when it knew more than the markers tell.
        return driver.CHOOSE
    folder = change.store.folder
    merged = driver.merge_versions(
        path, *versions, driver.lineage_of_last_merge(folder, path), _marker_style(folder, path)
    )
    change.files.write(path, merged.data)
    return merged.problem or _RESOLVED


def _versions_in_markers(document: Document) -> tuple[bytes | None, bytes, bytes] | None:
    """Return the base, ours and theirs, as far as the conflict markers show them."""
    texts = markers.read(unix_lines(document.text)) if is_text(document) else None
    if not texts:
        return None

    def encoded(text: str) -> bytes:
        return Document(text.replace("\n", document.newline), bom=document.bom).to_bytes()

    base, ours, theirs = texts
    return encoded(base) if base else None, encoded(ours), encoded(theirs)


def _marker_style(folder: Path, path: str) -> markers.Style:
    """Return the style of conflict markers that git's config and attributes give a file."""
    value = git.attribute(folder, "conflict-marker-size", path)
    size = int(value) if value.isdecimal() else 0
    return driver.marker_style(folder, size or markers.DEFAULT_SIZE)


def _with_line_ends_of(document: Document, data: bytes) -> bytes:
    """Give merged data the line ends of the checked-out document.

    The index has LF where git checks a file out with CRLF.
    """
    merged = Document.parse(data)
    if merged.newline == document.newline:
        return data
    return Document(unix_lines(merged.text).replace("\n", document.newline), bom=merged.bom).to_bytes()


def _is_untouched(document: Document, stages: Stages) -> bool:
    """Tell whether the file is as the merge left it: it has no line that no version has, and lacks none of the sides'
    lines.
    """

    def lines_of(document: Document) -> set[str]:
        return {line for line in lines.split(unix_lines(document.text)) if not markers.is_marker(line)}

    base, ours, theirs = (lines_of(Document.parse(stages.get(stage, b""))) for stage in (_BASE, _OURS, _THEIRS))
    needed = (ours & theirs) | ((ours | theirs) - base)
    return needed <= lines_of(document) <= base | ours | theirs
