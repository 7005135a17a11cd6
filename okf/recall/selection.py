"""Choose the few memories and documents that bear on what an agent does."""

import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from okf import call, render
from okf.anchors import checks, code, outlines
from okf.anchors.outline import Unreadable
from okf.clients import events, registry
from okf.clients.events import AgentEvent
from okf.core import documents, owners, results
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import InvalidInput, OkfError, StorageError
from okf.format import anchors, content, media, meta, secrets
from okf.format.anchors import Cues
from okf.format.note import Note
from okf.recall import renamed
from okf.search import cue_table
from okf.search.documents import Documents
from okf.search.freshness import Freshness
from okf.search.values import Request
from okf.store.keys import DOCUMENTS, Ref
from okf.types import Hit, Results

# The parts of adopted documents that bear on an occasion: a rule for its files, or a passage for its text.

_PASSAGE = 700  # characters
_IMPORT = re.compile(r"(?<!\S)@([\w./-]*\w)")


def matching_rules(context: Context, occasion: AgentEvent) -> Iterator[Hit]:
    """Whole, the most specific first."""
    adopted, _ = context.search.documents()
    ranked = []
    for path, (_, outline) in adopted.adopted.items():
        matching = [one for one in outline.patterns if any(anchors.covers(one, file) for file in occasion.files)]
        if matching and _may_arrive(adopted, path, occasion):
            ranked.append((-max(len(one.replace("*", "")) for one in matching), path))
    for _, path in sorted(ranked):
        with suppress(OSError, IndexError):
            sections = adopted.sections(path)
            text = secrets.redact("\n".join(f"{one.heading}\n{one.text}" for one in sections))
            summary = documents.summary_fields(adopted, path)
            text = text.removeprefix(f"{posixpath.basename(path)}\n")
            line = sections[0].line
            yield Hit(**summary, snippet=text, heading=None, score=1.0, explanation=None, replaces=None, line=line)


def best_passage(context: Context, occasion: AgentEvent, mode: str | None) -> Hit | None:
    """Only the best, since a document has a passage on nearly anything."""
    adopted, search = context.search.documents()
    matches = search.clear_matches(occasion.text, 1, mode) if adopted.adopted else []
    for hit in documents.hits(adopted, matches, Request(text="", limit=1, filters={})):
        if hit.key in adopted.adopted and _may_arrive(adopted, hit.key, occasion):
            section = [one for one in adopted.sections(hit.key) if one.line <= (hit.line or 0)][-1]
            first = section.line if len(section.text) <= _PASSAGE else hit.line or section.line
            text = secrets.redact("\n".join(section.text.split("\n")[first - section.line :]))
            text = text if len(text) <= _PASSAGE else f"{text[:_PASSAGE]} […]"
            return replace(hit, snippet=f"{secrets.redact(section.trail)}\n{text}", line=first)
    return None


def _may_arrive(adopted: Documents, path: str, occasion: AgentEvent) -> bool:
    """Not what is undecided or retired, what the agent has in hand, or what its client loads anyway."""
    if adopted.status(path) != "stable" or path in occasion.files:
        return False
    if posixpath.basename(path) in registry.always_loaded_files():
        return False
    client = registry.CLIENTS.get(occasion.client)
    if not client:
        return True
    is_own_rule = client.rule_files is not None and f"/{client.rule_files.folder}/" in f"/{path}"
    return not is_own_rule and path not in _imported(adopted, client)


def _imported(adopted: Documents, client: registry.Client) -> set[str]:
    """The files that the client's instructions bring in with `@path`, at any depth."""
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


# The few memories that bear on an occasion, within a number of characters.

OF_PERSONAL = "@personal/"  # before a path of the personal vault
MOST = 3
BUDGET = 2_000  # characters
MIN_BUDGET = 200
_IMPORTANT = 8  # and above
_SHORTEST = 60  # characters of a memory that are worth showing
_SHORTEST_INFIX = 5  # A shorter trigger, such as `go`, must be a whole word.
_CUT = " […]"


