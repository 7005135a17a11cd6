"""Record whose work a memory is and on which branch, and compare that with the caller's."""

from datetime import datetime
from functools import partial

from okf import call
from okf.format import meta, ownership, schema
from okf.format.document import Document
from okf.format.note import Note
from okf.store import git
from okf.store.keys import DEFAULT_NAMESPACE, Ref
from okf.store.store import Store
from okf.store.tracked import BranchOrigin

_MOST_PARENTS = 5  # branches through which work is inherited


def person(store: Store) -> str:
    """Return the name of the person who calls."""
    return git.user(store.project)


def stamp(store: Store) -> dict[str, str | None]:
    """Return the fields that record the branch and the person."""
    return {schema.BRANCH: store.tracked.branch(), schema.PERSON: person(store)}


def stamp_with_commit(store: Store) -> dict[str, str | None]:
    """Return the fields of `stamp` and the present commit, with which later commits are compared."""
    commit = call.remembered(("commit", store.project), lambda: git.current_head(store.project).commit)
    return stamp(store) | {schema.COMMIT: commit}


def is_mine(store: Store, owner: str) -> bool:
    """Tell whether the owner is the caller. What has no owner belongs to everyone."""
    return not owner or ownership.is_same_person(owner, person(store))


def other_owner(store: Store, note: Note) -> str | None:
    """Return the owner of a memory, if that is someone other than the caller."""
    owner = ownership.owner_of(note.path, note.fields)
    return None if is_mine(store, owner) else owner


def is_this_task(store: Store, branch: str, written: datetime | None) -> bool:
    """Tell whether work that names this branch and time belongs to the branch that is checked out."""
    here = store.tracked.branch()
    worktree = store.identity.worktree
    if not branch or not here or (worktree and branch == f"(detached {worktree})"):
        return True
    beginning = _branch_origin(store, here)
    if branch != here:
        return branch in beginning.former_names or _was_inherited(store, branch, written, here)
    earlier = call.remembered(("namesake", store.project), lambda: _end_of_earlier_branch(store, here, beginning))
    return not (earlier and written and written <= earlier)


def _was_inherited(store: Store, branch: str, written: datetime | None, here: str) -> bool:
    """Tell whether the work on `branch` was in hand when the branch `here` was made from it, directly or through
    others.
    """
    for _ in range(_MOST_PARENTS):
        parent = call.remembered(("parent", store.project, here), partial(store.tracked.parent, here))
        if parent is None:
            return False
        if branch in (parent, *_branch_origin(store, parent).former_names):
            return written is None or written.timestamp() <= (_branch_origin(store, here).time or 0)
        here = parent
    return False


def _branch_origin(store: Store, branch: str) -> BranchOrigin:
    return call.remembered(("beginning", store.project, branch), lambda: store.tracked.beginning(branch))


def _end_of_earlier_branch(store: Store, branch: str, origin: BranchOrigin) -> datetime | None:
    """Return when an earlier branch of the same name last stored work.

    There was such a branch if a checkpoint was written under its name before this one was made, or if this one's first
    commit has work under its name.
    """
    if origin.start is None or origin.time is None:
        return None
    committed = store.tracked.with_text(origin.start, f"{schema.BRANCH}: {branch}")
    fields = (Document.parse(data).fields for data in committed)
    times = [meta.updated(one) for one in fields if ownership.branch_of(one) == branch]
    times.append(store.history.last_write_before(Ref(DEFAULT_NAMESPACE, meta.CHECKPOINT_KEY).path, branch, origin.time))
    return max(filter(None, times), default=None)


def unfinished_branches(store: Store) -> set[str]:
    """Return the branches that are still worked on.

    Seen from the default branch, one that is merged and that no worktree has is finished.
    """

    def look_up() -> set[str]:
        own = git.checkout_around(store.tracked.place)
        checked_out = {sibling.branch() for sibling in own.siblings()} if own else set()
        return checked_out | store.tracked.tips(unmerged=store.tracked.is_on_default_branch()).keys()

    return call.remembered(("unfinished", store.project), look_up)


def is_loop_of_here(store: Store, note: Note) -> bool:
    """Tell whether an open loop belongs to this branch.

    The default branch takes over the loops that finished branches leave open.
    """
    branch = ownership.branch_of(note.fields)
    if is_this_task(store, branch, meta.updated(note.fields)):
        return True
    return store.tracked.is_on_default_branch() and branch not in unfinished_branches(store)


def applies(store: Store, note: Note) -> bool:
    """Tell whether a memory applies to the caller.

    Another person's preference or work does not, nor does the caller's work on another branch.
    """
    owner = ownership.owner_of(note.path, note.fields)
    kind = meta.concept_type(note.fields)
    if not owner or not is_mine(store, owner):
        return not owner
    if kind == ownership.LOOP:
        return is_loop_of_here(store, note)
    return kind != ownership.FOCUS or is_this_task(store, ownership.branch_of(note.fields), meta.updated(note.fields))
