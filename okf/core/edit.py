"""Changing part of a memory."""

from collections.abc import Mapping, Sequence
from typing import Any

from okf.core import attachments
from okf.core.change import Change, write
from okf.core.context import Context
from okf.core.options import FIELDS, Options
from okf.errors import InvalidInput
from okf.format.meta import several
from okf.store.keys import Ref
from okf.types import Stored

_ALLOWED = FIELDS | {"fields", "about", "checks", "attachments", "add_tags"}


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
    """`given` has the options that `put` knows too, and `add_tags`."""
    pairs = _pairs(replace)
    options = Options(context, given, _ALLOWED)
    add_tags = given["add_tags"]
    if append is None and not any((pairs, add_tags, remove_tags, detach, options.fields, options.uploads)):
        raise InvalidInput("Nothing to change. Give text to append or replace, or fields to set.")

    def plan(change: Change) -> None:
        change.require(ref, if_revision)
        change.notices += options.doubts
        attachments.detach(change, ref, several(detach))
        attachments.attach(change, ref, options.uploads)
        with change.draft(ref) as draft:
            for old, new in pairs:
                draft.replace(old, new, everywhere=replace_all)
            if append is not None:
                draft.append(append)
            draft.set_fields(options.fields)
            draft.retag(add_tags, remove_tags)
        options.comment_on_anchors(change, ref)

    return write(context, ref, plan)


def _pairs(replace: Mapping[str, str] | Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    pairs = list(replace.items() if isinstance(replace, Mapping) else replace)
    for pair in pairs:
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not is_pair or not all(isinstance(text, str) for text in pair):
            raise InvalidInput("`replace` is a dict of old text to new text, or a list of (old, new) pairs.")
    return pairs
