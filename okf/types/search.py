"""What searching and indexing return."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from okf.types.graph import Neighbour
from okf.types.memories import Results, Summary

Progress = Callable[[str, int, int], None]  # the stage, how much is done, and the total


@dataclass(frozen=True, kw_only=True)
class Hit(Summary):
    """A search result: a `Summary`, and the following.

    Attributes:
        snippet: The text around the match.
        heading: The heading above the snippet, if there is one.
        score: Higher is better. Scores compare only within one search.
        explanation: The parts that sum to the score, if they were asked for.
        replaces: A superseded memory that the query matched, for which this one stands.
        line: In an adopted document, the line of the passage. Its namespace is then `@docs`, and its key its path.
        origin: For a hit of the scope `branches` that is not in this checkout: its worktree or branch.
        command: The command that brings such a hit here.
    """

    snippet: str
    heading: str | None
    score: float
    explanation: dict[str, float] | None
    replaces: str | None
    line: int | None = None
    origin: str | None = None
    command: str | None = None


class Hits(Results[Hit]):
    """The hits of a search, best first.

    Attributes:
        mode: How they were really ranked: `keyword`, `semantic` or `hybrid`.
        related: Memories that are strongly linked to a hit, if they were asked for.
        is_partial: Whether memories were left out, because they are still being indexed.
    """

    def __init__(self, hits: Iterable[Hit], warnings: Iterable[str], total: int | None = None, *, mode: str) -> None:
        super().__init__(hits, warnings, total)
        self.mode = mode
        self.related: list[Neighbour] = []
        self.is_partial = False


@dataclass(frozen=True)
class Indexed:
    """How many memories the index holds."""

    count: int
    warnings: list[str]


@dataclass(frozen=True)
class Changes:
    """How many memories a watcher found added, changed and removed. It is false if all three are 0."""

    added: int
    changed: int
    removed: int
    warnings: list[str]

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)
