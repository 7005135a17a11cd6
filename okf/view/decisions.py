"""Carry out the decisions that a reviewer makes on the live page, through the calls that their commands would use."""

from collections.abc import Callable, Mapping
from typing import Any

from okf.core import edges, versions
from okf.core.change import Change, revise
from okf.core.context import Context
from okf.curation import move, review, verify
from okf.errors import Conflict, InvalidInput, NotFound
from okf.format import meta
from okf.format.document import Document
from okf.format.note import Note
from okf.store.keys import Ref
from okf.view import editing
from okf.view.data import ref_of
from okf.view.editing import Refused


def decide(context: Context, request: Mapping[str, Any], namespace: str | None) -> Ref:
    """Carry out a decision, and return the memory that it was about.

    `request` has the `action`, the memory's `id`, the `revision` that was read, and whatever the reviewer typed.
    """
    action = meta.text(request.get("action"))
    if action == "write":
        return editing.create(context, request, namespace)
    if action not in _ACTIONS:
        raise InvalidInput(f"Unknown action {action!r:.40}.")
    decision = _Decision(context, request, namespace)
    try:
        _ACTIONS[action](decision)
    except NotFound:  # The library's messages name commands and revisions, which the page does not show.
        raise NotFound(f"{decision.ref.key} is no longer as you read it, so nothing was saved.") from None
    except Conflict:
        raise Conflict(f"{decision.ref.key}, or its code, has changed since you read it. Nothing was saved.") from None
    return decision.ref


def memories_named(request: Mapping[str, Any]) -> list[Ref]:
    """List the memories that a request names, whose track records the decision may change."""
    ids = [request.get("id"), request.get("to"), *meta.mapping(request.get("others"))]
    return [ref_of(id) for id in ids if id]


class _Decision:
    """One decision on an existing memory. Each is refused if the memory has changed since it was read."""

    def __init__(self, context: Context, request: Mapping[str, Any], namespace: str | None) -> None:
        self._context = context
        self._request = request
        self._namespace = namespace
        self.ref = ref_of(request.get("id"))
        self._revision = meta.text(request.get("revision"))
        self._others = {ref_of(id): meta.text(read) for id, read in meta.mapping(request.get("others")).items()}
        if not self._revision and request["action"] != "restore":  # A deleted memory has none.
            raise InvalidInput("Give the revision that was read.")

    def approve(self) -> None:
        self._require_verifiable()
        self._revise(lambda change: verify.approve(change, self.ref, None))

    def verify(self) -> None:
        note = self._require_verifiable()
        until = self._request.get("stale_after") or None
        if meta.stale_at({"stale_after": until} if until else note.fields) <= self._context.store.clock().timestamp():
            raise Refused({"stale_after": "Give a date that is still to come."})
        self._revise(lambda change: verify.verify(change, self.ref, until))

    def correct(self) -> None:
        if self._request.get("signs"):
            self._require_same_code()
        editing.correct(self._context, self.ref, self._revision, self._request)

    def reject(self) -> None:
        reason = self._reason()
        self._revise(lambda change: verify.reject(change, self.ref, reason))

    def retire(self) -> None:
        reason = self._reason()
        self._revise(lambda change: verify.forget(change, self.ref, reason))

    def revive(self) -> None:
        def plan(change: Change) -> None:
            with change.draft(self.ref) as draft:
                draft.revive()
            change.notices.clear()  # They only say that it is current again.

        self._revise(plan)

    def merge(self) -> None:
        read = Document.parse(self._context.store.require(self.ref)[1])
        try:
            text = editing.typed_content(self._request.get("text"), read)
        except InvalidInput as error:
            raise Refused({"text": str(error)}) from None
        others = {other.name_from(self.ref.namespace): revision for other, revision in self._others.items()}
        revisions = others | {self.ref.key: self._revision}
        move.merge(self._context, self.ref, list(others), text, revisions=revisions, delete=False)

    def keep(self) -> None:
        """Let this memory supersede those that contradict or repeat it."""

        def plan(change: Change) -> None:
            for other, revision in self._others.items():
                change.require(other, revision)
            if meta.status(change.require(self.ref).fields) == "draft":
                with change.draft(self.ref) as draft:  # A draft is not recalled, and the others no longer will be.
                    draft.set_fields({"status": "stable"})
            edges.supersede(change, list(self._others), self.ref)

        self._revise(plan)

    def dismiss(self) -> None:
        review.dismiss(self._context, meta.text(self._request.get("finding")), self._namespace)

    def restore(self) -> None:
        if not self._revision and self._context.store.find(self.ref.path):
            raise Conflict
        versions.restore(self._context, self.ref, meta.text(self._request.get("version")), self._revision or None)

    def delete(self) -> None:
        """Take back an addition: delete the memory, and bring back what it had superseded."""

        def plan(change: Change) -> None:
            change.remove(self.ref)
            verify.bring_back_superseded(change, self.ref)

        self._revise(plan)

    def move(self) -> None:
        move.move(self._context, self.ref, ref_of(self._request.get("to")), self._revision)

    def _revise(self, plan: Callable[[Change], object]) -> None:
        revise(self._context, self.ref, self._revision, plan)

    def _reason(self) -> str:
        reason = meta.text(self._request.get("reason"))
        try:
            editing.refuse_secrets(reason, "")
        except InvalidInput as error:
            raise Refused({"reason": str(error)}) from None
        if not reason:
            raise Refused({"reason": "Say why, so that the next reader knows."})
        return reason

    def _require_same_code(self) -> Note:
        """Return the memory, unless it or its code has changed since they were shown. A review covers both."""
        note = Note.parse(*self._context.store.require(self.ref))
        code = review.code_state(self._context.store, note)
        if note.revision != self._revision or self._request.get("code", []) != code:
            raise Conflict
        return note

    def _require_verifiable(self) -> Note:
        """Return the memory, unless it has changed since it was shown, or an anchor is gone, or a check fails."""
        note = self._require_same_code()
        faults = editing.why_unverifiable(self._context, note.fields)
        if faults:
            raise InvalidInput(f"{' '.join(faults.values())} Choose Correct to change that.")
        return note


_ACTIONS: dict[str, Callable[[_Decision], None]] = {
    name: method for name, method in vars(_Decision).items() if not name.startswith("_")
}
