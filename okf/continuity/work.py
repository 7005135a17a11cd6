"""Sort the state of work for one person on one branch: theirs here, theirs elsewhere, and other people's."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from okf import call
from okf.continuity import shared
from okf.continuity.sections import PREFERENCES
from okf.continuity.shared import SharedWork
from okf.core import owners
from okf.core.context import Context
from okf.format import anchors, meta, ownership, schema
from okf.format.document import Document
from okf.format.note import Note
from okf.format.ownership import CheckpointEntry
from okf.merge.branches import Foreign, find
from okf.search.values import EVERYTHING, Selection, Traits
from okf.store import git, history
from okf.store.keys import Ref, check_namespace, is_memory
from okf.types import Memory

if TYPE_CHECKING:
    from okf.search.snapshot import Snapshot

# How long after it was last handed off each stays in the briefing. What names no person does not fade.
LOOP_LIFE = timedelta(days=30)
FOCUS_LIFE = timedelta(days=14)  # and that of the line for another branch's checkpoint
_MOST_READ = 500  # loops, and as many records of handoffs
_NOT_IN_FORCE = ("draft", "deprecated")


class Loop(NamedTuple):
    """An open loop, with where and when it was last handed off."""

    note: Note
    branch: str
    time: datetime | None  # of the last handoff that named it
    is_foreign: bool = False  # Its file is not in this checkout.


class Loops(NamedTuple):
    """The caller's open loops by place, and counts of those that are not listed."""

    here: list[Loop]
    elsewhere: list[Loop]
    expired: int
    of_others: int


class InHand(NamedTuple):
    """What a handoff must know of the work on this branch, to close loops and to share it."""

    loops: list[Note]  # the caller's open ones
    focus: Note | None
    shared: list[SharedWork]
    shared_loops: list[str]  # the texts of those that the caller has neither a copy of nor closed


