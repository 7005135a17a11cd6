"""Resolve the paths and symbols that a text names to anchors in the project.

A wrong anchor delivers a memory in the wrong place and marks it for no reason, so a name in doubt gives none.
"""

import builtins
import posixpath
import re
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from okf import call
from okf.anchors import code, definitions, outlines, symbols
from okf.anchors.outline import Symbol, Unreadable
from okf.anchors.treesitter import GRAMMARS
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format.anchors import Anchor
from okf.format.mentions import Mentions, is_distinctive
from okf.store import git

MOST_ANCHORS = 8  # of one memory
TIME_LIMIT = 2.0  # seconds, for all the texts of a call
_TIME_FOR_EACH_TEXT = 0.02  # seconds more
_MOST_FILES = 6  # that are parsed for one name

_SELF = ("self", "this", "cls")
# A dotted name that starts with one of these is a library's. A few of Python's modules are more often variables.
_LIBRARIES = set(sys.stdlib_module_names) - {"cmd", "code", "parser", "queue", "site", "stat", "token", "trace"}
_LIBRARIES |= {"console", "document", "window", "process", "fs", "fmt", "strings", "errors", "std", "np", "pd"}
# Every language or library has these, so the project's own definition is probably not the one that is meant.
_COMMON_NAMES = {*dir(builtins), *dir(dict), *dir(list), *dir(str)}
_COMMON_NAMES |= {"close", "data", "default", "error", "length", "name", "path", "read", "value", "write"}
_TEST = re.compile(
    r"(?:^|/)(?:tests?|specs?|__tests__|testdata|conftest)[/.]|(?:^|/)test_|[._-](?:test|spec)\.|Tests?\."
)
# A definition here repeats or illustrates one that is elsewhere.
_SECONDARY = re.compile(
    r"(?:^|/)(?:examples?|docs?|benchmarks?|vendor|third_party|generated|(?:\w+[_-])?dist)/|\.(?:pyi|d\.ts|h|hh|hpp|hxx)$"
)


class Inferred(NamedTuple):
    """The anchors for one text."""

    anchors: list[Anchor]
    is_complete: bool  # False if time ran out or git failed, so that some names were not looked up


def infer(project: Path, named: Mentions, coming: Iterable[Mentions] = ()) -> Inferred:
    """Resolve what a text names. `coming` is what the call's other texts name, so that one search serves them all."""
    return call.remembered(("inference", project), lambda: _Resolver(_PresentFiles(project), list(coming))).infer(named)


def infer_at(project: Path, commit: str, named: Mentions, seconds: float) -> Inferred:
    """Resolve what a text names in the code of a commit."""
    resolver = call.remembered(("inference", project, commit), lambda: _Resolver(_CommittedFiles(project, commit), []))
    resolver.seconds_left = seconds
    return resolver.infer(named)


def still_named(anchors: list[Anchor], named: Mentions) -> list[Anchor]:
    """Return the anchors whose file's or symbol's name is among a text's words, without a look at the project."""
    files = {posixpath.basename(path) for path in named.paths}
    words = {_last_part(name) for name in (*named.symbols, *named.capitalised)}
    return [
        anchor
        for anchor in anchors
        if (_last_part(anchor.symbol) in words if anchor.symbol else posixpath.basename(anchor.path) in files)
    ]


def joined(kept: list[Anchor], found: list[Anchor]) -> list[Anchor]:
    """Add new anchors to those that a memory keeps. A symbol that has moved is not added a second time."""
    known = {anchor.symbol or anchor.path for anchor in kept}
    return _narrowest([*kept, *(one for one in found if (one.symbol or one.path) not in known)])[:MOST_ANCHORS]


def _narrowest(anchors: list[Anchor]) -> list[Anchor]:
    """Leave out repeats, and each file or type that has another of the anchors inside it."""

    def contains(outer: Anchor, inner: Anchor) -> bool:
        is_inside = inner.symbol.startswith(f"{outer.symbol}.") if outer.symbol else bool(inner.symbol)
        return is_inside and inner.path == outer.path

    return [one for one in dict.fromkeys(anchors) if not any(contains(one, other) for other in anchors)]


