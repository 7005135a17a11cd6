"""Find the lines of instruction files, rules and lessons that cite a path or a symbol which the project has lost.

A name counts only if git's history shows that the project had it. In doubt, nothing is reported.
"""

import os
import posixpath
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from okf import call
from okf.anchors import code, definitions, outlines, symbols
from okf.anchors.history import UNCOMMITTED
from okf.anchors.outline import Symbol, Unreadable
from okf.core.context import Context
from okf.debug import suppress
from okf.drift.code_change import CodeChange
from okf.format import markdown, mentions, project_documents, rule_files, secrets
from okf.reports import Drift
from okf.store import git
from okf.store.keys import DOCUMENTS

KIND = "stale_reference"
_COMMITS_FOR_PATHS = 10_000
_COMMITS_FOR_SYMBOLS = 2_000  # Git must compare each version of each source file, which is far slower.
_SECONDS = 30  # for each search
_COMMIT_LINE = "%h %s (%an, %as)"


class _Citation(NamedTuple):
    """A word of a document that looks like a path or a symbol."""

    document: str
    line: int  # from 1
    text: str  # of that line
    name: str


class _Loss(NamedTuple):
    """What became of a file, a folder or a symbol."""

    path: str  # A folder's ends in a slash.
    symbol: str  # in that file; empty if the path itself was lost
    commit: str
    files: list[str]  # those that the commit took it from
    new_name: str | None

    @property
    def name(self) -> str:
        """The lost thing, written as an anchor."""
        return f"{self.path}#{self.symbol}" if self.symbol else self.path


def stale_references(context: Context, change: CodeChange | None) -> list[Drift]:
    """Report the citations of lost paths and symbols. Given a change, report only what that change removed."""
    project = context.store.project
    if not git.checkout_around(project) or (change and not (change.start and change.paths)):
        return []
    paths, names = _citations(context)
    if not (paths or names) or not git.current_head(project).commit:
        return []
    commits = f"{change.start}..HEAD" if change else "HEAD"
    found: list[tuple[_Citation, _Loss]] = []
    for find_lost, citations in ((_lost_paths, paths), (_lost_symbols, names)):
        try:
            found += _without_accounts_of_removal(project, find_lost(project, citations, commits)) if citations else []
        except git.Failed as error:
            call.warn(f"Some stale references may be missing. {error}")
    _warn_of_unread_history(project, commits)
    if change:
        changed = set(change.paths)
        found = [(citation, loss) for citation, loss in found if changed.intersection(loss.files)]
    found.sort(key=lambda pair: (_is_lesson(pair[0].document), pair[0].document, pair[0].line))
    return list({(one.document, one.line, loss.name): _finding(one, loss) for one, loss in found}.values())


def _without_accounts_of_removal(project: Path, found: list[tuple[_Citation, _Loss]]) -> list[tuple[_Citation, _Loss]]:
    """Leave out the citations that know of the loss.

    Such a line has the new name too. Or it is in a lesson that first cited a deleted thing when that was gone.
    """
    doubtful = [(one, loss) for one, loss in found if _is_lesson(one.document) and not loss.new_name]
    places = sorted({_version_before(one.document, loss) for one, loss in doubtful})
    earlier = dict(zip(places, git.blobs(project, places), strict=True)) if places else {}
    written_later = {
        one
        for one, loss in doubtful
        if one.name.rstrip("/") not in (code.text_of(earlier[_version_before(one.document, loss)] or b"") or "")
    }
    return [(one, loss) for one, loss in found if one not in written_later and not _has_new_name(one.text, loss)]


def _version_before(document: str, loss: _Loss) -> str:
    """Return git's name for a document as it was just before a loss."""
    commit = "HEAD" if loss.commit == UNCOMMITTED else loss.commit.partition(" ")[0] + "^"
    return f"{commit}:./{document}"


def _has_new_name(line: str, loss: _Loss) -> bool:
    """Tell whether a line names what a lost path or symbol has become."""
    if not loss.new_name:
        return False
    name = loss.new_name.rpartition(".")[2] if loss.symbol else loss.new_name
    return re.search(rf"(?<![\w/-]){re.escape(name)}(?![\w-])", line) is not None


def _finding(citation: _Citation, loss: _Loss) -> Drift:
    """Build one entry of the report."""
    path, symbol = loss.path, loss.symbol
    if loss.new_name:
        cause = f"{symbol or path} is now {loss.new_name}" + (f", in {path}" if symbol else "")
    else:
        cause = f"{symbol} is gone from {path}" if symbol else f"{path} is gone"
    return Drift(
        key=citation.document,
        namespace=DOCUMENTS,
        content=secrets.redact(citation.text.strip()),
        revision="",
        kind=KIND,
        anchor=loss.name,
        cause=cause,
        commit=loss.commit,
        line=citation.line,
        new_name=loss.new_name,
    )


