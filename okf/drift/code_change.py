"""Decide which drifted anchors and failed checks the change since a commit is to blame for."""

import os
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from okf.anchors import checks, code, evidence, marks
from okf.anchors.checks import Failure
from okf.anchors.history import locate_anchor, version_of
from okf.anchors.marks import Mark
from okf.anchors.states import State
from okf.format import anchors, mentions
from okf.format.anchors import Anchor
from okf.format.document import Document
from okf.format.note import Note
from okf.store import git
from okf.store.keys import is_memory
from okf.store.store import Store


class _OldFile(NamedTuple):
    """Where git has a file as it was before a change."""

    repository: Path  # the project, or one of its submodules
    blob: str


def only_applies(anchor: Anchor) -> bool:
    """Tell whether an anchor only says where a memory applies, so that few edits of a file make it drift."""
    return anchor.kind == "area" or (anchor.kind == "file" and anchor.is_inferred)


class CodeChange:
    """The difference between a commit and the project's files as they are now."""

    def __init__(self, store: Store, start: str | None, vault_start: str | None, *, tracked_only: bool) -> None:
        """Compare the code with the commit `start`, and the memories with `vault_start`. None is an empty project."""
        self._project = store.project
        self.start = start
        self._old_files: dict[str, _OldFile | None] = {}  # None for a new file
        self._unread_submodules: list[str] = []  # They changed, but git cannot say which of their files did.
        self._add_differences("", start, tracked_only=tracked_only)
        self._old_data: dict[str, bytes | None] = {}
        self.paths = [path for path in self._old_files if not code.is_in_vault(path)]
        differing = store.tracked.differing(vault_start)
        self._memories = {path: blob for path, blob in differing.items() if is_memory(path)}
        self.added = sorted(path for path, blob in self._memories.items() if not blob)
        # Those of all the memories that differ, since a memory that was moved has another path.
        old = [Document.parse(data).fields for data in store.tracked.read(list(filter(None, self._memories.values())))]
        self._old_anchors = {anchor for fields in old for anchor in anchors.of(fields)}
        self._old_checks = {check for fields in old for check in checks.of(fields)}

    def _add_differences(self, prefix: str, commit: str | None, *, tracked_only: bool) -> None:
        """Record the files that differ from a commit's, in the project or in the submodule at `prefix`."""
        repository = self._project / prefix
        new = [] if tracked_only else git.untracked_files(repository)
        if not commit:
            new += git.tracked_files(repository)
        self._old_files |= {prefix + path: None for path in new}
        for change in git.changes_since(repository, commit) if commit else ():
            path = prefix + change.path
            if not change.is_submodule or change.was_regular:
                self._old_files[path] = _OldFile(repository, change.old_blob) if change.old_blob else None
            elif self._can_read_submodule(path, change.old_blob):
                self._add_differences(f"{path}/", change.old_blob, tracked_only=tracked_only)
            else:
                self._unread_submodules.append(f"{path}/")

    def _can_read_submodule(self, path: str, old_commit: str | None) -> bool:
        """Tell whether a submodule is checked out, with the commit at which it was before the change."""
        if not code.is_checked_out(self._project, path):
            return False
        return not old_commit or git.ask(self._project / path, "cat-file", "-e", old_commit) is not None

    def _unread_submodules_at(self, pattern: str) -> list[str]:
        """Return the changed submodules with unknown differences that hold a path, a folder or a glob, or lie in it."""
        place = anchors.before_glob(pattern)
        folders = self._unread_submodules if place else []
        return [folder for folder in folders if place.startswith(folder) or anchors.covers(place, folder)]

    def paths_under(self, pattern: str) -> list[str]:
        """Return the changed files that a path, a folder or a glob covers. A submodule may stand for its files."""
        if not anchors.is_glob(pattern) and not pattern.endswith("/"):
            paths = [pattern] if pattern in self._old_files else []
        else:
            paths = [path for path in self.paths if anchors.covers(pattern, path)]
        return paths + self._unread_submodules_at(pattern)

    def paths_of(self, state: State) -> list[str]:
        """Return the changed files that an anchor is in, by its recorded path or else by its present one."""
        return self.paths_under(state.anchor.path) or (self.paths_under(state.now.path) if state.now else [])

    def may_have_changed(self, memory_path: str, name: str) -> bool:
        """Tell whether this change may have altered something that a memory names: a changed file had that word.

        A memory that came with the change may name something that came with it too.
        """
        return memory_path in self._memories or name in self._old_words or name.lower() in self._old_words

    @cached_property
    def _old_words(self) -> set[str]:
        """The names of the changed files, and the identifiers that they had."""
        old = [path for path in self.paths if self._old_files[path]]
        texts = (f"{path}\n{self._old_text(path)}" for path in old)
        return {path.rpartition("/")[2] for path in old}.union(*map(mentions.words, texts))

    def may_have_caused(self, memory_path: str, state: State) -> bool:
        """Tell, without a look at the history, whether this change has to do with an anchor that differs."""
        return bool(self.paths_of(state)) or self._ended_recorded_state(memory_path, state)

    def caused(self, note: Note, mark: Mark) -> bool:
        """Tell whether this change gave a memory its mark, or made a mark that passed the check fail it."""
        state = mark.state
        if self._ended_recorded_state(note.path, state):
            return True
        recorded = marks.history_of(self._project).recorded(state) if state.anchor.kind != "area" else None
        for path in self.paths_of(state):
            before = version_of(state.anchor, self._old_bytes(path))
            if recorded and before:
                bearing, was_marked = evidence.judge(state.anchor, recorded, before, marks.claim_of(note))
                return not was_marked or mark.fails_check > mark._replace(bearing=bearing).fails_check
        return False

    def _ended_recorded_state(self, memory_path: str, state: State) -> bool:
        """Tell whether the anchor was exactly as recorded before this change, or came with it."""
        anchor = state.anchor
        if memory_path in self._memories and anchor not in self._old_anchors:
            return True
        if self._unread_submodules_at(anchor.path):
            return True
        if anchor.kind == "area":
            return any(self._old_files[path] for path in self.paths_under(anchor.path))
        return any(self._was_intact_in(anchor, path) for path in self._possible_old_paths(state))

    def _possible_old_paths(self, state: State) -> list[str]:
        """Return the changed files in which the anchored code may have been.

        Code that is gone may have been moved to any of them before.
        """
        anchor = state.anchor
        is_in_place = not anchor.symbol and code.find(self._project, anchor.path)
        if state.outcome != "gone" or is_in_place or not anchor.hash:
            return self.paths_of(state)
        suffix = Path(anchor.path).suffix
        return [*self.paths_of(state), *(path for path in self.paths if path.endswith(suffix))]

    def _was_intact_in(self, anchor: Anchor, path: str) -> bool:
        """Tell whether the anchor was as recorded in this file before the change."""
        data = self._old_bytes(path)
        return data is not None and locate_anchor(anchor, data)[1]

    def caused_failure(self, memory_path: str, failure: Failure) -> bool:
        """Tell whether this change made the check fail."""
        check = failure.check
        if not check.is_wanted:
            return bool(self.new_uses(memory_path, failure))
        if self._unread_submodules_at(check.path):
            return True
        paths = [*self.paths_under(check.path), *checks.matching(self._project, check.path)]
        return self._is_new_check(memory_path, check) or any(check.text in self._old_text(path) for path in paths)

    def new_uses(self, memory_path: str, failure: Failure) -> list[tuple[str, int]]:
        """Return the files and lines where this change added unwanted text.

        A use that only moves from one file to another is not new.
        """
        check = failure.check
        if self._is_new_check(memory_path, check) or self._unread_submodules_at(check.path):
            return failure.places
        touched = {*self.paths_under(check.path), *(path for path, _ in failure.places if path in self._old_files)}
        gains = {
            path: self._new_text(path).count(check.text) - self._old_text(path).count(check.text) for path in touched
        }
        if sum(gains.values()) <= 0:
            return []
        return [(path, line) for path, line in failure.places if gains.get(path, 0) > 0]

    def _is_new_check(self, memory_path: str, check: checks.Check) -> bool:
        """Tell whether this change added the check to the memory."""
        return memory_path in self._memories and check not in self._old_checks

    def _old_bytes(self, path: str) -> bytes | None:
        """Return a changed file as it was before the change."""
        old = self._old_files.get(path)
        if old and path not in self._old_data:
            (self._old_data[path],) = git.blobs(old.repository, [old.blob])
        return self._old_data.get(path)

    def _old_text(self, path: str) -> str:
        return code.text_of(self._old_bytes(path) or b"") or ""

    def _new_text(self, path: str) -> str:
        file = code.readable(self._project, path)
        return (code.text(file) or "") if file else ""


