"""The results and options of everyday calls, as plain data."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any, Required, TypedDict, TypeVar

# Memories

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
        guards: The calls that it stops an agent from making, each `{"command": PATTERN}` or `{"edit": ANCHOR}`.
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
    guards: list[dict[str, str]] = field(default_factory=list)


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
        inferred: The files and symbols that its new text names, which it is now about, such as `a.py#Client.send`.
    """

    outcome: str
    similar: list[Similar] = field(default_factory=list, compare=False)
    inferred: list[str] = field(default_factory=list, compare=False)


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


# Keyword arguments that several methods share. `help()` of each such method shows the text of these classes.

Names = str | Sequence[str] | None
Paths = Sequence[str | os.PathLike[str]]
Uploads = Sequence[str | os.PathLike[str] | Mapping[str, Any]]


class Filters(TypedDict, total=False):
    """What `search` and `list` narrow by. A list matches any of its values.

    Args:
        namespace: Names or glob patterns. By default, all.
        tags: With any of these tags, whatever their case.
        all_tags: With every one of `tags`.
        type: Of these types.
        status: `draft`, `stable` or `deprecated`.
        trust: `unverified`, `machine-confirmed` or `human-reviewed`.
        stale: Only stale memories, or with False only fresh ones.
        prefix: With a key that starts so.
        since: Last changed on or after this date, by `generated.at` or else by the file's time.
        until: Last changed on or before this date.
        fields: With these frontmatter values. A dotted name reaches inside a mapping.
        about: About these files, or files in these folders, or with a folder or glob that covers them.
        entity: With these names among their `entities`.
        include_deprecated: Take deprecated memories too.
    """

    namespace: Names
    tags: Names
    all_tags: bool
    type: Names
    status: Names
    trust: Names
    stale: bool | None
    prefix: str | None
    since: str | date | None
    until: str | date | None
    fields: Mapping[str, Any] | None
    about: Names
    entity: Names
    include_deprecated: bool


class Fields(TypedDict, total=False):
    """The frontmatter that `put` and `edit` take by name. None leaves a field alone, and "" or [] removes it.

    Args:
        type: The kind of concept, such as `Decision`. By default `Agent Memory`.
        title: The display name.
        description: One sentence.
        resource: The URI of what it describes.
        tags: Its tags, in place of any that it has.
        status: `draft`, `stable` or `deprecated`.
        stale_after: The date from which it needs checking again.
        sources: What it rests on, each `{resource, id, title, author, usage_count, last_modified}`.
        usage_window: `{from, to}`, the period of the sources' usage counts.
        verified: Reviews, each `{by, at}`.
        runtime: For an `Attested Computation`: what runs it, such as `python`.
        parameters: Its parameters, each `{name, type, required}`.
        computation: The path of its code.
        executor: `{resource, receipt}`: how it is run.
        attester: `{resource}`: what checks a run.
        importance: From 1 to 10. By default 5.
        entities: The people, systems and things that it mentions.
        when: Texts that bring it up unasked, in a prompt, a command or its output: `["ECONNREFUSED"]`.
    """

    type: str | None
    title: str | None
    description: str | None
    resource: str | None
    tags: Sequence[str] | None
    status: str | None
    stale_after: str | date | None
    sources: Sequence[Mapping[str, Any]] | None
    usage_window: Mapping[str, Any] | None
    verified: Sequence[Mapping[str, Any]] | Mapping[str, Any] | None
    runtime: str | None
    parameters: Sequence[Mapping[str, Any]] | None
    computation: str | None
    executor: Mapping[str, Any] | None
    attester: Mapping[str, Any] | None
    importance: int | None
    entities: Sequence[str] | None
    when: Sequence[str] | None


