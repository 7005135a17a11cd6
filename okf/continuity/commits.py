"""Pick the commits that may teach something: reverts, repeated fixes of the same code, and those that say why."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from okf import call
from okf.anchors import symbols
from okf.anchors.treesitter import GRAMMARS
from okf.continuity.extraction import Source
from okf.format import secrets
from okf.render import cut
from okf.store import git, places

MOST_COMMITS = 2_000  # the newest, which are looked at
_MOST_FILES = 20  # A commit with more is a sweep or an import, and its message is about no one place.
_SHOWN_FILES = 8
_SHOWN_SYMBOLS = 6  # of one file
_SHOWN_FIXES = 5
_LONGEST_MESSAGE = 2_500  # characters
_LONG_BODY = 200  # characters of prose, which say why in any language

_BOT = re.compile(r"(?i)\[bot\]|\bbot\b|dependabot|renovate|github-actions|pre-commit-ci|semantic-release")
_CHORE = re.compile(
    r"(?i)(?:chore|build)\((?:release|deps|deps-dev)\)|(?:(?:chore|build|ci)(?:\(.*?\))?!?: *)?(?:"
    r"(?:prepare|start|publish|tag|cut|bump)\b.{0,20}\b(?:release|version)\b"
    r"|(?:release|version|bump)\b.{0,60}\d+\.\d|v?\d+\.\d+\S*$|release$"
    r"|merge (?:branch|pull request|remote|tag)\b|fix(?:ed)? typos?\b"
    r"|update (?:the )?(?:changelog|changes|dependencies|dev dependencies|translations|copyright)\b)"
)
_REVERT = re.compile(r"(?i)(?:\w+(?:\(.*?\))?: *)?(?:partially )?(?:revert|roll(?:ed)? ?back|back(?:ed)? out|undo)")
_REVERTED = re.compile(r"This reverts commit ([0-9a-f]{7,64})")
_FIX = re.compile(r"(?i)\b(?:(?:bug|hot)?fix(?:e[sd])?|regression|work ?around)\b")
_REASON = re.compile(
    r"(?i)\b(?:because|since|otherwise|so(?: that)?|due to|caus(?:e[sd]?|ing)|reason|instead|rather than|avoids?"
    r"|prevents?|in order to|turn(?:s|ed) out|must|never|cannot|can't|would|breaks?|broke|leads? to|led to)\b"
)
_TRAILER = re.compile(r"(?im)^(?:[\w-]+-by|cc|change-id|reviewed-on): .*\n?|^-{5,}$")
_NOT_PROSE = re.compile(r"(?m)^\s*[*-] .*|https?://\S+")  # A squashed branch lists its commits so.

# With these, git names the enclosing function in each hunk's header, and not only the last line that is not indented.
_DIFF_DRIVERS = {"py": "python", "go": "golang", "rs": "rust", "java": "java", "kt": "kotlin", "rb": "ruby"}
_DIFF_DRIVERS |= {"php": "php", "cs": "csharp", "c": "cpp", "cc": "cpp", "cpp": "cpp", "h": "cpp"}
_DEFINITION = re.compile(
    r"\b(?:def|class|fn|function|struct|interface|trait|enum|func(?: \(.*?\))?) +"
    r"(?:self\.)?([A-Za-z_]\w*) *(?:[(:{<\[]|$)"
)
_SIGNATURE = re.compile(r"(?:const|let|var|type) +(\w+)|(\w+)\(")
_TEST = re.compile(r"(?i)(?:^|[/._-])(?:tests?|specs?)[/._-]")


class Commit(NamedTuple):
    """A commit, as a model is told of it."""

    hash: str
    date: str
    subject: str
    body: str  # without trailers
    changes: Mapping[str, list[str]] = {}  # for each file that still exists, the symbols that the commit touched
    earlier_fixes: tuple[str, ...] = ()  # the subjects of those of the same code

    @property
    def name(self) -> str:
        return self.hash[:12]

    def as_source(self) -> Source:
        """Write the commit's message and the names in its diff, with secrets redacted."""
        message = secrets.redact(f"{self.subject}\n\n{self.body}".strip())
        lines = [f"Commit {self.name} of {self.date}", cut(message, _LONGEST_MESSAGE, "…"), "", "Changed:"]
        for path in sorted(self.changes, key=_is_secondary)[:_SHOWN_FILES]:
            names = "" if _is_secondary(path) else ", ".join(self.changes[path][:_SHOWN_SYMBOLS])
            lines.append(f"- {path}: {names}" if names else f"- {path}")
        if self.earlier_fixes:
            lines += ["Earlier fixes of the same code:", *(f"- {one}" for one in self.earlier_fixes[:_SHOWN_FIXES])]
        citation = {"resource": f"commit:{self.hash}", "title": f"Commit {self.name} of {self.date}"}
        return Source("commit", secrets.redact("\n".join(lines)), citation)


def worth_reading(project: Path, read: Collection[str]) -> list[Commit]:
    """List the commits that may teach something, newest first, without those whose hashes are in `read`."""
    if not git.current_head(project).commit:
        return []
    if git.is_shallow(project):
        call.warn(git.SHALLOW)
    history = _without_reverted(_log(project))
    commits = _with_changes(project, [one for one in history if _is_revert(one) or _is_fix(one) or _says_why(one)])
    repeated = _repeated_fixes(commits)
    return [
        commit._replace(earlier_fixes=repeated.get(commit.hash, ()))
        for commit in commits
        if commit.hash not in read and (_is_revert(commit) or _says_why(commit) or commit.hash in repeated)
    ]


