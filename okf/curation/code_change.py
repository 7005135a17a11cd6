"""Decide which drifted anchors and failed checks the change since a commit is to blame for."""

from pathlib import Path

from okf.anchors import checks, code
from okf.anchors.checks import Failure
from okf.anchors.history import locate_anchor
from okf.anchors.states import State
from okf.format import anchors
from okf.format.anchors import Anchor
from okf.format.document import Document
from okf.store import git, places
from okf.store.keys import is_memory
from okf.store.store import Store


def only_applies(anchor: Anchor) -> bool:
    """Tell whether an anchor only says where a memory applies, so that no edit of a file makes it drift."""
    return anchor.kind == "area" or (anchor.kind == "file" and anchor.is_inferred)


class CodeChange:
    """The difference between a commit and the project's files as they are now."""

    def __init__(self, store: Store, since: str, *, tracked_only: bool) -> None:
        self._project = store.project
        start = git.starting_point(store.project, since)
        self._old_blobs = _old_blobs_by_path(store.project, start)
        if not tracked_only:
            self._old_blobs = dict.fromkeys(git.untracked_files(store.project)) | self._old_blobs
        self._old_data: dict[str, bytes | None] = {}
        self.paths = [path for path in self._old_blobs if f"/{places.VAULT_FOLDER}/" not in f"/{path}"]
        differing = store.tracked.differing(git.starting_point(store.tracked.place, since))
        self._memories = {path: blob for path, blob in differing.items() if is_memory(path)}
        self.added = sorted(path for path, blob in self._memories.items() if not blob)
        # Those of all the memories that differ, since a memory that was moved has another path.
        old = [Document.parse(data).fields for data in store.tracked.read(list(filter(None, self._memories.values())))]
        self._old_anchors = {anchor for fields in old for anchor in anchors.of(fields)}
        self._old_checks = {check for fields in old for check in checks.of(fields)}

    def paths_under(self, pattern: str) -> list[str]:
        """Return the changed files that a path, a folder or a glob covers."""
        if not anchors.is_glob(pattern) and not pattern.endswith("/"):
            return [pattern] if pattern in self._old_blobs else []
        return [path for path in self.paths if anchors.covers(pattern, path)]

    def paths_of(self, state: State) -> list[str]:
        """Return the changed files that an anchor is in, by its recorded path or else by its present one."""
        return self.paths_under(state.anchor.path) or (self.paths_under(state.now.path) if state.now else [])

    def caused_drift(self, memory_path: str, state: State) -> bool:
        """Tell whether this change made the anchor drift. It did not if the anchor had drifted before."""
        anchor = state.anchor
        if memory_path in self._memories and anchor not in self._old_anchors:
            return True
        if only_applies(anchor):
            return any(self._old_blobs[path] for path in self.paths_under(anchor.path))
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
        paths = [*self.paths_under(check.path), *checks.matching(self._project, check.path)]
        return self._is_new_check(memory_path, check) or any(check.text in self._old_text(path) for path in paths)

    def new_uses(self, memory_path: str, failure: Failure) -> list[tuple[str, int]]:
        """Return the files and lines where this change added unwanted text.

        A use that only moves from one file to another is not new.
        """
        check = failure.check
        if self._is_new_check(memory_path, check):
            return failure.places
        touched = {*self.paths_under(check.path), *(path for path, _ in failure.places if path in self._old_blobs)}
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
        blob = self._old_blobs.get(path)
        if blob and path not in self._old_data:
            (self._old_data[path],) = git.blobs(self._project, [blob])
        return self._old_data.get(path)

    def _old_text(self, path: str) -> str:
        return code.text_of(self._old_bytes(path) or b"") or ""

    def _new_text(self, path: str) -> str:
        file = code.readable(self._project, path)
        return (code.text(file) or "") if file else ""


def _old_blobs_by_path(project: Path, commit: str | None) -> dict[str, str | None]:
    """Map each tracked file that differs from the commit's to the commit's blob, if it has one."""
    if not commit:
        return dict.fromkeys(git.tracked_files(project))
    return {change.path: change.old_blob for change in git.changes_since(project, commit)}