class Work:
    """Answers questions on the caller's checkpoints, focus and loops. Use it only while the snapshot is open.

    `foreign` comes from `foreign_notes`, which must run before the snapshot is opened.
    """

    def __init__(self, context: Context, snapshot: "Snapshot", namespace: str | None, foreign: list[Foreign]) -> None:
        self._store = context.store
        self._snapshot = snapshot
        self._foreign = foreign
        self._now = self._store.clock()
        self._namespace = namespace
        self._checkpoint = context.own(Ref(check_namespace(namespace), meta.CHECKPOINT_KEY)).path
        self._settled = Selection({"namespace": namespace}).without(Traits(statuses=("draft",)))
        self._is_own = Traits(owners=("", owners.person(self._store)))
        self._own = self._settled.having(self._is_own)

    def is_here(self, entry: CheckpointEntry) -> bool:
        """Tell whether an entry is of the caller's task on this branch. One that names no person applies anywhere."""
        store = self._store
        return not entry.person or (
            owners.is_mine(store, entry.person) and owners.is_this_task(store, entry.branch, entry.time)
        )

    def current_checkpoints(self, last: Memory | None, in_file: list[CheckpointEntry]) -> list[CheckpointEntry]:
        """Return the checkpoints that apply here: the file's, or the caller's later one that git replaced or deleted.

        `last` is the checkpoint's file, and `in_file` are its entries.
        """
        applying = list(filter(self.is_here, in_file))
        versions = self._store.history.kept(self._checkpoint)
        kept = [one for one in versions if history.is_of_branch(one, self._store.tracked.branch())] or versions
        if last is None and (not kept or kept[0].reason != history.WRITTEN):  # There was none, or okf deleted it.
            return []
        is_as_written = last is not None and bool(kept) and kept[0].revision == last.revision
        if is_as_written and any(entry.person for entry in applying):
            return applying
        unseen = ownership.unseen_checkpoints(last.frontmatter) if last else []
        own = next(filter(self.is_here, self._own_checkpoints([*in_file, *unseen])), None)
        if own and all(is_later(own.time, entry.time) for entry in applying):
            return [own]
        return applying

    def checkpoints_elsewhere(self, known: list[CheckpointEntry]) -> list[CheckpointEntry]:
        """Find the caller's last checkpoint on each other branch whose work goes on."""
        latest: dict[str, CheckpointEntry] = {}
        for entry in self._own_checkpoints(known):
            if not self.is_here(entry) and not self._is_expired(entry.time, FOCUS_LIFE):
                latest.setdefault(entry.branch, entry)
        going_on = owners.unfinished_branches(self._store) - {self._store.tracked.branch()} if latest else set()
        return [entry for branch, entry in latest.items() if branch in going_on]

    def _own_checkpoints(self, known: list[CheckpointEntry]) -> list[CheckpointEntry]:
        """List all of the caller's checkpoints, newest first.

        Of two that are as new, the one more likely whole is first.
        """
        namespace = Ref.of(self._checkpoint).namespace
        recorded = [
            CheckpointEntry.of(note.fields, note.body)
            for note in self._handoff_records
            if note.path.startswith(f"{namespace}/")
        ]
        entries = [*known, *self._checkpoints_in_history, *recorded]
        own = [entry for entry in entries if entry.person and owners.is_mine(self._store, entry.person)]
        return sorted(own, key=lambda entry: -entry.time.timestamp() if entry.time else 0)

    @cached_property
    def _checkpoints_in_history(self) -> list[CheckpointEntry]:
        """Read from the history the last checkpoint that okf wrote on each branch, in any worktree."""
        kept = self._store.history.kept(self._checkpoint)
        last = {version.branch: version for version in reversed(kept) if version.reason == history.WRITTEN}
        versions = (self._store.history.read(self._checkpoint, version.revision) for version in last.values())
        return [CheckpointEntry.of(one.fields, one.body) for one in map(Document.parse, filter(None, versions))]

    @cached_property
    def _handoff_records(self) -> list[Note]:
        """Read the records of the caller's handoffs, newest first."""
        return [note for note in self._newest("Handoff") if not ownership.is_shared_work(note.path, note.fields)]

    def _newest(self, kind: str) -> list[Note]:
        """Read the caller's work state of one type, with any that git has deleted, the important and newest first."""
        notes = self._snapshot.newest(self._own.having(Traits(types=(kind,))), limit=_MOST_READ)
        lost = [note for note in self.lost.values() if meta.concept_type(note.fields) == kind]
        in_force = [note for note in lost if meta.status(note.fields) not in _NOT_IN_FORCE]
        if not in_force:
            return notes
        return sorted([*notes, *in_force], key=lambda note: (-meta.importance(note.fields), -_arrival_time(note)))

    @cached_property
    def lost(self) -> dict[str, Note]:
        """Read from the history, by path, the caller's loops, foci and records of this branch whose files are gone.

        Git deletes an ignored file without a word, in `git clean -x` and when it leaves a branch that tracks the path.
        """
        store = self._store
        found = {}
        lost = store.history.lost(self._snapshot.paths(EVERYTHING))
        for path, kept in sorted(lost, key=lambda one: -one[1].micros):
            is_wanted = ownership.is_work_path(path) and is_memory(path) and not ownership.is_checkpoint(path)
            if not is_wanted or self._namespace not in (None, Ref.of(path).namespace) or store.find(path):
                continue
            note = Note.parse(path, store.history.read(path, kept.revision) or b"")
            entry = CheckpointEntry.of(note.fields, "")
            if entry.person and self.is_here(entry):
                found[path] = note
        return found

    def _note(self, path: str) -> Note | None:
        """Return the memory at a path in this checkout, even if it is work state that git has deleted."""
        return self._snapshot.note(path) or self.lost.get(path)

    def focus(self) -> Note | None:
        """Find the next focus: the newest that a handoff here named, or that was stored by itself."""
        named = [
            (record, self._note(path))
            for record in self._handoff_records
            for path in _linked_paths(record, "next_focus")
        ]
        by_itself = self._newest(ownership.FOCUS)
        # Each with the note that says when and where it was set.
        settings = [(source, note) for source, note in (*named, *((note, note) for note in by_itself)) if note]
        for source, note in sorted(settings, key=lambda setting: -_arrival_time(setting[0])):
            entry = CheckpointEntry.of(source.fields, "")
            if self.is_here(entry) and meta.status(note.fields) not in _NOT_IN_FORCE:
                return None if entry.person and self._is_expired(entry.time, FOCUS_LIFE) else note
        return None

    @cached_property
    def loops(self) -> Loops:
        """Sort the open loops into this branch's and other branches', and count the rest."""
        of_loops = Traits(types=(ownership.LOOP,))
        notes = self._newest(ownership.LOOP)
        own_count = self._snapshot.count(self._own.having(of_loops))
        foreign = [one for one in self._foreign if meta.concept_type(one.note.fields) == ownership.LOOP]
        closed = {one.note.path for one in foreign if meta.status(one.note.fields) == "deprecated"}
        mentions = {
            path: record for record in reversed(self._handoff_records) for path in _linked_paths(record, "open_loops")
        }
        here = []
        away = []
        expired = max(own_count - _MOST_READ, 0)
        for note in (*notes, *self._absent_here([one.note for one in foreign])):
            is_foreign = self._note(note.path) is None
            source = mentions.get(note.path, note)
            loop = Loop(note, ownership.branch_of(note.fields), meta.updated(source.fields), is_foreign)
            if not ownership.person_of(note.fields):
                here.append(loop)
            elif self._was_closed_in_shared_work(loop):
                continue
            elif self._is_expired(loop.time, LOOP_LIFE):
                expired += not is_foreign
            elif not is_foreign and owners.is_loop_of_here(self._store, note):
                here.append(loop)
            elif note.path not in closed:
                away.append(loop)
        away.sort(key=lambda loop: -loop.time.timestamp() if loop.time else 0)
        return Loops(here, away, expired, self._snapshot.count(self._settled.having(of_loops)) - own_count)

    def in_hand(self) -> InHand:
        """Gather this branch's loops, focus and shared work."""
        loops = [loop.note for loop in self.loops.here]
        shared_loops = [text for one in self.shared_here for text in self.loops_only_in(one)]
        return InHand(loops, self.focus(), self.shared_here, shared_loops)

    @cached_property
    def shared_here(self) -> list[SharedWork]:
        """Read the work that was shared on this branch."""
        return shared.of_this_branch(self._store, self._all_shared)

    @cached_property
    def _all_shared(self) -> list[SharedWork]:
        """Read the shared work of all branches."""
        return shared.read_all(self._store, check_namespace(self._namespace))

    def is_current(self, work: SharedWork) -> bool:
        """Tell whether shared work still belongs in a briefing. No merge ends it on the default branch, so it fades."""
        return not (self._store.tracked.is_on_default_branch() and self._is_expired(work.checkpoint.time, LOOP_LIFE))

    def loops_only_in(self, work: SharedWork) -> list[str]:
        """List the shared loops of which the caller has no copy on this branch, be it a listed or a closed one."""
        if not work.items.loops:
            return []
        of_caller = EVERYTHING.filtered({"namespace": work.ref.namespace}).having(self._is_own)
        notes = self._snapshot.newest(of_caller.having(Traits(types=(ownership.LOOP,))), limit=_MOST_READ)
        retired = [note for note in (*notes, *self.lost.values()) if meta.status(note.fields) == "deprecated"]
        closed = [note.body for note in retired if owners.is_loop_of_here(self._store, note)]
        return shared.without(work.items.loops, [*closed, *(loop.note.body for loop in self.loops.here)])

    def _was_closed_in_shared_work(self, loop: Loop) -> bool:
        """Tell whether someone has shared that a loop is done, since the caller last named it."""
        return any(
            not is_later(loop.time, one.checkpoint.time) and not shared.without([loop.note.body], one.items.closed)
            for one in self._all_shared
            if one.items.closed and (one in self.shared_here or one.checkpoint.branch == loop.branch)
        )

    def preferences_elsewhere(self) -> list[Note]:
        """Find the caller's preferences that only other checkouts have. They hold here too, committed or not."""
        return self._absent_here(
            [one.note for one in self._foreign if meta.concept_type(one.note.fields) != ownership.LOOP]
        )

    def _absent_here(self, notes: list[Note]) -> list[Note]:
        """Keep one note for each path that this checkout lacks, unless another checkout has retired it."""
        retired = {one.note.path for one in self._foreign if meta.status(one.note.fields) in _NOT_IN_FORCE}
        distinct = {note.path: note for note in reversed(notes) if note.path not in retired}
        return [note for path, note in distinct.items() if self._note(path) is None]

    def _is_expired(self, time: datetime | None, life: timedelta) -> bool:
        """Tell whether more than `life` has passed since a time."""
        return time is not None and self._now - time > life

    def commit_on(self, loop: Note) -> git.Commit | None:
        """Find the last commit since a loop was opened that changed what the loop is about."""
        about = anchors.of(loop.fields)
        if not about:
            return None
        from okf.anchors import states

        # The work that was in hand at the handoff is committed after it. That leaves an anchor as it was.
        drifted = [anchor for anchor in about if states.state(self._store.project, anchor).is_drifted]
        places = [anchor.path for anchor in about if anchor.kind == "area" or anchor in drifted]
        if not places:
            return None
        own_file = self._store.tracked.prefix + loop.file
        for commit in self.code_commits(meta.text(loop.fields.get(schema.COMMIT)), meta.updated(loop.fields)):
            touches = any(anchors.covers(place, path) for place in places for path in commit.paths)
            if touches and (drifted or own_file not in commit.paths):
                return commit
        return None

    def code_commits(self, commit: str, time: datetime | None) -> list[git.Commit]:
        """List the commits after a commit or a time that change more than memories."""
        project = self._store.project
        commits = call.remembered(("commits", commit, time), lambda: git.commits_since(project, commit, time))
        vault = self._store.folder.relative_to(project).as_posix()
        return [one for one in commits if any(not f"{path}/".startswith(f"{vault}/") for path in one.paths)]


def foreign_notes(context: Context, namespace: str | None) -> list[Foreign]:
    """Find the caller's loops and preferences in other worktrees and branches, closed ones included."""
    kinds = PREFERENCES._replace(types=(*PREFERENCES.types, ownership.LOOP))
    own = EVERYTHING.filtered({"namespace": namespace}).having(Traits(owners=(owners.person(context.store),)))
    return find(context, own.having(kinds))


def _linked_paths(record: Note, kind: str) -> Iterator[str]:
    """Yield the paths to which a handoff's record has links of one type."""
    namespace = Ref.of(record.path).namespace
    for link in meta.mappings(record.fields.get(schema.LINKS)):
        if link.get("type") == kind:
            yield f"{namespace}/{meta.text(link.get('to')).removeprefix('../')}"


def is_later(one: datetime | None, other: datetime | None) -> bool:
    """Tell whether one time is after another. An unknown time counts as the earliest."""
    return one is not None and (other is None or one > other)


def _arrival_time(note: Note) -> float:
    """Return when a note arrived in the vault as a timestamp, or 0."""
    moment = meta.arrived(note.fields)
    return moment.timestamp() if moment else 0.0