def _log(project: Path) -> list[Commit]:
    """Read the newest commits of the project's folder, without merges, the commits of bots, and release chores."""
    selection = (f"-{MOST_COMMITS}", "--no-merges", "--full-history", "--", ".")
    output = git.run(project, *git.LOG, "-z", "--encoding=UTF-8", "--format=%H%n%as%n%an <%ae>%n%s%n%b", *selection)
    commits = []
    for record in filter(None, output.decode(errors="replace").split("\0")):
        hash, date, author, subject, body = record.split("\n", 4)
        if not _BOT.search(author) and not _CHORE.match(subject):
            commits.append(Commit(hash, date, subject, _TRAILER.sub("", body.replace("\r", "")).strip()))
    return commits


def _without_reverted(newest_first: list[Commit]) -> list[Commit]:
    """Leave out each commit that was reverted, since the reason that it gives did not hold."""
    kept = []
    reverted: tuple[str, ...] = ()
    for commit in newest_first:
        if not commit.hash.startswith(reverted):
            kept.append(commit)
            reverted += tuple(_REVERTED.findall(commit.body))
    return kept


def _is_revert(commit: Commit) -> bool:
    return bool(_REVERT.match(commit.subject) or _REVERTED.search(commit.body))


def _is_fix(commit: Commit) -> bool:
    return bool(_FIX.search(commit.subject))


def _says_why(commit: Commit) -> bool:
    """Tell whether a commit's message has a word that gives a reason, or a long explanation."""
    has_reason = _REASON.search(commit.body) or re.search(r"(?i)\b(?:because|otherwise|so that)\b", commit.subject)
    return bool(has_reason) or len(_NOT_PROSE.sub("", commit.body).strip()) >= _LONG_BODY


def _with_changes(project: Path, commits: list[Commit]) -> list[Commit]:
    """Add to each commit what it changed. Leave out sweeps, and commits none of whose files still exist."""
    paths: dict[str, list[str]] = defaultdict(list)
    for change in git.parse_changes(git.split(_log_of(project, commits, *git.RAW, "--format=%H"))):
        paths[change.header.strip()].append(change.path)
    commits = [commit for commit in commits if len(paths[commit.hash]) <= _MOST_FILES]
    present = {path for path in git.tracked_files(project) if places.VAULT_FOLDER not in path.split("/")}
    touched = _touched_symbols(project, commits)
    described = []
    for commit in commits:
        kept = [path for path in paths[commit.hash] if path in present and path.isprintable()]
        if kept:
            described.append(commit._replace(changes={path: touched[commit.hash, path] for path in kept}))
    return described


def _log_of(project: Path, commits: list[Commit], *options: str, settings: tuple[str, ...] = ()) -> bytes:
    """Run `git log` on just these commits. `settings` are options of git itself."""
    if not commits:
        return b""
    hashes = "".join(f"{commit.hash}\n" for commit in commits).encode()
    return git.run(project, *settings, *git.LOG, "--no-walk=unsorted", "--stdin", *options, given=hashes)


def _touched_symbols(project: Path, commits: list[Commit]) -> dict[tuple[str, str], list[str]]:
    """Find, for each commit's hash and source file, the functions and types in its diff."""
    sources = [f"*{suffix}" for grammar in GRAMMARS.values() for suffix in sorted(grammar.suffixes)]
    with tempfile.TemporaryDirectory() as folder:
        attributes = Path(folder, "attributes")
        attributes.write_text("".join(f"*.{suffix} diff={name}\n" for suffix, name in _DIFF_DRIVERS.items()))
        settings = ("--no-literal-pathspecs", "-c", f"core.attributesFile={attributes}", "-c", "core.quotePath=false")
        options = ("--format=%x00%H", "--unified=0", "--no-renames", "--no-prefix", "--", *sources)
        patches = _log_of(project, commits, *options, settings=settings).decode(errors="replace")
    touched: dict[tuple[str, str], list[str]] = defaultdict(list)
    for patch in patches.split("\0")[1:]:
        hash = patch.partition("\n")[0]
        for path, hunks in re.findall(r"(?ms)^\+\+\+ ([^\n\t]+)\t?\n(.*?)(?=^diff --git |\Z)", patch):
            names = (name for hunk in re.split(r"(?m)^@@ .*? @@", hunks) for name in _symbols_in(hunk))
            touched[hash, path] = list(dict.fromkeys(names))
    return touched


def _symbols_in(hunk: str) -> list[str]:
    """Return the symbols that a hunk defines, or else the one around it, which git gives on the hunk's first line."""
    header, *lines = (line[:300] for line in hunk.split("\n"))
    defined = [match[1] for line in lines if (match := _DEFINITION.search(line))]
    around = _DEFINITION.search(header) or _SIGNATURE.search(header)
    return defined or ([around[around.lastindex or 0]] if around else [])


def _repeated_fixes(newest_first: list[Commit]) -> dict[str, tuple[str, ...]]:
    """Map the newest fix of each symbol or file that was fixed more than once to the subjects of the earlier fixes."""
    fixes: dict[tuple[str, str], list[Commit]] = defaultdict(list)
    for commit in filter(_is_fix, newest_first):
        for path, names in commit.changes.items():
            for name in [] if _is_secondary(path) else names or [""]:
                fixes[path, name].append(commit)
    repeated: dict[str, tuple[str, ...]] = {}
    for newest, *earlier in fixes.values():
        if earlier:
            subjects = [*repeated.get(newest.hash, ()), *(commit.subject for commit in earlier)]
            repeated[newest.hash] = tuple(dict.fromkeys(subjects))
    return repeated


def _is_secondary(path: str) -> bool:
    """Tell whether a file is a test or no source code. Most fixes also touch such a file, as they do a changelog."""
    return bool(_TEST.search(path)) or symbols.family(path) not in GRAMMARS
