"""The drift report: the memories that changes to the code have put in doubt, each with its diff and its commit."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from okf import call
from okf.anchors import baseline, checks, code, evidence, marks, states
from okf.anchors.checks import Failure
from okf.anchors.evidence import Bearing, Claim, Version
from okf.anchors.history import UNCOMMITTED
from okf.anchors.marks import Mark
from okf.anchors.states import State
from okf.core.context import Context
from okf.drift.code_change import CodeChange, changes_since, must_be_known, only_applies
from okf.drift.references import stale_references
from okf.errors import InvalidInput
from okf.format import anchors, content, cues, meta, ownership, secrets
from okf.format.anchors import Anchor
from okf.format.diff import Hunk, diff_hunks
from okf.format.note import Note
from okf.reports import Drift
from okf.search.values import Selection
from okf.store import git
from okf.store.keys import DOCUMENTS, Ref
from okf.types import Results

# Showing what changed in an anchor, as the lines of a diff

_CONTEXT = 2  # lines
_MOST_LINES = 30
_LONGEST_LINE = 200
_COMMITS_SHOWN = 3


def _diff(old: Version, new: Version, claim: Claim) -> str:
    """Build the diff between the recorded code and the present code.

    Hunks that have words of the memory come first, since a whole file may have too many to show.
    """
    before = old.lines
    first_line = old.spans[0][0] if old.spans else 1
    relevant: list[str] = []
    others: list[str] = []
    for group in _close_together(diff_hunks(before, new.lines if new.text else [])):
        lines = [f"@@ line {first_line + group[0].start} @@"]
        shown_to = max(group[0].start - _CONTEXT, 0)
        for start, end, added in group:
            lines += [f" {line}" for line in before[shown_to:start]]
            lines += [*(f"-{line}" for line in before[start:end]), *(f"+{line}" for line in added)]
            shown_to = end
        lines += [f" {line}" for line in before[shown_to : shown_to + _CONTEXT]]
        changed = "\n".join(line for line in lines if line.startswith(("-", "+")))
        (relevant if claim.words & evidence.words(changed) else others).extend(lines)
    return _clip_diff(relevant + others)


def _close_together(hunks: Iterable[Hunk]) -> list[list[Hunk]]:
    """Group the hunks whose context would overlap, so that no line is shown twice."""
    groups: list[list[Hunk]] = []
    for hunk in hunks:
        if groups and hunk.start - groups[-1][-1].end <= 2 * _CONTEXT:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    return groups


def _causing_commits(project: Path, state: State, claim: Claim) -> str | None:
    """Describe the commit that removed an anchor's code, or those that changed it in a way that matters."""
    steps = marks.history_of(project).steps(state)
    if state.outcome == "gone" or state.anchor.lines:
        causes = [step for step in steps if not step.new][:1]
    elif len(steps) == 1:  # It is named whatever the verdict, and judging is slow.
        causes = steps
    else:
        causes = [one for one in steps if one.new and evidence.judge(state.anchor, one.old, one.new, claim).is_marked]
    lines = list(dict.fromkeys(step.commit for step in reversed(causes or steps)))
    earlier = [f"{len(lines) - _COMMITS_SHOWN} earlier"] if len(lines) > _COMMITS_SHOWN else []
    return "; ".join([*earlier, *lines[-_COMMITS_SHOWN:]]) or None


def _clip_diff(lines: list[str]) -> str:
    """Join the lines of a diff, cut to size and with secrets redacted, since a report may go to a model or a pull
    request.
    """
    shown = secrets.redact("\n".join(line[: _LONGEST_LINE * 5] for line in lines[:_MOST_LINES])).split("\n")
    more = [f"… {len(lines) - _MOST_LINES} more lines"] if len(lines) > _MOST_LINES else []
    return "\n".join([*(line[:_LONGEST_LINE] for line in shown), *more])


def rewritten_lines(project: Path, anchor: Anchor, now: Anchor) -> Anchor | None:
    """Return an anchor on the lines that took the place of a changed range, if git has the old lines."""
    recorded = marks.history_of(project).recorded(State(anchor, "changed", now))
    file = code.find(project, now.path)
    span = marks.moved_span(recorded, code.text(file) or "") if recorded and file else None
    return states.new_anchor(project, str(now._replace(lines=span))) if span else None


# The report

_KINDS = ("failed_check", "gone", "changed", "unchecked", "stale_reference", "touched", "under", "contradicts")
_MOST_NEW = 200  # memories that are compared with the others
_PATHS_SHOWN = 3


def report(context: Context, since: str | None, namespace: str | None, *, tracked_only: bool) -> Results[Drift]:
    """Report the drift of every memory or, with `since`, what the change since then has to do with."""
    if tracked_only and not since:
        raise InvalidInput("--tracked-only (`tracked_only`) goes with --since.")
    changes = changes_since(context.store, since, tracked_only=tracked_only) if since else []
    added = [path for path in changes[0].added if all(path in one.added for one in changes)] if changes else []
    with context.search.snapshot(vectors="soon" if added else None) as snapshot:
        notes = snapshot.find(Selection({"namespace": namespace}))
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
    found = _findings(context, notes, namespace, changes[0] if changes else None)
    for change in changes[1:]:
        shared = set(map(_subject, _findings(context, notes, namespace, change)))
        found = [one for one in found if _subject(one) in shared]
    found += contradictions
    found.sort(key=lambda one: (_KINDS.index(one.kind), not one.touches_words))
    return Results(found, snapshot.warnings)


