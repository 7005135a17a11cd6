"""Spare a check on very many files from reading them all again.

After one full reading, a file can have the check's text only if it had it then, or has changed since. Git tells which
have changed in a small part of the time.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from okf import call
from okf.anchors import code
from okf.anchors.outline import digest
from okf.debug import suppress
from okf.store import files, git, places

MANY = 2_000  # files. Reading fewer takes no longer than asking git.


class Shortlist(NamedTuple):
    """What need be read of a check's files."""

    paths: list[str]  # that may have the text. Some may not match the pattern, or may be gone.
    examples: list[str]  # of all the files that match


def load(project: Path, pattern: str, text: str) -> Shortlist | None:
    """List the only files that may have a text, or return None if all that match the pattern must be read."""
    saved = files.load_cache(_cache_file(project, pattern, text), _from_json)
    if not saved:
        return None
    commit, examples, paths = saved
    is_in_place = all(code.find(project, path) for path in examples)  # Otherwise the folder may have been renamed.
    changed = _changed_since(project, commit) if is_in_place else None
    return Shortlist(sorted({*paths, *changed}), examples) if changed is not None and len(changed) < MANY else None


def snapshot(project: Path) -> tuple[str, list[str]] | None:
    """Return the last commit, and the files that differ from it. Take this before reading the files."""
    commit = call.remembered(("head", project), lambda: git.ask(project, "rev-parse", "--verify", "--quiet", "HEAD"))
    changed = _changed_since(project, commit) if commit else None
    return (commit, changed) if commit and changed is not None else None


def save(
    project: Path,
    pattern: str,
    text: str,
    taken: tuple[str, list[str]],
    *,
    examples: list[str],
    with_text: Collection[str],
) -> None:
    """Save the result of a full reading. A file that differed stays listed, since it may be changed back."""
    commit, changed = taken
    files.save_cache(_cache_file(project, pattern, text), [commit, examples, sorted({*with_text, *changed})])


def _changed_since(project: Path, commit: str) -> list[str] | None:
    """List the files that may differ from a commit's, untracked ones too. Return None if git cannot tell."""

    def ask() -> list[str] | None:
        with suppress(git.Failed, git.NoRepository):
            tracked = git.split(git.run(project, "diff-index", "-z", "--name-only", "--relative", commit, "--"))
            return [path for path in (*tracked, *git.untracked_files(project)) if not code.is_in_vault(path)]
        return None

    return call.remembered(("changed since", project, commit), ask)


def _cache_file(project: Path, pattern: str, text: str) -> Path:
    name = digest(repr([str(project), pattern, text])).removeprefix("sha256:")
    return places.cache_folder(None) / "shortlists-1" / f"{name}.json"


def _from_json(saved: Any) -> tuple[str, list[str], list[str]]:
    commit, examples, paths = saved
    return str(commit), list(examples), list(paths)