def _warn_of_unread_history(project: Path, commits: str) -> None:
    """Warn if there are commits that the searches did not reach, or that the clone lacks."""
    count = int(
        git.ask(project, "rev-list", "--count", "--no-merges", f"-{_COMMITS_FOR_PATHS + 1}", commits, "--") or 0
    )
    if count > _COMMITS_FOR_SYMBOLS:
        paths = f", and for lost paths the last {_COMMITS_FOR_PATHS:,}" if count > _COMMITS_FOR_PATHS else ""
        call.warn(f"Only the last {_COMMITS_FOR_SYMBOLS:,} commits were searched for lost symbols{paths}.")
    elif commits == "HEAD" and git.is_shallow(project):
        call.warn(f"Some stale references may be missing. {git.SHALLOW}")


# What the documents cite

_FOLDER = re.compile(r"(?<![^\s`'\"(\[=])@?((?:[\w.@\[\]()-]++/)++)(?=[\s`'\"),:;*]|\.(?!\w)|$)")  # ends in a slash
_QUOTED_FOLDER = re.compile(r"`((?:[\w.@\[\]()-]++/)++[\w-]++)`")  # In prose, `docs/examples` is "docs or examples".
_ITEM = re.compile(r"(?:[-*+]|\d+[.)]) |\|")  # of a list or a table
_QUOTED = re.compile(r"`[^`]*`|\S*[/_]\S*|\S+\.\w\S*")
_SAYS_GONE = re.compile(
    r"(?i)\b(?:removed|removing|removal|deleted|deleting|deletion|renamed|renaming|moved|replaced|replaces|replacing"
    r"|dropped|retired|superseded|deprecated|obsolete|legacy|former(?:ly)?|previous(?:ly)?|originally|old|gone"
    r"|(?:is|are) now|has since|earlier versions?"
    r"|no longer|used to be|(?:does ?n.t|does not|not) exists?|there is no|re-?(?:introduce|create|add))\b|~~"
)


def _citations(context: Context) -> tuple[list[_Citation], list[_Citation]]:
    """Collect the words of the documents that look like paths, and those that look like symbols."""
    paths = []
    names = []
    for document, text in _documents(context):
        call.stop_if_cancelled()
        lines = text.split("\n")
        fenced = markdown.fenced_lines(text)
        for number in _lines_about_present(lines, fenced):
            line = lines[number]
            found = mentions.find(line)
            paths += [_Citation(document, number + 1, line, one) for one in (*found.paths, *_folders(line))]
            if number not in fenced:  # An example defines names of its own.
                names += [_Citation(document, number + 1, line, one) for one in found.symbols]
    return paths, names


def _is_lesson(document: str) -> bool:
    """Tell whether a document is an adopted lesson, and not a client's instruction or rule file."""
    return rule_files.base_folder(document) is None


def _documents(context: Context) -> Iterator[tuple[str, str]]:
    """Yield the path and the text of each instruction file, rule file and adopted lesson that is in force."""
    project = context.store.project
    paths = [
        path
        for path in code.listing(project)
        if path.lower().endswith(project_documents.SUFFIXES) and path.isprintable() and not _is_lesson(path)
    ]
    if context.store.has_documents():
        documents = context.search.documents()
        paths += [
            path
            for path, (_, outline) in documents.adopted.items()
            if outline.kind in ("lesson", "journal") or outline.cues or outline.always_applies
            if documents.status(path) == "stable"
        ]
    for path in dict.fromkeys(paths):
        file = code.listed(project, path)
        is_link_to_another = file and file.full != f"{project}/{path}" and code.relative(project, file.full) in paths
        text = code.text(file) if file and not is_link_to_another else None
        if text and project_documents.EXPORT_MARK not in text:
            yield path, project_documents.without_own_block(text)


def _lines_about_present(lines: list[str], fenced: set[int]) -> Iterator[int]:
    """Yield the indexes of the lines that do not speak of a removal or a renaming.

    Such words count for their whole paragraph or list item. In a heading they count for its text, and before a colon
    for the list that follows.
    """
    heading_says_gone = introduction_says_gone = False
    for passage in _passages(lines, fenced):
        text = " ".join(lines[number].strip() for number in passage)
        says_gone = _SAYS_GONE.search(_QUOTED.sub(" ", text)) is not None
        is_prose = passage[0] not in fenced and not _ITEM.match(text)
        if is_prose and text.startswith("#"):
            heading_says_gone = says_gone
        if is_prose:
            introduction_says_gone = says_gone and text.rstrip("*").endswith(":")
        if not (says_gone or heading_says_gone or introduction_says_gone):
            yield from passage


