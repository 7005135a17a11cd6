"""Store, remember, edit and rewrite memories."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from okf import call
from okf.core import about, attachments, checkpoint, documents, edges, guards, owners
from okf.core.change import Change, apply, write
from okf.core.context import Context
from okf.errors import Conflict, InvalidInput, OkfError, suggest
from okf.format import links, media, meta, models, ownership, schema, secrets, trust
from okf.format.anchors import Anchor
from okf.format.content import gist, statement, to_body, wording, wordings_of_memory
from okf.format.document import MAX_FILE, Document
from okf.format.meta import several
from okf.format.note import Note, revision_of
from okf.format.text import fold_word
from okf.format.validation import check_fields
from okf.store.keys import PERSONAL, Ref, check_namespace
from okf.types import Content, Details, Fields, Results, Stored

if TYPE_CHECKING:
    from okf.format.draft import Draft


FIELDS = frozenset(Fields.__annotations__)
DETAILS = frozenset(Details.__annotations__)


class Options:
    """The options of a write.

    They are checked, and the files that they name are read, once and before the lock is taken.
    """

    def __init__(self, context: Context, given: Mapping[str, Any], allowed: Collection[str]) -> None:
        self.given = given
        mended = models.mend_fields(_field_changes(given, allowed))
        author = models.mend_actor(given.get("generated_by"))
        self.fields: dict[str, Any] = mended.value
        if context.caller.account:
            context.caller.account.check_fields(self.fields)
        self._author: str | None = author.value
        self._anchors: list[Anchor] = []
        if given.get("about") is not None or given.get("checks") is not None:
            self._read_anchors_and_checks(context.store.project)
        if given.get("guards") is not None:
            self.fields[schema.GUARDS] = guards.new_entries(context, given["guards"])
        self.uploads = [attachments.read_upload(context, item) for item in several(given.get("attachments"))]
        self.notices = [
            *author.notices,
            *mended.notices,
            *_likely_mistakes(self.fields, several(given.get("add_tags"))),
        ]

    def _read_anchors_and_checks(self, project: Path) -> None:
        """Turn the options `about` and `checks` into fields, with the hashes of the code as it is now."""
        from okf.anchors import states

        if self.given.get("about") is not None:
            wanted = [path for path in several(self.given["about"]) if path != ""]
            self._anchors = list(dict.fromkeys(states.new_anchor(project, path) for path in wanted))
            self.fields[schema.ABOUT] = [anchor.entry() for anchor in self._anchors]
        if self.given.get("checks") is not None:
            given = self.given["checks"]
            wanted = [given] if isinstance(given, Mapping) else several(given)
            self.fields[schema.CHECKS] = [states.new_check(project, check) for check in wanted]

    def add_anchor_notices(self, change: Change, ref: Ref) -> None:
        """Suggest symbols for anchors on whole files, and say if new anchors have cleared a drift."""
        document = change.peek(ref) if self._anchors else None
        if document:
            from okf.anchors import marks, states

            project = change.store.project
            before = Document.parse(change.files.seen[ref.path] or b"")
            words = (
                states.suggest_symbols(project, self._anchors, document.body),
                marks.cleared_drift_notice(project, before, document),
            )
            change.notices += filter(None, words)

    def store(self, change: Change, ref: Ref, content: Content | None) -> None:
        """Write the content, fields, attachments and links of a memory.

        A content of None keeps the old one, and a new memory may then consist of attachments alone.
        """
        if content is None and not self.uploads:
            raise InvalidInput("There is no content. Give text, a dict or an attachment.")
        change.notices += self.notices
        if isinstance(content, str) and content.lstrip("\ufeff").startswith("---") and _has_frontmatter(content):
            change.notices.append("The text begins with frontmatter, which is stored as text. `okf import` reads it.")
        cited = [edges.require_target(change, ref, name) for name in several(self.given.get("derived_from"))]
        fields = dict(self.fields)
        reviews = fields.pop("verified", None) if self.uploads else None  # They saw the files, so they come after them.
        with change.draft(ref, by=self._author) as draft:
            if isinstance(content, str) and not (content.strip() or draft.before or self.uploads):
                change.notices.append("Its text is empty.")
            if content is not None or not draft.before:
                draft.set_content("" if content is None else content)
            draft.set_fields(fields)
            # New words are their writer's, unless the memory has been made the team's.
            is_owned = not draft.before or ownership.is_checkpoint(ref.path) or ownership.person_of(draft.fields)
            if draft.rewritten and is_owned and ownership.is_personal(ref.path, draft.fields):
                self._record_owner(change, ref, draft)
            if cited:
                draft.extend("sources", [{"resource": links.relative(ref.path, source.path)} for source in cited])
        self.add_anchor_notices(change, ref)
        attachments.attach(change, ref, self.uploads)
        if reviews:
            with change.draft(ref) as draft:
                draft.extend("verified", several(reviews))
        edges.link(change, ref, [edges.parse_link(change, ref, item) for item in several(self.given.get("links"))])

    def _record_owner(self, change: Change, ref: Ref, draft: "Draft") -> None:
        """Record the caller as the owner of work state or a preference.

        Fields that the caller gave stay, so a person of None makes it the team's.
        """
        has_commit = ownership.is_checkpoint(ref.path) or meta.concept_type(draft.fields) == ownership.LOOP
        stamp = owners.stamp_with_commit(change.store) if has_commit else owners.stamp(change.store)
        earlier = ownership.person_of(draft.before.fields) if draft.before else ""
        if not ownership.is_checkpoint(ref.path) and schema.PERSON not in self.fields:
            if not owners.is_mine(change.store, earlier):
                change.notices.append(
                    f"It was {earlier}'s, and is now yours. Restore it (`okf restore`) if that was not meant."
                )
            elif meta.importance(draft.fields) > 8 and not ownership.is_private(ref.path, draft.fields | stamp):
                change.notices.append(f"It reaches only you. To make it the team's, remove its {schema.PERSON}.")
        draft.set_fields({name: value for name, value in stamp.items() if name not in self.fields})

    def supersede(self, change: Change, ref: Ref) -> None:
        olds = [edges.require_target(change, ref, name) for name in several(self.given.get("supersedes"))]
        edges.supersede(change, olds, ref)


def _field_changes(given: Mapping[str, Any], allowed: Collection[str]) -> dict[str, Any]:
    """Return the frontmatter among a call's options, and refuse an unknown option."""
    unknown = [name for name in given if name not in allowed]
    if unknown:
        hint = suggest(str(unknown[0]), allowed) or " Pass other frontmatter keys in `fields`."
        raise InvalidInput(f"Unknown argument {unknown[0]!r}.{hint}")
    others = given.get("fields")
    if not isinstance(others, Mapping | None):
        raise InvalidInput("`fields` is a dict of frontmatter keys and values.")
    named = {name: value for name, value in given.items() if name in FIELDS and value is not None}
    return {schema.STORED_AS.get(name, name): value for name, value in named.items()} | dict(others or {})


