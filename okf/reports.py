"""The results of rarer calls. They are apart from `types`, since making a dataclass takes a millisecond."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from okf.types import Content, Memory, Names, Relation, Results, Similar, Stored

# History, the graph and several vaults


@dataclass(frozen=True)
class Version:
    """An entry of a memory's history. `reason` is what happened to it at `time`.

    That is `replaced`, `deleted`, `interrupted`, `overwritten`, `written` or `committed`.
    """

    revision: str
    time: datetime
    reason: str
    size: int | None = None
    author: str | None = None  # of a commit, whose hash is the revision
    subject: str | None = None
    branch: str | None = None  # that was checked out when it was kept


@dataclass(frozen=True, kw_only=True)
class Purged(Stored):
    """A memory as it last was. Its `warnings` also name the files that still hold its text.

    Attributes:
        commits: The commits that brought a version of it into git.
        captures: The ids of the captures that quote it.
    """

    commits: list[str]
    captures: list[str]


@dataclass(frozen=True)
class Node:
    """A memory in the graph. `links` counts its edges, both ways."""

    key: str
    namespace: str
    title: str
    type: str
    status: str
    links: int


@dataclass(frozen=True)
class Entity:
    """The memory that a name is the key of, if any; those that list the name; and the relations of them all."""

    name: str
    memory: Memory | None
    mentions: list[Node]
    relations: list[Relation]
    warnings: list[str]


@dataclass(frozen=True)
class Page:
    """Some nodes with the edges that leave them. The counts are of the whole graph."""

    nodes: list[Node]
    relations: list[Relation]
    next_offset: int | None
    total_nodes: int
    total_relations: int
    orphans: int
    components: int
    largest_component: int
    warnings: list[str]


@dataclass(frozen=True)
class Indexed:
    """How many memories the index holds."""

    count: int
    warnings: list[str]


@dataclass(frozen=True)
class VaultInfo:
    """A vault of the user config. `access` is `read-write`, `read-only`, `disabled` or `missing`."""

    name: str
    path: Path
    description: str
    access: str


@dataclass(frozen=True)
class Scoped:
    """A result for each vault of a scope, by name."""

    vaults: dict[str, Any]
    warnings: list[str]

    def single(self, scope: Names) -> Any:
        """Where no scope was asked for and one vault answered, its result alone."""
        if scope or len(self.vaults) != 1:
            return self
        (result,) = self.vaults.values()
        result.warnings[:] = self.warnings
        return result


# Briefings, handoffs, captures and heartbeats


@dataclass(frozen=True)
class Gap:
    """Something missing. `severity` is `high`, `medium` or `low`."""

    code: str
    severity: str
    message: str


@dataclass(frozen=True)
class Briefing:
    """What an agent should know before it starts.

    Attributes:
        text: For the agent. It fits the budget.
        checkpoint: The checkpoint in full, if there is one.
        score: How well the vault orients an agent, out of 100.
        criteria: The points that make up the score.
        gaps: What is missing.
        counts: Of memories, by `type`, `namespace` and `status`.
        left_out: By section, how many entries are missing from the text or cut short.
        warnings: Whatever else the call has to say.
    """

    text: str
    checkpoint: Memory | None
    score: int
    criteria: dict[str, int]
    gaps: list[Gap]
    counts: dict[str, dict[str, int]]
    left_out: dict[str, int]
    warnings: list[str]


@dataclass(frozen=True)
class Arrival:
    """What would have arrived at one step of a past conversation.

    Attributes:
        step: Its number. The start is 0.
        event: The start of the prompt or the tool call, or `start` or `compaction`.
        keys: The memories. At a start or a compaction, those that the briefing has whole.
        text: What the model would have read. Most often there is none.
        characters: The length of that text.
    """

    step: int
    event: str
    keys: list[str]
    text: str
    characters: int


@dataclass(frozen=True)
class Handoff:
    """What a handoff wrote.

    Attributes:
        checkpoint: The new checkpoint.
        record: The memory that links the rest.
        memories: One for each thing learnt. A repeat has the outcome `reinforced`.
        closed: The open loops that were closed.
        score: The orientation score that the next briefing will have, out of 100.
        warnings: Whatever else the call has to say.
        shared: The file of this branch's shared work, which is yours to commit. None if nothing was shared.
    """

    checkpoint: Stored
    record: Stored
    memories: list[Stored]
    closed: list[Stored]
    score: int
    warnings: list[str]
    shared: Stored | None = None


@dataclass(frozen=True)
class Capture:
    """The redacted end of a transcript. It is `distilled` once facts have been taken from it."""

    id: str
    time: datetime
    text: str
    distilled: bool = False
    # The transcript, how far it was read, and a hash of its bytes just before there.
    reached: tuple[str, int, str] = field(default=("", 0, ""), repr=False)
    number: int = field(default=0, repr=False)  # in the order of arrival, which a clock may not give
    worktree: str | None = field(default=None, repr=False)  # None for the main checkout
    is_past: bool = field(default=False, repr=False)  # found among a client's transcripts, and not by a hook


@dataclass(frozen=True)
class Heartbeat:
    """Whether writes are paused, a `nudge` to store something, memories to check, and a question to reflect on."""

    paused: bool
    nudge: str | None
    to_verify: list[Memory]
    reflection: str


@dataclass(frozen=True)
class PastConversation:
    """A transcript of this project. `capture` is the id of the capture that was made, if it had new text."""

    client: str
    path: Path
    time: datetime
    capture: str | None = None


class Extracted(Results[Stored]):
    """The drafts that were made, and the memories that were reinforced. Its `warnings` say what was dropped.

    Attributes:
        failed: The ids of the captures that are left for the next run.
    """

    def __init__(self, memories: Iterable[Stored] = (), *, failed: Iterable[str] = ()) -> None:
        super().__init__(memories)
        self.failed = list(failed)


@dataclass(frozen=True)
class Batch:
    """One conversation, or a few commits, that a model reads together.

    Attributes:
        name: The capture's id, or the newest and the oldest commit, joined by `..`.
        title: What it holds, in a few words.
        commits: Their abbreviated hashes. A conversation has none.
        characters: The size of its requests, with their instructions.
        requests: The whole text of each request.
    """

    name: str
    title: str
    commits: list[str]
    characters: int
    requests: list[str] = field(repr=False)


class Learning(Extracted):
    """The drafts of `Vault.learn`, and what was sent for them. `failed` has the names of batches.

    Attributes:
        model: What the batches go to, in words. It is None if no model was needed, or a dry run found none.
        batches: Those of this run.
        left: How many more wait for a later run.
    """

    def __init__(self, model: str | None, batches: Iterable[Batch], left: int) -> None:
        super().__init__()
        self.model = model
        self.batches = list(batches)
        self.left = left


# Reviews, checks, set-up, imports and exports


@dataclass(frozen=True)
class Item:
    """A finding of a review. `others` are the memories that it joins this one to, and `id` is for `Vault.dismiss`."""

    key: str
    namespace: str
    detail: str
    others: list[str]
    similarity: float | None
    strength: float | None
    id: str = ""
    vault: str = "project"


@dataclass(frozen=True)
class Review:
    """The findings by section, the most pressing first. Each is cut at the limit, and `counts` are from before it.

    The sections of suggestions are empty unless they were asked for. `dismissed` counts the findings that are left out.
    """

    memories: int
    sections: dict[str, list[Item]]
    counts: dict[str, int]
    warnings: list[str]
    dismissed: int = 0


@dataclass(frozen=True)
class Finding:
    """A problem in a file. `severity` is `error`, `warning` or `fixed`."""

    path: Path
    line: int
    severity: str
    message: str


@dataclass(frozen=True)
class Report:
    """What `validate` found. `checked` counts files, and `errors` and `warnings` count findings."""

    checked: int
    errors: int
    warnings: int
    findings: list[Finding]


@dataclass(frozen=True)
class Status:
    """The vault's health.

    `next_steps` has a command for whatever is missing, and `skipped` a reason for each file. After a check,
    `client_checks` says how each client's server and hooks fared. `delivered` counts the memories that hooks have given
    unasked, and `noisy` names those that keep arriving and are reported irrelevant. On a server with accounts,
    `subject` is the caller's at the identity provider, and `role` is `read`, `write` or `admin`. `orientation` is the
    briefing's score, out of 100. `clients` are set up in the project, and `plugins` names those that have okf's plugin.
    """

    root: Path
    actor: str
    writable: bool
    paused: bool
    memories: int
    namespaces: dict[str, int]
    index: str
    watcher: str
    embedding: str
    skipped: dict[str, str]
    ignored_by_git: list[str]
    clients: list[str]
    merge_driver: str
    vaults: list[VaultInfo]
    scopes: dict[str, list[str]]
    default_scope: str
    identity: str | None
    policy: str | None
    state_folder: Path
    config_file: Path
    next_steps: list[str]
    warnings: list[str]
    client_checks: dict[str, str] = field(default_factory=dict)
    delivered: int = 0
    noisy: list[str] = field(default_factory=list)
    subject: str | None = None
    role: str | None = None
    orientation: int = 0
    plugins: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Edit:
    """What set-up did to a file. `action` is `created`, `updated`, `removed`, `unchanged` or `untracked` (in git)."""

    path: str
    action: str


@dataclass(frozen=True)
class Adoption:
    """A line of the list of adopted documents. `action` is `added`, `removed` or `unchanged`."""

    glob: str
    action: str
    files: list[str]


@dataclass(frozen=True)
class Imported:
    """What an import did. The counts are of memories, except `files`: attachments, listings and other files.

    `changed` says, for each file that was not taken as it was, what was done to it. `removable` has the first and last
    line of each part of an instructions file that okf now delivers by itself.
    """

    format: str
    created: int
    updated: int
    unchanged: int
    files: int
    skipped: dict[str, str]  # the reason for each
    dry_run: bool
    warnings: list[str]
    changed: dict[str, list[str]] = field(default_factory=dict)
    removable: list[tuple[int, int]] = field(default_factory=list)


@dataclass(frozen=True)
class Exported:
    """Where an export went, how many memories it holds, and what was left out."""

    path: Path
    memories: int
    warnings: list[str]


@dataclass(frozen=True)
class MemoryChange:
    """What happened to one memory.

    `detail` is the replacement of a superseded memory, the reason for a deprecated one, or a new dispute.

    For `verified` it is the reviewer. `similar` has the memories that an added one may duplicate or contradict, and
    `excerpt` is the start of the text. `claims` has what the change says of the memory's standing: a new importance,
    changed guards, and each new review, which anyone can write in anyone's name.

    `by` and `at` say who made the change, and when: by the file itself, or else by this machine's log of writes, or
    else by the commit. `by` is None for an uncommitted edit that was not made through okf.
    """

    kind: str
    key: str
    namespace: str
    title: str
    detail: str | None
    similar: list[Similar] = field(default_factory=list)
    excerpt: str = ""
    claims: list[str] = field(default_factory=list)
    by: str | None = None
    at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Drift:
    """One way in which the code, or a change, bears on a memory.

    Attributes:
        key: The memory.
        namespace: Its namespace.
        content: Its text.
        revision: Its revision, for a repair's `if_revision`.
        kind: `failed_check`, `gone`, `changed` or `unchecked` (okf cannot tell, and a break could be hidden). For a
            change also `touched` (its file is changed), `under` (a changed file is in its folder or glob) and
            `contradicts` (it is new, and much like another). `stale_reference` is a line of an instruction file, a
            rule or a lesson that cites a lost path or symbol. Its `key` is the file, and its `content` the line.
        anchor: The anchor, the check, or the other memory's key.
        cause: One line on what happened.
        hunk: The lines that changed, if git has the earlier ones.
        commit: The commit that changed them, or `not yet committed`.
        touches_words: Whether those lines have words of the memory.
        is_broken: Whether `--check` fails for it. A change to a whole file counts only if it touches such words.
            An inferred anchor never counts.
        line: For a stale reference, the number of its line.
        new_name: For a stale reference, the present name of what it cites, if that was renamed.
    """

    key: str
    namespace: str
    content: Content
    revision: str
    kind: str
    anchor: str
    cause: str
    hunk: str | None = None
    commit: str | None = None
    touches_words: bool = False
    is_broken: bool = False
    line: int | None = None
    new_name: str | None = None


@dataclass(frozen=True)
class Resolution:
    """A file that was in conflict. `outcome` is `resolved`, or says what a person has to decide."""

    path: str
    outcome: str
