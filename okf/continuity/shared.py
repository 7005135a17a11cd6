"""Read and write the file that shares the work in hand on a branch. Unlike other work state, it is committed."""

import hashlib
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from okf.core import owners
from okf.core.change import Change
from okf.format import content, meta, ownership, schema
from okf.format.note import Note
from okf.format.ownership import CheckpointEntry
from okf.store.keys import Ref, is_memory
from okf.store.store import Store
from okf.types import Content


class WorkItems(NamedTuple):
    """The texts that are shared beside a checkpoint."""

    loops: list[str]
    closed: list[str]  # loops that were shared earlier, of which their authors still have open copies
    focus: str


class SharedWork(NamedTuple):
    """One file of shared work."""

    ref: Ref
    checkpoint: CheckpointEntry
    items: WorkItems


def read_all(store: Store, namespace: str) -> list[SharedWork]:
    """Read the shared work of every branch that has left its file in this checkout."""
    found = []
    for path in sorted(filter(is_memory, store.scan(f"{namespace}/{ownership.SHARED_FOLDER}").files)):
        note = Note.parse(path, store.read_exact(path) or b"")
        fields = note.fields
        if ownership.is_shared_work(path, fields) and meta.status(fields) != "deprecated":
            items = WorkItems(
                loops=meta.texts(fields.get(schema.OPEN_LOOPS)),
                closed=meta.texts(fields.get(schema.CLOSED_LOOPS)),
                focus=meta.text(fields.get(schema.NEXT_FOCUS)),
            )
            found.append(SharedWork(Ref.of(path), CheckpointEntry.of(fields, note.body), items))
    return found


def of_this_branch(store: Store, shared: list[SharedWork]) -> list[SharedWork]:
    """Pick the work that was shared on the branch that is checked out.

    A file that the default branch has got from another branch is of finished work, even if that name is in use again.
    """
    if not shared:
        return []
    tracked = store.tracked
    names = tracked.names_of_checkout()
    named = [one for one in shared if one.checkpoint.branch in names]
    defaults = tracked.default_branches()
    return [one for one in named if one.checkpoint.branch in defaults or not tracked.default_branch_has(one.ref.path)]


def obstacle(store: Store) -> str | None:
    """Return why no work can be shared from this checkout, or None if it can."""
    branch = store.tracked.branch()
    if branch is None:
        return "the vault is not in a git repository"
    if branch.startswith("(detached"):
        return "HEAD is detached. Make a branch with `git switch -c NAME`, and share again"
    return None


def write(
    change: Change, namespace: str, earlier: list[Ref], checkpoint: Content, summary: str | None, items: WorkItems
) -> Ref:
    """Write this branch's file of shared work in place of its `earlier` ones, and return its name."""
    ref = earlier[0] if earlier else _free_ref(change, namespace)
    for old in earlier:  # No field of the last author's may stand under the new one's name.
        change.files.write(old.path, None)
    with change.draft(ref, infer=False) as draft:
        draft.set_fields({"type": "Handoff", "title": "Work in hand", "description": summary})
        draft.set_content(checkpoint)
        draft.set_fields(owners.stamp(change.store))
        draft.keep(schema.NEXT_FOCUS, items.focus)
        draft.keep(schema.OPEN_LOOPS, _distinct(items.loops))
        draft.keep(schema.CLOSED_LOOPS, _distinct(items.closed))
    return ref


def _free_ref(change: Change, namespace: str) -> Ref:
    """Make a key for the caller's branch that no other file has.

    The hash keeps apart `a/b` and `a-b`, two people's branches of one name, and a later branch of a merged one's name.
    """
    from okf.core.write import slug  # It brings pydantic, which a briefing does not need.

    store = change.store
    branch = store.tracked.branch() or ""
    digests = (hashlib.sha256(ascii([branch, owners.person(store), number]).encode()).hexdigest() for number in count())
    refs = (Ref(namespace, f"{ownership.SHARED_FOLDER}/{slug(branch)}-{digest[:6]}") for digest in digests)
    return next(ref for ref in refs if change.peek(ref) is None and not store.tracked.default_branch_has(ref.path))


def loop_identity(text: str) -> str:
    """Return the form that two copies of one loop have in common, whatever reason either gives."""
    return content.wording(content.without_reason(text))


def without(loops: Iterable[str], others: Iterable[str]) -> list[str]:
    """Return the texts of those loops that are not among the others."""
    identities = set(map(loop_identity, others))
    return [text for text in loops if loop_identity(text) not in identities]


def _distinct(loops: list[str]) -> list[str]:
    """Return one text for each loop."""
    return list({loop_identity(text): text.strip() for text in loops}.values())
