"""Questions put to git. okf never commits or pushes."""

import getpass
import re
import subprocess
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

# A clone can hold a bare repository whose config names programs to run.
_GUARDS = [
    word
    for setting in ("safe.bareRepository=explicit", "core.fsmonitor=false", "log.showSignature=false")
    for word in ("-c", setting)
]


class Head(NamedTuple):
    branch: str | None
    commit: str | None


def ask(project: Path, *arguments: str) -> str | None:
    """Git's answer, or None where git is absent or fails."""
    try:
        done = subprocess.run(
            ["git", *_GUARDS, "-C", str(project), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=20,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()


def person(project: Path) -> str:
    """The actor for the person at the keyboard."""
    name = ask(project, "config", "user.name") or ask(project, "config", "user.email") or getpass.getuser()
    return f"human:{'-'.join(name.split())}"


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
    names = ask(project, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", str(folder)) or ""
    return [name for name in names.split("\0") if name.endswith(".md") and "/." not in name]
