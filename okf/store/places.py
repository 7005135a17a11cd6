"""Find the project's folder, and the user's folders for state, caches and config.

`find_project` is the one routine that searches for a project. `resolve_project` first takes a root that the user named.
"""

import hashlib
import os
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from okf import call
from okf.errors import InvalidInput, StorageError

VAULT_FOLDER = ".memory"


def find_project(start: Path | None = None, *, fallback: Path | None = None) -> Path:
    """Return the project around `start`, which is by default the working directory.

    Where `start` is in no project, return the project around `fallback`, or without a fallback `start` itself. The home
    folder and the root of the file system never count as projects.
    """
    try:
        start = (start or Path.cwd()).resolve()
    except OSError:
        if fallback:
            return find_project(fallback)
        raise InvalidInput("The working directory is gone. Change to the project's folder.") from None
    too_wide = {Path(os.path.expanduser("~")).resolve(), Path(start.anchor)}
    above = list(takewhile(lambda folder: folder not in too_wide, (start, *start.parents)))
    for folder in above:
        if is_project(folder):
            return folder
    for folder in above:  # An empty `.git` counts only if there is nothing better above it.
        if os.path.exists(folder / ".git"):
            return folder
    if fallback:
        return find_project(fallback)
    if start in too_wide:
        options = "--root or project_root" if call.is_offered("project_root") else "--root"
        raise InvalidInput(f"{start} is not a project. Work in a project's folder, or name one with {options}.")
    return start


def client_project(start: Path | None = None) -> Path:
    """Call `find_project` with the folder in which the client was started as the fallback."""
    started = os.environ.get("CLAUDE_PROJECT_DIR", "")
    return find_project(start, fallback=Path(started) if os.path.isdir(started) else None)


def is_project(folder: Path) -> bool:
    """Tell whether a folder has a `.memory`, or is the top of a git checkout.

    An empty `.git` does not count: Codex's sandbox mounts one in whatever folder Codex was started in.
    """
    git = folder / ".git"
    if os.path.lexists(folder / VAULT_FOLDER) or os.path.exists(git / "HEAD"):
        return True
    return os.path.isfile(git) and os.path.getsize(git) > 0  # In a worktree or a submodule, `.git` is a file.


def resolve_project(root: str | os.PathLike[str] | None, *, anywhere: bool = False) -> Path:
    """Return the folder that `root` names, else `OKF_ROOT`, else the project around the working directory.

    With `anywhere`, a working directory that can be no project is accepted too, since work on another vault needs none.
    """
    named = os.fspath(root or os.environ.get("OKF_ROOT", ""))
    if not named:
        try:
            return client_project()
        except InvalidInput:
            if anywhere:
                return Path.cwd()
            raise
    if "\0" in named:
        raise InvalidInput("The project root holds a NUL character. Give the folder's path.")
    path = Path(os.path.realpath(os.path.expanduser(named)))
    if "${" in named and not os.path.isdir(path):
        raise InvalidInput(f"The project root {named!r} holds an unexpanded variable. Give the real path.")
    if os.path.exists(path) and not os.path.isdir(path):
        raise InvalidInput(f"The project root {path} is a file. Give the project's folder.")
    return path.parent if path.name == VAULT_FOLDER else path


@lru_cache(maxsize=16)
def _plain_vault_folder(project: Path) -> Path:
    """Return `project / ".memory"` from a cache.

    Every read needs it, and joining a `Path` takes longer than the read.
    """
    return project / VAULT_FOLDER


def vault_folder(project: Path) -> Path:
    """Return the project's `.memory`. Refuse a link, unless it leads to an ordinary folder of the same project."""
    folder = _plain_vault_folder(project)
    if not os.path.islink(folder):
        return folder
    target = Path(os.path.realpath(folder))
    if project not in target.parents or any(part[0] == "." for part in target.relative_to(project).parts):
        raise StorageError(f"{folder} is a symlink out of the project's files. Make it a real folder.")
    return target


def is_writable(folder: Path) -> bool:
    """Tell whether a folder can be written in, or can be made."""
    nearest = next(above for above in (folder, *folder.parents) if os.path.exists(above))
    return os.access(nearest, os.W_OK)


def _user_folder(variable: str, kind: str) -> Path:
    """Return the path in an environment variable, or else the system's folder for okf's files of this kind."""
    named = os.environ.get(variable)
    if named:
        return Path(os.path.abspath(os.path.expanduser(named)))
    import platformdirs

    return Path(getattr(platformdirs, f"user_{kind}_dir")("okf", appauthor=False))


def _folder_name(project: Path) -> str:
    """Return the name of a project's state folder and cache folder: its own name, and a hash of its path."""
    return f"{project.name[:40]}-{hashlib.sha256(os.fsencode(project)).hexdigest()[:16]}"


def state_folder(project: Path) -> Path:
    """Return the folder for what cannot be rebuilt but does not belong in git.

    `store.identity` knows which path to pass for a worktree or a project that has moved.
    """
    return _user_folder("OKF_STATE_DIR", "state") / _folder_name(project)


def cache_folder(project: Path | None) -> Path:
    """Return the folder for what can be deleted at any time: one project's, or with None the shared one."""
    return _user_folder("OKF_CACHE_DIR", "cache") / (_folder_name(project) if project else "shared")


def personal_folder() -> Path:
    """Return the folder of the personal vault, unless the config gives that vault another path."""
    return _user_folder("OKF_DATA_DIR", "data") / "personal"


def config_file() -> Path:
    """Return the path of the user's config file, which `OKF_CONFIG` can name."""
    named = _user_folder("OKF_CONFIG", "config")
    return named if os.environ.get("OKF_CONFIG") else named / "config.toml"