class Choice(NamedTuple):
    note: Note
    name: str  # It arrives once under this name: its path, with a second line for a file that fails its check.
    passage: str = ""  # what to show if it is too long to show whole
    score: float = 1.0
    hit: Hit | None = None  # what to show, if it is from an adopted document or the personal vault


def recall(context: Context, text: object, files: object, budget: object) -> Results[Hit]:
    if not isinstance(budget, int) or budget < MIN_BUDGET:
        raise InvalidInput(f"Invalid budget {budget!r}. Use a number of characters from {MIN_BUDGET}.")
    paths = meta.several(files)
    if not isinstance(text, str) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InvalidInput("Give the text as a string, and `files` as a list of paths.")
    project = context.store.project
    named = events.of_prompt(project, project, text).files
    given = [os.fspath(path) for path in paths]
    parts = [anchors.Anchor(path) if code.find(project, path) else anchors.parse(path) for path in given]
    occasion = AgentEvent(
        text=" ".join([text, *(part.symbol for part in parts if part.symbol)]),
        files=(*(code.relative(project, part.path) for part in parts), *named),
        lines=next((part.lines for part in parts if part.lines), None),
    )
    return Results(hit for _, hit in fitted(context, choose(context, occasion, known=(), mode=None), budget))


def choose(
    context: Context, occasion: AgentEvent, *, known: Collection[str], mode: str | None, essential_only: bool = False
) -> list[Choice]:
    """Choose checks that an edit broke, memories about the files, triggers, and last what the text finds."""

    def first_new(choices: Iterable[Choice], known: Collection[str], most: int) -> list[Choice]:
        return _first_new(context, filter(is_essential, choices) if essential_only else choices, known, most)

    if not (occasion.text or occasion.files or occasion.edited or occasion.output):
        return []
    table = _cue_table(context)
    if occasion.files or occasion.edited:
        table = renamed.followed(context.store, table, occasion.files, partial(_read, context))
    about = _unknown(context, _about(context, table, occasion), known)
    by_file = first_new(chain(_broken(context, table, occasion.edited), about), known, MOST)
    # A file may be read again, but an error may not come again. So a command's match always has a place.
    room = max(MOST - len(by_file), 1 if occasion.output else 0)
    triggered = _unknown(context, _triggered(table, f"{occasion.text}\n{occasion.output}"), known)
    taken = {*known, *(choice.note.path for choice in by_file)}
    by_text = first_new(chain(triggered, _found(context, occasion.text, mode)), taken, room)
    chosen = by_file[: MOST - len(by_text)] + by_text
    chosen += first_new(_personal(context, occasion, mode), known, MOST - len(chosen))
    if len(chosen) < MOST and context.store.has_documents():
        parts = _of_documents(context, occasion, mode, is_answered=bool(by_text))
        chosen += first_new(parts, known, MOST - len(chosen))
    return chosen


def is_essential(choice: Choice) -> bool:
    """Tell whether a memory comes even after a conversation's budget is spent: it is short, or it is important."""
    importance = choice.hit.importance if choice.hit else meta.importance(choice.note.fields)
    is_warning = meta.concept_type(choice.note.fields) in meta.RULE_TYPES or choice.name != choice.note.path
    return len(whole_text(choice.note)) <= meta.SHORT_TEXT or is_warning or importance >= _IMPORTANT


def _personal(context: Context, occasion: AgentEvent, mode: str | None) -> Iterator[Choice]:
    """By triggers and text alone: the project's files are not its files."""
    try:
        own = context.personal()
        if own is None:
            return
        triggered = _unknown(own, _triggered(_cue_table(own), f"{occasion.text}\n{occasion.output}"), ())
        choices = _first_new(own, chain(triggered, _found(own, occasion.text, mode)), (), 2 * MOST)
    except (OkfError, OSError) as error:
        call.warn(f"The personal vault was left out. {error}")
        return
    for choice in choices:
        name = OF_PERSONAL + choice.name
        hit = _hit(own, choice, None)
        yield Choice(Note(name, {}, hit.snippet, "", []), name, choice.passage, hit=hit)