def _has_frontmatter(text: str) -> bool:
    return bool(Document.parse(text[:20_000].encode(errors="replace")).fields)


def tags_of(given: Mapping[str, Any]) -> object:
    """Return the tags among options that are not checked yet, since routing needs them first."""
    others = given.get("fields")
    if isinstance(others, Mapping) and "tags" in others:
        return others["tags"]
    return given.get("tags")


def _likely_mistakes(fields: Mapping[str, Any], added_tags: list[Any]) -> Iterator[str]:
    """Yield a warning for each value that is stored as given, but was probably meant otherwise."""
    for name, own in schema.STORED_AS.items():
        if fields.get(name) is not None:
            yield f"okf does not read the field `{name}`. For its own, use the {name} option, or the field `{own}`."
    for tag in (*several(fields.get("tags")), *added_tags):
        if isinstance(tag, str) and "," in tag:
            yield f"{tag!r:.80} is one tag. Give several tags one by one."


# Storing memories under given keys

_NOT_OPTIONS = ("key", "content", "if_revision", "create_only")


class Put:
    """One memory to store, with its arguments checked."""

    def __init__(self, context: Context, record: Mapping[str, Any]) -> None:
        self.ref = context.own(ref_of(record))
        documents.refuse_write(context.vault, record["key"], record.get("namespace"))
        self._content: Content | None = record.get("content")
        self._if_revision: str | None = record.get("if_revision")
        self._create_only = bool(record.get("create_only"))
        details = {name: value for name, value in record.items() if name not in _NOT_OPTIONS}
        self._options = Options(context, details, DETAILS)
        about.expect(self._content, self._options.fields)

    def store(self, change: Change) -> None:
        data = change.guard(self.ref, self._if_revision)
        if data is not None and self._create_only:
            raise Conflict(f"{self.ref} exists already. Choose another key, or update it.")
        is_checkpoint = ownership.is_checkpoint(self.ref.path)
        old = change.peek(self.ref) if is_checkpoint else None
        self._options.store(change, self.ref, self._content)
        if is_checkpoint:
            checkpoint.keep_unseen(change, self.ref, old, data, self._if_revision)

    def supersede(self, change: Change) -> None:
        self._options.supersede(change, self.ref)

    def plan(self, change: Change) -> None:
        self.store(change)
        self.supersede(change)


