"""Tell which of the files and symbols that a text names the project once had, and has no longer."""

import posixpath
from pathlib import Path
from typing import NamedTuple

from okf import call
from okf.anchors import code
from okf.anchors.treesitter import GRAMMARS
from okf.debug import suppress
from okf.format import mentions
from okf.store import git

_SECONDS = 10  # for each search
_SOURCE = [f"*{suffix}" for grammar in GRAMMARS.values() for suffix in sorted(grammar.suffixes)]
_PROSE = (".md", ".mdx", ".rst", ".txt", ".adoc")  # A changelog still names what was removed.


class Names(NamedTuple):
    """What a text names. A name that the project never had, such as a library's, is in neither list."""

    present: list[str]
    gone: list[str]


def look_up(project: Path, named: mentions.Mentions) -> Names:
    """Sort a text's paths and symbols into those that are present and those that are gone. In doubt, none is gone."""
    names = Names([], [])
    with suppress(git.Failed, git.NoRepository):
        for path in named.paths:
            if posixpath.basename(path) in _present_file_names(project):  # A file that has moved is not gone.
                names.present.append(path)
            elif any(f"/{deleted}".endswith(f"/{path}") for deleted in _deleted_files(project)):
                names.gone.append(path)
        words = list(dict.fromkeys(name.rpartition(".")[2] for name in named.symbols))
        in_use = _words_in_use(project, words)
        for word in words:
            if word in in_use:
                names.present.append(word)
            elif _was_in_source(project, word):
                names.gone.append(word)
    return names


def _present_file_names(project: Path) -> set[str]:
    """Return the names of the project's files, without their folders."""

    def list_names() -> set[str]:
        paths = git.unignored_files(project, skipped=code.NOT_SOURCE, seconds=_SECONDS)
        missing = git.names(project, "ls-files", "-z", "--deleted")
        return {posixpath.basename(path) for path in set(paths).difference(missing)}

    return call.remembered(("file names", project), list_names)


def _deleted_files(project: Path) -> list[str]:
    """List the files that were deleted, in a commit or since the last one. One that git now ignores is left out."""

    def list_deleted() -> list[str]:
        in_commits = git.names(project, *git.LOG, "-z", "--format=", "--name-only", "--no-renames", "--diff-filter=D")
        since = git.names(project, "diff", "-z", "--relative", "--name-only", "--no-renames", "--diff-filter=D", "HEAD")
        paths = {*in_commits, *since}
        return sorted(paths - git.ignored(project, sorted(paths)))

    return call.remembered(("deleted files", project), list_deleted)


def _words_in_use(project: Path, words: list[str]) -> set[str]:
    """Return the identifiers of the lines that have any of these words, in files other than prose."""
    found: set[str] = set()
    if words:
        for path, line in git.lines_with_words(project, words, ["*"], skipped=code.NOT_SOURCE, seconds=_SECONDS):
            if not path.endswith(_PROSE):
                found |= mentions.words(line)
    return found


def _was_in_source(project: Path, word: str) -> bool:
    """Tell whether any commit's source code had an identifier."""
    search = ("--pickaxe-regex", f"-S(^|[^A-Za-z0-9_]){word}([^A-Za-z0-9_]|$)", "-1", "--format=%h", "--", *_SOURCE)
    with suppress(git.Failed, git.NoRepository):
        return bool(git.run(project, "--no-literal-pathspecs", *git.LOG, *search, seconds=_SECONDS))
    return False
