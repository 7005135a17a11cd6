"""Choose the few memories and documents that bear on what an agent does, and fit them to a budget.

In order, the candidates are: checks that an edit broke, memories about the files in hand, triggers in the text, clear
matches of the text, the personal vault, and adopted documents. Each is a generator, read only while there is room.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from okf import call, render
from okf.anchors import checks, code, outlines
from okf.anchors.outline import Unreadable
from okf.clients import events, registry
from okf.clients.events import AgentEvent
from okf.core import documents, owners, results
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import InvalidInput, OkfError, StorageError
from okf.format import anchors, meta, secrets
from okf.format.anchors import Cues
from okf.format.note import Note
from okf.recall import renamed
from okf.search import cue_table
from okf.search.documents import Documents
from okf.search.freshness import Freshness
from okf.search.values import Request
from okf.store.conversations import DeliveryKey, Origin
from okf.types import Hit, Results

MAX_CHOICES = 3  # at one step
BUDGET = 2_000  # characters at one step
MIN_BUDGET = 200
_IMPORTANT = 8  # and above
_SHORTEST_INFIX = 5  # A shorter trigger, such as `go`, must be a whole word.
_PASSAGE_LENGTH = 700  # characters of a document
_IMPORT = re.compile(r"(?<!\S)@([\w./-]*\w)")


class Choice(NamedTuple):
    """Something that is chosen for delivery."""

    key: DeliveryKey
    item: Note | Hit  # A memory of the personal vault, or a part of a document, comes as a finished hit.
    passage: str = ""  # what to show if the item is too long to show whole
    score: float = 1.0
    is_cut: bool = False  # The item is only the start of a document's part.


class Recalled(NamedTuple):
    """A choice as it is shown."""

    key: DeliveryKey
    hit: Hit
    is_cut: bool


def recall(context: Context, text: object, files: object, budget: object) -> Results[Hit]:
    """Return what would arrive for a text and some files, as `Vault.recall` does."""
    return Results(one.hit for one in recall_for_task(context, text, files, budget))


def recall_for_task(context: Context, text: object, files: object, budget: object) -> list[Recalled]:
    """Check a caller's arguments, choose what bears on the text and the files, and fit it to the budget."""
    if not isinstance(budget, int) or budget < MIN_BUDGET:
        raise InvalidInput(f"Invalid budget {budget!r}. Use a number of characters from {MIN_BUDGET}.")
    paths = meta.several(files)
    if not isinstance(text, str) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InvalidInput("Give the text as a string, and `files` as a list of paths.")
    project = context.store.project
    named = events.of_prompt(project, project, text).files
    given = [os.fspath(path) for path in paths]
    parts = [anchors.Anchor(path) if code.find(project, path) else anchors.parse(path) for path in given]
    event = AgentEvent(
        text=" ".join([text, *(part.symbol for part in parts if part.symbol)]),
        files=(*(code.relative(project, part.path) for part in parts), *named),
        lines=next((part.lines for part in parts if part.lines), None),
    )
    return fit(context, choose(context, event, known=(), mode=None), budget)


def choose(
    context: Context,
    event: AgentEvent,
    *,
    known: Collection[DeliveryKey],
    mode: str | None,
    essential_only: bool = False,
) -> list[Choice]:
    """Choose at most `MAX_CHOICES` for an event, and none that is `known`. `mode` is the mode of its search."""

    def first_new(choices: Iterable[Choice], known: Collection[DeliveryKey], most: int) -> list[Choice]:
        return _first_new(context, filter(is_essential, choices) if essential_only else choices, known, most)

    if not (event.text or event.files or event.edited or event.output):
        return []
    table = _cue_table(context)
    if event.files or event.edited:
        table = renamed.follow_moves(context.store, table, event.files, partial(_read_note, context))
    about = _not_yet_delivered(context, _paths_about_files(context, table, event), known)
    by_file = first_new(chain(_broken_checks(context, table, event.edited), about), known, MAX_CHOICES)
    # A file may be read again, but an error may not come again. So a command's match always has a place.
    room = max(MAX_CHOICES - len(by_file), 1 if event.output else 0)
    triggered = _not_yet_delivered(context, _triggered_paths(table, event), known)
    taken = {*known, *(choice.key.without_check for choice in by_file)}
    by_text = first_new(chain(triggered, _text_matches(context, event.text, mode)), taken, room)
    chosen = by_file[: MAX_CHOICES - len(by_text)] + by_text
    chosen += first_new(_personal_choices(context, event, mode), known, MAX_CHOICES - len(chosen))
    if len(chosen) < MAX_CHOICES and context.store.has_documents():
        parts = _document_choices(context, event, mode, is_answered=bool(by_text))
        chosen += first_new(parts, known, MAX_CHOICES - len(chosen))
    return chosen