def changes_since(store: Store, since: str, *, tracked_only: bool) -> list[CodeChange]:
    """Return the change since a revision or a date.

    An uncommitted merge has a change since `HEAD` for each of its parents. It is to blame only for what all of them
    are, since the rest came with one side.
    """
    project, vault = store.project, store.tracked.place
    merged = git.merge_heads(project)
    start = git.starting_point(project, since)
    # A vault that is a submodule has commits of its own.
    vault_start = start if vault == project else git.starting_point(vault, since)
    if merged and start and since == "HEAD":
        starts = [start, *merged]
    elif merged and start:  # The two will have parted later, if the merge brings commits of `since`.
        starts = [git.ask(project, "merge-base", git.commit_at(project, since) or start, "HEAD", *merged) or start]
    else:
        return [CodeChange(store, start, vault_start, tracked_only=tracked_only)]
    return [
        CodeChange(store, one, one if vault == project else vault_start, tracked_only=tracked_only) for one in starts
    ]


def must_be_known(project: Path, state: State, change: CodeChange | None) -> bool:
    """Tell whether `--check` fails for an anchor whose state is unknown, since a break could otherwise pass unseen.

    That is so for a given anchor whose file the change touches. With no change, it is so if the file itself is the
    obstacle, by its size or a syntax error.
    """
    anchor = state.anchor
    if state.outcome != "unknown" or anchor.is_inferred or only_applies(anchor):
        return False
    if change:
        return bool(change.paths_under(code.after_renames(project, anchor).path) or change.paths_of(state))
    return bool(code.readable(project, anchor.path) and find_spec("ast_grep_py"))


def since_for_pre_commit(memory_files: Sequence[str]) -> str | None:
    """Return the revision from which pre-commit wants a check, or None if it wants every memory checked.

    `memory_files` are those that pre-commit passed to the hook. An unchanged one is the only sign of `--all-files`.
    """
    if from_ref := os.environ.get("PRE_COMMIT_FROM_REF"):
        return from_ref
    top = Path.cwd()  # pre-commit runs its hooks there.
    head = git.commit_at(top, "HEAD")
    if not head:
        return "HEAD"
    changed = {change.path for parent in (head, *git.merge_heads(top)) for change in git.changes_since(top, parent)}
    return "HEAD" if changed.issuperset(memory_files) else None