def ref_of(record: object) -> Ref:
    """Return the key and namespace that a record names."""
    if not isinstance(record, Mapping) or "key" not in record:
        raise InvalidInput('A record is a dict such as {"key": "db/engine", "content": "We use Postgres."}.')
    return Ref.parse(record["key"], record.get("namespace"))


def put(context: Context, record: Mapping[str, Any]) -> Stored:
    """Store one memory under its key."""
    wanted = Put(context, record)
    return with_similar(context, write(context, wanted.ref, wanted.plan))


def with_similar(context: Context, stored: Stored) -> Stored:
    """Add to a result the memories that resemble it, and warn if the personal vault has the same key."""
    ref = Ref(stored.namespace, stored.key)
    if stored.outcome == "created" and PERSONAL in context.store.other_holders(ref):
        call.warn(f"The vault 'personal' has {ref} too, and both now apply. To change that one, name its vault.")
    return replace(stored, similar=context.search.similar(stored))


def copy_records(records: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Return a copy of each record, and refuse what is no list of them."""
    if isinstance(records, str | bytes | Mapping) or not isinstance(records, Iterable):
        raise InvalidInput("Give a list of records, each a dict of the arguments of `put`.")
    # Copies, since a generator may fill one dict again and again.
    return [copy(record) for record in records]


def check_records(context: Context, records: Mapping[str, Mapping[str, Any]]) -> dict[str, Put]:
    """Check the records of one change. They are given and returned by their places, such as `Line 3`."""
    puts = {}
    places: dict[Ref, str] = {}
    for place, record in records.items():
        with prefix_errors(place, record):
            puts[place] = Put(context, record)
            first = places.setdefault(puts[place].ref, place)
            if first != place:  # One change makes one version, so history would not keep the earlier text.
                raise InvalidInput(f"{first} has the same key. Keep one of them.")
    return puts


def put_many(context: Context, records: list[Mapping[str, Any]]) -> Results[Stored]:
    """Store several memories, all or nothing."""
    by_place = {f"Record {number}": record for number, record in enumerate(records, 1)}
    puts = list(check_records(context, by_place).values())

    def plan(change: Change) -> None:
        change.coming.update(wanted.ref for wanted in puts)
        # Supersessions come last, since one may name a memory that a later record makes.
        for step in (Put.store, Put.supersede):
            for number, wanted in enumerate(puts, 1):
                with prefix_errors(f"Record {number}", {"key": wanted.ref.key}):
                    earlier = len(change.notices)
                    step(wanted, change)
                    change.notices[earlier:] = [f"{wanted.ref}: {notice}" for notice in change.notices[earlier:]]
        _check_spellings(change, puts)

    change, _ = apply(context, plan)
    return Results(change.one_of_many(wanted.ref) for wanted in puts)


def _check_spellings(change: Change, puts: list[Put]) -> None:
    """Refuse a new key that differs from another only by case.

    The store would refuse it too, but could not name the record.
    """
    spellings = change.store.spellings()
    for number, wanted in enumerate(puts, 1):
        if change.files.seen[wanted.ref.path] is None:
            with prefix_errors(f"Record {number}", {"key": wanted.ref.key}):
                spellings.claim(wanted.ref.path)


@contextmanager
def prefix_errors(place: str, record: object) -> Iterator[None]:
    """Start any error of the block with the record's place and key."""
    try:
        yield
    except OkfError as error:
        key = record.get("key") if isinstance(record, Mapping) else None
        name = f"{place} ({key!r:.80})" if isinstance(key, str) else place
        error.args = (f"{name}: {error} Nothing was written.",)
        raise


# Storing a memory under a key that is made from its text

_KEY_WORDS = 6
_KEY_LENGTH = 48
_KEY_SOURCE = 2_000  # characters
_SHORTEST_HASH = 4
_STOP_WORDS = frozenset({"a", "an", "the", "is", "are", "was", "of", "to", "and", "in", "on", "for", "we", "our"})


class Placed(NamedTuple):
    """The memory that holds a remembered text, and whether it held it already."""

    ref: Ref
    is_repeat: bool

    @property
    def outcome(self) -> str | None:
        return "reinforced" if self.is_repeat else None


def remember(context: Context, content: Content | None, details: Mapping[str, Any]) -> Stored:
    """Store a text under a key that is made from it, unless a memory has that text already."""
    fact = Fact(context, content, details)

    def plan(change: Change) -> Placed:
        placed = fact.plan(change)
        if placed.is_repeat:
            fact.explain_repeat(change, placed.ref)
        return placed

    change, placed = apply(context, plan)
    return with_similar(context, change.stored(placed.ref, placed.outcome))


class Fact:
    """A text to store in `folder`, under a key made from `key_words`, or else from its title or its first words.

    The text's hash ends the key, so that two branches do not collide.
    """

    def __init__(
        self,
        context: Context,
        content: Content | None,
        details: Mapping[str, Any],
        folder: str = "",
        key_words: str = "",
    ) -> None:
        namespace = check_namespace(details.get("namespace"))
        documents.refuse_write(context.vault, None, namespace)
        self._options = Options(context, details, DETAILS)
        self._content = None if meta.is_absent(content) else content
        about.expect(self._content, self._options.fields)
        self._gist = "" if self._content is None else gist(to_body(self._content))
        self._wording = wording(self._gist)
        uploads = self._options.uploads
        words = key_words or meta.text(details.get("title")) or self._gist.removeprefix("```json")
        if not words and uploads:
            words = uploads[0].name
        data = self._gist.encode(errors="surrogatepass") + b"".join(upload.data for upload in uploads)
        kind = meta.text(details.get("type"))
        if kind in (ownership.LOOP, ownership.FOCUS, ownership.PREFERENCE):
            folder = f"{ownership.FOLDERS[kind]}/"
        if ownership.is_personal("", {"type": kind, "tags": self._options.fields.get("tags")}):
            data += owners.person(context.store).casefold().encode()  # Two people may each say the same.
        digest = hashlib.sha256(data).hexdigest()
        name = folder + slug(secrets.removed(statement(words)[:_KEY_SOURCE]))  # Even if they are allowed.
        self._store = context.store
        self._keys = [Ref(namespace, f"{name}-{digest[:size]}") for size in range(_SHORTEST_HASH, len(digest))]
        self._repeats = context.search.repeats(namespace, self._gist) if self._gist and not uploads else []

    def plan(self, change: Change) -> Placed:
        """Store the text under the first free key, unless a memory has it already."""
        for ref in (*self._repeats, *self._keys):
            document = change.peek(ref)
            if document is None and ref in self._keys:
                self._options.store(change, ref, self._content)
                self._options.supersede(change, ref)
                return Placed(ref, is_repeat=False)
            if document is None or self._wording not in wordings_of_memory(document.body):
                continue
            if meta.status(document.fields) == "deprecated":
                change.notices.append(f"The same text was deprecated as {ref}.")
            elif self._is_repeat_of(ref, document.fields) and self._has_uploads(change, ref):
                self._reinforce(change, ref)
                return Placed(ref, is_repeat=True)
        raise Conflict("This text has been stored and deprecated too often. Give it a key.")

    def explain_repeat(self, change: Change, ref: Ref) -> None:
        """Warn of the options that had no effect because the text was stored already."""
        fields = change.require(ref).fields
        if meta.status(fields) == "draft":
            change.notices.append(f"{ref} is still a draft. Approve it (`okf drafts approve`) to make it stable.")
        differing = [name for name, value in self._options.fields.items() if value != fields.get(name)]
        if self._options.given.get("links"):
            differing.append("links")
        if differing:
            names = ", ".join(name.removeprefix("x-okf-") for name in differing)
            change.notices.append(f"It was stored already, so {names} stayed unchanged. Edit it to change them.")

    def _is_repeat_of(self, ref: Ref, fields: Mapping[str, Any]) -> bool:
        """Tell whether a memory with the same text counts as this one.

        A session's record does not, nor a memory that this one replaces or cites, nor one of another type or person.
        """
        given = self._options.given
        names = [*several(given.get("supersedes")), *several(given.get("derived_from"))]
        if any(Ref.named(name, ref.namespace) == ref for name in names):
            return False
        if not owners.is_mine(self._store, ownership.owner_of(ref.path, fields)):
            return False
        kind = meta.concept_type(fields)
        return kind not in meta.RECORD_TYPES and given.get("type") in (None, kind)

    def _has_uploads(self, change: Change, ref: Ref) -> bool:
        """Tell whether a memory has all the given attachments already."""
        folder = media.folder(ref.path)
        return all(change.files.read(f"{folder}/{upload.name}") == upload.data for upload in self._options.uploads)

    def _reinforce(self, change: Change, ref: Ref) -> None:
        """Count a repeat of a memory, and apply its supersessions."""
        self._options.supersede(change, ref)
        note = Note.parse(ref.path, change.files.read(ref.path) or b"")
        if not owners.applies(change.store, note):  # Work that is named again here has moved to this branch.
            with change.draft(ref) as draft:
                draft.set_fields(owners.stamp(change.store))
                draft.stamp()
        change.afterwards.append(lambda: change.store.usage.count(ref.path, "reinforced"))


def slug(text: str) -> str:
    """Make a readable file name from the first words of a text."""
    words = re.findall(r"[^\W_]+", fold_word(text[:500]).replace("'", ""))
    significant = [word for word in words if word not in _STOP_WORDS] or words
    return "-".join(significant[:_KEY_WORDS])[:_KEY_LENGTH].strip("-") or "note"


# Changing part of a memory

_EDIT_OPTIONS = FIELDS | {"fields", "about", "checks", "guards", "attachments", "add_tags"}


def edit(
    context: Context,
    ref: Ref,
    given: Mapping[str, Any],
    *,
    append: str | None,
    replace: Mapping[str, str] | Sequence[tuple[str, str]],
    replace_all: bool,
    remove_tags: Sequence[str],
    detach: Sequence[str],
    if_revision: str | None,
) -> Stored:
    """Change part of a memory. `given` has the options that `put` knows too, and `add_tags`."""
    pairs = _replacement_pairs(replace)
    options = Options(context, given, _EDIT_OPTIONS)
    add_tags = given["add_tags"]
    if append is None and not any((pairs, add_tags, remove_tags, detach, options.fields, options.uploads)):
        raise InvalidInput("Nothing to change. Give text to append or replace, or fields to set.")

    def plan(change: Change) -> None:
        change.require(ref, if_revision)
        change.notices += options.notices
        attachments.detach(change, ref, several(detach))
        attachments.attach(change, ref, options.uploads)
        with change.draft(ref) as draft:
            for old, new in pairs:
                draft.replace(old, new, everywhere=replace_all)
            if append is not None:
                draft.append(append)
            draft.set_fields(options.fields)
            draft.retag(add_tags, remove_tags)
        options.add_anchor_notices(change, ref)

    return write(context, ref, plan)


def _replacement_pairs(replace: Mapping[str, str] | Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """Check the option `replace`, and return it as pairs of old and new text."""
    pairs = list(replace.items() if isinstance(replace, Mapping) else replace)
    for pair in pairs:
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not is_pair or not all(isinstance(text, str) for text in pair):
            raise InvalidInput("`replace` is a dict of old text to new text, or a list of (old, new) pairs.")
    return pairs


# Taking a memory's whole new file, as from an editor


def rewrite(context: Context, ref: Ref, data: bytes, if_revision: str | None) -> Stored:
    """Replace a memory's whole file, if the new one is valid."""
    if not isinstance(data, bytes) or len(data) > MAX_FILE:
        raise InvalidInput(f"Give the whole file as bytes, at most {MAX_FILE >> 20} MB.")
    document = Document.parse(data)
    errors = [problem for problem in document.problems or check_fields(document) if problem.error]
    is_unchanged = revision_of(data) == if_revision  # Closing the editor on a faulty file is no error.
    if errors and not is_unchanged:
        raise InvalidInput(f"Line {errors[0].line}: {errors[0].message}.")

    def plan(change: Change) -> None:
        old = change.require(ref, if_revision)
        change.refuse_secrets(document.text, "the file", old.text)
        new = _with_reviews_pinned(ref.path, old, document)
        if old.body == new.body or meta.updated(old.fields) != meta.updated(new.fields):
            change.files.write(ref.path, data if new is document else new.to_bytes())
            return
        # New text under the old date: apply it as an edit, which stamps it.
        change.files.write(ref.path, new.with_body(old.body).to_bytes())
        with change.draft(ref, infer=False) as draft:  # The file is stored as its author saw it.
            draft.set_rest(document.rest)

    return write(context, ref, plan)


def _with_reviews_pinned(path: str, old: Document, new: Document) -> Document:
    """Add hashes to the reviews that recorded no title, so that none comes to cover a new title."""
    covering = trust.current(path, old.fields, old.body)
    if not covering or trust.title_hash(old.fields) == trust.title_hash(new.fields):
        return new
    events = meta.listed(new.fields.get("verified"))
    pinned = [trust.pinned(event, path, old.fields, old.body) if event in covering else event for event in events]
    return new if pinned == events else new.with_fields({"verified": pinned})