def is_essential(choice: Choice) -> bool:
    """Tell whether a choice comes even after a conversation's budget is spent: it is short, important or a warning."""
    item = choice.item
    if isinstance(item, Hit):
        return len(item.snippet.strip()) <= meta.SHORT_TEXT or item.importance >= _IMPORTANT
    if choice.key.failing_file or meta.concept_type(item.fields) in meta.RULE_TYPES:
        return True
    return len(render.note_text(item)) <= meta.SHORT_TEXT or meta.importance(item.fields) >= _IMPORTANT


def fit(context: Context, choices: list[Choice], budget: int) -> list[Recalled]:
    """Turn choices into hits whose text, labels included, is within the budget. Each is whole if there is room."""
    paths = [choice.item.path for choice in choices if isinstance(choice.item, Note)]
    records = context.store.usage.records(paths)
    hits = [_to_hit(context, choice, records.get(choice.key.path)) for choice in choices]
    fitted = render.fit_hits(hits, [choice.passage for choice in choices], budget)
    return [
        Recalled(choice.key, one.hit, one.is_cut or choice.is_cut)
        for choice, one in zip(choices, fitted, strict=True)
        if one
    ]


def _to_hit(context: Context, choice: Choice, record: dict[str, int] | None) -> Hit:
    """Return a choice as a hit whose snippet is its whole text. `record` has the memory's counts of use."""
    if isinstance(choice.item, Hit):
        return choice.item
    summary = results.summary_fields(choice.item, context.store, record)
    text = render.note_text(choice.item)
    return results.hit(summary, snippet=text, score=choice.score)


def _first_new(context: Context, choices: Iterable[Choice], known: Collection[DeliveryKey], most: int) -> list[Choice]:
    """Take the first `most` choices that are not known and may arrive, and each memory only once."""
    if not most:
        return []
    chosen: dict[DeliveryKey, Choice] = {}
    for choice in choices:
        if choice.key not in known and (isinstance(choice.item, Hit) or _may_arrive(context, choice.item)):
            chosen.setdefault(choice.key.without_check, choice)
        if len(chosen) == most:
            break
    return list(chosen.values())


def _may_arrive(context: Context, note: Note) -> bool:
    """Tell whether a memory may arrive unasked: it is a settled claim with some text, and applies to this caller."""
    has_text = not meta.is_bare_entity(note.fields, note.body)
    return anchors.may_arrive(note.fields) and has_text and owners.applies(context.store, note)


# Memories of the vault


def _cue_table(context: Context) -> list[Cues]:
    """Return the anchors, checks and triggers of all memories: from a watched index, or else from their own cache."""
    if context.search.is_watched():
        with context.search.snapshot(freshness=Freshness.ANY) as snapshot:
            if not snapshot.incomplete:
                return snapshot.cues()
    return cue_table.load(context.store)


def _read_note(context: Context, path: str) -> Note | None:
    found = context.store.find(path)
    return Note.parse(*found) if found else None


def _not_yet_delivered(context: Context, paths: list[str], known: Collection[DeliveryKey]) -> Iterator[Choice]:
    """Read the memories at these paths one by one, without opening those that are known."""
    for key in map(DeliveryKey, paths):
        note = None if key in known else _read_note(context, key.path)
        if note:
            yield Choice(key, note)


def _text_matches(context: Context, text: str, mode: str | None) -> Iterator[Choice]:
    """Yield the memories that a search clearly finds for a text."""
    if text.strip():
        for match in context.search.clear_matches(text, MAX_CHOICES, mode):
            yield Choice(DeliveryKey(match.note.path), match.note, match.snippet, match.score)


