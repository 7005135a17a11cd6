"""A conversation as its hooks see it: briefed, reminded at each step, and captured."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from okf import call, render
from okf.clients import transcripts
from okf.clients.events import AgentEvent
from okf.continuity import briefing, captures, corrections, extraction
from okf.core import results
from okf.core.context import Context
from okf.debug import suppress
from okf.format.meta import CHECKPOINT_KEY
from okf.format.note import revision_of
from okf.recall import rules, selection
from okf.recall.selection import Choice
from okf.store import config, conversations
from okf.store.conversations import Briefed, Progress
from okf.store.keys import DEFAULT_NAMESPACE, DOCUMENTS, Ref
from okf.types import Hit

# What arrives unasked in one conversation: each memory once, and past its budget only the essential ones.


def choose_arrivals(context: Context, progress: Progress, occasion: AgentEvent, budget: int) -> list[Choice]:
    """A hook that has no server to ask searches by keyword, since it would have to load the model first."""
    if not budget:
        return []
    mode = None if context.search.is_watched() else "keyword"
    is_spent = budget - progress.spent < selection.MIN_BUDGET
    return selection.choose(context, occasion, known=set(progress.delivered), mode=mode, essential_only=is_spent)


def admit_arrivals(
    context: Context, progress: Progress, choices: list[Choice], budget: int, *, exported: str = ""
) -> list[Hit]:
    """Note in `progress` what arrives. A memory in the `exported` rules is not sent, unless it is in doubt."""
    new = []
    for choice in choices:
        if choice.name in progress.delivered:
            continue
        if rules.has(exported, choice.note) and not any(results.doubts(choice.note, context.store).values()):
            progress.delivered = [*progress.delivered, choice.note.path]
        else:
            new.append(choice)
    shown = _fitted(context, new, budget - progress.spent)
    names = (name for choice, _ in shown for name in (choice.name, choice.note.path))
    progress.delivered = list(dict.fromkeys([*progress.delivered, *names]))
    hits = [hit for _, hit in shown]
    progress.spent += len(render.recalled_text(hits))
    return hits


def _fitted(context: Context, choices: list[Choice], left: int) -> list[tuple[Choice, Hit]]:
    """Fit the choices into one step. `left` is what remains of the budget, which binds all but the essential ones."""
    if left >= selection.BUDGET:
        return selection.fitted(context, choices, selection.BUDGET)
    shown = selection.fitted(context, list(filter(selection.is_essential, choices)), selection.BUDGET)
    others = [choice for choice in choices if not selection.is_essential(choice)]
    return shown + selection.fitted(
        context, others, left - sum(len(render.recalled_entry(hit)) + 1 for _, hit in shown)
    )


# A conversation as its hooks see it: briefed at its start and after each compaction, reminded, and captured.

Transcript = Path | list[Any] | None  # a file, or the records themselves

_SAME_EVENT_SECONDS = 30


@call.public
class Conversation:
    def __init__(self, context: Context, id: str, transcript: Transcript, client: str | None) -> None:
        self._client = client
        self._context = context
        self._store = context.home.store
        self._id = id
        self._transcript = transcript
        self._record = conversations.Record(self._store.identity.shared, id)

    def start(self, cause: str) -> str | None:
        """The briefing, unless the model has it already."""
        with self._record.changing() as progress:
            return None if self._has_briefing(progress, cause) else self._brief(progress, cause)

    def brief(self, cause: str) -> str:
        """The briefing, whether or not the model has it."""
        with self._record.changing() as progress:
            return self._brief(progress, cause)

    def before_compaction(self) -> None:
        with self._record.changing() as progress:
            progress.is_due = True
            self._capture(extend=False)

    def carry_on(self, occasion: AgentEvent, send: Callable[[str], None]) -> bool:
        """At a prompt or after a tool: `send` what bears on it. False if there is nothing.

        That includes the briefing, for a client that does not start again after a compaction. If `send` fails, as it
        does when a hook has stopped waiting, nothing counts as delivered.
        """
        occasion = occasion._replace(client=self._client or "")
        settings = config.load().recall
        budget = settings.budget if settings.enabled else 0
        before = self._record.read()
        has_lost_briefing = self._has_lost_briefing(before)
        choices = choose_arrivals(self._context, Progress() if has_lost_briefing else before, occasion, budget)
        mended = selection.mended(self._context, before.delivered, occasion.edited)
        if not (
            choices or has_lost_briefing or mended or occasion.own_call or corrections.are_due(self._context, before)
        ):
            return False
        loaded = rules.loaded(self._store.project, self._client)
        exported = "\n".join(loaded) if occasion.loads_rules else loaded.always
        with self._record.changing() as progress:
            progress.delivered = [name for name in progress.delivered if name not in mended]
            if occasion.own_call:
                corrections.note_own_call(self._context, progress, occasion.own_call)
            texts = [corrections.take(self._context, progress)]
            if self._has_lost_briefing(progress):
                self._capture(extend=False)
                texts.append(self._brief(progress, "compact"))
            hits = admit_arrivals(self._context, progress, choices, budget, exported=exported)
            arrived = [choice.note.path for choice in choices if choice.name in progress.delivered]
            corrections.note_seen(self._context, progress, arrived)
            text = "\n\n".join(filter(None, [*texts, render.recalled_text(hits)]))
            if text:
                send(text)
        for hit in hits:
            if hit.namespace != DOCUMENTS and hit.vault == self._store.name:  # Only these have a track record here.
                self._context.store.usage.count(Ref(hit.namespace, hit.key).path, "delivered")
        return bool(text)

    def end_turn(self) -> None:
        with self._record.changing():
            self._capture(extend=True)

    def end(self) -> None:
        with self._record.changing():
            self._capture(extend=False)
        extraction.start_extraction(self._context)

    def _has_briefing(self, progress: Progress, cause: str) -> bool:
        if not progress.briefed_at or progress.is_due or progress.checkpoint != self._checkpoint_revision():
            return False
        if cause == "resume":  # The earlier one is still in the conversation.
            return True
        return cause == progress.cause and self._now() - progress.briefed_at < _SAME_EVENT_SECONDS

    def _has_lost_briefing(self, progress: Progress) -> bool:
        if progress.is_due or (progress.was_partial and self._context.search.is_indexed()):
            return True
        if not progress.briefed_at or not isinstance(self._transcript, Path):
            return False
        return transcripts.was_compacted(self._transcript, progress.transcript_size)

    def _brief(self, progress: Progress, cause: str) -> str:
        loaded = rules.loaded(self._store.project, self._client)
        known = progress.delivered if cause == "resume" and not progress.is_due else []
        result, shown = briefing.compose(
            self._context, None, briefing.HOOK_BUDGET, exported="\n".join(loaded), known=known
        )
        if progress.is_due or cause not in ("startup", "resume"):  # The model has lost what it had.
            progress.delivered = []
            progress.spent = 0
        progress.delivered = list(dict.fromkeys([*progress.delivered, *shown]))
        corrections.note_briefing(self._context, progress, result.text, shown, exported=rules.names_in(loaded.always))
        progress.briefed_at = self._now()
        progress.cause = cause
        progress.checkpoint = result.checkpoint.revision if result.checkpoint else ""
        progress.is_due = False
        progress.was_partial = f"\n## {briefing.INCOMPLETE}\n" in result.text
        if isinstance(self._transcript, Path):
            with suppress(OSError, ValueError):
                progress.transcript_size = os.path.getsize(self._transcript)
        if self._id and result.checkpoint:
            conversations.note_briefing(self._store.state, Briefed(progress.checkpoint, progress.briefed_at))
        return result.text

    def _capture(self, *, extend: bool) -> None:
        if isinstance(self._transcript, list):
            captures.save_records(self._store, f"conversation:{self._id}", self._transcript)
        elif self._transcript and os.path.lexists(self._transcript):  # Before the first prompt there is none.
            captures.save(self._store, self._transcript, extend=extend, seconds=transcripts.HOOK_SECONDS)

    def _checkpoint_revision(self) -> str:
        found = self._context.store.find(Ref(DEFAULT_NAMESPACE, CHECKPOINT_KEY).path)
        return revision_of(found[1]) if found else ""

    def _now(self) -> float:
        return self._store.clock().timestamp()
