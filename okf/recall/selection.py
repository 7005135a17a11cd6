"""Choose what an agent is given at one step, in two tiers: in full, or as a pointer of one line.

The evidence comes from four places, and the strongest decides the tier:

    Evidence                      In full                                As a pointer
    a check                       An edit has broken it.
    a trigger, or a quoted error  The prompt or the output has it.
    the code in hand              Its symbol, or a rule for the file     The best of the rest, once for each file
    the words of a prompt         A clear match, or its symbol is named  A likely match, once for each task

The conversation's task ranks memories that have the same kind of evidence.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from okf import call, render
from okf.anchors import checks
from okf.clients import events
from okf.clients.events import AgentEvent
from okf.core.context import Context
from okf.errors import InvalidInput
from okf.format import anchors, cues, mentions, meta
from okf.format.cues import Cues
from okf.format.note import Note
from okf.recall import nearby, renamed
from okf.recall.library import Item, Library
from okf.recall.nearby import FileInHand, Nearness, Tie
from okf.store.conversations import ConversationState, DeliveryKey, Origin, Rank
from okf.types import Recalled

if TYPE_CHECKING:
    from okf.search.values import Candidate

MOST_IN_FULL = 3  # at one step
MOST_POINTERS = 6  # for a task
MOST_FILE_POINTERS = 3  # for the files of one step
BUDGET = 2_000  # characters at one step
MIN_BUDGET = 200
_SHORTEST_INFIX = 5  # A shorter trigger, such as `go`, must be a whole word.
_NEAR_BEST = 0.8  # of the best score for the task
_SAME_WORDS = 0.6
_SHORT_PROMPT = 300  # characters
_MOST_RANKED = 30  # memories that a conversation keeps a rank for
_MOST_FILES = 20  # of one step, whose symbols are looked at
_TIES = {
    Tie.IN_HAND: "It is about code of {file} that the agent has in hand.",
    Tie.GENERAL: "It applies to all of {file}.",
    Tie.MAYBE: "It may be about the code of {file} that the agent has in hand.",
    Tie.SOMEWHERE: "It names {file} among much else, or is about one part of it.",
    Tie.ELSEWHERE: "It is about another part of {file}.",
}


class Selection(NamedTuple):
    """What is chosen for one step, the best first."""

    full: list[Item]
    pointers: list[Item]
    task: dict[DeliveryKey, Rank] | None = None  # the conversation's ranking from now on, if the step changes it
    is_new_task: bool = False
    visited: tuple[str, ...] = ()  # the files that have now given their rules and pointers
    is_stored: bool = False  # A memory says nearly all that the prompt does.
    is_partial: bool = False  # The vault is still being indexed, so the same step may bring more later.

    @property
    def text(self) -> str:
        """What the model is told, once the selection has been fitted."""
        return render.recalled_text([item.hit for item in self.full], [item.hit for item in self.pointers])


def recall(context: Context, text: object, files: object, budget: object) -> Recalled:
    """Return what would arrive for a text and some files, as `Vault.recall` does."""
    chosen = for_task(context, text, files, budget)
    return Recalled([item.hit for item in chosen.full], pointers=[item.hit for item in chosen.pointers])


def for_task(context: Context, text: object, files: object, budget: object) -> Selection:
    """Check a caller's arguments, choose what bears on the text and the files, and fit it to the budget."""
    if not isinstance(budget, int) or budget < MIN_BUDGET:
        raise InvalidInput(f"Invalid budget {budget!r}. Use a number of characters from {MIN_BUDGET}.")
    paths = meta.several(files)
    if not isinstance(text, str) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InvalidInput("Give the text as a string, and `files` as a list of paths.")
    event = events.with_places(context.store.project, events.of_prompt(context.store.project, None, text), paths)
    chosen = choose(context, event, ConversationState(), mode=None)
    if chosen.is_partial:
        call.warn("okf is still indexing, so some memories may be missing. Ask again in a moment.")
    return fit(chosen, budget)


def choose(
    context: Context, event: AgentEvent, state: ConversationState, *, mode: str | None, essential_only: bool = False
) -> Selection:
    """Choose what bears on an event, and is new to the conversation. `mode` is the mode of the search for its text."""
    if not (event.text or event.files or event.edited or event.output):
        return Selection([], [])
    return _Step(context, event, state, mode, essential_only=essential_only).choose()


