"""Decide which changes of a memory's code put it in doubt, and so mark it as drifted.

`states` tells whether the code has changed, and `history` finds it as it was. `evidence` compares both with the text.
"""

from pathlib import Path
from typing import Any, NamedTuple

from okf import call
from okf.anchors import baseline, code, evidence, outlines, states
from okf.anchors.evidence import Bearing, Claim, Verdict, Version
from okf.anchors.history import FileHistory
from okf.anchors.outline import digest
from okf.anchors.states import State
from okf.format import anchors, meta
from okf.format.anchors import Anchor
from okf.format.diff import diff_hunks
from okf.format.document import Document
from okf.format.note import Note
from okf.store import files, git, places
from okf.store.store import Store

VERSION = 2  # Raise this when `evidence` judges otherwise, so that no cached verdict is used.
_MOST_LOOKUPS = 40  # in git's history, for the labels of one call


class Mark(NamedTuple):
    """One reason why a memory may no longer be true."""

    state: State
    bearing: Bearing | None = None  # of a change. It is None if the code is gone, or git lacks it as it was.
    lost_name: str = ""  # a name that the project no longer has. The state's anchor is then a file that had it.

    def __str__(self) -> str:
        return self.lost_name or str(self.state.anchor)

    @property
    def fails_check(self) -> bool:
        """Whether `okf drift --check` fails for it: a person gave the anchor, and the memory is likely false."""
        return not self.state.anchor.is_inferred and (self.bearing is None or self.bearing >= Bearing.SAME_WORDS)


def of(store: Store, note: Note) -> list[Mark]:
    """Return a memory's marks, for its label. One call does a limited amount of work in git, and says if it stops."""
    earlier = baseline.of(store, note, is_thorough=False)
    found = _of_anchors(store.project, note, [*anchors.of(note.fields), *earlier.anchors], is_thorough=False)
    return found + of_lost_names(store.project, earlier)


def of_recorded(project: Path, document: Document) -> list[Mark]:
    """Return the marks that the anchors in a memory's frontmatter give it."""
    return _of_anchors(project, document, anchors.of(document.fields), is_thorough=True)


def _of_anchors(project: Path, memory: Note | Document, given: list[Anchor], *, is_thorough: bool) -> list[Mark]:
    """Return the marks that these anchors give a memory."""
    found = (states.state_in_memory(project, anchor, memory.fields) for anchor in given)
    marks = (
        of_state(project, one, claim_of(memory), is_thorough=is_thorough)
        for one in found
        if one.is_drifted or one.has_moved
    )
    return [mark for mark in marks if mark]


def of_lost_names(project: Path, earlier: baseline.Baseline) -> list[Mark]:
    """Return a mark for each name of a baseline that the project no longer has."""
    marks = []
    for name, path in baseline.lost_names(project, earlier).items():
        cause = f"the project's code no longer has {name}, which was in {path}"
        marks.append(Mark(State(Anchor(path, is_inferred=True), "gone", cause=cause), lost_name=name))
    return marks


def claim_of(memory: Note | Document) -> Claim:
    """Return what a change is compared with: a memory's title and text."""
    return Claim.of(f"{meta.text(memory.fields.get('title'))} {memory.body}")


def of_state(project: Path, state: State, claim: Claim, *, is_thorough: bool) -> Mark | None:
    """Return the mark that one anchor's state gives a memory, if it gives one."""
    if (
        state.has_moved
        and state.now
        and state.anchor.is_inferred
        and claim.names_old_path(state.anchor.path, state.now.path)
    ):
        return Mark(state._replace(outcome="changed", cause=f"{state.anchor} has moved to {state.now.path}"))
    if state.outcome != "changed" or not state.now:
        return Mark(state) if state.is_drifted else None
    verdict = _cached_verdict(project, state, state.now, claim, is_thorough=is_thorough)
    if verdict:
        return Mark(state, verdict.bearing) if verdict.is_marked else None
    if state.anchor.kind == "file" and state.anchor.is_inferred:
        present = present_version(project, state, Version("", []))
        return Mark(state) if evidence.has_other_number(present, claim) else None
    return Mark(state)


def _cached_verdict(project: Path, state: State, now: Anchor, claim: Claim, *, is_thorough: bool) -> Verdict | None:
    """Judge a changed anchor, or return None if git lacks its old code or the call has used up its lookups."""
    present = code.file_fingerprint(project, now.path) if state.anchor.lines else now.hash
    name = digest(repr([str(project), state.anchor, present, sorted(claim.words), claim.is_exclusive])).partition(":")[
        2
    ]
    saved = places.cache_folder(None) / f"verdicts-{VERSION}" / f"{name}.json"
    verdict, stamp = files.load_cache(saved, _verdict_from_json) or (None, None)
    if verdict or stamp == git.head_signature(project):  # Without a verdict, a later commit may bring the code.
        return verdict
    lookups = call.remembered("lookups in history", list[str])
    if not is_thorough and len(lookups) >= _MOST_LOOKUPS:
        call.warn(baseline.LEFT_OUT)
        return None
    lookups.append(name)
    old = history_of(project).recorded(state)
    verdict = evidence.judge(state.anchor, old, present_version(project, state, old), claim) if old else None
    files.save_cache(saved, [verdict, git.head_signature(project)])
    return verdict


def _verdict_from_json(saved: Any) -> tuple[Verdict | None, list[int]]:
    verdict, stamp = saved
    return Verdict(Bearing(verdict[0]), bool(verdict[1])) if verdict else None, stamp


def history_of(project: Path) -> FileHistory:
    """Return the project's history, of which each part is read once in a call."""
    return call.remembered(("file history", project), lambda: FileHistory(project))


def present_version(project: Path, state: State, recorded: Version) -> Version:
    """Return the code that an anchor covers now. For a range, that is the lines which took its place."""
    file = code.find(project, state.now.path) if state.now else None
    text = (code.text(file) or "") if file else ""
    if file and state.anchor.symbol:
        return Version(text, outlines.of_file(file).symbols[state.anchor.symbol].spans)
    if file and state.anchor.lines:
        span = moved_span(recorded, text)
        return Version(text, [list(span)]) if span else Version("", [])
    return Version(text, [])


def moved_span(recorded: Version, text: str) -> tuple[int, int] | None:
    """Return the lines that stand where a recorded range once was.

    It is None if the range was deleted, or is lost in a larger rewrite.
    """
    ((first, last),) = recorded.spans
    start, end = first - 1, last  # as a slice
    shift_of_start = shift_of_end = 0
    for hunk_start, hunk_end, added in diff_hunks(recorded.text.split("\n"), text.split("\n")):
        growth = len(added) - (hunk_end - hunk_start)
        if hunk_end <= start:
            shift_of_start += growth
            shift_of_end += growth
        elif hunk_start < end:
            shift_of_start -= max(start - hunk_start, 0)
            shift_of_end += growth + max(hunk_end - end, 0)
    size = end + shift_of_end - start - shift_of_start
    return (first + shift_of_start, last + shift_of_end) if 0 < size <= states.MAX_LINES else None


def cleared_drift_notice(project: Path, before: Document, after: Document) -> str | None:
    """Return a warning if an edit ended a memory's drift only by naming an anchor again, with the same text."""
    if before.body != after.body:
        return None
    renewed = {str(one) for one in set(anchors.of(after.fields)) - set(anchors.of(before.fields))}
    causes = [mark.state.cause for mark in of_recorded(project, before) if str(mark) in renewed]
    if not causes:
        return None
    return f"Naming its anchor again cleared its drift ({causes[0]}). Correct the text if it is no longer true."
