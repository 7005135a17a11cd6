"""Which vault a call means. Each open vault is watched, and answers its hooks."""

import os
import threading
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from okf.errors import InvalidInput
from okf.hooks.listener import listening
from okf.store import git, places
from okf.vault import Vault

_MAX_OPEN = 8


class _Watched:
    """Watching starts in the background, since importing the search engine would hold up a first reply."""

    def __init__(self, root: Path, *, read_only: bool) -> None:
        self.vault = Vault(root, read_only=read_only)
        self.vault._watch_from_first_use()
        self._stack = ExitStack()
        self._stack.callback(self.vault.close)
        self._starting = threading.Thread(target=self._start, daemon=True)
        self._starting.start()

    def _start(self) -> None:
        self._stack.enter_context(self.vault.watch())
        self._stack.enter_context(listening(self.vault))

    def close(self) -> None:
        self._starting.join()
        self._stack.close()


class Projects:
    def __init__(self, bound: str | None, *, read_only: bool) -> None:
        self._read_only = read_only
        self.bound = _existing(places.resolve_project(bound)) if bound else None
        self.last_folder: Path | None = None  # where the client was at its last call
        self._open: dict[Path, _Watched] = {}  # the least recently used first
        self._lock = threading.Lock()

    @cached_property
    def default(self) -> Path:
        return self.bound or places.resolve_project(None)

    def has_other_checkouts(self) -> bool:
        """Whether the client may have gone into another one."""
        try:
            return not self.bound and git.has_other_checkouts(self.default)
        except InvalidInput:
            return False

    def choose(self, named: str | None, folder: Path | None) -> tuple[Path, list[str]]:
        """The project for a call that `named` one or not, from a client that is in `folder`; and any warning."""
        self.last_folder = folder
        if not named or (self.bound and named == "."):
            moved = git.same_project_in(folder, self.default) if folder else None
            return moved or self.default, []
        given = places.resolve_project(named)
        if not os.path.isabs(os.path.expanduser(named)):
            raise InvalidInput(f"project_root {named!r} is not an absolute path. Give one, or leave it out.")
        root = self._project_around(given)
        if self.bound and root != self.bound:
            raise InvalidInput(f"This server is bound to {self.bound}. Leave project_root out.")
        if _existing(given) == root:
            return root, []
        return root, [f"project_root is inside the project {root}, whose memory was used."]

    def _project_around(self, folder: Path) -> Path:
        if folder != self.bound:
            with suppress(InvalidInput):
                return places.find_project(folder)
        return folder

    def vault(self, root: Path) -> Vault:
        oldest = None
        with self._lock:
            watched = self._open.pop(root, None) or _Watched(root, read_only=self._read_only)
            self._open[root] = watched
            if len(self._open) > _MAX_OPEN:
                oldest = self._open.pop(next(iter(self._open)))
        if oldest:
            oldest.close()
        return watched.vault

    def close(self) -> None:
        for watched in self._open.values():
            watched.close()


def _existing(root: Path) -> Path:
    if not os.path.isdir(root):
        raise InvalidInput(f"The project root {root} does not exist. Give an existing folder.")
    return root
