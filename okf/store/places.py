"""Where things live: the project, and the user's own folders."""

import hashlib
import os
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from okf.debug import suppress
from okf.errors import InvalidInput, StorageError

VAULT_FOLDER = ".memory"


def find_project(start: Path | None = None) -> Path:
    """Walk up to the nearest `.memory` or git root; failing that, use `start` itself."""
    try:
        start = (start or Path.cwd()).resolve()
    except OSError:
        raise InvalidInput("The working directory is gone. Change to the project's folder.") from None
    too_wide = {Path(os.path.expanduser("~")).resolve(), Path(start.anchor)}
    above = list(takewhile(lambda folder: folder not in too_wide, (start, *start.parents)))
    for folder in above:
        if is_project(folder):
            return folder
    for folder in above:
        if os.path.exists(folder / ".git"):
            return folder
    if start in too_wide:
        raise InvalidInput(
            f"{start} is not a project. Work in a project's folder, or name one with --root or project_root."
        )
    return start


def is_project(folder: Path) -> bool:
    """An empty `.git` is no sign of one: Codex's sandbox mounts it in whatever folder Codex was started."""
    git = folder / ".git"
    return os.path.lexists(folder / VAULT_FOLDER) or os.path.exists(git / "HEAD") or _has_bytes(git)


def _has_bytes(path: Path) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) > 0


def resolve_project(root: str | os.PathLike[str] | None, *, anywhere: bool = False) -> Path:
    """The folder that `root` names, else `OKF_ROOT`, else the project around the working directory.

    `anywhere` is for work on another vault, which needs no project.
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


def client_project(start: Path | None = None) -> Path:
    """The project around `start`; where that is in none, the one that Claude Code names."""
    named = os.environ.get("CLAUDE_PROJECT_DIR")
    if not named or not os.path.isdir(named):
        return find_project(start)
    with suppress(InvalidInput):
        found = find_project(start)
        if any(os.path.lexists(found / sign) for sign in (VAULT_FOLDER, ".git")):
            return found
    return find_project(Path(named))


@lru_cache(maxsize=16)
def _plain_vault_folder(project: Path) -> Path:
    """Every read asks for it, and joining a `Path` takes longer than the read."""
    return project / VAULT_FOLDER


def vault_folder(project: Path) -> Path:
    """The project's `.memory`, which may be a link only to an ordinary folder of the same project."""
    folder = _plain_vault_folder(project)
    if not os.path.islink(folder):
        return folder
    target = Path(os.path.realpath(folder))
    if project not in target.parents or any(part[0] == "." for part in target.relative_to(project).parts):
        raise StorageError(f"{folder} is a symlink out of the project's files. Make it a real folder.")
    return target


def is_writable(folder: Path) -> bool:
    """Whether a folder can be written in, or be made."""
    nearest = next(above for above in (folder, *folder.parents) if os.path.exists(above))
    return os.access(nearest, os.W_OK)


def _user_folder(variable: str, kind: str) -> Path:
    named = os.environ.get(variable)
    if named:
        return Path(os.path.abspath(os.path.expanduser(named)))
    import platformdirs

    return Path(getattr(platformdirs, f"user_{kind}_dir")("okf", appauthor=False))


def _folder_name(project: Path) -> str:
    return f"{project.name[:40]}-{hashlib.sha256(os.fsencode(project)).hexdigest()[:16]}"


def state_folder(project: Path) -> Path:
    """Holds what cannot be rebuilt but does not belong in git. `store.identity` knows which path to ask with."""
    return _user_folder("OKF_STATE_DIR", "state") / _folder_name(project)


def cache_folder(project: Path | None) -> Path:
    """Holds what can be deleted at any time: for one project, or for all of them."""
    return _user_folder("OKF_CACHE_DIR", "cache") / (_folder_name(project) if project else "shared")


def personal_folder() -> Path:
    """Holds the personal vault, unless the config gives it another path."""
    return _user_folder("OKF_DATA_DIR", "data") / "personal"


def config_file() -> Path:
    named = _user_folder("OKF_CONFIG", "config")
    return named if os.environ.get("OKF_CONFIG") else named / "config.toml"
