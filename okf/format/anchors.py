"""Parse a memory's anchors, which say where in the project it applies, and match globs."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from okf.debug import suppress
from okf.format import meta, schema
from okf.format.meta import Fields
from okf.format.text import lazy_pattern

_RANGE = lazy_pattern(r"L?(\d{1,9})(?:-L?(\d{1,9}))?")
_BARE_BRACKET = lazy_pattern(r"(?<!\\)[\[\]]")
_MOST_ALTERNATIVES = 128
_LONGEST_GLOB = 2_000  # characters
_HASH_KEYS = {"file": "hash", "symbol": "syntax", "lines": "text"}


class Anchor(NamedTuple):
    """A place in the project: a file, a symbol, some lines, a folder or a glob."""

    path: str  # A folder's path ends in a slash.
    symbol: str = ""
    lines: tuple[int, int] | None = None  # the first and the last, from 1
    hash: str = ""  # of the code, when the memory was written or last verified
    is_inferred: bool = False  # okf took it from the memory's text. Nobody gave it.

    @property
    def kind(self) -> str:
        """Return `symbol`, `lines`, `file`, or `area` for a folder or a glob."""
        if self.symbol:
            return "symbol"
        if self.lines:
            return "lines"
        if self.hash:  # Only a file has a hash, even one whose name looks like a glob.
            return "file"
        return "area" if self.path.endswith("/") or is_glob(self.path) else "file"

    def __str__(self) -> str:
        if self.symbol:
            return f"{self.path}#{self.symbol}"
        return f"{self.path}:{_range_text(self.lines)}" if self.lines else self.path

    def entry(self) -> dict[str, Any]:
        """Return the anchor as it is stored in frontmatter.

        Each kind has its own key for its hash, since release 0.1.0 takes `hash` for the whole file's.
        """
        entry = {"path": self.path, "symbol": self.symbol, "lines": _range_text(self.lines) if self.lines else ""}
        if self.hash:
            entry[_HASH_KEYS[self.kind]] = self.hash
        return {name: value for name, value in {**entry, "inferred": self.is_inferred}.items() if value}


def of(fields: Fields) -> list[Anchor]:
    """Return the anchors in a memory's frontmatter."""
    return [anchor for anchor in map(from_entry, meta.mappings(fields.get(schema.ABOUT))) if anchor.path]


def from_entry(entry: dict[str, Any]) -> Anchor:
    """Build an anchor from its entry in frontmatter."""
    anchor = Anchor(
        meta.text(entry.get("path")), meta.text(entry.get("symbol")), _parse_range(meta.text(entry.get("lines")))
    )
    hash = meta.text(entry.get(_HASH_KEYS.get(anchor.kind, "hash")))
    return anchor._replace(hash=hash, is_inferred=entry.get("inferred") is True)


def follow_text(fields: Fields) -> bool:
    """Tell whether a memory is about whatever its text names. Given anchors end that, as an empty list does."""
    return schema.ABOUT not in fields or {anchor.is_inferred for anchor in of(fields)} == {True}


def parse(text: str) -> Anchor:
    """Parse an anchor as people type it: `a.py#Client.send`, `a.py:10-20`, or GitHub's `a.py#L10-L20`."""
    path, _, symbol = text.partition("#")
    if symbol.startswith("L") and _parse_range(symbol):
        return Anchor(path, lines=_parse_range(symbol))
    if symbol.strip():
        return Anchor(path, symbol.strip())
    start, _, numbers = path.rpartition(":")
    if start and _parse_range(numbers):
        return Anchor(start, lines=_parse_range(numbers))
    return Anchor(path)


def _parse_range(text: str) -> tuple[int, int] | None:
    """Parse `10`, `10-20` or `L10-L20` into a first and a last line. Return None for any other text."""
    match = _RANGE.fullmatch(text)
    return (int(match[1]), int(match[2] or match[1])) if match else None


def _range_text(lines: tuple[int, int]) -> str:
    return f"{lines[0]}-{lines[1]}"


def is_glob(path: str) -> bool:
    return re.search(r"[*?\[]|\{.*,", path[:1_000]) is not None


def before_glob(path: str) -> str:
    """Return the folders with which a glob begins, or else the whole path."""
    wildcard = re.search(r"[*?\[{]", path)
    return path[: path.rfind("/", 0, wildcard.start()) + 1] if wildcard else path


def covers(pattern: str, path: str) -> bool:
    """Tell whether a path is the given file, lies in the given folder, or matches the given glob.

    As in git, a glob without a slash matches at any depth.
    """
    if pattern in (path, "./") or path.startswith(pattern.rstrip("/") + "/"):
        return True
    return is_glob(pattern) and _matcher(pattern)(path)


@lru_cache(maxsize=1_000)
def _matcher(pattern: str) -> Callable[[str], bool]:
    """Compile a glob. One that is too long, or has too many alternatives, matches nothing.

    A clone chooses the globs. From version 13, wcmatch's expressions cannot backtrack without end, as long as its
    extended globs stay off.
    """
    from wcmatch import glob  # Most calls meet no glob.

    if pattern.endswith("/"):
        pattern = f"{pattern}**" if "/" in pattern[:-1] else f"**/{pattern}**"
    # Web frameworks name folders `[lang]`, so brackets also stand for themselves.
    readings = dict.fromkeys([pattern, _BARE_BRACKET.sub(r"\\\g<0>", pattern)])
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.MATCHBASE | glob.FORCEUNIX
    if len(pattern) <= _LONGEST_GLOB:
        with suppress(Exception):  # wcmatch does not export the error for its limit.
            return glob.compile(list(readings), flags=flags, limit=_MOST_ALTERNATIVES).match
    return lambda path: False
