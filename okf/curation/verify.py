"""Verify, forget, dispute and repair memories, and decide on drafts."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any

from okf import call
from okf.anchors import checks, states
from okf.core import edges, lookup, results
from okf.core.change import Change, apply, revise
from okf.core.context import Context
from okf.core.routing import Router
from okf.core.write import Options, prefix_errors
from okf.drift import report
from okf.errors import Conflict, InvalidInput
from okf.format import anchors, meta, schema, secrets, trust
from okf.format.meta import Fields
from okf.format.note import Note
from okf.store.keys import Ref
from okf.types import OUTCOMES, Content, Memory, Repair, Results, Stored


def verify(change: Change, ref: Ref, stale_after: str | date | None) -> None:
    """Record a review of a memory by the caller.

    Its anchors are renewed, since the code that it is about counts as checked too.
    """
    with change.draft(ref) as draft:
        draft.verify(_signer(change))
        if stale_after is not None:
            draft.set_fields({"stale_after": stale_after})
        if meta.stale_at(draft.fields) <= change.now.timestamp():
            remedy = "Give a new stale_after" if call.is_offered("stale_after") else "Run `okf verify --stale-after`"
            change.notices.append(f"It is still stale. {remedy} to renew it.")
        draft.keep(schema.ABOUT, _renewed_anchors(change, ref, draft.fields))
        failures = checks.failures(change.store.project, draft.fields)
        if failures:
            raise InvalidInput(f"{ref} no longer holds: {failures[0].cause}. Mend the code, or change its checks.")
    change.reviewed.add(ref.path)
    change.clear_bad_outcomes(ref)


def _renewed_anchors(change: Change, ref: Ref, fields: Fields) -> list[dict[str, Any]]:
    """Return the memory's anchors with their present places and hashes.

    An anchor that is gone is an error, since dropping it would confirm a text about nothing.
    """
    project = change.store.project
    renewed = []
    for entry in meta.mappings(fields.get(schema.ABOUT)):
        anchor = anchors.from_entry(entry)
        state = states.state_in_memory(project, anchor, fields) if anchor.path else None
        if not state or state.outcome == "unknown":
            if state:
                change.notices.append(f"Not checked: {state.cause}.")
            renewed.append(entry)
            continue
        now = state.now
        if now and anchor.lines and state.outcome == "changed":
            now = report.rewritten_lines(project, anchor, now)
        if not now and anchor.is_inferred:
            raise InvalidInput(
                f"{ref} cannot be verified: {state.cause}. Correct the text that names it, "
                "remove its anchors with `okf edit --about ''` (`about`), or forget the memory."
            )
        if not now:
            raise InvalidInput(
                f"{ref} cannot be verified: {state.cause}. Replace that anchor with `okf edit --about` (`about`), "
                "remove them all with `--about ''`, or forget the memory."
            )
        renewed.append(entry | now.entry())
    return renewed


def forget(change: Change, ref: Ref, reason: str) -> None:
    """Deprecate a memory, and keep the reason in its file."""
    if not meta.text(reason):
        raise InvalidInput("Give a reason, so that the next reader knows why it no longer holds.")
    with change.draft(ref) as draft:
        draft.set_fields({"status": "deprecated", schema.REASON: reason, "superseded_by": None})
        draft.keep(schema.PREVIOUS, None)


def feedback(context: Context, ref: Ref, outcome: str, note: str | None) -> Memory:
    """Count how a memory worked out.

    A note that says it is wrong or outdated is also written to its file as a dispute.
    """
    if outcome not in OUTCOMES:
        raise InvalidInput(f"Invalid outcome {outcome!r}. Use one of {', '.join(OUTCOMES)}.")
    store = context.store
    context.require_unpaused()
    context.require_read_write(context.home)  # The count is local, so a read-only team vault may have it.
    found = store.require(ref)
    if note and not context.caller.allow_secrets:
        secrets.refuse(str(note), "the note")
    if note:
        note = str(note)[:1_000].encode(errors="replace").decode()  # A lone surrogate cannot be stored.
    if note and note.strip() and outcome in trust.DISPUTE_OUTCOMES:
        if context.vault.read_only:
            call.warn(f"The vault {store.name!r} is read-only, so the note stays on this machine.")
        else:
            apply(context, partial(_record_dispute, ref=ref, outcome=outcome, note=note.strip()))
            found = store.require(ref)
    if not store.usage.count(ref.path, outcome, note):
        call.warn(f"It was not counted: cannot write in {store.state}. Set OKF_STATE_DIR.")
    return results.memory(Note.parse(*found), store)


def _record_dispute(change: Change, *, ref: Ref, outcome: str, note: str) -> None:
    """Add a dispute to the memory's file, unless the same one is open already."""
    document = change.require(ref)
    memory = ref.path, document.fields, document.body
    disputes = trust.open_disputes(*memory)
    new = trust.new_dispute(*memory, by=_signer(change), at=change.now, outcome=outcome, note=note)
    if trust.describe_dispute(new) not in map(trust.describe_dispute, disputes):
        with change.draft(ref) as draft:
            draft.keep(schema.DISPUTES, [*disputes, new])


def _signer(change: Change) -> str:
    """Return the name under which the caller signs."""
    caller = change.context.caller
    return trust.signer(caller.actor, caller.agent)


def approve(change: Change, ref: Ref, content: Content | None) -> None:
    """Make a draft stable and verify it, with its corrected content if that is given."""
    _require_draft(change, ref)
    if content is not None and meta.is_absent(content):
        raise InvalidInput("The corrected text is empty. Give the text, or reject the draft.")
    with change.draft(ref) as draft:
        if content is not None:
            draft.set_content(content)
        draft.set_fields({"status": "stable"})
    verify(change, ref, None)


