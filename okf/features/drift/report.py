"""`okf drift`: each memory that the code has put in doubt, with what changed."""

from collections.abc import Iterator
from typing import Any

from okf import call
from okf.anchors import checks, code, states
from okf.anchors.checks import Failure
from okf.anchors.states import State
from okf.core.context import Context
from okf.errors import InvalidInput
from okf.features.drift import hunks
from okf.features.drift.change import CodeChange
from okf.features.drift.history import UNCOMMITTED, History
from okf.format import anchors, content, meta
from okf.format.note import Note
from okf.reports import Drift
from okf.search.values import Selection, Traits
from okf.store import git
from okf.store.keys import Ref
from okf.types import Results

_KINDS = ("failed_check", "gone", "changed", "touched", "under", "contradicts")
_MOST_NEW = 200  # memories that are compared with the others
_PATHS_SHOWN = 3


def report(context: Context, since: str | None, namespace: str | None, *, tracked_only: bool) -> Results[Drift]:
    if tracked_only and not since:
        raise InvalidInput("--tracked-only (`tracked_only`) goes with --since.")
    change = CodeChange(context.store, since, tracked_only=tracked_only) if since else None
    with context.search.snapshot(vectors="soon" if change and change.added else None) as snapshot:
        notes = snapshot.find(Selection({"namespace": namespace}).having(Traits(is_about_code=True)))
        found = []
        for path in change.added[:_MOST_NEW] if change else ():
            note = snapshot.note(path)
            if note and namespace in (None, Ref.of(path).namespace) and meta.is_claim(note.fields):
                found += [
                    _drift(note, "contradicts", other.key, f"may contradict {other.key}: {other.excerpt}")
                    for other in snapshot.similar(path)[:1]
                ]
    if change and len(change.added) > _MOST_NEW:
        call.warn(f"Only {_MOST_NEW} of {len(change.added)} new memories were compared with the others.")
    found += _Reporter(context, change).findings(notes)
    found.sort(key=lambda one: (_KINDS.index(one.kind), not one.touches_words))
    return Results(found, snapshot.warnings)


def of_memory(context: Context, note: Note) -> list[Drift]:
    return list(_Reporter(context, None).findings([note]))


def _drift(note: Note, kind: str, anchor: str, cause: str, **more: Any) -> Drift:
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
    """With a change, it reports only what that change has to do with."""

    def __init__(self, context: Context, change: CodeChange | None) -> None:
        self._project = context.store.project
        self._change = change

    def findings(self, notes: list[Note]) -> Iterator[Drift]:
        drifted = []
        for note in notes:
            call.stop_if_cancelled()
            for failure in checks.failures(self._project, note.fields):
                yield from self._failed_check(note, failure)
            for anchor in anchors.of(note.fields):
                state = states.state(self._project, anchor)
                if state.outcome == "unknown":
                    call.warn(f"Not checked: {state.cause}.")
                if state.is_drifted and (not self._change or self._change.caused_drift(note.path, state)):
                    drifted.append((note, state))
                else:
                    yield from self._touched(note, state)
        places = [
            one for _, state in drifted if state.anchor.kind != "area" for one in (state.anchor, state.now) if one
        ]
        history = History(self._project, (anchor.path for anchor in places))
        for note, state in drifted:
            call.stop_if_cancelled()
            yield self._drifted(note, state, history)

    def _touched(self, note: Note, state: State) -> Iterator[Drift]:
        paths = self._change.touches(state) if self._change else []
        if not paths:
            return
        shown = ", ".join(paths[:_PATHS_SHOWN])
        if len(paths) > _PATHS_SHOWN:
            shown += f" and {len(paths) - _PATHS_SHOWN} more"
        if state.anchor.kind == "area":
            yield _drift(note, "under", str(state.anchor), f"it applies to {shown}")
        else:
            standings = {"same": "is as the memory recorded it", "unknown": "was not checked"}
            standing = standings.get(state.outcome, "had drifted before")
            yield _drift(note, "touched", str(state.anchor), f"the change is in {shown}; {state.anchor} {standing}")

    def _drifted(self, note: Note, state: State, history: History) -> Drift:
        anchor = state.anchor
        earlier = None if anchor.kind == "area" else history.earlier(anchor, state.now)
        if not earlier:
            if anchor.kind != "area":
                self._explain_missing_history()
            return _drift(note, state.outcome, str(anchor), state.cause, is_broken=True)
        memory_words = hunks.words(f"{meta.text(note.fields.get('title'))} {note.body}")
        hunk, touches_words = hunks.show(self._project, state, earlier, memory_words)
        # Most changes to a whole file have nothing to do with a memory about it.
        is_broken = touches_words or state.outcome == "gone" or anchor.kind != "file"
        details = {"hunk": hunk, "commit": earlier.ended_by, "touches_words": touches_words, "is_broken": is_broken}
        is_unseen = not hunk and anchor.kind == "file" and state.outcome == "changed"
        cause = f"{state.cause} in its encoding or its last line end" if is_unseen else state.cause
        return _drift(note, state.outcome, str(anchor), cause, **details)

    def _explain_missing_history(self) -> None:
        def reason() -> str:
            if not git.is_repository(self._project):
                return "There is no git repository, or git does not work here."
            if git.is_shallow(self._project):
                return git.SHALLOW
            return "No commit has the code as it was when the memory was stored."

        call.warn(f"Some changes cannot be shown. {call.remembered('no history', reason)}")

    def _failed_check(self, note: Note, failure: Failure) -> Iterator[Drift]:
        check = failure.check
        if self._change and not self._change.caused_failure(note.path, failure):
            return
        places = self._change.new_uses(note.path, failure) if self._change else failure.places
        if not places:
            cause = failure.cause
            hunk = hunks.clipped([f"-{line}" for line in check.text.split("\n")])
            commit = self._commit_that_removed(check)
        else:
            cause = checks.has_unwanted(check, places)
            hunk = hunks.clipped([row for place in places[:_PATHS_SHOWN] for row in self._offending_line(*place)])
            commit = self._commit_of_line(*places[0])
        yield _drift(note, "failed_check", str(check), cause, hunk=hunk, commit=commit, is_broken=True)

    def _offending_line(self, path: str, line: int) -> list[str]:
        file = code.readable(self._project, path)
        lines = (code.text(file) or "").split("\n") if file else []
        return [f"@@ {path}:{line} @@", *(f"+{text}" for text in lines[line - 1 : line])]

    def _commit_of_line(self, path: str, line: int) -> str | None:
        blame = git.ask(self._project, "blame", "--porcelain", "--no-textconv", f"-L{line},{line}", "--", path) or ""
        name = blame.partition(" ")[0]
        if not name.strip("0"):
            return UNCOMMITTED if git.is_repository(self._project) else None
        return self._described("-1", name)

    def _commit_that_removed(self, check: checks.Check) -> str | None:
        paths = list(checks.matching(self._project, check.path))[:100] or [check.path]
        if git.ask(self._project, "grep", "-lF", "-e", check.text, "HEAD", "--", *paths):
            return UNCOMMITTED
        return self._described("-1", "--no-textconv", f"-S{check.text}", "--", *paths)

    def _described(self, *selection: str) -> str | None:
        """A shallow clone's first commit seems to have made everything."""
        line = git.ask(self._project, "log", "--abbrev=12", "--format=%p:%h %s (%an, %as)", *selection) or ""
        parents, _, commit = line.partition(":")
        if commit and (parents or not git.is_shallow(self._project)):
            return commit
        self._explain_missing_history()
        return None