def name_of(hit: Hit, context: Context) -> str:
    """Under which a memory counts as delivered."""
    path = Ref(hit.namespace, hit.key).path
    return path if hit.vault == context.store.name else OF_PERSONAL + path


def _of_documents(context: Context, occasion: AgentEvent, mode: str | None, *, is_answered: bool) -> Iterator[Choice]:
    """A rule arrives once as a whole, and any other document once for each heading."""
    try:
        hits = list(matching_rules(context, occasion)) if occasion.files else []
        if occasion.text.strip() and not is_answered:
            hits += filter(None, [best_passage(context, occasion, mode)])
    except (StorageError, OSError) as error:
        call.warn(f"The adopted documents were left out. {error}")
        return
    adopted = context.search.documents()[0].adopted
    for hit in hits:
        is_rule = hit.key in adopted and adopted[hit.key].outline.patterns
        name = f"{DOCUMENTS}/{hit.key}" if is_rule else f"{DOCUMENTS}/{hit.key}#{hit.heading}"
        yield Choice(Note(name, {}, hit.snippet, "", []), name, hit=hit)


def _first_new(context: Context, choices: Iterable[Choice], known: Collection[str], most: int) -> list[Choice]:
    chosen: dict[str, Choice] = {}
    for choice in choices if most else ():
        if (
            choice.name not in known
            and anchors.may_arrive(choice.note.fields)
            and not meta.is_bare_entity(choice.note.fields, choice.note.body)
            and owners.applies(context.store, choice.note)
        ):
            chosen.setdefault(choice.note.path, choice)
        if len(chosen) == most:
            break
    return list(chosen.values())


def _cue_table(context: Context) -> list[Cues]:
    if context.search.is_watched():
        with context.search.snapshot(freshness=Freshness.ANY) as snapshot:
            if not snapshot.incomplete:
                return snapshot.cues()
    return cue_table.load(context.store)


def _unknown(context: Context, paths: list[str], known: Collection[str]) -> Iterator[Choice]:
    for path in paths:
        note = None if path in known else _read(context, path)
        if note:
            yield Choice(note, path)


def _found(context: Context, text: str, mode: str | None) -> Iterator[Choice]:
    for match in context.search.clear_matches(text, MOST, mode) if text.strip() else ():
        yield Choice(match.note, match.note.path, match.snippet, match.score)


def _broken(context: Context, table: list[Cues], edited: tuple[str, ...]) -> Iterator[Choice]:
    for row in table if edited else ():
        checked = [file for file in edited if any(anchors.covers(pattern, file) for pattern in row.checked)]
        note = _read(context, row.path) if checked else None
        if note:
            yield from (Choice(note, f"{row.path}\n{file}") for file in checked if _fails_in(context, note, file))


def _fails_in(context: Context, note: Note, file: str) -> bool:
    for failure in checks.failures(context.store.project, note.fields):
        has_unwanted_text = any(path == file for path, _ in failure.places)
        checked = code.after_renames(context.store.project, anchors.Anchor(failure.check.path)).path
        if has_unwanted_text or (failure.check.is_wanted and anchors.covers(checked, file)):
            return True
    return False


def mended(context: Context, names: Iterable[str], edited: tuple[str, ...]) -> set[str]:
    """The names of failed checks that hold again in the edited files. If one breaks again, that is news."""
    found = set()
    for name in names if edited else ():
        path, _, file = name.partition("\n")
        note = _read(context, path) if file in edited else None
        if note and not _fails_in(context, note, file):
            found.add(name)
    return found


def _about(context: Context, table: list[Cues], occasion: AgentEvent) -> list[str]:
    ranked = []
    for row in table if occasion.files else ():
        ranks = [
            rank for place, rank in row.places.items() if any(anchors.covers(place, one) for one in occasion.files)
        ]
        if ranks:
            nearness = max((_nearness(context, anchors.parse(part), occasion) for part in row.parts), default=0)
            ranked.append((-nearness, -max(ranks), -row.importance, row.path))
    return [path for *_, path in sorted(ranked)]


