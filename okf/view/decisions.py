"""Carry out the decisions that a reviewer makes on the live page, and undo them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from okf.core import change as changes
from okf.core.change import Change, apply, revise
from okf.core.context import Context
from okf.curation import move, review, verify
from okf.errors import Conflict, InvalidInput
from okf.format import content, meta, schema
from okf.format.document import Document
from okf.format.note import Note
from okf.store.keys import Ref, is_memory
from okf.types import Content
from okf.view.data import ref_of

_REPAIRS = {"verify": "keep", "correct": "correct", "retire": "retire"}  # from the page's word to that of `repair`
_SIGNING = ("approve", "verify", "correct")  # the actions that record a review


class Undo(NamedTuple):
    """The files that one decision changed, before and after it. None stands for a file that does not exist."""

    before: dict[str, bytes | None]
    after: dict[str, bytes | None]


def decide(context: Context, request: Mapping[str, Any], namespace: str | None) -> Undo:
    """Carry out a decision, and return what is needed to undo it.

    `request` has the `action`, the memory's `id`, the `revision` that was read, and whatever the reviewer typed.
    """
    action = request.get("action")
    if action == "dismiss":
        review.dismiss(context, meta.text(request.get("finding")), namespace)
    else:
        _act_on_memory(context, str(action), ref_of(request.get("id")), request)
    (made,) = changes.made()  # Each action is one change, or undoing it would be partial.
    files = made.files
    return Undo({path: files.seen[path] for path in files.wanted}, dict(files.wanted))


def _act_on_memory(context: Context, action: str, ref: Ref, request: Mapping[str, Any]) -> None:
    """Approve, reject, merge, verify, correct or retire a memory, unless it has changed since it was read."""
    revision = meta.text(request.get("revision"))
    if not revision:
        raise InvalidInput("Give the revision that was read.")
    text = _typed_content(context, ref, request.get("text"))
    reason = meta.text(request.get("reason"))
    if action in _SIGNING:
        _require_same_code(context, ref, request.get("code", []))
    if action == "approve":
        revise(context, ref, revision, lambda change: verify.approve(change, ref, text))
    elif action == "reject":
        revise(context, ref, revision, lambda change: verify.reject(change, ref, reason))
    elif action == "merge":
        others = {ref_of(id).name_from(ref.namespace): read for id, read in meta.mapping(request.get("others")).items()}
        move.merge(context, ref, list(others), text or "", revisions=others | {ref.key: revision}, delete=False)
    elif action in _REPAIRS:
        checks = request.get("checks")
        repair = {
            "key": ref.key,
            "action": _REPAIRS[action],
            "if_revision": revision,
            "content": text,
            "reason": reason,
            "about": request.get("about"),
            "checks": None if checks is None else [content.from_json(line) for line in meta.texts(checks)],
        }
        verify.repair(context, [repair], ref.namespace, request.get("stale_after") or None)
    else:
        raise InvalidInput(f"Unknown action {action!r:.40}.")


def _require_same_code(context: Context, ref: Ref, shown: object) -> None:
    """Refuse if the code that a memory is about has changed since it was shown, since a review covers the code too."""
    note = Note.parse(ref.path, context.store.require(ref)[1])
    if shown != review.code_state(context.store, note):
        raise Conflict("The code has changed since you read it, so nothing was saved. Read the new change.")


def _typed_content(context: Context, ref: Ref, text: object) -> Content | None:
    """Return the content that the reviewer typed, or None if there is none. For a JSON memory it is parsed."""
    if not isinstance(text, str):
        return None
    if not text.strip():
        raise InvalidInput("The text is empty. Type it, or retire the memory.")
    is_json = Document.parse(context.store.require(ref)[1]).fields.get(schema.CONTENT) == "json"
    return content.from_json(text) if is_json else text


def undo(context: Context, done: Undo) -> None:
    """Put back the files as they were before a decision. Raise `Conflict` if one has changed since."""

    def plan(change: Change) -> None:
        for path, earlier in done.before.items():
            if change.files.read(path) != done.after[path]:
                name = Ref.of(path) if is_memory(path) else path
                raise Conflict(f"{name} has changed since, so nothing was undone. `okf history` has its versions.")
            change.files.write(path, earlier)

    apply(context, plan)
