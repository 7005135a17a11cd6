"""The change between a commit and the project's files as they are: what it is to blame for, and what it touches."""

from pathlib import Path

from okf.anchors import checks, code
from okf.anchors.checks import Failure
from okf.anchors.states import State
from okf.features.drift import history
from okf.format import anchors
from okf.format.anchors import Anchor
from okf.format.document import Document
from okf.store import git, places
from okf.store.keys import is_memory
from okf.store.store import Store


class CodeChange:
    def __init__(self, store: Store, since: str, *, tracked_only: bool) -> None:
        self._project = store.project
        start = git.starting_point(store.project, since)
        self._old_blobs = _differing(store.project, start)
        if not tracked_only:
            untracked = git.split(git.run(store.project, "ls-files", "-z", "--others", "--exclude-standard"))
            self._old_blobs = dict.fromkeys(untracked) | self._old_blobs
        self._old_data: dict[str, bytes | None] = {}
        self.paths = [path for path in self._old_blobs if f"/{places.VAULT_FOLDER}/" not in f"/{path}"]
        differing = store.tracked.differing(git.starting_point(store.tracked.place, since))
        self._memories = {path: blob for path, blob in differing.items() if is_memory(path)}
        self.added = sorted(path for path, blob in self._memories.items() if not blob)
        # Those of all the memories that differ, since a memory that was moved has another path.
        old = [Document.parse(data).fields for data in store.tracked.read(list(filter(None, self._memories.values())))]
        self._old_anchors = {anchor for fields in old for anchor in anchors.of(fields)}
        self._old_checks = {check for fields in old for check in checks.of(fields)}

    def within(self, pattern: str) -> list[str]:
        if not anchors.is_glob(pattern) and not pattern.endswith("/"):
            return [pattern] if pattern in self._old_blobs else []
        return [path for path in self.paths if anchors.covers(pattern, path)]

    def touches(self, state: State) -> list[str]:
        return self.within(state.anchor.path) or (self.within(state.now.path) if state.now else [])

    def caused_drift(self, memory_path: str, state: State) -> bool:
        """Not if the anchor had drifted before it."""
        anchor = state.anchor
        if memory_path in self._memories and anchor not in self._old_anchors:
            return True
        if anchor.kind == "area":
            return any(self._old_blobs[path] for path in self.within(anchor.path))
        return any(self._held_in(anchor, path) for path in self._earlier_homes(state))

    def _earlier_homes(self, state: State) -> list[str]:
        """What is gone may have been moved to any file that this change touches."""
        anchor = state.anchor
        is_in_place = not anchor.symbol and code.find(self._project, anchor.path)
        if state.outcome != "gone" or is_in_place or not anchor.hash:
            return self.touches(state)
        suffix = Path(anchor.path).suffix
        return [*self.touches(state), *(path for path in self.paths if path.endswith(suffix))]

    def _held_in(self, anchor: Anchor, path: str) -> bool:
        data = self._old(path)
        return data is not None and history.locate(anchor, data)[1]

    def caused_failure(self, memory_path: str, failure: Failure) -> bool:
        check = failure.check
        if not check.is_wanted:
            return bool(self.new_uses(memory_path, failure))
        paths = [*self.within(check.path), *checks.matching(self._project, check.path)]
        return self._is_new(memory_path, check) or any(check.text in self._old_text(path) for path in paths)

    def new_uses(self, memory_path: str, failure: Failure) -> list[tuple[str, int]]:
        """Where it added unwanted text. A use that only moves from one file to another is not new."""
        check = failure.check
        if self._is_new(memory_path, check):
            return failure.places
        touched = {*self.within(check.path), *(path for path, _ in failure.places if path in self._old_blobs)}
        gains = {
            path: self._new_text(path).count(check.text) - self._old_text(path).count(check.text) for path in touched
        }
        if sum(gains.values()) <= 0:
            return []
        return [(path, line) for path, line in failure.places if gains.get(path, 0) > 0]

    def _is_new(self, memory_path: str, check: checks.Check) -> bool:
        return memory_path in self._memories and check not in self._old_checks

    def _old(self, path: str) -> bytes | None:
        blob = self._old_blobs.get(path)
        if blob and path not in self._old_data:
            (self._old_data[path],) = git.blobs(self._project, [blob])
        return self._old_data.get(path)

    def _old_text(self, path: str) -> str:
        return code.text_of(self._old(path) or b"") or ""

    def _new_text(self, path: str) -> str:
        file = code.readable(self._project, path)
        return (code.text(file) or "") if file else ""


def _differing(project: Path, commit: str | None) -> dict[str, str | None]:
    """Each tracked file that differs from the commit's, with the commit's blob if it has one."""
    if not commit:
        return dict.fromkeys(git.split(git.run(project, "ls-files", "-z", "--cached")))
    # Not `diff-index`, which lists a file that was only touched.
    options = ("--raw", "-z", "--no-renames", "--no-abbrev", "--relative", "--no-ext-diff")
    rows = git.split(git.run(project, "-c", "diff.autoRefreshIndex=true", "diff", *options, commit, "--"))
    blobs = [head.split()[2] for head in rows[::2]]
    return {path: blob if blob.strip("0") else None for path, blob in zip(rows[1::2], blobs, strict=True)}
