"""Search the memories that other worktrees and branches have and this checkout lacks: the scope `branches`."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from okf import call
from okf.core import lookup, results
from okf.core.context import Context
from okf.core.routing import Failures
from okf.errors import OkfError
from okf.format import content, escape, meta, ownership, schema
from okf.format.note import Note
from okf.search import branches, service
from okf.search.branches import Mirror
from okf.search.freshness import Freshness
from okf.search.values import MAX_HITS, Answer, Match, Request, Selection
from okf.store import git, history
from okf.store.keys import DEFAULT_NAMESPACE, Ref
from okf.types import Hit, Hits

_BETTER_BY = 1.1  # Another worktree's score must be this many times the best one here.
_HITS_COMPARED = 3  # More than one, since the best may be a note on unfinished work, or be here already.
_LEAST_SCORE = 0.09  # the score of a memory that has three tenths of the query
# In another branch's memory, these describe that branch's files. So they are not tested against this checkout's.
_FIELDS_ABOUT_CODE = (schema.ABOUT, schema.CHECKS)


class Foreign(NamedTuple):
    """A memory from outside this checkout, under its real path."""

    note: Note
    origin: str


def search_with_branches(context: Context, others: list[Context], failures: Failures, request: Request) -> Hits:
    """Search the project's vault together with its other branches. `others` are further vaults of the scope."""
    searches = lookup.searches_of([context, *others], request)
    if not context.store.tracked.is_in_git():
        call.warn("There are no other branches, since the project is not in a git repository.")
        return lookup.search_vaults([context, *others], failures, request)
    mirror, mirror_search = context.search.mirror("branches", branches.on_any_branch)
    limit = request.limit
    while True:
        answers, failed = service.answer_request([*searches, mirror_search], replace(request, limit=limit))
        foreign = next((answer for answer in answers if answer.source is mirror), None)
        new = list(_new_matches(context, mirror, foreign.matches)) if foreign else []
        if not foreign or len(new) >= request.limit or len(foreign.matches) < limit or limit == MAX_HITS:
            break
        limit = min(limit * 5, MAX_HITS)  # This checkout already has too many of the matches, so ask for more.
    local = [answer for answer in answers if answer is not foreign]
    extra = [_foreign_part(context, foreign, new, request.limit)] if foreign else []
    return lookup.to_hits(local, failures | failed, request, extra)


def _foreign_part(context: Context, answer: Answer, new: list[tuple[Match, Foreign]], limit: int) -> lookup.Part:
    """Turn the matches that are new to this checkout into hits."""
    records = context.store.usage.records([found.note.path for _, found in new])
    hits = [_foreign_hit(context, match, found, records.get(found.note.path)) for match, found in new[:limit]]
    return lookup.Part(answer, hits, warning_prefix="In other branches: ", dropped=len(answer.matches) - len(new))


def _foreign_hit(context: Context, match: Match, found: Foreign, record: dict[str, int] | None) -> Hit:
    """Build the hit for a memory from another branch, with its origin and the command that brings it here."""
    note = found.note
    fields = {name: value for name, value in note.fields.items() if name not in _FIELDS_ABOUT_CODE}
    if not context.store.history.has_written(note.path, note.revision):  # The branch may be someone else's.
        fields.pop("verified", None)
    summary = results.summary_fields(note._replace(fields=fields), context.store, record)
    origin = f"{found.origin}, in place of the version here" if context.store.find(note.path) else found.origin
    return results.hit(summary, match, replaces=None, origin=origin, command=command(note))


def command(note: Note) -> str:
    """Return the shell command that restores this version of a memory in the current checkout."""
    namespace, key = Ref.of(note.path)
    options = [] if namespace == DEFAULT_NAMESPACE else [f"--namespace={namespace}"]
    if key.startswith("-"):
        options.append("--")
    return shlex.join(["okf", "restore", *options, key, note.revision])


def _new_matches(context: Context, mirror: Mirror, matches: list[Match]) -> Iterator[tuple[Match, Foreign]]:
    """Yield the mirror's matches that are new to this checkout, each with its memory under its real path.

    A text is yielded once, and not at all if this checkout has it or has removed it. Checkpoints are left out, because
    the record of a handoff repeats them.
    """
    if not matches:
        return
    seen = set()
    new = []
    with context.search.snapshot(freshness=Freshness.MAY_LAG) as snapshot:
        for match in matches:
            found = _with_original_path(mirror, match.note)
            identity = (Ref.of(match.note.path).namespace, content.gist(match.note.body) or match.note.revision)
            if (
                found
                and not ownership.is_checkpoint(found.note.path)
                and identity not in seen
                and not snapshot.with_text(*identity)
            ):
                seen.add(identity)
                new.append((match, found))
    yield from ((match, found) for match, found in new if not _was_removed_by_okf(context, found))


