"""Find a project's state folder, also after the project was moved, and from each of its worktrees.

The folder is named after the project's path in the main checkout. `project.json` in it lists the project's ids: values
that stay the same when its folder moves, and that no clone can bring. The file `.marks/<id>` points from an id back to
the folder, which is how a moved project finds it. In the stored files, ids are called marks.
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
_SHARED = ("history", "captures")  # All worktrees share these, and the usage counts.


def of_worktree(shared: Path, worktree: str | None) -> Path:
    """Return one checkout's part of the state folder, or of the cache folder."""
    return shared / "worktrees" / worktree if worktree else shared


class Identity:
    """A project's state and cache folders. Making one brings them along if the project has moved.

    `shared` holds what every worktree sees. `own` holds this checkout's journal, sessions and pauses.
    """

    def __init__(self, project: Path) -> None:
        self._project = project
        self._checkout = git.checkout_around(project)
        self._registered_ids: list[str] = []
        self._home = project  # the project's path in the main checkout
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
            self._merge_worktree_state(places.state_folder(project))
        self.register()

    def register(self) -> None:
        """Record the ids by which the state folder is found after a move. Do nothing while there is no state."""
        if not os.path.isdir(self.shared):
            return
        with suppress(OSError):
            self._ensure_token()
        ids = _project_ids(self._home, self._checkout)
        if ids == self._registered_ids:
            return
        record: dict[str, Any] = {"format": 1, "path": str(self._home), "marks": ids}
        with suppress(OSError):
            stored = _read_record(self.shared / _RECORD)
            if any(stored.get(name) != value for name, value in record.items()):
                record |= {
                    "git": bool(self._checkout),
                    "origin": self._origin_name(),
                    "inode": os.stat(self._home).st_ino,
                }
                _write_pointers(self.shared, record)
                files.write(self.shared / _RECORD, json.dumps(record).encode(), durable=False)
            self._registered_ids = ids

    def _ensure_token(self) -> None:
        """Write a random token into git's folder, unless it has one. The token moves with the repository."""
        if self._checkout and not os.path.exists(self._checkout.common_folder / _TOKEN):
            files.write(self._checkout.common_folder / _TOKEN, _new_token(), durable=False)

    def _follow_move(self) -> None:
        """If the project was last seen at another path, bring its state along."""
        ids = _project_ids(self._home, self._checkout)
        if _has_any_id(self.shared, ids):
            return
        for project_id in ids:
            pointer = _read_record(self.shared.parent / ".marks" / project_id)
            if not pointer:
                continue
            old_home = Path(pointer["path"])
            old_state = self.shared.parent / Path(pointer["folder"]).name
            if old_state == self.shared or not os.path.isdir(old_state):
                continue
            there = Path(os.path.realpath(old_home))  # A link may have been left at the old path.
            if there != self._home and project_id in _project_ids(there, _checkout_of(there)):
                self._renew_token()
                return
            record = _read_record(old_state / _RECORD)
            try:
                self._move_state_here(old_state, old_home, ids)
                # By the token alone, this may be a backup. The original will then come for its state by its inode.
                if record and project_id != ids[0]:
                    _write_pointers(self.shared, record | {"path": str(self._home)})
            except PermissionError:  # A sandbox may read the state, and not rename it.
                self.shared = old_state
            return
        if self._is_new_at_this_path():
            self._set_old_state_aside()

    def _is_new_at_this_path(self) -> bool:
        """Tell whether the state for this path is another project's.

        A repository that was cloned again keeps its state.
        """
        record = _read_record(self.shared / _RECORD)
        if not record.get("marks"):
            return False
        if self._checkout and record.get("git"):
            origin = self._origin_name()
            return origin is None or record.get("origin") not in (None, origin)
        has_vault = os.path.isdir(self._home / places.VAULT_FOLDER)
        return not has_vault and os.stat(self._home).st_ino != record.get("inode")

    def _origin_name(self) -> str | None:
        """Return the remote repository's name, which is the same over SSH and HTTPS."""
        url = git.ask(self._project, "config", "remote.origin.url") if self._checkout else None
        if not url:
            return None
        last_part = re.split(r"[/:\\]", url.rstrip("/"))[-1]
        return last_part.removesuffix(".git").lower()

    def _set_old_state_aside(self) -> None:
        """Rename the state folder of a project that was at this path before.

        If that one moved, it will still find it.
        """
        record = _read_record(self.shared / _RECORD)
        if record:
            aside = self.shared.with_name(f"{self.shared.name}-{os.urandom(4).hex()}")
            self.shared.rename(aside)
            _write_pointers(aside, record)
            shutil.rmtree(places.cache_folder(self._home), ignore_errors=True)

    def _renew_token(self) -> None:
        """Give a copied repository a token of its own, so that the original's ids do not point to the copy's state."""
        if self._checkout:
            files.write(self._checkout.common_folder / _TOKEN, _new_token(), durable=False)

    def _move_state_here(self, old_state: Path, old_home: Path, ids: list[str]) -> None:
        """Move the state and the cache of the project's old path to those of its present one."""
        self._set_old_state_aside()
        if not _has_any_id(old_state, ids):  # A new clone at the old path has begun to use it.
            for name in _SHARED:
                with suppress(FileNotFoundError):
                    shutil.copytree(old_state / name, self.shared / name, dirs_exist_ok=True)
        elif os.path.isdir(self.shared):
            _merge_state(old_state, self.shared, self.shared)
        else:
            old_state.rename(self.shared)
        old_cache = places.cache_folder(old_home)
        with suppress(OSError):
            if not os.path.exists(old_home):
                old_cache.rename(places.cache_folder(self._home))
        shutil.rmtree(old_cache, ignore_errors=True)

    def _merge_worktree_state(self, old_state: Path) -> None:
        """Merge in the separate state folder that release 0.1.0 gave each worktree and submodule."""
        if self._project != self._home and os.path.isdir(old_state):
            _merge_state(old_state, self.shared, self.own)
            shutil.rmtree(places.cache_folder(self._project), ignore_errors=True)


def _checkout_of(home: Path) -> git.Checkout | None:
    """Find the repository around `home`, which may be a bare one, or a submodule's folder under `.git/modules`."""
    for folder in (home, *home.parents):
        if os.path.exists(folder / ".git"):
            return git.checkout_around(folder)
        if os.path.isfile(folder / _TOKEN):
            return git.Checkout(folder, folder, folder)
    return None


def _project_ids(home: Path, repository: git.Checkout | None) -> list[str]:
    """Compute the ids of the project at `home`: one from its folder's inode, and one from its repository's token."""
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


def _has_any_id(state: Path, ids: list[str]) -> bool:
    """Tell whether a state folder's record has any of these ids."""
    return any(project_id in ids for project_id in _read_record(state / _RECORD).get("marks", ()))


def _write_pointers(state: Path, record: dict[str, Any]) -> None:
    """Make each of the record's ids point to this state folder."""
    pointer = json.dumps({"path": record["path"], "folder": state.name, "marks": []}).encode()
    for project_id in record["marks"]:
        files.write(state.parent / ".marks" / project_id, pointer, durable=False)


def _read_record(path: Path) -> dict[str, Any]:
    """Read a record or a pointer. Return an empty dict if it is absent or damaged."""
    with suppress(OSError, ValueError):
        value = json.loads(path.read_bytes())
        if isinstance(value, dict) and isinstance(value.get("path"), str) and isinstance(value.get("marks"), list):
            return value
    return {}


def _merge_state(source: Path, shared: Path, own: Path) -> None:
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
