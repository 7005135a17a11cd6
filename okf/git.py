"""Questions put to git. okf never commits or pushes."""

import getpass
import subprocess
from pathlib import Path


def ask(project: Path, *arguments: str) -> str | None:
    """Git's answer, or None where git is absent or fails."""
    try:
        done = subprocess.run(
            ["git", "-C", str(project), *arguments],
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
