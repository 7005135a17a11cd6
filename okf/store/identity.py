"""Which state folder is a project's, also after the project was moved, and from each of its worktrees.

The folder is named after the project's path in the main checkout. `project.json` in it lists the project's marks:
values that stay the same when its folder moves, and that no clone can bring. `.marks/<mark>` leads from a mark back
to the folder, which is how a moved project finds it.
"""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from okf.debug import suppress
from okf.store import files, git, places

_TOKEN = "okf-id"  # a file in git's folder
_RECORD = "project.json"
_SHARED = ("history", "captures")  # by all worktrees, as are the usage counts


def of_worktree(shared: Path, worktree: str | None) -> Path:
    """One checkout's part of the state folder, or of the cache folder."""
    return shared / "worktrees" / worktree if worktree else shared


class Identity:
    """`shared` holds what every worktree sees. `own` holds this checkout's journal, sessions and pauses."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._checkout = git.checkout_around(project)
        self._registered: list[str] = []
        self._home = project
        self.worktree = self._checkout.worktree if self._checkout else None
        if self._checkout:
            self._home = self._checkout.main / project.relative_to(self._checkout.top)
        self.shared = places.state_folder(self._home)
        with suppress(OSError):
            self._follow_move()
        self.own = of_worktree(self.shared, self.worktree)
        self.shared_cache = places.cache_folder(self._home)
        self.cache = of_worktree(self.shared_cache, self.worktree)
        with suppress(OSError):
            self._take_over(places.state_folder(project))
        self.register()

    def register(self) -> None:
        """Leave the marks by which the state folder is found again. With no state, there is nothing to find."""
        if not os.path.isdir(self.shared):
            return
        with suppress(OSError):
            self._ensure_token()
        marks = _marks(self._home, self._checkout)
        if marks == self._registered:
            return
        record: dict[str, Any] = {"format": 1, "path": str(self._home), "marks": marks}
        with suppress(OSError):
            stored = _load(self.shared / _RECORD)
            if any(stored.get(name) != value for name, value in record.items()):
                record |= {"git": bool(self._checkout), "origin": self._origin(), "inode": os.stat(self._home).st_ino}
                _point(self.shared, record)
                files.write(self.shared / _RECORD, json.dumps(record).encode(), durable=False)
            self._registered = marks

    def _ensure_token(self) -> None:
        if self._checkout and not os.path.exists(self._checkout.common_folder / _TOKEN):
            files.write(self._checkout.common_folder / _TOKEN, _new_token(), durable=False)

    def _follow_move(self) -> None:
        """If the project was last seen at another path, bring its state along."""
        marks = _marks(self._home, self._checkout)
        if _owns(self.shared, marks):
            return
        for mark in marks:
            pointer = _load(self.shared.parent / ".marks" / mark)
            if not pointer:
                continue
            old_home = Path(pointer["path"])
            old_state = self.shared.parent / Path(pointer["folder"]).name
            if old_state == self.shared or not os.path.isdir(old_state):
                continue
            there = Path(os.path.realpath(old_home))  # A link may have been left at the old path.
            if there != self._home and mark in _marks(there, _checkout_of(there)):
                self._become_distinct()
                return
            record = _load(old_state / _RECORD)
            try:
                self._bring(old_state, old_home, marks)
                # By the token alone, this may be a backup. The original will then come for its state by its inode.
                if record and mark != marks[0]:
                    _point(self.shared, record | {"path": str(self._home)})
            except PermissionError:  # A sandbox may read the state, and not rename it.
                self.shared = old_state
            return
        if self._is_new_at_this_path():
            self._set_aside()

    def _is_new_at_this_path(self) -> bool:
        """Whether the state here is another project's. A repository that was cloned again keeps its state."""
        record = _load(self.shared / _RECORD)
        if not record.get("marks"):
            return False
        if self._checkout and record.get("git"):
            origin = self._origin()
            return origin is None or record.get("origin") not in (None, origin)
        has_vault = os.path.isdir(self._home / places.VAULT_FOLDER)
        return not has_vault and os.stat(self._home).st_ino != record.get("inode")

    def _origin(self) -> str | None:
        """The remote repository's name, which is the same over SSH and HTTPS."""
        url = git.ask(self._project, "config", "remote.origin.url") if self._checkout else None
        if not url:
            return None
        last_part = re.split(r"[/:\\]", url.rstrip("/"))[-1]
        return last_part.removesuffix(".git").lower()

    def _set_aside(self) -> None:
        """Another project was at this path before. It may have moved, and will then look for its state."""
        record = _load(self.shared / _RECORD)
        if record:
            aside = self.shared.with_name(f"{self.shared.name}-{os.urandom(4).hex()}")
            self.shared.rename(aside)
            _point(aside, record)
            shutil.rmtree(places.cache_folder(self._home), ignore_errors=True)

    def _become_distinct(self) -> None:
        """The project is still at its old path too, so this is a copy. It must not lead the original's marks here."""
        if self._checkout:
            files.write(self._checkout.common_folder / _TOKEN, _new_token(), durable=False)

    def _bring(self, old_state: Path, old_home: Path, marks: list[str]) -> None:
        self._set_aside()
        if not _owns(old_state, marks):  # A new clone at the old path has begun to use it.
            for name in _SHARED:
                with suppress(FileNotFoundError):
                    shutil.copytree(old_state / name, self.shared / name, dirs_exist_ok=True)
        elif os.path.isdir(self.shared):
            _merge(old_state, self.shared, self.shared)
        else:
            old_state.rename(self.shared)
        old_cache = places.cache_folder(old_home)
        with suppress(OSError):
            if not os.path.exists(old_home):
                old_cache.rename(places.cache_folder(self._home))
        shutil.rmtree(old_cache, ignore_errors=True)

    def _take_over(self, old_state: Path) -> None:
        """Release 0.1.0 gave each worktree and submodule a state folder of its own, named after its path."""
        if self._project != self._home and os.path.isdir(old_state):
            _merge(old_state, self.shared, self.own)
            shutil.rmtree(places.cache_folder(self._project), ignore_errors=True)


