"""Merge the memories that git left in conflict, and repair what a move broke."""

import os
import posixpath
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from okf.core.change import Change, apply
from okf.core.context import Context
from okf.errors import InvalidInput
from okf.format import links, markers, media, meta, schema
from okf.format.document import Document, differs
from okf.format.relink import Relinker
from okf.format.text import fold_name, unix_lines
from okf.merge import driver, lines
from okf.merge.driver import LOG
from okf.merge.memory import continues, is_text
from okf.reports import Resolution
from okf.store import files, git
from okf.store.keys import is_inside, is_memory
from okf.store.store import Store
from okf.types import Results

# Repair the links and attachments that one branch wrote while another moved a memory.
#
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
    found: str
    home: str


class Moves:
    """The moves in git's history. Git is asked only once a memory has a link or an attachment."""

    def __init__(self, store: Store, paths: list[str]) -> None:
        self._store = store
        self._file_names = {fold_name(posixpath.basename(path)) for path in paths}
        self._verdicts: dict[_Rename, bool] = {}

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
        """Each link that leads astray, with its kind, and the path that its author meant."""
        written = {(link.target, "wiki" if link.wiki else "link") for link in links.in_body(document.rest)}
        in_fields = links.paths_in_fields(document.fields)
        written |= {(target, "field") for place, target in in_fields if place[0] != schema.ATTACHMENTS}
        for target, kind in written:
            meant = self._meant_by_wikilink(path, target) if kind == "wiki" else self._meant(path, target, kind)
            if meant:
                yield (target, kind), meant

    def _meant_by_wikilink(self, path: str, target: str) -> str | None:
        named = f"{path.partition('/')[0]}/{target.removesuffix('.md')}.md"
        # A wikilink also finds a memory of that name in any other folder.
        if fold_name(posixpath.basename(named)) in self._file_names:
            return None
        return self._present_path(named)

    def _meant(self, path: str, target: str, kind: str) -> str | None:
        named = links.locate(path, target)
        # A path field may also start from the bundle's root or the project's.
        readings = [named, *links.candidates(path, target), f"../{target}"] if kind == "field" else [named]
        works = any(map(self._exists, readings))
        for rename in self._renames_to(path):
            meant = self._present_path(links.locate(rename.old, target))
            if meant and meant not in readings and (not works or self._was_written_beside(rename, target)):
                return meant
        return None if works else self._present_path(named)

    def _attachment_repairs(self, path: str, document: Document) -> Iterator[_Attachment]:
        """Each attachment that is listed under an earlier key."""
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

    def _was_written_beside(self, rename: _Rename, target: str) -> bool:
        """Whether a branch that lacked the move added this link. It may name another file from the new folder."""
        if self._exists(rename.old) or target not in self._links_added(rename, rename.old):
            return False
        return target not in self._links_added(rename, rename.new)

    def _links_added(self, rename: _Rename, path: str) -> set[str]:
        """By the commits that came after a rename, or beside it."""
        options = ("--full-history", "--unified=0", "--format=")
        patches = git.ask(self._store.folder, *LOG, *options, *_BOTH_SIDES, f"^{rename.commit}", "--", path) or ""
        added = "\n".join(line[1:] for line in patches.split("\n") if line.startswith("+"))
        return {link.target for link in links.in_body(added)}

    def _present_path(self, path: str) -> str | None:
        """Where a file is now, after any moves."""
        seen = set()
        while not self._exists(path):
            rename = self._by_old_path.get(path)
            if not rename or path in seen or not self._is_move(rename):
                return self._attachment_path(path)
            seen.add(path)
            path = rename.new
        return path

    def _attachment_path(self, path: str) -> str | None:
        folder, name = posixpath.split(path)
        if not folder.endswith(".files"):
            return None
        owner = self._present_path(folder.removesuffix(".files") + ".md")
        if not owner:
            return None
        home = f"{media.folder(owner)}/{name}"
        return home if self._exists(home) else None

    def _renames_to(self, path: str) -> Iterator[_Rename]:
        """The moves that led a memory here, the latest first."""
        seen = {path}
        rename = self._by_new_path.get(path)
        while rename and rename.old not in seen and self._is_move(rename):
            yield rename
            seen.add(rename.old)
            rename = self._by_new_path.get(rename.old)

    def _is_move(self, rename: _Rename) -> bool:
        """Git also calls it a rename when one commit deletes a memory and adds a similar one."""
        if rename.old_blob == rename.new_blob:
            return True
        if rename not in self._verdicts:
            blobs = rename.old_blob, rename.new_blob
            old, new = (git.ask(self._store.folder, "cat-file", "blob", blob) or "" for blob in blobs)
            self._verdicts[rename] = continues(old.encode(), new.encode())
        return self._verdicts[rename]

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
        """Oldest first."""
        options = ("-z", "--reverse", "--raw", "--no-abbrev", "--find-renames", "--diff-filter=R", "--format=%H")
        words = iter(git.names(self._store.folder, *LOG, *options, *_BOTH_SIDES, "--", "."))
        renames = []
        commit = ""
        for word in words:
            if word.lstrip().startswith(":"):  # the modes, the blobs and the score, and then the two paths
                old_blob, new_blob = word.split()[2:4]
                old = next(words)
                new = next(words)
                renames.append(_Rename(old=old, new=new, old_blob=old_blob, new_blob=new_blob, commit=commit))
            else:
                commit = word
        return renames


