"""Storing a memory under a key that is made from its text."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from okf.core import documents, owning
from okf.core.change import Change, apply
from okf.core.context import Context
from okf.core.options import DETAILS, Options
from okf.core.put import with_similar
from okf.errors import Conflict
from okf.format import media, meta, ownership, secrets
from okf.format.content import gist, statement, to_body, wording, wordings_of_memory
from okf.format.meta import several
from okf.format.note import Note
from okf.format.text import fold_word
from okf.store.keys import Ref, check_namespace
from okf.types import Content, Stored

_KEY_WORDS = 6
_KEY_LENGTH = 48
_KEY_SOURCE = 2_000  # characters
_SHORTEST_HASH = 4
_SMALL_WORDS = frozenset({"a", "an", "the", "is", "are", "was", "of", "to", "and", "in", "on", "for", "we", "our"})


class Placed(NamedTuple):
    """Where a text is now."""

    ref: Ref
    is_repeat: bool

    @property
    def outcome(self) -> str | None:
        return "reinforced" if self.is_repeat else None


def remember(context: Context, content: Content | None, details: Mapping[str, Any]) -> Stored:
    fact = Fact(context, content, details)

    def plan(change: Change) -> Placed:
        placed = fact.plan(change)
        if placed.is_repeat:
            fact.explain_repeat(change, placed.ref)
        return placed

    change, placed = apply(context, plan)
    return with_similar(context, change.stored(placed.ref, placed.outcome))


class Fact:
    """A text to store in `folder`. Its hash ends the key, so that two branches do not collide."""

    def __init__(self, context: Context, content: Content | None, details: Mapping[str, Any], folder: str = "") -> None:
        namespace = check_namespace(details.get("namespace"))
        documents.refuse_write(context.vault, None, namespace)
        self._options = Options(context, details, DETAILS)
        self._content = None if meta.is_absent(content) else content
        self._gist = "" if self._content is None else gist(to_body(self._content))
        self._wording = wording(self._gist)
        uploads = self._options.uploads
        words = meta.text(details.get("title")) or self._gist.removeprefix("```json")
        if not words and uploads:
            words = uploads[0].name
        data = self._gist.encode(errors="surrogatepass") + b"".join(upload.data for upload in uploads)
        kind = meta.text(details.get("type"))
        if kind in (ownership.LOOP, ownership.FOCUS, ownership.PREFERENCE):
            folder = f"{ownership.FOLDERS[kind]}/"
        if ownership.is_personal("", {"type": kind, "tags": self._options.fields.get("tags")}):
            data += owning.person(context.store).casefold().encode()  # Two people may each say the same.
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
        """Say what the caller asked for and did not get."""
        fields = change.require(ref).fields
        if meta.status(fields) == "draft":
            change.notices.append(f"{ref} is still a draft. Approve it to make it stable.")
        differing = [name for name, value in self._options.fields.items() if value != fields.get(name)]
        if self._options.given.get("links"):
            differing.append("links")
        if differing:
            names = ", ".join(name.removeprefix("x-okf-") for name in differing)
            change.notices.append(f"It was stored already, so {names} stayed unchanged. Edit it to change them.")

    def _is_repeat_of(self, ref: Ref, fields: Mapping[str, Any]) -> bool:
        """Not of a record of a session, of a memory that it is to replace or cite, or of another kind or person."""
        given = self._options.given
        names = [*several(given.get("supersedes")), *several(given.get("derived_from"))]
        if any(Ref.named(name, ref.namespace) == ref for name in names):
            return False
        if not owning.is_mine(self._store, ownership.owner_of(ref.path, fields)):
            return False
        kind = meta.concept_type(fields)
        return kind not in meta.RECORD_TYPES and given.get("type") in (None, kind)

    def _has_uploads(self, change: Change, ref: Ref) -> bool:
        folder = media.folder(ref.path)
        return all(change.files.read(f"{folder}/{upload.name}") == upload.data for upload in self._options.uploads)

    def _reinforce(self, change: Change, ref: Ref) -> None:
        self._options.supersede(change, ref)
        note = Note.parse(ref.path, change.files.read(ref.path) or b"")
        if not owning.applies(change.store, note):  # Work that is named again here has moved to this branch.
            with change.draft(ref) as draft:
                draft.set_fields(owning.stamp(change.store))
                draft.stamp()
        change.afterwards.append(lambda: change.store.usage.count(ref.path, "reinforced"))


def slug(text: str) -> str:
    """A readable file name from the first words of a text."""
    words = re.findall(r"[^\W_]+", fold_word(text[:500]).replace("'", ""))
    telling = [word for word in words if word not in _SMALL_WORDS] or words
    return "-".join(telling[:_KEY_WORDS])[:_KEY_LENGTH].strip("-") or "note"