def _passages(lines: list[str], fenced: set[int]) -> list[list[int]]:
    """Group the indexes of lines by heading, paragraph, list item, row of a table and line of code."""
    passages: list[list[int]] = []
    may_continue = False
    for number, line in enumerate(map(str.strip, lines)):
        stands_alone = number in fenced or line.startswith(("#", "|"))
        if line and may_continue and not stands_alone and not _ITEM.match(line):
            passages[-1].append(number)
        elif line:
            passages.append([number])
        may_continue = bool(line) and not stands_alone
    return passages


def _folders(line: str) -> list[str]:
    """List the words of a line that may be folders, each with a slash at its end."""
    words = [*_FOLDER.findall(line), *_QUOTED_FOLDER.findall(line)]
    paths = (word.rpartition("](")[2].lstrip("(").removeprefix("./") for word in words)
    return [path.rstrip("/") + "/" for path in paths if path]


# Files and folders


def _lost_paths(project: Path, citations: list[_Citation], commits: str) -> list[tuple[_Citation, _Loss]]:
    """Pair each citation of a lost file or folder with what became of it."""
    history = _PathHistory(project, commits)
    meant = [(citation, history.lost_path_of(citation)) for citation in citations]
    lost = [(citation, path) for citation, path in meant if path]
    ignored = git.ignored(project, sorted({path for _, path in lost}))
    # A bare name that the code still has is likely that of a file which the program reads or writes.
    bare = {one.name for one, _ in lost if "/" not in one.name}
    source = "".join(_lines_of_code(project, bare, definitions.SOURCE))
    in_use = {name for name in bare if name in source}
    losses = {path: history.loss_of(path) for path in {path for _, path in lost} - ignored}
    return [(one, losses[path]) for one, path in lost if path in losses and one.name not in in_use]


class _PathHistory:
    """The files and folders that the project has, and those that some commits or uncommitted changes took away."""

    def __init__(self, project: Path, commits: str) -> None:
        self._project = project
        options = (*git.RAW, "-M", "--diff-filter=DR")
        uncommitted = git.run(project, "diff", *options, "HEAD", "--", seconds=_SECONDS)
        selection = ("--abbrev=12", f"--format={_COMMIT_LINE}", "--no-merges", f"-{_COMMITS_FOR_PATHS}", commits, "--")
        committed = git.run(project, *git.LOG, *options, *selection, seconds=_SECONDS)
        self._last_commit: dict[str, str] = {}  # that took a file away, or a file out of a folder
        self._successors: dict[str, dict[str, str]] = defaultdict(dict)  # by commit and old path; empty if deleted
        for change in git.parse_changes([*git.split(uncommitted), *git.split(committed)]):
            commit = change.header.encode(errors="replace").decode() or UNCOMMITTED
            self._successors[commit][change.old_path] = change.path if change.path != change.old_path else ""
            for path in _with_folders(change.old_path):
                self._last_commit.setdefault(path, commit)
        files = set(code.listing(project)).difference(self._successors[UNCOMMITTED])
        self._present = {path for file in files for path in _with_folders(file)}
        self._present_by_name = _by_last_part(self._present)
        self._lost_by_name = _by_last_part([path for path in self._last_commit if path not in self._present])

    def lost_path_of(self, citation: _Citation) -> str | None:
        """Return the lost path that a citation means, or None if it may mean one that is present."""
        name = citation.name.removeprefix("/")
        lost = self._lost_by_name.get(_last_part(name))
        if not lost:
            return None
        base = rule_files.base_folder(citation.document) or ""
        folders = (base, posixpath.dirname(citation.document), "")
        slash = "/" if name.endswith("/") else ""
        readings = [posixpath.normpath(posixpath.join(folder, name)) + slash for folder in folders]
        alike = self._present_by_name.get(_last_part(name), [])
        if any(reading in alike for reading in readings):
            return None
        exact = [reading for reading in readings if reading in lost]
        is_bare = "/" not in name.rstrip("/")
        if (is_bare or not exact) and any(path.endswith(f"/{name}") for path in alike):
            return None  # People leave out the start of a path.
        if is_bare and name.endswith("/") and not exact:
            return None
        meant = exact[:1] or [path for path in lost if path.startswith(base) and path.endswith(f"/{name}")]
        return meant[0] if self._is_one_thing(meant) and not self._may_exist(meant[0]) else None

    def _may_exist(self, path: str) -> bool:
        """Tell whether a path that git no longer lists is on disk all the same, or is now in a submodule."""
        is_in_submodule = any(folder.rstrip("/") in self._present for folder in _with_folders(path)[1:])
        return is_in_submodule or os.path.lexists(self._project / path.rstrip("/"))

    def _is_one_thing(self, paths: list[str]) -> bool:
        """Tell whether there are lost paths, and all but one were only renamed to another of them."""
        successors = (self._successors[self._last_commit[path]].get(path) for path in paths)
        return sum(successor not in paths for successor in successors) == 1

    def loss_of(self, path: str) -> _Loss:
        """Describe the loss of a file or a folder."""
        commit = self._last_commit[path]
        files = [old for old in self._successors[commit] if old.startswith(path)] if path.endswith("/") else [path]
        return _Loss(path, "", commit, files, self._present_path(path))

    def _present_path(self, path: str) -> str | None:
        """Follow a lost path through its renames, and return where it is now, if anywhere."""
        seen = set()
        while path in self._last_commit and path not in seen:
            seen.add(path)
            commit = self._last_commit[path]
            renamed = code.apply_renames(path, self._successors[commit])
            if not renamed and commit == UNCOMMITTED and not path.endswith("/"):
                renamed = code.find_by_content(self._project, path, "")
            if not renamed or renamed in self._present:
                return renamed or None
            path = renamed
        return None


