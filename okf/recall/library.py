"""Read what recall can deliver: the project's memories, the user's own, and the adopted documents."""

import posixpath
from collections.abc import Iterator
from functools import cached_property, lru_cache, partial
from itertools import starmap
from typing import TYPE_CHECKING, Any, NamedTuple

from okf import call, render
from okf.anchors import code
from okf.clients import registry
from okf.core import documents, owners, results
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import OkfError
from okf.format import cues, lessons, markdown, meta, rule_files, secrets
from okf.format.cues import Cues
from okf.format.note import Note
from okf.format.project_documents import section_name
from okf.search import cue_table, service
from okf.search.documents import Documents, document_of, section_path
from okf.search.freshness import Freshness
from okf.store.conversations import DeliveryKey, Origin
from okf.types import Hit

if TYPE_CHECKING:
    from okf.search.values import Candidate

_IMPORTANT = 8  # and above
_LONGEST_PLAIN_TEXT = 1_700  # characters. A text with no rule of its own comes whole up to this length.
_PASSAGE_LENGTH = 700  # characters of a manual


class Item(NamedTuple):
    """A memory or a document, ready to be delivered in full or as a pointer."""

    key: DeliveryKey
    note: Note
    hit: Hit  # Its snippet is the text to deliver in full.
    is_excerpt: bool = False  # That text is only a part, such as the title and the rule of a long lesson.
    reason: str = ""  # why it was chosen, as a sentence for a person

    @property
    def is_essential(self) -> bool:
        """Whether it comes even after a conversation's budget is spent: it is short, important or a warning."""
        if self.key.failing_file or self.hit.type in meta.RULE_TYPES or self.hit.importance >= _IMPORTANT:
            return True
        return not self.is_excerpt and len(self.hit.snippet.strip()) <= meta.SHORT_TEXT

    def as_pointer(self) -> Hit:
        """Return the hit with one line as its snippet: the title, and when the memory applies."""
        return render.with_snippet(self.hit, render.pointer_text(self.note))


class Library:
    """All that may be delivered to one client. A part that cannot be read is left out with a warning."""

    def __init__(self, context: Context, client: str | None = None) -> None:
        self._context = context
        self.is_partial = False  # A vault is still being indexed, so that some cues or matches were missing.
        self._has_searched = False
        self._client = registry.CLIENTS.get(client or "")

    @cached_property
    def _personal(self) -> Context | None:
        try:
            return self._context.personal()
        except (OkfError, OSError) as error:
            call.warn(f"The personal vault was left out. {error}")
            return None

    @cached_property
    def _documents(self) -> Documents | None:
        try:
            return self._context.search.documents() if self._context.store.has_documents() else None
        except (OkfError, OSError) as error:
            call.warn(f"The adopted documents were left out. {error}")
            return None

    # Finding

    def cues(self, origin: Origin) -> dict[DeliveryKey, Cues]:
        """Return the cues of one origin."""
        if origin is Origin.DOCUMENT:
            of_sections = self._documents.cues() if self._documents else ()
            return {DeliveryKey(one.path, origin, section): one for section, one in of_sections}
        context = self._context if origin is Origin.VAULT else self._personal
        if not context:
            return {}
        table, is_complete = call.remembered(
            ("cues", context.store.folder), partial(_vault_cues, context, has_searched=self._has_searched)
        )
        self.is_partial |= not is_complete
        return {DeliveryKey(one.path, origin): one for one in table}

    def search(self, text: str, mode: str | None, *, is_task: bool) -> dict[DeliveryKey, "Candidate"]:
        """Find the memories and lessons that may bear on a task or an error, the best first."""
        searches = [context.search for context in (self._context, self._personal) if context]
        searches += self._context.search.of_documents("lessons") if self._documents else []
        found: dict[DeliveryKey, Candidate] = {}
        for candidate in service.relevant(searches, text, mode, is_task=is_task):
            with suppress(OSError, LookupError):  # A document has changed this instant.
                found.setdefault(self._key_of(candidate), candidate)
        self._has_searched = True
        self.is_partial |= any(search.has_unread() for search in searches)
        return found

    def answer_in_manuals(self, question: str, mode: str | None) -> Item | None:
        """Find the one passage of a manual that clearly answers a question."""
        searches = self._context.search.of_documents("manuals") if self._documents else []
        for candidate in service.relevant(searches, question, mode, is_task=False)[:1] if searches else ():
            with suppress(OSError, LookupError):
                is_prose = lessons.opening(candidate.match.note.body) and candidate.match.note.fields["type"] != "Plan"
                if candidate.is_clear and is_prose:
                    return self.load(self._key_of(candidate), candidate.match.offset)
        return None

    def standing_rules(self) -> Iterator[Item]:
        """Yield the adopted rules that are meant for every conversation, but for those that the client loads."""
        for path, (_, outline) in self._documents.adopted.items() if self._documents else ():
            item = self.load(DeliveryKey(path, Origin.DOCUMENT)) if outline.always_applies else None
            if item:
                yield item

    def _key_of(self, candidate: "Candidate") -> DeliveryKey:
        """Return a found note's key. A journal or a manual is delivered by the section, and anything else whole."""
        note = candidate.match.note
        if candidate.answer.source.kind == "memories":
            is_own = candidate.answer.store is self._context.store
            return DeliveryKey(note.path, Origin.VAULT if is_own else Origin.PERSONAL)
        assert self._documents
        path, number = document_of(note.file)
        outline, _, sections = self._documents.parsed(path)
        is_whole = outline.kind == "lesson" or "" in outline.cues or outline.always_applies
        return DeliveryKey(path, Origin.DOCUMENT, "" if is_whole else section_name(number, sections[number]))

    # Loading

    def load(self, key: DeliveryKey, offset: int = 0) -> Item | None:
        """Read what a key names, if it may arrive. `offset` is where a search matched its text."""
        if key.origin is Origin.DOCUMENT:
            with suppress(OSError, LookupError, ValueError):  # It has changed this instant.
                return self._load_document(key, offset)
            return None
        context = self._context if key.origin is Origin.VAULT else self._personal
        found = context.store.find(key.path) if context else None
        note = Note.parse(*found) if found else None
        if not context or not note or not _may_arrive(context, note):
            return None
        if key.origin is Origin.VAULT and not key.failing_file and self.has_in_instructions(note):
            return None
        # A text with no title may be a mere list of notes, of which only the one that matched is of use.
        return _shortened(whole_memory(context, key, note), 0 if lessons.title(note.fields, note.body) else offset)

    def has_in_instructions(self, note: Note) -> bool:
        """Tell whether a memory was imported from an instructions file that the agent gets, and that still has it."""
        path = rule_files.imported_from(note.fields)
        project = self._context.store.project
        file = code.readable(project, path) if path else None
        if not path or not file or not _lines_of(note.body) <= _lines_of(code.text(file) or ""):
            return False
        is_delivered = self._documents and path in self._documents.adopted and not _is_root_instructions(path)
        return bool(is_delivered) or self._is_loaded_by_client(path)

    def _is_loaded_by_client(self, path: str) -> bool:
        from okf.clients.loading import is_loaded_by  # It brings in all of set-up, which most hooks never need.

        return is_loaded_by(self._client, self._context.store.project, path)

    def _load_document(self, key: DeliveryKey, offset: int) -> Item | None:
        """Read a lesson or a rule, or the section under the key's heading."""
        adopted = self._documents
        if not adopted or adopted.status(key.path) != "stable" or _is_root_instructions(key.path):
            return None
        if self._is_loaded_by_client(key.path):
            return None
        outline, _, sections = adopted.parsed(key.path)
        number = list(starmap(section_name, enumerate(sections))).index(key.heading) if key.heading else 0
        note = adopted.note(section_path(key.path, number))
        summary = documents.summary_fields(adopted, key.path)
        if outline.kind == "lesson":
            return _shortened(_item(key, note, summary, render.note_text(note)), 0)
        if not key.heading:  # a rule, all of which applies
            text = secrets.redact("\n".join(f"{one.heading}\n{one.text}" for one in sections))
            text = text.removeprefix(f"{posixpath.basename(key.path)}\n")
            return _item(key, note._replace(body=text), summary, text, line=sections[0].line)
        item = _item(key, note, summary, render.note_text(note), line=sections[number].line)
        if outline.kind == "journal":
            return _shortened(item, 0, longest=lessons.LONG)
        return _shortened(item, offset, longest=_PASSAGE_LENGTH)


