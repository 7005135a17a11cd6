"""The drift report: the memories that changes to the code have put in doubt, each with its diff and its commit."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from okf import call
from okf.anchors import checks, code, outlines, states
from okf.anchors.checks import Failure
from okf.anchors.history import UNCOMMITTED, FileHistory, RecordedCode
from okf.anchors.states import State
from okf.core.context import Context
from okf.curation.code_change import CodeChange, changes_since, must_be_known, only_applies
from okf.errors import InvalidInput
from okf.format import anchors, content, meta, secrets
from okf.format.anchors import Anchor
from okf.format.note import Note
from okf.merge.lines import diff_hunks
from okf.reports import Drift
from okf.search.values import Selection, Traits
from okf.store import git
from okf.store.keys import Ref
from okf.types import Results

# Showing what changed in an anchor, as the lines of a diff

_CONTEXT = 2  # lines
_MOST_LINES = 30
_LONGEST_LINE = 200
# A number, or a word that is long enough to be about something. Names are taken apart at underscores and humps.
_WORD = re.compile(r"\d+(?:\.\d+)*|[A-Z]?[a-z]{4,}|[A-Z]{4,}(?![a-z])|[^\W\d_a-zA-Z]{4,}")
_COMMON = frozenset(
    """
    self this that with from return import none true false null else then when must never always only each have does
    will into than them they were been what which while function class const
    """.split()  # noqa: SIM905
)


class _Diff(NamedTuple):
    text: str
    touches_words: bool  # whether a changed line has a word of the memory


def _significant_words(text: str) -> set[str]:
    """Return the numbers and the uncommon words of a text, in lower case and without a plural s."""
    return {word.lower().removesuffix("s") for word in _WORD.findall(text) if word.lower() not in _COMMON}


def _diff_of_anchor(project: Path, state: State, recorded: RecordedCode, memory_words: set[str]) -> _Diff:
    """Build the diff between the recorded code and the present code.

    Hunks that have words of the memory come first, since a whole file may have too many to show.
    """
    old = _lines_in(recorded.text, recorded.spans)
    new = _present_lines(project, state, recorded)
    first_line = recorded.spans[0][0] if recorded.spans else 1
    relevant: list[str] = []
    others: list[str] = []
    for start, end, added in diff_hunks(old, new):
        removed = old[start:end]
        lines = [f"@@ line {first_line + start} @@", *(f" {line}" for line in old[max(start - _CONTEXT, 0) : start])]
        lines += [*(f"-{line}" for line in removed), *(f"+{line}" for line in added)]
        lines += [f" {line}" for line in old[end : end + _CONTEXT]]
        (relevant if memory_words & _significant_words("\n".join([*removed, *added])) else others).extend(lines)
    return _Diff(_clip_diff(relevant + others), bool(relevant))


def _clip_diff(lines: list[str]) -> str:
    """Join the lines of a diff, cut to size and with secrets redacted, since a report may go to a model or a pull
    request.
    """
    shown = secrets.redact("\n".join(line[: _LONGEST_LINE * 5] for line in lines[:_MOST_LINES])).split("\n")
    more = [f"… {len(lines) - _MOST_LINES} more lines"] if len(lines) > _MOST_LINES else []
    return "\n".join([*(line[:_LONGEST_LINE] for line in shown), *more])


def _present_lines(project: Path, state: State, recorded: RecordedCode) -> list[str]:
    """Return the lines that the anchor covers now."""
    file = code.find(project, state.now.path) if state.now else None
    if not file:
        return []
    text = code.text(file) or ""
    if state.anchor.symbol:
        return _lines_in(text, outlines.of_file(file).symbols[state.anchor.symbol].spans)
    if state.anchor.lines:
        span = _moved_span(recorded, text)
        return _lines_in(text, [list(span)]) if span else []
    return _lines_in(text, [])


def _lines_in(text: str, spans: list[list[int]]) -> list[str]:
    """Return the lines of a text that are in these spans, or all of its lines if there is no span."""
    lines = text.removesuffix("\n").split("\n")
    return [line for first, last in spans for line in lines[first - 1 : last]] if spans else lines


def rewritten_lines(project: Path, anchor: Anchor, now: Anchor) -> Anchor | None:
    """Return an anchor on the lines that took the place of a changed range, if git has the old lines."""
    recorded = FileHistory(project, [anchor.path, now.path]).find_recorded(anchor, now)
    file = code.find(project, now.path)
    span = _moved_span(recorded, code.text(file) or "") if recorded and file else None
    return states.new_anchor(project, str(now._replace(lines=span))) if span else None


def _moved_span(recorded: RecordedCode, text: str) -> tuple[int, int] | None:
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


# The report

_KINDS = ("failed_check", "gone", "changed", "unchecked", "touched", "under", "contradicts")
_MOST_NEW = 200  # memories that are compared with the others
_PATHS_SHOWN = 3


def report(context: Context, since: str | None, namespace: str | None, *, tracked_only: bool) -> Results[Drift]:
    """Report the drift of every memory or, with `since`, what the change since then has to do with."""
    if tracked_only and not since:
        raise InvalidInput("--tracked-only (`tracked_only`) goes with --since.")
    changes = changes_since(context.store, since, tracked_only=tracked_only) if since else []
    added = [path for path in changes[0].added if all(path in one.added for one in changes)] if changes else []
    with context.search.snapshot(vectors="soon" if added else None) as snapshot:
        notes = snapshot.find(Selection({"namespace": namespace}).having(Traits(is_about_code=True)))
        contradictions = []
        for path in added[:_MOST_NEW]:
            note = snapshot.note(path)
            if note and namespace in (None, Ref.of(path).namespace) and meta.is_claim(note.fields):
                contradictions += [
                    _finding(note, "contradicts", other.key, f"may contradict {other.key}: {other.excerpt}")
                    for other in snapshot.similar(path)[:1]
                ]
    if len(added) > _MOST_NEW:
        call.warn(f"Only {_MOST_NEW} of {len(added)} new memories were compared with the others.")
    if left_out := context.store.sparse_notice():
        call.warn(left_out)
    found = _findings(context, notes, changes[0] if changes else None)
    for change in changes[1:]:
        shared = set(map(_subject, _findings(context, notes, change)))
        found = [one for one in found if _subject(one) in shared]
    found += contradictions
    found.sort(key=lambda one: (_KINDS.index(one.kind), not one.touches_words))
    return Results(found, snapshot.warnings)


def _findings(context: Context, notes: list[Note], change: CodeChange | None) -> list[Drift]:
    """Report on the anchors and checks of these memories, including the anchors that must be known and are not."""
    project = context.store.project
    unchecked = []
    for note in notes:
        for anchor in anchors.of(note.fields):
            state = states.state_in_memory(project, anchor, note.fields)
            if must_be_known(project, state, change):
                unchecked.append(_finding(note, "unchecked", str(anchor), state.cause, is_broken=True))
    as_touched = {_subject(replace(one, kind="touched")) for one in unchecked}
    return [one for one in _Reporter(context, change).findings(notes) if _subject(one) not in as_touched] + unchecked


def _subject(drift: Drift) -> tuple[str, ...]:
    """Return what identifies a finding, whichever commit the code was compared with."""
    return drift.namespace, drift.key, drift.kind, drift.anchor


def of_memory(context: Context, note: Note) -> list[Drift]:
    """Report the drift of one memory."""
    return list(_Reporter(context, None).findings([note]))


def _finding(note: Note, kind: str, anchor: str, cause: str, **more: Any) -> Drift:
    """Build one entry of the report."""
    namespace, key = Ref.of(note.path)
    text = content.from_body(note.fields, note.body)
    return Drift(
        key=key,
        namespace=namespace,
        content=text,
        revision=note.revision,
        kind=kind,
        anchor=anchor,
        cause=cause,
        **more,
    )


class _Reporter:
    """Finds the entries of a report. Given a change, it reports only what that change has to do with."""

    def __init__(self, context: Context, change: CodeChange | None) -> None:
        self._project = context.store.project
        self._change = change

    def findings(self, notes: list[Note]) -> Iterator[Drift]:
        drifted = []
        for note in notes:
            call.stop_if_cancelled()
            for failure in checks.failures(self._project, note.fields):
                yield from self._check_findings(note, failure)
            for anchor in anchors.of(note.fields):
                state = states.state_in_memory(self._project, anchor, note.fields)
                if state.outcome == "unknown":
                    call.warn(f"Not checked: {state.cause}.")
                if state.is_drifted and (not self._change or self._change.caused_drift(note.path, state)):
                    drifted.append((note, state))
                else:
                    yield from self._touched_findings(note, state)
        places = [
            one for _, state in drifted if state.anchor.kind != "area" for one in (state.anchor, state.now) if one
        ]
        history = FileHistory(self._project, (anchor.path for anchor in places))
        for note, state in drifted:
            call.stop_if_cancelled()
            yield self._drift_finding(note, state, history)

    def _touched_findings(self, note: Note, state: State) -> Iterator[Drift]:
        """Report an anchor that the change touches without making it drift."""
        paths = self._change.paths_of(state) if self._change else []
        if not paths or state.anchor.path.startswith("!"):
            return
        shown = ", ".join(paths[:_PATHS_SHOWN])
        if len(paths) > _PATHS_SHOWN:
            shown += f" and {len(paths) - _PATHS_SHOWN} more"
        if only_applies(state.anchor):
            yield _finding(note, "under", str(state.anchor), f"it applies to {shown}")
        else:
            standings = {"same": "is as the memory recorded it", "unknown": "was not checked"}
            standing = standings.get(state.outcome, "had drifted before")
            yield _finding(note, "touched", str(state.anchor), f"the change is in {shown}; {state.anchor} {standing}")

    def _drift_finding(self, note: Note, state: State, history: FileHistory) -> Drift:
        """Report a drifted anchor, with its diff and commit if git has the recorded code."""
        anchor = state.anchor
        recorded = None if anchor.kind == "area" else history.find_recorded(anchor, state.now)
        if not recorded:
            if anchor.kind != "area":
                self._explain_missing_history()
            return _finding(note, state.outcome, str(anchor), state.cause, is_broken=not anchor.is_inferred)
        memory_words = _significant_words(f"{meta.text(note.fields.get('title'))} {note.body}")
        hunk, touches_words = _diff_of_anchor(self._project, state, recorded, memory_words)
        # Most changes to a whole file have nothing to do with a memory about it.
        is_broken = not anchor.is_inferred and (touches_words or state.outcome == "gone" or anchor.kind != "file")
        details = {"hunk": hunk, "commit": recorded.ended_by, "touches_words": touches_words, "is_broken": is_broken}
        is_unseen = not hunk and anchor.kind == "file" and state.outcome == "changed"
        cause = f"{state.cause} in its encoding or its last line end" if is_unseen else state.cause
        return _finding(note, state.outcome, str(anchor), cause, **details)

    def _explain_missing_history(self) -> None:
        """Warn that a diff or a commit cannot be shown, and say why."""

        def reason() -> str:
            if not git.is_repository(self._project):
                return "There is no git repository, or git does not work here."
            if git.is_shallow(self._project):
                return git.SHALLOW
            return "No commit has the code as it was when the memory was stored."

        call.warn(f"Some changes cannot be shown. {call.remembered('no history', reason)}")

    def _check_findings(self, note: Note, failure: Failure) -> Iterator[Drift]:
        """Report a failed check, unless it has nothing to do with the change."""
        check = failure.check
        if self._change and not self._change.caused_failure(note.path, failure):
            return
        places = self._change.new_uses(note.path, failure) if self._change else failure.places
        if not places:
            cause = failure.cause
            hunk = _clip_diff([f"-{line}" for line in check.text.split("\n")])
            commit = self._commit_that_removed(check)
        else:
            cause = checks.has_unwanted(check, places)
            hunk = _clip_diff([row for place in places[:_PATHS_SHOWN] for row in self._offending_line(*place)])
            commit = self._commit_of_line(*places[0])
        yield _finding(note, "failed_check", str(check), cause, hunk=hunk, commit=commit, is_broken=True)

    def _offending_line(self, path: str, line: int) -> list[str]:
        """Return a line that has unwanted text, as the lines of a diff."""
        file = code.readable(self._project, path)
        lines = (code.text(file) or "").split("\n") if file else []
        return [f"@@ {path}:{line} @@", *(f"+{text}" for text in lines[line - 1 : line])]

    def _commit_of_line(self, path: str, line: int) -> str | None:
        """Describe the commit that last changed a line."""
        name = git.blame(self._project, path, line)
        if not name:
            return UNCOMMITTED if git.is_repository(self._project) else None
        return self._describe_commit("-1", name)

    def _commit_that_removed(self, check: checks.Check) -> str | None:
        """Describe the commit that removed the text which a check requires."""
        paths = list(checks.matching(self._project, check.path))[:100] or [check.path]
        if git.head_has_text(self._project, check.text, paths):
            return UNCOMMITTED
        return self._describe_commit("-1", "--no-textconv", f"-S{check.text}", "--", *paths)

    def _describe_commit(self, *selection: str) -> str | None:
        """Describe the selected commit in one line.

        The first commit of a shallow clone gives None, since it only seems to have made everything.
        """
        line = git.ask(self._project, "log", "--abbrev=12", "--format=%p:%h %s (%an, %as)", *selection) or ""
        parents, _, commit = line.partition(":")
        if commit and (parents or not git.is_shallow(self._project)):
            return commit
        self._explain_missing_history()
        return None