def _findings(context: Context, notes: list[Note], namespace: str | None, change: CodeChange | None) -> list[Drift]:
    """Report on the anchors and checks of these memories, and on what the project's documents cite."""
    project = context.store.project
    unchecked = []
    for note in notes:
        for anchor in anchors.of(note.fields):
            state = states.state_in_memory(project, anchor, note.fields)
            if must_be_known(project, state, change):
                unchecked.append(_finding(note, "unchecked", str(anchor), state.cause, is_broken=True))
    as_touched = {_subject(replace(one, kind="touched")) for one in unchecked}
    drifted = [one for one in _Reporter(context, change).findings(notes) if _subject(one) not in as_touched]
    references = stale_references(context, change) if namespace in (None, DOCUMENTS) else []
    return drifted + unchecked + references


def _subject(drift: Drift) -> tuple[str, ...]:
    """Return what identifies a finding, whichever commit the code was compared with."""
    return drift.namespace, drift.key, drift.kind, drift.anchor


def of_change(context: Context, since: str) -> list[Drift]:
    """Report only the marks and failed checks that the change since then has given to lasting memories."""
    change = changes_since(context.store, since, tracked_only=False)[0]
    if not change.paths:
        return []
    with context.search.snapshot() as snapshot:
        notes = [note for note in snapshot.find(Selection({})) if not ownership.is_personal(note.path, note.fields)]
    findings = _Reporter(context, change).findings(notes)
    return [one for one in findings if one.kind in ("failed_check", "gone", "changed")]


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
        self._store = context.store
        self._project = context.store.project
        self._change = change

    def findings(self, notes: list[Note]) -> Iterator[Drift]:
        """Yield the findings for these memories."""
        changed = []
        for note in notes:
            call.stop_if_cancelled()
            for failure in checks.failures(self._project, note.fields):
                yield from self._check_findings(note, failure)
            earlier = self._baseline(note)
            for mark in marks.of_lost_names(self._project, earlier):
                if not self._change or self._change.may_have_changed(note.path, mark.lost_name):
                    yield self._lost_name_finding(note, mark)
            for anchor in (*anchors.of(note.fields), *earlier.anchors):
                state = states.state_in_memory(self._project, anchor, note.fields)
                if state.outcome == "unknown":
                    call.warn(f"Not checked: {state.cause}.")
                differs = state.is_drifted or (state.has_moved and anchor.is_inferred)
                if differs and (not self._change or self._change.may_have_caused(note.path, state)):
                    changed.append((note, state))
                else:
                    yield from self._touched_findings(note, state, "had drifted before")
        places = (one for _, state in changed for one in (state.anchor, state.now) if one and one.kind != "area")
        marks.history_of(self._project).expect(anchor.path for anchor in places)
        for note, state in changed:
            call.stop_if_cancelled()
            marked = marks.of_state(self._project, state, marks.claim_of(note), is_thorough=True)
            if not marked:
                yield from self._touched_findings(note, state, "has changed, but not in what the memory says")
            elif self._change and not self._change.caused(note, marked):
                yield from self._touched_findings(note, state, "had drifted before")
            else:
                yield self._drift_finding(note, marked)

    def _baseline(self, note: Note) -> baseline.Baseline:
        """Look up what a memory named at its last commit, unless the change cannot have touched any of that."""
        if self._change and not any(self._change.may_have_changed(note.path, name) for name in cues.names_in(note)):
            return baseline.NOTHING
        return baseline.of(self._store, note, is_thorough=True)

    def _lost_name_finding(self, note: Note, mark: Mark) -> Drift:
        """Report a name that the project no longer has, with the commit that took it out of the file that had it."""
        commit = self._commit_that_removed(checks.Check(mark.state.anchor.path, mark.lost_name, is_wanted=True))
        return _finding(note, "gone", mark.lost_name, mark.state.cause, commit=commit, touches_words=True)

    def _touched_findings(self, note: Note, state: State, if_changed: str) -> Iterator[Drift]:
        """Report an anchor that the change touches without marking it. `if_changed` describes one that differs."""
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
            standing = standings.get(state.outcome, if_changed)
            yield _finding(note, "touched", str(state.anchor), f"the change is in {shown}; {state.anchor} {standing}")

    def _drift_finding(self, note: Note, mark: Mark) -> Drift:
        """Report a mark, with its diff and its commits if git has the recorded code."""
        state = mark.state
        finding = partial(_finding, note, state.outcome, str(mark), state.cause, is_broken=mark.fails_check)
        if state.anchor.kind == "area":
            return finding()
        recorded = marks.history_of(self._project).recorded(state)
        if not recorded:
            self._explain_missing_history()
            return finding()
        claim = marks.claim_of(note)
        return finding(
            hunk=_diff(recorded, marks.present_version(self._project, state, recorded), claim),
            commit=_causing_commits(self._project, state, claim),
            touches_words=mark.bearing is None or mark.bearing >= Bearing.SAME_WORDS,
        )

    def _explain_missing_history(self) -> None:
        """Warn that a diff or a commit cannot be shown, and say why."""

        def reason() -> str:
            if not git.is_repository(self._project):
                return "There is no git repository, or git does not work here."
            if git.is_shallow(self._project):
                return git.SHALLOW
            return "No commit has the code as it was when the memory was stored. Those of submodules are not searched."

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
