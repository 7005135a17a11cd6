"""Follow a conversation through its hooks: brief it at its start and after each compaction, add what bears on each
step, and capture what was said.

Most hooks have nothing to say, so the modules for briefings, exported rules, captures and extraction are imported
only when needed.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from okf import call, render
from okf.clients import registry, transcripts
from okf.clients.events import AgentEvent
from okf.continuity import corrections, nudges, settling
from okf.core import results
from okf.core.context import Context
from okf.debug import suppress
from okf.format import meta
from okf.format.note import revision_of
from okf.recall import selection
from okf.recall.exported import has_export
from okf.recall.selection import Selection
from okf.render import UNLIMITED, Room
from okf.store import config, conversations
from okf.store.conversations import Briefed, ConversationState, DeliveryKey, NudgeState, Origin, Postponed
from okf.store.keys import DEFAULT_NAMESPACE, Ref

if TYPE_CHECKING:
    from okf.clients.tool_calls import ToolCall
    from okf.continuity.briefing import Composed
    from okf.continuity.stops import Verdict

_MOST_POSTPONED = 8_000  # characters
_MOST_POSTPONED_FILES = 20

# What arrives unasked: each memory once, and past the conversation's budget only the essential ones


def choose_arrivals(context: Context, state: ConversationState, event: AgentEvent, budget: int) -> Selection:
    """Choose what bears on an event and has not been delivered. It changes no state, and so needs no lock.

    A hook that has no server to ask searches by keyword, since it would have to load the model first.
    """
    if not budget:
        return Selection([], [])
    mode = None if context.search.is_watched() else "keyword"
    is_spent = budget - state.spent < selection.MIN_BUDGET
    return selection.choose(context, event, state, mode=mode, essential_only=is_spent)


def admit_arrivals(
    context: Context,
    state: ConversationState,
    chosen: Selection,
    budget: int,
    *,
    exported: str = "",
    room: Room = UNLIMITED,
) -> Selection:
    """Fit a selection to the budget and the client's room, record it in `state`, and return what is to be sent.

    A memory in the `exported` rules counts as delivered and is not sent, unless something speaks against it.
    """
    if exported:
        from okf.recall import rules

        for item in (*chosen.full, *chosen.pointers):
            is_exported = item.key.origin is Origin.VAULT and rules.has(exported, item.note)
            if is_exported and not any(results.caveats(item.note, context.store).values()):
                state.delivered.add(item.key.without_check)
    # Another hook of the same event may have delivered some meanwhile.
    full = [item for item in chosen.full if item.key not in state.delivered]
    pointers = [item for item in chosen.pointers if item.key not in state.delivered and item.key not in state.pointed]
    fitted = _fit_step(Selection(full, pointers), budget - state.spent)
    shown = _fit_room(fitted, room)
    for item in shown.full:
        state.delivered |= {item.key, item.key.without_check}
    state.pointed.update(item.key for item in shown.pointers)
    state.spent += len(shown.text)
    if chosen.is_partial:  # The step is chosen for again, and must then count as new.
        return shown
    if chosen.task is not None:
        state.task = chosen.task
    if chosen.is_new_task:
        state.visited = set()
    if shown is fitted:  # Otherwise the files have more to give at the next step.
        state.visited |= set(chosen.visited)
    return shown


def _fit_step(chosen: Selection, left: int) -> Selection:
    """Fit a selection into one step. `left` is what remains of the budget, which binds all but the essential items."""
    if left >= selection.BUDGET:
        return selection.fit(chosen, selection.BUDGET)
    essential = selection.fit(Selection([item for item in chosen.full if item.is_essential], []), selection.BUDGET).full
    left -= sum(render.recalled_size(item.hit) for item in essential)
    others = selection.fit(chosen._replace(full=[item for item in chosen.full if not item.is_essential]), left)
    return others._replace(full=essential + others.full)


def _fit_room(fitted: Selection, room: Room) -> Selection:
    """Drop the last pointers, and then the last memories, until the rest fits. They can come whole at a later step."""
    while not room.holds(fitted.text):
        if fitted.pointers:
            fitted = fitted._replace(pointers=fitted.pointers[:-1])
        else:
            fitted = fitted._replace(full=fitted.full[:-1])
    return fitted


def _take_skipped_guards(state: ConversationState, room: Room) -> str:
    """Return a line for each cause of a skipped guard that the model has not heard of, and record that it now has."""
    causes = [cause for cause, is_told in state.skipped_guards.items() if not is_told]
    text = "\n".join(map(render.skipped_guard, causes))
    if not room.holds(text):
        return ""
    state.skipped_guards = dict.fromkeys(state.skipped_guards, True)
    return text


def _with_postponed(event: AgentEvent, postponed: Postponed) -> AgentEvent:
    """Add to an event what earlier steps had in hand during indexing. A new prompt replaces an old one."""
    if postponed.text and not event.is_prompt and (postponed.is_prompt or not event.text):
        event = event._replace(text=postponed.text, is_prompt=postponed.is_prompt)
    files = tuple(dict.fromkeys([*event.files, *postponed.files]))
    return event._replace(files=files, output="\n".join(filter(None, [postponed.output, event.output])))


def _to_postpone(event: AgentEvent) -> Postponed:
    """Return what a later step needs of an event, cut short and without secrets."""
    from okf.format import secrets

    text, output = secrets.redact(event.text[:_MOST_POSTPONED]), secrets.redact(event.output[-_MOST_POSTPONED:])
    return Postponed(text, event.is_prompt, event.files[:_MOST_POSTPONED_FILES], output)


# The events of a conversation

Transcript = Path | list[Any] | None  # a file, or the records themselves

_SAME_EVENT_SECONDS = 30
_LEAST_BRIEFING_ROOM = 6_000  # With less left at a step, the briefing waits for the next.


class _Step(NamedTuple):
    """What has been found for one prompt or tool call."""

    event: AgentEvent
    in_hand: AgentEvent  # the event, with what earlier steps had to postpone
    chosen: Selection
    question: settling.Question
    repaired: set[DeliveryKey]  # the failures of checks that the step's edit has ended
    has_lost_briefing: bool
    budget: int  # characters for the whole conversation
    may_remind: bool


@call.public
class Conversation:
    """One conversation, for one hook. What it has been given is kept in a file from hook to hook."""

    def __init__(
        self, context: Context, id: str, transcript: Transcript, client: str | None, *, is_hurried: bool
    ) -> None:
        self._client = client
        self._context = context
        self._store = context.home.store
        self._id = id
        self._transcript = transcript
        self._file = conversations.ConversationFile(self._store.identity.shared, id, is_hurried=is_hurried)

    def start(self, cause: str) -> str | None:
        """Return the briefing, or None if the model has it already."""
        with self._file.changing() as state:
            return None if self._has_briefing(state, cause) else self._brief_at_start(state, cause)

    def brief(self, cause: str) -> str:
        """Return the briefing, whether or not the model has it."""
        with self._file.changing() as state:
            return self._brief_at_start(state, cause)

    def before_compaction(self) -> None:
        """Capture what was said, and record that the model is about to lose its briefing."""
        with self._file.changing() as state:
            state.is_due = True
            self._capture(extend=False)

    def on_prompt_or_tool(self, event: AgentEvent, send: Callable[[str], None], *, event_id: str = "") -> bool:
        """Handle a prompt or a tool call: `send` corrections and the memories that bear on it. Return whether anything
        was sent.

        That includes the briefing, for a client that does not start again after a compaction. If `send` fails, as it
        does when a hook has stopped waiting, nothing counts as delivered. Nor does what the client has no room for.

        Of several hooks with one `event_id`, only one sends anything. Copilot would keep only the last one's text.
        """
        before = self._file.read()
        step = self._look_at(event._replace(client=self._client or ""), before)
        if not self._has_news(step, before):
            return False
        exported = self._exported_text(with_path_rules=event.loads_rules)
        with self._file.changing() as state:
            if event_id and event_id == state.answered:
                return False
            text, shown = self._tell(step, state, exported)
            if text:
                send(text)
                state.answered = event_id
        for item in shown.full:
            if item.key.origin is Origin.VAULT:  # Only these have a track record here.
                self._context.store.usage.count(item.key.path, "delivered")
        return bool(text)

    def _look_at(self, event: AgentEvent, state: ConversationState) -> _Step:
        """Find all that bears on an event. This is the slow part, so it changes no state and needs no lock."""
        settings = config.load().recall
        budget = settings.budget if settings.enabled else 0
        question = self._question(event, state) if settings.enabled else settling.NO_QUESTION
        has_lost_briefing = self._has_lost_briefing(state)
        known = ConversationState(task=state.task) if has_lost_briefing else state
        known = replace(known, delivered=known.delivered | set(map(DeliveryKey, question.paths)))
        in_hand = _with_postponed(event, state.postponed)
        return _Step(
            event=event,
            in_hand=in_hand,
            chosen=choose_arrivals(self._context, known, in_hand, budget),
            question=question,
            repaired=selection.repaired_checks(self._context, state.delivered, event.edited),
            has_lost_briefing=has_lost_briefing,
            budget=budget,
            may_remind=settings.enabled,
        )

    def _has_news(self, step: _Step, state: ConversationState) -> bool:
        """Tell whether a step has anything to say, or anything to record in the state."""
        if any(step.chosen) or any(step.question) or step.repaired or step.has_lost_briefing or step.event.own_call:
            return True
        if any(state.postponed) or not all(state.skipped_guards.values()):
            return True
        return self._reminder(step, state)[0] != state.nudges or bool(corrections.are_due(self._context, state))

    def _tell(self, step: _Step, state: ConversationState, exported: str) -> tuple[str, Selection]:
        """Compose a step's text, and record it in `state`. Return the text, and the memories in it.

        The parts come in the order of their urgency, and each gets the room that those before it have left.
        """
        room = registry.room_for(self._client, "prompt" if step.event.is_prompt else "tool")
        state.postponed = _to_postpone(step.in_hand) if step.chosen.is_partial else Postponed()
        state.delivered -= step.repaired
        if step.event.own_call:
            corrections.note_own_call(self._context, state, step.event.own_call)

        texts = [_take_skipped_guards(state, room)]
        texts.append(corrections.take_due(self._context, state, room.after(texts)))
        if self._has_lost_briefing(state) and room.after(texts).size >= _LEAST_BRIEFING_ROOM:
            self._capture(extend=False)
            texts.append(self._brief(state, "compact", room.after(texts)))

        question = step.question if room.after(texts).holds(step.question.text) else settling.NO_QUESTION
        if question.considered - state.considered:  # Another hook of this event may have asked meanwhile.
            texts.append(question.text)
        asked = set(map(DeliveryKey, question.paths))
        state.considered |= question.considered
        state.delivered |= asked

        shown = admit_arrivals(
            self._context, state, step.chosen, step.budget, exported=exported, room=room.after(texts)
        )
        texts.append(shown.text)
        arrived = [*asked, *(item.key.without_check for item in step.chosen.full if item.key in state.delivered)]
        # The pointer to a short memory has most of its text, which the agent may act on without opening it.
        arrived += [item.key for item in shown.pointers if len(item.note.body) <= meta.SHORT_TEXT]
        corrections.note_seen(self._context, state, arrived)

        nudge_state, reminder = self._reminder(step, state)
        if room.after(texts).holds(reminder):
            state.nudges = nudge_state
            texts.append(reminder)
        return "\n\n".join(filter(None, texts)), shown

    def _reminder(self, step: _Step, state: ConversationState) -> tuple[NudgeState, str]:
        """Return the state of the reminders after a step, and the reminder to store a memory, if one is due."""
        if not step.may_remind:
            return state.nudges, ""
        return nudges.after(self._context, state.nudges, step.event, is_stored=step.chosen.is_stored)

    def _exported_text(self, *, with_path_rules: bool) -> str:
        """Return the exported rules that the client has given its model. Those need not be delivered."""
        if not has_export(self._store.project):
            return ""
        from okf.recall import rules

        loaded = rules.loaded(self._store.project, self._client)
        return "\n".join(loaded) if with_path_rules else loaded.always

    def _question(self, event: AgentEvent, state: ConversationState) -> settling.Question:
        """Ask the agent to settle what its edit has put in doubt, or at a commit, name what it has left unsettled."""
        if settling.is_commit(event.command) and not event.has_failed:
            return settling.after_commit(self._context, state)
        return settling.after_edit(self._context, event.edited, state.considered)

    def before_tool(self, tool_call: "ToolCall", *, can_ask: bool) -> "Verdict":
        """Check a call against the guards before it runs. `can_ask` says whether the client can ask the user."""
        from okf.continuity import stops

        return stops.decide(self._context, self._file, tool_call, can_ask=can_ask)

    def end_turn(self) -> None:
        """Add the last turn to the conversation's capture."""
        with self._file.changing():
            self._capture(extend=True)

    def end(self) -> None:
        """Capture what was said, and start the extraction of drafts if the user has turned that on."""
        from okf.continuity import automatic

        with self._file.changing():
            self._capture(extend=False)
        automatic.start(self._context)

    def _has_briefing(self, state: ConversationState, cause: str) -> bool:
        """Tell whether the model has a current briefing, from before a resume or from another hook of this event."""
        if not state.briefed_at or state.is_due or state.checkpoint != self._checkpoint_revision():
            return False
        if cause == "resume":  # The earlier one is still in the conversation.
            return True
        return cause == state.cause and self._now() - state.briefed_at < _SAME_EVENT_SECONDS

    def _has_lost_briefing(self, state: ConversationState) -> bool:
        """Tell whether a new briefing is due: after a compaction, or once an index that was partial is complete."""
        if state.is_due or (state.was_partial and self._context.search.is_indexed()):
            return True
        if not state.briefed_at or not isinstance(self._transcript, Path):
            return False
        return transcripts.was_compacted(self._transcript, state.transcript_size)

    def _brief_at_start(self, state: ConversationState, cause: str) -> str:
        """Do as `_brief` does, for the hook at a conversation's start."""
        room = registry.room_for(self._client, "session-start")
        return self._brief(state, cause, room, is_awaited=registry.awaits(self._client, "session-start"))

    def _brief(self, state: ConversationState, cause: str, room: Room, *, is_awaited: bool = True) -> str:
        """Compose the briefing, record in `state` what it shows, and return its text.

        If the client does not wait for it, the model may never see it, so its memories can still come where they apply.
        """
        from okf.recall import rules

        loaded = rules.loaded(self._store.project, self._client)
        known = state.delivered if cause == "resume" and not state.is_due else set()
        composed = self._compose("\n".join(loaded), known, room)
        result = composed.briefing
        if state.is_due or cause not in ("startup", "resume"):  # The model has lost what it had.
            state.forget_deliveries()
        if cause == "clear":
            state.task = {}
        if is_awaited:
            state.delivered.update(composed.whole)
        shown = [*composed.whole, *composed.in_part]
        corrections.note_briefing(self._context, state, shown, exported=rules.names_in(loaded.always))
        state.briefed_at = self._now()
        state.cause = cause
        state.checkpoint = result.checkpoint.revision if result.checkpoint else ""
        state.is_due = False
        state.was_partial = composed.is_partial
        if isinstance(self._transcript, Path):
            with suppress(OSError, ValueError):
                state.transcript_size = os.path.getsize(self._transcript)
        if self._id and result.checkpoint and is_awaited:
            conversations.note_briefing(self._store.state, Briefed(state.checkpoint, state.briefed_at))
        return result.text

    def _compose(self, exported: str, known: set[DeliveryKey], room: Room) -> "Composed":
        """Compose a briefing that fits the room. Its budget is in characters, so that is lowered until it does."""
        from okf.continuity import briefing

        budget = briefing.HOOK_BUDGET
        while True:
            composed = briefing.compose(
                self._context, None, budget, exported=exported, known=known, client=self._client
            )
            text = composed.briefing.text
            if room.holds(text):
                return composed
            budget = int(0.98 * len(text) * room.size / room.measure(text))

    def _capture(self, *, extend: bool) -> None:
        """Capture the transcript's new text. With `extend`, it joins the transcript's last capture."""
        from okf.continuity import captures

        if isinstance(self._transcript, list):
            captures.save_records(self._store, f"conversation:{self._id}", self._transcript)
        elif self._transcript and os.path.lexists(self._transcript):  # Before the first prompt there is none.
            captures.save(self._store, self._transcript, extend=extend, seconds=transcripts.HOOK_SECONDS)

    def _checkpoint_revision(self) -> str:
        """Return the revision of the checkpoint's file, or an empty string if there is none."""
        found = self._context.store.find(Ref(DEFAULT_NAMESPACE, meta.CHECKPOINT_KEY).path)
        return revision_of(found[1]) if found else ""

    def _now(self) -> float:
        return self._store.clock().timestamp()
