"""Close the open loops that a handoff names, by key or by text."""

from difflib import SequenceMatcher
from typing import NamedTuple

from okf import render
from okf.continuity import shared, work
from okf.core import owners
from okf.core.change import Change
from okf.core.context import Context
from okf.core.write import Fact
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import content, escape, meta, ownership, schema
from okf.merge import branches
from okf.store.keys import Ref

_MOST_LISTED = 10
_LISTED_LENGTH = 400


class _Candidate(NamedTuple):
    """An open loop that the caller may have meant. A shared one has no key."""

    text: str
    key: str = ""


class LoopToClose:
    """A loop that the caller has named. All that needs the index is looked up once, before the lock is taken."""

    def __init__(self, context: Context, name: str, namespace: str, in_hand: work.InHand) -> None:
        if not isinstance(name, str):
            raise InvalidInput(f"Name a loop to close by its key or its text, not by {type(name).__name__}.")
        self._name = name
        self._namespace = namespace
        self._in_hand = in_hand
        self._same_text = context.search.repeats(namespace, name)
        identity = shared.loop_identity(name)
        texts = [text for text in in_hand.shared_loops if shared.loop_identity(text) == identity]
        # Only sharing changes the shared file. Until then, a closed copy records that the caller is done with the loop.
        self._copy = Fact(context, texts[0], {"namespace": namespace, "type": ownership.LOOP}) if texts else None

    def plan(self, change: Change) -> Ref | None:
        """Retire the loop and return its name. If no loop has that key or text, add a notice and return None."""
        ref = self._copy.plan(change).ref if self._copy else self._restore_lost(change) or self._find(change)
        if ref is None:
            change.notices.append(self._elsewhere_notice(change.context) or self._no_match_notice())
            return None
        with change.draft(ref) as draft:
            draft.set_fields({"status": "deprecated", schema.REASON: "Closed."})
            owner = ownership.person_of(draft.fields)
        if not owners.is_mine(change.store, owner):
            change.notices.append(f"The loop {ref} was {owner}'s. Restore it if that was not meant.")
        return ref

    def _restore_lost(self, change: Change) -> Ref | None:
        """Write the loop's file back if git has deleted it, and return its name. Otherwise return None."""
        for note in self._in_hand.loops:
            ref = Ref.of(note.path)
            is_named = self._name == ref.key or content.wording(self._name) in content.wordings_of_memory(note.body)
            if is_named and change.peek(ref) is None:
                change.files.write(note.path, change.store.history.read(note.path, note.revision))
                return ref if change.peek(ref) else None
        return None

    def _find(self, change: Change) -> Ref | None:
        """Find the loop among this checkout's files. Of several with its text, the caller's own and open one wins."""

        def is_others(ref: Ref) -> bool:
            document = change.peek(ref)
            return document is not None and not owners.is_mine(change.store, ownership.person_of(document.fields))

        same_text = [ref for ref in self._same_text if not is_others(ref)] or self._same_text
        candidates = list(same_text)
        with suppress(InvalidInput):  # A loop's text need not be a valid key.
            candidates.append(Ref.named(self._name, self._namespace))
        for ref in candidates:
            document = change.peek(ref)
            if not document or meta.concept_type(document.fields) != ownership.LOOP:
                continue
            if ref not in same_text[:-1] or meta.status(document.fields) != "deprecated":  # or a later one may be open
                return ref
        return None

    def _elsewhere_notice(self, context: Context) -> str | None:
        """Say how to close the loop if another checkout has it. Otherwise return None."""
        for found in work.foreign_notes(context, self._namespace):
            note = found.note
            is_open = meta.concept_type(note.fields) == ownership.LOOP and meta.is_claim(note.fields)
            if is_open and self._name.strip() in (content.statement(note.body), Ref.of(note.path).key):
                return (
                    f"The loop {self._name!r:.80} was not closed, since it is in {found.origin}. Close it there, "
                    f"or bring it here first: {branches.command(note)}"
                )
        return None

    def _no_match_notice(self) -> str:
        """Say that no loop has this key or text, and list the open ones, those that resemble it first."""
        notice = f"No open loop is {self._name!r:.80}, so it closed none. The rest is saved."
        candidates = [_Candidate(note.body, Ref.of(note.path).key) for note in self._in_hand.loops]
        candidates += map(_Candidate, self._in_hand.shared_loops)
        if not candidates:
            return f"{notice} This branch has no open loops."
        candidates.sort(key=lambda candidate: -_resemblance(self._name, candidate.text))
        listed = "; ".join(map(_describe, candidates[:_MOST_LISTED]))
        more = f"; and {len(candidates) - _MOST_LISTED} more" if len(candidates) > _MOST_LISTED else ""
        return f"{notice} To close one of these, give its key or its exact text: {listed}{more}"


def _resemblance(one: str, other: str) -> float:
    """Return how alike the beginnings of two texts are, from 0 to 1."""
    return SequenceMatcher(None, one[:_LISTED_LENGTH].lower(), other[:_LISTED_LENGTH].lower(), autojunk=False).ratio()


def _describe(candidate: _Candidate) -> str:
    """Write a loop's key, if it has one, and its text in quotation marks."""
    text = render.cut(escape.line(content.statement(candidate.text)), _LISTED_LENGTH, "…")
    return f"{escape.name(candidate.key)} {text!r}".lstrip()