def _nearness(context: Context, part: anchors.Anchor, occasion: AgentEvent) -> int:
    """1 for a symbol or a range that is in hand, -1 for one that is not, and 0 if nothing tells."""
    if part.path not in occasion.files:
        return -1
    name = re.escape(part.symbol.rpartition(".")[2])
    if name and re.search(rf"\b{name}\b", occasion.text):
        return 1
    file = code.find(context.store.project, part.path)
    if not occasion.lines or not file:
        return 0
    first, last = occasion.lines
    with suppress(Unreadable, KeyError):
        spans = [part.lines] if part.lines else outlines.of_file(file).symbols[part.symbol].spans
        return 1 if any(start <= last and first <= end for start, end in spans) else -1
    return 0


def _triggered(table: list[Cues], text: str) -> list[str]:
    folded = anchors.fold_trigger(text)

    def occurs(trigger: str) -> bool:
        if len(trigger) >= _SHORTEST_INFIX or trigger not in folded:
            return trigger in folded
        return re.search(rf"(?<![a-z]){re.escape(trigger)}(?![a-z])", folded) is not None

    rows = [row for row in table if any(map(occurs, row.triggers))]
    return [row.path for row in sorted(rows, key=lambda row: (-row.importance, row.path))]


def _read(context: Context, path: str) -> Note | None:
    found = context.store.find(path)
    return Note.parse(*found) if found else None


def fitted(context: Context, choices: list[Choice], budget: int) -> list[tuple[Choice, Hit]]:
    """Each whole if there is room. The text of them all, with its labels, is within the budget."""
    records = context.store.usage.records([choice.note.path for choice in choices]) if choices else {}
    hits = [_hit(context, choice, records.get(choice.note.path)) for choice in choices]
    sizes = [len(render.recalled_entry(hit)) + 1 for hit in hits]
    room = budget - len(render.RECALL_OPENING)
    shown = []
    for number, (choice, whole) in enumerate(zip(choices, hits, strict=True)):
        fair_share = room // (len(hits) - number)
        allowance = room - sum(min(size, fair_share) for size in sizes[number + 1 :])
        hit = _shortened(whole, choice.passage, allowance - 1) or _shortened(whole, choice.passage, room - 1)
        if hit:
            shown.append((choice, hit))
            room -= len(render.recalled_entry(hit)) + 1
    return shown


def _hit(context: Context, choice: Choice, record: dict[str, int] | None) -> Hit:
    if choice.hit:
        return choice.hit
    summary = results.summary_fields(choice.note, context.store, record)
    return Hit(
        **summary, snippet=whole_text(choice.note), heading=None, score=choice.score, explanation=None, replaces=None
    )


def whole_text(note: Note) -> str:
    """With its title, which may be all that says what it is about."""
    value: Any = content.from_body(note.fields, note.body)
    text = value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = text or note.attached.strip() or media.summary(note.fields)
    title = meta.text(note.fields.get("title")).strip()
    if not title or title.rstrip("…. ") in text[: len(title) + 10]:
        return text or Ref.of(note.path).key
    return f"{title}\n{text}".strip()


def _shortened(hit: Hit, passage: str, room: int) -> Hit | None:
    if len(hit.snippet) <= room and len(render.recalled_entry(hit)) <= room:
        return hit
    text = hit.snippet[:room]
    if passage and passage.strip("… ")[:30] not in " ".join(text[: room // 2].split()):
        text = f"{hit.title}\n{passage}".ljust(_SHORTEST)  # A short passage is still worth showing.
    while len(text) >= _SHORTEST:
        cut = replace(hit, snippet=text.rstrip() + _CUT)
        excess = len(render.recalled_entry(cut)) - room
        if excess <= 0:
            return cut
        text = text[:-excess]
    return None
