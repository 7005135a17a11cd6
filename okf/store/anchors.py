"""Whether what a memory is about is still as it was, and where it now is."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from okf.format import anchors, secrets, symbols
from okf.format.anchors import Anchor
from okf.format.meta import Fields
from okf.format.symbols.base import Symbol, Unreadable, digest
from okf.store import checks, code, outlines, renames

MAX_LINES = 500  # of a range
_DATA = ("toml", "json", "yaml")  # Any other key or file may have the same value.
_witnesses: dict[tuple[Path, str], str] = {}  # for a moved symbol, the file where it was last found


class State(NamedTuple):
    anchor: Anchor  # as stored
    outcome: str  # `same`, `changed`, `gone` or `unknown`
    now: Anchor | None = None  # with its present place and hash, where those are known
    cause: str = ""

    @property
    def is_drifted(self) -> bool:
        return self.outcome in ("changed", "gone")


def drifted(project: Path, fields: Fields) -> list[State]:
    states = (state(project, anchor) for anchor in anchors.of(fields))
    return [one for one in states if one.is_drifted]


def state(project: Path, anchor: Anchor) -> State:
    found = _area(project, anchor) if anchor.kind == "area" else _in_file(project, anchor)
    if found.outcome == "gone" and code.is_left_out(project, anchors.before_glob(anchor.path) or "."):
        return State(anchor, "unknown", cause=f"this sparse checkout leaves out {anchor.path}")
    return found


def _in_file(project: Path, anchor: Anchor) -> State:
    path: str | None = anchor.path
    file = code.find(project, anchor.path)
    if not file:
        if anchor.kind == "file" and not anchor.hash and code.has_files(project, anchor.path):  # a folder, by hand
            return State(anchor, "same", anchor)
        path = renames.follow(project, anchor.path, anchor.hash if anchor.kind == "file" else "")
        file = code.find(project, path) if path else None
    if file and code.is_ignored(project, file.full):
        if anchor.kind == "file" and not anchor.hash:
            return State(anchor, "same", anchor)
        return State(anchor, "unknown", cause=f"git ignores {path}, so it is never read")
    if anchor.kind == "symbol":
        return _symbol(project, anchor, path if file else None)
    if not path or not file:
        return State(anchor, "gone", cause=f"{anchor.path} is gone")
    place = anchor.path if path == anchor.path else f"{anchor.path}, now {path},"
    if anchor.lines:
        lines = _lines_in(file, anchor)
        if lines:
            return State(anchor, "same", anchor._replace(path=path, lines=lines))
        return State(anchor, "changed", anchor._replace(path=path), f"{place} no longer has the text of these lines")
    present = code.fingerprint(project, path)
    if present is None:
        return State(anchor, "unknown", cause=f"{path} cannot be read")
    now = Anchor(path, hash=present)
    return (
        State(anchor, "same", now)
        if anchor.hash in ("", present)
        else State(anchor, "changed", now, f"{place} has changed")
    )


def _area(project: Path, anchor: Anchor) -> State:
    now = renames.followed(project, anchor)
    if code.has_files(project, now.path):
        return State(anchor, "same", now)
    return State(anchor, "gone", cause=f"no file matches {anchor.path}")


# Lines


def hash_of_lines(lines: list[str]) -> str:
    return digest("\n".join(map(str.strip, lines)))


@lru_cache(maxsize=2_000)
def _lines_in(file: code.File, anchor: Anchor) -> tuple[int, int] | None:
    return find_lines(code.text(file) or "", anchor)


def find_lines(text: str, anchor: Anchor) -> tuple[int, int] | None:
    assert anchor.lines
    if not anchor.hash:
        return anchor.lines if anchor.lines[1] <= text.count("\n") + 1 else None
    return next(occurrences(text, anchor), None)


def occurrences(text: str, anchor: Anchor) -> Iterator[tuple[int, int]]:
    """The ranges that have the anchor's text, the nearest to where it was first."""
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


def _symbol(project: Path, anchor: Anchor, path: str | None) -> State:
    """`path` is where its file now is."""
    file = code.find(project, path) if path else None
    try:  # Even for a file that is gone, only a parser can tell whether the symbol has moved.
        outline = outlines.of_file(file) if file else symbols.outline(anchor.path, "")
    except Unreadable as error:
        return State(anchor, "unknown", cause=f"the symbols of {anchor.path} are unknown: {error}")
    # One that was written by hand may be short.
    names = [anchor.symbol] if anchor.hash else symbols.lookup(outline.symbols, anchor.symbol)
    if path and names and names[0] in outline.symbols:
        return _compared(anchor, path, outline.symbols[names[0]])
    short_name = anchor.symbol.rpartition(".")[2]
    namesakes = []
    for other_path, symbol in _namesakes(project, anchor, short_name, besides=path):
        if symbol.syntax == anchor.hash:
            _witnesses[project, str(anchor)] = other_path
            return _compared(anchor, other_path, symbol)
        namesakes.append(other_path)
    if re.search(rf"\b{re.escape(short_name)}\b", outline.unparsed):
        return State(anchor, "unknown", cause=f"{path} has a syntax error at {anchor.symbol}")
    cause = f"{anchor.symbol} is gone from {path}" if path else f"{anchor.path} is gone, and {anchor.symbol} with it"
    # Either may be a stranger, so it is only offered.
    heirs = {f"{other_path}#{anchor.symbol}" for other_path in namesakes}
    if symbols.family(anchor.path) not in _DATA:
        heirs |= {f"{path}#{name}" for name, symbol in outline.symbols.items() if symbol.syntax == anchor.hash}
    return State(anchor, "gone", cause=f"{cause}; it may now be {heirs.pop()}" if len(heirs) == 1 else cause)


def _compared(anchor: Anchor, path: str, symbol: Symbol) -> State:
    now = anchor._replace(path=path, hash=symbol.syntax)
    if anchor.hash in ("", symbol.syntax):
        return State(anchor, "same", now)
    cause = f"{anchor.symbol} has changed, at {path}:{symbol.spans[0][0]}"
    named = f"{anchor.symbol} = {symbol.preview}"  # A password is known by its key.
    if symbol.preview and secrets.redact(named) == named:
        cause += f": {symbol.preview}"
    return State(anchor, "changed", now, cause)


def _namesakes(project: Path, anchor: Anchor, short_name: str, *, besides: str | None) -> Iterator[tuple[str, Symbol]]:
    """The symbols of its name in the other files of its language."""
    family = symbols.family(anchor.path)
    if not anchor.hash or family in _DATA:
        return

    def found_in(path: str | None) -> Iterator[tuple[str, Symbol]]:
        if not path or path == besides or symbols.family(path) != family:
            return
        file = code.listed(project, path)
        with suppress(Unreadable):
            known = outlines.of_file(file).symbols if file and checks.first_line(file, short_name) else {}
            if anchor.symbol in known:
                yield path, known[anchor.symbol]

    yield from found_in(_witnesses.get((project, str(anchor))))  # It saves listing the project.
    for path in code.listing(project):
        yield from found_in(path)
