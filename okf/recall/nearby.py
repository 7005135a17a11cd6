"""Work out how closely each memory is tied to the code that an agent has in hand."""

import posixpath
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from okf.anchors import code, symbols
from okf.anchors.outline import Symbol, Unreadable
from okf.anchors.treesitter import GRAMMARS
from okf.clients.events import Span
from okf.format import anchors, mentions
from okf.format.anchors import Anchor
from okf.format.cues import Cues

BIG = (
    300  # lines. An agent that reads more at once has no single symbol in hand, and nor has one inside a longer class.
)
_SYMBOL_SPECIFICITY = 2_000
_FILE_SPECIFICITY = 1_000


class Tie(IntEnum):
    """How a memory relates to a file in hand, from the loosest to the closest."""

    ELSEWHERE = 1  # It is about another part of the file.
    SOMEWHERE = 2  # It is about a part of a big file that was read whole, or it names the file among much else.
    MAYBE = 3  # Its symbol is at the edge of what was read, or it names one in hand by a word that may mean another.
    GENERAL = 4  # It is about the whole file, or about a folder or a glob that covers the file.
    IN_HAND = 5  # It is about a symbol or some lines that were read or edited.


class Nearness(NamedTuple):
    """A memory's tie to a file. Of two with the same tie, the one with the narrower anchor is the nearer."""

    tie: Tie
    specificity: int


class FileInHand:
    """One file that an agent has read, edited or been told of. `spans` are the lines, where those are known."""

    def __init__(self, project: Path, path: str, spans: Iterable[Span]) -> None:
        self.path = path
        self._project = project
        self._spans = list(spans)

    def nearness(self, cues: Cues) -> Nearness | None:
        """Return how a memory relates to this file, or None if it does not."""
        is_named = any(map(self._is_meant_by, cues.named_paths))
        try:
            of_parts = max(self._ties_of_parts(cues, is_named=is_named), default=None)
        except Unreadable:  # With no symbols to go by, an anchor to one stands for its file.
            of_parts = None
        if of_parts:
            return Nearness(of_parts, _SYMBOL_SPECIFICITY)
        covering = [rank for place, rank in cues.places.items() if self._is_covered_by(place)]
        if any(anchors.covers(glob, self.path) for glob in cues.excluded) or not (covering or is_named):
            return None
        return Nearness(Tie.SOMEWHERE if cues.is_weak else Tie.GENERAL, max(covering, default=_FILE_SPECIFICITY))

    def _ties_of_parts(self, cues: Cues, *, is_named: bool) -> Iterator[Tie]:
        """Yield a tie for each symbol or range in this file that a memory is anchored to, or names."""
        anchored = [part for part in map(anchors.parse, cues.parts) if part.path == self.path]
        for part in anchored:
            spans = [part.lines] if part.lines else self._spans_of(symbols.lookup(self._symbols, part.symbol))
            yield self._tie_of(spans, cues, is_certain=True)
        if cues.parts:  # The write has resolved its names, and has left out those that were ambiguous.
            return
        for name in cues.named_symbols:
            meant = self._meant_by(name, is_named=is_named)
            if meant:
                is_certain = len(meant) == 1 and (is_named or mentions.is_distinctive(name))
                yield self._tie_of(self._spans_of(meant), cues, is_certain=is_certain)

    def _tie_of(self, spans: list[Span], cues: Cues, *, is_certain: bool) -> Tie:
        """Compare the lines of a symbol with those in hand. A symbol that is gone has none."""
        in_hand = self._spans or [(1, self._text.count("\n") + 1)]
        if not spans:  # Its memory has drifted, which matters to whoever reads the file that had it.
            spans = [] if self._spans else in_hand
        touching = [(span, read) for span in spans for read in in_hand if _overlap(span, read)]
        narrow = [(span, read) for span, read in touching if _size(read) <= BIG]
        if cues.is_inferred:
            narrow = [(span, read) for span, read in narrow if _size(span) <= BIG]
        if not narrow:
            return Tie.SOMEWHERE if touching else Tie.ELSEWHERE
        # An agent reads some lines around what it wants, so a symbol that a read only grazes is probably not that.
        is_central = any(2 * _overlap(span, read) >= min(_size(span), _size(read)) for span, read in narrow)
        return Tie.IN_HAND if is_certain and is_central and not cues.is_weak else Tie.MAYBE

    def _spans_of(self, names: list[str]) -> list[Span]:
        return [(first, last) for name in names for first, last in self._symbols[name].spans]

    def _meant_by(self, name: str, *, is_named: bool) -> list[str]:
        """List this file's symbols that a word of a text may mean."""
        last_part = name.rpartition(".")[2]
        if symbols.family(self.path) not in GRAMMARS or last_part not in self._words:  # Parsing takes far longer.
            return []
        from okf.anchors import inference

        known = [Anchor(self.path, one) for one in self._symbols if one.rpartition(".")[2] == last_part]
        return [anchor.symbol for anchor in inference.meant(name, known, is_in_named_file=is_named)]

    def _is_covered_by(self, place: str) -> bool:
        """Tell whether an anchor's path applies to this file. A folder or a glob covers nothing that git ignores."""
        return place == self.path or (anchors.covers(place, self.path) and not self._is_ignored)

    def _is_meant_by(self, word: str) -> bool:
        """Tell whether a word of a text is this file's path, or an ending that no other file has."""
        if not self.path.endswith(f"/{word}"):
            return word == self.path
        return sum(f"/{path}".endswith(f"/{word}") for path in self._namesakes) == 1

    @cached_property
    def _namesakes(self) -> list[str]:
        """The project's files that have this file's name."""
        name = posixpath.basename(self.path)
        return [path for path in code.listing(self._project) if path == name or path.endswith(f"/{name}")]

    @cached_property
    def _is_ignored(self) -> bool:
        file = code.find(self._project, self.path)
        return file is not None and code.is_ignored(self._project, file.full)

    @cached_property
    def _text(self) -> str:
        file = code.find(self._project, self.path)
        return (code.text(file) or "") if file and not self._is_ignored else ""

    @cached_property
    def _words(self) -> set[str]:
        return mentions.words(self._text)

    @cached_property
    def _symbols(self) -> dict[str, Symbol]:
        """The file's symbols. Raise `Unreadable` if they cannot be known."""
        if isinstance(self._outline, Unreadable):
            raise self._outline
        return self._outline

    @cached_property
    def _outline(self) -> dict[str, Symbol] | Unreadable:
        """The file's symbols, or else the error, so that a file that fails is parsed only once."""
        from okf.anchors import outlines

        file = code.find(self._project, self.path)
        try:
            return outlines.of_file(file).symbols if file and not self._is_ignored else Unreadable()
        except Unreadable as error:
            return error


def _size(span: Span) -> int:
    return span[1] - span[0] + 1


def _overlap(one: Span, other: Span) -> int:
    """Count the lines that two spans share."""
    return max(_size((max(one[0], other[0]), min(one[1], other[1]))), 0)


def symbols_of(cues: Cues) -> set[str]:
    """Return the symbols that a memory is about, each by its whole name and by its last part."""
    names = {*(anchors.parse(part).symbol for part in cues.parts), *cues.named_symbols} - {""}
    return names | {name.rpartition(".")[2] for name in names}
