"""Make anchors and checks from what a caller gives, and test whether an anchor's code is still as it was."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from okf import call
from okf.anchors import checks, code, outlines, symbols
from okf.anchors.outline import Symbol, Unreadable, digest
from okf.anchors.treesitter import GRAMMARS
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import anchors, mentions, rule_files, secrets
from okf.format.anchors import Anchor
from okf.format.meta import Fields

MAX_LINES = 500  # of a range
_DATA_FORMATS = ("toml", "json", "yaml")  # In these, an equal value elsewhere is no sign that a key has moved.
_last_seen_in: dict[tuple[Path, str], str] = {}  # for a moved symbol, the file where it was last found


class State(NamedTuple):
    """The result of comparing an anchor with the project's files."""

    anchor: Anchor  # as stored
    outcome: str  # `same`, `changed`, `gone` or `unknown`
    now: Anchor | None = None  # with its present place and hash, where those are known
    cause: str = ""

    @property
    def is_drifted(self) -> bool:
        return self.outcome in ("changed", "gone")

    @property
    def has_moved(self) -> bool:
        return self.now is not None and self.now.path != self.anchor.path


def state_in_memory(project: Path, anchor: Anchor, fields: Fields) -> State:
    """Return the state of one of a memory's anchors.

    An exclusion, or a glob that an imported rule came with, only says where the memory applies. It needs no file.
    """
    is_pattern = not (anchor.hash or anchor.symbol or anchor.lines)
    if is_pattern and anchor.path.startswith("!"):
        return State(anchor, "same", anchor)
    found = state(project, anchor)
    if is_pattern and found.outcome == "gone" and anchor.path in rule_files.patterns(fields):
        return State(anchor, "same", anchor)
    return found


def state(project: Path, anchor: Anchor) -> State:
    """Compare an anchor with the project's files, and follow it if its code has moved."""
    found = _area_state(project, anchor) if anchor.kind == "area" else _file_state(project, anchor)
    left_out = code.why_left_out(project, anchor.path) if found.outcome == "gone" else None
    return State(anchor, "unknown", cause=left_out) if left_out else found


def _file_state(project: Path, anchor: Anchor) -> State:
    """Return the state of an anchor to a whole file, or to a symbol or some lines in it."""
    path: str | None = anchor.path
    file = code.find(project, anchor.path)
    if not file:
        if anchor.kind == "file" and not anchor.hash and code.has_files(project, anchor.path):  # a hand-written folder
            return State(anchor, "same", anchor)
        path = code.follow_rename(project, anchor.path, anchor.hash if anchor.kind == "file" else "")
        file = code.find(project, path) if path else None
    if file and code.is_ignored(project, file.full):
        if anchor.kind == "file" and not anchor.hash:
            return State(anchor, "same", anchor)
        return State(anchor, "unknown", cause=f"git ignores {path}, so it is never read")
    if anchor.kind == "symbol":
        return _symbol_state(project, anchor, path if file else None)
    if not path or not file:
        return State(anchor, "gone", cause=f"{anchor.path} is gone")
    place = anchor.path if path == anchor.path else f"{anchor.path}, now {path},"
    if anchor.lines:
        lines = _find_lines_in_file(file, anchor)
        if lines:
            return State(anchor, "same", anchor._replace(path=path, lines=lines))
        return State(anchor, "changed", anchor._replace(path=path), f"{place} no longer has the text of these lines")
    present = code.file_fingerprint(project, path)
    if present is None:
        return State(anchor, "unknown", cause=f"{path} cannot be read")
    now = anchor._replace(path=path, hash=present)
    if anchor.hash in ("", present):
        return State(anchor, "same", now)
    return State(anchor, "changed", now, f"{place} has changed")


def _area_state(project: Path, anchor: Anchor) -> State:
    """Return the state of an anchor to a folder or a glob, which holds while it covers any file."""
    now = code.after_renames(project, anchor)
    if code.has_files(project, now.path):
        return State(anchor, "same", now)
    return State(anchor, "gone", cause=f"no file matches {anchor.path}")


# Lines


def hash_of_lines(lines: list[str]) -> str:
    """Hash some lines without the white space around each."""
    return digest("\n".join(map(str.strip, lines)))


@lru_cache(maxsize=2_000)
def _find_lines_in_file(file: code.File, anchor: Anchor) -> tuple[int, int] | None:
    """Find an anchor's lines in a file as `find_lines` does, and cache the result."""
    return find_lines(code.text(file) or "", anchor)


def find_lines(text: str, anchor: Anchor) -> tuple[int, int] | None:
    """Return where an anchor's lines now are in a text, or None. An anchor with no hash stays where it is."""
    assert anchor.lines
    if not anchor.hash:
        return anchor.lines if anchor.lines[1] <= text.count("\n") + 1 else None
    return next(occurrences(text, anchor), None)