def _relinked(path: str, document: Document, targets: dict[tuple[str, str], str]) -> Document:
    relinker = Relinker(lambda _, target, kind: targets.get((target, kind)), {new: new for new in targets.values()})
    return relinker.document(document, path, path)


# `okf resolve`: the driver's merge after the fact, for a clone that lacks the driver.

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
    moves = Moves(store, paths)

    def plan(change: Change) -> dict[str, str]:
        outcomes = {}
        for path in marked:
            outcome = _from_index(change, path, unmerged[path]) if path in unmerged else _from_markers(change, path)
            if outcome:
                outcomes[path] = outcome
        whole = [path for path in paths if outcomes.get(path, _RESOLVED) == _RESOLVED]
        return outcomes | dict.fromkeys(moves.repair(change, whole), _RESOLVED)

    _, outcomes = apply(context, plan)
    warnings = []
    resolved = [path for path, outcome in outcomes.items() if outcome == _RESOLVED]
    merging = unmerged or git.ask(store.folder, "rev-parse", "--verify", "--quiet", "MERGE_HEAD")
    if resolved and merging and not git.stage(store.folder, resolved):
        warnings.append("The resolved files could not be staged. Run `git add` on them.")
    return Results([Resolution(path, outcome) for path, outcome in sorted(outcomes.items())], warnings)


def _has_markers(data: bytes) -> bool:
    return b"<" in data and Document.parse(data).conflict is not None


def _from_index(change: Change, path: str, stages: Stages) -> str:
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
    style = _style(folder, path)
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
    versions = _versions(document)
    if merged.problem or not versions or any(map(_has_markers, stages.values())):
        return merged.problem or driver.CHOOSE
    _, ours, theirs = versions
    merged = driver.merge_versions(path, stages.get(_BASE), ours, theirs, history, style)
    change.files.write(path, merged.data)
    return merged.problem or _RESOLVED


def _from_markers(change: Change, path: str) -> str | None:
    """For a conflict that git no longer knows of, as when it was committed."""
    document = Document.parse(change.files.read(path) or b"")
    if not document.conflict or not document.conflict.error:
        return None
    if not is_text(document):
        return driver.NOT_TEXT
    labels = {block.label for block in markers.find(document.text)}
    if any(label.endswith(".md") for label in labels):  # Git adds the paths to its labels after a rename.
        return driver.TWO_MEMORIES
    versions = _versions(document)
    if markers.OURS in labels or not versions:  # okf refused it when it knew more than the markers tell.
        return driver.CHOOSE
    folder = change.store.folder
    merged = driver.merge_versions(path, *versions, driver.of_last_merge(folder, path), _style(folder, path))
    change.files.write(path, merged.data)
    return merged.problem or _RESOLVED


def _versions(document: Document) -> tuple[bytes | None, bytes, bytes] | None:
    """The base, ours and theirs, as far as the markers show them."""
    texts = markers.read(unix_lines(document.text)) if is_text(document) else None
    if not texts:
        return None

    def encoded(text: str) -> bytes:
        return Document(text.replace("\n", document.newline), bom=document.bom).to_bytes()

    base, ours, theirs = texts
    return encoded(base) if base else None, encoded(ours), encoded(theirs)


def _style(folder: Path, path: str) -> markers.Style:
    attribute = git.ask(folder, "check-attr", "conflict-marker-size", "--", path) or ""
    value = attribute.rpartition(" ")[2]
    size = int(value) if value.isdecimal() else 0
    return driver.marker_style(folder, size or markers.DEFAULT_SIZE)


def _with_line_ends_of(document: Document, data: bytes) -> bytes:
    """The index has LF where git checks a file out with CRLF."""
    merged = Document.parse(data)
    if merged.newline == document.newline:
        return data
    return Document(unix_lines(merged.text).replace("\n", document.newline), bom=merged.bom).to_bytes()


def _is_untouched(document: Document, stages: Stages) -> bool:
    """Whether the file is as the merge left it: it has no line that no version has, and lacks none of the sides'."""

    def lines_of(document: Document) -> set[str]:
        return {line for line in lines.split(unix_lines(document.text)) if not markers.is_marker(line)}

    base, ours, theirs = (lines_of(Document.parse(stages.get(stage, b""))) for stage in (_BASE, _OURS, _THEIRS))
    needed = (ours & theirs) | ((ours | theirs) - base)
    return needed <= lines_of(document) <= base | ours | theirs