def fit(chosen: Selection, budget: int) -> Selection:
    """Shorten a selection until its text is within a budget. The hits of its pointers get their one line."""
    fitted = render.fit_hits([item.hit for item in chosen.full], [""] * len(chosen.full), budget)
    full = [
        item._replace(hit=one.hit, is_excerpt=item.is_excerpt or one.is_cut)
        for item, one in zip(chosen.full, fitted, strict=True)
        if one
    ]
    room = budget - len(render.RECALL_OPENING) - sum(render.recalled_size(item.hit) for item in full)
    lines = render.fit_pointers([item.as_pointer() for item in chosen.pointers], room)
    pointers = [item._replace(hit=hit) for item, hit in zip(chosen.pointers, lines, strict=False)]
    return chosen._replace(full=full, pointers=pointers)


class _Step:
    """The choice for one event."""

    def __init__(
        self, context: Context, event: AgentEvent, state: ConversationState, mode: str | None, *, essential_only: bool
    ) -> None:
        self._context = context
        self._library = Library(context, event.client)
        self._event = event
        self._state = state
        self._mode = mode
        self._essential_only = essential_only
        self._matches: dict[DeliveryKey, Candidate] = {}
        if event.text.strip():
            self._matches = self._library.search(event.text, mode, is_task=event.is_prompt)
        self._visited: set[str] = set()
        self._reasons: dict[DeliveryKey, str] = {}  # the strongest evidence of a trigger, a name or the code
        self._is_new_task = self._states_new_task()
        self._task = self._ranking()

    def choose(self) -> Selection:
        """Fill the places for full texts, strongest evidence first, and then those for pointers."""
        by_code, code_pointers = self._by_code()
        clear = [key for key, match in self._matches.items() if match.is_clear]
        by_text = [*self._triggered(), *self._named_in_prompt(), *clear]
        # A file may be read again, but an error or a prompt may not come again. So its best match always has a place.
        first = self._load(by_text, 1)
        taken = {item.key for item in first}
        before = self._load([*self._broken_checks(), *by_code], MOST_IN_FULL - len(first), taken)
        taken |= {item.key.without_check for item in before}
        full = [*before, *first, *self._load(by_text, MOST_IN_FULL - len(first) - len(before), taken)]
        if not (by_text or self._essential_only) and self._event.is_prompt and _is_question(self._event.text):
            answer = self._library.answer_in_manuals(self._event.text, self._mode)
            if answer and len(full) < MOST_IN_FULL and self._is_new(answer.key):
                full.append(answer._replace(reason="This passage clearly answers the question."))

        taken = {*self._state.pointed, *(item.key.without_check for item in full)}
        pointers = []
        if not self._essential_only:
            likely = [key for key, match in self._matches.items() if match.is_likely][:MOST_POINTERS]
            wanted = [*by_text, *(likely if self._is_new_task else []), *code_pointers]
            pointers = self._load(wanted, MOST_POINTERS if self._is_new_task else MOST_FILE_POINTERS, taken)
        task = self._task if self._task != self._state.task else None
        is_stored = any(one.is_clear and _says_the_same(one) for one in self._matches.values())
        return Selection(
            full, pointers, task, self._is_new_task, tuple(self._visited), is_stored, self._library.is_partial
        )

    def _load(self, keys: Iterable[DeliveryKey], most: int, taken: Iterable[DeliveryKey] = ()) -> list[Item]:
        """Read the first `most` of some keys that are new, may arrive, and are not `taken`."""
        items: list[Item] = []
        seen = set(taken)
        for key in keys:
            if len(items) >= most:
                break
            if self._is_new(key) and (key.failing_file or key not in seen):
                match = self._matches.get(key)
                item = self._library.load(key, match.match.offset if match else 0)
                seen.add(key.without_check)
                if item and (item.is_essential or not self._essential_only):
                    items.append(item._replace(reason=self._reason(key)))
        return items

    def _reason(self, key: DeliveryKey) -> str:
        """Say why a memory was chosen."""
        match = self._matches.get(key)
        reasons = [f"An edit of {key.failing_file} breaks its check." if key.failing_file else self._reasons.get(key)]
        if match and match.is_likely:
            reasons.append(f"It {'clearly matches' if match.is_clear else 'may match'} the words of the task.")
        return " ".join(filter(None, reasons))

    def _is_new(self, key: DeliveryKey) -> bool:
        """Tell whether the agent lacks something. It has a document that it is reading."""
        is_open = key.origin is Origin.DOCUMENT and key.path in self._event.files
        return key not in self._state.delivered and not is_open

    @cached_property
    def _cues(self) -> dict[DeliveryKey, Cues]:
        """The cues of all origins, with the project's anchors at the present places of their code."""
        own = self._library.cues(Origin.VAULT)
        if self._event.files or self._event.edited:
            read = partial(read_note, self._context)
            moved = renamed.follow_moves(self._context.store, list(own.values()), self._event.files, read)
            own = dict(zip(own, moved, strict=True))
        return own | self._library.cues(Origin.PERSONAL) | self._library.cues(Origin.DOCUMENT)

    def _by_task(self, key: DeliveryKey) -> tuple[float, int, float]:
        """Return a sort key that puts first what bears most on the task, then the important, and then the new."""
        rank = self._task.get(key)
        return -(rank.score if rank else 0), -self._cues[key].importance, -self._cues[key].updated

    # The task

    def _states_new_task(self) -> bool:
        """Tell whether a prompt states the first task, or changes the subject: its best match was not likely before."""
        best = next((key for key, match in self._matches.items() if match.is_likely), None)
        if not self._event.is_prompt or best is None:
            return False
        return best not in self._state.task or not self._state.task[best].is_likely

    def _ranking(self) -> dict[DeliveryKey, Rank]:
        """Rank memories by the task. A follow-up adds to its ranking, and a new task halves the old scores."""
        earlier = self._state.task
        if not self._event.is_prompt or not self._matches:
            return earlier
        if self._is_new_task:
            earlier = {key: rank._replace(score=rank.score / 2) for key, rank in earlier.items()}
        best = max(match.match.score for match in self._matches.values()) or 1
        ranks = {
            key: Rank(round(match.match.score / best, 3), match.is_likely and place < MOST_POINTERS)
            for place, (key, match) in enumerate(self._matches.items())
        }
        merged = {key: max(rank, earlier.get(key, rank), key=_strength) for key, rank in (earlier | ranks).items()}
        return dict(sorted(merged.items(), key=lambda pair: _strength(pair[1]), reverse=True)[:_MOST_RANKED])

    def _named_in_prompt(self) -> list[DeliveryKey]:
        """List the short memories about a symbol that a prompt names, unless so many are that it tells nothing."""
        named = mentions.find(self._event.text).symbols if self._event.is_prompt else []
        is_typed = len(self._event.text) <= _SHORT_PROMPT and "\n" not in self._event.text.strip()
        keys = []
        for name in filter(mentions.is_distinctive, named):
            forms = {name, *filter(mentions.is_distinctive, name.split(".")[-1:])}
            about = [key for key, one in self._cues.items() if not one.is_weak and forms & nearby.symbols_of(one)]
            for key in about if len(about) <= MOST_IN_FULL else ():
                # A pasted report names many symbols in passing, so a memory must then be anchored. Documents never are.
                if is_typed or key.origin is Origin.DOCUMENT or self._cues[key].parts:
                    keys.append(key)
                    self._reasons[key] = f"It is about {name}, which the task names."
        return sorted(dict.fromkeys(keys), key=self._by_task)

    # Triggers and checks

    def _triggered(self) -> list[DeliveryKey]:
        """List the memories whose trigger is in the event, or that quote an error which it has."""
        with_texts = {key: one for key, one in self._cues.items() if one.triggers or one.errors}
        if not with_texts or not (self._event.text or self._event.output):
            return []
        folded = cues.fold_trigger(f"{self._event.text}\n{self._event.output}")
        # A command that succeeds may print an error's words too, as when it shows the source that has them.
        quoting = [key for key, one in with_texts.items() if self._event.text and any(e in folded for e in one.errors)]
        reasons = {
            key: f'The text has its trigger "{trigger}".'
            for key, one in with_texts.items()
            for trigger in one.triggers
            if _occurs(trigger, folded)
        }
        for key in quoting if len(quoting) <= MOST_IN_FULL else ():
            reasons.setdefault(key, "The text has an error that it quotes.")
        self._reasons |= reasons
        return sorted(reasons, key=self._by_task)

    def _broken_checks(self) -> Iterator[DeliveryKey]:
        """Yield a memory once for each edited file in which one of its checks fails."""
        for key, one in self._cues.items() if self._event.edited else ():
            checked = [file for file in self._event.edited if any(anchors.covers(glob, file) for glob in one.checked)]
            note = read_note(self._context, key.path) if checked and key.origin is Origin.VAULT else None
            for file in checked:
                if note and _fails_in(self._context, note, file):
                    yield key._replace(failing_file=file)

    # The code in hand

    def _by_code(self) -> tuple[list[DeliveryKey], list[DeliveryKey]]:
        """List what the files of the event bring in full, and what they bring as pointers.

        A file gives its general rules and its pointers when it is first opened. Later it gives only the memories of
        the symbols in hand, and at an edit any rule that found no place before.
        """
        near: dict[DeliveryKey, Nearness] = {}
        in_new_file = set()
        for file, key, nearness in self._ties():
            is_first_visit = self._is_new_task or file not in self._state.visited
            is_due = nearness.tie is Tie.GENERAL and file in self._event.edited
            if is_first_visit or is_due or nearness.tie in (Tie.IN_HAND, Tie.MAYBE):
                near[key] = max(nearness, near.get(key, nearness))
                if near[key] is nearness:
                    self._reasons[key] = _TIES[nearness.tie].format(file=file)
            if is_first_visit:
                in_new_file.add(key)
                self._visited.add(file)

        def order(key: DeliveryKey) -> tuple[float, ...]:
            by_task, *others = self._by_task(key)
            return -(near[key].tie is Tie.IN_HAND), by_task, -near[key].tie, -near[key].specificity, *others

        ordered = sorted(near, key=order)
        full = [key for key in ordered if near[key].tie >= Tie.GENERAL or self._is_subject(key, near[key])]
        loose = [key for key in ordered if near[key].tie is Tie.SOMEWHERE]
        # Where many memories have the same loose tie, only the task can say which are the best.
        pointers = [
            key
            for key in ordered
            if near[key].tie >= Tie.MAYBE
            or (key in in_new_file and key in loose and (key in self._task or len(loose) <= MOST_FILE_POINTERS))
        ]
        return full, pointers

    def _ties(self) -> Iterator[tuple[str, DeliveryKey, Nearness]]:
        """Yield each tie of a file in hand to something that is new. Personal memories are of no project's code."""
        for path in self._event.files[:_MOST_FILES]:
            file = FileInHand(self._context.store.project, path, self._event.lines.get(path, ()))
            for key, one in self._cues.items():
                nearness = file.nearness(one) if key.origin is not Origin.PERSONAL and self._is_new(key) else None
                if nearness:
                    yield path, key, nearness

    def _is_subject(self, key: DeliveryKey, nearness: Nearness) -> bool:
        """Tell whether the task is about a memory that has a loose tie to a file in hand, so that it comes in full."""
        rank = self._task.get(key)
        if not rank or not rank.is_likely:
            return False
        return rank.score >= _NEAR_BEST or nearness.tie is Tie.MAYBE