class Details(Fields, total=False):
    """What can be stored with the content. Another memory is named `key`, or `namespace:key`.

    Args:
        namespace: By default `default`.
        fields: Any other frontmatter. A value of None removes its key.
        generated_by: The author of the content, if that is not the vault's actor.
        about: `a.py#Client.send`, `a.py:10-20`, a file, folder or glob. By default what the text names; `[]` for none.
        checks: It holds while each of these does: `{"path": GLOB, "lacks": TEXT}` or `{"path": ..., "contains": TEXT}`.
        guards: Calls to stop an agent from making: `{"command": "git push * main"}` or `{"edit": "a.py#Client.send"}`.
        links: Memories to link to, each a name or `{to, type, strength}`.
        supersedes: Memories that it replaces. They are deprecated.
        derived_from: Memories to cite in `sources`.
        attachments: Files to keep beside it, each a path or `{path | data | base64, name, caption}`.
    """

    namespace: str | None
    fields: Mapping[str, Any] | None
    generated_by: str | None
    about: Paths | None
    checks: Sequence[Mapping[str, str]] | None
    guards: Sequence[Mapping[str, str]] | None
    links: Sequence[str | Mapping[str, Any]] | None
    supersedes: Names
    derived_from: Names
    attachments: Uploads | None


class Record(Details, total=False):
    """One memory for `put_many`: the arguments of `put`, as a dict."""

    key: Required[str]
    content: Content | None
    if_revision: str | None
    create_only: bool


class Repair(TypedDict, total=False):
    """What to do with one memory, for `repair`.

    Args:
        key: The memory.
        action: `keep` verifies it as it stands, `correct` changes and then verifies it, and `retire` forgets it.
        content: To correct: its new text.
        reason: To retire: why it no longer holds.
        about: Its anchors, in place of those that it has. One that is gone cannot be kept.
        checks: Its checks, in place of those that it has. One that fails cannot be kept.
        namespace: By default the call's.
        if_revision: Refuse unless it is still at this revision.
    """

    key: Required[str]
    action: Required[str]
    content: Content | None
    reason: str | None
    about: Paths | None
    checks: Sequence[Mapping[str, str]] | None
    namespace: str | None
    if_revision: str | None


class Lesson(TypedDict, total=False):
    """One item of a handoff, where its text alone is not enough.

    Args:
        text: What was learnt.
        reason: Why. It is stored after the text.
        about: What it is about in the project, as for `put`.
        checks: Its checks, as for `put`.
        supersedes: The keys of the memories that it replaces.
    """

    text: Required[str]
    reason: str | None
    about: str | Paths | None
    checks: Sequence[Mapping[str, str]] | None
    supersedes: Names


Lessons = str | Mapping[str, Any] | Sequence[str | Lesson | Mapping[str, Any]] | None


class Learnt(TypedDict, total=False):
    """What a handoff records. Each item becomes a memory of its own, and is a text or an `okf.Lesson`.

    Args:
        decisions: What was decided.
        open_loops: What is unfinished.
        preferences: How someone likes things done.
        constraints: What must hold.
        warnings: Traps.
        relationship_changes: Changes in how people and agents work together.
        next_focus: Where to begin next time.
        close_loops: Open loops that are done, by key or by exact text.
    """

    decisions: Lessons
    open_loops: Lessons
    preferences: Lessons
    constraints: Lessons
    warnings: Lessons
    relationship_changes: Lessons
    next_focus: str | Lesson | Mapping[str, Any] | None
    close_loops: Names


# The graph

VIEWS = ("entity", "neighbours", "relations", "backlinks", "graph")
DIRECTIONS = ("both", "out", "in")


@dataclass(frozen=True)
class Relation:
    """An edge of the graph. One that is not `explicit` comes from a link in the text or from a path field."""

    source: str
    source_namespace: str
    type: str
    target: str
    target_namespace: str
    strength: float
    explicit: bool


@dataclass(frozen=True)
class Neighbour:
    """A memory `depth` edges away, and the last of those edges."""

    key: str
    namespace: str
    title: str
    depth: int
    via: Relation


# Search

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


class Recalled(Results[Hit]):
    """The memories that an agent would be given in full, best first.

    Attributes:
        pointers: Those that are only likely to apply. The `snippet` of each is one line: its title and when it applies.
    """

    def __init__(self, hits: Iterable[Hit], *, pointers: Iterable[Hit] = ()) -> None:
        super().__init__(hits)
        self.pointers = list(pointers)


@dataclass(frozen=True)
class Changes:
    """How many memories a watcher found added, changed and removed. It is false if all three are 0."""

    added: int
    changed: int
    removed: int
    warnings: list[str]

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)


FOLDER_FORMATS = ("okf", "mcp-memory", "markdown")  # that an import can be told to read
