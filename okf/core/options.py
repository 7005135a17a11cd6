"""The options of a write: checked once, with the files that they name read once, and then applied to a change."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from okf.core import attachments, linking, owning
from okf.core.change import Change
from okf.core.context import Context
from okf.errors import InvalidInput, suggest
from okf.format import links, meta, models, ownership, schema
from okf.format.anchors import Anchor
from okf.format.document import Document
from okf.format.meta import several
from okf.store.keys import Ref
from okf.types import Content, Details, Fields

if TYPE_CHECKING:
    from okf.format.draft import Draft

FIELDS = frozenset(Fields.__annotations__)
DETAILS = frozenset(Details.__annotations__)


class Options:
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
            self._tie_to_code(context.store.project)
        self.uploads = [attachments.read_upload(context, item) for item in several(given.get("attachments"))]
        self.doubts = [*author.notices, *mended.notices, *_doubts(self.fields, several(given.get("add_tags")))]

    def _tie_to_code(self, project: Path) -> None:
        from okf.anchors import states

        if self.given.get("about") is not None:
            wanted = [path for path in several(self.given["about"]) if path != ""]
            self._anchors = list(dict.fromkeys(states.new_anchor(project, path) for path in wanted))
            self.fields[schema.ABOUT] = [anchor.entry() for anchor in self._anchors]
        if self.given.get("checks") is not None:
            given = self.given["checks"]
            wanted = [given] if isinstance(given, Mapping) else several(given)
            self.fields[schema.CHECKS] = [states.new_check(project, check) for check in wanted]

    def comment_on_anchors(self, change: Change, ref: Ref) -> None:
        document = change.peek(ref) if self._anchors else None
        if document:
            from okf.anchors import states

            project = change.store.project
            before = Document.parse(change.files.seen[ref.path] or b"")
            words = (
                states.suggest_symbols(project, self._anchors, document.body),
                states.cleared_drift_notice(project, before, document),
            )
            change.notices += filter(None, words)

    def store(self, change: Change, ref: Ref, content: Content | None) -> None:
        """None keeps the content. A new memory may then consist of attachments alone."""
        if content is None and not self.uploads:
            raise InvalidInput("There is no content. Give text, a dict or an attachment.")
        change.notices += self.doubts
        if isinstance(content, str) and content.lstrip("\ufeff").startswith("---") and _has_frontmatter(content):
            change.notices.append("The text begins with frontmatter, which is stored as text. `okf import` reads it.")
        cited = [linking.other(change, ref, name) for name in several(self.given.get("derived_from"))]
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
        self.comment_on_anchors(change, ref)
        attachments.attach(change, ref, self.uploads)
        if reviews:
            with change.draft(ref) as draft:
                draft.extend("verified", several(reviews))
        linking.link(change, ref, [linking.as_given(change, ref, item) for item in several(self.given.get("links"))])

    def _record_owner(self, change: Change, ref: Ref, draft: "Draft") -> None:
        """Fields that the caller gave stay, so a person of None makes it the team's."""
        has_commit = ownership.is_checkpoint(ref.path) or meta.concept_type(draft.fields) == ownership.LOOP
        stamp = owning.stamp_with_commit(change.store) if has_commit else owning.stamp(change.store)
        earlier = ownership.person_of(draft.before.fields) if draft.before else ""
        if not ownership.is_checkpoint(ref.path) and schema.PERSON not in self.fields:
            if not owning.is_mine(change.store, earlier):
                change.notices.append(f"It was {earlier}'s, and is now yours. Restore it if that was not meant.")
            elif meta.importance(draft.fields) > 8 and not ownership.is_private(ref.path, draft.fields | stamp):
                change.notices.append(f"It reaches only you. To make it the team's, remove its {schema.PERSON}.")
        draft.set_fields({name: value for name, value in stamp.items() if name not in self.fields})

    def supersede(self, change: Change, ref: Ref) -> None:
        olds = [linking.other(change, ref, name) for name in several(self.given.get("supersedes"))]
        linking.supersede(change, olds, ref)


def _field_changes(given: Mapping[str, Any], allowed: Collection[str]) -> dict[str, Any]:
    """The frontmatter among a call's options."""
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
    """What a route goes by, before the options are checked."""
    others = given.get("fields")
    if isinstance(others, Mapping) and "tags" in others:
        return others["tags"]
    return given.get("tags")


def _doubts(fields: Mapping[str, Any], added_tags: list[Any]) -> Iterator[str]:
    """What is stored as given, but was probably meant otherwise."""
    for name, own in schema.STORED_AS.items():
        if fields.get(name) is not None:
            yield f"okf does not read the field `{name}`. For its own, use the {name} option, or the field `{own}`."
    for tag in (*several(fields.get("tags")), *added_tags):
        if isinstance(tag, str) and "," in tag:
            yield f"{tag!r:.80} is one tag. Give several tags one by one."
