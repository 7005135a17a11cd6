"""Define the requests that the rest of okf puts to search, and the answers. Nothing here imports the index."""

import os
from collections.abc import Collection, Set
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from okf.errors import InvalidInput, suggest
from okf.format import meta
from okf.format.note import Note
from okf.format.text import nfc
from okf.search.freshness import Freshness
from okf.store.store import Store
from okf.types import Filters, Neighbour, Relation, Similar

if TYPE_CHECKING:
    from okf.search.sources import NoteSource

MAX_HITS = 10_000
MODES = ("keyword", "semantic", "hybrid")


class Edge(NamedTuple):
    """A link between two memories, which are named by their paths."""

    source: str
    target: str
    type: str
    strength: float
    explicit: bool

    def other_end(self, path: str) -> str:
        """Return the path at the opposite end of the link from `path`."""
        return self.target if self.source == path else self.source

    def relation(self) -> Relation:
        """Return the link as the public type, which names memories by namespace and key."""
        source_namespace, _, source = self.source.removesuffix(".md").partition("/")
        target_namespace, _, target = self.target.removesuffix(".md").partition("/")
        return Relation(source, source_namespace, self.type, target, target_namespace, self.strength, self.explicit)


class Traits(NamedTuple):
    """A set of alternatives. A memory has the traits if it has any one of them."""

    types: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()  # at any depth of its key
    statuses: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()  # people, and "" for the team
    is_about_code: bool = False
    is_disputed: bool = False
    is_superseded: bool = False
    is_bare_entity: bool = False


@dataclass(frozen=True)
class Selection:
    """The memories that pass the filters, have each of the `required` traits, and have none of the `excluded`."""

    filters: Filters = field(default_factory=Filters)
    required: tuple[Traits, ...] = ()
    excluded: tuple[Traits, ...] = ()

    def having(self, traits: Traits) -> "Selection":
        """Return this selection, narrowed to the memories that have the traits."""
        return Selection(self.filters, (*self.required, traits), self.excluded)

    def without(self, traits: Traits) -> "Selection":
        """Return this selection, narrowed to the memories that lack the traits."""
        return Selection(self.filters, self.required, (*self.excluded, traits))

    def filtered(self, filters: Filters) -> "Selection":
        """Return this selection with further filters. They replace those of the same name."""
        return Selection(self.filters | filters, self.required, self.excluded)


EVERYTHING = Selection({"include_deprecated": True})
_NOT_KNOWLEDGE = Traits(types=meta.RECORD_TYPES, statuses=("draft",), is_bare_entity=True)
# The team's lasting knowledge: no drafts, records of handoffs, entities without text, or personal memories.
KNOWLEDGE = Selection().having(Traits(owners=("",))).without(_NOT_KNOWLEDGE)


@dataclass(frozen=True, kw_only=True)
class Request:
    """A search, as `Vault.search` takes it."""

    text: str
    limit: int
    filters: Filters
    mode: str | None = None
    explain: bool = False
    signals: bool = False
    related: bool = False
    freshness: Freshness = Freshness.CURRENT
    is_unasked: bool = False  # For recall: give no drafts or records, and gather each hit's `Evidence`.

    def __post_init__(self) -> None:
        if not isinstance(self.limit, int) or not 1 <= self.limit <= MAX_HITS:
            raise InvalidInput(f"Invalid limit {self.limit!r}. Use a whole number from 1 to {MAX_HITS:,}.")
        if self.mode not in (None, *MODES):
            raise InvalidInput(f"Invalid mode {self.mode!r}. Use one of {', '.join(MODES)}.")


class Evidence(NamedTuple):
    """How far a note agrees with a text. Words are weighed by their rarity, and shares go from 0 to 1."""

    share: float  # the root of its keyword score
    is_long_text: bool  # The text is a plan, a report or a log, and no single line.
    is_chore: bool  # Nearly all its words are those of daily chores.
    shared_words: int  # without those of small talk
    rare_words: float  # the same, where a word that only this note has counts 1, and a commoner one less
    of_first_line: float  # the share that it has of the words in the text's first line
    of_headline: float  # the share that the text has of its title, or of a line on when it applies
    is_filed_under: bool  # The text has a word of its key, title or tags.
    length: float  # in words
    cosine: float | None  # of the embeddings, if there are any


class Match(NamedTuple):
    """A note that a search found, before it is turned into a `Hit`."""

    note: Note
    snippet: str
    heading: str | None
    score: float
    explanation: dict[str, float] | None
    replaces: str | None  # the path of a superseded memory that the query matched
    offset: int = 0  # where the best passage starts in the body
    evidence: Evidence | None = None


class Answer(NamedTuple):
    """What one index answers to a request."""

    store: Store  # the vault that was searched, or whose documents or other branches were
    source: "NoteSource"
    matches: list[Match]
    total: int  # of matches, before the limit
    mode: str
    related: list[Neighbour]
    warnings: list[str]
    namespaces: frozenset[str]  # all that the index has
    is_partial: bool  # Some memories are still being indexed.

    def namespace_warnings(self, filters: Filters, also: Set[str] = frozenset()) -> list[str]:
        """Return a warning for each namespace that the filters name, unless the index or `also` has it."""
        if self.is_partial or not self.namespaces:  # What seems to be missing may only be unread.
            return []
        return namespace_warnings(filters, self.namespaces | also)


class Candidate(NamedTuple):
    """A note that may bear on a prompt or an error."""

    answer: Answer  # which says whose note it is
    match: Match
    is_clear: bool  # It may be delivered in full.
    is_likely: bool  # It is worth a pointer, as every clear one is.


def namespace_warnings(filters: Filters, namespaces: Collection[str]) -> list[str]:
    """Return a warning for each pattern in the filter `namespace` that matches none of the namespaces."""
    if not namespaces or not filters.get("namespace"):
        return []
    patterns = [nfc(os.fspath(pattern)) for pattern in meta.several(filters.get("namespace"))]
    unmatched = [pattern for pattern in patterns if not matching_namespaces(pattern, namespaces)]
    return [f"No namespace matches {pattern!r}.{suggest(pattern, namespaces)}" for pattern in unmatched]


def matching_namespaces(pattern: str, namespaces: Collection[str]) -> list[str]:
    """Return the namespaces that a name or a glob matches."""
    return [name for name in namespaces if name == pattern or fnmatchcase(name, pattern)]


class Rival(NamedTuple):
    """A decision that may contradict or repeat another."""

    memory: Similar
    is_later: bool


class Health(NamedTuple):
    """The state of an index, for `okf status`."""

    saved: int  # memories in the cache folder
    in_memory: int
    waiting: int  # to be indexed
    skipped: dict[str, str]
    has_faulty_files: bool
    cache_fault: str | None
    watcher: str | None  # `running`, or its problem; None if there is none