def _broken_checks(context: Context, table: list[Cues], edited: tuple[str, ...]) -> Iterator[Choice]:
    """Yield a memory once for each edited file in which one of its checks fails."""
    if not edited:
        return
    for row in table:
        checked = [file for file in edited if any(anchors.covers(pattern, file) for pattern in row.checked)]
        note = _read_note(context, row.path) if checked else None
        for file in checked:
            if note and _fails_in(context, note, file):
                yield Choice(DeliveryKey(row.path, failing_file=file), note)


def _fails_in(context: Context, note: Note, file: str) -> bool:
    """Tell whether this file is a reason why one of the memory's checks fails."""
    for failure in checks.failures(context.store.project, note.fields):
        has_unwanted_text = any(path == file for path, _ in failure.places)
        checked = code.after_renames(context.store.project, anchors.Anchor(failure.check.path)).path
        if has_unwanted_text or (failure.check.is_wanted and anchors.covers(checked, file)):
            return True
    return False


def repaired_checks(context: Context, delivered: Iterable[DeliveryKey], edited: tuple[str, ...]) -> set[DeliveryKey]:
    """Find the delivered failures of checks that an edit has repaired. If one breaks again, it must be told again."""
    repaired = set()
    for key in delivered:
        note = _read_note(context, key.path) if key.failing_file in edited else None
        if note and not _fails_in(context, note, key.failing_file):
            repaired.add(key)
    return repaired


def _paths_about_files(context: Context, table: list[Cues], event: AgentEvent) -> list[str]:
    """List the memories anchored to an event's files: the nearest first, then the most specific and important."""
    if not event.files:
        return []
    ranked = []
    for row in table:
        ranks = [rank for place, rank in row.places.items() if any(anchors.covers(place, one) for one in event.files)]
        if ranks:
            nearness = max((_nearness(context, anchors.parse(part), event) for part in row.parts), default=0)
            ranked.append((-nearness, -max(ranks), -row.importance, row.path))
    return [path for *_, path in sorted(ranked)]


def _nearness(context: Context, part: anchors.Anchor, event: AgentEvent) -> int:
    """Return 1 for a symbol or range that the agent has in hand, -1 for one that it has not, and 0 if nothing tells."""
    if part.path not in event.files:
        return -1
    name = re.escape(part.symbol.rpartition(".")[2])
    if name and re.search(rf"\b{name}\b", event.text):
        return 1
    file = code.find(context.store.project, part.path)
    if not event.lines or not file:
        return 0
    first, last = event.lines
    with suppress(Unreadable, KeyError):
        spans = [part.lines] if part.lines else outlines.of_file(file).symbols[part.symbol].spans
        return 1 if any(start <= last and first <= end for start, end in spans) else -1
    return 0


def _triggered_paths(table: list[Cues], event: AgentEvent) -> list[str]:
    """List the memories with a trigger that occurs in an event's text or output, the most important first."""
    folded = anchors.fold_trigger(f"{event.text}\n{event.output}")

    def occurs(trigger: str) -> bool:
        if len(trigger) >= _SHORTEST_INFIX or trigger not in folded:
            return trigger in folded
        return re.search(rf"(?<![a-z]){re.escape(trigger)}(?![a-z])", folded) is not None

    rows = [row for row in table if any(map(occurs, row.triggers))]
    return [row.path for row in sorted(rows, key=lambda row: (-row.importance, row.path))]


# Memories of the personal vault


def _personal_choices(context: Context, event: AgentEvent, mode: str | None) -> Iterator[Choice]:
    """Choose from the personal vault by triggers and text alone, since its anchors are not the project's files."""
    try:
        personal = context.personal()
        if personal is None:
            return
        triggered = _not_yet_delivered(personal, _triggered_paths(_cue_table(personal), event), ())
        candidates = chain(triggered, _text_matches(personal, event.text, mode))
        choices = _first_new(personal, candidates, (), 2 * MAX_CHOICES)
    except (OkfError, OSError) as error:
        call.warn(f"The personal vault was left out. {error}")
        return
    for choice in choices:
        yield Choice(DeliveryKey(choice.key.path, Origin.PERSONAL), _to_hit(personal, choice, None), choice.passage)


