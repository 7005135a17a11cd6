"""A memory, as reads and writes return it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

Content = str | dict[str, Any] | list[Any]
OUTCOMES = ("useful", "irrelevant", "misleading", "wrong", "stale")


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What is shown of a memory wherever it appears.

    Attributes:
        key: Its name in the namespace, such as `db/engine`.
        namespace: The folder of the vault that holds it.
        vault: `project`, or a name from the user config.
        title: Its display name; by default the last part of the key.
        description: One sentence, if it has one.
        type: The kind of concept, such as `Decision`.
        tags: As written in the file, without a leading `#`.
        status: `draft`, `stable` or `deprecated`, unless the file has another word.
        trust: `unverified`, `machine-confirmed` or `human-reviewed`, by the reviews that cover it as it stands.
        changed_since_review: Whether an earlier review would give it a higher tier.
        relayed: Whether the reviews, or the name of a person as its author, were only passed on by agents.
        stale: Whether its `stale_after` has come.
        updated: When its content last changed, if the file says.
        revision: A hash of the file, for `if_revision`.
        importance: From 1 to 10.
        drifted: What it is about that has changed or gone, such as `a.py` or `a.py#Client.send`.
        drift_cause: One line on what happened to the first of those.
        failed_checks: For each of its checks that no longer holds, the file and what is wrong with it.
        disputes: The reports in its file that it is wrong or stale, each with its author and note.
        owner: For work state or a preference that is another person's than the caller's: that person.
        unmerged: Whether it is from someone else's branch: not on the default branch, and not written on this
            machine. Its reviews then do not count, and it does not arrive as a rule.
        in_conflict: Whether its file has git's conflict markers.
        record: On this machine: how often it was retrieved and repeated, and each outcome that was reported.
    """

    key: str
    namespace: str
    vault: str
    title: str
    description: str | None
    type: str
    tags: list[str]
    status: str
    trust: str
    changed_since_review: bool
    relayed: bool
    stale: bool
    updated: datetime | None
    revision: str
    importance: int
    drifted: list[str]
    record: dict[str, int] = field(compare=False)
    drift_cause: str | None = None
    failed_checks: list[str] = field(default_factory=list)
    disputes: list[str] = field(default_factory=list)
    owner: str | None = None
    unmerged: bool = False
    in_conflict: bool = False


@dataclass(frozen=True, kw_only=True)
class Memory(Summary):
    """One memory in full: a `Summary`, and the following.

    Attributes:
        content: Its text, or the dict or list that was stored.
        frontmatter: Every field of its file.
        path: Its file.
        warnings: Faults in the file, and whatever else the call has to say.
    """

    content: Content
    frontmatter: dict[str, Any]
    path: Path
    warnings: list[str]


@dataclass(frozen=True)
class Similar:
    """A memory that may duplicate or contradict another. `similarity` is from 0 to 1."""

    key: str
    namespace: str
    similarity: float
    excerpt: str


@dataclass(frozen=True, kw_only=True)
class Stored(Memory):
    """A `Memory` just after a write. Its `warnings` also say what the write changed unasked.

    Attributes:
        outcome: `created`, `updated`, `unchanged`, `reinforced`, `moved`, `deleted` or `purged`.
        similar: After `put`, `remember`, `distill` or `handoff`: memories that it may duplicate or contradict.
    """

    outcome: str
    similar: list[Similar] = field(default_factory=list, compare=False)


@dataclass(frozen=True, kw_only=True)
class Purged(Stored):
    """A memory as it last was. Its `warnings` also name the files that still hold its text.

    Attributes:
        commits: The commits that brought a version of it into git.
        captures: The ids of the captures that quote it.
    """

    commits: list[str]
    captures: list[str]


class Results(list[T]):
    """A list that says what it may be missing.

    Attributes:
        warnings: Files that were skipped, and whatever else the call has to say.
        total: How many there were before the limit.
    """

    def __init__(self, items: Iterable[T] = (), warnings: Iterable[str] = (), total: int | None = None) -> None:
        super().__init__(items)
        self.warnings = list(warnings)
        self.total = len(self) if total is None else total
