"""Hand work off: write the checkpoint, what was learnt, and a record that links them."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from okf import call
from okf.continuity import settling, shared, work
from okf.continuity.captures import of_checkout
from okf.continuity.closing import LoopToClose
from okf.continuity.sections import CRITERIA, Survey
from okf.core import checkpoint, edges, owners
from okf.core.change import Change, apply
from okf.core.context import Context
from okf.core.write import Fact, Placed
from okf.errors import InvalidInput, suggest
from okf.format import links, meta, ownership, schema
from okf.format.content import with_reason
from okf.format.meta import several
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
    given: Content | None,
    learnt: Learnt,
    *,
    namespace: str | None,
    summary: str | None,
    if_revision: str | None,
    share: bool,
) -> Handoff:
    """Write the checkpoint, the lessons and the record, close loops and share the work, all in one change."""
    unknown = [name for name in learnt if name not in Learnt.__annotations__]
    if unknown:
        raise InvalidInput(f"Unknown argument {unknown[0]!r}.{suggest(unknown[0], Learnt.__annotations__)}")
    ref = context.own(Ref.parse(meta.CHECKPOINT_KEY, namespace))
    content = given if given is not None else _present_checkpoint(context, ref, share=share)
    record = Ref(ref.namespace, f"handoffs/{context.store.clock():%Y%m%d-%H%M%S}-{os.urandom(3).hex()}")
    facts = []
    for name, (kind, folder) in KINDS.items():
        for text, details in _parse_lessons(name, learnt.get(name)).items():
            facts.append(
                (name, Fact(context, text, {"namespace": ref.namespace, "type": kind, **details}, f"{folder}/"))
            )
    to_close = several(learnt.get("close_loops"))
    known = _work_in_hand(context, ref.namespace) if share or to_close else None
    in_hand = known or work.InHand([], None, [], [])
    obstacle = shared.obstacle(context.store) if known else "the open loops are not known"
    loops = [LoopToClose(context, name, ref.namespace, in_hand) for name in to_close]
    orientation = _orientation_after(context, namespace, {name for name, _ in facts})

    def plan(change: Change) -> tuple[list[Placed], list[Ref], Ref | None]:
        checkpoint.update(change, ref, content, summary, if_revision)
        closed = list(dict.fromkeys(filter(None, (loop.plan(change) for loop in loops))))
        placed = [(name, _plan_fact(change, fact)) for name, fact in facts]
        order = _sort_time(orientation.latest, change.now)
        # An exported bundle has the record, and a key is made from its text.
        public = [(name, item.ref) for name, item in placed if not _is_private(change, item.ref)]
        linked = public + [("closed", loop) for loop in closed]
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
        shared_ref = None
        if share and obstacle:
            change.notices.append(f"The handoff is saved, but not shared, since {obstacle}.")
        elif share:
            items = _items_to_share(change, in_hand, [*closed, *(item.ref for _, item in placed)])
            earlier = [one.ref for one in in_hand.shared]
            shared_ref = shared.write(change, ref.namespace, earlier, content, summary, items)
        else:
            change.notices += _outdated_share_notices(change, in_hand, closed)
        return [item for _, item in placed], closed, shared_ref

    change, (placed, closed, shared_ref) = apply(context, plan)
    settling.warn_of_unsettled(context)
    together = {item.ref.key for item in placed}
    saved = change.stored(ref)
    return Handoff(
        checkpoint=saved,
        record=change.one_of_many(record),
        memories=[_with_similar(context, change.one_of_many(item.ref, item.outcome), together) for item in placed],
        closed=[change.one_of_many(loop) for loop in closed],
        score=orientation.score or 0,
        warnings=saved.warnings,
        shared=change.one_of_many(shared_ref) if shared_ref else None,
    )


def _present_checkpoint(context: Context, ref: Ref, *, share: bool) -> Content:
    """Return the checkpoint's text, for a handoff that only shares it."""
    present = checkpoint.get(context, ref) if share else None
    if not present:
        raise InvalidInput("Give the checkpoint's text: what is done, and what comes next.")
    return present.content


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


def _with_similar(context: Context, stored: Stored, together: set[str]) -> Stored:
    """Add to a result the memories that it may repeat or reverse.

    Work state resembles what it is about and reverses nothing, so it is compared only with its own kind. The
    keys `together` are of one handoff, whose loops are meant to differ.
    """
    if stored.type == ownership.FOCUS:
        return stored
    similar = context.search.similar(stored)
    folder = stored.key.partition("/")[0]
    work_folders = (ownership.FOLDERS[ownership.LOOP], ownership.FOLDERS[ownership.FOCUS])

    def is_comparable(other: Similar) -> bool:
        others_folder = other.key.partition("/")[0]
        if folder in work_folders or others_folder in work_folders:
            return others_folder == folder and other.key not in together
        return True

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


def _work_in_hand(context: Context, namespace: str) -> work.InHand | None:
    """Gather this branch's loops, focus and shared work, as they are before the handoff.

    A fault of the index gives a warning and None, since it must not cost the checkpoint.
    """
    try:
        with context.search.snapshot() as snapshot:
            return work.Work(context, snapshot, namespace, []).in_hand()
    except Exception as error:
        call.warn(f"The open loops could not be read. {error}")
        return None


def _items_to_share(change: Change, in_hand: work.InHand, named: list[Ref]) -> shared.WorkItems:
    """Return this branch's loops and focus as a handoff leaves them. `named` is all that it has stored or closed."""
    documents = {note.path: (note.fields, note.body) for note in in_hand.loops}
    if in_hand.focus:
        documents[in_hand.focus.path] = (in_hand.focus.fields, in_hand.focus.body)
    for ref in [*map(Ref.of, documents), *named]:
        document = change.peek(ref)
        if document:  # Git may have deleted the file.
            documents[ref.path] = (document.fields, document.body)

    def texts(kind: str, *, is_open: bool) -> list[str]:
        of_kind = [(fields, body) for fields, body in documents.values() if meta.concept_type(fields) == kind]
        return [body.strip() for fields, body in of_kind if meta.is_claim(fields) == is_open]

    closed = texts(ownership.LOOP, is_open=False)
    loops = [*shared.without(in_hand.shared_loops, closed), *texts(ownership.LOOP, is_open=True)]
    earlier = [text for one in in_hand.shared for text in (*one.items.loops, *one.items.closed)]
    foci = texts(ownership.FOCUS, is_open=True)
    return shared.WorkItems(loops, shared.without(earlier, loops), foci[-1] if foci else "")


def _outdated_share_notices(change: Change, in_hand: work.InHand, closed: list[Ref]) -> list[str]:
    """Name each file of shared work that lists a loop which the change closes."""
    texts = [change.require(ref).body for ref in closed]
    return [
        f"{one.ref} still lists a loop that is now closed. Share again, or delete that memory if the work is done."
        for one in in_hand.shared
        if shared.without(one.items.loops, texts) != one.items.loops
    ]
