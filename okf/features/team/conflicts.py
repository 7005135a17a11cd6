"""`okf resolve`: the driver's merge after the fact, for a clone that lacks the driver."""

from pathlib import Path

from okf.core.change import Change, apply
from okf.core.context import Context
from okf.features.team import driver, lineage
from okf.features.team.moves import Moves
from okf.format import lines, markers
from okf.format.document import Document, differs
from okf.format.merge import is_text
from okf.format.text import unix_lines
from okf.reports import Resolution
from okf.store import git
from okf.store.keys import is_inside
from okf.types import Results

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
    history = lineage.trace(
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
    merged = driver.merge_versions(path, *versions, lineage.of_last_merge(folder, path), _style(folder, path))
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
