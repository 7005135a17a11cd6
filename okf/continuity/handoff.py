"""Hand work off: write the checkpoint, what was learnt, and a record that links them."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from okf import call
from okf.continuity import work
from okf.continuity.captures import of_checkout
from okf.continuity.sections import CRITERIA, Survey
from okf.core import checkpoint, edges, owners
from okf.core.change import Change, apply
from okf.core.context import Context
from okf.core.write import Fact, Placed
from okf.debug import suppress
from okf.errors import InvalidInput, NotFound, suggest
from okf.format import links, meta, ownership, schema
from okf.format.content import statement, with_reason
from okf.format.meta import several
from okf.merge import branches
from okf.reports import Handoff
from okf.store.keys import Ref
from okf.types import Content, Learnt, Lesson, Similar, Stored

_RECORDED_LENGTH = 500  # characters of the checkpoint that the record keeps
# The argument, the type of its memories, and their folder.
KINDS = {
    "decisions": ("Decision", "decisions"),
    "open_loops": (ownership.LOOP, ownership.FOLDERS[ownership.LOOP]),
    "preferences": (ownership.PREFERENCE, ownership.FOLDERS[ownership.PREFERENCE]),
    "constraints": ("Constraint", "constraints"),
    "warnings": ("Warning", "warnings"),
    "relationship_changes": (ownership.RELATIONSHIP, "relationship"),
    "next_focus": (ownership.FOCUS, ownership.FOLDERS[ownership.FOCUS]),
}


def hand_off(
    context: Context,
    content: Content,
    learnt: Learnt,
    *,
    namespace: str | None,
    summary: str | None,
    if_revision: str | None,
) -> Handoff:
    """Write the checkpoint, the lessons and the record, and close loops, all in one change."""
    unknown = [name for name in learnt if name not in Learnt.__annotations__]
    if unknown:
        raise InvalidInput(f"Unknown argument {unknown[0]!r}.{suggest(unknown[0], Learnt.__annotations__)}")
    ref = context.own(Ref.parse(meta.CHECKPOINT_KEY, namespace))
    record = Ref(ref.namespace, f"handoffs/{context.store.clock():%Y%m%d-%H%M%S}-{os.urandom(3).hex()}")
    facts = []
    for name, (kind, folder) in KINDS.items():
        for text, details in _parse_lessons(name, learnt.get(name)).items():
            facts.append(
                (name, Fact(context, text, {"namespace": ref.namespace, "type": kind, **details}, f"{folder}/"))
            )
    # Each loop to close is named by its key, or by its text. The index knows which memories have that text.
    loops = {name: context.search.repeats(ref.namespace, name) for name in several(learnt.get("close_loops"))}
    orientation = _orientation_after(context, namespace, {name for name, _ in facts})

    def plan(change: Change) -> tuple[list[Placed], list[Ref]]:
        checkpoint.update(change, ref, content, summary, if_revision)
        closed = [_close_loop(change, name, ref.namespace, same_text) for name, same_text in loops.items()]
        placed = [(name, _plan_fact(change, fact)) for name, fact in facts]
        order = _sort_time(orientation.latest, change.now)
        # An exported bundle has the record, and a key is made from its text.
        shared = [(name, item.ref) for name, item in placed if not _is_private(change, item.ref)]
        linked = shared + [("closed", loop) for loop in closed]
        with change.draft(record) as draft:
            text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
            draft.set_fields({"type": "Handoff", "title": f"Handoff of {change.now:%Y-%m-%d %H:%M} UTC"})
            # With accounts, others can read the record, and not the checkpoint.
            draft.set_content("Handed off." if context.caller.account else summary or text.strip()[:_RECORDED_LENGTH])
            draft.set_fields({schema.ORIENTATION: orientation.score, schema.GAPS: orientation.gaps})
            draft.set_fields({**owners.stamp(change.store), schema.ORDER: order})
            entries = [{"to": links.relative(record.path, target.path), "type": name} for name, target in linked]
            draft.set_fields({schema.LINKS: entries})
        _mark_new_memories(change, [item.ref for _, item in placed if not item.is_repeat], record, order)
        return [item for _, item in placed], closed

    change, (placed, closed) = apply(context, plan)
    saved = change.stored(ref)
    return Handoff(
        checkpoint=saved,
        record=change.one_of_many(record),
        memories=[_with_similar(context, change.one_of_many(item.ref, item.outcome)) for item in placed],
        closed=[change.one_of_many(loop) for loop in closed],
        score=orientation.score or 0,
        warnings=saved.warnings,
    )


def _parse_lessons(name: str, given: object) -> dict[str, dict[str, Any]]:
    """Check the items of one argument, such as `decisions`. Map the text to store for each to its options."""
    items: dict[str, dict[str, Any]] = {}
    for item in several(given):
        if not isinstance(item, Mapping):
            items.setdefault(meta.text(item), {})
            continue
        unknown = [str(key) for key in item if key not in Lesson.__annotations__]
        if unknown:
            hint = suggest(unknown[0], Lesson.__annotations__) or f" Use {', '.join(Lesson.__annotations__)}."
            raise InvalidInput(f"An item of {name} has the unknown key {unknown[0]!r:.80}.{hint}")
        text = item.get("text")
        reason = item.get("reason") or ""
        if not isinstance(text, str) or not text.strip() or not isinstance(reason, str):
            raise InvalidInput(f"An item of {name} needs its `text` as a string, and any `reason` too.")
        options = {key: value for key, value in item.items() if key not in ("text", "reason") and value}
        items.setdefault(with_reason(text.strip(), reason), {}).update(options)
    return {text: options for text, options in items.items() if text}


def _plan_fact(change: Change, fact: Fact) -> Placed:
    """Add a fact to the change, and say so if it repeats a stored memory."""
    placed = fact.plan(change)
    if placed.is_repeat:
        fact.explain_repeat(change, placed.ref)
    return placed


def _is_private(change: Change, ref: Ref) -> bool:
    """Tell whether a memory of the change stays out of git."""
    return ownership.is_private(ref.path, change.require(ref).fields)


def _with_similar(context: Context, stored: Stored) -> Stored:
    """Add to a result the memories that it may repeat or reverse.

    Work state resembles what it is about and reverses nothing, so it is compared only with its own kind.
    """
    if stored.type == ownership.FOCUS:
        return stored
    similar = context.search.similar(Ref(stored.namespace, stored.key))
    folder = stored.key.partition("/")[0]
    work_folders = (ownership.FOLDERS[ownership.LOOP], ownership.FOLDERS[ownership.FOCUS])

    def is_comparable(other: Similar) -> bool:
        others_folder = other.key.partition("/")[0]
        return others_folder == folder or not (folder in work_folders or others_folder in work_folders)

    return replace(stored, similar=list(filter(is_comparable, similar)))


def _sort_time(latest: datetime | None, now: datetime) -> str | None:
    """Return a time that sorts this handoff after the last one, if the clock has gone back."""
    return meta.format_time(latest + timedelta(seconds=1)) if latest and latest > now else None


def _mark_new_memories(change: Change, new: list[Ref], record: Ref, order: str | None) -> None:
    """Record which handoff made some memories, and give them the handoff's sort time, if any.

    Only local memories link to the record, since other clones lack it. Several decisions get a common mark instead,
    so that they are not taken to contradict each other.
    """
    fields = {ref: change.require(ref).fields for ref in new}
    decisions = [ref for ref in new if meta.concept_type(fields[ref]) == "Decision"]
    for ref in new:
        if ownership.is_local(ref.path, fields[ref]):
            edges.link(change, ref, [edges.NewLink(record, ownership.RECORDED_IN, 0.5)])
        mark = record.key.rpartition("-")[2] if ref in decisions and len(decisions) > 1 else None
        if order or mark:
            with change.draft(ref) as draft:
                draft.set_fields({schema.ORDER: order, schema.HANDOFF: mark})


class _Orientation(NamedTuple):
    """The score and the gaps as a handoff leaves them, and when the last handoff arrived."""

    score: int | None = None
    gaps: int | None = None
    latest: datetime | None = None


def _orientation_after(context: Context, namespace: str | None, names: set[str]) -> _Orientation:
    """Work out the score that the vault will have once the arguments in `names` are stored.

    A fault of the index only warns, since it must not cost the checkpoint.
    """
    try:
        with context.search.snapshot() as snapshot:
            survey = Survey(snapshot, context.store, namespace)
            points, gaps = survey.orientation(has_checkpoint=True, has_captures=bool(of_checkout(context.home.store)))
            latest = survey.latest_handoff()
    except Exception as error:
        call.warn(f"The handoff is saved without its orientation score. {error}")
        return _Orientation()
    earned = set()  # the criteria that the new memories will meet
    if names:
        earned.add("recent_memory")
        gaps = [gap for gap in gaps if gap.code not in ("empty_vault", "no_recent_memory")]
    if "preferences" in names:
        earned.add("preference")
    if names - {"preferences"}:
        earned.add("project_fact")
    score = sum(CRITERIA[name] if name in earned else worth for name, worth in points.items())
    return _Orientation(score, len(gaps), latest)


def _close_loop(change: Change, name: str, namespace: str, same_text: list[Ref]) -> Ref:
    """Retire the open loop that has this key or text. `same_text` are the memories whose text is `name`."""

    def is_others(ref: Ref) -> bool:
        document = change.peek(ref)
        return document is not None and not owners.is_mine(change.store, ownership.person_of(document.fields))

    same_text = [ref for ref in same_text if not is_others(ref)] or same_text  # Two people may have one text.
    candidates = list(same_text)
    with suppress(InvalidInput):  # A loop's text need not be a valid key.
        candidates.append(Ref.named(name, namespace))
    for ref in candidates:
        document = change.peek(ref)
        if not document or meta.concept_type(document.fields) != "Open Loop":
            continue
        if ref in same_text[:-1] and meta.status(document.fields) == "deprecated":
            continue  # A later one with this text may still be open.
        with change.draft(ref) as draft:
            draft.set_fields({"status": "deprecated", schema.REASON: "Closed."})
        if is_others(ref):
            change.notices.append(
                f"The loop {ref} was {ownership.person_of(document.fields)}'s. Restore it if that was not meant."
            )
        return ref
    for found in work.foreign_notes(change.context, namespace):
        is_open = meta.concept_type(found.note.fields) == ownership.LOOP and meta.is_claim(found.note.fields)
        if is_open and name.strip() in (statement(found.note.body), Ref.of(found.note.path).key):
            raise NotFound(
                f"The loop {name!r:.80} is not in this checkout, but in {found.origin}. Close it there, "
                f"or bring it here first: {branches.command(found.note)}"
            )
    raise NotFound(f"No open loop is {name!r:.80}. Give its key from the briefing, or its exact text.")
