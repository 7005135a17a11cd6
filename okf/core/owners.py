"""Whose work a memory is, and on which branch: recording that, and comparing it with the caller's."""

from datetime import datetime
from functools import partial

from okf import call
from okf.format import meta, ownership, schema
from okf.format.document import Document
from okf.format.note import Note
from okf.store import git
from okf.store.store import Store
from okf.store.tracked import Beginning

_MOST_PARENTS = 5  # branches through which work is carried on


def person(store: Store) -> str:
    """The one who calls."""
    return git.user(store.project)


def stamp(store: Store) -> dict[str, str | None]:
    """The fields that say whose work it is."""
    return {schema.BRANCH: store.tracked.branch(), schema.PERSON: person(store)}


def stamp_with_commit(store: Store) -> dict[str, str | None]:
    """For what later commits are compared with."""
    commit = call.remembered(("commit", store.project), lambda: git.current_head(store.project).commit)
    return stamp(store) | {schema.COMMIT: commit}


def is_mine(store: Store, owner: str) -> bool:
    """What names nobody is everyone's."""
    return not owner or ownership.is_same_person(owner, person(store))


def other_owner(store: Store, note: Note) -> str | None:
    owner = ownership.owner_of(note.path, note.fields)
    return None if is_mine(store, owner) else owner


def is_this_task(store: Store, branch: str, written: datetime | None) -> bool:
    """Whether work that names this branch and time is of the branch that is checked out."""
    here = store.tracked.branch()
    worktree = store.identity.worktree
    if not branch or not here or (worktree and branch == f"(detached {worktree})"):
        return True
    beginning = _beginning(store, here)
    if branch != here:
        return branch in beginning.former_names or _was_carried_on(store, branch, written, here)
    earlier = call.remembered(("namesake", store.project), lambda: _end_of_namesake(store, here, beginning.start))
    return not (earlier and written and written <= earlier)


def _was_carried_on(store: Store, branch: str, written: datetime | None, here: str) -> bool:
    """Tell whether the work was in hand when this branch was begun from that one, directly or through others."""
    for _ in range(_MOST_PARENTS):
        parent = call.remembered(("parent", store.project, here), partial(store.tracked.parent, here))
        if parent is None:
            return False
        if branch in (parent, *_beginning(store, parent).former_names):
            return written is None or written.timestamp() <= (_beginning(store, here).time or 0)
        here = parent
    return False


def _beginning(store: Store, branch: str) -> Beginning:
    return call.remembered(("beginning", store.project, branch), lambda: store.tracked.beginning(branch))


def _end_of_namesake(store: Store, branch: str, start: str | None) -> datetime | None:
    """A branch that starts with work state under its own name has the name of one that was merged before."""
    inherited = store.tracked.with_text(start, f"{schema.BRANCH}: {branch}") if start else []
    fields = (Document.parse(data).fields for data in inherited)
    return max(filter(None, (meta.updated(one) for one in fields if ownership.branch_of(one) == branch)), default=None)


def unfinished_branches(store: Store) -> set[str]:
    """Seen from the trunk, a branch that is merged and that no worktree has is finished."""

    def look_up() -> set[str]:
        own = git.checkout_around(store.tracked.place)
        checked_out = {sibling.branch() for sibling in own.siblings()} if own else set()
        return checked_out | store.tracked.tips(unmerged=store.tracked.is_on_default_branch()).keys()

    return call.remembered(("unfinished", store.project), look_up)


def is_loop_of_here(store: Store, note: Note) -> bool:
    """The trunk takes over the loops that finished branches leave open."""
    branch = ownership.branch_of(note.fields)
    if is_this_task(store, branch, meta.updated(note.fields)):
        return True
    return store.tracked.is_on_default_branch() and branch not in unfinished_branches(store)


def applies(store: Store, note: Note) -> bool:
    """False for another person's preference or work, and for the caller's work on another branch."""
    owner = ownership.owner_of(note.path, note.fields)
    kind = meta.concept_type(note.fields)
    if not owner or not is_mine(store, owner):
        return not owner
    if kind == ownership.LOOP:
        return is_loop_of_here(store, note)
    return kind != ownership.FOCUS or is_this_task(store, ownership.branch_of(note.fields), meta.updated(note.fields))