def _checkout_of(home: Path) -> git.Checkout | None:
    """`home` may be in a bare repository, or in a submodule's folder under `.git/modules`."""
    for folder in (home, *home.parents):
        if os.path.exists(folder / ".git"):
            return git.checkout_around(folder)
        if os.path.isfile(folder / _TOKEN):
            return git.Checkout(folder, folder, folder)
    return None


def _marks(home: Path, repository: git.Checkout | None) -> list[str]:
    facts = []
    if repository:
        with suppress(OSError):
            token, _ = files.read(repository.common_folder / _TOKEN)
            if re.fullmatch(rb"[0-9a-f]{32}\s*", token):
                facts.append(token.strip() + os.fsencode(home.relative_to(repository.main).as_posix()))
    # For a project outside git, or a folder renamed within it. An inode's number alone is soon used again.
    with suppress(OSError):
        made = os.stat(home / places.VAULT_FOLDER / ".gitignore").st_mtime_ns
        facts.append(f"{os.stat(home).st_ino} {made}".encode())
    # The inode comes first, since it tells an original from its copy.
    return [hashlib.sha256(fact).hexdigest()[:32] for fact in reversed(facts)]


def _new_token() -> bytes:
    return os.urandom(16).hex().encode() + b"\n"


def _owns(state: Path, marks: list[str]) -> bool:
    return any(mark in marks for mark in _load(state / _RECORD).get("marks", ()))


def _point(state: Path, record: dict[str, Any]) -> None:
    """Make each of the record's marks lead to this state folder."""
    pointer = json.dumps({"path": record["path"], "folder": state.name, "marks": []}).encode()
    for mark in record["marks"]:
        files.write(state.parent / ".marks" / mark, pointer, durable=False)


def _load(path: Path) -> dict[str, Any]:
    """A record or a pointer; nothing if it is absent or damaged."""
    with suppress(OSError, ValueError):
        value = json.loads(path.read_bytes())
        if isinstance(value, dict) and isinstance(value.get("path"), str) and isinstance(value.get("marks"), list):
            return value
    return {}


def _merge(source: Path, shared: Path, own: Path) -> None:
    """Move one state folder into another. It can be run again if it is interrupted."""
    from okf.store.usage import Usage

    files.make_private_folder(own)
    Usage(shared).absorb(source)
    for path in sorted(source.rglob("*")):
        relative = path.relative_to(source)
        target = (shared if relative.parts[0] in _SHARED else own) / relative
        if path.is_file() and relative.name != _RECORD and not target.exists():
            files.make_private_folder(target.parent)
            files.replace(path, target)
    shutil.rmtree(source)