# Parts of adopted documents


def _document_choices(context: Context, event: AgentEvent, mode: str | None, *, is_answered: bool) -> Iterator[Choice]:
    """Yield the rules for an event's files, and a passage for its text unless a memory has answered that."""
    try:
        choices = list(_matching_rules(context, event)) if event.files else []
        if event.text.strip() and not is_answered:
            choices += filter(None, [_best_passage(context, event, mode)])
    except (StorageError, OSError) as error:
        call.warn(f"The adopted documents were left out. {error}")
        return
    yield from choices


def _matching_rules(context: Context, event: AgentEvent) -> Iterator[Choice]:
    """Yield, whole, the rule documents whose globs cover an event's files, the most specific first."""
    adopted, _ = context.search.documents()
    ranked = []
    for path, (_, outline) in adopted.adopted.items():
        matching = [one for one in outline.patterns if any(anchors.covers(one, file) for file in event.files)]
        if matching and _document_may_arrive(adopted, path, event):
            ranked.append((-max(len(one.replace("*", "")) for one in matching), path))
    for _, path in sorted(ranked):
        with suppress(OSError, IndexError):
            sections = adopted.sections(path)
            text = secrets.redact("\n".join(f"{one.heading}\n{one.text}" for one in sections))
            summary = documents.summary_fields(adopted, path)
            text = text.removeprefix(f"{posixpath.basename(path)}\n")
            line = sections[0].line
            hit = results.hit(summary, snippet=text, score=1.0, line=line)
            yield Choice(DeliveryKey(path, Origin.DOCUMENT), hit)


def _best_passage(context: Context, event: AgentEvent, mode: str | None) -> Choice | None:
    """Find the one passage that best matches an event's text.

    More would be noise, since a document has a passage on nearly anything.
    """
    adopted, search = context.search.documents()
    matches = search.clear_matches(event.text, 1, mode) if adopted.adopted else []
    for hit in documents.hits(adopted, matches, Request(text="", limit=1, filters={})):
        if hit.key in adopted.adopted and _document_may_arrive(adopted, hit.key, event):
            section = [one for one in adopted.sections(hit.key) if one.line <= (hit.line or 0)][-1]
            first = section.line if len(section.text) <= _PASSAGE_LENGTH else hit.line or section.line
            text = secrets.redact("\n".join(section.text.split("\n")[first - section.line :]))
            snippet = f"{secrets.redact(section.trail)}\n{render.cut(text, _PASSAGE_LENGTH)}"
            # A rule arrives once as a whole, and any other document once for each heading.
            is_rule = adopted.adopted[hit.key].outline.patterns
            key = DeliveryKey(hit.key, Origin.DOCUMENT, "" if is_rule else hit.heading or "")
            return Choice(key, replace(hit, snippet=snippet, line=first), is_cut=len(text) > _PASSAGE_LENGTH)
    return None


def _document_may_arrive(adopted: Documents, path: str, event: AgentEvent) -> bool:
    """Tell whether a document may arrive: not if it is undecided, retired, in the agent's hand, or loaded by its
    client.
    """
    if adopted.status(path) != "stable" or path in event.files:
        return False
    if posixpath.basename(path) in registry.always_loaded_files():
        return False
    client = registry.CLIENTS.get(event.client)
    if not client:
        return True
    is_own_rule = client.rule_files is not None and f"/{client.rule_files.folder}/" in f"/{path}"
    return not is_own_rule and path not in _imported_files(adopted, client)


def _imported_files(adopted: Documents, client: registry.Client) -> set[str]:
    """Find the files that the client's instructions bring in with `@path`, at any depth."""
    pending = list(client.importing_files)
    found = set()
    while pending:
        path = pending.pop()
        file = code.find(adopted.project, path)
        if file and path not in found:
            found.add(path)
            names = _IMPORT.findall(code.text(file) or "")[:100]
            pending += [posixpath.normpath(posixpath.join(posixpath.dirname(path), name)) for name in names]
    return found