def occurrences(text: str, anchor: Anchor) -> Iterator[tuple[int, int]]:
    """Yield each range of lines that has the anchor's text, starting with the nearest to its old place."""
    assert anchor.lines
    lines = [line.strip() for line in text.split("\n")]
    first, last = anchor.lines
    size = last - first + 1
    if not 0 < size <= MAX_LINES:
        return
    for start in sorted(range(len(lines) - size + 1), key=lambda start: abs(start + 1 - first)):
        if digest("\n".join(lines[start : start + size])) == anchor.hash:
            yield start + 1, start + size


# Symbols


def _symbol_state(project: Path, anchor: Anchor, path: str | None) -> State:
    """Return the state of an anchor to a symbol. `path` is where its file now is, or None if that is gone."""
    file = code.find(project, path) if path else None
    try:  # Even for a file that is gone, only a parser can tell whether the symbol has moved.
        outline = outlines.of_file(file) if file else symbols.outline(anchor.path, "")
    except Unreadable as error:
        return State(anchor, "unknown", cause=f"the symbols of {anchor.path} are unknown: {error}")
    # An anchor that was written by hand has no hash, and may give only the end of the name.
    names = [anchor.symbol] if anchor.hash else symbols.lookup(outline.symbols, anchor.symbol)
    if path and names and names[0] in outline.symbols:
        return _found_symbol_state(anchor, path, outline.symbols[names[0]])
    short_name = anchor.symbol.rpartition(".")[2]
    files_with_name = []
    for other_path, symbol in _symbols_of_same_name(project, anchor, short_name, besides=path):
        if symbol.syntax == anchor.hash:
            _last_seen_in[project, str(anchor)] = other_path
            return _found_symbol_state(anchor, other_path, symbol)
        files_with_name.append(other_path)
    if re.search(rf"\b{re.escape(short_name)}\b", outline.unparsed):
        return State(anchor, "unknown", cause=f"{path} has a syntax error at {anchor.symbol}")
    cause = f"{anchor.symbol} is gone from {path}" if path else f"{anchor.path} is gone, and {anchor.symbol} with it"
    # A symbol with only the same name, or only the same hash, may be unrelated. So it is merely suggested.
    successors = {f"{other_path}#{anchor.symbol}" for other_path in files_with_name}
    if symbols.family(anchor.path) not in _DATA_FORMATS:
        successors |= {f"{path}#{name}" for name, symbol in outline.symbols.items() if symbol.syntax == anchor.hash}
    return State(anchor, "gone", cause=f"{cause}; it may now be {successors.pop()}" if len(successors) == 1 else cause)


def _found_symbol_state(anchor: Anchor, path: str, symbol: Symbol) -> State:
    """Return the state of an anchor whose symbol was found at `path`: the same, or changed."""
    now = anchor._replace(path=path, hash=symbol.syntax)
    if anchor.hash in ("", symbol.syntax):
        return State(anchor, "same", now)
    cause = f"{anchor.symbol} has changed, at {path}:{symbol.spans[0][0]}"
    named = f"{anchor.symbol} = {symbol.preview}"  # The secret guard needs the key to recognise a password.
    if symbol.preview and secrets.redact(named) == named:
        cause += f": {symbol.preview}"
    return State(anchor, "changed", now, cause)


def _symbols_of_same_name(
    project: Path, anchor: Anchor, short_name: str, *, besides: str | None
) -> Iterator[tuple[str, Symbol]]:
    """Yield each symbol with the anchor's name, and its path, from the other files of the same language."""
    family = symbols.family(anchor.path)
    if not anchor.hash or family in _DATA_FORMATS:
        return

    def found_in(path: str | None) -> Iterator[tuple[str, Symbol]]:
        if not path or path == besides or symbols.family(path) != family:
            return
        file = code.listed(project, path)
        with suppress(Unreadable):
            known = outlines.of_file(file).symbols if file and checks.first_line(file, short_name) else {}
            if anchor.symbol in known:
                yield path, known[anchor.symbol]

    yield from found_in(_last_seen_in.get((project, str(anchor))))  # A hit here saves listing the project.
    for path in code.listing(project):
        yield from found_in(path)


# New anchors and checks, which are tried against the project's files before they are stored

_MOST_OFFERED = 5


def new_anchor(project: Path, given: str | os.PathLike[str]) -> Anchor:
    """Build an anchor from one item of `about`, with the hash of the code as it now is."""
    if not isinstance(given, str | os.PathLike):
        raise InvalidInput("`about` is a list of files, each with #symbol or :first-last if wanted, folders and globs.")
    text = os.fspath(given)
    wanted = Anchor(text) if code.find(project, text) else anchors.parse(text)  # A file's own name may have a #.
    path = code.relative(project, wanted.path)
    file = code.find(project, path)
    if not file:
        return _new_area_anchor(project, wanted._replace(path=path))
    if code.is_ignored(project, file.full):
        call.warn(f"Git ignores {path}, so okf never reads it. The memory applies there, and no change will mark it.")
        return Anchor(path)
    if wanted.symbol:
        if symbols.family(path) not in GRAMMARS or find_spec("ast_grep_py"):
            return _new_symbol_anchor(path, file, wanted.symbol)
        call.warn(f"It is about all of {path}, since okf has no parser here. The `symbols` extra builds one.")
    if wanted.lines:
        return _new_lines_anchor(path, file, wanted.lines)
    return Anchor(path, hash=code.file_fingerprint(project, path) or "")


