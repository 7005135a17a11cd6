"""Verify a memory, forget it, report how it worked out, or decide on a draft."""

from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from okf.anchors import checks, code, states
from okf.core import edges, results
from okf.core.change import Change, apply
from okf.core.context import Context
from okf.errors import Conflict, InvalidInput
from okf.features.drift import hunks
from okf.features.drift.history import History
from okf.format import anchors, meta, schema, secrets, trust
from okf.format.anchors import Anchor
from okf.format.meta import Fields
from okf.format.note import Note
from okf.store.keys import Ref
from okf.types import OUTCOMES, Content, Memory


def verify(change: Change, ref: Ref, stale_after: str | date | None) -> None:
    """The files that it is about count as checked too."""
    with change.draft(ref) as draft:
        draft.verify(_signer(change))
        if stale_after is not None:
            draft.set_fields({"stale_after": stale_after})
        if meta.stale_at(draft.fields) <= change.now.timestamp():
            change.notices.append("It is still stale. Give a new stale_after to renew it.")
        draft.keep(schema.ABOUT, _renewed_anchors(change, ref, draft.fields))
        failures = checks.failures(change.store.project, draft.fields)
        if failures:
            raise InvalidInput(f"{ref} no longer holds: {failures[0].cause}. Mend the code, or change its checks.")
    change.clear_bad_outcomes(ref)


def _renewed_anchors(change: Change, ref: Ref, fields: Fields) -> list[dict[str, Any]]:
    """Each where it now is, with its present hash. Dropping one that is gone would confirm a text about nothing."""
    project = change.store.project
    renewed = []
    for entry in meta.mappings(fields.get(schema.ABOUT)):
        anchor = anchors.from_entry(entry)
        state = states.state(project, anchor) if anchor.path else None
        if not state or state.outcome == "unknown":
            change.notices += [f"Not checked: {state.cause}."] if state else []
            renewed.append(entry)
            continue
        now = _rewritten_lines(project, state) if anchor.lines and state.outcome == "changed" else state.now
        if not now:
            raise InvalidInput(
                f"{ref} cannot be verified: {state.cause}. Replace that anchor with `okf edit --about` (`about`), "
                "remove them all with `--about ''`, or forget the memory."
            )
        renewed.append(entry | now.entry())
    return renewed


def _rewritten_lines(project: Path, state: states.State) -> Anchor | None:
    """The lines that took the place of a range, if git has the old ones."""
    assert state.now
    earlier = History(project, [state.anchor.path, state.now.path]).earlier(state.anchor, state.now)
    file = code.find(project, state.now.path)
    span = hunks.moved_span(earlier, code.text(file) or "") if earlier and file else None
    return states.new_anchor(project, str(state.now._replace(lines=span))) if span else None


def forget(change: Change, ref: Ref, reason: str) -> None:
    if not meta.text(reason):
        raise InvalidInput("Give a reason, so that the next reader knows why it no longer holds.")
    with change.draft(ref) as draft:
        draft.set_fields({"status": "deprecated", schema.REASON: reason, "superseded_by": None})
        draft.keep(schema.PREVIOUS, None)


def feedback(context: Context, ref: Ref, outcome: str, note: str | None) -> Memory:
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
    warnings = []
    if note and note.strip() and outcome in trust.DISPUTE_OUTCOMES:
        if context.vault.read_only:
            warnings.append(f"The vault {store.name!r} is read-only, so the note stays on this machine.")
        else:
            apply(context, partial(_dispute, ref=ref, outcome=outcome, note=note.strip()))
            found = store.require(ref)
    if not store.usage.count(ref.path, outcome, note):
        warnings.append(f"It was not counted: cannot write in {store.state}. Set OKF_STATE_DIR.")
    return results.memory(Note.parse(*found), store, warnings)


def _dispute(change: Change, *, ref: Ref, outcome: str, note: str) -> None:
    document = change.require(ref)
    memory = ref.path, document.fields, document.body
    standing = trust.open_disputes(*memory)
    new = trust.new_dispute(*memory, by=_signer(change), at=change.now, outcome=outcome, note=note)
    if trust.describe_dispute(new) not in map(trust.describe_dispute, standing):
        with change.draft(ref) as draft:
            draft.keep(schema.DISPUTES, [*standing, new])


def _signer(change: Change) -> str:
    """An agent that acts under a person's name cannot sign as that person."""
    caller = change.context.caller
    return caller.agent if caller.agent and caller.actor.startswith("human:") else caller.actor


def approve(change: Change, ref: Ref, content: Content | None) -> None:
    _require_draft(change, ref)
    if content is not None and meta.is_absent(content):
        raise InvalidInput("The corrected text is empty. Give the text, or reject the draft.")
    with change.draft(ref) as draft:
        if content is not None:
            draft.set_content(content)
        draft.set_fields({"status": "stable"})
    verify(change, ref, None)


def reject(change: Change, ref: Ref, reason: str) -> None:
    _require_draft(change, ref)
    forget(change, ref, reason)
    change.files.surveyed = True
    for old in edges.superseded_by(change.context, ref):
        status = edges.undo_supersession(change, old)
        standing = "current" if status == "stable" else status
        change.notices.append(f"{old}, which it had superseded, is {standing} again.")


def _require_draft(change: Change, ref: Ref) -> None:
    status = meta.status(change.require(ref).fields)
    if status != "draft":
        raise Conflict(f"{ref} is {status}, not a draft. Verify, edit or forget it instead.")
