"""Questions put to git. okf never commits or pushes."""

import getpass
import io
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from okf.errors import InvalidInput, StorageError

# A clone can hold a bare repository whose config names programs to run.
_GUARDS = [
    word
    for setting in ("safe.bareRepository=explicit", "core.fsmonitor=false", "log.showSignature=false")
    for word in ("-c", setting)
]


class Commit(NamedTuple):
    name: str
    time: datetime
    author: str
    subject: str


class Head(NamedTuple):
    branch: str | None
    commit: str | None


def _run(project: Path, arguments: Sequence[str], given: bytes = b"") -> bytes | None:
    command = ["git", "--literal-pathspecs", "--no-optional-locks", *_GUARDS, "-C", str(project), *arguments]
    try:
        return subprocess.run(command, input=given, capture_output=True, timeout=60, check=True).stdout
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def ask(project: Path, *arguments: str) -> str | None:
    """Git's answer, or None where git is absent or fails."""
    answer = _run(project, arguments)
    return None if answer is None else answer.decode(errors="replace").strip()


def names(project: Path, *arguments: str) -> list[str]:
    """The answer of a command that was given `-z`."""
    return [name for name in (ask(project, *arguments) or "").split("\0") if name]


def person(project: Path) -> str:
    """The actor for the person at the keyboard."""
    name = ask(project, "config", "user.name") or ask(project, "config", "user.email") or getpass.getuser()
    return f"human:{'-'.join(name.split())}"


def is_repository(project: Path) -> bool:
    return ask(project, "rev-parse", "--git-dir") is not None


def head(project: Path) -> Head:
    return Head(
        ask(project, "symbolic-ref", "--short", "--quiet", "HEAD"),
        ask(project, "rev-parse", "--verify", "--quiet", "--short=12", "HEAD"),
    )


def commits_since(project: Path, commit: object, time: datetime | None) -> list[str]:
    """One line for each, newest first: those after `commit`, or after `time` if git does not know it."""
    log, lines = ("log", "--max-count=200", "--format=%h %s"), None
    if isinstance(commit, str) and re.fullmatch(r"[0-9a-f]{7,64}", commit):
        lines = ask(project, *log, f"{commit}..HEAD", "--")
    if lines is None and time:
        lines = ask(project, *log, f"--since={time.isoformat()}")
    return [line[:120] for line in (lines or "").splitlines()]


def ignored(project: Path, folder: Path) -> list[str]:
    """The memories that `git add` would leave out."""
    found = names(project, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", str(folder))
    return [name for name in found if name.endswith(".md") and "/." not in name]


def commit_at(project: Path, point: str) -> str | None:
    """The commit that a revision names, or the last one before a date. None if there was none by then."""
    if not is_repository(project):
        raise InvalidInput(f"{project} is not in a git repository, so it has no commits.")
    if re.match(r"\d{4}-\d\d-\d\d", point):
        with suppress(ValueError):
            moment = datetime.fromisoformat(point)
            before = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()
            return ask(project, "rev-list", "-1", "--first-parent", f"--before={before}", "HEAD", "--") or None
    commit = ask(project, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{point}^{{commit}}")
    if not commit and point != "HEAD":
        raise InvalidInput(f"Git knows no revision {point!r}. Give a commit, a branch, a tag or an ISO date.")
    return commit


def starting_point(project: Path, point: str) -> str | None:
    """Where `point` and HEAD parted, so that another branch's own changes do not count."""
    commit = commit_at(project, point)
    return commit and (ask(project, "merge-base", commit, "HEAD") or commit)


def tree(project: Path, folder: Path, commit: str | None, under: str = "") -> dict[str, str]:
    """The blob of each file that `folder` had in a commit."""
    prefix = folder.relative_to(project).as_posix() + "/"
    rows = (
        row.partition("\t")
        for row in (names(project, "ls-tree", "-rz", commit, "--", prefix + under) if commit else ())
    )
    return {path.removeprefix(prefix): head.split()[2] for head, _, path in rows if head.startswith("100")}


def blobs(project: Path, ids: Sequence[str]) -> list[bytes]:
    stream = io.BytesIO(_run(project, ["cat-file", "--batch"], "".join(f"{name}\n" for name in ids).encode()) or b"")
    found = []
    for name in ids:
        if len(header := stream.readline().split()) != 3:
            raise StorageError(f"Git cannot read the object {name}. Fetch the repository's history, and try again.")
        found.append(stream.read(int(header[2]) + 1)[:-1])
    return found


def log(project: Path, path: Path) -> list[Commit]:
    """The last 100 commits that touched this file."""
    rows = names(project, "log", "-z", "-100", "--abbrev=12", "--format=%h%x1f%at%x1f%an%x1f%s", "--", str(path))
    parts = (row.split("\x1f", 3) for row in rows)
    return [
        Commit(name, datetime.fromtimestamp(int(time), UTC), author, subject) for name, time, author, subject in parts
    ]


def unmerged(folder: Path) -> dict[str, dict[int, bytes]]:
    """For each file in conflict under `folder`: the base (1), ours (2) and theirs (3), as far as they exist."""
    rows = [
        (*head.split()[1:], path) for head, _, path in (row.partition("\t") for row in names(folder, "ls-files", "-uz"))
    ]
    found: dict[str, dict[int, bytes]] = {}
    for (_, number, path), data in zip(rows, blobs(folder, [row[0] for row in rows]), strict=True):
        found.setdefault(path, {})[int(number)] = data
    return found


def stage(folder: Path, paths: Sequence[str]) -> bool:
    return _run(folder, ["add", "--pathspec-from-file=-", "--pathspec-file-nul"], "\0".join(paths).encode()) is not None