def _new_area_anchor(project: Path, wanted: Anchor) -> Anchor:
    """Build an anchor to a folder or a glob. Refuse one that covers no file."""
    area = Anchor(f"{wanted.path}/" if os.path.isdir(project / wanted.path) else wanted.path)
    if wanted.symbol or wanted.lines or area.kind != "area":
        raise InvalidInput(f"{wanted.path!r} is not a readable file of the project. Give a path from {project}.")
    if state(project, area).is_drifted:
        raise InvalidInput(f"No file of the project matches {area.path!r}. Give a folder or a glob from {project}.")
    return area


def _new_symbol_anchor(path: str, file: code.File, name: str) -> Anchor:
    """Build an anchor to a symbol. Refuse a name that is unknown or ambiguous, and suggest others."""
    try:
        known = outlines.of_file(file).symbols
    except Unreadable as error:
        raise InvalidInput(
            f"Cannot find {name!r:.80} in {path}: {error}. Name its lines, as in {path}:10-20."
        ) from None
    names = symbols.lookup(known, name)
    if len(names) > 1:
        raise InvalidInput(f"{name!r} is ambiguous in {path}. Use one of {', '.join(names[:10])}.")
    if not names:
        near = symbols.near(known, name)
        hint = f"Did you mean {' or '.join(near)}?" if near else f"It has {', '.join(list(known)[:10]) or 'none'}."
        if checks.first_line(file, name):  # such as a declaration that macros hide from the parser
            hint += f" Or name lines, as in {path}:{checks.first_line(file, name)}."
        raise InvalidInput(f"{path} has no symbol {name!r:.80}. {hint}")
    return Anchor(path, names[0], hash=known[names[0]].syntax)


def _new_lines_anchor(path: str, file: code.File, span: tuple[int, int]) -> Anchor:
    """Build an anchor to a range of lines. Refuse one that is blank, too long, or not unique in its file."""
    lines = (code.text(file) or "").removesuffix("\n").split("\n")
    first, last = span
    if not 1 <= first <= last <= len(lines):
        raise InvalidInput(f"{path} has no lines {first}-{last}. Give a range within 1-{len(lines)}.")
    if last - first >= MAX_LINES:
        raise InvalidInput(f"A range is at most {MAX_LINES} lines. Name a symbol, or the whole file.")
    if not "".join(lines[first - 1 : last]).strip():
        raise InvalidInput(f"The lines {first}-{last} of {path} are blank. Name some that have text.")
    found = Anchor(path, lines=span, hash=hash_of_lines(lines[first - 1 : last]))
    duplicate = next((other for other in occurrences("\n".join(lines), found) if other != span), None)
    if duplicate:
        raise InvalidInput(
            f"The lines {first}-{last} of {path} have the same text as {duplicate[0]}-{duplicate[1]}, "
            "so a change to them could go unseen. Give a longer range, or a symbol."
        )
    return found


def suggest_symbols(project: Path, given: list[Anchor], text: str) -> str | None:
    """Return a hint to anchor a memory to the symbols that its text names, if it is about their whole file."""
    files = [one.path for one in given if one.kind == "file" and symbols.family(one.path) not in (None, "markdown")]
    if not files:
        return None
    named = mentions.find(text)
    words = [*named.symbols, *named.capitalised]
    if not words:
        return None
    offered = []
    for path in files:
        file = code.readable(project, path)
        with suppress(Unreadable):
            known = outlines.of_file(file).symbols if file else {}
            found = (symbols.lookup(known, word) for word in words)
            offered += [f"{path}#{names[0]}" for names in found if len(names) == 1]
    if not offered:
        return None
    listed = ", ".join(list(dict.fromkeys(offered))[:_MOST_OFFERED])
    return f"Any change to the file will mark it. To be marked only when what it names changes, make it about {listed}."


def new_check(project: Path, given: object) -> dict[str, Any]:
    """Build the frontmatter entry for a check that a caller gives. Refuse a check that fails already."""
    found = list(checks.from_entry(given)) if isinstance(given, Mapping) else []
    if not isinstance(given, Mapping) or len(found) != 1 or len(given) != 2:
        raise InvalidInput('A check is {"path": ..., "contains": TEXT} or {"path": ..., "lacks": TEXT}.')
    path = code.relative(project, found[0].path)
    wanted = found[0]._replace(path=f"{path}/" if os.path.isdir(project / path) else path)
    if checks.names_ignored_file(project, wanted):
        raise InvalidInput(f"Git ignores {path}, so okf never reads it. Check a file that is committed.")
    if not checks.matching(project, wanted.path):
        if wanted.is_wanted:
            raise InvalidInput(f"No file of the project matches {path!r}. Give a path or a glob from {project}.")
        call.warn(f"No file matches {path!r} yet, so its check cannot fail.")
    failure = checks.failure(project, wanted)
    if failure:
        raise InvalidInput(f"The check fails already: {failure.cause}. Mend the code, or the check.")
    return wanted.entry()
