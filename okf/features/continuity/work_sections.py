"""The sections of a briefing that say where work stands."""

from datetime import datetime

from okf.core import results
from okf.features.continuity.budget import Section
from okf.features.continuity.entries import Entries, age, cut, standing, text_of, whole_text
from okf.features.continuity.survey import Group
from okf.features.continuity.work import Loop, Work
from okf.format import content, escape, ownership
from okf.format.ownership import CheckpointEntry
from okf.store.store import Store
from okf.types import Memory

_MOST_LOOPS = 10
_LOOP_LENGTH = 400
_MOST_LINES = 4  # of checkpoints on other branches, and as many of their loops
_LINE_LENGTH = 100
_MOST_COMMITS = 10


class WorkSections:
    def __init__(self, work: Work, entries: Entries, store: Store, last: Memory | None, budget: int) -> None:
        self._work = work
        self._entries = entries
        self._store = store
        self._last = last
        self._budget = budget
        self._now = store.clock()
        self._loops = work.loops()
        self._in_file = ownership.checkpoint_entries(last.frontmatter, whole_text(last)) if last else []
        unseen = ownership.unseen_checkpoints(last.frontmatter) if last else []
        self._known = [*self._in_file, *unseen]
        self._current = self._current_checkpoints()
        self._unseen = [entry for entry in unseen if work.is_here(entry) and entry not in self._current]

    def _current_checkpoints(self) -> list[CheckpointEntry]:
        """Those of the file that apply here, unless the caller has a later one that a merge or a switch replaced."""
        applying = list(filter(self._work.is_here, self._in_file))
        if not self._last or any(entry.person for entry in applying):
            return applying
        own = self._work.earlier_checkpoint(self._known)
        if own and all(_is_later(own.time, entry.time) for entry in applying):
            return [own]
        return applying

    def checkpoint(self) -> Section:
        last = self._last
        if last and self._current == self._in_file:
            text = f"{escape.line(last.description or '')}\n{text_of(last, self._budget)}"
            origin = self._origin(CheckpointEntry.of(last.frontmatter, ""))
            return Section("Checkpoint", [escape.quotation(text, f"[{origin}, {standing(last)}]")], share=0.25)
        return Section("Checkpoint", [self._quoted(entry, self._budget) for entry in self._current], share=0.25)

    def unseen(self) -> Section:
        quoted = [self._quoted(entry, self._budget // 2) for entry in self._unseen]
        return Section("Checkpoints replaced unseen", quoted, share=0.15)

    def focus(self) -> Section:
        note = self._work.focus()
        group = Group.of(results.memory(note, self._store) if note else None)
        return self._entries.section("Next focus", group, share=0.05)

    def loops(self) -> Section:
        notes = [loop.note for loop in self._loops.here]
        most = _MOST_LOOPS if any(ownership.person_of(note.fields) for note in notes) else 3 * _MOST_LOOPS
        for note in notes[:most]:
            commit = self._work.commit_on(note)
            if commit:
                question = "Is it done? If so, close it. A later commit changed what it is about:"
                self._entries.remarks[note.path] = f"{question}\n{escape.quotation(escape.line(commit.line))}"
        group = Group([results.memory(note, self._store) for note in notes[:most]], len(notes))
        return self._entries.section("Open loops", group, share=0.1, length=_LOOP_LENGTH)

    def commits(self) -> Section:
        since = self._current[0] if self._current else None
        commits = self._work.code_commits(since.commit, since.time) if since else []
        lines = [escape.quotation(escape.line(commit.line)) for commit in commits[:_MOST_COMMITS]]
        return Section("Commits since the checkpoint", lines, share=0.06, total=len(commits))

    def elsewhere(self) -> Section:
        others = self._work.checkpoints_elsewhere(self._known)
        lines = [
            _line(entry.summary or entry.text, f"on {escape.mark_value(entry.branch)}, {age(entry.time, self._now)}")
            for entry in others[:_MOST_LINES]
        ]
        lines += map(self._loop_line, self._loops.elsewhere[:_MOST_LINES])
        total = len(others) + len(self._loops.elsewhere)
        return Section("Your work on other branches (not this one's task)", lines, share=0.08, total=total)

    def counts(self) -> Section:
        counts = {"of other people": self._loops.of_others, "of yours that are old": self._loops.faded}
        parts = [f"{count} {whose}" for whose, count in counts.items() if count]
        line = f"Open loops not listed: {', '.join(parts)}. To see them, search for: open loops"
        return Section("Other work", [line] if parts else [], share=0.02)

    def _loop_line(self, loop: Loop) -> str:
        label = f"open loop on {escape.mark_value(loop.branch)}"
        if loop.is_foreign:  # Its key is of no use in this checkout.
            return _line(content.statement(loop.note.body), label)
        commit = self._work.commit_on(loop.note)
        question = f", done by {commit.line.partition(' ')[0]}?" if commit else ""
        return _line(content.statement(loop.note.body), f"{self._entries.name(loop.note.path)}, {label}{question}")

    def _quoted(self, entry: CheckpointEntry, length: int) -> str:
        text = f"{escape.line(entry.summary)}\n{cut(entry.text, length)}"
        return escape.quotation(text, f"[{self._origin(entry)}, unverified]")

    def _origin(self, entry: CheckpointEntry) -> str:
        origin = f"{age(entry.time, self._now)}, by {escape.mark_value(entry.author or 'unknown')}"
        return f"{origin} on {escape.mark_value(entry.branch)}" if entry.branch else origin


def _line(text: str, label: str) -> str:
    words = " ".join(text[: 10 * _LINE_LENGTH].split())
    return escape.quotation(words if len(words) <= _LINE_LENGTH else words[:_LINE_LENGTH] + "…", f"[{label}]")


def _is_later(one: datetime | None, other: datetime | None) -> bool:
    return one is not None and (other is None or one > other)
