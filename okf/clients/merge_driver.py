"""Register the merge driver with git."""

import shlex
import sys
from pathlib import Path

from okf.clients.edits import Edits, with_block, without_block
from okf.errors import StorageError
from okf.format import ownership
from okf.reports import Edit
from okf.store import git, private
from okf.store.store import GITIGNORE, Store

_MARKERS = "# okf:begin", "# okf:end"
_SETTING = "merge.okf.driver"
# The driver exits with 0, or with 10 for a conflict. After anything else, git's own merge takes over: that Python
# may be gone, lack okf, or be killed.
_AFTER_PYTHON = (
    " -P -m okf merge-driver %O %A %B %P %L; "
    "case $? in 0) exit 0;; 10) exit 1;; esac; "
    "git merge-file --marker-size=%L -L current -L base -L other %A %O %B || exit 1"
)


def is_registered(store: Store) -> bool | None:
    """Tell whether git merges memories with okf. Return None outside a repository.

    An earlier release's command does not count, since it can drop their side.
    """
    place = store.tracked.place
    if not git.is_repository(place):
        return None
    attribute = git.ask(place, "check-attr", "merge", "--", f"{store.tracked.prefix}default/a.md") or ""
    command = git.ask(place, "config", _SETTING) or ""
    return attribute.endswith(": okf") and command.endswith(_AFTER_PYTHON)


def _command() -> str:
    """Build the driver's command. It lives in `.git/config`, so it may name this Python."""
    return shlex.quote(Path(sys.executable).as_posix()) + _AFTER_PYTHON


def add_to_files(edits: Edits) -> None:
    """Plan the vault's `.gitattributes` and `.gitignore`."""
    edits.change(".memory/.gitattributes", lambda text: with_block(text, "*.md merge=okf", *_MARKERS))
    edits.change(".memory/.gitignore", lambda text: text or GITIGNORE.decode())


def remove_from_files(edits: Edits) -> None:
    """Plan the removal of okf's blocks from the vault's `.gitattributes` and `.gitignore`."""
    for name in (".memory/.gitattributes", ".memory/.gitignore"):
        edits.change(name, lambda text: without_block(text, *_MARKERS))


def register(store: Store, *, dry_run: bool) -> Edit:
    if _registered_command(store) == _command():
        return Edit(".git/config", "unchanged")
    return _configure(store, _SETTING, _command(), dry_run=dry_run)


def unregister(store: Store, *, dry_run: bool) -> Edit:
    if _registered_command(store) is None:
        return Edit(".git/config", "unchanged")
    return _configure(store, "--remove-section", "merge.okf", dry_run=dry_run)


def _registered_command(store: Store) -> str | None:
    return git.ask(store.tracked.place, "config", "--local", _SETTING)


def _configure(store: Store, *arguments: str, dry_run: bool) -> Edit:
    """Run `git config --local` with these arguments, unless this is a dry run."""
    if not dry_run and git.ask(store.tracked.place, "config", "--local", *arguments) is None:
        raise StorageError("Cannot change .git/config. Check its permissions, and try again.")
    return Edit(".git/config", "updated")


def untrack_work_state(store: Store, *, dry_run: bool) -> list[Edit]:
    """Take work state and private memories out of git's index. Ignoring a file does nothing while git tracks it."""
    place = store.tracked.place
    hidden = {path for path in store.scan().files if private.is_local(path, store.read_exact(path))}
    staged = (blob.path for blob in store.tracked.staged())
    paths = [store.tracked.prefix + path for path in staged if path in hidden or ownership.is_work_path(path)]
    if hidden and not dry_run:
        with store.locked():
            private.hide(store.folder, hidden)
    if paths and not dry_run:
        git.run(place, "update-index", "--force-remove", "-z", "--stdin", given=git.join(paths))
    return [Edit((place / path).relative_to(store.project).as_posix(), "untracked") for path in paths]