def _with_folders(file: str) -> list[str]:
    """List a file's path, and those of the folders above it."""
    return [file, *(file[: slash.end()] for slash in re.finditer("/", file))]


def _last_part(path: str) -> str:
    """Return the name of a file, or that of a folder with its slash."""
    return path[path.rfind("/", 0, -1) + 1 :]


def _by_last_part(paths: Collection[str]) -> dict[str, list[str]]:
    """Group paths by their last parts, keeping their order."""
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(_last_part(path), []).append(path)
    return groups


# Symbols

_COMMENT_STARTS = ("# ", "//", "/*", "* ")
_PATCH = ("--unified=0", "--full-index", "--no-renames", "--diff-filter=DM", "--no-prefix")
_PATCH_START = b"\ndiff --git "
_PATCHED_FILE = re.compile(r"\nindex (?P<old>\w+)\.\.(?P<new>\w+).*\n--- (?P<path>[^\t\n]+)")
_SPACES_FOR_SIGNS = re.sub(rb"\W", b" ", bytes(range(256)))  # a table for `bytes.translate`
_COMMITS_TOGETHER = 500


class _Removal(NamedTuple):
    """A change that removed a line which looks like a name's definition."""

    commit: str
    path: str
    old_blob: str
    new_blob: str


def _lost_symbols(project: Path, citations: list[_Citation], commits: str) -> list[tuple[_Citation, _Loss]]:
    """Pair each citation of a lost symbol with what became of it."""
    if code.why_left_out(project, "."):
        call.warn("Lost symbols were not looked for, since this sparse checkout leaves out some of the code.")
        return []
    words = {word for citation in citations for word in citation.name.split(".") if len(word) > 3}
    absent = set(words)
    for line in _lines_of_code(project, words, ["*"]):
        absent -= mentions.words(line)
    removals = _last_removals(project, absent, commits) if absent else {}
    committed = [one for one in removals.values() if one.commit != UNCOMMITTED]
    blobs = sorted({*(one.old_blob for one in removals.values()), *(one.new_blob for one in committed)})
    texts = {blob: code.text_of(data or b"") for blob, data in zip(blobs, git.blobs(project, blobs), strict=True)}
    losses = {word: _loss_of_symbol(project, word, removal, texts) for word, removal in removals.items()}
    found = []
    for citation in citations:
        parts = citation.name.split(".")
        for qualifier, word in zip(["", *parts], parts, strict=False):
            loss = losses.get(word)
            if loss and _may_qualify(qualifier, loss):
                found.append((citation, loss))
                break
    return found


def _may_qualify(qualifier: str, loss: _Loss) -> bool:
    """Tell whether the word before a dot may stand for a symbol's type or module, and so for no library."""
    owners = loss.symbol.split(".")[:-1] or re.split(r"[/.]", loss.path)
    is_named_for_owner = any(
        owner.replace("_", "").lower().endswith(qualifier.replace("_", "").lower()) for owner in owners
    )
    return is_named_for_owner or qualifier in ("self", "this")