def _with_original_path(mirror: Mirror, copy: Note) -> Foreign | None:
    """Return a mirror's copy under its real path and with its origin, or None if the mirror has since dropped it."""
    original = mirror.originals.get(copy.path)
    return Foreign(copy._replace(path=original.path, spelling=""), original.origin) if original else None


def _was_removed_by_okf(context: Context, found: Foreign) -> bool:
    """Tell whether okf has since deleted a memory on any branch, or has replaced this version of it on this branch."""
    note = found.note
    store = context.store
    written = branches.written_at(note.fields)
    was_restored = False
    for kept in store.history.kept(note.path):  # newest first
        is_this = kept.revision == note.revision
        if kept.reason == "deleted" and not was_restored and (is_this or kept.micros // 10**6 > written):
            return True
        if kept.reason == "replaced" and is_this and kept.branch == store.tracked.branch():
            return True
        was_restored |= is_this
    return False


def suggest_other_branches(context: Context, hits: Hits, request: Request) -> None:
    """Warn if another worktree has a better answer, or if this checkout has no memories and another branch has.

    Call it after an ordinary search that found no good hit.
    """
    has_vault = os.path.isdir(context.store.folder / DEFAULT_NAMESPACE) and not context.store.has_only_local_files()
    if not hits and not has_vault:
        place = whereabouts(context)
        if place:
            call.warn(place)
            return
    if not request.text.strip() or not git.has_other_checkouts(context.store.project):
        return
    try:
        better = _better_answer(context, request)
    except (OkfError, OSError) as error:
        call.warn(f"Other worktrees were not looked at. {error}")
        return
    if better:
        name = escape.line(Ref.of(better.note.path).name_from(DEFAULT_NAMESPACE))
        search = "Search with the scope `branches`" if call.is_offered("scope") else "Run `okf search --scope branches`"
        call.warn(f"{search} for a better answer: {name}, in {better.origin}.")


def _better_answer(context: Context, request: Request) -> Foreign | None:
    """Find a team memory in another worktree that matches the query's words clearly better than any memory here."""
    mirror, mirror_search = context.search.mirror("worktrees", branches.in_worktrees)
    if not mirror.originals:
        return None
    quick = replace(
        request,
        limit=_HITS_COMPARED,
        mode="keyword",
        explain=False,
        related=False,
        freshness=request.freshness | Freshness.MAY_LAG,
    )
    answers, _ = service.answer_request([context.search, mirror_search], quick)
    best_here = max((match.score for one in answers if one.source is not mirror for match in one.matches), default=0)
    needed = max(best_here * _BETTER_BY, _LEAST_SCORE)
    matches = [match for one in answers if one.source is mirror for match in one.matches if match.score > needed]
    for _, found in _new_matches(context, mirror, matches):
        if meta.is_claim(found.note.fields) and not ownership.owner_of(found.note.path, found.note.fields):
            return found
    return None


def find(context: Context, selection: Selection) -> list[Foreign]:
    """Find other branches' memories that pass a selection and were stored on this machine.

    A memory is listed even if this checkout has another version of it.
    """
    store = context.store
    checkpoints = store.history.kept(Ref(DEFAULT_NAMESPACE, meta.CHECKPOINT_KEY).path)
    had_others = not all(history.is_of_branch(kept, store.tracked.branch()) for kept in checkpoints)
    if not had_others and not git.has_other_checkouts(store.project) and len(store.tracked.tips()) < 2:
        return []
    try:
        mirror, mirror_search = context.search.mirror("branches", branches.on_any_branch)
        with mirror_search.snapshot() as snapshot:
            found = [_with_original_path(mirror, note) for note in snapshot.find(selection)]
    except (OkfError, OSError) as error:
        call.warn(f"Other branches were not looked at. {error}")
        return []
    # Someone else's branch may put the caller's name on anything.
    own = [one for one in found if one and store.history.kept(one.note.path)]
    return [one for one in own if not _was_removed_by_okf(context, one)]


def whereabouts(context: Context) -> str | None:
    """Return a sentence that says where the memories are, or None. It is for a checkout that has none."""
    if left_out := context.store.sparse_notice():
        return left_out
    tracked = context.store.tracked
    branches = [name for name in tracked.branches_with_memories() if name != tracked.branch()]
    if not branches:
        return None
    name = next((name for name in tracked.default_branches() if name in branches), branches[0])
    return (
        f"This checkout has no memories, but the branch {escape.mark_value(name)} has. "
        "Switch to it, or run `okf search --scope branches`."
    )
