"""What reviews, checks, set-up, imports and exports report."""

from dataclasses import dataclass, field
from pathlib import Path

from okf.types.memories import Content, Similar
from okf.types.vaults import VaultInfo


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
    """Each section is cut at the limit, the most pressing first. `counts` are from before the cut.

    The sections of suggestions are empty unless they were asked for. `dismissed` counts the findings that are left out.
    """

    memories: int
    sections: dict[str, list[Item]]
    counts: dict[str, int]
    warnings: list[str]
    dismissed: int = 0


@dataclass(frozen=True)
class Finding:
    """`severity` is `error`, `warning` or `fixed`."""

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
    `subject` is the caller's at the identity provider, and `role` is `read`, `write` or `admin`.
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


@dataclass(frozen=True)
class Edit:
    """`action` is `created`, `updated`, `removed`, `unchanged`, or `untracked` for a file taken out of git."""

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
    """The counts are of memories, but for `files`: attachments, listings and other files that came along.

    `changed` says, for each file that was not taken as it was, what was done to it.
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


@dataclass(frozen=True)
class Exported:
    """Where an export went, how many memories it holds, and what was left out."""

    path: Path
    memories: int
    warnings: list[str]


@dataclass(frozen=True)
class MemoryChange:
    """`detail` is the replacement of a superseded memory, the reason for a deprecated one, or a new dispute.

    For `verified` it is the reviewer. `similar` has the memories that an added one may duplicate or contradict, and
    `excerpt` is the start of the text. `claims` has what the change says of the memory's standing: a new importance,
    and each new review, which anyone can write in anyone's name.
    """

    kind: str
    key: str
    namespace: str
    title: str
    detail: str | None
    similar: list[Similar] = field(default_factory=list)
    excerpt: str = ""
    claims: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Drift:
    """One way in which the code, or a change, bears on a memory.

    Attributes:
        key: The memory.
        namespace: Its namespace.
        content: Its text.
        revision: Its revision, for a repair's `if_revision`.
        kind: `failed_check`, `gone` or `changed`. For a change also `touched` (its file is changed), `under` (a
            changed file is in its folder or glob) and `contradicts` (it is new, and much like another).
        anchor: The anchor, the check, or the other memory's key.
        cause: One line on what happened.
        hunk: The lines that changed, if git has the earlier ones.
        commit: The commit that changed them, or `not yet committed`.
        touches_words: Whether those lines have words of the memory.
        is_broken: Whether `--check` fails for it. A change to a whole file counts only if it touches such words.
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


@dataclass(frozen=True)
class Resolution:
    """`outcome` is `resolved`, or says what a person has to decide."""

    path: str
    outcome: str
