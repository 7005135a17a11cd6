"""Keep a memory's inferred anchors in step with its text. A text that names nothing loads no parser and runs no git."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from okf import call
from okf.core.context import Context
from okf.format import anchors, mentions, meta, ownership, schema
from okf.format.anchors import Anchor
from okf.format.mentions import Mentions
from okf.format.meta import Fields
from okf.format.text import unix_lines

if TYPE_CHECKING:
    from okf.format.draft import Draft


def expect(content: object, fields: Fields) -> None:
    """Note a text that the call may store, so that one search of the project finds the names of all its texts."""
    if isinstance(content, str) and schema.ABOUT not in fields:
        call.remembered("coming texts", list[str]).append(_with_title(fields, content))


def _coming() -> Iterator[Mentions]:
    """Yield what the expected texts name."""
    yield from map(mentions.find, call.remembered("coming texts", list[str]))


def follow_text(context: Context, draft: "Draft") -> list[Anchor]:
    """Anchor a draft to what its text names, if the text or the title has changed. Return those anchors."""
    before = draft.before
    fields = {name: value for name, value in draft.fields.items() if value is not None}
    if fields.get(schema.ABOUT) == [] and not (before and before.fields.get(schema.ABOUT) == []):
        if context.vault is not context.home or not any(_named(draft)):  # There is nothing to decline.
            draft.set_fields({schema.ABOUT: None})
        return []
    if context.vault is not context.home or not anchors.follow_text(fields):
        return []
    if before and (before.damage or not (draft.rewritten or before.fields.get("title") != fields.get("title"))):
        return []
    named = _named(draft)
    found = _anchors_for(context, draft, named) if named.paths or named.symbols else []
    draft.keep(schema.ABOUT, [anchor.entry() for anchor in found])
    return found


def _anchors_for(context: Context, draft: "Draft", named: Mentions) -> list[Anchor]:
    """Resolve what a draft names.

    If its old text still stands, the old anchors keep their hashes, since nobody has compared that text with the code.
    """
    from okf.anchors import inference

    inferred = inference.infer(context.store.project, named, _coming())
    is_append = draft.before and unix_lines(draft.body).startswith(unix_lines(draft.before.body))
    kept = inference.still_named(anchors.of(draft.fields), named) if is_append or not inferred.is_complete else []
    return inference.joined(kept, inferred.anchors)


def _named(draft: "Draft") -> Mentions:
    """Return what a draft names. That is nothing for JSON, work state, a preference or a bare entity."""
    fields = draft.fields
    is_json = fields.get(schema.CONTENT) == "json"
    if is_json or ownership.is_personal(draft.path, fields) or meta.is_bare_entity(fields, draft.body):
        return Mentions([], [], [])
    return mentions.find(_with_title(fields, draft.body))


def _with_title(fields: Fields, text: str) -> str:
    return f"{meta.text(fields.get('title'))}\n{text[: mentions.MAX_TEXT]}"