def _lines_of_code(project: Path, words: Collection[str], globs: list[str]) -> Iterator[str]:
    """Yield the lines that have any of the words, in the files that match the globs, apart from prose and comments."""
    lines = git.lines_with_words(project, words, globs, skipped=code.NOT_SOURCE, seconds=_SECONDS) if words else ()
    for path, line in lines:
        if not path.lower().endswith(project_documents.SUFFIXES) and not line.lstrip().startswith(_COMMENT_STARTS):
            yield line


def _last_removals(project: Path, words: set[str], commits: str) -> dict[str, _Removal]:
    """Find, for each of the words, the last change that removed what looks like its definition."""
    removals: dict[str, _Removal] = {}
    wanted = {word.encode() for word in words}
    for commit, patch in _patches(project, commits):
        # Few patches have any of the words, and this finds them many times faster than a regular expression.
        if wanted.isdisjoint(patch.translate(_SPACES_FOR_SIGNS).split()):
            continue
        header, _, hunks = patch.decode(errors="replace").partition("\n@@")
        file = _PATCHED_FILE.search(header)
        for line in hunks.split("\n"):
            for word in mentions.words(line) & words if line.startswith("-") else ():
                if file and word not in removals and definitions.may_define_in_line(file["path"], line[1:], word):
                    removals[word] = _Removal(commit, file["path"], file["old"], file["new"])
                    wanted.discard(word.encode())
        if not wanted:
            break
    return removals


def _patches(project: Path, commits: str) -> Iterator[tuple[str, bytes]]:
    """Yield the patch of each source file that was changed or deleted, with its commit, starting with the newest.

    Commits are read some at a time, so that a caller which has found enough saves the rest.
    """
    settings = ("--no-literal-pathspecs", "-c", "core.quotePath=false")
    files = ("--", *definitions.SOURCE)
    diff = ("diff", "--relative", "--no-color", "--no-ext-diff", "--no-textconv", *_PATCH, "HEAD")
    for patch in git.run(project, *settings, *diff, *files, seconds=_SECONDS).split(_PATCH_START):
        yield UNCOMMITTED, patch
    names = git.run(project, "rev-list", "--no-merges", f"-{_COMMITS_FOR_SYMBOLS}", commits, "--").splitlines(True)
    log = (*git.LOG, *_PATCH, "--abbrev=12", f"--format=%ncommit {_COMMIT_LINE}", "--no-walk=unsorted", "--stdin")
    deadline = time.monotonic() + _SECONDS
    for first in range(0, len(names), _COMMITS_TOGETHER):
        call.stop_if_cancelled()
        if time.monotonic() > deadline:
            call.warn(f"The search for lost symbols stopped after {_SECONDS} seconds and {first:,} commits.")
            return
        given = b"".join(names[first : first + _COMMITS_TOGETHER])
        for entry in git.run(project, *settings, *log, *files, given=given, seconds=_SECONDS).split(b"\ncommit "):
            commit, *patches = entry.split(_PATCH_START)
            yield from ((commit.decode(errors="replace").strip(), patch) for patch in patches)


def _loss_of_symbol(project: Path, word: str, removal: _Removal, texts: dict[str, str | None]) -> _Loss | None:
    """Describe the loss of a symbol. Return None unless the parser agrees that the change removed its definition."""
    file = code.readable(project, removal.path)
    present_text = (code.text(file) if file else None) or ""
    old_text = texts[removal.old_blob] or ""
    new_text = present_text if removal.commit == UNCOMMITTED else texts[removal.new_blob] or ""
    with suppress(Unreadable):
        old = outlines.of_text(removal.path, old_text).symbols
        names = symbols.lookup(old, word)
        if names:
            new = outlines.of_text(removal.path, new_text).symbols
            added = {name: symbol for name, symbol in new.items() if name not in old}
            heading = _first_line(old_text, old[names[0]], word)
            heirs = [
                name
                for name, symbol in added.items()
                if symbol.syntax == old[names[0]].syntax or _first_line(new_text, symbol, name) == heading
            ]
            is_renamed = len(heirs) == 1 and heirs[0].rpartition(".")[2] in mentions.words(present_text)
            return _Loss(removal.path, names[0], removal.commit, [removal.path], heirs[0] if is_renamed else None)
    return None


def _first_line(text: str, symbol: Symbol, name: str) -> str:
    """Return the line that names a symbol in its definition, without the name."""
    word = name.rpartition(".")[2]
    first, last = symbol.spans[0]
    return next((line.replace(word, "") for line in text.split("\n")[first - 1 : last] if word in line), name)
