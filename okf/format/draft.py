"""Apply a put or an edit to a document, and keep its authorship, reviews and disputes right."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import content, meta, schema, trust
from okf.format.document import Document
from okf.format.frontmatter import MAX_FRONTMATTER
from okf.format.models import lacks_runtime, normalise
from okf.format.text import unix_lines
from okf.format.yaml12 import canonical, same
from okf.types import Content


@dataclass
class Draft:
    """A document being changed by `actor`. Apply any changes, then call `finish`."""

    path: str
    before: Document | None
    actor: str
    now: datetime
    author: str | None = None  # of the content, if not the actor
    agent: str | None = None  # the agent that makes the call, and so only relays a person's review
    notices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._document = self.before or Document("")
        self._changes: dict[str, Any] = {}
        self._is_put = False  # The whole content was given.
        self._verifier: str | None = None

    @property
    def fields(self) -> dict[str, Any]:
        """Return the frontmatter with the changes so far. A field that is to be removed has the value None."""
        return {**self._document.fields, **self._changes}

    @property
    def body(self) -> str:
        """Return the text with the changes so far."""
        return self._document.body

    @property
    def rewritten(self) -> bool:
        """Tell whether the document is new, or its text has changed."""
        return not self.before or unix_lines(self.before.rest) != unix_lines(self._document.rest)

    def set_content(self, value: Content) -> None:
        """Replace the whole content. An equal value leaves the body as it is written."""
        body = content.to_body(value)
        unchanged = self.before and same(value, content.from_body(self.before.fields, self.before.body))
        if not unchanged:
            self._document = self._document.with_body(body)
            self._changes[schema.CONTENT] = None if isinstance(value, str) else "json"
        if meta.is_absent(self.fields.get("type")):
            self._changes["type"] = meta.DEFAULT_TYPE
        self._is_put = True

    def set_rest(self, rest: str) -> None:
        """Replace all the text after the frontmatter with exactly this."""
        self._document = self._document.with_rest(rest)

    def append(self, text: str) -> None:
        """Add text on a new line at the end."""
        if not isinstance(text, str) or self.fields.get(schema.CONTENT) == "json":
            raise InvalidInput("Only text can be appended, and only to text. For a dict, store the whole new one.")
        document = self._document
        if not text:
            return
        if not document.body.strip():
            self._document = document.with_body(content.to_body(text))
        else:
            gap = "" if document.rest.endswith(("\n", "\r")) else "\n"
            lines = gap + content.to_body(text).removesuffix("\n") + "\n"
            self._document = document.with_rest(document.rest + lines.replace("\n", document.newline))

    def replace(self, old: str, new: str, *, everywhere: bool) -> None:
        """Replace a piece of the text, whatever its line ends.

        It must occur exactly once, unless `everywhere` is set.
        """
        if not old:
            raise InvalidInput("The text to replace is empty. Quote some of the memory, or append instead.")
        document = self._document
        line_end = r"\r" if document.newline == "\r" else r"\r?\n"
        pattern = line_end.join(map(re.escape, old.replace("\r\n", "\n").split("\n")))
        count = len(re.findall(f"(?={pattern})", document.rest))  # Overlapping matches count too.
        if not count:
            raise InvalidInput(f"{old!r:.80} is not in the text. Read the memory and quote it exactly.")
        if count > 1 and not everywhere:
            raise InvalidInput(f"{old!r:.80} occurs {count} times. Quote more of it, or replace all.")
        content.refuse_if_too_long(len(document.rest) + count * (len(new) - len(old)))
        written = new.replace("\r\n", "\n").replace("\n", document.newline)
        self._document = document.with_rest(re.sub(pattern, lambda _: written, document.rest))

    def set_fields(self, changes: Mapping[str, Any]) -> None:
        """Validate and set fields. A value that means what the file says already is left as written."""
        if not changes:
            return
        for name, value in normalise(changes).items():
            with suppress(InvalidInput):  # The file's own value may be invalid.
                if name in self.fields and same(value, normalise({name: self.fields[name]})[name]):
                    value = self.fields[name]
            if name == "tags" and value == meta.tags(self.fields):  # as results give them, without `#`
                value = self.fields.get(name, value)
            self._changes[name] = value

    def revive(self) -> None:
        """Make a deprecated memory current again."""
        if meta.status(self.fields) == "deprecated":
            self._changes |= {"status": None, "superseded_by": None, schema.REASON: None, schema.PREVIOUS: None}
            self.notices.append("It was deprecated, and is now current again.")

    def verify(self, by: str) -> None:
        """Record that `by` has checked the content as it now stands."""
        self._verifier = by

    def extend(self, name: str, items: Sequence[Any]) -> None:
        """Add to a list those items that it lacks. Only they are validated."""
        old = meta.listed(self.fields.get(name))
        known = set(map(canonical, old))
        given = normalise({name: list(items)})[name] or []
        new = [item for item in given if canonical(item) not in known]
        if new:
            self._changes[name] = old + new

    def keep(self, name: str, value: Any) -> None:
        """Set a field without validating it, for values that come from files. An empty value removes the field."""
        if value or not meta.is_absent(self.fields.get(name)):
            self._changes[name] = value or None

    def retag(self, add: Sequence[str], remove: Sequence[str]) -> None:
        """Add and remove tags, which are compared without case and without `#`."""
        if not add and not remove:
            return
        tags = meta.listed(self.fields.get("tags"))
        added = normalise({"tags": add})["tags"] or []
        removed = normalise({"tags": remove})["tags"] or []
        gone = set(map(_tag_identity, removed))
        wanted = [tag for tag in tags if _tag_identity(tag) not in gone]
        present = set(map(_tag_identity, wanted))
        wanted += [name for name in added if _tag_identity(name) not in present]
        if wanted != tags:
            self._changes["tags"] = wanted or None

    def finish(self) -> Document:
        """Return the new document.

        If its meaning changed, `generated` is updated and old reviews no longer cover it.
        """
        body = self._document.body
        changed = self.rewritten or self._computation_changed()
        if changed:
            self.stamp()
        self._record_retirement()
        self._record_relaying_agent()
        if self._verifier or changed:
            open_disputes = [] if self._verifier else trust.open_disputes(self.path, self.fields, body)
            # A dispute without a hash would stand for ever, so a change to an existing memory ends it.
            self.keep(schema.DISPUTES, [one for one in open_disputes if one.get(schema.HASH) or not self.before])
        self._update_reviews(content_changed=changed)
        if self.before and self.before.body.strip() and not body.strip():
            self.notices.append("Its text is now empty. Restore it (`okf restore`) if that was not meant.")
        self._refuse_new_faults(body)
        if not self._document.opening and any(value is not None for value in self._changes.values()):
            self._changes = {"type": meta.DEFAULT_TYPE, **self._changes}
        if self.before:
            return self._document.with_fields(self._changes)
        return self._new_document(body)

    def _record_retirement(self) -> None:
        """Record who deprecates the memory and when, or remove that record from one that is current again."""
        if meta.status(self.fields) != "deprecated":
            self.keep(schema.RETIRED, None)
        elif self.before and meta.status(self.before.fields) != "deprecated":
            by = trust.signer(self.actor, self.agent)
            self._changes[schema.RETIRED] = {"by": by, "at": meta.format_time(self.now)}

    def _record_relaying_agent(self) -> None:
        """Record the agent beside each person that it names as an author, since it cannot sign for them."""
        if not self.agent:
            return
        relay = {schema.RELAYED_BY: self.agent}
        generated = meta.mapping(self._changes.get("generated"))
        is_new = not same(generated, self._document.fields.get("generated"))
        if is_new and trust.is_human(generated) and generated["by"] != self.actor:
            self._changes["generated"] = generated | relay
        if self._changes.get(schema.DISPUTES):
            known = meta.listed(self._document.fields.get(schema.DISPUTES))
            entries = meta.mappings(self._changes[schema.DISPUTES])
            self._changes[schema.DISPUTES] = [
                entry | relay if trust.is_human(entry) and entry not in known else entry for entry in entries
            ]

    def _refuse_new_faults(self, body: str) -> None:
        """Refuse a change that makes the memory invalid. A fault that the file had already does not stop an edit."""
        before = self.before
        if lacks_runtime(self.fields) and not (before and lacks_runtime(before.fields)):
            raise InvalidInput("An Attested Computation requires `runtime`, such as bigquery or python.")
        if content.is_broken(self.fields, body) and not (before and content.is_broken(before.fields, before.body)):
            raise InvalidInput("The edit would leave invalid JSON. Store the whole new dict instead.")

    def _new_document(self, body: str) -> Document:
        """Build the document of a new memory, and refuse frontmatter that could not be read back."""
        fields = {name: value for name, value in self._changes.items() if value is not None}
        document = Document.new(fields, body)
        if len(document.header) > MAX_FRONTMATTER:
            raise InvalidInput(f"The fields are longer than {MAX_FRONTMATTER:,} characters, the limit for frontmatter.")
        if document.damage:
            raise InvalidInput(f"The fields cannot be stored: {document.damage.message}.")
        return document

    def _computation_changed(self) -> bool:
        """Tell whether a field of an Attested Computation has changed, which changes the memory's meaning."""
        return any(self._document.fields.get(name) != self.fields.get(name) for name in meta.COMPUTATION_FIELDS)

    def stamp(self) -> None:
        """Record in `generated` that the meaning changed.

        A put also ends a deprecation and an expired `stale_after`.
        """
        if self._document.damage and not self._is_put:
            self.notices.append("The frontmatter has a fault, so `generated` was left as it is.")
            return
        old = self._document.fields.get("generated")
        if not self._changes.get("generated") or same(self._changes["generated"], old):
            stamp = normalise({"generated": {"by": self.author or self.actor, "at": meta.format_time(self.now)}})
            kept = {name: value for name, value in meta.mapping(old).items() if name != schema.RELAYED_BY}
            self._changes["generated"] = kept | stamp["generated"]
        if not self._is_put:
            return
        if "status" not in self._changes:
            self.revive()
        if "stale_after" not in self._changes and meta.has_expired(self.fields, self.now):
            self._changes["stale_after"] = None
            self.notices.append("Its expired stale_after was cleared.")

    def _update_reviews(self, *, content_changed: bool) -> None:
        """Take in new verifications, and keep old ones from seeming to cover new content."""
        old = meta.listed(self._document.fields.get("verified"))
        events = self._given_reviews(old) if "verified" in self._changes else old
        if self.before and old:
            events = self._pin_old_reviews(events, self.before, content_changed=content_changed)
        if self._verifier:
            review = {"by": self._verifier, "at": meta.format_time(self.now)} | self._hashes()
            if review not in events:
                events = events + normalise({"verified": review})["verified"]
        self._changes.pop("verified", None)
        if events != old:
            self._changes["verified"] = events or None

    def _hashes(self) -> dict[str, str]:
        """Return the hashes that a review of the draft, as it now stands, would record."""
        return trust.hashes(self.path, self.fields, self._document.body)

    def _given_reviews(self, old: list[Any]) -> list[Any]:
        """Return the list of reviews to store, when the caller has given `verified`."""
        given = meta.mappings(self._changes["verified"])
        present = self._hashes()
        events = [trust.recorded(event, old, present, self.now, self.agent) for event in given]
        if self._is_put and given:  # A put adds to the record; an edit may rewrite it.
            return old + [event for event in events if event not in old]
        return events

    def _pin_old_reviews(self, events: list[Any], before: Document, *, content_changed: bool) -> list[Any]:
        """Add the hashes from before the change to old reviews that lack them, so that they do not cover the change."""
        old = meta.mappings(before.fields.get("verified"))
        covering = trust.current(self.path, before.fields, before.body)
        retitled = trust.title_hash(before.fields) != trust.title_hash(self.fields)
        has_other_files = trust.files_hash(before.fields) != trust.files_hash(self.fields)
        result = []
        for event in events:
            if event in old:
                covers_new_title = retitled and schema.TITLE_HASH not in event and event in covering
                covers_new_content = content_changed and trust.covers_by_date(event, self.fields)
                if covers_new_title or covers_new_content:
                    event = trust.pinned(event, self.path, before.fields, before.body)
                if has_other_files and schema.FILES_HASH not in event and event in covering:
                    event = event | {schema.FILES_HASH: trust.files_hash(before.fields)}
            result.append(event)
        return result


def _tag_identity(tag: Any) -> str:
    """Return the form in which two tags are compared: without `#` and without case."""
    return meta.bare_tag(meta.text(tag)).casefold()