def _says_the_same(candidate: "Candidate") -> bool:
    """Tell whether a memory and a text each have most of the other's words."""
    evidence = candidate.match.evidence
    return evidence is not None and min(evidence.of_headline, evidence.of_first_line) >= _SAME_WORDS


def _strength(rank: Rank) -> tuple[bool, float]:
    """Return a sort key that puts every likely rank above the others."""
    return rank.is_likely, rank.score


def _is_question(text: str) -> bool:
    return text.rstrip(" \n\"'").endswith(("?", "？", "؟"))


def _occurs(trigger: str, text: str) -> bool:
    """Tell whether a folded text has a trigger. A short one must be a whole word."""
    if len(trigger) >= _SHORTEST_INFIX or trigger not in text:
        return trigger in text
    return re.search(rf"(?<![a-z]){re.escape(trigger)}(?![a-z])", text) is not None


def read_note(context: Context, path: str) -> Note | None:
    found = context.store.find(path)
    return Note.parse(*found) if found else None


def _fails_in(context: Context, note: Note, file: str) -> bool:
    """Tell whether this file is a reason why one of the memory's checks fails."""
    return any(checks.fails_in(context.store.project, check, file) for check in checks.of(note.fields))


def repaired_checks(context: Context, delivered: Iterable[DeliveryKey], edited: tuple[str, ...]) -> set[DeliveryKey]:
    """Find the delivered failures of checks that an edit has repaired. If one breaks again, it must be told again."""
    repaired = set()
    for key in delivered:
        note = read_note(context, key.path) if key.failing_file in edited else None
        if note and not _fails_in(context, note, key.failing_file):
            repaired.add(key)
    return repaired