def _is_root_instructions(path: str) -> bool:
    """Tell whether a path is AGENTS.md or its like at the root. Those repeat each other, so okf delivers none."""
    return rule_files.base_folder(path) == "" and posixpath.basename(path) in registry.instruction_files()


@lru_cache(maxsize=8)
def _lines_of(text: str) -> frozenset[str]:
    """Return a text's lines without their bullets and spacing."""
    return frozenset(" ".join(markdown.without_bullet(line).split()) for line in text.split("\n")) - {""}


def _vault_cues(context: Context, *, has_searched: bool) -> tuple[list[Cues], bool]:
    """Return a vault's cues, from a watched index or else from their own cache, and whether that is all of them."""
    if not context.search.is_watched():
        scanned = context.search.signatures() if has_searched else None  # A second scan would cost as much again.
        return cue_table.load(context.store, context.search.is_being_built_elsewhere, scanned)
    with context.search.snapshot(freshness=Freshness.ANY | Freshness.MAY_NOT_WAIT) as snapshot:
        if not snapshot.incomplete:
            return snapshot.cues(), True
    return cue_table.load(context.store, context.search.has_unread)


def whole_memory(context: Context, key: DeliveryKey, note: Note) -> Item:
    """Make an item whose text is all of a memory."""
    record = context.store.usage.records([note.path]).get(note.path)
    return _item(key, note, results.summary_fields(note, context.store, record), render.note_text(note))


def _item(key: DeliveryKey, note: Note, summary: dict[str, Any], text: str, *, line: int | None = None) -> Item:
    return Item(key, note, results.hit(summary, snippet=text, score=1.0, line=line))


def _shortened(item: Item, offset: int, *, longest: int = _LONGEST_PLAIN_TEXT) -> Item:
    """Reduce a long text to its title and its rule. If it states no rule, take whole sentences from `offset` on."""
    note = item.note
    length = len(item.hit.snippet)
    if length <= min(lessons.LONG, longest):
        return item
    rule = lessons.rule(note.fields, note.body)
    if not rule and length > longest:
        rule = lessons.opening(note.body, offset)
    elif not rule:
        return item
    # A text that is all code has only its title to give.
    text = "\n".join(filter(None, [lessons.title(note.fields, note.body), rule])) or item.hit.title
    text += render.CUT
    return item._replace(hit=render.with_snippet(item.hit, text), is_excerpt=True)


def _may_arrive(context: Context, note: Note) -> bool:
    """Tell whether a memory may arrive unasked: it is a settled claim with some text, and applies to this caller."""
    has_text = not meta.is_bare_entity(note.fields, note.body)
    return cues.may_arrive(note.fields) and has_text and owners.applies(context.store, note)