class _PresentFiles:
    """The project's files as they are now, but for those that git ignores."""

    commit: str | None = None

    def __init__(self, project: Path) -> None:
        self.project = project

    def paths(self, seconds: float) -> Iterable[str]:
        """List the files. Some may have been deleted since git saw them."""
        return git.unignored_files(self.project, skipped=code.NOT_SOURCE, seconds=seconds)

    def stored_path(self, word: str) -> str | None:
        """Return the stored form of a path from the project's root or an absolute one, if it is a file."""
        with suppress(InvalidInput):
            path = code.relative(self.project, word)
            return path if code.readable(self.project, path) else None
        return None

    def fingerprint(self, path: str) -> str | None:
        return code.file_fingerprint(self.project, path)

    def text(self, path: str) -> str:
        """Return a file's text, or nothing if it is too large for symbols."""
        file = code.readable(self.project, path)
        return (code.text(file) or "") if file and file.size <= outlines.MAX_SIZE else ""

    def symbols(self, path: str) -> dict[str, Symbol]:
        file = code.readable(self.project, path)
        return outlines.of_file(file).symbols if file else {}


class _CommittedFiles:
    """The project's files as a commit has them. The methods are those of `_PresentFiles`."""

    def __init__(self, project: Path, commit: str) -> None:
        self.project = project
        self.commit = commit
        self._blobs = code.committed_files(project, commit)
        self._data: dict[str, bytes] = {}

    def paths(self, seconds: float) -> Iterable[str]:
        return self._blobs

    def stored_path(self, word: str) -> str | None:
        return word if word in self._blobs else None

    def fingerprint(self, path: str) -> str | None:
        return code.fingerprint_of(self._read(path))

    def text(self, path: str) -> str:
        return code.text_of(self._read(path)) or ""

    def symbols(self, path: str) -> dict[str, Symbol]:
        return outlines.of_text(path, self.text(path)).symbols

    def _read(self, path: str) -> bytes:
        if path not in self._data:
            self._data[path] = git.blobs(self.project, [self._blobs[path]])[0] or b"" if path in self._blobs else b""
        return self._data[path]