def reject(change: Change, ref: Ref, reason: str) -> None:
    """Deprecate a draft, and bring back what it had superseded."""
    _require_draft(change, ref)
    forget(change, ref, reason)
    bring_back_superseded(change, ref)


def bring_back_superseded(change: Change, ref: Ref) -> None:
    """Give each memory that `ref` has superseded the status that it had before."""
    change.files.surveyed = True
    for old in edges.superseded_by(change.context, ref):
        status = edges.undo_supersession(change, old)
        shown = "current" if status == "stable" else status
        change.notices.append(f"{old}, which it had superseded, is {shown} again.")


def _require_draft(change: Change, ref: Ref) -> None:
    status = meta.status(change.require(ref).fields)
    if status != "draft":
        raise Conflict(f"{ref} is {status}, not a draft. Verify, edit or forget it instead.")


# Repairing drifted memories: each is kept, corrected or retired

_ACTIONS = ("keep", "correct", "retire")
_OPTIONS = ("about", "checks")


def refs_to_repair(repairs: Sequence[Mapping[str, Any]], namespace: str | None) -> list[Ref]:
    """Return the memories that a list of repairs names, so that the call can be routed."""
    found = []
    for number, given in enumerate(meta.several(repairs), 1):
        with prefix_errors(f"Item {number}", given):
            found.append(_ref_of(given, namespace))
    return found


def _ref_of(given: object, namespace: str | None) -> Ref:
    """Check the shape of one repair, and return the memory that it names."""
    names = Repair.__annotations__.keys()
    if not isinstance(given, Mapping) or given.get("action") not in _ACTIONS or not {"key"} <= given.keys() <= names:
        raise InvalidInput(f"Give `key`, and as `action` one of {', '.join(_ACTIONS)}. It may have {', '.join(names)}.")
    return Ref.named(given["key"], given.get("namespace") or namespace)


def repair(
    context: Context, repairs: Sequence[Mapping[str, Any]], namespace: str | None, stale_after: str | date | None
) -> Results[Stored]:
    """Keep, correct or retire several memories in one change."""
    steps = []
    for number, given in enumerate(meta.several(repairs), 1):
        with prefix_errors(f"Item {number}", given):
            steps.append(_Repair(context, given, namespace))

    def plan(change: Change) -> None:
        for number, step in enumerate(steps, 1):
            with prefix_errors(f"Item {number}", step.given):
                step.plan(change, stale_after)

    change, _ = apply(context, plan)
    return Results(change.one_of_many(step.ref) for step in steps)


class _Repair:
    """One repair, with its arguments checked."""

    def __init__(self, context: Context, given: Mapping[str, Any], namespace: str | None) -> None:
        self.ref = _ref_of(given, namespace)
        self.given = given
        self._options = Options(context, {name: given.get(name) for name in _OPTIONS}, _OPTIONS)
        has_content = not meta.is_absent(given.get("content"))
        if given["action"] == "correct" and not has_content and not self._options.fields:
            raise InvalidInput("To correct it, give its new `content`, `about` or `checks`.")
        if given["action"] != "correct" and has_content:
            raise InvalidInput("`content` goes with the action correct.")
        if given["action"] == "retire" and self._options.fields:
            raise InvalidInput("`about` and `checks` go with the actions keep and correct.")

    def plan(self, change: Change, stale_after: str | date | None) -> None:
        given = self.given
        change.require(self.ref, given.get("if_revision"))
        if given["action"] == "retire":
            forget(change, self.ref, given.get("reason") or "")
            return
        with change.draft(self.ref, warn_of_drift=False) as draft:  # Verifying it ends the drift.
            if not meta.is_absent(given.get("content")):
                draft.set_content(given["content"])
            draft.set_fields(self._options.fields)
        verify(change, self.ref, stale_after)


# `vault.drafts`


@call.public
class Drafts:
    """The queue of memories with `status: draft`. Get one as `vault.drafts`."""

    def __init__(self, router: Router) -> None:
        self._router = router

    def list(self, *, namespace: str | None = None, limit: int | None = None) -> Results[Memory]:
        """List the drafts.

        Args:
            namespace: Only this one. By default, all.
            limit: The most to return. By default, all.

        Returns:
            The drafts in full, by namespace and key.

        Raises:
            InvalidInput: The limit is less than 1.
        """
        return lookup.memories(self._router.default(), {"status": "draft", "namespace": namespace}, limit)

    def approve(
        self, key: str, content: Content | None = None, *, namespace: str | None = None, if_revision: str | None = None
    ) -> Stored:
        """Make a draft stable, and verify it as the vault's actor.

        Args:
            key: The draft.
            content: Its corrected content, if it needs correcting.
            namespace: By default `default`.
            if_revision: Refuse unless it is still at this revision.

        Returns:
            The memory.

        Raises:
            NotFound: There is no such memory.
            Conflict: It is no draft, or is at another revision.
            InvalidInput: The content is empty, or holds a secret.
        """
        context, ref = self._router.to_named(key, namespace)
        return revise(context, ref, if_revision, lambda change: approve(change, ref, content))

    def reject(self, key: str, reason: str, *, namespace: str | None = None, if_revision: str | None = None) -> Stored:
        """Deprecate a draft. It stays readable, and whatever it had superseded is as it was before.

        Args:
            key: The draft.
            reason: Why. It is kept in the file.
            namespace: By default `default`.
            if_revision: Refuse unless it is still at this revision.

        Returns:
            The memory.

        Raises:
            NotFound: There is no such memory.
            Conflict: It is no draft, or is at another revision.
            InvalidInput: The reason is empty.
        """
        context, ref = self._router.to_named(key, namespace)
        return revise(context, ref, if_revision, lambda change: reject(change, ref, reason))