class _Resolver:
    """Looks names up in one version of a project, for the length of one call."""

    def __init__(self, source: _PresentFiles | _CommittedFiles, coming: list[Mentions]) -> None:
        self._source = source
        self._coming = coming
        self.seconds_left = TIME_LIMIT + _TIME_FOR_EACH_TEXT * len(coming)
        self._deadline = 0.0
        self._files: dict[str, set[str]] = {}  # for each word that was searched, the files that may define it
        self._imported: set[str] = set()
        self._resolved: dict[str, Inferred] = {}  # A plan that runs again holds the lock, and must not wait.

    def infer(self, named: Mentions) -> Inferred:
        """Return the anchors for a text, with those that were found so far if the lookup fails."""
        if repr(named) not in self._resolved:
            self._deadline = time.monotonic() + self.seconds_left
            self._resolved[repr(named)] = self._resolve(named)
            self.seconds_left = self._deadline - time.monotonic()
        return self._resolved[repr(named)]

    def _resolve(self, named: Mentions) -> Inferred:
        """Resolve a text's paths, and then its symbols. Files get at least half of the places, if they need them."""
        files: list[Anchor] = []
        found: list[Anchor] = []
        is_complete = False
        with suppress(Exception):  # No fault here may fail a write.
            for anchor in self._file_anchors(named.paths):
                files.append(anchor)
            for anchor in self._symbol_anchors(named, [file.path for file in files]):
                found = _narrowest([*found, anchor])
                if len(found) == MOST_ANCHORS:
                    break
            is_complete = True
        if not is_complete and time.monotonic() >= self._deadline and not self._source.commit:
            call.warn("There was no time to look up every name in the text. Give what it is about in `about`.")
        whole = [anchor for anchor in _narrowest(found + files) if not anchor.symbol]
        room = MOST_ANCHORS - min(len(whole), MOST_ANCHORS // 2)
        return Inferred([*found[:room], *whole][:MOST_ANCHORS], is_complete)

    def _time_left(self) -> float:
        """Return the seconds that are left, or raise `TimeoutError` if there are none."""
        call.stop_if_cancelled()
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left

    # Paths

    @cached_property
    def _listing(self) -> dict[str, list[str]]:
        """The project's files, by the last part of their paths."""
        by_name: dict[str, list[str]] = {}
        for path in self._source.paths(self._time_left()):
            by_name.setdefault(path.rpartition("/")[2], []).append(path)
        return by_name

    def _file_anchors(self, words: list[str]) -> Iterator[Anchor]:
        """Yield an anchor for each word that is a file's path, or the ending of only one."""
        for word in words:
            path = self._whole_path(word) or self._path_with_ending(word)
            fingerprint = self._source.fingerprint(path) if path and path.isprintable() else None
            if path and fingerprint:
                yield Anchor(path, hash=fingerprint, is_inferred=True)

    def _whole_path(self, word: str) -> str | None:
        """Return the stored form of a path from the project's root or an absolute one, if okf may read that file."""
        path = self._source.stored_path(word)
        return path if path and not code.is_in_vault(path) else None

    def _path_with_ending(self, word: str) -> str | None:
        """Return the only file whose path ends with these parts. A generated copy or an example loses to it."""
        paths = [path for path in self._listing.get(posixpath.basename(word), []) if path.endswith(f"/{word}")]
        outside_vault = [path for path in paths if not code.is_in_vault(path)][:100]
        present = list(filter(None, map(self._source.stored_path, outside_vault)))
        originals = [path for path in present if not _SECONDARY.search(path.removesuffix(word))] or present
        return originals[0] if len(originals) == 1 else None

    # Symbols

    def _symbol_anchors(self, named: Mentions, named_files: list[str]) -> Iterator[Anchor]:
        """Yield an anchor for each name with one definition in the files that the text names, or else in all code."""
        named_files = named_files[:MOST_ANCHORS]
        elsewhere = []
        for name in named.symbols:
            found = meant(name, self._definitions(name, named_files), is_in_named_file=True, imported=self._imported)
            if len(found) == 1:
                yield found[0]
            elif not found:
                elsewhere.append(name)
        for word in named.capitalised:  # In prose and in data, such a word matches a heading or a key by chance.
            found = [one for one in self._definitions(word, filter(_is_code, named_files)) if one.symbol == word]
            if len(found) == 1:
                yield found[0]
        elsewhere = list(filter(self._may_be_own, elsewhere))
        self._search(elsewhere)
        for name in elsewhere:
            yield from self._only_definition(name)

    def _may_be_own(self, name: str) -> bool:
        """Tell whether a name is worth a search, as `__init__`, `get` and a library's `os.path.join` are not."""
        first, dot, _ = name.partition(".")
        if not dot:
            return not name.startswith("__") and name not in _COMMON_NAMES
        return first not in _LIBRARIES or first in self._modules

    @cached_property
    def _modules(self) -> set[str]:
        """The names of the project's folders, and those of its files without their suffixes."""
        folders = {path.rpartition("/")[0] for paths in self._listing.values() for path in paths}
        names = {part for folder in folders if not code.is_in_vault(f"{folder}/") for part in folder.split("/")}
        return names | {name.partition(".")[0] for name in self._listing if not name.endswith(".md")}

    def _search(self, names: list[str]) -> None:
        """Find the files that may define these names, and those of the coming texts."""
        if _words_to_search(names) <= self._files.keys():
            return
        coming = (name for named in self._coming for name in named.symbols if self._may_be_own(name))
        words = _words_to_search([*names, *coming]) - self._files.keys()
        self._time_left()
        candidates = definitions.search(self._source.project, words, self._deadline, self._source.commit)
        self._files |= candidates.files
        self._imported |= candidates.imported

    def _only_definition(self, name: str) -> list[Anchor]:
        """Return the project's one definition of a name, if it has just one. Tests and examples are tried last."""
        paths = self._candidate_files(name)
        for rank in sorted(set(map(_rank, paths))):
            alike = sorted(path for path in paths if _rank(path) == rank)
            if len(alike) > _MOST_FILES or (rank and not is_distinctive(name) and not name[0].isupper()):
                return []
            known = self._definitions(name, alike)
            if known:
                found = meant(name, known, is_in_named_file=False, imported=self._imported)
                return found if len(found) == 1 else []
        return []

    def _candidate_files(self, name: str) -> set[str]:
        """Return the files that may define a name. A type or a module in the name narrows them."""
        *owners, last = name.split(".")
        paths = {path for path in self._files[last] if not code.is_in_vault(path) and path.isprintable()}
        if not owners:
            return paths
        with_type = paths & self._files.get(owners[-1], set()) if owners[-1][0].isupper() else set()
        in_module = {path for path in paths if owners[-1] in _path_parts(path)}
        if owners[-1][0].isupper():
            return with_type | in_module
        return in_module if in_module and len(paths) > _MOST_FILES else paths

    def _definitions(self, name: str, paths: Iterable[str]) -> list[Anchor]:
        """Return an anchor for each symbol in these files that has the name's last part."""
        last = _last_part(name)
        found = []
        for path in paths:
            known = self._symbols(path, last)
            names = [one for one in known if _last_part(one) == last] if _is_code(path) else symbols.lookup(known, name)
            without_constructors = [one for one in names if one.rpartition(".")[0] not in names]
            found += [Anchor(path, one, hash=known[one].syntax, is_inferred=True) for one in without_constructors]
        return found

    def _symbols(self, path: str, word: str) -> dict[str, Symbol]:
        """Return a file's symbols. There are none if it cannot be parsed, or need not be since it lacks the word."""
        if symbols.family(path) and word in self._source.text(path):
            self._time_left()
            with suppress(Unreadable):
                return self._source.symbols(path)
        return {}


def meant(name: str, known: list[Anchor], *, is_in_named_file: bool, imported: Collection[str] = ()) -> list[Anchor]:
    """Choose, among the symbols with a name's last part, those that the whole name may mean."""
    *owners, last = name.split(".")
    if not owners:
        at_top_level = [one for one in known if one.symbol == name]
        return at_top_level if at_top_level and is_in_named_file else known
    exact = [one for one in known if _is_qualified_name(name, one) or not _is_code(one.path)]
    if exact or owners[0] in _LIBRARIES or owners[0] in imported or owners[-1][0].isupper():
        return exact
    members = [one for one in known if "." in one.symbol]
    if owners[-1] in _SELF:
        return members
    of_type = [one for one in members if _abbreviates(owners[-1], one.symbol.split(".")[-2])]
    if of_type or last in _COMMON_NAMES:
        return of_type
    return known if members or is_distinctive(last) else []


def _words_to_search(names: Iterable[str]) -> set[str]:
    """Return each name's last part, the type before it, and a first part that may be an imported package."""
    words = set()
    for name in names:
        *owners, last = name.split(".")
        words.add(last)
        if owners and owners[-1][0].isupper():
            words.add(owners[-1])
        elif owners and owners[0] not in _SELF and owners[0] not in _LIBRARIES:
            words.add(owners[0])
    return words


def _is_qualified_name(name: str, definition: Anchor) -> bool:
    """Tell whether a dotted name gives a symbol's type, or its module: `Context.invoke`, `click.echo`."""
    if f".{definition.symbol}".endswith(f".{name}"):
        return True
    modules = name.removesuffix(f".{definition.symbol}")
    return modules != name and set(modules.split(".")) <= {*_path_parts(definition.path), "crate"}


def _abbreviates(variable: str, type_name: str) -> bool:
    """Tell whether a variable is named for a type, as `ctx`, `param` and `runner` are for `Context`, `Parameter` and
    `CliRunner`.
    """
    letters = variable.replace("_", "").lower()
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z\d]*", type_name)]
    if not letters or not words:
        return False
    if letters in ("".join(words), words[-1]):
        return True
    if len(letters) < 3 or letters[0] != words[-1][0]:
        return False
    remaining = iter(words[-1])
    is_contraction = not set(letters[1:]) & set("aeiou") and all(letter in remaining for letter in letters)
    return is_contraction or words[-1].startswith(letters)


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]


def _path_parts(path: str) -> list[str]:
    """Return a file's folders, and its name without the suffix."""
    return posixpath.splitext(path)[0].split("/")


def _rank(path: str) -> int:
    """Return 0 for a file of the project's main code, 1 for an example or a declaration, and 2 for a test."""
    if _TEST.search(path):
        return 2
    return 1 if _SECONDARY.search(path) else 0


def _is_code(path: str) -> bool:
    return symbols.family(path) in GRAMMARS
